//! Work that no request waits for, done in steps so short that none stalls behind it.

use super::calls::{ReapNote, ReapRoom};
use super::{Job, Shard, Subject};
use crate::config::limits::{MAINTENANCE_STEP_ITEMS, MAINTENANCE_STEP_LINES};
use crate::protocol::{Now, Refusal};
use crate::storage::RingUpdate;
use crate::storage::journal::BatchNumber;

/// A checkpoint that this shard has heard of, with the rooms that it has still to take in.
pub(super) struct Checkpoint {
    pub rooms: Vec<RingUpdate>,
    pub through: BatchNumber,
}

impl Shard {
    /// Does one step. Call it several times a second, and again soon while it returns true.
    pub fn maintain(&mut self, now: Now) -> bool {
        self.refuse_overdue(now);
        self.apply_share();
        self.state.exports.forget_closed();
        let has_more_saved = self.absorb_checkpoint(now);
        let has_more_idle = self.reap_rooms(now);
        let has_more_expired = self.expire_notes(now);
        let has_more_logs = self.trim_change_logs();

        let state = &mut self.state;
        let has_more_lines = state.rooms.trim(MAINTENANCE_STEP_LINES, &mut state.cache);
        let has_more_keys = state.notes.drop_saved_keys(state.cache.saved);
        let has_more_copies = state.duplicates.expire(now.steady);
        // Trimming frees memory that nobody wants, so it goes before eviction.
        let has_more_cached = !has_more_lines && self.evict(MAINTENANCE_STEP_ITEMS);

        has_more_saved
            || has_more_idle
            || has_more_expired
            || has_more_logs
            || has_more_lines
            || has_more_keys
            || has_more_copies
            || has_more_cached
    }

    /// Whether every checkpoint that this shard has heard of shows in its replies.
    pub fn is_up_to_date(&self) -> bool {
        self.checkpoints.is_empty()
    }

    /// Answers 503 to what has waited too long for the disk, unless it is a numbered write.
    fn refuse_overdue(&mut self, now: Now) {
        let answered = &mut self.outbox.answered;
        while let Some(job) = self.stalled.pop_front_if(|job| job.is_overdue(now)) {
            answered.push(job.refuse(Refusal::disk_is_slow()));
        }
        for job in self.queues.take_overdue(now) {
            answered.push(job.refuse(Refusal::disk_is_slow()));
        }
        for reply in self.state.batches.take_overdue(now) {
            answered.push(reply.refuse(Refusal::disk_is_slow()));
        }
    }

    /// Takes in a part of the oldest checkpoint. Returns whether there may be more to take in now.
    fn absorb_checkpoint(&mut self, now: Now) -> bool {
        let state = &mut self.state;
        let Some(checkpoint) = self.checkpoints.front_mut() else {
            return false;
        };
        // The checkpoint thread can report a batch as saved before the journal thread has reported
        // it as committed. Only the journal's word counts, so this news waits for it.
        if !state.batches.is_committed(checkpoint.through) {
            return false;
        }
        let left = checkpoint
            .rooms
            .len()
            .saturating_sub(MAINTENANCE_STEP_ITEMS);
        for update in checkpoint.rooms.drain(left..) {
            state.rooms.absorb(&update, &mut state.cache);
            if update.redacted {
                state.exports.cut(&update.room.name);
            }
        }
        state.rooms.publish_bytes(&state.shared.caps);
        if left == 0 {
            assert!(
                state.cache.saved <= checkpoint.through,
                "what is saved stays saved"
            );
            state.cache.saved = checkpoint.through;
            self.checkpoints.pop_front();
        }
        if !self.checkpoints.is_empty() {
            return true;
        }
        for loaded in std::mem::take(&mut self.unexplained) {
            loaded.finish(self, now);
        }
        false
    }

    fn can_remove(&self, now: Now) -> bool {
        self.state.batches.check_space_for_removal(now).is_ok()
    }

    /// Returns whether more rooms may be due.
    fn reap_rooms(&mut self, now: Now) -> bool {
        let due = self
            .state
            .rooms
            .due_for_reaping(&self.state.shared, now.wall);
        let mut has_reaped = false;
        for (room, reason) in due {
            // A room that is being loaded is in use, and the next step will look at it again.
            if self.can_remove(now) && !self.queues.is_loading(&Subject::Room(room)) {
                Job::background(ReapRoom { room, reason }).run(self, now);
                has_reaped = true;
            }
        }
        has_reaped
    }

    /// Wakes the waiters of notes whose ttl has ended, and deletes those notes. One that cannot be
    /// deleted now is absent all the same, and a scan of the catalog will find it.
    fn expire_notes(&mut self, now: Now) -> bool {
        for _ in 0..MAINTENANCE_STEP_ITEMS {
            let Some(id) = self.state.notes.pop_expired(now.wall) else {
                return false;
            };
            self.wake_waiters(&Subject::Note(id), now);
            if self.can_remove(now) {
                Job::background(ReapNote { id, receipt: None }).run(self, now);
            } else {
                // Waiting workers otherwise hear of it when the deletion is committed.
                self.wake_waiters(&Subject::Board(id.ns), now);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::Settings;
    use crate::protocol::Name;
    use crate::shard::{Event, Shared};
    use crate::storage::catalog::{Ledger, StoredRoom};

    #[test]
    fn a_large_checkpoint_is_taken_in_by_steps() {
        let settings =
            Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap();
        let shared = Shared::new(Arc::new(settings), [0; 4]);
        let mut shard = Shard::new(Arc::new(shared), 0, &Ledger::default());
        let now = Now::read();
        let update = RingUpdate {
            room: StoredRoom {
                name: Name::EVENTS,
                generation: 1,
                born_seq: 1,
                written_at: now.wall,
                ring: Default::default(),
            },
            trimmed: false,
            redacted: false,
            damaged: false,
        };
        let rooms = vec![update; 2 * MAINTENANCE_STEP_ITEMS + 1];
        shard.handle(Event::Saved { rooms, through: 0 }, now);
        let has_more = [(); 3].map(|()| shard.maintain(now));
        assert_eq!(has_more, [true, true, false]);
        assert!(shard.is_up_to_date());
    }
}
