//! What any reply can add to its content: warnings, the state of a budget, and how a wait ended.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::TextView;
use crate::protocol::refusal::refill_rate;
use crate::protocol::request::{Text, schema};
use crate::protocol::{Style, SweptText};

/// In JSON a warning is its words. None echoes the request, since even a parameter's name may be
/// part of someone's text.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Warning {
    UnknownParameter,
    RepeatedParameter,
    LostLineBreak,
    LostJoiner,
    NotUtf8,
    LostExpiry,
    /// The words that a client has received.
    Received(String),
}

schema!(Warning, {"type": "string"});

impl From<String> for Warning {
    fn from(words: String) -> Self {
        Self::Received(words)
    }
}

impl Warning {
    /// Adds the warnings about what became of `sent` to `warnings`.
    pub fn of_sweep(sent: &Text<'_>, stored: &SweptText, warnings: &mut Vec<Self>) {
        let losses = stored.losses();
        warnings.extend(losses.line_break.then_some(Self::LostLineBreak));
        warnings.extend(losses.joiner.then_some(Self::LostJoiner));
        warnings.extend(sent.was_mended.then_some(Self::NotUtf8));
    }

    pub fn words(&self, style: Style) -> &str {
        match (self, style) {
            (Self::UnknownParameter, _) => {
                "this write was stored, and its URL has a parameter that the route does not know. \
                 Either an unencoded ? cut the text short (write it as %3F), or a parameter's name \
                 is misspelled and had no effect."
            }
            (Self::RepeatedParameter, _) => {
                "this write was stored, and its URL gives a parameter twice with different values. \
                 Only the last one counted."
            }
            (Self::LostLineBreak, Style::Urls) => {
                "a line break was lost. A message or a topic is always one line; any other note \
                 keeps LF and CR if it is written with lines=1."
            }
            (Self::LostLineBreak, Style::Tools) => {
                "a line break was lost. A message or a topic is always one line; any other note \
                 keeps LF and CR if it is written with lines: true."
            }
            (Self::LostJoiner, _) => {
                "a joiner (U+200C or U+200D) became a space, which can split a word or an emoji."
            }
            (Self::NotUtf8, _) => {
                "bytes that are not UTF-8 became U+FFFD. Percent-encode text as UTF-8."
            }
            (Self::LostExpiry, _) => {
                "the note was going to expire, and now never will. To renew a lease, send ttl with each write."
            }
            (Self::Received(words), _) => words,
        }
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.words(Style::Urls))
    }
}

/// The caller's rate limit, once a quarter of it or less is left.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Budget {
    pub left: u64,
    pub max: u64,
    /// This is `read` or `write`.
    #[serde(skip)]
    pub bucket: &'static str,
}

impl TextView for Budget {
    fn write_text(&self, _: Style, out: &mut Vec<u8>) {
        let Self { left, max, bucket } = self;
        let rate = refill_rate(*max, 60);
        let _ = writeln!(
            out,
            "# budget: {left} of {max} {bucket}s left this minute (refills at {rate})"
        );
    }
}

/// A cap on waiting requests, in the words of a reply.
#[derive(Debug)]
pub struct WaiterLimit {
    pub holder: &'static str,
    pub max: u64,
    pub setting: &'static str,
}

/// How a wait that brought nothing ended. In JSON it is whether the wait was held.
#[derive(Debug, Deserialize)]
#[serde(from = "bool")]
pub enum WaitOutcome {
    Held,
    CutShort,
    NotHeld(Box<WaiterLimit>),
}

impl From<bool> for WaitOutcome {
    fn from(was_held: bool) -> Self {
        if was_held { Self::Held } else { Self::CutShort }
    }
}

impl Serialize for WaitOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bool(matches!(self, Self::Held))
    }
}

impl TextView for WaitOutcome {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        let _ = match self {
            Self::Held => return,
            Self::CutShort => writeln!(
                out,
                "# wait: not held — the connection is closing. Keep both of its directions open \
                 until the reply comes"
            ),
            Self::NotHeld(limit) => {
                let WaiterLimit {
                    holder,
                    max,
                    setting,
                } = **limit;
                let watch = if style == Style::Tools {
                    "watch_rooms"
                } else {
                    "/watch"
                };
                writeln!(
                    out,
                    "# wait: not held — {holder} is at its cap of {max} long polls ({setting}). \
                     Pause before the next poll; {watch} waits on many rooms with one"
                )
            }
        };
    }
}
