//! When a command tries a request again, and with which nonce.

use std::time::{Duration, Instant};

use super::Failure;
use crate::config::limits::{
    CLIENT_FAULT_RETRIES_MAX, CLIENT_NONCE_PAUSE_MIN, CLIENT_RETRY_PAUSE_MAX,
    CLIENT_RETRY_PAUSE_MIN, CLIENT_RETRY_TIME_MAX,
};
use crate::protocol::request::clock_nonce;

/// The tries of one request so far.
pub struct Retries {
    /// This is absent for a request that is tried for as long as the command runs.
    deadline: Option<Instant>,
    faults: u32,
    lost_races: u32,
    /// The highest nonce that the instance has said is used, and when it said so.
    used_nonce: Option<(u64, Instant)>,
}

impl Retries {
    pub fn bounded() -> Self {
        Self {
            deadline: Some(Instant::now() + CLIENT_RETRY_TIME_MAX),
            ..Self::endless()
        }
    }

    pub fn endless() -> Self {
        Self {
            deadline: None,
            faults: 0,
            lost_races: 0,
            used_nonce: None,
        }
    }

    /// Returns how long to pause before the next try, or `None` if there should be none.
    pub fn pause_after(&mut self, failure: &Failure) -> Option<Duration> {
        let asked = failure
            .problem()
            .and_then(|problem| problem.facts.retry_after)
            .map(Duration::from_secs);
        let pause = match failure {
            Failure::NotSent(_) | Failure::Foreign => return None,
            Failure::Lost { .. } => self.pause_after_fault()?,
            Failure::Refused(problem) if problem.status == 503 => {
                self.pause_after_fault()?.max(asked.unwrap_or_default())
            }
            Failure::Refused(problem) if problem.status == 429 => {
                asked
                    .unwrap_or(CLIENT_RETRY_PAUSE_MAX)
                    .max(CLIENT_RETRY_PAUSE_MIN)
                    + jitter(CLIENT_RETRY_PAUSE_MIN)
            }
            // Another process has signed with the same key. A random pause keeps the losers apart.
            Failure::Refused(_) => {
                self.used_nonce = Some((failure.last_nonce()?, Instant::now()));
                self.lost_races += 1;
                jitter(doubled(CLIENT_NONCE_PAUSE_MIN, self.lost_races))
            }
        };
        let is_in_time = self
            .deadline
            .is_none_or(|deadline| Instant::now() + pause < deadline);
        is_in_time.then_some(pause)
    }

    /// The nonce is the clock's, unless the key's last one is ahead of the clock. It then counts on
    /// from that one at the clock's pace, so that a process that sends later still signs higher.
    pub fn nonce(&self) -> u64 {
        let Some((used, since)) = self.used_nonce else {
            return clock_nonce();
        };
        let elapsed_millis = since.elapsed().as_millis() as u64;
        clock_nonce().max(used.saturating_add(1 + elapsed_millis))
    }

    fn pause_after_fault(&mut self) -> Option<Duration> {
        if self.deadline.is_some() && self.faults == CLIENT_FAULT_RETRIES_MAX {
            return None;
        }
        let pause = doubled(CLIENT_RETRY_PAUSE_MIN, self.faults);
        self.faults += 1;
        Some(pause + jitter(CLIENT_RETRY_PAUSE_MIN))
    }
}

fn doubled(pause: Duration, times: u32) -> Duration {
    pause
        .saturating_mul(2u32.saturating_pow(times))
        .min(CLIENT_RETRY_PAUSE_MAX)
}

/// Returns a random time up to `longest`.
fn jitter(longest: Duration) -> Duration {
    let random = getrandom::u32().expect("the kernel gives random bytes");
    longest.mul_f64(f64::from(random) / f64::from(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::limits::WRITE_ID_LIFETIME;
    use crate::protocol::{Refusal, Style};

    #[test]
    fn a_write_is_not_retried_once_the_server_may_have_forgotten_its_id() {
        let refusal = Refusal::creation_limited(1, WRITE_ID_LIFETIME);
        let failure = Failure::Refused(refusal.problem(Style::Urls).into());
        assert_eq!(Retries::bounded().pause_after(&failure), None);
        assert!(Retries::endless().pause_after(&failure) >= Some(WRITE_ID_LIFETIME));
    }
}
