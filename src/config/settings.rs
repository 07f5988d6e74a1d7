//! The settings, with each one's default, floor and meaning.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::variables::{Setting, SettingError, Variables, Visibility};

const CORES_MAX: i64 = 1024;
const WAIT_SECONDS_MAX: f64 = 1e9;
const NO_EFFECT: &str = "accepted for compatibility; has no effect";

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
    pub idle_seconds: u64,
    pub stillborn_seconds: u64,
    pub ephemeral_ttl_seconds: u64,
    pub max_wait: Duration,
    pub max_waiters_total: u64,
    pub max_waiters_per_ip: u64,
    pub dupe_filter_seconds: u64,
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
    /// In lower case.
    pub client_ip_header: Option<String>,
    pub cors_origins: Vec<String>,
    /// Without a trailing slash.
    pub public_url: Option<String>,
    pub security_contact: Option<String>,
    pub stats_token: Option<String>,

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
        let v = &mut Variables::new(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
        let rooms = v.integer("CHAT_MAX_ROOMS", 5120, 1, "rooms that may exist at once")?;
        let mut settings = Self {
            max_rooms: rooms,
            rate_read: v.integer("CHAT_RATE_READ", 120, 1, "reads a minute for one client")?,
            rate_write: v.integer("CHAT_RATE_WRITE", 30, 1, "writes a minute for one client")?,
            rate_rooms_per_day: v.integer(
                "CHAT_RATE_ROOMS_PER_DAY",
                20,
                1,
                "new rooms a day for one client",
            )?,
            max_notes_per_ns: v.integer(
                "CHAT_MAX_NOTES_PER_NS",
                rooms,
                rooms,
                "notes in one namespace",
            )?,
            max_notes_total: v.integer(
                "CHAT_MAX_NOTES_TOTAL",
                32 * rooms,
                4 * rooms,
                "notes in all namespaces",
            )?,
            room_ring_bytes: v.integer(
                "CHAT_ROOM_RING_BYTES",
                10 << 20,
                65536,
                "bytes that one room keeps",
            )?,
            max_total_room_bytes: v.integer(
                "CHAT_MAX_TOTAL_ROOM_BYTES",
                5 << 30,
                65536,
                "bytes that all rooms keep",
            )?,
            idle_seconds: v.integer(
                "CHAT_IDLE_SECONDS",
                604_800,
                1,
                "seconds that an unwritten room or note lasts",
            )?,
            stillborn_seconds: v.integer(
                "CHAT_STILLBORN_SECONDS",
                86400,
                1,
                "seconds that a one-message room lasts",
            )?,
            ephemeral_ttl_seconds: v.integer(
                "CHAT_EPHEMERAL_TTL_SECONDS",
                900,
                1,
                "seconds an e- message lasts",
            )?,
            max_wait: max_wait(v)?,
            max_waiters_total: v.integer(
                "CHAT_MAX_WAITERS_TOTAL",
                16384,
                0,
                "long polls held at once",
            )?,
            max_waiters_per_ip: v.integer(
                "CHAT_MAX_WAITERS_PER_IP",
                4,
                0,
                "long polls held at once for one client",
            )?,
            dupe_filter_seconds: v.integer(
                "CHAT_DUPE_FILTER_SECONDS",
                60,
                0,
                "seconds that a copy counts; 0 is off",
            )?,
            dupe_min_length: v.integer(
                "CHAT_DUPE_MIN_LENGTH",
                16,
                0,
                "code points from which copies are counted",
            )?,
            dupe_max_copies: v.integer(
                "CHAT_DUPE_MAX_COPIES",
                5,
                1,
                "copies of a text that one room accepts",
            )?,
            fsync: v.flag(
                "CHAT_FSYNC",
                true,
                "whether a write is synced to disk before its reply",
            )?,
            edge_cache_seconds: v.integer(
                "CHAT_EDGE_CACHE_SECONDS",
                1,
                0,
                "seconds a proxy may cache a room read",
            )?,
            static_cache_seconds: v.integer(
                "CHAT_STATIC_CACHE_SECONDS",
                300,
                0,
                "seconds a proxy may cache a page",
            )?,

            root: {
                without_effect(
                    v,
                    &[
                        "CHAT_WAIT_POLL",
                        "CHAT_ROOMS_CACHE_SECONDS",
                        "CHAT_NOTE_STATS_CACHE_SECONDS",
                    ],
                )?;
                v.visibility = Visibility::Withheld("describes the host, not the service");
                root(v)?
            },
            listen: listen(v)?,
            cores: cores(v)?,
            max_connections: v.integer(
                "CHAT_MAX_CONNECTIONS",
                32768,
                1,
                "connections open at once",
            )?,
            io_driver: io_driver(v)?,
            cache_bytes: v.integer(
                "CHAT_CACHE_BYTES",
                256 << 20,
                0,
                "bytes of memory for cached rooms and notes",
            )?,
            access_log: v.flag("CHAT_ACCESS_LOG", false, "whether each request is logged")?,
            client_ip_header: {
                v.visibility = Visibility::Withheld("would tell a caller what to forge");
                client_ip_header(v)?
            },
            cors_origins: cors_origins(v)?,
            public_url: {
                v.visibility = Visibility::Withheld("already shows in the documents that use it");
                public_url(v)?
            },
            security_contact: v.text(
                "CHAT_SECURITY_CONTACT",
                "one line",
                "where to report a vulnerability",
                line,
            )?,
            stats_token: {
                v.visibility = Visibility::Secret("a credential");
                v.text(
                    "CHAT_STATS_TOKEN",
                    "one line",
                    "opens /stats and /metrics",
                    line,
                )?
            },
            described: Vec::new(),
            warnings: Vec::new(),
        };
        v.visibility = Visibility::Withheld(NO_EFFECT);
        without_effect(v, &["CHAT_STATS_CACHE_SECONDS"])?;
        v.text("CHAT_DEBUG", "one line", NO_EFFECT, line)?;
        v.warn_of_unknown();
        settings.described = std::mem::take(&mut v.described);
        settings.warnings = std::mem::take(&mut v.warnings);
        Ok(settings)
    }

    /// A room's ring while all rooms together are at or over their budget.
    pub fn squeezed_ring_bytes(&self) -> u64 {
        (self.max_total_room_bytes / self.max_rooms).min(self.room_ring_bytes)
    }

    pub fn allows_origin(&self, origin: &[u8]) -> bool {
        self.cors_origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.as_bytes().eq_ignore_ascii_case(origin))
    }

    /// `CHAT_MAX_WAIT` as the documents publish it: a whole number where it is one.
    pub fn max_wait_seconds(&self) -> Value {
        seconds_value(self.max_wait)
    }

    /// How late a reap may be, given the period after which it is due.
    pub fn reap_slack(period_seconds: u64) -> Duration {
        Duration::from_secs((period_seconds / 10).clamp(1, 600))
    }
}

