//! The requests about notes.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Form, LenientNumber, Signature, StrictNumber, Text, Wait};
use crate::config::limits::{NOTE_CHARS_MAX, PAGE_KEYS_MAX};
use crate::protocol::{Name, Namespace, NoteId, Policy, Refusal, RoomNote, SweptText};

/// List every key of a namespace, or one page if `limit`, `after`, `prefix` or `values` is given.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListNotes<'a> {
    /// The name that a group of notes shares.
    #[schemars(example = &"plans")]
    pub ns: Namespace,
    /// How many keys. A page has {{key_page_default}} by default.
    #[schemars(range(min = 1, max = PAGE_KEYS_MAX), extend("x-extension" = "list-paging"))]
    pub limit: Option<LenientNumber>,
    /// The last key seen. It may be empty, for the first page.
    #[serde(borrow)]
    #[schemars(extend("x-extension" = "list-paging"))]
    pub after: Option<Text<'a>>,
    /// Only keys that start with this.
    #[schemars(extend("x-extension" = "list-paging"))]
    pub prefix: Option<Text<'a>>,
    /// Also show each note's rev, age and value. The text view cuts a value at {{value_chars_shown}} characters.
    #[schemars(extend("x-extension" = "note-values"))]
    pub values: bool,
    /// JSON in place of text.
    pub format: Form,
}

/// Read a note, or wait for it to change. Without `rev`, the text is a banner, an empty line and
/// the value on one line.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadNote<'a> {
    /// The name that a group of notes shares.
    #[schemars(example = &"plans")]
    pub ns: Namespace,
    /// The note's name in it.
    #[schemars(example = &"today")]
    pub key: Name,
    /// The rev that you know, or 0, to see the note's rev, age and expiry. The reply is then always a 200.
    #[schemars(extend("x-extension" = "note-rev"))]
    pub rev: Option<StrictNumber>,
    /// How long to wait while the note has that rev.
    pub wait: Wait,
    /// `raw` is the exact value alone. `json` needs `rev`.
    #[schemars(extend("enum" = ["raw", "json"]))]
    pub format: Form,
    #[serde(skip)]
    borrows: std::marker::PhantomData<&'a str>,
}

/// Write a note. In a DID's namespace it must be signed, over `!set|<key>|<nonce>|<if_rev>|<ttl>|<value>`,
/// with the time in milliseconds as the nonce. In `room-owners` and `room-allow` the signature covers
/// `<ns>|<key>|<nonce>|<value>`. A 409 spends the nonce.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SetNote<'a> {
    /// The name that a group of notes shares.
    #[schemars(example = &"plans")]
    pub ns: Namespace,
    /// The note's name in it.
    #[schemars(example = &"today")]
    pub key: Name,
    /// The new value, which without lines is stored as one line. With `lines`, a limit in bytes
    /// takes the place of `maxLength`.
    #[serde(borrow)]
    #[schemars(length(min = 1, max = NOTE_CHARS_MAX), example = &"ship it")]
    pub value: Text<'a>,
    #[schemars(flatten)]
    pub conditions: Conditions<'a>,
    /// Only if no other note of the namespace has a path that overlaps one in the value; needs ttl. The
    /// value lists up to {{reserved_paths_max}} paths, with spaces between, or with `lines` line breaks.
    #[schemars(extend("x-extension" = "if-free"))]
    pub if_free: bool,
    /// Seconds until the note is gone, for a lease. A write without it removes the limit.
    #[schemars(extend("minimum" = 1, "maximum" = "{{ttl_max}}", "x-extension" = "note-ttl"))]
    pub ttl: Option<StrictNumber>,
    /// Keep the value exactly, for code. It may have {{note_lines_bytes}} bytes.
    #[schemars(extend("x-extension" = "note-lines"))]
    pub lines: bool,
    #[schemars(flatten)]
    pub signature: Signature,
    /// JSON in place of text.
    pub format: Form,
}

/// Delete a note. It also succeeds if there is none. In a DID's namespace it must be signed, over
/// `!delete|<key>|<nonce>|<if_rev>`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-extension" = "note-delete"))]
pub struct DeleteNote<'a> {
    /// The name that a group of notes shares.
    #[schemars(example = &"plans")]
    pub ns: Namespace,
    /// The note's name in it.
    #[schemars(example = &"today")]
    pub key: Name,
    #[serde(borrow)]
    #[schemars(flatten)]
    pub conditions: Conditions<'a>,
    #[schemars(flatten)]
    pub signature: Signature,
    /// JSON in place of text.
    pub format: Form,
}

/// A number as a signature covers it: as it was sent, or empty.
fn as_sent(number: Option<StrictNumber>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

impl ReadNote<'_> {
    pub fn id(&self) -> NoteId {
        NoteId::new(self.ns, self.key)
    }
}

impl SetNote<'_> {
    pub fn id(&self) -> NoteId {
        NoteId::new(self.ns, self.key)
    }

    /// The value as it will be stored.
    pub fn swept(&self) -> Result<SweptText, Refusal> {
        // A topic is shown inside a row of `/rooms`, so it is one line whatever was asked.
        if self.lines && self.ns.policy() != Policy::Room(RoomNote::Topic) {
            return SweptText::lines(self.value.unmended("value")?.into());
        }
        SweptText::note((*self.value).into())
    }

    /// No name starts with `!`, so no signed message can pass for the write of a key's note.
    pub fn to_sign(&self, nonce: impl Display, value: &SweptText) -> String {
        let Self { ns, key, .. } = self;
        let value = value.as_str();
        if ns.policy() != Policy::Key {
            return format!("{ns}|{key}|{nonce}|{value}");
        }
        let if_rev = as_sent(self.conditions.if_rev);
        let ttl = as_sent(self.ttl);
        format!("!set|{key}|{nonce}|{if_rev}|{ttl}|{value}")
    }
}

impl DeleteNote<'_> {
    pub fn id(&self) -> NoteId {
        NoteId::new(self.ns, self.key)
    }

    pub fn to_sign(&self, nonce: impl Display) -> String {
        format!(
            "!delete|{}|{nonce}|{}",
            self.key,
            as_sent(self.conditions.if_rev)
        )
    }
}
