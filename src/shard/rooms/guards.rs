//! What keeps a message from being stored twice: each key's last nonce, and recent write ids.
//!
//! What is in memory is newer than the catalog's rows, so it wins when those are loaded.

use ahash::{AHashMap, RandomState};
use hashlink::LinkedHashMap;

use super::fills;
use crate::config::limits::{NONCE_LOOKUPS_MAX, WRITE_ID_MESSAGES_MAX};
use crate::protocol::{Name, PublicKey, Seq, WriteId};
use crate::shard::loads::Fill;
use crate::storage::catalog::{LastNonce, StoredWriteId};

/// Each key's latest message, oldest first. A key that is known to have no message has `None`.
type BySeq = LinkedHashMap<PublicKey, Option<LastNonce>, RandomState>;

/// The links of an entry, its allocation and its place in the table.
const NONCE_OVERHEAD_BYTES: usize = 40;

/// The catalog's rows, put in order by the reader thread so that the core need not do it.
pub struct SavedNonces(BySeq);

impl SavedNonces {
    pub fn new(mut rows: Vec<(PublicKey, LastNonce)>) -> Self {
        rows.sort_unstable_by_key(|(_, last)| last.seq);
        Self(
            rows.into_iter()
                .map(|(key, last)| (key, Some(last)))
                .collect(),
        )
    }
}

#[derive(Default)]
pub struct Nonces {
    known: BySeq,
    /// Whether a key that is not known has no message.
    is_complete: bool,
}

impl Nonces {
    pub fn of_new_room() -> Self {
        Self {
            is_complete: true,
            ..Self::default()
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.known.len() * (size_of::<(PublicKey, Option<LastNonce>)>() + NONCE_OVERHEAD_BYTES)
    }

    /// The key's latest message, which may have left the ring.
    pub fn last(&self, room: &Name, key: &PublicKey) -> Result<Option<LastNonce>, Fill> {
        match self.known.get(key) {
            Some(last) => Ok(*last),
            None if self.is_complete => Ok(None),
            None if self.known.len() < NONCE_LOOKUPS_MAX => Err(fills::nonces(*room, Some(*key))),
            None => Err(fills::nonces(*room, None)),
        }
    }

    pub fn insert(&mut self, key: PublicKey, last: LastNonce) {
        self.known.insert(key, Some(last));
    }

    /// Takes in the rows of one `key`, or of all keys.
    pub fn install(&mut self, key: Option<PublicKey>, saved: SavedNonces) {
        let newer = std::mem::replace(&mut self.known, saved.0);
        match key {
            Some(key) if self.known.is_empty() => {
                self.known.insert(key, None);
            }
            Some(_) => {}
            None => self.is_complete = true,
        }
        self.known.extend(newer);
    }

    /// Drops up to `count_max` keys whose messages have left the ring, and returns how many.
    pub fn trim(&mut self, first_seq: Seq, count_max: usize) -> usize {
        for dropped in 0..count_max {
            let oldest = self.known.front().map(|(_, last)| last);
            let is_stale = oldest.is_some_and(|last| last.is_none_or(|last| last.seq < first_seq));
            if !is_stale {
                return dropped;
            }
            self.known.pop_front();
        }
        count_max
    }
}

#[derive(Default)]
pub struct WriteIds {
    known: AHashMap<WriteId, StoredWriteId>,
    is_complete: bool,
    /// A purge has erased every message up to this one. The catalog's rows may not say so yet.
    purged_through: Seq,
}

impl WriteIds {
    pub fn of_new_room() -> Self {
        Self {
            is_complete: true,
            ..Self::default()
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.known.capacity() * (size_of::<(WriteId, StoredWriteId)>() + 8)
    }

    /// Whether an id that is not found was never stored.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub fn find(&self, id: &WriteId) -> Option<StoredWriteId> {
        let mut stored = *self.known.get(id)?;
        stored.is_erased |= stored.seq <= self.purged_through;
        Some(stored)
    }

    pub fn purge_through(&mut self, head: Seq) {
        self.purged_through = head;
    }

    pub fn insert(&mut self, stored: StoredWriteId) {
        self.known.insert(stored.id, stored);
        // Old ids go in bulk, so that most writes pay nothing for them.
        if self.known.len() as u64 > WRITE_ID_MESSAGES_MAX * 3 / 2 {
            self.known
                .retain(|_, known| known.seq + WRITE_ID_MESSAGES_MAX > stored.seq);
        }
    }

    pub fn install(&mut self, oldest_first: Vec<StoredWriteId>) {
        for stored in oldest_first.into_iter().rev() {
            self.known.entry(stored.id).or_insert(stored);
        }
        self.is_complete = true;
    }

    /// Forgets the saved ids, so that they are loaded again with the marks of an erasure.
    pub fn drop_saved(&mut self, saved_through: Seq) {
        self.known.retain(|_, known| known.seq > saved_through);
        self.is_complete = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nonces_of_dropped_messages_go_in_steps() {
        let mut nonces = Nonces::of_new_room();
        for number in 1..=10 {
            let last = LastNonce {
                nonce: 1,
                seq: number.into(),
                text_checksum: 0,
            };
            nonces.insert([number; 32], last);
        }
        assert_eq!([(); 3].map(|()| nonces.trim(8, 4)), [4, 3, 0]);
        assert_eq!(nonces.known.len(), 3);
    }
}
