//! A token bucket in one atomic: the generic cell rate algorithm.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub tokens: u64,
    interval_nanos: u64,
}

impl Rate {
    pub fn new(tokens: u64, period: Duration) -> Self {
        Self {
            tokens,
            interval_nanos: (period.as_nanos() as u64 / tokens).max(1),
        }
    }

    /// Derived from the rounded interval, so that a full bucket holds exactly `tokens`.
    fn capacity_nanos(self) -> u64 {
        self.tokens * self.interval_nanos
    }
}

/// Holds the time, on the steady clock, at which it will be full again.
#[derive(Debug, Default)]
pub struct Bucket(AtomicU64);

impl Bucket {
    /// The whole tokens left after this one, or how long until there is one.
    pub fn spend(&self, rate: Rate, now: Duration) -> Result<u64, Duration> {
        let mut left = Ok(0);
        let _ = self.0.fetch_update(Relaxed, Relaxed, |full_at| {
            let spent = after_spending(full_at, rate, now);
            left = spent.map(|(_, left)| left);
            spent.ok().map(|(full_at, _)| full_at)
        });
        left
    }

    /// What `spend` would answer.
    pub fn peek(&self, rate: Rate, now: Duration) -> Result<u64, Duration> {
        after_spending(self.0.load(Relaxed), rate, now).map(|(_, left)| left)
    }

    pub fn is_full(&self, now: Duration) -> bool {
        self.0.load(Relaxed) <= now.as_nanos() as u64
    }
}

fn after_spending(full_at: u64, rate: Rate, now: Duration) -> Result<(u64, u64), Duration> {
    let now = now.as_nanos() as u64;
    let owed = full_at.saturating_sub(now) + rate.interval_nanos;
    // Another core may have read the clock a moment later and spent first; that must not cost this one a token.
    let capacity = rate.capacity_nanos() + (rate.interval_nanos / 2).min(CLOCK_SKEW_NANOS);
    match capacity.checked_sub(owed) {
        Some(spare) => Ok((now + owed, spare / rate.interval_nanos)),
        None => Err(Duration::from_nanos(owed - capacity)),
    }
}

const CLOCK_SKEW_NANOS: u64 = 10_000_000;

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn it_starts_full_and_refills_continuously() {
        let bucket = Bucket::default();
        let rate = Rate::new(4, MINUTE);
        let at = Duration::from_secs;
        assert_eq!(
            [0; 4].map(|_| bucket.spend(rate, at(100))),
            [Ok(3), Ok(2), Ok(1), Ok(0)]
        );
        assert_eq!(
            bucket
                .spend(rate, at(105))
                .map_err(|wait| wait.as_secs_f64().ceil()),
            Err(10.0)
        );
        assert_eq!(bucket.spend(rate, at(115)), Ok(0));
        assert!(!bucket.is_full(at(174)) && bucket.is_full(at(175)));
        assert_eq!(bucket.spend(rate, at(9999)), Ok(3));
    }

    #[test]
    fn a_billion_tokens_are_exact() {
        for tokens in [7, 999_999_937, 1_000_000_000] {
            assert_eq!(
                Bucket::default().spend(Rate::new(tokens, MINUTE), MINUTE),
                Ok(tokens - 1)
            );
        }
    }

    #[test]
    fn a_clock_read_earlier_on_another_core_costs_no_token() {
        let bucket = Bucket::default();
        let rate = Rate::new(2, MINUTE);
        assert_eq!(bucket.spend(rate, MINUTE), Ok(1));
        assert_eq!(
            bucket.spend(rate, MINUTE - Duration::from_micros(50)),
            Ok(0)
        );
    }
}
