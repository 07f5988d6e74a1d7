//! The slab's free space, as a buddy allocator keeps it. It is not stored: the rooms' rows give it.
//!
//! A slot's size is a power of two, and its offset is a multiple of its size. Its *buddy* is the other
//! half of the slot of twice that size. Two free buddies merge, so small holes do not pile up.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use super::{Slot, slot_offsets};
use crate::config::limits::{SLOT_BYTES_MAX, SLOT_BYTES_MIN};
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::Disk;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct FreeSlots {
    /// The size and the offset of each.
    slots: BTreeSet<(u64, u64)>,
    /// All from this offset on is free too.
    end: u64,
}

fn slab_bytes(disk: &dyn Disk) -> io::Result<u64> {
    super::open(disk)?.map_or(Ok(0), |slab| slab.size())
}

impl FreeSlots {
    /// Only the space past the slab's end. This suits work that must leave all that is there intact.
    pub fn past_end(disk: &dyn Disk) -> io::Result<Self> {
        Ok(Self {
            slots: BTreeSet::new(),
            end: slab_bytes(disk)?.next_multiple_of(SLOT_BYTES_MAX),
        })
    }

    /// All the space that `rooms` do not take.
    pub fn beside(disk: &dyn Disk, rooms: &[StoredRoom]) -> io::Result<Self> {
        let slab_bytes = slab_bytes(disk)?;
        let slots = rooms.iter();
        let slots = slots.filter_map(|room| slot_offsets(&room.name, &room.ring));
        // A slot past the end holds nothing, and a damaged row could put one a terabyte away.
        let taken = slots.filter(|slot| slot.start < slab_bytes);
        Ok(Self::between(taken.collect()))
    }

    fn between(mut taken: Vec<Range<u64>>) -> Self {
        taken.sort_unstable_by_key(|slot| slot.start);
        let mut free = Self::default();
        for slot in taken {
            free.add_gap(slot.start);
            free.end = free.end.max(slot.end);
        }
        free.add_gap(free.end.next_multiple_of(SLOT_BYTES_MAX));
        free
    }

    /// Moves the end up to `gap_end`, and makes the largest slots of the space that it passes.
    fn add_gap(&mut self, gap_end: u64) {
        while self.end < gap_end {
            let mut bytes = SLOT_BYTES_MAX;
            while !self.end.is_multiple_of(bytes) || self.end + bytes > gap_end {
                bytes /= 2;
            }
            self.slots.insert((bytes, self.end));
            self.end += bytes;
        }
    }

    pub fn taken_bytes(&self) -> u64 {
        self.end - self.slots.iter().map(|(bytes, _)| bytes).sum::<u64>()
    }

    /// Takes the first of the smallest free slots that hold `bytes`, and splits it down to that size.
    /// Returns `None` if the slab is as large as it can be.
    pub fn take(&mut self, bytes: u64) -> Option<Slot> {
        debug_assert!(bytes.is_power_of_two() && bytes >= SLOT_BYTES_MIN);
        if self.slots.range((bytes, 0)..).next().is_none() {
            self.add_gap(self.end + SLOT_BYTES_MAX);
        }
        let (mut found_bytes, offset) = *self.slots.range((bytes, 0)..).next()?;
        let slot = Slot::at(offset)?;
        self.slots.remove(&(found_bytes, offset));
        while found_bytes > bytes {
            found_bytes /= 2;
            self.slots.insert((found_bytes, offset + found_bytes));
        }
        Some(slot)
    }

    /// Returns the size of the free slot that this one has become a part of.
    pub fn give_back(&mut self, slot: Range<u64>) -> u64 {
        let mut offset = slot.start;
        let mut bytes = slot.end - slot.start;
        while bytes < SLOT_BYTES_MAX && self.slots.remove(&(bytes, offset ^ bytes)) {
            offset &= !bytes;
            bytes *= 2;
        }
        self.slots.insert((bytes, offset));
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_never_overlap_and_a_start_finds_the_same_free_space() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut free = FreeSlots::default();
        let mut taken: Vec<Range<u64>> = Vec::new();
        for _ in 0..3000 {
            if rng.usize(..200) < taken.len() {
                free.give_back(taken.swap_remove(rng.usize(..taken.len())));
                continue;
            }
            let bytes = SLOT_BYTES_MIN << rng.u32(..=6);
            let start = free.take(bytes).unwrap().offset();
            assert!(start.is_multiple_of(bytes));
            let is_apart = |other: &Range<u64>| other.end <= start || start + bytes <= other.start;
            assert!(taken.iter().all(is_apart));
            taken.push(start..start + bytes);

            let mut found = FreeSlots::between(taken.clone());
            found.add_gap(free.end);
            assert_eq!(found, free);
        }
        // No more than 200 slots were in use at once, so the space was reused.
        assert!(free.end <= 200 * SLOT_BYTES_MAX / 2, "{}", free.end);
    }

    #[test]
    fn rows_that_overlap_free_nothing_that_either_takes() {
        let mut free = FreeSlots::between(vec![0..1024, 256..512, 768..1280]);
        assert_eq!(free.take(256), Slot::at(1280));
    }

    #[test]
    fn a_full_slab_gives_no_slot() {
        let mut free = FreeSlots {
            slots: BTreeSet::new(),
            end: (1 << 32) * SLOT_BYTES_MIN,
        };
        assert_eq!(free.take(256), None);
    }
}
