//! Reads the settings from their variables. Each one's default, floor and meaning is stated here,
//! except that `audience` has the defaults that depend on who the server is for.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use super::audience::{Audience, Exposure};
use super::limits::{
    NOTE_BYTES_MAX, NOTE_BYTES_MIN, SETTING_CORES_MAX, SETTING_INTEGER_MAX,
    SETTING_WAIT_SECONDS_MAX, SLOT_BYTES_MAX,
};
use super::settings::{IoDriver, Settings, seconds_value};
use super::variables::{SettingError, Variables, Visibility};

const KIB: u64 = 1024;
pub(super) const MIB: u64 = 1024 * KIB;
pub(super) const GIB: u64 = 1024 * MIB;
pub(super) const DAY_SECONDS: u64 = 86_400;
const NO_EFFECT: &str = "accepted for compatibility; has no effect";

/// `/config` and `check-config` list the public variables and then the others, each in the order in
/// which they are read here.
/// The arguments of `integer` are the variable, its default, its floor and its meaning.
pub(super) fn read_settings(v: &mut Variables) -> Result<Settings, SettingError> {
    v.visibility = Visibility::Withheld("describes the host, not the service");
    let root = root(v)?;
    let listen = listen(v)?;
    let cores = cores(v)?;
    let max_connections =
        v.integer("CHAT_MAX_CONNECTIONS", 32768, 1, "connections open at once")?;
    let io_driver = io_driver(v)?;
    let cache_bytes = v.integer(
        "CHAT_CACHE_BYTES",
        256 * MIB,
        0,
        "bytes of memory for cached rooms and notes",
    )?;
    let access_log = v.flag("CHAT_ACCESS_LOG", false, "whether each request is logged")?;

    v.visibility = Visibility::Withheld("would tell a caller what to forge");
    let client_ip_header = v.text(
        "CHAT_CLIENT_IP_HEADER",
        "one header's name",
        "the header in which a proxy names the client",
        header_name,
    )?;
    let cors_origins = cors_origins(v)?;

    v.visibility = Visibility::Withheld("shows in any request without a token");
    let require_token = v.flag(
        "CHAT_REQUIRE_TOKEN",
        false,
        "whether a request needs a token",
    )?;

    v.visibility = Visibility::Withheld("already shows in the documents that use it");
    let public_url = v.text(
        "CHAT_PUBLIC_URL",
        "a URL such as https://chat.example",
        "what URLs in documents start with",
        base_url,
    )?;
    let security_contact = v.text(
        "CHAT_SECURITY_CONTACT",
        "one line",
        "where to report a vulnerability",
        one_line,
    )?;

    v.visibility = Visibility::Secret("a credential");
    let stats_token = v.text(
        "CHAT_STATS_TOKEN",
        "one line",
        "opens /stats and /metrics",
        one_line,
    )?;

    let cluster = super::cluster::read(v)?;

    v.visibility = Visibility::Public;
    let exposure = Exposure {
        requires_token: require_token,
        listen,
        has_public_url: public_url.is_some(),
        has_client_ip_header: client_ip_header.is_some(),
        is_in_cluster: cluster.is_some(),
    };
    let (audience, audience_reason) = audience(v, &exposure)?;
    let mut defaults = audience.defaults();
    // When all rooms are full, each keeps the total divided by the cap on rooms. A team's many
    // rooms would leave each next to nothing of a total that the operator has given.
    if v.has_value("CHAT_MAX_TOTAL_ROOM_BYTES") {
        defaults.max_rooms = Audience::Public.defaults().max_rooms;
    }
    let max_rooms = v.integer(
        "CHAT_MAX_ROOMS",
        defaults.max_rooms,
        1,
        "rooms that may exist at once",
    )?;
    // A team's many rooms must not overrule a cap on notes that its operator has given.
    let rooms_with_notes = if v.given.contains("CHAT_MAX_ROOMS") {
        max_rooms
    } else {
        Audience::Public.defaults().max_rooms
    };
    let rate_read = v.integer(
        "CHAT_RATE_READ",
        defaults.rate_read,
        1,
        "reads a minute for one client",
    )?;
    let rate_write = v.integer(
        "CHAT_RATE_WRITE",
        defaults.rate_write,
        1,
        "writes a minute for one client",
    )?;
    let rate_rooms_per_day = v.integer(
        "CHAT_RATE_ROOMS_PER_DAY",
        defaults.rate_rooms_per_day,
        1,
        "new rooms a day for one client",
    )?;
    let max_notes_per_ns = v.integer(
        "CHAT_MAX_NOTES_PER_NS",
        max_rooms,
        rooms_with_notes,
        "notes in one namespace",
    )?;
    let max_notes_total = v.integer(
        "CHAT_MAX_NOTES_TOTAL",
        32 * max_rooms,
        4 * rooms_with_notes,
        "notes in all namespaces",
    )?;
    let room_ring_bytes = v.integer(
        "CHAT_ROOM_RING_BYTES",
        defaults.room_ring_bytes,
        64 * KIB,
        "bytes that one room keeps",
    )?;
    let max_total_room_bytes = v.integer(
        "CHAT_MAX_TOTAL_ROOM_BYTES",
        defaults.max_total_room_bytes,
        64 * KIB,
        "bytes that all rooms keep",
    )?;
    let note_bytes = note_bytes(v, defaults.note_bytes)?;
    let idle_seconds = v.integer(
        "CHAT_IDLE_SECONDS",
        defaults.idle_seconds,
        0,
        "seconds that an unwritten room or note lasts; 0 is for ever",
    )?;
    let stillborn_seconds = v.integer(
        "CHAT_STILLBORN_SECONDS",
        defaults.stillborn_seconds,
        0,
        "seconds that a one-message room lasts; 0 sets no such limit",
    )?;
    let ephemeral_ttl_seconds = v.integer(
        "CHAT_EPHEMERAL_TTL_SECONDS",
        900,
        1,
        "seconds an e- message lasts",
    )?;
    let max_wait = max_wait(v, defaults.max_wait_seconds)?;
    let max_waiters_total = v.integer(
        "CHAT_MAX_WAITERS_TOTAL",
        16384,
        0,
        "long polls held at once",
    )?;
    let max_waiters_per_ip = v.integer(
        "CHAT_MAX_WAITERS_PER_IP",
        defaults.max_waiters_per_ip,
        0,
        "long polls held at once for one client",
    )?;
    let dupe_window = dupe_window(v, defaults.dupe_filter_seconds)?;
    let dupe_min_length = v.integer(
        "CHAT_DUPE_MIN_LENGTH",
        16,
        0,
        "code points from which copies are counted",
    )?;
    let dupe_max_copies = v.integer(
        "CHAT_DUPE_MAX_COPIES",
        5,
        1,
        "copies of a text that one room accepts",
    )?;
    let fsync = v.flag(
        "CHAT_FSYNC",
        true,
        "whether a write is synced to disk before its reply",
    )?;
    let edge_cache_seconds = v.integer(
        "CHAT_EDGE_CACHE_SECONDS",
        1,
        0,
        "seconds a proxy may cache a room read",
    )?;
    let static_cache_seconds = v.integer(
        "CHAT_STATIC_CACHE_SECONDS",
        300,
        0,
        "seconds a proxy may cache a page",
    )?;
    without_effect(v, "CHAT_WAIT_POLL")?;
    without_effect(v, "CHAT_ROOMS_CACHE_SECONDS")?;
    without_effect(v, "CHAT_NOTE_STATS_CACHE_SECONDS")?;

    v.visibility = Visibility::Withheld(NO_EFFECT);
    without_effect(v, "CHAT_STATS_CACHE_SECONDS")?;
    v.text("CHAT_DEBUG", "one line", NO_EFFECT, one_line)?;

    v.check_unknown()?;
    v.described
        .sort_by_key(|setting| setting.visibility != Visibility::Public);
    Ok(Settings {
        audience,
        audience_reason,
        max_rooms,
        rate_read,
        rate_write,
        rate_rooms_per_day,
        max_notes_per_ns,
        max_notes_total,
        room_ring_bytes,
        small_ring_bytes_max: SLOT_BYTES_MAX,
        max_total_room_bytes,
        note_bytes,
        idle_seconds,
        stillborn_seconds,
        ephemeral_ttl_seconds,
        max_wait,
        max_waiters_total,
        max_waiters_per_ip,
        dupe_window,
        dupe_min_length,
        dupe_max_copies,
        fsync,
        edge_cache_seconds,
        static_cache_seconds,
        root,
        listen,
        cores,
        max_connections,
        io_driver,
        cache_bytes,
        access_log,
        client_ip_header,
        cors_origins,
        require_token,
        public_url,
        security_contact,
        stats_token,
        cluster,
        described: std::mem::take(&mut v.described),
        given: std::mem::take(&mut v.given),
        warnings: std::mem::take(&mut v.warnings),
    })
}

