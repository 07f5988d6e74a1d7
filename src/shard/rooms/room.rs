//! One live room: what is always in memory, and the part that is there only while it is in use.

use std::collections::VecDeque;
use std::sync::Arc;

use super::guards::{Nonces, WriteIds};
use super::tail::Tail;
use crate::config::limits::PINNED_ROOM_BYTES;
use crate::protocol::{Line, Name, Seq, Timestamp};
use crate::shard::Window;
use crate::shard::cache::{Cache, CacheSlot, Key};
use crate::storage::catalog::{LastNonce, StoredRoom, StoredWriteId};
use crate::storage::journal::{BatchNumber, Message};
use crate::storage::ring::Ring;
use crate::storage::{Load, Loaded, RingUpdate};

pub(in crate::shard) struct Room {
    pub generation: u64,
    pub born_seq: Seq,
    /// The last seq given out, durable or not.
    pub head: Seq,
    pub written_at: Timestamp,
    /// As of the last checkpoint. Every later message is in the tail.
    pub ring: Ring,
    /// As exported, saved or not.
    pub bytes: u64,
    pub damaged: bool,
    pub(super) cached: Option<Box<Cached>>,
}

pub(super) struct Cached {
    pub slot: CacheSlot,
    pub tail: Tail,
    pub nonces: Nonces,
    pub write_ids: WriteIds,
    pub window: Option<Arc<Window>>,
    /// The batch that created the room. Until it commits, there is no earlier state to show.
    pub born_in: BatchNumber,
    /// Each batch that may be in flight, with what the head was before it.
    in_flight: VecDeque<(BatchNumber, Seq)>,
    /// In an ephemeral room, every message below this has expired.
    unexpired_from: Seq,
    /// The next messages to expire, when they are older than the tail.
    expiring: VecDeque<(Seq, Timestamp)>,
}

impl Cached {
    fn new(slot: CacheSlot, head: Seq) -> Box<Self> {
        let (nonces, write_ids, window, born_in, in_flight, unexpired_from, expiring) =
            Default::default();
        let tail = Tail::starting_at(head + 1);
        Box::new(Self {
            slot,
            tail,
            nonces,
            write_ids,
            window,
            born_in,
            in_flight,
            unexpired_from,
            expiring,
        })
    }

    pub fn recount(&mut self, cache: &mut Cache) {
        let window_bytes = self
            .window
            .as_ref()
            .map_or(0, |window| 8 * window.authors.capacity());
        let queues_bytes = 16 * (self.in_flight.capacity() + self.expiring.capacity());
        let guards_bytes = self.nonces.memory_bytes() + self.write_ids.memory_bytes();
        let bytes = size_of::<Self>()
            + self.tail.memory_bytes()
            + guards_bytes
            + window_bytes
            + queues_bytes;
        cache.resize(&mut self.slot, bytes);
    }
}

impl Room {
    pub(super) fn new(stored: &StoredRoom) -> Self {
        let &StoredRoom {
            generation,
            born_seq,
            written_at,
            ring,
            ..
        } = stored;
        let head = ring.last_seq;
        let bytes = ring.bytes;
        Self {
            generation,
            born_seq,
            head,
            written_at,
            ring,
            bytes,
            damaged: false,
            cached: None,
        }
    }

    /// For a room that is created in `batch`, and so has nothing on disk to load.
    pub(super) fn begin(&mut self, slot: CacheSlot, batch: BatchNumber) {
        let cached = self.cached.insert(Cached::new(slot, self.head));
        cached.nonces = Nonces::complete();
        cached.write_ids = WriteIds::complete();
        cached.born_in = batch;
    }

    pub(super) fn cached(&mut self, name: &Name, cache: &mut Cache) -> &mut Cached {
        let admit = || {
            Cached::new(
                cache.admit(Key::Room(*name), size_of::<Cached>()),
                self.head,
            )
        };
        let cached = self.cached.get_or_insert_with(admit);
        cached.slot.used = true;
        cached
    }

    /// The last seq that is durable.
    pub(super) fn committed_head(&mut self, committed: BatchNumber) -> Seq {
        let Some(cached) = &mut self.cached else {
            return self.head;
        };
        while cached
            .in_flight
            .pop_front_if(|(batch, _)| *batch <= committed)
            .is_some()
        {}
        cached
            .in_flight
            .front()
            .map_or(self.head, |(_, head_before)| *head_before)
    }

