//! Settings from the environment, and starts that must fail.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::*;
use crate::support::{Request, STATS_TOKEN, Server, Settings, binary, run};

/// The settings that a server enforces, as numbers.
fn published(server: &Server) -> Value {
    let mut settings = server.get("/config").ok().json()["settings"].take();
    settings.as_object_mut().unwrap().remove("audience");
    for value in settings.as_object_mut().unwrap().values_mut() {
        *value = json!(value.as_f64().or(value.as_bool().map(f64::from)).unwrap());
    }
    settings
}

/// What a start that must fail says.
#[track_caller]
fn failed_start(root: &Path, settings: Settings) -> String {
    let output = run(root, &[], settings);
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        output.status.code().is_some_and(|code| code != 0),
        "{settings:?} gave {}: {said}",
        output.status
    );
    assert!(!said.contains("panicked"), "{said}");
    said
}

fn log_events(server: &Server) -> Vec<Value> {
    server
        .log()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn serving_line(server: &Server) -> Value {
    log_events(server)
        .into_iter()
        .find(|event| event["message"] == "serving")
        .unwrap()
}

fn warns_of(server: &Server, variable: &str) -> bool {
    log_events(server)
        .iter()
        .any(|event| event["level"] == "WARN" && event.to_string().contains(variable))
}

#[test]
fn the_defaults_are_the_stated_ones() {
    let defaults = json!({
        "rate_read": 120.0, "rate_write": 30.0, "rate_rooms_per_day": 20.0, "max_rooms": 5120.0,
        "max_notes_per_ns": 5120.0, "max_notes_total": 163840.0, "room_ring_bytes": 10485760.0,
        "max_total_room_bytes": 5368709120.0, "idle_seconds": 604800.0, "stillborn_seconds": 86400.0,
        "ephemeral_ttl_seconds": 900.0, "max_wait": 10.0, "max_waiters_total": 16384.0, "max_waiters_per_ip": 4.0,
        "dupe_filter_seconds": 60.0, "dupe_min_length": 16.0, "dupe_max_copies": 5.0, "fsync": 1.0,
        "edge_cache_seconds": 1.0, "static_cache_seconds": 300.0, "wait_poll": 0.0, "rooms_cache_seconds": 0.0,
        "note_stats_cache_seconds": 0.0, "note_bytes": 32768.0,
    });
    assert_eq!(published(&Server::stock(&[])), defaults);
}

#[test]
fn a_team_has_defaults_of_its_own() {
    let server = Server::stock(&[("CHAT_AUDIENCE", "")]);
    let defaults = json!({
        "rate_read": 12000.0, "rate_write": 3000.0, "rate_rooms_per_day": 10000.0, "max_rooms": 100000.0,
        "max_notes_per_ns": 100000.0, "max_notes_total": 3200000.0, "room_ring_bytes": 268435456.0,
        "max_total_room_bytes": 1e15, "idle_seconds": 0.0, "stillborn_seconds": 0.0, "max_wait": 50.0,
        "max_waiters_per_ip": 256.0, "note_bytes": 1048576.0, "dupe_filter_seconds": 0.0,
    });
    assert_has(&published(&server), defaults);
    assert_eq!(server.get("/config").json()["settings"]["audience"], "team");

    let reason = "the server listens on loopback alone";
    assert_has(
        &serving_line(&server),
        json!({"audience": "team", "audience_why": reason}),
    );
    let checked = run(&server.root(), &["check-config"], &[("CHAT_AUDIENCE", "")]);
    assert!(checked.stdout.starts_with(b"CHAT_AUDIENCE=team\n"));
    assert!(String::from_utf8(checked.stderr).unwrap().contains(reason));
}

#[test]
fn an_inherited_socket_that_strangers_can_reach_makes_the_audience_public() {
    let scratch = TempDir::new().unwrap();
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let mut server = Command::new("/bin/sh")
        .args([
            "-c",
            r#"LISTEN_FDS=1 LISTEN_PID=$$ exec "$0" 3<&0 </dev/null"#,
        ])
        .arg(binary().get_program())
        .env_clear()
        .env("CHAT_ROOT", scratch.path().join("data"))
        .stdin(OwnedFd::from(listener))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let log = BufReader::new(server.stderr.take().unwrap());
    let serving = log
        .lines()
        .map(Result::unwrap)
        .find(|line| line.contains(r#""serving""#));
    server.kill().unwrap();
    server.wait().unwrap();
    let serving: Value = serde_json::from_str(&serving.unwrap()).unwrap();
    assert_eq!(serving["audience"], "public");
}

/// Each agent reads the board, takes a lease, reports in the task's room, and waits for an answer.
#[test]
fn six_busy_agents_meet_no_refusal_with_no_setting() {
    let server = Server::stock(&[("CHAT_AUDIENCE", "")]);
    let work = |agent: usize| {
        for task in (agent..120).step_by(6) {
            server.get("/kv/board?values=1").ok();
            server
                .get(&format!(
                    "/kv/board/t{task}/set/w{agent}?if_absent=1&ttl=60"
                ))
                .ok();
            for room in [&format!("task{task}"), "team"] {
                server
                    .get(&format!(
                        "/r/{room}/say/w{agent}/the%20build%20passed%20on%20main"
                    ))
                    .ok();
            }
            let poll = server.json(&format!("/r/task{task}?after=1&wait=0.02"));
            assert_eq!(poll["wait_held"], true);
            server
                .get(&format!("/kv/board/t{task}/set/done?if=w{agent}"))
                .ok();
        }
    };
    std::thread::scope(|scope| {
        for agent in 0..6 {
            scope.spawn(move || work(agent));
        }
    });
    assert_eq!(server.json("/r/team")["last_seq"], 120);
}

#[test]
fn a_value_under_its_floor_is_raised_with_a_warning() {
    let floors = [
        ("CHAT_RATE_READ", "0", 1.0),
        ("CHAT_RATE_WRITE", "-5", 1.0),
        ("CHAT_RATE_ROOMS_PER_DAY", "0", 1.0),
        ("CHAT_MAX_NOTES_PER_NS", "9", 10.0),
        ("CHAT_MAX_NOTES_TOTAL", "39", 40.0),
        ("CHAT_ROOM_RING_BYTES", "65535", 65536.0),
        ("CHAT_MAX_TOTAL_ROOM_BYTES", "1", 65536.0),
        ("CHAT_IDLE_SECONDS", "-1", 0.0),
        ("CHAT_STILLBORN_SECONDS", "-1", 0.0),
        ("CHAT_EPHEMERAL_TTL_SECONDS", "0", 1.0),
        ("CHAT_MAX_WAIT", "-0.5", 0.0),
        ("CHAT_MAX_WAITERS_TOTAL", "-1", 0.0),
        ("CHAT_DUPE_MAX_COPIES", "0", 1.0),
        ("CHAT_EDGE_CACHE_SECONDS", "-1", 0.0),
    ];
    let server = Server::stock(
        &[
            &floors.map(|(name, value, _)| (name, value))[..],
            &[("CHAT_MAX_ROOMS", "10")],
        ]
        .concat(),
    );
    let settings = published(&server);
    for (name, _, floor) in floors {
        assert_eq!(
            settings[name["CHAT_".len()..].to_lowercase()],
            floor,
            "{name}"
        );
        assert!(warns_of(&server, name), "{name} in {}", server.log());
    }
}

#[test]
fn the_duplicate_window_may_have_decimals() {
    for (given, seconds, phrase) in [
        ("0.5", 0.5, "in 0.5 seconds,"),
        ("60.0", 60.0, "in 1 minute,"),
    ] {
        let server = Server::stock(&[("CHAT_DUPE_FILTER_SECONDS", given)]);
        assert_eq!(published(&server)["dupe_filter_seconds"], seconds);
        assert!(server.get("/llms.txt").text().contains(phrase));
    }
}

#[test]
fn a_value_that_does_not_parse_stops_the_start_with_one_line_that_names_it() {
    let scratch = TempDir::new().unwrap();
    let root = scratch.path().join("data");
    for (name, value) in [
        ("CHAT_RATE_READ", "fast"),
        ("CHAT_MAX_ROOMS", "1.5"),
        ("CHAT_MAX_ROOMS", "9000000000000000000"),
        ("CHAT_MAX_ROOMS", "1\n2"),
        ("CHAT_ROOM_RING_BYTES", "10MiB"),
        ("CHAT_MAX_WAIT", "NaN"),
        ("CHAT_MAX_WAIT", "inf"),
        ("CHAT_MAX_WAIT", "1e999"),
        ("CHAT_FSYNC", "maybe"),
        ("CHAT_CORES", "many"),
        ("CHAT_IO_DRIVER", "kqueue"),
        ("CHAT_LISTEN", "127.0.0.1:99999"),
        ("CHAT_REQUIRE_TOKEN", "\"1\""),
        ("CHAT_REQUIRE_TOKENS", "1"),
    ] {
        let said = failed_start(&root, &[(name, value)]);
        assert!(
            said.lines().count() == 1 && said.contains(name),
            "{name}={value}: {said}"
        );
    }
    assert!(!root.exists());
}

#[test]
fn the_largest_accepted_values_overflow_nothing() {
    let names = "RATE_READ RATE_WRITE RATE_ROOMS_PER_DAY MAX_ROOMS ROOM_RING_BYTES MAX_TOTAL_ROOM_BYTES IDLE_SECONDS \
                 STILLBORN_SECONDS EPHEMERAL_TTL_SECONDS MAX_WAIT MAX_WAITERS_TOTAL DUPE_FILTER_SECONDS EDGE_CACHE_SECONDS";
    let names: Vec<_> = names
        .split_whitespace()
        .map(|name| format!("CHAT_{name}"))
        .collect();
    let server = Server::start(
        &names
            .iter()
            .map(|name| (&**name, "1000000000000000"))
            .collect::<Vec<_>>(),
    );
    let mut waiter = server.hold(&Request::get("/r/e-a?since=0&wait=1e300&format=json"));
    server.say("e-a", "long enough for the duplicate filter");
    server.set("ns/key", "v");
    assert_eq!(waiter.reply().json()["count"], 1);
    assert_eq!(room_names(&server.json("/rooms")).len(), 2);
}

#[test]
fn an_unknown_variable_gets_a_warning_and_a_retired_one_is_accepted() {
    let retired = [
        "CHAT_WAIT_POLL",
        "CHAT_ROOMS_CACHE_SECONDS",
        "CHAT_STATS_CACHE_SECONDS",
        "CHAT_DEBUG",
    ];
    let server = Server::start(
        &[
            &retired.map(|name| (name, "1"))[..],
            &[("CHAT_ADMIN_TOKEN", "hunter2")],
        ]
        .concat(),
    );
    assert!(warns_of(&server, "CHAT_ADMIN_TOKEN"), "{}", server.log());
    assert!(!server.log().contains("hunter2") && !server.log().contains(STATS_TOKEN));
    assert_has(
        &published(&server),
        json!({"wait_poll": 0.0, "rooms_cache_seconds": 0.0}),
    );
}

#[test]
fn the_start_up_line_says_how_the_server_runs() {
    let server = Server::start(&[
        ("CHAT_CORES", "5"),
        ("WEB_CONCURRENCY", "3"),
        ("CHAT_IO_DRIVER", "epoll"),
    ]);
    let serving = serving_line(&server);
    assert_has(&serving, json!({"cores": 5, "driver": "epoll"}));
    for fact in [server.root().to_str().unwrap(), "fsync"] {
        assert!(serving.to_string().contains(fact), "{fact} in {serving}");
    }
}

#[test]
fn a_second_server_can_take_neither_the_directory_nor_the_port() {
    let server = Server::start(&[]);
    assert_eq!(
        server.root().metadata().unwrap().permissions().mode() & 0o777,
        0o700
    );
    let said = failed_start(&server.root(), &[]);
    assert!(said.contains(server.root().to_str().unwrap()), "{said}");

    let address = server.address().to_string();
    let said = failed_start(TempDir::new().unwrap().path(), &[("CHAT_LISTEN", &address)]);
    assert!(said.contains(&address), "{said}");
    server.say("a", "the first is undisturbed");
}

#[test]
#[cfg(not(feature = "cluster"))]
fn a_binary_without_the_cluster_feature_refuses_etcd_and_says_how_to_get_it() {
    let scratch = TempDir::new().unwrap();
    let root = scratch.path().join("data");
    let said = failed_start(&root, &[("CHAT_ETCD", "http://127.0.0.1:1")]);
    assert_eq!(said.lines().count(), 1, "{said}");
    assert!(said.contains("CHAT_ETCD"), "{said}");
    assert!(said.contains("--features cluster"), "{said}");
    assert!(!root.exists());

    let output = run(&root, &["cluster", "init"], &[]);
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("--features cluster"));
}
