//! Bounds the core time that one client takes with requests that spend no token.
//!
//! Documents, health checks, pings and refusals are free, and are never refused for their number.
//! A client that sends very many is slowed down instead: its next request waits.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Rate;
use crate::config::limits::{
    UNPAID_LEAD_MAX, UNPAID_PAUSE_SPACING, UNPAID_TIME_MIN, UNPAID_TIME_PER_READ,
};

#[derive(Debug, Default)]
pub struct UnpaidPace {
    /// At this time on the steady clock, the client's allowance covers all that it has taken.
    even_at_nanos: AtomicU64,
}

impl UnpaidPace {
    /// Counts `work` against the allowance of a client that may read at `reads`.
    pub fn charge(&self, work: Duration, reads: Rate, now: Duration) {
        let allowance_seconds = UNPAID_TIME_PER_READ.as_secs_f64() * reads.tokens as f64;
        let share_of_a_core = allowance_seconds.max(UNPAID_TIME_MIN.as_secs_f64()) / 60.0;
        let earned_in_nanos = (work.as_nanos() as f64 / share_of_a_core) as u64;
        self.even_at_nanos.fetch_max(now.as_nanos() as u64, Relaxed);
        self.even_at_nanos.fetch_add(earned_in_nanos, Relaxed);
    }

    /// Returns false if no request needs to wait, given any earlier reading of the clock.
    pub fn may_pause(&self, earlier: Duration) -> bool {
        Duration::from_nanos(self.even_at_nanos.load(Relaxed)) > earlier + UNPAID_LEAD_MAX
    }

    /// Returns how long a request that arrives now must wait, and gives it that place in line.
    pub fn pause(&self, reads: Rate, now: Duration) -> Option<Duration> {
        let even_at = Duration::from_nanos(self.even_at_nanos.load(Relaxed));
        let pause = even_at.checked_sub(now + UNPAID_LEAD_MAX)?;
        self.charge(UNPAID_PAUSE_SPACING, reads, now);
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the core time that a client gets in a minute, if it always has more to ask.
    fn work_in_a_minute(reads_a_minute: u64) -> Duration {
        let minute = Duration::from_secs(60);
        let reads = Rate::new(reads_a_minute, minute);
        let request = Duration::from_millis(2);
        let pace = UnpaidPace::default();
        let mut now = Duration::ZERO;
        let mut work = Duration::ZERO;
        while now < minute {
            now += pace.pause(reads, now).unwrap_or_default();
            now += request;
            work += request;
            pace.charge(request, reads, now);
        }
        work
    }

    #[test]
    fn the_allowance_follows_the_read_rate() {
        assert_eq!(work_in_a_minute(1).as_secs(), 11);
        assert_eq!(work_in_a_minute(120).as_secs(), 11);
        assert_eq!(work_in_a_minute(240).as_secs(), 22);
        assert_eq!(work_in_a_minute(1_000_000).as_secs(), 60);
    }
}
