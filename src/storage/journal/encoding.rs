//! Entries as journals and a cluster's log store them. The live `Entry` is free to change; this is not.
//!
//! The encoding is postcard's, which stores positions and no names. Released binaries wrote every
//! variant here, so none may move or gain a field. To store more, add a variant at the end, and
//! go on decoding the old one. Journals of an older format then need no conversion.

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, Bytes};

use super::{Entry, MessageEntry, Signer};
use crate::protocol::{Name, Note, NoteId, Rev, Seq, Timestamp, WriteId};

/// The fields are in the order in which `StoredEntry::of` names them.
#[derive(Serialize, Deserialize)]
enum StoredEntry<'a> {
    /// The groups are the message's place, its two flags, and what guards it against a repeat.
    Message(
        (Name, u64, Seq, Timestamp),
        (bool, bool),
        StoredGuards,
        #[serde(borrow)] &'a Bytes,
    ),
    RemoveRoom(Name, u64, Seq, Timestamp, Removal),
    Redact(Name, Seq),
    RemoveMessages(Name, Vec<Seq>),
    ForgetName(Name),
    SetNote(NoteId, #[serde(borrow)] StoredValue<'a>, Option<u64>),
    DeleteNote(NoteId, Timestamp, u64, Deletion),
    SpendNonce(NoteId, u64, Timestamp),
    ForgetNonce(NoteId, u64),
    SetRule(RuleKind, &'a str, Option<&'a str>),
    DropBefore(Name, Seq),
    /// This is `SetNote`, and the name of the token that wrote the value. Format 3 added it.
    SetNoteBy(
        NoteId,
        #[serde(borrow)] StoredValue<'a>,
        Option<u64>,
        &'a str,
    ),
}

/// A signer's key, nonce and checksum, and a write id.
type StoredGuards = (Option<(ByteArray<32>, u64, u32)>, Option<WriteId>);

/// A note's value, rev, time, expiry and nonce.
type StoredValue<'a> = (&'a str, Rev, Timestamp, Option<Timestamp>, Option<u64>);

/// Why a room was removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Idle,
    Stillborn,
    /// The operator erased it, so its bytes must leave the disk.
    Purged,
}

/// Why a note was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deletion {
    /// It was idle, or past its ttl.
    Reaped,
    /// A client's request deleted it.
    Requested,
    /// The operator erased it, so its bytes must leave the disk.
    Erased,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RuleKind {
    Ban,
    Pin,
    Freeze,
    Token,
}

impl<'a> Entry<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        postcard::to_io(&StoredEntry::of(self), out).expect("writing to memory cannot fail");
    }

    /// Returns the first entry of `bytes`, and what follows it.
    pub fn decode(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (stored, rest) = postcard::take_from_bytes::<StoredEntry>(bytes).ok()?;
        Some((stored.into_entry(), rest))
    }
}

// One line for each entry shows the format at a glance. No pattern has `..`, so that a new field of
// a live type does not compile until it is stored.
#[rustfmt::skip]
impl<'a> StoredEntry<'a> {
    fn of(entry: &Entry<'a>) -> Self {
        match *entry {
            Entry::Message(MessageEntry { room, generation, seq, at, creates_room, squeezed, signer, write_id, json }) => {
                let signer = signer.map(|Signer { key, nonce, text_checksum }| (key.into(), nonce, text_checksum));
                Self::Message((room, generation, seq, at), (creates_room, squeezed), (signer, write_id), Bytes::new(json))
            }
            Entry::RemoveRoom { room, generation, last_seq, at, reason } => Self::RemoveRoom(room, generation, last_seq, at, reason),
            Entry::Redact { room, seq } => Self::Redact(room, seq),
            Entry::RemoveMessages { room, ref seqs } => Self::RemoveMessages(room, seqs.clone()),
            Entry::DropBefore { room, seq } => Self::DropBefore(room, seq),
            Entry::ForgetName { room } => Self::ForgetName(room),
            Entry::SetNote { id, note: Note { value, rev, written_at, expires_at, nonce, by }, replaced_bytes } => {
                let value = (value, rev, written_at, expires_at, nonce);
                match by {
                    None => Self::SetNote(id, value, replaced_bytes),
                    Some(token) => Self::SetNoteBy(id, value, replaced_bytes, token),
                }
            }
            Entry::DeleteNote { id, at, bytes, reason } => Self::DeleteNote(id, at, bytes, reason),
            Entry::SpendNonce { id, nonce, at } => Self::SpendNonce(id, nonce, at),
            Entry::ForgetNonce { id, nonce } => Self::ForgetNonce(id, nonce),
            Entry::SetRule { kind, subject, terms } => Self::SetRule(kind, subject, terms),
        }
    }

    fn into_entry(self) -> Entry<'a> {
        match self {
            Self::Message((room, generation, seq, at), (creates_room, squeezed), (signer, write_id), json) => {
                let signer = signer.map(|(key, nonce, text_checksum)| Signer { key: *key, nonce, text_checksum });
                Entry::Message(MessageEntry { room, generation, seq, at, creates_room, squeezed, signer, write_id, json })
            }
            Self::RemoveRoom(room, generation, last_seq, at, reason) => Entry::RemoveRoom { room, generation, last_seq, at, reason },
            Self::Redact(room, seq) => Entry::Redact { room, seq },
            Self::RemoveMessages(room, seqs) => Entry::RemoveMessages { room, seqs },
            Self::DropBefore(room, seq) => Entry::DropBefore { room, seq },
            Self::ForgetName(room) => Entry::ForgetName { room },
            Self::SetNote(id, (value, rev, written_at, expires_at, nonce), replaced_bytes) => {
                Entry::SetNote { id, note: Note { value, rev, written_at, expires_at, nonce, by: None }, replaced_bytes }
            }
            Self::SetNoteBy(id, (value, rev, written_at, expires_at, nonce), replaced_bytes, token) => {
                Entry::SetNote { id, note: Note { value, rev, written_at, expires_at, nonce, by: Some(token) }, replaced_bytes }
            }
            Self::DeleteNote(id, at, bytes, reason) => Entry::DeleteNote { id, at, bytes, reason },
            Self::SpendNonce(id, nonce, at) => Entry::SpendNonce { id, nonce, at },
            Self::ForgetNonce(id, nonce) => Entry::ForgetNonce { id, nonce },
            Self::SetRule(kind, subject, terms) => Entry::SetRule { kind, subject, terms },
        }
    }
}
