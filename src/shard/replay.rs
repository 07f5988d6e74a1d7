//! Filling a new shard at a start: first what was saved, and then the journals' entries.

#![deny(clippy::wildcard_enum_match_arm)]

use super::Shard;
use super::rooms::Discontinuity;
use super::state::State;
use crate::protocol::{Name, Namespace, Note, NoteId, RoomNote, Timestamp};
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
        // It is also in the past, so a standby's reader waits for the entry and never sees this value.
        expires_at: Some(Timestamp(0)),
        nonce: None,
        by: None,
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
        if let Some(need) = Prerequisite::of(entry)
            && self.state.lacks(need)
            && let Some(supply) = need.read(reader)?
        {
            self.state.install(supply);
        }
        self.state.prepare_for(entry);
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
}

/// What must be cached before an entry that was planned elsewhere, or earlier, can be applied.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Prerequisite {
    NamespaceSize(Namespace),
    /// The ownership counter of a name that is being forgotten.
    Counter(NoteId),
}

/// What the catalog holds for a `Prerequisite`.
pub(super) enum Supply {
    NamespaceSize(Namespace, u64),
    Counter(NoteId, StoredNote),
}

impl Prerequisite {
    pub fn of(entry: &Entry<'_>) -> Option<Self> {
        match entry {
            Entry::SetNote {
                id,
                replaced_bytes: None,
                ..
            }
            | Entry::DeleteNote { id, .. } => Some(Self::NamespaceSize(id.ns)),
            Entry::ForgetName { room } => Some(Self::Counter(RoomNote::Nonce.id(*room))),
            Entry::Message(_)
            | Entry::RemoveRoom { .. }
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::SetNote { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => None,
        }
    }

    pub fn read(self, reader: &Reader) -> storage::Result<Option<Supply>> {
        let catalog = reader.catalog();
        Ok(match self {
            Self::NamespaceSize(ns) => {
                Some(Supply::NamespaceSize(ns, catalog.namespace_size(&ns)?))
            }
            // A damaged counter must not stop the entry. Reading it later is refused as usual.
            Self::Counter(id) => catalog.note(&id).ok().map(|note| Supply::Counter(id, note)),
        })
    }
}

impl State {
    pub(super) fn lacks(&mut self, need: Prerequisite) -> bool {
        match need {
            Prerequisite::NamespaceSize(ns) => self.notes.must_count(&ns),
            Prerequisite::Counter(id) => self.notes.get(&id).is_none(),
        }
    }

    pub(super) fn install(&mut self, supply: Supply) {
        match supply {
            Supply::NamespaceSize(ns, size) if self.notes.must_count(&ns) => {
                self.notes.install_size(&ns, size, &mut self.cache);
            }
            Supply::NamespaceSize(..) => {}
            Supply::Counter(id, note) => self.notes.install(&id, note, &mut self.cache),
        }
    }

    /// Does what the entry's call did while it planned: it caches the note, and takes slots under the caps.
    pub(super) fn prepare_for(&mut self, entry: &Entry<'_>) {
        let absent = StoredNote::Absent { spent_nonce: None };
        let caps = &self.shared.caps;
        let (id, assumed) = match entry {
            Entry::Message(message) if message.creates_room && message.room != Name::EVENTS => {
                return caps.rooms.occupy(1);
            }
            Entry::SetNote {
                id,
                replaced_bytes: None,
                ..
            } => {
                caps.occupy_note(id.policy().room_note());
                (id, absent)
            }
            Entry::SetNote { id, .. } | Entry::DeleteNote { id, .. } => (id, replaced_note()),
            Entry::SpendNonce { id, .. } | Entry::ForgetNonce { id, .. } => (id, absent),
            Entry::Message(_)
            | Entry::RemoveRoom { .. }
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::ForgetName { .. }
            | Entry::SetRule { .. } => return,
        };
        self.notes.install(id, assumed, &mut self.cache);
    }
}
