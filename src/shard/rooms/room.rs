//! One live room: what is always in memory, and the part that is there only while it is in use.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::guards::{Nonces, WriteIds};
use super::tail::{RoomTail, Unexpired};
use super::{Window, fills};
use crate::config::limits::PINNED_ROOM_BYTES;
use crate::protocol::{Line, Name, Seq, Timestamp};
use crate::shard::cache::{CacheSlot, Key, ShardCache};
use crate::shard::loads::Fill;
use crate::shard::page::{Page, PageShape, Position};
use crate::storage::RingUpdate;
use crate::storage::catalog::{LastNonce, Remembered, StoredRoom, StoredWriteId};
use crate::storage::journal::{BatchNumber, MessageEntry};
use crate::storage::ring::Ring;

pub(in crate::shard) struct Room {
    pub generation: u64,
    /// As in `StoredRoom`.
    pub born_seq: Seq,
    /// The last seq that was given out, durable or not.
    pub head: Seq,
    pub written_at: Timestamp,
    /// The ring as of the last checkpoint. Every later message is in the tail.
    pub ring: Ring,
    /// The size of the room's export, saved or not.
    pub bytes: u64,
    pub damaged: bool,
    /// Whether an entry that removes the room is in flight.
    pub is_being_removed: bool,
    pub(super) cached: Option<Box<Cached>>,
}

/// How far a room had got at some moment.
#[derive(Clone, Copy)]
pub(in crate::shard) struct RoomProgress {
    pub head: Seq,
    pub written_at: Timestamp,
}

pub(in crate::shard) struct Cached {
    pub slot: CacheSlot,
    pub tail: RoomTail,
    pub nonces: Nonces,
    pub write_ids: WriteIds,
    /// The last window that was measured, with the seqs that it was taken from.
    window: Option<(Range<Seq>, Arc<Window>)>,
    /// The last long page that a read or a write got. The next is often the same, or one message on.
    last_page: Option<(PageShape, Arc<Page>)>,
    /// The batch that created the room, if it has been cached ever since.
    born_in: BatchNumber,
    /// Each batch with messages that may be in flight, and how far the room was before it.
    in_flight: VecDeque<(BatchNumber, RoomProgress)>,
    /// In an ephemeral room, every message below this has expired.
    unexpired_from: Seq,
    /// The next messages to expire, when they are older than the tail.
    expiring: VecDeque<(Seq, Timestamp)>,
}

impl Cached {
    fn new(slot: CacheSlot, head: Seq) -> Box<Self> {
        Box::new(Self {
            slot,
            tail: RoomTail::starting_at(head + 1),
            nonces: Nonces::default(),
            write_ids: WriteIds::default(),
            window: None,
            last_page: None,
            born_in: 0,
            in_flight: VecDeque::new(),
            unexpired_from: 0,
            expiring: VecDeque::new(),
        })
    }

    pub fn window_of(&self, seqs: &Range<Seq>) -> Option<Arc<Window>> {
        let (measured, window) = self.window.as_ref()?;
        (measured == seqs).then(|| window.clone())
    }

    pub fn keep_window(&mut self, seqs: Range<Seq>, window: Arc<Window>, cache: &mut ShardCache) {
        self.window = Some((seqs, window));
        self.recount(cache);
    }

    pub fn keep_page(&mut self, shape: PageShape, page: &Arc<Page>, cache: &mut ShardCache) {
        self.last_page = Some((shape, page.clone()));
        self.recount(cache);
    }

    /// Takes in the oldest records of `ring` that have not expired.
    pub(super) fn install_expiries(&mut self, lines: &[Line], ring: &Ring) {
        let first = lines.first().map_or(ring.last_seq + 1, |line| line.seq);
        self.unexpired_from = self.unexpired_from.max(first);
        self.expiring = lines.iter().map(|line| (line.seq, line.at)).collect();
    }

    /// Tells the cache how much memory this now takes.
    pub(super) fn recount(&mut self, cache: &mut ShardCache) {
        let authors = self
            .window
            .as_ref()
            .map_or(0, |(_, window)| window.authors.capacity());
        let page_bytes = self
            .last_page
            .as_ref()
            .map_or(0, |(_, page)| page.memory_bytes());
        let bytes = size_of::<Self>()
            + page_bytes
            + self.tail.memory_bytes()
            + self.nonces.memory_bytes()
            + self.write_ids.memory_bytes()
            + authors * size_of::<u64>()
            + self.in_flight.capacity() * size_of::<(BatchNumber, RoomProgress)>()
            + self.expiring.capacity() * size_of::<(Seq, Timestamp)>();
        cache.resize(&mut self.slot, bytes);
    }
}

impl Room {
    pub(super) fn new(stored: &StoredRoom) -> Self {
        Self {
            generation: stored.generation,
            born_seq: stored.born_seq,
            head: stored.ring.last_seq,
            written_at: stored.written_at,
            ring: stored.ring,
            bytes: stored.ring.bytes,
            damaged: false,
            is_being_removed: false,
            cached: None,
        }
    }

    /// Caches a room that is created in `batch`, and so has no message or nonce on disk. Its name
    /// may have `write_ids` from before a purge.
    pub(super) fn begin(&mut self, slot: CacheSlot, write_ids: WriteIds, batch: BatchNumber) {
        let cached = self.cached.insert(Cached::new(slot, self.head));
        cached.nonces = Nonces::of_new_room();
        cached.write_ids = write_ids;
        cached.born_in = batch;
    }

    pub fn cached(&mut self, name: &Name, cache: &mut ShardCache) -> &mut Cached {
        let cached = self.cached.get_or_insert_with(|| {
            let slot = cache.admit(Key::Room(*name), size_of::<Cached>());
            Cached::new(slot, self.head)
        });
        cached.slot.used = true;
        cached
    }

