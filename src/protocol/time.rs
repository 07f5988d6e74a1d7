//! Time as a value. Only `Now` and `Timestamp::now` look at a clock.

use std::fmt;
use std::time::Duration;

use jiff::fmt::temporal::DateTimePrinter;
use rustix::time::{ClockId, clock_gettime};

/// Microseconds since the Unix epoch.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    /// Later than any other time.
    pub const MAX: Self = Self(i64::MAX);

    pub fn from_millis(millis: u64) -> Self {
        Self(0).plus(Duration::from_millis(millis))
    }

    pub fn plus(self, duration: Duration) -> Self {
        let micros = i64::try_from(duration.as_micros()).unwrap_or(i64::MAX);
        Self(self.0.saturating_add(micros))
    }

    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Realtime);
        Self(time.tv_sec * 1_000_000 + time.tv_nsec / 1000)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let time: jiff::Timestamp = text.parse().ok()?;
        Some(Self(time.as_microsecond()))
    }

    pub fn minus_seconds(self, seconds: u64) -> Self {
        let micros = seconds.saturating_mul(1_000_000);
        Self(self.0.saturating_sub_unsigned(micros))
    }

    /// Returns the whole seconds from `earlier` to this time, or 0 if the clock has stepped back.
    pub fn seconds_since(self, earlier: Self) -> u64 {
        (self.0.saturating_sub(earlier.0) / 1_000_000).max(0) as u64
    }

    /// Returns the seconds from this time to `later`, rounded up so that what still lasts never shows 0.
    pub fn seconds_until(self, later: Self) -> u64 {
        (later.0.saturating_sub(self.0).max(1) as u64).div_ceil(1_000_000)
    }

    /// Formats the time as `YYYY-MM-DDTHH:MM:SS.ffffffZ`.
    pub fn to_text(self) -> String {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
        PRINTER.timestamp_to_string(&self.to_jiff())
    }

    pub fn to_jiff(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_text())
    }
}

/// Both clocks. Whatever is stored uses `wall`; buckets and timeouts use `steady`, which never
/// steps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub wall: Timestamp,
    pub steady: Duration,
}

impl Now {
    pub fn read() -> Self {
        Self {
            wall: Timestamp::now(),
            steady: Self::steady(),
        }
    }

    /// Like `steady`, but this clock goes on while the machine is suspended, as a lease's time does.
    pub fn since_boot() -> Duration {
        let time = clock_gettime(ClockId::Boottime);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    pub fn steady() -> Duration {
        let time = clock_gettime(ClockId::Monotonic);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_always_has_six_decimals() {
        assert_eq!(
            Timestamp(1_798_211_894_000_000).to_text(),
            "2026-12-25T15:18:14.000000Z"
        );
        assert_eq!(
            Timestamp::parse("2026-12-25T15:18:14.054511Z"),
            Some(Timestamp(1_798_211_894_054_511))
        );
        assert_eq!(
            Timestamp::parse("2026-12-25T15:18:14Z"),
            Some(Timestamp(1_798_211_894_000_000))
        );
        assert_eq!(Timestamp::parse("yesterday"), None);
    }
}
