//! What a journal records: every decision that must outlast the process.
//!
//! These are the live types. `encoding` has the stored ones.

use super::{Deletion, Removal, RuleKind};
use crate::protocol::{Name, Note, NoteId, PublicKey, Seq, Timestamp, WriteId};

/// Each entry carries all that replay needs, so that applying one never depends on a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    Message(MessageEntry<'a>),
    /// The room's messages go, and its name is remembered with this generation and seq.
    RemoveRoom {
        room: Name,
        generation: u64,
        last_seq: Seq,
        at: Timestamp,
        reason: Removal,
    },
    /// The message keeps its place, and loses its text.
    Redact {
        room: Name,
        seq: Seq,
    },
    /// These messages go, and leave holes in the room's seqs. The seqs are in rising order.
    RemoveMessages {
        room: Name,
        seqs: Vec<Seq>,
    },
    /// The messages below this seq go. A cluster's primary has trimmed them, and a standby may not have.
    DropBefore {
        room: Name,
        seq: Seq,
    },
    /// A remembered name starts afresh, and so does its ownership counter.
    ForgetName {
        room: Name,
    },
    SetNote {
        id: NoteId,
        note: Note<&'a str>,
        /// The size of the value that was stored before, if there was one.
        replaced_bytes: Option<u64>,
    },
    DeleteNote {
        id: NoteId,
        at: Timestamp,
        /// The size of the value that was stored.
        bytes: u64,
        reason: Deletion,
    },
    /// An absent note goes on refusing this nonce and all lower ones.
    SpendNonce {
        id: NoteId,
        nonce: u64,
        at: Timestamp,
    },
    /// The spent nonce of an absent key note is too old to be accepted, and is no longer kept.
    ForgetNonce {
        id: NoteId,
        nonce: u64,
    },
    /// The operator makes a rule or replaces it. With no `terms`, the rule is lifted.
    SetRule {
        kind: RuleKind,
        /// What the rule is about, such as an address or a room.
        subject: &'a str,
        /// A JSON object, whose fields depend on the kind.
        terms: Option<&'a str>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MessageEntry<'a> {
    pub room: Name,
    pub generation: u64,
    pub seq: Seq,
    pub at: Timestamp,
    pub creates_room: bool,
    /// All rooms together were over their budget, so this room's ring shrinks.
    pub squeezed: bool,
    pub signer: Option<Signer>,
    pub write_id: Option<WriteId>,
    /// The record as it is exported, with no newline.
    pub json: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signer {
    pub key: PublicKey,
    pub nonce: u64,
    /// The CRC-32 of the text, which tells a write that was sent twice from a nonce used twice.
    pub text_checksum: u32,
}

impl Entry<'_> {
    /// The name whose owning core applies this entry.
    pub fn home(&self) -> Name {
        match self {
            Self::Message(MessageEntry { room, .. })
            | Self::RemoveRoom { room, .. }
            | Self::Redact { room, .. }
            | Self::RemoveMessages { room, .. }
            | Self::DropBefore { room, .. }
            | Self::ForgetName { room } => *room,
            Self::SetNote { id, .. }
            | Self::DeleteNote { id, .. }
            | Self::SpendNonce { id, .. }
            | Self::ForgetNonce { id, .. } => id.home(),
            // One core orders all that concerns the whole server.
            Self::SetRule { .. } => Name::SERVER,
        }
    }
}
