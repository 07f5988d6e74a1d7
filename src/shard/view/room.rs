//! One room, as a call sees it.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::View;
use crate::config::limits::{ENGAGEMENT_BYTES_MAX, ENGAGEMENT_MESSAGES_MAX, WRITE_ID_MESSAGES_MAX};
use crate::coordinator::Budget;
use crate::protocol::{Line, Name, PublicKey, Refusal, Selection, Seq, Timestamp, WriteId};
use crate::shard::cache::ShardCache;
use crate::shard::call::{Blocked, Planned};
use crate::shard::page::PageShape;
use crate::shard::rooms::{Room, RoomLookup, Selected, Window, WriteIds, fills};
use crate::shard::{Cursor, Page, Position};
use crate::storage::catalog::{LastNonce, Remembered, StoredWriteId};
use crate::storage::journal::BatchNumber;
use crate::storage::ring::{Ring, first_seq_in_reach};

/// What a removal or an erasure needs to know of a room. It is there even if the room is damaged.
pub struct Extent {
    pub generation: u64,
    /// From the first seq in the ring to the head.
    pub seqs: RangeInclusive<Seq>,
}

/// Some of a room's messages at one moment, in a form that a reader thread can take.
pub struct Snapshot {
    pub room: Name,
    pub ring: Ring,
    /// The selected messages that are newer than the ring.
    pub unsaved: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Moment {
    Committed,
    Latest,
}

impl View<'_> {
    pub fn committed_room(&mut self, name: &Name) -> Planned<VisibleRoom<'_>> {
        if self.is_on_primary() {
            return self.latest_room(name);
        }
        self.room(name, Moment::Committed)
    }

    pub fn latest_room(&mut self, name: &Name) -> Planned<VisibleRoom<'_>> {
        self.room(name, Moment::Latest)
    }

    /// The room's extent if it exists. This needs no load.
    pub fn latest_extent(&mut self, name: &Name) -> Planned<Option<Extent>> {
        let Some(room) = self.state.rooms.live_mut(name) else {
            return Ok(None);
        };
        if room.is_being_removed {
            return Err(Blocked::Stalled);
        }
        self.seen.record(room.changed_in());
        Ok(Some(Extent {
            generation: room.generation,
            seqs: room.ring.first_seq..=room.head,
        }))
    }

    /// Whether the name has a room, or is remembered to have had one.
    pub fn is_known_room(&mut self, name: &Name) -> Planned<bool> {
        let origin = self.state.rooms.origin();
        Ok(match self.state.rooms.find(name)? {
            RoomLookup::Live(_) => true,
            RoomLookup::Gone(tombstone) => tombstone.remembered != origin,
        })
    }

    /// Whether the name has no room, and has not changed since a checkpoint saved `through`.
    pub fn is_unchanged_tombstone(&mut self, name: &Name, through: BatchNumber) -> Planned<bool> {
        // After a later checkpoint, a change could have been evicted and left no trace here.
        if self.state.cache.saved > through {
            return Ok(false);
        }
        match self.state.rooms.find(name)? {
            RoomLookup::Live(_) => Ok(false),
            RoomLookup::Gone(tombstone) => Ok(tombstone.slot.batch <= through),
        }
    }

    /// Returns a flag that is set if the operator erases anything of this room.
    pub fn register_export(&mut self, room: Name) -> Arc<AtomicBool> {
        self.state.exports.register(room)
    }

    fn room(&mut self, name: &Name, moment: Moment) -> Planned<VisibleRoom<'_>> {
        let state = &mut *self.state;
        let cache = &mut state.cache;
        let budget = &state.shared.budget;
        let cluster_reach = state.rooms.cluster_reach;
        let room = match state.rooms.find(name)? {
            RoomLookup::Live(room) => room,
            // A removal shows only once it is committed, and a write after it must wait until then.
            RoomLookup::Gone(tombstone)
                if tombstone.is_being_forgotten && moment == Moment::Latest =>
            {
                return Err(Blocked::Stalled);
            }
            RoomLookup::Gone(tombstone) => {
                return Ok(VisibleRoom {
                    purged_ids: tombstone.write_ids.as_deref(),
                    ..VisibleRoom::absent(name, tombstone.remembered, budget, cache)
                });
            }
        };
        if room.damaged {
            return Err(Refusal::cannot_read().into());
        }
        let committed = room.committed(state.batches.committed());
        let head = match (moment, committed) {
            (Moment::Committed, Some(committed)) => committed.head,
            (Moment::Committed, None) => {
                return Ok(VisibleRoom::absent(
                    name,
                    room.before_creation(),
                    budget,
                    cache,
                ));
            }
            (Moment::Latest, _) if room.is_being_removed => return Err(Blocked::Stalled),
            (Moment::Latest, _) => {
                self.seen.record(room.changed_in());
                room.head
            }
        };
        let mut first_readable = room.ring.first_seq;
        if name.classes().ephemeral {
            let ttl_seconds = state.shared.settings.ephemeral_ttl_seconds;
            let cutoff = self.now.wall.minus_seconds(ttl_seconds);
            first_readable = room.first_unexpired(name, cutoff, cache)?;
        }
        if let Some(reach) = cluster_reach {
            first_readable = first_readable.max(first_seq_in_reach(room.born_seq, head, reach));
        }
        let position = Position {
            room: *name,
            generation: room.generation,
            head,
            oldest: (first_readable <= head).then_some(first_readable),
            cursor: Cursor::None,
        };
        Ok(VisibleRoom {
            position,
            budget,
            room: Some(room),
            purged_ids: None,
            cluster_reach,
            cache,
        })
    }
}