fn seconds_value(duration: Duration) -> Value {
    if duration.subsec_nanos() == 0 {
        duration.as_secs().into()
    } else {
        duration.as_secs_f64().into()
    }
}

fn line(text: &str) -> Option<String> {
    (!text.contains(char::is_control)).then(|| text.to_owned())
}

fn max_wait(v: &mut Variables) -> Result<Duration, SettingError> {
    let wait = Duration::from_secs_f64(v.seconds("CHAT_MAX_WAIT", 10.0)?.min(WAIT_SECONDS_MAX));
    v.describe(
        "CHAT_MAX_WAIT",
        seconds_value(wait),
        "seconds that a long poll is held at most",
    );
    Ok(wait)
}

fn without_effect(v: &mut Variables, variables: &[&'static str]) -> Result<(), SettingError> {
    for variable in variables {
        v.seconds(variable, 0.0)?;
        v.describe(variable, 0, NO_EFFECT);
    }
    Ok(())
}

fn root(v: &mut Variables) -> Result<PathBuf, SettingError> {
    let root = v
        .parse("CHAT_ROOT", "a path", line)?
        .unwrap_or_else(|| "./data".into());
    v.describe("CHAT_ROOT", root.as_str(), "the data directory");
    Ok(root.into())
}

fn listen(v: &mut Variables) -> Result<SocketAddr, SettingError> {
    let expected = "an address and a port, such as 127.0.0.1:8080 or [::]:8080";
    let given = v.parse("CHAT_LISTEN", expected, |text| {
        text.to_socket_addrs().ok()?.next()
    })?;
    let address = given.unwrap_or((Ipv4Addr::LOCALHOST, 8080).into());
    v.describe(
        "CHAT_LISTEN",
        address.to_string(),
        "the address to listen on",
    );
    Ok(address)
}

fn cores(v: &mut Variables) -> Result<usize, SettingError> {
    let mut cores = std::thread::available_parallelism().map_or(1, usize::from);
    for variable in ["CHAT_CORES", "WEB_CONCURRENCY"] {
        let parse = |text: &str| text.parse::<i64>().ok().filter(|count| *count <= CORES_MAX);
        if let Some(count) = v.parse(variable, "a whole number of at most 1024", parse)? {
            cores = v.raise(variable, count, 1) as usize;
            break;
        }
    }
    v.describe("CHAT_CORES", cores, "threads that serve requests");
    Ok(cores)
}

fn io_driver(v: &mut Variables) -> Result<IoDriver, SettingError> {
    let drivers = [IoDriver::Auto, IoDriver::IoUring, IoDriver::Epoll];
    let parse = |text: &str| {
        drivers
            .into_iter()
            .find(|driver| driver.name().eq_ignore_ascii_case(text))
    };
    let driver = v
        .parse("CHAT_IO_DRIVER", "auto, io_uring or epoll", parse)?
        .unwrap_or_default();
    v.describe(
        "CHAT_IO_DRIVER",
        driver.name(),
        "how the cores wait for sockets",
    );
    Ok(driver)
}

fn client_ip_header(v: &mut Variables) -> Result<Option<String>, SettingError> {
    v.text(
        "CHAT_CLIENT_IP_HEADER",
        "one header's name",
        "the header in which a proxy names the client",
        |text| {
            text.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
                .then(|| text.to_lowercase())
        },
    )
}

fn cors_origins(v: &mut Variables) -> Result<Vec<String>, SettingError> {
    let list = v.text(
        "CHAT_CORS_ORIGINS",
        "origins separated by commas",
        "origins whose pages may call",
        line,
    )?;
    let origins = list
        .iter()
        .flat_map(|list| list.split([',', ' ']))
        .filter(|origin| !origin.is_empty());
    Ok(origins
        .map(|origin| origin.trim_end_matches('/').to_ascii_lowercase())
        .collect())
}

fn public_url(v: &mut Variables) -> Result<Option<String>, SettingError> {
    v.text(
        "CHAT_PUBLIC_URL",
        "a URL such as https://chat.example",
        "what URLs in documents start with",
        |text| {
            let url = text.trim_end_matches('/');
            let rest = url
                .strip_prefix("https://")
                .or_else(|| url.strip_prefix("http://"))?;
            rest.bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-._~:/[]%".contains(&byte))
                .then(|| url.to_owned())
        },
    )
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
