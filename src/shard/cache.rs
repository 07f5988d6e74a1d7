//! Keeps cached rooms and notes within this core's share of `CHAT_CACHE_BYTES`.
//!
//! The entries of live rooms, which always stay, count against that share too.

use super::eviction_order::EvictionOrder;
pub(super) use super::eviction_order::Key;
use super::rooms::Rooms;
use super::{Shard, Subject};
use crate::config::Settings;
use crate::storage::journal::BatchNumber;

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

pub(super) struct ShardCache {
    order: EvictionOrder,
    bytes: usize,
    bytes_max: usize,
    /// How many entries the hand has passed since it last met one that it could evict.
    passed_in_vain: usize,
    /// Changes up to this batch are in the catalog or a ring, and may leave memory.
    pub saved: BatchNumber,
    /// The memory that the open batch keeps from eviction.
    pub newly_pinned_bytes: u64,
}

impl ShardCache {
    pub fn new(settings: &Settings) -> Self {
        Self {
            order: EvictionOrder::new(),
            bytes: 0,
            bytes_max: settings.cache_bytes as usize / settings.cores,
            passed_in_vain: 0,
            saved: 0,
            newly_pinned_bytes: 0,
        }
    }

    /// The live rooms' entries count too, but for half of the cache at most, since they never go.
    pub fn used_bytes(&self, rooms: &Rooms) -> usize {
        self.bytes + rooms.resident_bytes().min(self.bytes_max / 2)
    }

    /// Keeps a changed thing in memory until `batch` is saved.
    pub fn pin(&mut self, slot: &mut CacheSlot, batch: BatchNumber, cost_bytes: u64) {
        if slot.batch <= self.saved {
            self.newly_pinned_bytes += cost_bytes;
        }
        slot.batch = batch;
    }

    pub fn admit(&mut self, key: Key, bytes: usize) -> CacheSlot {
        self.order.admit(key);
        let mut slot = CacheSlot::default();
        self.resize(&mut slot, bytes);
        slot
    }

    pub fn resize(&mut self, slot: &mut CacheSlot, bytes: usize) {
        // The allocator rounds sizes up, and eviction leaves its pages partly used.
        let bytes = (bytes + KEY_BYTES) * 3 / 2;
        self.bytes = self.bytes - slot.bytes + bytes;
        slot.bytes = bytes;
    }
}

impl Shard {
    /// The call that a thing was loaded for shows no more than that it was needed once.
    pub(super) fn discount_first_use(&mut self, subject: &Subject) {
        let slot = match subject {
            Subject::Room(name) => self.state.rooms.slot(name),
            Subject::Note(id) => self.state.notes.slot(id),
            Subject::Namespace(_) | Subject::Board(_) => None,
        };
        if let Some(slot) = slot {
            slot.used = false;
        }
    }

