//! Spreads a checkpoint's work out, so that a core on the same CPU is never kept waiting for long.
//!
//! The scheduler cannot do this for us. It takes the CPU from a busy thread only at a tick, and ticks
//! are up to 4 ms apart. A lower priority would let a busy core starve the checkpoint.

use std::cell::Cell;
use std::time::Duration;

use crate::config::limits::{CHECKPOINT_PACED_TIME_MAX, CHECKPOINT_PIECE, CHECKPOINT_REST};
use crate::protocol::Now;
use crate::storage::journal::JournalStatus;

/// The times are on the steady clock.
pub struct CheckpointPace<'a> {
    /// This is `None` for work that never rests.
    journals: Option<&'a JournalStatus>,
    piece_began: Cell<Duration>,
    ends_at: Duration,
}

impl<'a> CheckpointPace<'a> {
    pub fn flat_out() -> Self {
        Self {
            journals: None,
            piece_began: Cell::default(),
            ends_at: Duration::ZERO,
        }
    }

    /// Rests between pieces of work, unless the checkpoint is late or `journals` are getting long.
    pub fn with_rests(journals: &'a JournalStatus) -> Self {
        let now = Now::steady();
        Self {
            journals: Some(journals),
            piece_began: Cell::new(now),
            ends_at: now + CHECKPOINT_PACED_TIME_MAX,
        }
    }

    /// Call this between any two small steps.
    pub fn rest_if_due(&self) {
        if self.journals.is_some() && self.is_rest_due(Now::steady()) {
            std::thread::sleep(CHECKPOINT_REST);
            self.piece_began.set(Now::steady());
        }
    }

    fn is_rest_due(&self, now: Duration) -> bool {
        let has_time = now < self.ends_at;
        let has_space = self.journals.is_some_and(JournalStatus::allows_rests);
        has_time && has_space && now >= self.piece_began.get() + CHECKPOINT_PIECE
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::config::limits::{CHECKPOINT_BYTES, CHECKPOINT_PINNED_BYTES};

    #[test]
    fn a_checkpoint_rests_only_while_no_writer_would_pay_for_it() {
        let journals = JournalStatus::new(1, 1, 0);
        let pace = CheckpointPace::with_rests(&journals);
        let began = pace.piece_began.get();
        assert!(!pace.is_rest_due(began));
        assert!(pace.is_rest_due(began + CHECKPOINT_PIECE));
        assert!(!pace.is_rest_due(began + CHECKPOINT_PACED_TIME_MAX));

        for (lag_bytes, pinned_bytes, rests) in [
            (CHECKPOINT_BYTES, 0, true),
            (CHECKPOINT_BYTES * 3 / 2, 0, false),
            (0, CHECKPOINT_PINNED_BYTES, false),
        ] {
            journals.lag_bytes.store(lag_bytes, Relaxed);
            journals.pinned_bytes.store(pinned_bytes, Relaxed);
            assert_eq!(pace.is_rest_due(began + CHECKPOINT_PIECE), rests);
        }
    }
}
