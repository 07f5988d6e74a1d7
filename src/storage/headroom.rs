//! The rule for a disk that fills: the server stops taking writes while it still has the space to
//! save them, and to erase anything that it holds.
//!
//! The space for an erasure is held in the ballast, where no other program can take it. The space
//! for saving is what is free beyond that, so the less is free, the less may be unsaved.

use super::disk::VolumeSpace;
use crate::config::limits::*;

/// How large the ballast must be for clients' writes to be taken.
///
/// Erasing a note copies the catalog's live pages to a temporary file, and from there to SQLite's
/// log. Erasing a message copies its ring file. One erasure runs at a time, and may do both in turn.
pub fn ballast_bytes(space: &VolumeSpace, catalog_bytes: u64, largest_ring_bytes: u64) -> u64 {
    let base_bytes = (space.volume_bytes / BALLAST_VOLUME_SHARE).min(BALLAST_BASE_BYTES_MAX);
    // The log adds a header of 24 bytes to each page of 4,096.
    let copies_bytes = 2 * catalog_bytes + catalog_bytes / 128;
    (base_bytes + copies_bytes.max(largest_ring_bytes)).next_multiple_of(BALLAST_STEP_BYTES)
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