/// A room at one position. It shows no message above that position's head.
pub struct VisibleRoom<'a> {
    pub position: Position,
    /// The budget from which a large page takes its memory.
    pub budget: &'a Budget,
    room: Option<&'a mut Room>,
    /// The write ids that a name with no room still has.
    purged_ids: Option<&'a WriteIds>,
    cluster_reach: Option<u64>,
    cache: &'a mut ShardCache,
}

impl<'a> VisibleRoom<'a> {
    fn absent(
        name: &Name,
        remembered: Remembered,
        budget: &'a Budget,
        cache: &'a mut ShardCache,
    ) -> Self {
        let position = Position {
            room: *name,
            generation: remembered.generation,
            head: remembered.last_seq,
            oldest: None,
            cursor: Cursor::None,
        };
        Self {
            position,
            budget,
            room: None,
            purged_ids: None,
            cluster_reach: None,
            cache,
        }
    }

    /// When the room last took a message, if it exists.
    pub fn written_at(&self) -> Option<Timestamp> {
        self.room.as_ref().map(|room| room.written_at)
    }

    /// What is cached of `selection`. If that reaches the head, it is loaded into the cache first.
    pub fn lines(&mut self, selection: &Selection) -> Planned<Selected<'_>> {
        let Position {
            room: name, head, ..
        } = &self.position;
        assert!(
            selection.seqs.end <= head + 1,
            "a selection passes the head"
        );
        let Some(room) = self.room.as_mut().filter(|_| !selection.seqs.is_empty()) else {
            return Ok(Selected::nothing());
        };
        let ring = room.ring;
        let tail = &mut room.cached(name, self.cache).tail;
        tail.select_or_load(selection, *head)
            .map_err(|size| fills::tail(*name, ring, size).into())
    }

    /// What is cached of `selection`, with nothing loaded.
    pub fn cached_lines(&mut self, selection: &Selection) -> Selected<'_> {
        let Some(room) = self.room.as_mut().filter(|_| !selection.seqs.is_empty()) else {
            return Selected::nothing();
        };
        room.cached(&self.position.room, self.cache)
            .tail
            .select(selection)
    }

    /// As [`Room::kept_page`], for this room's position with `cursor`.
    pub(in crate::shard) fn kept_page(
        &mut self,
        shape: PageShape,
        cursor: Cursor,
    ) -> Option<Arc<Page>> {
        let position = self.position.with_cursor(cursor);
        self.room.as_mut()?.kept_page(shape, &position)
    }

    pub(in crate::shard) fn keep_page(&mut self, shape: PageShape, page: &Arc<Page>) {
        if let Some(room) = &mut self.room
            && page.is_worth_keeping()
        {
            let cached = room.cached(&self.position.room, self.cache);
            cached.keep_page(shape, page, self.cache);
        }
    }

    pub fn snapshot(&mut self, selection: &Selection) -> Snapshot {
        let ring = self
            .room
            .as_ref()
            .map_or_else(Ring::default, |room| room.ring);
        let start = selection.seqs.start.max(ring.last_seq + 1);
        let unsaved = Selection {
            seqs: start..selection.seqs.end,
            ..*selection
        };
        Snapshot {
            room: self.position.room,
            ring,
            unsaved: self.cached_lines(&unsaved).lines.cloned().collect(),
        }
    }

    /// The key's latest message, if that is still in the ring, or may be on another host.
    pub fn last_nonce(&mut self, key: &PublicKey) -> Planned<Option<LastNonce>> {
        let name = &self.position.room;
        let Some(room) = &mut self.room else {
            return Ok(None);
        };
        let first_seq = room
            .ring
            .first_guarded_seq(room.born_seq, room.head, self.cluster_reach);
        let last = room.cached(name, self.cache).nonces.last(name, key)?;
        Ok(last.filter(|last| last.seq >= first_seq))
    }

    /// The recent write that was stored under `id` at `since` or later, if its message can still be
    /// read or the operator has erased it.
    pub fn find_write(&mut self, id: &WriteId, since: Timestamp) -> Planned<Option<StoredWriteId>> {
        let Position {
            room: name,
            head,
            oldest,
            ..
        } = self.position;
        let (write_ids, ring) = match (&mut self.room, self.purged_ids) {
            (Some(room), _) => {
                let ring = room.ring;
                (&room.cached(&name, self.cache).write_ids, Some(ring))
            }
            (None, Some(write_ids)) => (write_ids, None),
            (None, None) => return Ok(None),
        };
        let found = write_ids.find(id);
        if found.is_none() && !write_ids.is_complete() {
            return Err(match ring {
                Some(ring) => fills::write_ids(name, ring, since).into(),
                None => fills::tombstone(name, true).into(),
            });
        }
        Ok(found.filter(|stored| {
            let is_recent = stored.seq + WRITE_ID_MESSAGES_MAX > head && stored.at >= since;
            let is_readable = oldest.is_some_and(|oldest| stored.seq >= oldest);
            is_recent && (is_readable || stored.is_erased)
        }))
    }

    /// The messages that engagement is measured over.
    pub fn window(&mut self) -> Planned<Arc<Window>> {
        let name = self.position.room;
        let selection = self
            .position
            .select(ENGAGEMENT_MESSAGES_MAX, ENGAGEMENT_BYTES_MAX);
        let Some(room) = &mut self.room else {
            return Ok(Arc::default());
        };
        if let Some(window) = room.cached(&name, self.cache).window_of(&selection.seqs) {
            return Ok(window);
        }
        let window = Arc::new(Window::of(self.lines(&selection)?.lines));
        let room = self.room.as_mut().expect("it was there above");
        let cached = room.cached(&name, self.cache);
        cached.keep_window(selection.seqs, window.clone(), self.cache);
        Ok(window)
    }
}
