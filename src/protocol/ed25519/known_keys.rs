//! What has been worked out for the keys that signed most recently, shared by all cores.

use std::sync::Mutex;

use ahash::RandomState;
use hashlink::LruCache;

use crate::protocol::PublicKey;

/// Keys are dealt to this many tables by their first byte, so that cores seldom want the same one.
const TABLES: usize = 64;

type Table<T> = Mutex<LruCache<PublicKey, T, RandomState>>;

/// A core never waits for a table. One that is in use counts as a miss, which costs only time.
pub struct KnownKeys<T>([Table<T>; TABLES]);

impl<T: Clone> KnownKeys<T> {
    pub fn new(keys_max: usize) -> Self {
        let table = |_| LruCache::with_hasher(keys_max / TABLES, RandomState::new()).into();
        Self(std::array::from_fn(table))
    }

    pub fn recall(&self, key: &PublicKey) -> Option<T> {
        self.table(key).try_lock().ok()?.get(key).cloned()
    }

    pub fn remember(&self, key: &PublicKey, value: T) {
        if let Ok(mut table) = self.table(key).try_lock() {
            table.insert(*key, value);
        }
    }

    fn table(&self, key: &PublicKey) -> &Table<T> {
        &self.0[usize::from(key[0]) % TABLES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_keys_stays_within_the_bound_and_spares_a_key_in_use() {
        let key = |first: u8, second: u8| {
            let mut key = [0; 32];
            key[..2].copy_from_slice(&[first, second]);
            key
        };
        let known = KnownKeys::new(4 * TABLES);
        let busy = [7; 32];
        known.remember(&busy, ());
        let flood = (0..=255).flat_map(|first| (0..8).map(move |second| key(first, second)));
        for stranger in flood.clone() {
            known.remember(&stranger, ());
            assert!(known.recall(&busy).is_some());
        }
        let kept = flood.filter(|key| known.recall(key).is_some());
        assert_eq!(kept.count(), 4 * TABLES - 1);
    }
}
