//! Work that no request waits for, done in steps short enough that none stalls behind it.

use super::Shard;
use crate::config::limits::MAINTENANCE_STEP_ITEMS;
use crate::protocol::{Name, Now};
use crate::storage::RingUpdate;
use crate::storage::journal::BatchNumber;

/// Freeing a line costs far less than visiting a room, so a step may free this many for each item that it is allowed.
const LINES_AN_ITEM: usize = 16;

/// A checkpoint that this shard has heard of and not yet taken in.
pub(super) struct Checkpoint {
    rooms: Vec<RingUpdate>,
    through: BatchNumber,
}

impl Shard {
    /// `rooms` are this shard's. Call `maintain` next.
    pub fn on_saved(&mut self, rooms: Vec<RingUpdate>, through: BatchNumber, now: Now) {
        // This news can overtake the journal's own.
        self.on_committed(through, now);
        self.checkpoints.push_back(Checkpoint { rooms, through });
    }

    pub fn on_forgotten(&mut self, names: &[Name]) {
        while self.absorb_checkpoints() {}
        for name in names {
            self.rooms.forget(name, self.cache.saved);
            self.notes.forget_counter(*name, self.cache.saved);
        }
    }

    /// Whether every checkpoint that this shard has heard of shows in its replies.
    pub fn is_up_to_date(&self) -> bool {
        self.checkpoints.is_empty()
    }

    /// One step. Call it several times a second, and again soon while it returns true.
    pub fn maintain(&mut self, now: Now) -> bool {
        let more_saved = self.absorb_checkpoints();
        let more_lines = self
            .rooms
            .trim_tails(MAINTENANCE_STEP_ITEMS * LINES_AN_ITEM, &mut self.cache);
        let more_idle = self.reap_rooms(now);
        let more_copies = self
            .duplicates
            .expire(now.steady, MAINTENANCE_STEP_ITEMS * LINES_AN_ITEM);
        let more_cached = !more_lines && self.evict(MAINTENANCE_STEP_ITEMS);
        more_saved || more_lines || more_idle || more_copies || more_cached
    }

    /// Returns whether any is left.
    pub(super) fn absorb_checkpoints(&mut self) -> bool {
        let Some(checkpoint) = self.checkpoints.front_mut() else {
            return false;
        };
        let rest = checkpoint
            .rooms
            .len()
            .saturating_sub(MAINTENANCE_STEP_ITEMS);
        for update in checkpoint.rooms.drain(rest..) {
            self.rooms.absorb(&update, &mut self.cache);
        }
        self.rooms.publish_bytes(&self.shared.caps);
        if rest == 0 {
            self.cache.saved = checkpoint.through;
            self.notes.absorb(checkpoint.through);
            self.checkpoints.pop_front();
        }
        !self.checkpoints.is_empty()
    }
}
