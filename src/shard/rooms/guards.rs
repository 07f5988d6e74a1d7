//! What keeps a message from being stored twice: each key's last nonce, and recent write ids.
//!
//! What is in memory is newer than the catalog's rows, so it wins when those are loaded.

use ahash::AHashMap;

use crate::config::limits::WRITE_ID_MESSAGES_MAX;
use crate::protocol::{Name, PublicKey, Seq, Timestamp, WriteId};
use crate::storage::Load;
use crate::storage::catalog::{LastNonce, StoredWriteId};

/// A room that this many keys have written to since it was cached is busy enough to load them all.
const SINGLE_LOOKUPS_MAX: usize = 16;

/// Marks a key that is known to have no message.
const NO_MESSAGE: LastNonce = LastNonce {
    nonce: 0,
    seq: 0,
    text_checksum: 0,
};

#[derive(Default)]
pub(super) struct Nonces {
    known: AHashMap<PublicKey, LastNonce>,
    complete: bool,
}

impl Nonces {
    pub fn complete() -> Self {
        Self {
            complete: true,
            ..Self::default()
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.known.capacity() * (size_of::<(PublicKey, LastNonce)>() + 8)
    }

    /// The key's latest message, if that is `first_seq` or later.
    pub fn last(
        &self,
        room: &Name,
        key: &PublicKey,
        first_seq: Seq,
    ) -> Result<Option<LastNonce>, Box<Load>> {
        match self.known.get(key) {
            None if !self.complete => Err(Load::Nonces {
                room: *room,
                key: (self.known.len() < SINGLE_LOOKUPS_MAX).then_some(*key),
            }
            .into()),
            last => Ok(last.copied().filter(|last| last.seq >= first_seq.max(1))),
        }
    }

    pub fn insert(&mut self, key: PublicKey, last: LastNonce) {
        self.known.insert(key, last);
    }

    pub fn install(&mut self, key: Option<PublicKey>, mut saved: AHashMap<PublicKey, LastNonce>) {
        match key {
            Some(key) => _ = saved.entry(key).or_insert(NO_MESSAGE),
            None => self.complete = true,
        }
        saved.extend(self.known.drain());
        self.known = saved;
    }

    pub fn drop_before(&mut self, first_seq: Seq) {
        self.known.retain(|_, last| last.seq >= first_seq);
    }
}

#[derive(Default)]
pub(super) struct WriteIds {
    known: AHashMap<WriteId, (Seq, Timestamp)>,
    complete: bool,
}

impl WriteIds {
    pub fn complete() -> Self {
        Self {
            complete: true,
            ..Self::default()
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.known.capacity() * (size_of::<(WriteId, Seq, Timestamp)>() + 8)
    }

    /// The message stored under `id`, if it is `first_seq` or later and was written at `since` or later.
    pub fn find(
        &self,
        room: &Name,
        id: &WriteId,
        first_seq: Seq,
        since: Timestamp,
    ) -> Result<Option<Seq>, Box<Load>> {
        match self.known.get(id) {
            None if !self.complete => Err(Load::WriteIds { room: *room, since }.into()),
            found => Ok(found
                .filter(|(seq, at)| *seq >= first_seq && *at >= since)
                .map(|(seq, _)| *seq)),
        }
    }

    pub fn insert(&mut self, stored: StoredWriteId) {
        self.known.insert(stored.id, (stored.seq, stored.at));
        if self.known.len() as u64 > WRITE_ID_MESSAGES_MAX * 3 / 2 {
            self.known
                .retain(|_, (seq, _)| *seq + WRITE_ID_MESSAGES_MAX > stored.seq);
        }
    }

    pub fn install(&mut self, saved: Vec<StoredWriteId>) {
        for stored in saved.into_iter().rev() {
            self.known
                .entry(stored.id)
                .or_insert((stored.seq, stored.at));
        }
        self.complete = true;
    }
}