fn audience(
    v: &mut Variables,
    exposure: &Exposure,
) -> Result<(Audience, &'static str), SettingError> {
    let (audience, reason) = match v.parse("CHAT_AUDIENCE", "team or public", Audience::parse)? {
        Some(audience) => (audience, "CHAT_AUDIENCE says so"),
        None => Audience::infer(exposure),
    };
    v.describe(
        "CHAT_AUDIENCE",
        audience.name(),
        "who the server is for, which picks the defaults",
    );
    Ok((audience, reason))
}

fn note_bytes(v: &mut Variables, default: usize) -> Result<usize, SettingError> {
    let parse = |text: &str| {
        text.parse::<i64>()
            .ok()
            .filter(|bytes| *bytes <= NOTE_BYTES_MAX as i64)
    };
    let given = v.parse(
        "CHAT_NOTE_BYTES",
        "a whole number of at most 1048576",
        parse,
    )?;
    let bytes = v.raise(
        "CHAT_NOTE_BYTES",
        given.unwrap_or(default as i64),
        NOTE_BYTES_MIN as i64,
    );
    v.describe("CHAT_NOTE_BYTES", bytes, "bytes of one note with lines=1");
    Ok(bytes as usize)
}

fn max_wait(v: &mut Variables, default: f64) -> Result<Duration, SettingError> {
    let seconds = v.seconds("CHAT_MAX_WAIT", default)?;
    let wait = Duration::from_secs_f64(seconds.min(SETTING_WAIT_SECONDS_MAX));
    v.describe(
        "CHAT_MAX_WAIT",
        seconds_value(wait),
        "seconds that a long poll is held at most",
    );
    Ok(wait)
}