    /// Returns whether this is the room's first message in `batch`.
    pub(super) fn append(
        &mut self,
        message: &Message<'_>,
        line: Line,
        batch: BatchNumber,
        cache: &mut Cache,
    ) -> bool {
        let &Message { seq, at, .. } = message;
        let head_before = self.head;
        let bytes = line.exported_bytes();
        let cached = self.cached(&message.room, cache);
        let first_in_batch = cached
            .in_flight
            .back()
            .is_none_or(|(last, _)| *last != batch);
        if first_in_batch {
            cached.in_flight.push_back((batch, head_before));
        }
        if let Some(signer) = &message.signer {
            cached.nonces.insert(signer.key, LastNonce::of(signer, seq));
        }
        if let Some(id) = message.write_id {
            cached.write_ids.insert(StoredWriteId { id, seq, at });
        }
        cached.tail.push(line);
        cached.window = None;
        cache.pin(&mut cached.slot, batch, PINNED_ROOM_BYTES);
        cached.recount(cache);
        self.head = seq;
        self.written_at = at;
        self.bytes = self.bytes + bytes as u64;
        first_in_batch
    }

    /// The first seq that is in the ring and, given a `cutoff`, not older than it. Above the head if there is none.
    pub(super) fn readable_from(
        &mut self,
        name: &Name,
        cutoff: Option<Timestamp>,
        cache: &mut Cache,
    ) -> Result<Seq, Box<Load>> {
        let Some(cutoff) = cutoff else {
            return Ok(self.ring.first_seq);
        };
        if self.written_at < cutoff {
            return Ok(self.head + 1);
        }
        let ring = self.ring;
        let head = self.head;
        let cached = self.cached(name, cache);
        let mut from = cached.unexpired_from.max(ring.first_seq);
        while let Some((seq, _)) = cached
            .expiring
            .pop_front_if(|(seq, at)| *seq < from || *at < cutoff)
        {
            from = from.max(seq + 1);
        }
        cached.unexpired_from = from;
        cached.unexpired_from = match cached.expiring.front() {
            Some((seq, _)) => *seq,
            None => {
                let found = cached.tail.first_unexpired(from, cutoff);
                found
                    .ok_or(Load::Unexpired {
                        room: *name,
                        ring,
                        from,
                        cutoff,
                    })?
                    .unwrap_or(head + 1)
            }
        };
        Ok(cached.unexpired_from)
    }

    pub(super) fn install(&mut self, name: &Name, load: &Load, loaded: Loaded, cache: &mut Cache) {
        let current = self.ring;
        let cached = self.cached(name, cache);
        match (load, loaded) {
            // A replaced file may hold what has since been redacted.
            (
                Load::Lines {
                    ring, selection, ..
                },
                Loaded::Lines(lines),
            ) if ring.file == current.file => {
                cached.tail.prepend(lines, selection);
            }
            (Load::Unexpired { ring, .. }, Loaded::Lines(lines)) => {
                cached.unexpired_from = cached
                    .unexpired_from
                    .max(lines.first().map_or(ring.last_seq + 1, |line| line.seq));
                cached.expiring = lines.iter().map(|line| (line.seq, line.at)).collect();
            }
            (Load::Nonces { key, .. }, Loaded::Nonces(saved)) => cached.nonces.install(*key, saved),
            (_, Loaded::WriteIds(saved)) => cached.write_ids.install(saved),
            _ => {}
        }
        cached.recount(cache);
    }

    pub(super) fn absorb(&mut self, update: &RingUpdate, cache: &mut Cache) {
        self.ring = update.room.ring;
        self.damaged = self.damaged || update.damaged;
        let ring = self.ring;
        let cached = self
            .cached
            .as_mut()
            .expect("a room with unsaved changes stays cached");
        if update.redacted {
            cached.tail.drop_saved(ring.last_seq);
        }
        if update.trimmed || update.redacted {
            cached.nonces.drop_before(ring.first_seq);
            cached.window = None;
        }
        cached.recount(cache);
        self.bytes = ring.bytes + cached.tail.bytes_after(ring.last_seq);
    }

    /// Returns how many lines it freed.
    pub(super) fn trim_tail(&mut self, lines_max: usize, cache: &mut Cache) -> usize {
        let Some(cached) = &mut self.cached else {
            return 0;
        };
        let freed = cached.tail.trim(self.ring.last_seq, lines_max);
        cached.recount(cache);
        freed
    }
}
