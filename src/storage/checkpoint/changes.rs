//! The net effect of a stretch of journal entries.

use ahash::AHashMap;

use crate::protocol::{Name, Namespace, NoteId, PublicKey, Seq, Timestamp};
use crate::storage::catalog::{LastNonce, Remembered, StoredWriteId, Tally};
use crate::storage::journal::{Entry, Message};

#[derive(Default)]
pub struct Changes<'a> {
    pub rooms: AHashMap<Name, RoomChange<'a>>,
    /// `None` is a deletion.
    pub notes: AHashMap<NoteId, Option<(&'a str, Timestamp)>>,
    pub namespace_growth: AHashMap<Namespace, i64>,
    pub retired_counters: AHashMap<Name, (&'a str, Timestamp)>,
    pub tally: Tally,
}

/// A removal, if any, and then what the room took after it.
#[derive(Default)]
pub struct RoomChange<'a> {
    pub removed: Option<(Remembered, Timestamp)>,
    pub generation: u64,
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub written_at: Timestamp,
    pub squeezed: bool,
    pub records: Vec<&'a [u8]>,
    pub redactions: Vec<Seq>,
    pub nonces: Vec<(PublicKey, LastNonce)>,
    pub write_ids: Vec<StoredWriteId>,
}

impl<'a> Changes<'a> {
    pub fn add(&mut self, entry: Entry<'a>) {
        self.tally.count(&entry);
        match entry {
            Entry::Message(message) => self.rooms.entry(message.room).or_default().add(&message),
            Entry::RemoveRoom {
                room,
                generation,
                last_seq,
                at,
                ..
            } => {
                let removed = Some((
                    Remembered {
                        generation,
                        last_seq,
                    },
                    at,
                ));
                self.rooms.insert(
                    room,
                    RoomChange {
                        removed,
                        ..RoomChange::default()
                    },
                );
            }
            Entry::Redact { room, seq } => self.rooms.entry(room).or_default().redactions.push(seq),
            Entry::SetNote {
                id,
                at,
                value,
                replaced_bytes,
            } => {
                if replaced_bytes.is_none() {
                    *self.namespace_growth.entry(id.ns).or_default() += 1;
                }
                self.notes.insert(id, Some((value, at)));
            }
            Entry::DeleteNote {
                id, at, retired, ..
            } => {
                *self.namespace_growth.entry(id.ns).or_default() -= 1;
                self.retired_counters
                    .extend(retired.map(|value| (id.key, (value, at))));
                self.notes.insert(id, None);
            }
        }
    }
}

impl<'a> RoomChange<'a> {
    fn add(&mut self, message: &Message<'a>) {
        let &Message { seq, at, .. } = message;
        if self.records.is_empty() {
            self.first_seq = seq;
        }
        self.generation = message.generation;
        self.last_seq = seq;
        self.written_at = at;
        self.squeezed |= message.squeezed;
        self.records.push(message.json);
        self.nonces.extend(
            message
                .signer
                .map(|signer| (signer.key, LastNonce::of(&signer, seq))),
        );
        self.write_ids
            .extend(message.write_id.map(|id| StoredWriteId { id, seq, at }));
    }
}