fn dupe_window(v: &mut Variables, default: f64) -> Result<Duration, SettingError> {
    let seconds = v.seconds("CHAT_DUPE_FILTER_SECONDS", default)?;
    let window = Duration::from_secs_f64(seconds.min(SETTING_INTEGER_MAX as f64));
    v.describe(
        "CHAT_DUPE_FILTER_SECONDS",
        seconds_value(window),
        "seconds that a copy counts; 0 is off",
    );
    Ok(window)
}

/// Checks and lists a number of seconds that deployments may set, and that nothing uses.
fn without_effect(v: &mut Variables, variable: &'static str) -> Result<(), SettingError> {
    v.seconds(variable, 0.0)?;
    v.describe(variable, 0, NO_EFFECT);
    Ok(())
}

fn root(v: &mut Variables) -> Result<PathBuf, SettingError> {
    let root = v
        .parse("CHAT_ROOT", "a path", one_line)?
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

/// `CHAT_CORES` wins over `WEB_CONCURRENCY`. With neither, there is one core for each CPU.
fn cores(v: &mut Variables) -> Result<usize, SettingError> {
    let mut cores = std::thread::available_parallelism().map_or(1, usize::from);
    for variable in ["CHAT_CORES", "WEB_CONCURRENCY"] {
        let parse = |text: &str| {
            text.parse::<i64>()
                .ok()
                .filter(|count| *count <= SETTING_CORES_MAX)
        };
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

fn cors_origins(v: &mut Variables) -> Result<Vec<String>, SettingError> {
    let list = v.text(
        "CHAT_CORS_ORIGINS",
        "origins separated by commas",
        "origins whose pages may call",
        one_line,
    )?;
    let mut origins = Vec::new();
    for origin in list.unwrap_or_default().split([',', ' ']) {
        if !origin.is_empty() {
            origins.push(origin.trim_end_matches('/').to_ascii_lowercase());
        }
    }
    Ok(origins)
}

pub(super) fn one_line(text: &str) -> Option<String> {
    if text.contains(char::is_control) {
        return None;
    }
    Some(text.to_owned())
}

/// Accepts the name of a header, and returns it in lower case.
fn header_name(text: &str) -> Option<String> {
    if !is_alphanumeric_or(text, b"-_") {
        return None;
    }
    Some(text.to_lowercase())
}

/// Accepts a URL that needs no escaping in any document, and returns it without a trailing slash.
fn base_url(text: &str) -> Option<String> {
    let url = text.trim_end_matches('/');
    let (scheme, rest) = url.split_once("://")?;
    if !matches!(scheme, "http" | "https") || !is_alphanumeric_or(rest, b"-._~:/[]%") {
        return None;
    }
    Some(url.to_owned())
}

pub(super) fn is_alphanumeric_or(text: &str, punctuation: &[u8]) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}
