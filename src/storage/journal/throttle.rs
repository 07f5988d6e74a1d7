//! Slows writers early and evenly while a checkpoint lags, so that they need not stop dead.
//!
//! The *backlog* is what is unsaved, as a share of the limit at which writers wait. A checkpoint starts
//! at one half. From there on, the backlog may grow by what is left of the limit in half the time that
//! such a checkpoint takes. So writers that a checkpoint keeps up with never pause, and faster ones
//! pause the longer the nearer the limit is.

use std::time::Duration;

use super::JournalStatus;
use crate::config::limits::THROTTLE_PAUSE_MAX;

/// One committing thread's memory of its last commit.
#[derive(Default)]
pub struct Throttle {
    backlog: f64,
    /// When the pause after that commit ended, on the steady clock.
    resumed_at: Duration,
}

impl Throttle {
    /// How long to wait before the next commit. Ask after each one.
    pub fn pause(&mut self, status: &JournalStatus, now: Duration) -> Duration {
        let backlog = status.backlog();
        let growth = backlog - std::mem::replace(&mut self.backlog, backlog);
        let mut pause = Duration::ZERO;
        if backlog >= 0.5 && growth > 0.0 {
            let share_of_what_is_left = growth / (1.0 - backlog).max(growth);
            let due = status
                .checkpoint_time()
                .mul_f64(share_of_what_is_left / 2.0);
            let spent = now.saturating_sub(self.resumed_at);
            pause = due.saturating_sub(spent).min(THROTTLE_PAUSE_MAX);
        }
        self.resumed_at = now + pause;
        pause
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::config::limits::{CHECKPOINT_PINNED_BYTES, PINNED_ROOM_BYTES};

    /// Commits 64 new rooms each `commit_time` while a checkpoint runs that takes `overrun` times as long
    /// as the last. Returns the longest pause, and whether writers reached the limit.
    fn write_beside_checkpoint(commit_time: Duration, overrun: u32) -> (Duration, bool) {
        let checkpoint_time = Duration::from_secs(2);
        let status = JournalStatus::new(1, 1, 0);
        status.set_checkpoint_time(checkpoint_time);
        status.pinned_bytes.store(CHECKPOINT_PINNED_BYTES, Relaxed);
        let mut throttle = Throttle {
            backlog: 0.5,
            resumed_at: Duration::ZERO,
        };
        let mut now = Duration::ZERO;
        let mut longest = Duration::ZERO;
        while now < checkpoint_time * overrun {
            now += commit_time;
            status
                .pinned_bytes
                .fetch_add(64 * PINNED_ROOM_BYTES, Relaxed);
            let pause = throttle.pause(&status, now);
            longest = longest.max(pause);
            now += pause;
        }
        (longest, status.is_far_behind())
    }

    #[test]
    fn writers_that_a_checkpoint_keeps_up_with_never_pause() {
        let outcome = write_beside_checkpoint(Duration::from_millis(14), 1);
        assert_eq!(outcome, (Duration::ZERO, false));
    }

    #[test]
    fn the_fastest_writers_stay_short_of_the_limit_with_short_pauses() {
        let (longest, has_stopped) = write_beside_checkpoint(Duration::from_micros(500), 1);
        assert!(!has_stopped && longest < THROTTLE_PAUSE_MAX, "{longest:?}");
    }

    #[test]
    fn a_checkpoint_that_overruns_leaves_writers_to_the_limit_and_not_to_long_pauses() {
        let outcome = write_beside_checkpoint(Duration::from_micros(500), 3);
        assert_eq!(outcome, (THROTTLE_PAUSE_MAX, true));
    }
}
