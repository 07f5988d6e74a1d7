//! A note: where it is, and the one record that entries, the cache, rows and replies all hold.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Name, Namespace, Policy, RoomNote, Timestamp};

/// A number that is higher after each write of a note than ever before. An absent note has 0.
pub type Rev = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NoteId {
    pub ns: Namespace,
    pub key: Name,
}

impl NoteId {
    pub fn new(ns: Namespace, key: Name) -> Self {
        Self { ns, key }
    }

    /// Takes `<ns>/<key>`, or the note's path as the server prints it.
    pub fn parse(text: &str) -> Option<Self> {
        let (ns, key) = text.trim_start_matches("/kv/").split_once('/')?;
        let ns = Namespace::parse(ns.as_bytes())?;
        Some(Self::new(ns, Name::parse(key.as_bytes())?))
    }

    pub fn policy(&self) -> Policy {
        self.ns.policy()
    }

    /// The name whose owning core holds this note.
    pub fn home(&self) -> Name {
        match self.policy() {
            Policy::Room(_) => self.key,
            Policy::Open | Policy::Key => self.ns.home(),
        }
    }
}

impl RoomNote {
    pub fn id(self, room: Name) -> NoteId {
        NoteId {
            ns: self.namespace(),
            key: room,
        }
    }
}

impl fmt::Display for NoteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ns, self.key)
    }
}

/// What is stored under a `NoteId`. A journal entry borrows the value, and all else shares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note<Value = Arc<str>> {
    /// The value may hold line breaks and tabs.
    pub value: Value,
    pub rev: Rev,
    pub written_at: Timestamp,
    /// From this time on the note is absent, whether or not it has been deleted yet.
    pub expires_at: Option<Timestamp>,
    /// The last nonce that this note guards against replay. It outlives the note.
    pub nonce: Option<u64>,
    /// On a server that needs a token: the name of the one that wrote the value.
    pub by: Option<Value>,
}

impl<Value> Note<Value> {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    /// The same record, with its texts in another form.
    fn map<'a, Other>(&'a self, convert: impl Fn(&'a Value) -> Other) -> Note<Other> {
        Note {
            value: convert(&self.value),
            rev: self.rev,
            written_at: self.written_at,
            expires_at: self.expires_at,
            nonce: self.nonce,
            by: self.by.as_ref().map(convert),
        }
    }
}

impl Note {
    pub fn borrowed(&self) -> Note<&str> {
        self.map(Arc::as_ref)
    }
}

impl Note<&str> {
    pub fn shared(&self) -> Note {
        self.map(|text| Arc::from(*text))
    }
}

/// The lowest rev that a write at this time gets: its milliseconds since 1970.
///
/// Revs follow the clock so that they still rise when data was imported, or restored from a backup.
pub fn rev_at(time: Timestamp) -> Rev {
    (time.0 / 1000).max(1) as Rev
}
