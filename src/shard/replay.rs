//! Filling a new shard at a start: first what was saved, and then the journals' entries.

use super::Shard;
use super::rooms::Discontinuity;
use crate::protocol::{Name, Note, NoteId, RoomNote, Timestamp};
use crate::storage::catalog::{HighWater, StoredNote, StoredRoom, Tally};
use crate::storage::journal::{Entry, REPLAYED_BATCH};
use crate::storage::{self, Reader};

/// Stands for a note that an entry is about to replace, so that its value need not be read.
fn replaced_note() -> StoredNote {
    StoredNote::Present(Note {
        value: "".into(),
        rev: 0,
        written_at: Timestamp::MIN,
        // The saved expiry is unknown. No entry has this one, so listings take any entry for a change.
        expires_at: Some(Timestamp(0)),
        nonce: None,
    })
}

impl Shard {
    /// Takes this shard's saved rooms, in name order, and its share of the saved totals.
    pub fn restore(&mut self, rooms: Vec<&StoredRoom>, tally: Tally) {
        let counted = rooms.iter().filter(|room| room.name != Name::EVENTS);
        self.state.shared.caps.rooms.occupy(counted.count() as u64);
        self.state.rooms.restore(rooms);
        self.state.tally = tally;
    }

    /// Applies an entry that is durable already. Returns false if it does not continue the state.
    ///
    /// This blocks on `reader`, so it is only for a shard that no core is running yet.
    pub fn replay(&mut self, entry: &Entry<'_>, reader: &Reader) -> storage::Result<bool> {
        self.prepare_for(entry, reader)?;
        match self.state.apply(entry, None, REPLAYED_BATCH) {
            Ok(effect) => {
                self.state.take_effect(effect, &mut Vec::new());
                Ok(true)
            }
            Err(Discontinuity) => Ok(false),
        }
    }

    /// Ends a start. A name may have moved between cores, so `high_water` covers all shards.
    pub fn finish_replay(&mut self, high_water: HighWater) {
        self.state.high_water = high_water;
        self.state.rooms.publish_bytes(&self.state.shared.caps);
    }

    /// Does what the entry's call did while it planned: it caches, and takes slots under the caps.
    fn prepare_for(&mut self, entry: &Entry<'_>, reader: &Reader) -> storage::Result<()> {
        let absent = StoredNote::Absent { spent_nonce: None };
        let caps = &self.state.shared.caps;
        match entry {
            Entry::Message(message) if message.creates_room && message.room != Name::EVENTS => {
                caps.rooms.occupy(1);
            }
            Entry::SetNote {
                id,
                replaced_bytes: None,
                ..
            } => {
                caps.occupy_note(id.policy().room_note());
                self.assume_note(id, absent);
                self.count_namespace(id, reader)?;
            }
            Entry::SetNote { id, .. } => self.assume_note(id, replaced_note()),
            Entry::DeleteNote { id, .. } => {
                self.assume_note(id, replaced_note());
                self.count_namespace(id, reader)?;
            }
            Entry::SpendNonce { id, .. } | Entry::ForgetNonce { id, .. } => {
                self.assume_note(id, absent);
            }
            Entry::ForgetName { room } => {
                // A damaged counter must not stop the start. Reading it later is refused as usual.
                let counter = RoomNote::Nonce.id(*room);
                if let Ok(note) = reader.catalog().note(&counter) {
                    self.assume_note(&counter, note);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn assume_note(&mut self, id: &NoteId, note: StoredNote) {
        self.state.notes.install(id, note, &mut self.state.cache);
    }

    fn count_namespace(&mut self, id: &NoteId, reader: &Reader) -> storage::Result<()> {
        let state = &mut self.state;
        if state.notes.must_count(&id.ns) {
            let size = reader.catalog().namespace_size(&id.ns)?;
            state.notes.install_size(&id.ns, size, &mut state.cache);
        }
        Ok(())
    }
}