    /// The page of this shape at `position`, if it is the one that was kept.
    pub fn kept_page(&mut self, shape: PageShape, position: &Position) -> Option<Arc<Page>> {
        let cached = self.cached.as_mut()?;
        let (kept_shape, page) = cached.last_page.as_ref()?;
        if *kept_shape != shape || page.position != *position {
            return None;
        }
        cached.slot.used = true;
        Some(page.clone())
    }

    /// The batch of the room's last change, or 0 if that was saved and has been evicted.
    pub fn changed_in(&self) -> BatchNumber {
        self.cached.as_ref().map_or(0, |cached| cached.slot.batch)
    }

    /// What the name showed before this generation was created.
    pub fn before_creation(&self) -> Remembered {
        Remembered {
            generation: self.generation - 1,
            last_seq: self.born_seq - 1,
        }
    }

    /// Like `progress_at`, and forgets the batches that are committed.
    pub fn committed(&mut self, committed: BatchNumber) -> Option<RoomProgress> {
        if let Some(cached) = &mut self.cached {
            while cached
                .in_flight
                .front()
                .is_some_and(|(batch, _)| *batch <= committed)
            {
                cached.in_flight.pop_front();
            }
        }
        self.progress_at(committed)
    }

    /// How far the room was once `batch` had been applied, or `None` if it was created later.
    pub(super) fn progress_at(&self, batch: BatchNumber) -> Option<RoomProgress> {
        let Some(cached) = &self.cached else {
            return Some(self.progress());
        };
        if cached.born_in > batch {
            return None;
        }
        let next = cached.in_flight.iter().find(|(later, _)| *later > batch);
        Some(next.map_or(self.progress(), |(_, before)| *before))
    }

    fn progress(&self) -> RoomProgress {
        RoomProgress {
            head: self.head,
            written_at: self.written_at,
        }
    }

    /// The exported size of the unsaved messages above `seq`.
    pub(super) fn bytes_after(&self, seq: Seq) -> u64 {
        self.cached
            .as_ref()
            .map_or(0, |cached| cached.tail.bytes_after(seq))
    }

    /// Returns whether this is the room's first message in `batch`.
    pub(super) fn append(
        &mut self,
        message: &MessageEntry<'_>,
        line: Line,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> bool {
        let &MessageEntry { seq, at, .. } = message;
        let before = self.progress();
        self.bytes += line.exported_bytes() as u64;

        let cached = self.cached(&message.room, cache);
        let is_first_in_batch = cached
            .in_flight
            .back()
            .is_none_or(|(last, _)| *last != batch);
        if is_first_in_batch {
            cached.in_flight.push_back((batch, before));
        }
        if let Some(signer) = &message.signer {
            cached.nonces.insert(signer.key, LastNonce::of(signer, seq));
        }
        if let Some(id) = message.write_id {
            cached.write_ids.insert(StoredWriteId {
                id,
                seq,
                at,
                is_erased: false,
            });
        }
        cached.tail.push(line);
        cache.pin(&mut cached.slot, batch, PINNED_ROOM_BYTES);
        cached.recount(cache);

        self.head = seq;
        self.written_at = at;
        is_first_in_batch
    }

    /// The first seq in the ring that is not older than `cutoff`. It is above the head if none is.
    pub fn first_unexpired(
        &mut self,
        name: &Name,
        cutoff: Timestamp,
        cache: &mut ShardCache,
    ) -> Result<Seq, Fill> {
        let end = self.head + 1;
        if self.written_at < cutoff {
            return Ok(end);
        }
        let ring = self.ring;
        let cached = self.cached(name, cache);
        let mut from = cached.unexpired_from.max(ring.first_seq);
        while let Some(&(seq, at)) = cached.expiring.front() {
            if seq >= from && at >= cutoff {
                cached.unexpired_from = seq;
                return Ok(seq);
            }
            from = from.max(seq + 1);
            cached.expiring.pop_front();
        }
        cached.unexpired_from = from;
        cached.unexpired_from = match cached.tail.first_unexpired(from, cutoff) {
            Unexpired::From(seq) => seq,
            Unexpired::None => end,
            Unexpired::MayBeOlder => return Err(fills::expiries(*name, ring, from, cutoff)),
        };
        Ok(cached.unexpired_from)
    }

    pub(super) fn absorb(&mut self, update: &RingUpdate, cache: &mut ShardCache) {
        let ring = update.room.ring;
        self.ring = ring;
        self.damaged |= update.damaged;
        let cached = self
            .cached
            .as_mut()
            .expect("a room with unsaved changes stays cached");
        if update.redacted {
            cached.tail.drop_saved(ring.last_seq);
            cached.write_ids.drop_saved(ring.last_seq);
            cached.expiring.clear();
            cached.window = None;
            cached.last_page = None;
        }
        cached.recount(cache);
        self.bytes = ring.bytes + self.bytes_after(ring.last_seq);
    }

    /// Frees up to `items_max` lines and nonces that nobody wants, and returns how many.
    pub(super) fn trim(
        &mut self,
        items_max: usize,
        cluster_reach: Option<u64>,
        cache: &mut ShardCache,
    ) -> usize {
        let Some(cached) = &mut self.cached else {
            return 0;
        };
        let lines = cached.tail.trim(self.ring.last_seq, items_max);
        let first_guarded = self
            .ring
            .first_guarded_seq(self.born_seq, self.head, cluster_reach);
        let nonces = cached.nonces.trim(first_guarded, items_max - lines);
        cached.recount(cache);
        lines + nonces
    }
}
