//! The rule for a disk that fills: the server stops taking writes while it still has the space to
//! save them, and to erase anything that it holds.
//!
//! Once a volume is anywhere near full, the space for an erasure is held in the ballast, where no other
//! program can take it. The space for saving is what is free beyond that, so the less is free, the less may be unsaved.

use super::disk::VolumeSpace;
use crate::config::limits::*;

/// How large the ballast must be for clients' writes to be taken.
///
/// Erasing a note copies the catalog's live pages to a temporary file, and from there to SQLite's
/// log. Erasing a message copies its ring. One erasure runs at a time, and may do both in turn.
pub fn ballast_bytes(space: &VolumeSpace, catalog_bytes: u64, largest_ring_bytes: u64) -> u64 {
    let base_bytes = (space.volume_bytes / BALLAST_VOLUME_SHARE).min(BALLAST_BASE_BYTES_MAX);
    // The log adds a header of 24 bytes to each page of 4,096.
    let copies_bytes = 2 * catalog_bytes + catalog_bytes / 128;
    let whole_bytes = base_bytes + copies_bytes.max(largest_ring_bytes);
    // Far from a full disk, the rest would only triple the size of the data.
    let available_bytes = space.free_bytes.saturating_add(space.ballast_bytes);
    let is_far_from_full = available_bytes >= whole_bytes + BALLAST_FAR_FROM_FULL_BYTES;
    let bytes = if is_far_from_full {
        base_bytes
    } else {
        whole_bytes
    };
    bytes.next_multiple_of(BALLAST_STEP_BYTES)
}

/// What the journals may do with the space that is free beyond the ballast.
#[derive(Clone, Copy, Debug)]
pub struct Headroom {
    pub free_bytes: u64,
    pub cores: u64,
}

impl Headroom {
    /// How much must be free for every core to have its least reserve.
    pub fn free_bytes_min(self) -> u64 {
        let writable_bytes = JOURNAL_RESERVE_BYTES_MIN - JOURNAL_SPARE_BYTES / 2;
        2 * self.cores * writable_bytes * FREE_BYTES_AN_UNSAVED_BYTE
    }

    /// The most that may be unsaved. Writers wait for a checkpoint at half of it, and the other half
    /// is for what the cores have been granted by then.
    pub fn unsaved_bytes_max(self) -> u64 {
        self.free_bytes.max(self.free_bytes_min()) / FREE_BYTES_AN_UNSAVED_BYTE
    }

    /// What each journal keeps reserved while writes are taken.
    pub fn reserve_bytes(self) -> u64 {
        let share_bytes = self.unsaved_bytes_max() / 2 / self.cores;
        share_bytes.clamp(JOURNAL_RESERVE_BYTES_MIN, JOURNAL_RESERVE_BYTES)
    }

    /// What each journal keeps reserved while they are not. No core takes another's share of the last blocks.
    pub fn spare_bytes(self) -> u64 {
        let share_blocks = self.free_bytes / self.cores / DISK_BLOCK_BYTES;
        (share_blocks * DISK_BLOCK_BYTES).clamp(DISK_BLOCK_BYTES, JOURNAL_SPARE_BYTES)
    }

    /// A segment's space comes back only once the whole of it is saved, so a small disk has small ones.
    pub fn segment_bytes(self) -> u64 {
        (self.unsaved_bytes_max() / self.cores).min(JOURNAL_SEGMENT_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_space_for_an_erasure_is_held_long_before_the_disk_is_full() {
        const GIB: u64 = 1 << 30;
        let ballast_with = |free_bytes, held_bytes| {
            let space = VolumeSpace {
                volume_bytes: 100 * GIB,
                free_bytes,
                ballast_bytes: held_bytes,
            };
            ballast_bytes(&space, GIB, 0)
        };
        assert_eq!(ballast_with(11 * GIB, 0), BALLAST_BASE_BYTES_MAX);
        assert!(ballast_with(10 * GIB, 0) > 2 * GIB);
        // Holding the ballast takes free space, which must not change the verdict.
        assert_eq!(ballast_with(9 * GIB, 2 * GIB), BALLAST_BASE_BYTES_MAX);
    }
}
