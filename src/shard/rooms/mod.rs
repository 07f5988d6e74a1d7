//! A shard's rooms: a small entry for each live one, kept in the orders that listing and reaping need.

mod duplicates;
mod guards;
mod listing;
mod post;
mod read;
mod reap;
mod room;
mod tail;
mod waiters;

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use ahash::{AHashMap, RandomState};
use hashlink::{LinkedHashMap, LinkedHashSet};

pub(super) use duplicates::Duplicates;
pub(super) use read::DeepPage;
pub(super) use waiters::Waiters;

use self::room::Room;
use super::Census;
use super::cache::{Cache, CacheSlot, Key};
use crate::coordinator::Caps;
use crate::protocol::{Classes, Line, Name};
use crate::storage::catalog::{Remembered, StoredRoom};
use crate::storage::journal::{BatchNumber, Message};
use crate::storage::ring::Ring;
use crate::storage::{Load, Loaded, RingUpdate};

/// Least recently written first.
type ByLastWrite = LinkedHashMap<Name, Room, RandomState>;

/// A name with no live room.
struct Tombstone {
    remembered: Remembered,
    slot: CacheSlot,
}

#[derive(Default)]
pub(super) struct Rooms {
    /// Listed rooms, then unlisted ones: apart, so that a listing never steps over a name that it must not show.
    live: [ByLastWrite; 2],
    listed_names: BTreeSet<Name>,
    /// Rooms that have taken just one message, oldest first.
    stillborn: LinkedHashSet<Name, RandomState>,
    tombstones: AHashMap<Name, Tombstone>,
    /// Rooms whose tails may hold saved lines that nobody wants.
    untrimmed: VecDeque<Name>,
    census: Census,
    published_bytes: u64,
}

fn table_of(name: &Name) -> usize {
    usize::from(!name.is_listed())
}

impl Rooms {
    pub fn count(&self) -> u64 {
        self.census.listed + self.census.unlisted
    }

    pub fn get_mut(&mut self, name: &Name) -> Option<&mut Room> {
        self.live[table_of(name)].get_mut(name)
    }

    /// What is remembered of a name that has no live room, and the batch that last changed it.
    fn remembered(&mut self, name: &Name) -> Result<(Remembered, BatchNumber), Box<Load>> {
        let tombstone = self
            .tombstones
            .get_mut(name)
            .ok_or(Load::Remembered(*name))?;
        tombstone.slot.used = true;
        Ok((tombstone.remembered, tombstone.slot.batch))
    }

    /// For a start. `rooms` are in name order, which spares each name a search for its place.
    pub fn restore(&mut self, mut rooms: Vec<&StoredRoom>) {
        self.listed_names = rooms
            .iter()
            .map(|room| room.name)
            .filter(Name::is_listed)
            .collect();
        self.live[0].reserve(self.listed_names.len());
        rooms.sort_by_cached_key(|room| room.written_at);
        for room in rooms {
            self.insert_newest(room);
        }
    }

    fn insert_newest(&mut self, stored: &StoredRoom) {
        let name = stored.name;
        count_room(&mut self.census, name.classes(), |count| *count += 1);
        *bytes_of(&mut self.census, &name) += stored.ring.bytes;
        if stored.ring.last_seq <= stored.born_seq && name != Name::EVENTS {
            self.stillborn.insert(name);
        }
        self.live[table_of(&name)].insert(name, Room::new(stored));
    }

    /// Returns the room, and whether this is its first message in `batch`.
    pub fn append(
        &mut self,
        message: &Message<'_>,
        line: Line,
        batch: BatchNumber,
        cache: &mut Cache,
    ) -> (&mut Room, bool) {
        let &Message {
            room: name,
            generation,
            seq,
            at,
            ..
        } = message;
        if message.creates_room {
            self.listed_names.extend(name.is_listed().then_some(name));
            self.insert_newest(&StoredRoom {
                name,
                generation,
                born_seq: seq,
                written_at: at,
                ring: Ring::empty(seq),
            });
        }
        *bytes_of(&mut self.census, &name) += line.exported_bytes() as u64;
        let room = self.live[table_of(&name)]
            .to_back(&name)
            .expect("a message's room is live");
        if message.creates_room {
            let tombstone = self.tombstones.remove(&name);
            room.begin(
                tombstone.map_or_else(
                    || cache.admit(Key::Room(name), 0),
                    |tombstone| tombstone.slot,
                ),
                batch,
            );
        } else if room.head == room.born_seq {
            self.stillborn.remove(&name);
        }
        let first_in_batch = room.append(message, line, batch, cache);
        (room, first_in_batch)
    }

