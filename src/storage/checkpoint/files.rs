//! Brings rings up to date: an append where the ring has space, and otherwise a new ring.
//!
//! A damaged ring, or a ring file that cannot be read or written, costs its own room only. The
//! checkpoint still saves that room's new records, since their journal is about to be deleted. A
//! slab that cannot be read or written fails the checkpoint, as the catalog would.

use super::Attrition;
use super::changes::RoomChange;
use super::rewrite::{Rewrite, RingBounds};
use super::store::{PushBytes, RingStore};
use crate::protocol::Name;
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::Disk;
use crate::storage::ring::Ring;
use crate::storage::slab::FreeSlots;
use crate::storage::{Error, Result};

/// A room as a checkpoint leaves it.
#[derive(Clone, Copy, Debug)]
pub struct RingUpdate {
    pub room: StoredRoom,
    /// Older records were dropped.
    pub trimmed: bool,
    /// Records changed, so copies in memory are stale.
    pub redacted: bool,
    /// The older records cannot be read, so the ring could only be appended to.
    pub damaged: bool,
}

pub struct RingWriter<'a> {
    pub store: RingStore<'a>,
    pub(super) bounds: RingBounds,
    /// How much trims may still write. A ring that cannot be trimmed now is trimmed at a later write.
    pub trim_bytes_left: u64,
    /// The trims that it has made.
    pub attrition: Attrition,
}

/// Gives a file a second chance, so that one passing error does not mark its room as damaged.
fn twice<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(error) if error.is_fault_of_one_file() => attempt(),
        outcome => outcome,
    }
}

/// Whether the other rooms can be saved in spite of an error in reading `ring`.
fn costs_one_room(error: &Error, ring: &Ring) -> bool {
    match ring.slot {
        Some(_) => matches!(error, Error::Damage(_)),
        None => error.is_fault_of_one_file(),
    }
}

impl<'a> RingWriter<'a> {
    /// New rings get ids above `last_file`.
    pub fn new(
        disk: &'a dyn Disk,
        free_slots: &'a mut FreeSlots,
        bounds: RingBounds,
        last_file: u64,
    ) -> Self {
        Self {
            store: RingStore::new(disk, free_slots, bounds.small_bytes_max, last_file),
            bounds,
            trim_bytes_left: u64::MAX,
            attrition: Attrition::default(),
        }
    }

    /// Returns `None` if the change leaves no room.
    pub fn update(
        &mut self,
        name: Name,
        mut stored: Option<StoredRoom>,
        change: &RoomChange<'_>,
    ) -> Result<Option<RingUpdate>> {
        if let Some(removed) = stored.take_if(|_| change.removed) {
            self.store.retire(&name, removed.ring)?;
        }
        let room = match stored {
            Some(room) => room,
            None if change.records.is_empty() => return Ok(None),
            None => StoredRoom {
                name,
                generation: change.generation,
                born_seq: change.first_seq,
                written_at: change.written_at,
                ring: Ring::empty(change.first_seq),
            },
        };
        assert!(
            change.records.is_empty() || change.first_seq > room.ring.last_seq,
            "a seq was given out twice"
        );
        let mut update = if self.takes_trim(&room.ring, change) || change.erases_records(&room.ring)
        {
            self.rewrite_or_append(room, change)?
        } else {
            self.append_or_rewrite(room, change)?
        };
        if !change.records.is_empty() {
            update.room.written_at = change.written_at;
            update.room.ring.last_seq = change.last_seq;
        }
        self.store.bound_open_files()?;
        Ok(Some(update))
    }

    /// Whether the change makes the ring overflow, and there is space for the half that a trim keeps.
    fn takes_trim(&mut self, ring: &Ring, change: &RoomChange<'_>) -> bool {
        let Some(ring_bytes) = self.bounds.overflowed(ring, change) else {
            return false;
        };
        // To append instead would take as much as the change.
        let extra_bytes = (ring_bytes / 2).saturating_sub(change.added_bytes());
        let has_space = extra_bytes <= self.trim_bytes_left;
        if has_space {
            self.trim_bytes_left -= extra_bytes;
        }
        has_space
    }

    fn rewrite_or_append(
        &mut self,
        room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        let disk = self.store.disk;
        match twice(|| Rewrite::plan(disk, &room.name, room.ring, change, self.bounds)) {
            Ok(rewrite) => self.replace(room, &rewrite, change),
            // A new ring would give the damage a good checksum.
            Err(error) if costs_one_room(&error, &room.ring) => {
                tracing::error!(%error, "a room's ring cannot be read, so it cannot be compacted");
                self.append_to_damaged(room, change)
            }
            Err(error) => Err(error),
        }
    }

    fn append_or_rewrite(
        &mut self,
        room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        match self.append(room, change) {
            Err(error) if room.ring.file != 0 && costs_one_room(&error, &room.ring) => {
                tracing::warn!(%error, "a room's ring cannot be appended to, so it is written anew");
                self.rewrite_or_append(room, change)
            }
            outcome => outcome,
        }
    }

    /// If the file cannot be written either, it is set aside and a new one takes the new records.
    /// They keep their offsets, so a repair can join the two files if the old one comes back.
    fn append_to_damaged(
        &mut self,
        mut room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        if room.ring.slot.is_some() {
            self.store
                .move_damaged_to_file(&room.name, &mut room.ring)?;
        }
        let mut update = match twice(|| self.append(room, change)) {
            Err(error) if room.ring.file != 0 && error.is_fault_of_one_file() => {
                self.store.disk.set_aside(&room.ring.path(&room.name))?;
                tracing::error!(
                    %error,
                    "a room's file cannot be used, and was moved to damaged/; make it readable, \
                     stop the server and run `technocore-chat verify --repair`"
                );
                self.append(room, change)?
            }
            outcome => outcome?,
        };
        update.damaged = true;
        Ok(update)
    }

    fn append(&mut self, mut room: StoredRoom, change: &RoomChange<'_>) -> Result<RingUpdate> {
        let StoredRoom { name, ring, .. } = &mut room;
        let bytes = change.added_bytes();
        let copy_to = |push: PushBytes<'_>| change.copy_records_to(push);
        let mut was_whole = true;
        if ring.file == 0 {
            self.store.create(name, ring, bytes, copy_to)?;
        } else if ring.slot.is_some() {
            self.store.append_to_slot(name, ring, bytes, copy_to)?;
        } else {
            was_whole = self.store.append_to_file(name, ring, copy_to)?;
        }
        Ok(RingUpdate {
            room,
            trimmed: false,
            redacted: false,
            damaged: !was_whole,
        })
    }

    fn replace(
        &mut self,
        mut room: StoredRoom,
        rewrite: &Rewrite<'_>,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        let before = room.ring;
        self.store.retire(&room.name, before)?;
        room.ring.first_seq = rewrite.first_seq;
        let copy_to = |push: PushBytes<'_>| rewrite.copy_to(push);
        self.store
            .create(&room.name, &mut room.ring, rewrite.bytes, copy_to)?;
        self.attrition.trims += u64::from(rewrite.trimmed_bytes > 0);
        self.attrition.trimmed_bytes += rewrite.trimmed_bytes;
        Ok(RingUpdate {
            room,
            trimmed: rewrite.first_seq > before.first_seq,
            redacted: change.erases_records(&before),
            damaged: false,
        })
    }
}
