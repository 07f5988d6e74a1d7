//! A token bucket in one atomic: the generic cell rate algorithm.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::config::limits::BUCKET_CLOCK_SKEW_NANOS_MAX;

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub tokens: u64,
    /// One token comes back in this time.
    interval_nanos: u64,
}

impl Rate {
    pub fn new(tokens: u64, period: Duration) -> Self {
        assert!(tokens > 0, "every rate setting has a floor of 1");
        Self {
            tokens,
            interval_nanos: (period.as_nanos() as u64 / tokens).max(1),
        }
    }

    /// Returns the time that an empty bucket takes to fill. It is derived from the rounded
    /// interval, so that a full bucket holds exactly `tokens`.
    fn capacity_nanos(self) -> u64 {
        self.tokens * self.interval_nanos
    }
}

/// A bucket stores no count of tokens. It stores the time at which it will be full again, in
/// nanoseconds on the steady clock, and spending a token moves that time one interval later.
#[derive(Debug, Default)]
pub struct RateBucket {
    full_at_nanos: AtomicU64,
}

impl RateBucket {
    /// Spends a token and returns how many are left, or fails with the time until there is one.
    pub fn spend(&self, rate: Rate, now: Duration) -> Result<u64, Duration> {
        self.spend_many(1, rate, now)
    }

    /// Spends all of `count` tokens or none.
    pub fn spend_many(&self, count: u64, rate: Rate, now: Duration) -> Result<u64, Duration> {
        let mut seen = self.full_at_nanos.load(Relaxed);
        loop {
            let spent = after_spending(count, seen, rate, now)?;
            let stored = self.full_at_nanos.compare_exchange_weak(
                seen,
                spent.full_at_nanos,
                Relaxed,
                Relaxed,
            );
            match stored {
                Ok(_) => return Ok(spent.tokens_left),
                Err(current) => seen = current,
            }
        }
    }

    /// Gives back a token that was spent.
    pub fn refund(&self, rate: Rate) {
        self.full_at_nanos.fetch_sub(rate.interval_nanos, Relaxed);
    }

    /// Returns what `spend` would, and spends nothing.
    pub fn peek(&self, rate: Rate, now: Duration) -> Result<u64, Duration> {
        let spent = after_spending(1, self.full_at_nanos.load(Relaxed), rate, now)?;
        Ok(spent.tokens_left)
    }

    pub fn is_unused(&self) -> bool {
        self.full_at_nanos.load(Relaxed) == 0
    }

    pub fn is_full(&self, now: Duration) -> bool {
        self.full_at_nanos.load(Relaxed) <= now.as_nanos() as u64
    }
}

/// The state of a bucket after more tokens have been taken from it.
struct Spending {
    full_at_nanos: u64,
    tokens_left: u64,
}

fn after_spending(
    count: u64,
    full_at_nanos: u64,
    rate: Rate,
    now: Duration,
) -> Result<Spending, Duration> {
    let now_nanos = now.as_nanos() as u64;
    let refill_nanos = full_at_nanos.saturating_sub(now_nanos) + count * rate.interval_nanos;
    // Another core may have read the clock a moment later and spent first. That must not cost this
    // core a token.
    let skew_nanos = (rate.interval_nanos / 2).min(BUCKET_CLOCK_SKEW_NANOS_MAX);
    let capacity_nanos = rate.capacity_nanos() + skew_nanos;
    if refill_nanos > capacity_nanos {
        return Err(Duration::from_nanos(refill_nanos - capacity_nanos));
    }
    Ok(Spending {
        full_at_nanos: now_nanos + refill_nanos,
        tokens_left: (capacity_nanos - refill_nanos) / rate.interval_nanos,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn it_starts_full_and_refills_continuously() {
        let bucket = RateBucket::default();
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
                RateBucket::default().spend(Rate::new(tokens, MINUTE), MINUTE),
                Ok(tokens - 1)
            );
        }
    }

    #[test]
    fn a_clock_read_earlier_on_another_core_costs_no_token() {
        let bucket = RateBucket::default();
        let rate = Rate::new(2, MINUTE);
        assert_eq!(bucket.spend(rate, MINUTE), Ok(1));
        assert_eq!(
            bucket.spend(rate, MINUTE - Duration::from_micros(50)),
            Ok(0)
        );
    }
}
