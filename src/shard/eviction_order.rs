//! The order in which cached things are considered for eviction. It follows S3-FIFO.
//!
//! When requests are spread over more than the cache holds, most of what is loaded is used once. So a
//! new room or note goes on *probation*, a short queue, and leaves the cache at its end unless it was
//! used again. That keeps a scan from driving out what is in real use. It is also fast, since the memory
//! that is freed and reused is still in the CPU's cache.
//!
//! All else stands in the *clock*, a circle in which a thing that has been used since the hand last
//! passed it is spared once.

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::RandomState;

use crate::config::limits::{CACHE_GHOSTS, CACHE_PROBATION_ENTRIES};
use crate::protocol::{Name, Namespace, NoteId};

#[derive(Debug, Hash)]
pub(super) enum Key {
    /// A live room's cached part, or what is remembered of its name.
    Room(Name),
    Note(Arc<NoteId>),
    /// A namespace's size.
    Namespace(Namespace),
    Index(Namespace),
}

pub(super) struct EvictionOrder {
    probation: VecDeque<Key>,
    clock: VecDeque<Key>,
    /// Fingerprints of keys that were evicted lately. One that comes back skips probation.
    ghosts: Vec<u16>,
    /// A collision only costs a place in the cache, so the seed need not be secret. A fixed one lets
    /// a simulation be replayed.
    hasher: RandomState,
}

impl EvictionOrder {
    pub fn new() -> Self {
        Self {
            probation: VecDeque::new(),
            clock: VecDeque::new(),
            ghosts: vec![0; CACHE_GHOSTS],
            hasher: RandomState::with_seeds(1, 2, 3, 4),
        }
    }

    pub fn len(&self) -> usize {
        self.probation.len() + self.clock.len()
    }

    pub fn admit(&mut self, key: Key) {
        let (place, fingerprint) = self.ghost_of(&key);
        let serves_many = matches!(key, Key::Namespace(_) | Key::Index(_));
        if serves_many || self.ghosts[place] == fingerprint {
            return self.clock.push_back(key);
        }
        self.probation.push_back(key);
        // Probation grows this long only while nothing is being evicted, and then there is space for all.
        if self.probation.len() > 2 * CACHE_PROBATION_ENTRIES {
            self.clock.extend(self.probation.pop_front());
        }
    }

    /// Takes out the key to consider next. It must be given to `spare` or to `note_evicted`.
    pub fn next(&mut self) -> Option<Key> {
        let probation_share = CACHE_PROBATION_ENTRIES.min(self.clock.len() / 8);
        if self.probation.len() > probation_share {
            return self.probation.pop_front();
        }
        self.clock.pop_front()
    }

    /// Ends every probation once the hand has passed a whole circle of things that cannot go yet.
    pub fn note_passed_in_vain(&mut self, count: usize) {
        if count >= self.clock.len() {
            while let Some(key) = self.probation.pop_back() {
                self.clock.push_front(key);
            }
        }
    }

    pub fn spare(&mut self, key: Key) {
        self.clock.push_back(key);
    }

    pub fn note_evicted(&mut self, key: &Key) {
        let (place, fingerprint) = self.ghost_of(key);
        self.ghosts[place] = fingerprint;
    }

    fn ghost_of(&self, key: &Key) -> (usize, u16) {
        let hash = self.hasher.hash_one(key);
        (hash as usize % CACHE_GHOSTS, (hash >> 48) as u16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 5000;

    fn name(number: usize) -> Name {
        Name::parse(format!("n{number}").as_bytes()).unwrap()
    }

    /// Loads each room once, into a cache that evicts whatever comes next.
    fn load(order: &mut EvictionOrder, numbers: impl Iterator<Item = usize>) {
        for number in numbers {
            order.admit(Key::Room(name(number)));
            if order.len() > CAPACITY {
                let key = order.next().unwrap();
                order.note_evicted(&key);
            }
        }
    }

    fn count_in_clock(order: &EvictionOrder, numbers: std::ops::Range<usize>) -> usize {
        let names = ahash::AHashSet::from_iter(numbers.map(name));
        let is_among = |key: &&Key| matches!(key, Key::Room(room) if names.contains(room));
        order.clock.iter().filter(is_among).count()
    }

    #[test]
    fn a_scan_drives_nothing_out_and_what_comes_back_gets_a_place() {
        let mut order = EvictionOrder::new();
        load(&mut order, 0..CAPACITY);
        let settled = order.clock.len();
        load(&mut order, 100_000..120_000);
        assert!(count_in_clock(&order, 0..CAPACITY) >= settled - 5);

        load(&mut order, 200_000..203_000);
        assert!(count_in_clock(&order, 200_000..202_000) < 5);
        load(&mut order, 200_000..202_000);
        assert!(count_in_clock(&order, 200_000..202_000) > 1800);
    }
}
