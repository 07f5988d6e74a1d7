//! The effective settings, and the values that follow from them. `environment` has the defaults.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::cluster::ClusterSettings;
use super::environment::read_settings;
use super::limits::{MESSAGE_BYTES_MIN, NOTE_TTL_SECONDS_MAX, REAP_SLACK_SECONDS_MAX};
use super::variables::{Setting, SettingError, Variables};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IoDriver {
    #[default]
    Auto,
    IoUring,
    Epoll,
}

impl IoDriver {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::IoUring => "io_uring",
            Self::Epoll => "epoll",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub rate_read: u64,
    pub rate_write: u64,
    pub rate_rooms_per_day: u64,
    pub max_rooms: u64,
    pub max_notes_per_ns: u64,
    pub max_notes_total: u64,
    pub room_ring_bytes: u64,
    pub max_total_room_bytes: u64,
    /// For this period and the next, 0 means never.
    pub idle_seconds: u64,
    pub stillborn_seconds: u64,
    pub ephemeral_ttl_seconds: u64,
    pub max_wait: Duration,
    pub max_waiters_total: u64,
    pub max_waiters_per_ip: u64,
    /// A window of zero turns the duplicate filter off.
    pub dupe_window: Duration,
    pub dupe_min_length: u64,
    pub dupe_max_copies: u64,
    pub fsync: bool,
    pub edge_cache_seconds: u64,
    pub static_cache_seconds: u64,

    pub root: PathBuf,
    pub listen: SocketAddr,
    pub cores: usize,
    pub max_connections: u64,
    pub io_driver: IoDriver,
    pub cache_bytes: u64,
    pub access_log: bool,
    /// The header's name is in lower case.
    pub client_ip_header: Option<String>,
    pub cors_origins: Vec<String>,
    pub require_token: bool,
    /// The URL has no trailing slash.
    pub public_url: Option<String>,
    pub security_contact: Option<String>,
    pub stats_token: Option<String>,
    /// A single node has none.
    pub cluster: Option<ClusterSettings>,

    /// Every variable with its effective value, public ones first.
    pub described: Vec<Setting>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn from_environment() -> Result<Self, SettingError> {
        let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
        Self::from_variables(std::env::vars_os().map(|(name, value)| (text(name), text(value))))
    }

    pub fn from_variables<N: Into<String>, V: Into<String>>(
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, SettingError> {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        read_settings(&mut Variables::new(variables))
    }

    /// Returns the size of a room's ring while all rooms together are at or over their budget.
    pub fn squeezed_ring_bytes(&self) -> u64 {
        (self.max_total_room_bytes / self.max_rooms).min(self.room_ring_bytes)
    }

    /// A note's `ttl` may be as long as a note without one would last.
    pub fn ttl_seconds_max(&self) -> u64 {
        match self.idle_seconds {
            0 => NOTE_TTL_SECONDS_MAX,
            idle_seconds => idle_seconds.min(NOTE_TTL_SECONDS_MAX),
        }
    }

    /// In a cluster, a room shows no more than this many messages on any host, and every host keeps
    /// the nonces of as many. Each host trims its rings at its own moments, so no ring can be the
    /// measure. This is twice what a ring holds, so it hides nothing unless checkpoints are far behind.
    pub fn cluster_reach(&self) -> Option<u64> {
        let messages = 2 * self.room_ring_bytes / MESSAGE_BYTES_MIN;
        self.cluster.as_ref().map(|_| messages)
    }

    pub fn allows_origin(&self, origin: &[u8]) -> bool {
        self.cors_origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.as_bytes().eq_ignore_ascii_case(origin))
    }

    /// Returns `CHAT_MAX_WAIT` as the documents publish it: a whole number where it is one.
    pub fn max_wait_seconds(&self) -> Value {
        seconds_value(self.max_wait)
    }

    /// Returns how late a reap may be, given the period after which it is due.
    pub fn reap_slack(period_seconds: u64) -> Duration {
        Duration::from_secs((period_seconds / 10).clamp(1, REAP_SLACK_SECONDS_MAX))
    }
}

pub(super) fn seconds_value(duration: Duration) -> Value {
    if duration.subsec_nanos() == 0 {
        duration.as_secs().into()
    } else {
        duration.as_secs_f64().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_does_not_parse_is_named() {
        for (variable, value) in [
            ("CHAT_RATE_READ", "abc"),
            ("CHAT_MAX_ROOMS", "1.5"),
            ("CHAT_MAX_ROOMS", "99999999999999999999"),
            ("CHAT_MAX_WAIT", "inf"),
            ("CHAT_WAIT_POLL", "nan"),
            ("CHAT_FSYNC", "2"),
            ("CHAT_LISTEN", "8080"),
            ("CHAT_IO_DRIVER", "kqueue"),
            ("CHAT_PUBLIC_URL", "chat.example"),
            ("CHAT_PUBLIC_URL", "https://a/<b>"),
            ("WEB_CONCURRENCY", "many"),
        ] {
            let error = Settings::from_variables([(variable, value)])
                .unwrap_err()
                .to_string();
            assert!(error.starts_with(variable), "{variable}={value}: {error}");
        }
    }

    #[test]
    fn floors_and_unknown_variables_warn() {
        let given = [
            ("CHAT_MAX_ROOMS", "10"),
            ("CHAT_MAX_NOTES_TOTAL", "-3"),
            ("CHAT_RATE_RAED", "1"),
        ];
        let settings = Settings::from_variables(given).unwrap();
        assert_eq!(
            (settings.max_notes_per_ns, settings.max_notes_total),
            (10, 40)
        );
        assert!(settings.warnings[0].starts_with("CHAT_MAX_NOTES_TOTAL"));
        assert!(settings.warnings[1].starts_with("CHAT_RATE_RAED"));
    }

    #[test]
    fn chat_cores_wins_over_web_concurrency() {
        assert_eq!(
            Settings::from_variables([("WEB_CONCURRENCY", "5")])
                .unwrap()
                .cores,
            5
        );
        assert_eq!(
            Settings::from_variables([("WEB_CONCURRENCY", "5"), ("CHAT_CORES", "3")])
                .unwrap()
                .cores,
            3
        );
    }
}
