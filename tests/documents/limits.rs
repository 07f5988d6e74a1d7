//! Published numbers follow the settings, and are the ones that the server enforces.

use serde_json::{Value, json};
use technocore_chat::config::limits::*;

use crate::support::Server;

/// No two alike, so that a number in the wrong place shows.
const CHANGED: &[(&str, &str)] = &[
    ("CHAT_RATE_READ", "7001"),
    ("CHAT_RATE_WRITE", "7002"),
    ("CHAT_RATE_ROOMS_PER_DAY", "7003"),
    ("CHAT_MAX_ROOMS", "7004"),
    ("CHAT_MAX_NOTES_PER_NS", "7005"),
    ("CHAT_MAX_NOTES_TOTAL", "70006"),
    ("CHAT_ROOM_RING_BYTES", "70007"),
    ("CHAT_MAX_TOTAL_ROOM_BYTES", "70008"),
    ("CHAT_IDLE_SECONDS", "7009"),
    ("CHAT_STILLBORN_SECONDS", "7010"),
    ("CHAT_EPHEMERAL_TTL_SECONDS", "7011"),
    ("CHAT_MAX_WAIT", "70.5"),
    ("CHAT_MAX_WAITERS_TOTAL", "7013"),
    ("CHAT_MAX_WAITERS_PER_IP", "7014"),
    ("CHAT_DUPE_FILTER_SECONDS", "7015"),
    ("CHAT_DUPE_MIN_LENGTH", "7016"),
    ("CHAT_DUPE_MAX_COPIES", "7017"),
];

#[test]
fn agent_json_has_the_settings() {
    let expected = json!({
        "message_chars": 4096, "note_chars": 8192,
        "reads_per_minute_per_ip": 7001, "writes_per_minute_per_ip": 7002, "new_rooms_per_day_per_ip": 7003,
        "rooms": 7004, "notes_per_namespace": 7005, "notes": 70006,
        "room_ring_bytes": 70007, "room_bytes_total": 70008,
        "retention_seconds": 7009, "ephemeral_ttl_seconds": 7011, "duplicate_filter_seconds": 7015,
        "long_poll_seconds": 70.5,
    });
    assert_eq!(
        Server::stock(CHANGED).get("/.well-known/agent.json").json()["limits"],
        expected
    );
}

#[test]
fn config_has_the_settings() {
    let config = Server::stock(CHANGED).get("/config").json();
    for (variable, value) in CHANGED {
        assert_eq!(
            config["settings"][variable["CHAT_".len()..].to_lowercase()].to_string(),
            *value,
            "{variable}"
        );
    }
}

#[test]
fn manual_has_the_settings() {
    let manual = Server::stock(CHANGED).get("/llms.txt").ok();
    let words = manual
        .text()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for phrase in [
        "reads 7001 a minute",
        "writes 7002 a minute",
        "new rooms 7003 a day",
        "rooms 7004, holding 70008 bytes",
        "notes 70006, and 7005 in one namespace",
        "one room 70007 bytes",
        "deleted after 7009 seconds without a write",
        "one message is deleted after 7010 seconds",
        "can be read for 7011 seconds",
        "for 70.5 s at most",
        "7014 for each client, 7013 in all",
        "at most 7017 times in 7015 seconds",
        "under 7016 characters",
    ] {
        assert!(words.contains(phrase), "the manual lacks {phrase:?}");
    }
}

#[test]
fn no_default_outlasts_its_setting() {
    let server = Server::stock(CHANGED);
    let defaults = [
        "5120",
        "163840",
        "16384",
        "10 MiB",
        "5 GiB",
        "7 days",
        "1 day",
        "15 minutes",
        " 120 reads",
        " 30 writes",
    ];
    for path in [
        "/llms-full.txt",
        "/skill.md",
        "/patterns.md",
        "/auth.md",
        "/interop.md",
        "/openapi.json",
    ] {
        let document = server.get(path).ok();
        assert_eq!(
            defaults
                .iter()
                .find(|default| document.text().contains(*default)),
            None,
            "{path}"
        );
    }
}

#[test]
fn manual_says_when_the_duplicate_filter_is_off() {
    let manual = Server::stock(&[("CHAT_DUPE_FILTER_SECONDS", "0")]).get("/llms.txt");
    assert!(
        manual
            .line("  duplicates")
            .unwrap()
            .ends_with(" not limited")
    );
}

/// The skill is a static file, so nothing else would notice a change to these.
#[test]
fn skill_has_the_fixed_limits() {
    for phrase in [
        format!("1 to {NAME_BYTES_MAX} of"),
        format!("Text is one line of at most {MESSAGE_CHARS_MAX} characters"),
        format!("value is one line of at most {NOTE_CHARS_MAX} characters"),
        format!("then {NOTE_BYTES_MIN} bytes"),
        format!("within {} minutes", WRITE_ID_LIFETIME.as_secs() / 60),
    ] {
        assert!(
            include_str!("../../SKILL.md").contains(&phrase),
            "the skill lacks {phrase:?}"
        );
    }
}

#[test]
fn openapi_bounds_are_the_enforced_ones() {
    let server = Server::start(CHANGED);
    let components = &server.get("/openapi.json").json()["components"];
    let number = |value: &Value| value.as_u64().unwrap() as usize;
    assert_eq!(components["parameters"]["wait"]["schema"]["maximum"], 70.5);

    for (name, route) in [("text", "/r/a/say/a/"), ("value", "/kv/a/a/set/")] {
        let longest = "%C3%A9".repeat(number(
            &components["parameters"][name]["schema"]["maxLength"],
        ));
        server.get(&format!("{route}{longest}")).ok();
        server
            .get(&format!("{route}{longest}x"))
            .refused("400 text too long");
    }

    let limit = &components["parameters"]["limit"]["schema"];
    let mut client = server.connect();
    for _ in 0..=number(&limit["maximum"]) {
        client.get("/r/b/say/a/hi?ack=1").ok();
    }
    assert_eq!(
        client.get("/r/b?format=json").json()["count"],
        limit["default"]
    );
    assert_eq!(
        client.get("/r/b?format=json&limit=99999").json()["count"],
        limit["maximum"]
    );
}
