//! The net effect of a stretch of journal entries. Checkpoints, repairs and migrations all use it.

use ahash::AHashMap;

use super::Attrition;
use super::store::PushBytes;
use crate::protocol::{Name, Namespace, Note, NoteId, Policy, PublicKey, RoomNote, Seq, Timestamp};
use crate::storage::Result;
use crate::storage::catalog::{HighWater, LastNonce, Remembered, Scrub, StoredWriteId, Tally};
use crate::storage::journal::{Entry, MessageEntry, Removal, RuleKind};
use crate::storage::ring::Ring;

/// In each map that holds an `Option`, `None` means that the row is deleted. The two maps that
/// grow large box their entries, since a table that doubles has space for up to three times as many.
#[derive(Default)]
pub struct Changes<'a> {
    pub rooms: AHashMap<Name, Box<RoomChange<'a>>>,
    /// What is remembered of each name, and since when.
    pub remembered: AHashMap<Name, Option<(Remembered, Timestamp)>>,
    pub notes: AHashMap<Box<NoteId>, Option<Box<Note<&'a str>>>>,
    pub namespace_growth: AHashMap<Namespace, i64>,
    pub spent_nonces: AHashMap<NoteId, Option<u64>>,
    /// When each room's ownership counter was reaped. Its name is remembered from then on.
    pub reaped_counters: AHashMap<Name, Timestamp>,
    pub rules: AHashMap<(RuleKind, &'a str), Option<&'a str>>,
    pub tally: Tally,
    pub attrition: Attrition,
    pub high_water: HighWater,
    pub scrub_owed: Scrub,
}

/// A removal, if there was one, and then what the room took after it.
#[derive(Default)]
pub struct RoomChange<'a> {
    pub removed: bool,
    pub generation: u64,
    pub first_seq: Seq,
    pub last_seq: Seq,
    pub written_at: Timestamp,
    pub squeezed: bool,
    pub records: Vec<&'a [u8]>,
    pub redactions: Vec<Seq>,
    pub removed_messages: Vec<Seq>,
    /// No message below this seq stays.
    pub dropped_before: Seq,
    pub nonces: Vec<(PublicKey, LastNonce)>,
    /// After a purge, those of the removed messages come first.
    pub write_ids: Vec<StoredWriteId>,
    /// Whether the write ids that the catalog has are dropped.
    pub forgets_write_ids: bool,
}

impl<'a> Changes<'a> {
    pub fn add(&mut self, entry: Entry<'a>) {
        self.tally.count(&entry);
        self.attrition.count(&entry);
        self.high_water.observe(&entry);
        self.scrub_owed = self.scrub_owed.max(Scrub::owed_by(&entry));
        match entry {
            Entry::Message(message) => {
                if message.creates_room {
                    self.remembered.insert(message.room, None);
                }
                self.room(message.room).add(&message);
            }
            Entry::RemoveRoom {
                room,
                generation,
                last_seq,
                at,
                reason,
            } => {
                self.room(room).remove(reason);
                let remembered = Remembered {
                    generation,
                    last_seq,
                };
                self.remembered.insert(room, Some((remembered, at)));
            }
            Entry::Redact { room, seq } => self.room(room).redactions.push(seq),
            Entry::RemoveMessages { room, seqs } => self.room(room).removed_messages.extend(seqs),
            Entry::DropBefore { room, seq } => {
                let change = self.room(room);
                change.dropped_before = change.dropped_before.max(seq);
            }
            Entry::ForgetName { room } => {
                self.remembered.insert(room, None);
                self.spent_nonces.insert(RoomNote::Nonce.id(room), None);
                self.reaped_counters.remove(&room);
                self.room(room).forget_write_ids();
            }
            Entry::SetNote {
                id,
                note,
                replaced_bytes,
            } => {
                if replaced_bytes.is_none() {
                    *self.namespace_growth.entry(id.ns).or_default() += 1;
                    if note.nonce.is_some() {
                        self.spent_nonces.insert(id, None);
                    }
                }
                self.notes.insert(id.into(), Some(note.into()));
            }
            Entry::DeleteNote { id, .. } => {
                *self.namespace_growth.entry(id.ns).or_default() -= 1;
                self.notes.insert(id.into(), None);
            }
            Entry::SpendNonce { id, nonce, at } => {
                self.spent_nonces.insert(id, Some(nonce));
                if id.policy() == Policy::Room(RoomNote::Nonce) {
                    self.reaped_counters.insert(id.key, at);
                }
            }
            Entry::ForgetNonce { id, .. } => {
                self.spent_nonces.insert(id, None);
            }
            Entry::SetRule {
                kind,
                subject,
                terms,
            } => {
                self.rules.insert((kind, subject), terms);
            }
        }
    }

    fn room(&mut self, name: Name) -> &mut RoomChange<'a> {
        self.rooms.entry(name).or_default()
    }
}

impl<'a> RoomChange<'a> {
    /// Whether a record that is already in the ring changes or goes.
    pub fn erases_records(&self, ring: &Ring) -> bool {
        !self.redactions.is_empty()
            || !self.removed_messages.is_empty()
            || self.dropped_before > ring.first_seq
    }

    /// What the new records take in a ring, with their newlines.
    pub fn added_bytes(&self) -> u64 {
        self.records.iter().map(|json| json.len() as u64 + 1).sum()
    }

    pub fn copy_records_to(&self, push: PushBytes<'_>) -> Result<()> {
        for json in &self.records {
            push(json)?;
            push(b"\n")?;
        }
        Ok(())
    }

    /// The write ids of a purged room stay, so that no retry stores what the operator has erased.
    fn remove(&mut self, reason: Removal) {
        if reason != Removal::Purged {
            self.forget_write_ids();
        }
        for id in &mut self.write_ids {
            id.is_erased = true;
        }
        *self = Self {
            removed: true,
            write_ids: std::mem::take(&mut self.write_ids),
            forgets_write_ids: self.forgets_write_ids,
            ..Self::default()
        };
    }

    fn forget_write_ids(&mut self) {
        self.write_ids.clear();
        self.forgets_write_ids = true;
    }

    fn add(&mut self, message: &MessageEntry<'a>) {
        let seq = message.seq;
        if self.records.is_empty() {
            self.first_seq = seq;
        }
        self.generation = message.generation;
        self.last_seq = seq;
        self.written_at = message.at;
        self.squeezed |= message.squeezed;
        self.records.push(message.json);
        if let Some(signer) = &message.signer {
            self.nonces.push((signer.key, LastNonce::of(signer, seq)));
        }
        if let Some(id) = message.write_id {
            self.write_ids.push(StoredWriteId {
                id,
                seq,
                at: message.at,
                is_erased: false,
            });
        }
    }
}
