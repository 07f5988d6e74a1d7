//! The replies that hold a room's messages.
//!
//! The server fills them with messages that are [`Rendered`] already, and a client reads [`Message`]s.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;

use super::units::period;
use super::{Hint, Rendered, TextView, push_all};
use crate::protocol::{BANNER, Name, Record, Seq, Style, Timestamp, push_number};

/// A record that owns its text.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Message(pub Record<'static>);

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Record::deserialize(deserializer).map(|record| Self(record.into_owned()))
    }
}

/// Some of a room's messages, oldest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RoomPage")]
pub struct RoomPage<Messages = Vec<Message>> {
    pub room: Name,
    pub count: usize,
    pub first_seq: Option<Seq>,
    /// The cursor for the next read.
    pub last_seq: Seq,
    /// How many times the room has been created.
    #[serde(default)]
    pub generation: u64,
    pub messages: Messages,
    /// The oldest message that can be read.
    pub oldest_seq: Option<Seq>,
    /// The last seq that was given out.
    #[serde(default)]
    pub head_seq: Seq,
    /// With a filter: the first and last seq that were searched, or null if none was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub searched: Option<Option<(Seq, Seq)>>,
    #[serde(skip)]
    pub next: Option<Hint>,
    #[serde(skip)]
    pub footers: Vec<Footer>,
}

/// What the lines of a page do not tell its reader.
#[derive(Debug)]
pub enum Footer {
    /// This token wrote the message, under another nick.
    By {
        seq: Seq,
        token: Name,
    },
    /// A search for the newest matches has not reached the room's start.
    SearchBack(Hint),
    /// There is no count where it would include messages that the reader may not see.
    More {
        count: Option<u64>,
    },
    Gap {
        first: Seq,
        last: Seq,
    },
    Reset {
        head: Seq,
    },
    Skipped {
        count: u64,
        read: Hint,
    },
}

impl<Messages> RoomPage<Messages> {
    /// `scope` closes the lines that do not name the room otherwise.
    pub(super) fn write_footers(&self, scope: &str, style: Style, out: &mut Vec<u8>) {
        let room = &self.room;
        let _ = match self.searched {
            None => Ok(()),
            Some(None) => writeln!(out, "# searched: nothing{scope}"),
            Some(Some((first, last))) => writeln!(out, "# searched: {first}..{last}{scope}"),
        };
        for footer in &self.footers {
            match footer {
                Footer::By { seq, token } => {
                    push_all(out, ["# by: ["]);
                    push_number(out, *seq);
                    push_all(out, ["] ", token.as_str(), scope, "\n"]);
                }
                Footer::SearchBack(hint) => {
                    push_all(out, ["# more: older messages are unsearched; go on with "]);
                    hint.write_text(style, out);
                }
                Footer::More { count } => {
                    let count = count.map_or("others".into(), |count| count.to_string());
                    let state = if self.searched.is_some() {
                        "unsearched"
                    } else {
                        "waiting"
                    };
                    let step = if style == Style::Tools {
                        "make the next: call"
                    } else {
                        "fetch the next: line"
                    };
                    let _ = writeln!(
                        out,
                        "# more: {count} {state} in /r/{room}; {step} to read on"
                    );
                }
                Footer::Gap { first, last } => {
                    let _ = writeln!(
                        out,
                        "# gap: {first}..{last} of /r/{room} are no longer retained"
                    );
                }
                Footer::Reset { head } => {
                    let _ = writeln!(
                        out,
                        "# reset: /r/{room} had its head at {head}, below your cursor, so this reads on from there"
                    );
                }
                Footer::Skipped { count, read } => {
                    let _ = write!(out, "# skipped: {count} older than these; read them with ");
                    read.write_text(style, out);
                }
            }
        }
    }

    fn write_how_to_say(&self, style: Style, out: &mut Vec<u8>) {
        let (route, tool) = if self.room.classes().mailbox {
            ("/say-signed/<did>/<sig>/<nonce>", "say_signed")
        } else {
            ("/say/<nick>", "say")
        };
        match style {
            Style::Urls => push_all(
                out,
                [
                    "say:  /r/",
                    self.room.as_str(),
                    route,
                    "/<text%20url%20encoded>\n",
                ],
            ),
            Style::Tools => {
                let arguments = json!({"room": self.room, "text": "…", "ack": true});
                let _ = writeln!(out, "say:  {tool} {arguments}");
            }
        }
    }
}

impl TextView for RoomPage<Rendered<'_>> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        push_all(out, ["# room ", self.room.as_str(), "  messages "]);
        push_number(out, self.count);
        push_all(out, ["  range "]);
        match self.first_seq {
            Some(seq) => push_number(out, seq),
            None => push_all(out, ["None"]),
        }
        push_all(out, [".."]);
        push_number(out, self.last_seq);
        push_all(out, ["\n", BANNER, "\n\n"]);
        if self.count == 0 {
            push_all(out, ["(no new messages)\n"]);
        }
        out.extend_from_slice(&self.messages.0);
        if let Some(next) = &self.next {
            push_all(out, ["\nnext: "]);
            next.write_text(style, out);
        }
        self.write_how_to_say(style, out);
        self.write_footers("", style, out);
    }
}

/// A message that is stored, now or by an earlier request with the same id.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Posted")]
pub struct Posted<Messages = Vec<Message>, One = Message> {
    #[serde(flatten)]
    pub shown: Shown<Messages>,
    pub posted: One,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub already_stored: bool,
    /// In an ephemeral room: for how long the message can be read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_in_seconds: Option<u64>,
    /// The seq and the time that `posted` holds.
    #[serde(skip)]
    pub seq_and_time: (Seq, Timestamp),
}

/// The room up to the message, or with `ack` only its name.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[expect(
    clippy::large_enum_variant,
    reason = "boxing the page would cost most writes an allocation"
)]
pub enum Shown<Messages> {
    Page(RoomPage<Messages>),
    Ack { room: Name },
}

impl<One> TextView for Posted<Rendered<'_>, One> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        let (seq, time) = self.seq_and_time;
        match &self.shown {
            Shown::Page(page) => page.write_text(style, out),
            Shown::Ack { room } => {
                push_all(out, ["ok ", room.as_str(), " seq "]);
                push_number(out, seq);
                push_all(out, [" ", &time.to_text(), "\n"]);
            }
        }
        if self.already_stored {
            let _ = writeln!(out, "# already stored: seq {seq}");
        }
        if let Some(seconds) = self.expires_in_seconds {
            let _ = writeln!(
                out,
                "# expires in {}: a room whose name starts with e- is ephemeral",
                period(seconds)
            );
        }
    }
}
