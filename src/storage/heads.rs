//! Follows each room's last seq through journal entries, to tell whether they continue the catalog.

use ahash::AHashMap;

use super::Result;
use super::catalog::{Catalog, Remembered};
use super::journal::Entry;
use crate::protocol::Name;

pub struct Heads<'a> {
    catalog: &'a Catalog,
    /// The rooms that entries have touched. A removed one is `None`.
    changed: AHashMap<Name, Option<Remembered>>,
}

impl<'a> Heads<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            changed: AHashMap::new(),
        }
    }

    /// Returns the room's generation and last seq, if it is live.
    pub fn get(&self, room: &Name) -> Result<Option<Remembered>> {
        if let Some(head) = self.changed.get(room) {
            return Ok(*head);
        }
        Ok(self.catalog.room(room)?.map(|room| Remembered {
            generation: room.generation,
            last_seq: room.ring.last_seq,
        }))
    }

    /// Takes the entry into account, and returns whether it follows from those before it.
    pub fn advance(&mut self, entry: &Entry<'_>) -> Result<bool> {
        match entry {
            Entry::Message(message) => {
                let follows = match self.get(&message.room)? {
                    Some(head) => !message.creates_room && message.seq == head.last_seq + 1,
                    None => message.creates_room,
                };
                let head = Remembered {
                    generation: message.generation,
                    last_seq: message.seq,
                };
                self.changed.insert(message.room, Some(head));
                Ok(follows)
            }
            Entry::RemoveRoom { room, .. } => {
                let was_live = self.get(room)?.is_some();
                self.changed.insert(*room, None);
                Ok(was_live)
            }
            Entry::Redact { room, .. }
            | Entry::RemoveMessages { room, .. }
            | Entry::DropBefore { room, .. } => Ok(self.get(room)?.is_some()),
            Entry::ForgetName { .. }
            | Entry::SetNote { .. }
            | Entry::DeleteNote { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => Ok(true),
        }
    }
}