    pub fn remove(&mut self, name: &Name, batch: BatchNumber, cache: &mut Cache) {
        let mut room = self.live[table_of(name)]
            .remove(name)
            .expect("only a live room is removed");
        count_room(&mut self.census, name.classes(), |count| *count -= 1);
        *bytes_of(&mut self.census, name) -= room.bytes;
        self.listed_names.remove(name);
        self.stillborn.remove(name);
        let mut slot = room.cached(name, cache).slot;
        slot.batch = batch;
        cache.resize(&mut slot, size_of::<Tombstone>());
        let remembered = Remembered {
            generation: room.generation,
            last_seq: room.head,
        };
        self.tombstones
            .insert(*name, Tombstone { remembered, slot });
    }

    pub fn mark_changed(&mut self, name: &Name, batch: BatchNumber, cache: &mut Cache) {
        self.get_mut(name)
            .expect("only a live room is changed")
            .cached(name, cache)
            .slot
            .batch = batch;
    }

    /// A name that was reaped again since is remembered anew, and stays.
    pub fn forget(&mut self, name: &Name, saved: BatchNumber) {
        if let Some(tombstone) = self
            .tombstones
            .get_mut(name)
            .filter(|tombstone| tombstone.slot.batch <= saved)
        {
            tombstone.remembered = Remembered::default();
        }
    }

    pub fn absorb(&mut self, update: &RingUpdate, cache: &mut Cache) {
        let name = &update.room.name;
        let room = self.live[table_of(name)].get_mut(name);
        let Some(room) = room.filter(|room| room.generation == update.room.generation) else {
            return;
        };
        let total = bytes_of(&mut self.census, name);
        *total -= room.bytes;
        room.absorb(update, cache);
        *total += room.bytes;
        self.untrimmed.push_back(*name);
    }

    /// Frees up to `lines_max` lines. Returns whether there are more.
    pub fn trim_tails(&mut self, mut lines_max: usize, cache: &mut Cache) -> bool {
        while let Some(name) = self.untrimmed.front() {
            let freed = self.live[table_of(name)]
                .get_mut(name)
                .map_or(0, |room| room.trim_tail(lines_max, cache));
            if freed == lines_max {
                return true;
            }
            lines_max = (lines_max - freed).saturating_sub(16);
            self.untrimmed.pop_front();
        }
        false
    }

    pub fn install(&mut self, load: &Load, loaded: Loaded, cache: &mut Cache) {
        match (load, loaded) {
            (Load::Remembered(name), Loaded::Remembered(remembered)) => {
                let slot = cache.admit(Key::Room(*name), size_of::<Tombstone>());
                self.tombstones
                    .insert(*name, Tombstone { remembered, slot });
            }
            (
                Load::Lines { room, .. }
                | Load::Unexpired { room, .. }
                | Load::Nonces { room, .. }
                | Load::WriteIds { room, .. },
                loaded,
            ) => self
                .get_mut(room)
                .expect("a room is not removed under a load")
                .install(room, load, loaded, cache),
            _ => unreachable!("a load that fills no room's cache"),
        }
    }

    pub fn slot(&mut self, name: &Name) -> &mut CacheSlot {
        match self.live[table_of(name)].get_mut(name) {
            Some(room) => {
                &mut room
                    .cached
                    .as_mut()
                    .expect("a key in the clock is cached")
                    .slot
            }
            None => {
                &mut self
                    .tombstones
                    .get_mut(name)
                    .expect("a key in the clock is cached")
                    .slot
            }
        }
    }

    pub fn evict(&mut self, name: &Name) {
        match self.get_mut(name) {
            Some(room) => room.cached = None,
            None => _ = self.tombstones.remove(name),
        }
    }

    /// All rooms' bytes, on every core, with this one's latest changes.
    fn total_bytes(&self, caps: &Caps) -> u64 {
        (caps.room_bytes.load(Relaxed) + self.unpublished_bytes()).max(0) as u64
    }

    pub fn publish_bytes(&mut self, caps: &Caps) {
        if self.unpublished_bytes() != 0 {
            caps.room_bytes.fetch_add(self.unpublished_bytes(), Relaxed);
            self.published_bytes = self.census.listed_bytes + self.census.unlisted_bytes;
        }
    }

    fn unpublished_bytes(&self) -> i64 {
        (self.census.listed_bytes + self.census.unlisted_bytes) as i64 - self.published_bytes as i64
    }
}

fn bytes_of<'a>(census: &'a mut Census, name: &Name) -> &'a mut u64 {
    if name.is_listed() {
        &mut census.listed_bytes
    } else {
        &mut census.unlisted_bytes
    }
}

fn count_room(census: &mut Census, classes: Classes, change: impl Fn(&mut u64)) {
    let counts = [
        (!classes.unlisted, &mut census.listed),
        (classes.unlisted, &mut census.unlisted),
        (classes == Classes::default(), &mut census.open),
        (classes.mailbox, &mut census.mailbox),
        (classes.ownable, &mut census.ownable),
        (classes.ephemeral, &mut census.ephemeral),
    ];
    for (_, count) in counts.into_iter().filter(|(applies, _)| *applies) {
        change(count);
    }
}
