//! What takes the place of lost data, where a plain absence would give something away.

use crate::config::limits::BARE_NOTE_REV_MAX;
use crate::protocol::{Name, Note, NoteId, Policy, Record, RoomNote, Seq, Timestamp, rev_at};

/// A client's nonce has at most 19 digits, so none is above this one.
pub const HIGHEST_NONCE: u64 = 9_999_999_999_999_999_999;

/// The value of a lost ownership note. A missing one would open its room to anyone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandIn {
    pub value: &'static str,
    /// What the operator is told.
    pub effect: &'static str,
}

impl StandIn {
    /// Returns the value that permits least, or `None` for a note that guards nothing.
    pub fn of(id: &NoteId) -> Option<Self> {
        let (value, effect) = match id.policy().room_note()? {
            RoomNote::Topic => return None,
            RoomNote::Owner => ("lost", "the room now has an owner that no key matches"),
            RoomNote::Allow => ("none", "the room's owner must write the list again"),
            RoomNote::Nonce => (
                "9999999999999999999",
                "the room's owner and allow-list can no longer be changed",
            ),
        };
        Some(Self { value, effect })
    }
}

/// Makes the record of a note of which only a value and a time are known.
pub fn bare_note<'a>(id: &NoteId, value: &'a str, written_at: Timestamp) -> Note<&'a str> {
    let is_counter = id.policy() == Policy::Room(RoomNote::Nonce);
    Note {
        value,
        rev: rev_at(written_at).min(BARE_NOTE_REV_MAX),
        written_at,
        expires_at: None,
        nonce: is_counter.then(|| counter_nonce(value)),
        by: None,
    }
}

/// Reads an ownership counter's value. One that is no number lets no nonce through.
pub fn counter_nonce(value: &str) -> u64 {
    value.parse().unwrap_or(HIGHEST_NONCE)
}

/// The record that stands where a message was. It keeps the room alive, with its owner and nonces.
pub fn lost_message(seq: Seq, at: Timestamp) -> Vec<u8> {
    let record = Record {
        seq,
        ts: at.to_text().into(),
        from: Name::SERVER.to_string().into(),
        text: "[lost to disk damage]".into(),
        nonce: None,
        sig: None,
        nonce_str: None,
        by: None,
        redacted: false,
    };
    let mut json = Vec::new();
    record.write_json(&mut json);
    json
}
