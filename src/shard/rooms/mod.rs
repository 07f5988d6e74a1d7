//! A shard's rooms: a small entry for each live one, kept in the orders that listing and reaping need.

mod census;
mod duplicates;
mod exports;
pub(super) mod fills;
mod guards;
mod listing;
mod reaping;
mod room;
mod scoped;
mod tail;

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use ahash::{AHashMap, RandomState};
use hashlink::LinkedHashMap;

pub use census::Census;
pub(super) use duplicates::Duplicates;
pub(super) use exports::OpenExports;
pub(super) use guards::WriteIds;
pub use listing::{FoundRooms, Outline, Window};
pub(super) use room::Room;
pub use scoped::ScopeCursor;
pub(super) use tail::Selected;

use self::scoped::bare_entry;
use super::cache::{CacheSlot, Key, ShardCache};
use super::loads::Fill;
use crate::config::limits::{MAINTENANCE_STEP_ITEMS, PINNED_NOTE_BYTES, PINNED_ROOM_BYTES};
use crate::coordinator::Caps;
use crate::protocol::{Line, Name, Timestamp};
use crate::storage::RingUpdate;
use crate::storage::catalog::{Remembered, StoredRoom};
use crate::storage::journal::{BatchNumber, MessageEntry, Removal};
use crate::storage::ring::Ring;

/// An entry that does not follow from the state. Only a damaged journal can hold one.
#[derive(Debug)]
pub(super) struct Discontinuity;

/// Rooms in the order of their last writes, oldest first.
type ByLastWrite = LinkedHashMap<Name, Room, RandomState>;

/// What a live room always takes: its entry, its name in a tree whose nodes may be half empty, and
/// about as much as a name for the entry's links.
const RESIDENT_ROOM_BYTES: usize = size_of::<(Name, Room)>() + 3 * size_of::<Name>();

/// What is cached of a name that has no room.
pub(super) struct Tombstone {
    pub remembered: Remembered,
    pub slot: CacheSlot,
    /// Only a name whose room was purged has any.
    pub write_ids: Option<Box<WriteIds>>,
    /// Whether an entry that forgets the name is in flight.
    pub is_being_forgotten: bool,
}

impl Tombstone {
    /// Tells the cache how much memory this now takes.
    fn recount(&mut self, cache: &mut ShardCache) {
        let ids_bytes = self.write_ids.as_ref().map_or(0, |ids| ids.memory_bytes());
        cache.resize(&mut self.slot, size_of::<Self>() + ids_bytes);
    }
}

