//! What a shard knows of a whole namespace, so that a take or a reservation need not read all of it.
//!
//! An index is built when a call first needs it, a page at a time, and every entry then keeps it up
//! to date. So it shows the writes in flight too. It is part of the cache, and nothing of it is stored.

mod board;
mod fill;
mod reservations;

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;

pub use self::board::{Board, TaskRange};
pub(super) use self::fill::page_fill;
pub use self::reservations::Reservations;
use super::cache::{CacheSlot, Key, ShardCache};
use crate::config::limits::INDEX_STEP_LOOKUPS_MAX;
use crate::protocol::{Name, Namespace, Note, NoteId, Timestamp};
use crate::storage::journal::BatchNumber;

/// What a key costs in a tree whose nodes are half full.
const TREE_KEY_BYTES: usize = 2 * size_of::<Name>();

/// What an index is told that a key holds.
#[derive(Clone, Copy)]
pub(super) enum KeyContent<'a> {
    Nothing,
    Note(&'a Note),
    /// The note fails its checksum, so only its expiry may be used.
    Damaged(&'a Note),
}

/// How much of the namespace an index has read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Coverage {
    #[default]
    Nothing,
    Through(Name),
    Whole,
}

#[derive(Default)]
pub(super) struct NamespaceIndex {
    /// This is there once a take has asked for it.
    pub board: Option<Board>,
    /// This is there once a write with `if_free` has asked for it.
    pub reservations: Option<Reservations>,
    coverage: Coverage,
    expiries: BTreeMap<Name, Timestamp>,
    by_expiry: BTreeSet<(Timestamp, Name)>,
    /// The latest expiry for which a note has been left out.
    last_lapse: Option<Timestamp>,
    /// The latest batch that the index shows.
    pub batch: BatchNumber,
    pub slot: CacheSlot,
}

impl NamespaceIndex {
    /// Forgets every note, so that the namespace is read again.
    pub fn clear(&mut self) {
        *self = Self {
            board: self.board.as_ref().map(|_| Board::default()),
            reservations: self.reservations.as_ref().map(|_| Reservations::default()),
            slot: self.slot,
            ..Self::default()
        };
    }

    pub fn is_unread(&self) -> bool {
        self.coverage == Coverage::Nothing
    }

    pub fn is_whole(&self) -> bool {
        self.coverage == Coverage::Whole
    }

    /// Whether a note that was left out for its expiry is current again, as the clock has stepped back.
    pub fn is_ahead_of(&self, now: Timestamp) -> bool {
        self.last_lapse.is_some_and(|lapse| now < lapse)
    }

    pub fn set(&mut self, key: &Name, content: KeyContent<'_>) {
        if let Some(expires_at) = self.expiries.remove(key) {
            self.by_expiry.remove(&(expires_at, *key));
        }
        if let KeyContent::Note(note) | KeyContent::Damaged(note) = content
            && let Some(expires_at) = note.expires_at
        {
            self.expiries.insert(*key, expires_at);
            self.by_expiry.insert((expires_at, *key));
        }
        if let Some(board) = &mut self.board {
            board.set(key, content);
        }
        if let Some(reservations) = &mut self.reservations {
            reservations.set(key, content);
        }
    }

    /// Leaves out what has expired, and works out what follows from the latest changes. It does one
    /// step's worth, and returns whether that was all.
    pub fn catch_up(&mut self, now: Timestamp) -> bool {
        let mut lookups = 0;
        while lookups < INDEX_STEP_LOOKUPS_MAX {
            if let Some(&(expires_at, key)) = self.by_expiry.first()
                && expires_at <= now
            {
                let paths = self
                    .reservations
                    .as_ref()
                    .map_or(0, |all| all.count_paths(&key));
                self.set(&key, KeyContent::Nothing);
                self.last_lapse = self.last_lapse.max(Some(expires_at));
                lookups += board::LOOKUPS_A_TASK + paths;
            } else if let Some(cost) = self.board.as_mut().and_then(Board::judge_next) {
                lookups += cost;
            } else {
                return true;
            }
        }
        false
    }

    /// Tells the cache how large the index now is.
    pub fn weigh(&mut self, cache: &mut ShardCache) {
        let bytes = size_of::<Self>()
            + 2 * TREE_KEY_BYTES * self.expiries.len()
            + self.board.as_ref().map_or(0, Board::bytes)
            + self.reservations.as_ref().map_or(0, Reservations::bytes);
        cache.resize(&mut self.slot, bytes);
    }
}

#[derive(Default)]
pub(super) struct Indexes(AHashMap<Namespace, Box<NamespaceIndex>>);

impl Indexes {
    pub fn get(&mut self, ns: &Namespace) -> Option<&mut NamespaceIndex> {
        self.0.get_mut(ns).map(Box::as_mut)
    }

    /// Returns the namespace's index, which is new and empty if it had none.
    pub fn open(&mut self, ns: &Namespace, cache: &mut ShardCache) -> &mut NamespaceIndex {
        let index = self.0.entry(*ns).or_insert_with(|| {
            Box::new(NamespaceIndex {
                slot: cache.admit(Key::Index(*ns), size_of::<NamespaceIndex>()),
                ..NamespaceIndex::default()
            })
        });
        index.slot.used = true;
        index
    }

    /// Records what a note holds from `batch` on, if its namespace has an index.
    pub fn record(
        &mut self,
        id: &NoteId,
        content: KeyContent<'_>,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) {
        if let Some(index) = self.get(&id.ns)
            && id.key.is_listed()
        {
            index.set(&id.key, content);
            index.batch = index.batch.max(batch);
            index.weigh(cache);
        }
    }

    /// Whether the workers who wait on this namespace should look again, since they last did.
    pub fn take_news(&mut self, ns: &Namespace) -> bool {
        let Some(index) = self.get(ns) else {
            return false;
        };
        let is_whole = index.is_whole();
        let board = index.board.as_mut();
        board.is_some_and(|board| board.take_news() || !is_whole)
    }

    pub fn evict(&mut self, ns: &Namespace) {
        self.0.remove(ns);
    }
}
