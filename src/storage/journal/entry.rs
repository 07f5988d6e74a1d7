//! What a journal records. The encoding is postcard's, so the order of variants and fields is part of the format.

use serde::{Deserialize, Serialize};

use crate::protocol::{Name, NoteId, PublicKey, Seq, Timestamp, WriteId};

/// Each entry carries what replay needs, so that applying one never depends on a setting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry<'a> {
    Message(#[serde(borrow)] Message<'a>),
    RemoveRoom {
        room: Name,
        generation: u64,
        last_seq: Seq,
        at: Timestamp,
        reason: Removal,
    },
    Redact {
        room: Name,
        seq: Seq,
    },
    SetNote {
        id: NoteId,
        at: Timestamp,
        value: &'a str,
        replaced_bytes: Option<u64>,
    },
    /// `retired` is the value of a room's ownership counter, which outlives its note.
    DeleteNote {
        id: NoteId,
        at: Timestamp,
        bytes: u64,
        retired: Option<&'a str>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message<'a> {
    pub room: Name,
    pub generation: u64,
    pub seq: Seq,
    pub at: Timestamp,
    pub creates_room: bool,
    /// All rooms together were over their budget, so this room's ring shrinks.
    pub squeezed: bool,
    pub signer: Option<Signer>,
    pub write_id: Option<WriteId>,
    /// The record, with no newline.
    #[serde(with = "serde_bytes")]
    pub json: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signer {
    #[serde(with = "serde_bytes")]
    pub key: PublicKey,
    pub nonce: u64,
    /// CRC-32 of the text, to tell a write sent twice from a nonce used twice.
    pub text_checksum: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Idle,
    Stillborn,
    Purged,
}

impl<'a> Entry<'a> {
    /// The name whose owning core applies this entry.
    pub fn home(&self) -> Name {
        match self {
            Self::Message(Message { room, .. })
            | Self::RemoveRoom { room, .. }
            | Self::Redact { room, .. } => *room,
            Self::SetNote { id, .. } | Self::DeleteNote { id, .. } => id.home(),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        postcard::to_io(self, out).expect("writing to memory cannot fail");
    }

    /// The first entry of `bytes`, and what follows it.
    pub fn decode(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        postcard::take_from_bytes(bytes).ok()
    }
}
