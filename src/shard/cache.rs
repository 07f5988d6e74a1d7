//! Keeps cached rooms and notes within this core's share of `CHAT_CACHE_BYTES`, by the clock algorithm.

use std::collections::VecDeque;

use super::Shard;
use super::loads::LoadKey;
use crate::config::Settings;
use crate::protocol::{Name, Namespace, NoteId};
use crate::storage::journal::BatchNumber;

#[derive(Clone, Copy, Debug)]
pub(super) enum Key {
    /// A live room's cached part, or what is remembered of its name.
    Room(Name),
    Note(NoteId),
    Namespace(Namespace),
}

/// What a key costs in the clock, whose capacity can be twice its length, and in its table.
const KEY_BYTES: usize = 3 * size_of::<Key>();

/// Held by each cached thing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CacheSlot {
    /// The batch of its last change. Until that is saved, memory has the only readable copy.
    pub batch: BatchNumber,
    pub used: bool,
    bytes: usize,
}

pub(super) struct Cache {
    clock: VecDeque<Key>,
    pub bytes: usize,
    bytes_max: usize,
    pub misses: u64,
    /// What is marked with this batch or an earlier one is in the catalog or a ring file, and may leave memory.
    pub saved: BatchNumber,
    pub newly_pinned_bytes: u64,
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        let bytes_max = settings.cache_bytes as usize / settings.cores;
        Self {
            clock: VecDeque::new(),
            bytes: 0,
            bytes_max,
            misses: 0,
            saved: 0,
            newly_pinned_bytes: 0,
        }
    }

    /// Keeps a changed thing in memory until `batch` is saved.
    pub fn pin(&mut self, slot: &mut CacheSlot, batch: BatchNumber, cost_bytes: u64) {
        if std::mem::replace(&mut slot.batch, batch) <= self.saved {
            self.newly_pinned_bytes += cost_bytes;
        }
    }

    pub fn admit(&mut self, key: Key, bytes: usize) -> CacheSlot {
        self.clock.push_back(key);
        let mut slot = CacheSlot::default();
        self.resize(&mut slot, bytes);
        slot
    }

    pub fn resize(&mut self, slot: &mut CacheSlot, bytes: usize) {
        // The allocator rounds sizes up, and eviction leaves its pages partly used.
        let bytes = (bytes + KEY_BYTES) * 5 / 4;
        self.bytes = self.bytes - std::mem::replace(&mut slot.bytes, bytes) + bytes;
    }
}

impl Shard {
    /// Looks at up to `steps` entries. Returns whether another call would probably free more.
    pub(super) fn evict(&mut self, steps: usize) -> bool {
        let mut progressed = false;
        for _ in 0..steps.min(self.cache.clock.len()) {
            if self.cache.bytes <= self.cache.bytes_max {
                return false;
            }
            let key = self.cache.clock.pop_front().expect("within its length");
            // A request that is waiting for one load keeps what earlier ones brought, or it might never run.
            let (slot, awaited) = match &key {
                Key::Room(name) => (
                    self.rooms.slot(name),
                    self.queued.contains_key(&LoadKey::Room(*name)),
                ),
                Key::Note(id) => (
                    self.notes.slot(id),
                    self.queued.contains_key(&LoadKey::note(id)),
                ),
                Key::Namespace(ns) => self.notes.namespace_slot(ns),
            };
            let evictable = !awaited && slot.batch <= self.cache.saved;
            progressed |= evictable;
            if std::mem::take(&mut slot.used) || !evictable {
                self.cache.clock.push_back(key);
                continue;
            }
            self.cache.bytes -= slot.bytes;
            match &key {
                Key::Room(name) => self.rooms.evict(name),
                Key::Note(id) => self.notes.evict(id),
                Key::Namespace(ns) => self.notes.evict_namespace(ns),
            }
        }
        progressed
    }
}
