//! Keeps cached rooms and notes within this core's share of `CHAT_CACHE_BYTES`.
//!
//! Eviction follows the clock algorithm: entries stand in a circle, and one that has been used since
//! the hand last passed it is spared once.

use std::collections::VecDeque;

use super::{Shard, Subject};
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

/// The cache's record of one cached thing, which that thing holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CacheSlot {
    /// The batch of the thing's last change. Until that is saved, memory has the only readable copy.
    pub batch: BatchNumber,
    pub used: bool,
    bytes: usize,
}

pub(super) struct Cache {
    clock: VecDeque<Key>,
    pub bytes: usize,
    bytes_max: usize,
    /// Changes up to this batch are in the catalog or a ring file, and may leave memory.
    pub saved: BatchNumber,
    /// The memory that the open batch keeps from eviction.
    pub newly_pinned_bytes: u64,
}

impl Cache {
    pub fn new(settings: &Settings) -> Self {
        Self {
            clock: VecDeque::new(),
            bytes: 0,
            bytes_max: settings.cache_bytes as usize / settings.cores,
            saved: 0,
            newly_pinned_bytes: 0,
        }
    }

    /// Keeps a changed thing in memory until `batch` is saved.
    pub fn pin(&mut self, slot: &mut CacheSlot, batch: BatchNumber, cost_bytes: u64) {
        if slot.batch <= self.saved {
            self.newly_pinned_bytes += cost_bytes;
        }
        slot.batch = batch;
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
        self.bytes = self.bytes - slot.bytes + bytes;
        slot.bytes = bytes;
    }
}

impl Shard {
    /// Looks at up to `steps` entries. Returns whether another call would probably free more.
    pub(super) fn evict(&mut self, steps: usize) -> bool {
        let state = &mut self.state;
        let cache = &mut state.cache;
        let mut found_evictable = false;
        for _ in 0..steps.min(cache.clock.len()) {
            if cache.bytes <= cache.bytes_max {
                return false;
            }
            let key = cache.clock.pop_front().expect("each was counted");
            let (slot, subject) = match key {
                Key::Room(name) => (state.rooms.slot(&name), Some(Subject::Room(name))),
                Key::Note(id) => (state.notes.slot(&id), Some(Subject::Note(id))),
                Key::Namespace(ns) => (state.notes.namespace_slot(&ns), None),
            };
            // A call that waits for a load keeps what its earlier loads brought, or it might never run.
            let is_needed =
                subject.is_some_and(|subject| self.queues.is_loading(&subject.load_key()));
            let is_evictable = !is_needed && slot.batch <= cache.saved;
            found_evictable |= is_evictable;
            let was_used = std::mem::take(&mut slot.used);
            if was_used || !is_evictable {
                cache.clock.push_back(key);
                continue;
            }
            cache.bytes -= slot.bytes;
            match key {
                Key::Room(name) => state.rooms.evict(&name),
                Key::Note(id) => {
                    let has_waiters = self.waiters.has_any(&Subject::Note(id));
                    state.notes.evict(&id, has_waiters);
                }
                Key::Namespace(ns) => state.notes.evict_namespace(&ns),
            }
        }
        found_evictable
    }
}