pub(super) enum RoomLookup<'a> {
    Live(&'a mut Room),
    Gone(&'a Tombstone),
}

/// Listed rooms are kept apart, so that a listing never steps over a name that it must not show.
#[derive(Default)]
struct LiveRooms {
    listed: ByLastWrite,
    unlisted: ByLastWrite,
}

impl LiveRooms {
    fn table(&self, name: &Name) -> &ByLastWrite {
        if name.is_listed() {
            &self.listed
        } else {
            &self.unlisted
        }
    }

    fn table_mut(&mut self, name: &Name) -> &mut ByLastWrite {
        if name.is_listed() {
            &mut self.listed
        } else {
            &mut self.unlisted
        }
    }

    fn get_mut(&mut self, name: &Name) -> Option<&mut Room> {
        self.table_mut(name).get_mut(name)
    }
}

#[derive(Default)]
pub(super) struct Rooms {
    live: LiveRooms,
    listed_names: BTreeSet<Name>,
    /// The listed rooms that have class prefixes, each after its name without them.
    bare_names: BTreeSet<(Name, Name)>,
    /// Rooms that have taken just one message, each with its `written_at`.
    stillborn: BTreeSet<(Timestamp, Name)>,
    tombstones: AHashMap<Name, Tombstone>,
    /// Where a name starts if nothing is remembered of it.
    origin: Remembered,
    /// As in `Settings::cluster_reach`.
    pub cluster_reach: Option<u64>,
    /// Rooms whose caches may hold what a checkpoint has made needless.
    untrimmed: VecDeque<Name>,
    /// The rooms as they will be once all batches are committed.
    census: Census,
    /// How many of this shard's bytes the global total includes.
    published_bytes: u64,
}

impl Rooms {
    pub fn new(origin: Remembered, cluster_reach: Option<u64>) -> Self {
        Self {
            origin,
            cluster_reach,
            ..Self::default()
        }
    }

    /// The memory that the live rooms take, cached or not.
    pub fn resident_bytes(&self) -> usize {
        let rooms = self.live.listed.len() + self.live.unlisted.len();
        rooms * RESIDENT_ROOM_BYTES + self.bare_names.len() * 2 * size_of::<(Name, Name)>()
    }

    pub fn census(&self) -> Census {
        self.census
    }

    pub fn origin(&self) -> Remembered {
        self.origin
    }

    pub fn live_mut(&mut self, name: &Name) -> Option<&mut Room> {
        self.live.get_mut(name)
    }

    pub fn find(&mut self, name: &Name) -> Result<RoomLookup<'_>, Fill> {
        if let Some(room) = self.live.get_mut(name) {
            return Ok(RoomLookup::Live(room));
        }
        let Some(tombstone) = self.tombstones.get_mut(name) else {
            return Err(fills::tombstone(*name, false));
        };
        tombstone.slot.used = true;
        Ok(RoomLookup::Gone(tombstone))
    }

    /// Takes the saved rooms at a start. Their name order spares each name a search for its place.
    pub fn restore(&mut self, mut rooms: Vec<&StoredRoom>) {
        let names = rooms.iter().map(|room| room.name);
        self.listed_names = names.filter(Name::is_listed).collect();
        self.bare_names = self.listed_names.iter().filter_map(bare_entry).collect();
        self.live.listed.reserve(self.listed_names.len());
        rooms.sort_by_cached_key(|room| room.written_at);
        for room in rooms {
            self.insert_newest(room.name, Room::new(room));
        }
    }

    fn insert_newest(&mut self, name: Name, room: Room) {
        self.census.add_room(&name, room.bytes);
        if room.head <= room.born_seq && name != Name::EVENTS {
            self.stillborn.insert((room.written_at, name));
        }
        self.live.table_mut(&name).insert(name, room);
    }

    /// Returns whether this is the room's first message in `batch`.
    pub fn append(
        &mut self,
        message: &MessageEntry<'_>,
        line: Line,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> Result<bool, Discontinuity> {
        let name = &message.room;
        if message.creates_room {
            self.create(message, batch, cache)?;
        }
        let room = self
            .live
            .table_mut(name)
            .to_back(name)
            .ok_or(Discontinuity)?;
        if room.is_being_removed || message.seq != room.head + 1 {
            return Err(Discontinuity);
        }
        // A room is in `stillborn` from its creation, under its latest time. Its first message keeps
        // it there, and its second takes it out.
        let was_stillborn =
            room.head <= room.born_seq && self.stillborn.remove(&(room.written_at, *name));
        if was_stillborn && message.seq <= room.born_seq {
            self.stillborn.insert((message.at, *name));
        }
        *self.census.bytes_of(name) += line.exported_bytes() as u64;
        Ok(room.append(message, line, batch, cache))
    }

    fn create(
        &mut self,
        message: &MessageEntry<'_>,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> Result<(), Discontinuity> {
        let name = message.room;
        if self.live.get_mut(&name).is_some() {
            return Err(Discontinuity);
        }
        let mut room = Room::new(&StoredRoom {
            name,
            generation: message.generation,
            born_seq: message.seq,
            written_at: message.at,
            ring: Ring::empty(message.seq),
        });
        // A name has one place in the cache, which passes between its room and its tombstone.
        let mut write_ids = WriteIds::default();
        let slot = match self.tombstones.remove(&name) {
            Some(tombstone) => {
                write_ids = tombstone
                    .write_ids
                    .map_or_else(WriteIds::of_new_room, |ids| *ids);
                tombstone.slot
            }
            None => cache.admit(Key::Room(name), 0),
        };
        room.begin(slot, write_ids, batch);
        if name.is_listed() {
            self.listed_names.insert(name);
            self.bare_names.extend(bare_entry(&name));
        }
        self.insert_newest(name, room);
        Ok(())
    }

    /// The room stays readable until `finish_removal`, since a removal must be durable to show.
    pub fn begin_removal(
        &mut self,
        name: &Name,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> Result<(), Discontinuity> {
        self.keep_until_saved(name, batch, cache)?;
        let room = self.live.get_mut(name).expect("it was just found");
        room.is_being_removed = true;
        self.census.remove_room(name, room.bytes);
        self.stillborn.remove(&(room.written_at, *name));
        Ok(())
    }

    pub fn finish_removal(&mut self, name: &Name, reason: Removal, cache: &mut ShardCache) {
        let room = self.live.table_mut(name).remove(name);
        let mut room = room.expect("a removal that finishes has begun");
        self.listed_names.remove(name);
        if let Some(entry) = bare_entry(name) {
            self.bare_names.remove(&entry);
        }
        let head = room.head;
        let cached = room.cached(name, cache);
        let slot = cached.slot;
        let mut write_ids = std::mem::take(&mut cached.write_ids);
        write_ids.purge_through(head);
        let mut tombstone = Tombstone {
            write_ids: (reason == Removal::Purged).then(|| write_ids.into()),
            remembered: Remembered {
                generation: room.generation,
                last_seq: room.head,
            },
            slot,
            is_being_forgotten: false,
        };
        tombstone.recount(cache);
        self.tombstones.insert(*name, tombstone);
    }

    pub fn keep_until_saved(
        &mut self,
        name: &Name,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> Result<(), Discontinuity> {
        let room = self
            .live
            .get_mut(name)
            .filter(|room| !room.is_being_removed);
        let cached = room.ok_or(Discontinuity)?.cached(name, cache);
        cache.pin(&mut cached.slot, batch, PINNED_ROOM_BYTES);
        Ok(())
    }

    /// The name is still remembered until `finish_forgetting`.
    pub fn begin_forgetting(
        &mut self,
        name: &Name,
        batch: BatchNumber,
        cache: &mut ShardCache,
    ) -> Result<(), Discontinuity> {
        if self.live.get_mut(name).is_some() {
            return Err(Discontinuity);
        }
        let tombstone = self.install_tombstone(name, None, cache);
        tombstone.is_being_forgotten = true;
        // A tombstone is about as small as a note.
        cache.pin(&mut tombstone.slot, batch, PINNED_NOTE_BYTES);
        Ok(())
    }

    pub fn finish_forgetting(&mut self, name: &Name) {
        let tombstone = self.tombstones.get_mut(name).expect("it is pinned");
        tombstone.remembered = self.origin;
        tombstone.write_ids = None;
        tombstone.is_being_forgotten = false;
    }

    /// A tombstone that is cached already is at least as new, and stays.
    fn install_tombstone(
        &mut self,
        name: &Name,
        remembered: Option<Remembered>,
        cache: &mut ShardCache,
    ) -> &mut Tombstone {
        self.tombstones.entry(*name).or_insert_with(|| Tombstone {
            remembered: remembered.unwrap_or(self.origin),
            write_ids: None,
            slot: cache.admit(Key::Room(*name), size_of::<Tombstone>()),
            is_being_forgotten: false,
        })
    }

    /// Takes in what a checkpoint made of one room, unless the room has since been removed.
    pub fn absorb(&mut self, update: &RingUpdate, cache: &mut ShardCache) {
        let name = &update.room.name;
        let Some(room) = self.live.get_mut(name) else {
            return;
        };
        if room.generation != update.room.generation {
            return;
        }
        let bytes_before = room.bytes;
        room.absorb(update, cache);
        if !room.is_being_removed {
            let total = self.census.bytes_of(name);
            *total = *total - bytes_before + room.bytes;
        }
        self.untrimmed.push_back(*name);
    }

    /// Frees up to `items_max` lines and nonces that nobody wants. Returns whether there are more.
    pub fn trim(&mut self, mut items_max: usize, cache: &mut ShardCache) -> bool {
        for _ in 0..MAINTENANCE_STEP_ITEMS {
            let Some(name) = self.untrimmed.front() else {
                return false;
            };
            if let Some(room) = self.live.get_mut(name) {
                items_max -= room.trim(items_max, self.cluster_reach, cache);
            }
            if items_max == 0 {
                return true;
            }
            self.untrimmed.pop_front();
        }
        true
    }

    pub fn slot(&mut self, name: &Name) -> Option<&mut CacheSlot> {
        match self.live.get_mut(name) {
            Some(room) => room.cached.as_mut().map(|cached| &mut cached.slot),
            None => self
                .tombstones
                .get_mut(name)
                .map(|tombstone| &mut tombstone.slot),
        }
    }

    pub fn evict(&mut self, name: &Name) {
        if let Some(room) = self.live.get_mut(name) {
            room.cached = None;
        } else {
            self.tombstones.remove(name);
        }
    }

    /// All rooms' bytes, on every core, with this one's latest changes.
    pub fn total_bytes(&self, caps: &Caps) -> u64 {
        (caps.room_bytes.load(Relaxed) + self.unpublished_bytes()).max(0) as u64
    }

    /// Adds this shard's changes to the global total. Doing so once a batch keeps that total cheap.
    pub fn publish_bytes(&mut self, caps: &Caps) {
        if self.unpublished_bytes() != 0 {
            caps.room_bytes.fetch_add(self.unpublished_bytes(), Relaxed);
            self.published_bytes = self.census.bytes();
        }
    }

    fn unpublished_bytes(&self) -> i64 {
        self.census.bytes() as i64 - self.published_bytes as i64
    }
}