    /// Looks at up to `steps` entries. Returns whether another call would probably free more.
    pub(super) fn evict(&mut self, steps: usize) -> bool {
        let state = &mut self.state;
        let cache = &mut state.cache;
        for _ in 0..steps.min(cache.order.len()) {
            if cache.used_bytes(&state.rooms) <= cache.bytes_max {
                return false;
            }
            let key = cache.order.next().expect("each was counted");
            let mut is_spared = false;
            let (slot, subject) = match &key {
                Key::Room(name) => (state.rooms.slot(name), Some(Subject::Room(*name))),
                Key::Note(id) => (state.notes.slot(id), Some(Subject::Note(**id))),
                Key::Namespace(ns) => (Some(state.notes.namespace_slot(ns)), None),
                Key::Index(ns) => {
                    let index = state.indexes.get(ns).expect("a key in the clock is cached");
                    // What stays of an index for its waiters is too small to be worth evicting.
                    is_spared = index.is_unread() && self.waiters.has_any(&Subject::Board(*ns));
                    (Some(&mut index.slot), Some(Subject::Board(*ns)))
                }
            };
            let slot = slot.expect("a key in the clock is cached");
            // A call that waits for a load keeps what its earlier loads brought, or it might never run.
            let is_needed =
                subject.is_some_and(|subject| self.queues.is_loading(&subject.load_key()));
            let is_evictable = !is_needed && !is_spared && slot.batch <= cache.saved;
            cache.passed_in_vain += 1;
            if is_evictable {
                cache.passed_in_vain = 0;
            }
            let was_used = std::mem::take(&mut slot.used);
            if was_used || !is_evictable {
                cache.order.spare(key);
                cache.order.note_passed_in_vain(cache.passed_in_vain);
                continue;
            }
            cache.bytes -= std::mem::take(&mut slot.bytes);
            cache.order.note_evicted(&key);
            match key {
                Key::Room(name) => state.rooms.evict(&name),
                Key::Note(id) => {
                    let has_waiters = self.waiters.has_any(&Subject::Note(*id))
                        || self.waiters.has_any(&Subject::Namespace(id.ns))
                        || state.indexes.get(&id.ns).is_some();
                    state.notes.evict(&id, has_waiters);
                }
                Key::Namespace(ns) => state.notes.evict_namespace(&ns),
                // An empty index still wakes its waiters at any change, and they then fill it again.
                Key::Index(ns) if self.waiters.has_any(&Subject::Board(ns)) => {
                    let index = state
                        .indexes
                        .get(&ns)
                        .expect("a key in the clock is cached");
                    index.clear();
                    index.weigh(cache);
                    cache.order.spare(Key::Index(ns));
                }
                Key::Index(ns) => state.indexes.evict(&ns),
            }
        }
        // Unsaved entries come in long runs, so only a whole circle shows that nothing can go.
        cache.passed_in_vain < cache.order.len()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::protocol::{Name, NoteId, RoomNote, Timestamp};
    use crate::shard::Shared;
    use crate::storage::catalog::{Ledger, StoredNote, StoredRoom};

    fn shard_with_cache_of(bytes: &str) -> Shard {
        let variables = [("CHAT_CORES", "1"), ("CHAT_CACHE_BYTES", bytes)];
        let settings = Settings::from_variables(variables).unwrap();
        let shared = Shared::new(Arc::new(settings), [0; 4]);
        Shard::new(Arc::new(shared), 0, &Ledger::default())
    }

    fn name(number: usize) -> Name {
        Name::parse(format!("n{number}").as_bytes()).unwrap()
    }

    fn cache_notes(shard: &mut Shard, count: usize) -> Vec<NoteId> {
        let state = &mut shard.state;
        let ids = Vec::from_iter((0..count).map(|number| RoomNote::Owner.id(name(number))));
        for id in &ids {
            let note = StoredNote::Absent { spent_nonce: None };
            state.notes.install(id, note, &mut state.cache);
        }
        ids
    }

    /// Evicts as maintenance does, and returns how many of the notes are left.
    fn evict_and_count(shard: &mut Shard, ids: &[NoteId]) -> usize {
        assert!((0..1000).any(|_| !shard.evict(10)), "eviction never rests");
        let notes = &mut shard.state.notes;
        ids.iter().filter(|id| notes.get(id).is_some()).count()
    }

    #[test]
    fn eviction_goes_on_past_a_long_run_of_unsaved_entries() {
        let mut shard = shard_with_cache_of("0");
        let ids = cache_notes(&mut shard, 100);
        let state = &mut shard.state;
        for id in &ids[..70] {
            state.notes.keep_until_saved(id, 5, &mut state.cache);
        }
        assert_eq!(evict_and_count(&mut shard, &ids), 70);
    }

    #[test]
    fn live_rooms_take_their_memory_from_the_cache_but_leave_it_half() {
        let notes_beside = |room_count: usize| {
            let mut shard = shard_with_cache_of("100000");
            let rooms = Vec::from_iter((0..room_count).map(|number| StoredRoom {
                name: name(number),
                generation: 1,
                born_seq: 1,
                written_at: Timestamp::MIN,
                ring: Default::default(),
            }));
            shard.state.rooms.restore(rooms.iter().collect());
            let ids = cache_notes(&mut shard, 1000);
            evict_and_count(&mut shard, &ids)
        };
        let alone = notes_beside(0);
        assert!((alone / 2 + 1..alone).contains(&notes_beside(50)));
        assert_eq!(notes_beside(5000), alone / 2);
    }
}
