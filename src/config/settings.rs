//! The effective settings, and the values that follow from them. `environment` has the defaults.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::audience::Audience;
use super::cluster::ClusterSettings;
use super::environment::read_settings;
use super::limits::{
    BODY_BYTES_MAX, MESSAGE_BYTES_MIN, NOTE_BODY_FACTOR, NOTE_TTL_SECONDS_MAX,
    REAP_SLACK_SECONDS_MAX,
};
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
    pub audience: Audience,
    /// Why the audience is that one, in words that follow "because".
    pub audience_reason: &'static str,
    pub rate_read: u64,
    pub rate_write: u64,
    pub rate_rooms_per_day: u64,
    pub max_rooms: u64,
    pub max_notes_per_ns: u64,
    pub max_notes_total: u64,
    pub room_ring_bytes: u64,
    /// A larger ring gets a file of its own. No variable sets this: tests lower it, to reach both
    /// slots and files with a few messages.
    pub small_ring_bytes_max: u64,
    pub max_total_room_bytes: u64,
    pub note_bytes: usize,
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
    /// The variables that the operator has given a value.
    pub given: BTreeSet<&'static str>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn from_environment() -> Result<Self, SettingError> {
        Self::from_variables(environment())
    }

    /// For a server that has inherited its socket. That socket's address takes the place of
    /// `CHAT_LISTEN`, since it is what decides who can reach the server.
    pub fn from_environment_listening_on(address: SocketAddr) -> Result<Self, SettingError> {
        let listen = ("CHAT_LISTEN".to_owned(), address.to_string());
        Self::from_variables(environment().chain([listen]))
    }

    pub fn from_variables<N: Into<String>, V: Into<String>>(
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Result<Self, SettingError> {
        let variables = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        read_settings(&mut Variables::new(variables))
    }

    /// Tells whether the operator has set `variable`, rather than left it to its default.
    pub fn is_given(&self, variable: &str) -> bool {
        self.given.contains(variable)
    }

    /// Returns the size of a room's ring while all rooms together are at or over their budget.
    pub fn squeezed_ring_bytes(&self) -> u64 {
        (self.max_total_room_bytes / self.max_rooms).min(self.room_ring_bytes)
    }

    /// The limit of a request's body where that may hold a note.
    pub fn note_body_bytes_max(&self) -> usize {
        BODY_BYTES_MAX.max(NOTE_BODY_FACTOR * self.note_bytes)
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

fn environment() -> impl Iterator<Item = (String, String)> {
    let text = |value: std::ffi::OsString| value.to_string_lossy().into_owned();
    std::env::vars_os().map(move |(name, value)| (text(name), text(value)))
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
            ("CHAT_NOTE_BYTES", "1048577"),
            ("CHAT_AUDIENCE", "private"),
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
            ("CHAT_COLOUR", "1"),
        ];
        let settings = Settings::from_variables(given).unwrap();
        assert_eq!(
            (settings.max_notes_per_ns, settings.max_notes_total),
            (10, 40)
        );
        assert!(settings.warnings[0].starts_with("CHAT_MAX_NOTES_TOTAL"));
        assert!(settings.warnings[1].starts_with("CHAT_COLOUR"));
    }

    #[test]
    fn a_name_that_is_nearly_a_settings_is_refused_with_the_right_one() {
        for (name, meant) in [
            ("CHAT_REQUIRE_TOKENS", "CHAT_REQUIRE_TOKEN"),
            ("CHAT_REQUIRED_TOKENS", "CHAT_REQUIRE_TOKEN"),
            ("CAHT_REQUIRE_TOKEN", "CHAT_REQUIRE_TOKEN"),
            ("chat_require_token", "CHAT_REQUIRE_TOKEN"),
            ("CHAT-REQUIRE-TOKEN", "CHAT_REQUIRE_TOKEN"),
            ("\u{feff}CHAT_REQUIRE_TOKEN", "CHAT_REQUIRE_TOKEN"),
            ("CHAT_REQUIRE_TOKEN   ", "CHAT_REQUIRE_TOKEN"),
            ("CHAT_RATE_RAED", "CHAT_RATE_READ"),
            ("CHAT_PEER_KA", "CHAT_PEER_CA"),
        ] {
            let error = Settings::from_variables([(name, "1")]).unwrap_err();
            let expected = format!("{name:?} is not a setting; rename it to {meant}, or unset it");
            assert_eq!(error.to_string(), expected);
        }
    }

    #[test]
    fn the_variables_of_other_programs_stop_nothing() {
        let given = [
            ("CHAT_PORT", "tcp://10.0.0.1:80"),
            ("CHAT_ETCD_PORT", "tcp://10.0.0.2:2379"),
            ("CHAT_SERVICE_HOST", "10.0.0.1"),
            ("CHEF_ROOT", "/opt/chef"),
            ("CHAT_ROOM", ""),
            ("GREETING", "'hello'"),
        ];
        assert_eq!(Settings::from_variables(given).unwrap().warnings.len(), 4);
    }

    #[test]
    fn a_value_in_quotation_marks_is_refused_without_being_shown() {
        for value in [
            "\"hunter2\"",
            "'hunter2'",
            " \u{201c}hunter2\u{201d}",
            "\"\"",
        ] {
            let error = Settings::from_variables([("CHAT_STATS_TOKEN", value)]).unwrap_err();
            let error = error.to_string();
            assert!(error.starts_with("CHAT_STATS_TOKEN"), "{error}");
            assert!(error.contains("quotation marks") && !error.contains("hunter2"));
        }
        assert!(Settings::from_variables([("CHAT_ROOT", "/srv/the agents'")]).is_ok());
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
