//! `/metrics` and `/readyz`.

use std::fs;

use crate::assert_fails;
use crate::support::{Reply, Request, STATS_TOKEN, Server, eventually, run};

const MANUAL: &str = include_str!("../../docs/operations.md");

fn scrape(server: &Server) -> Reply {
    server
        .send(&Request::get("/metrics").header("Authorization", &format!("Bearer {STATS_TOKEN}")))
        .ok()
}

#[track_caller]
fn sample(metrics: &Reply, series: &str) -> f64 {
    let line = metrics
        .line(&format!("{series} "))
        .unwrap_or_else(|| panic!("no {series} in {}", metrics.text()));
    line[series.len() + 1..].parse().unwrap()
}

#[test]
fn without_the_token_metrics_is_an_unknown_path() {
    let with_token = Server::start(&[]);
    let with_none = Server::stock(&[]);
    let wrong = format!("Bearer {STATS_TOKEN}x");
    for (server, header, value) in [
        (&with_token, "Accept", "*/*"),
        (&with_token, "Authorization", &wrong),
        (&with_token, "X-Stats-Token", &STATS_TOKEN[1..]),
        (&with_none, "Authorization", "Bearer "),
        (&with_none, "X-Stats-Token", ""),
    ] {
        for method in ["GET", "POST"] {
            let reply = server
                .send(&Request::new(method, "/metrics").header(header, value))
                .refused("404 ");
            assert_eq!(reply.body, server.get("/nowhere").body);
        }
    }
    assert!(
        scrape(&with_token)
            .header("Content-Type")
            .unwrap()
            .starts_with("text/plain; version=0.0.4")
    );
}

#[test]
fn metrics_count_what_happened_and_name_nothing() {
    let server = Server::start(&[("CHAT_MAX_ROOMS", "10"), ("CHAT_MAX_WAIT", "600")]);
    for n in 1..=3 {
        server.get(&format!("/r/secret/say/secret/{n}")).ok();
    }
    server.get("/kv/secret/secret/set/secret").ok();
    server.get("/r/SECRET").refused("400 ");
    let mut poll = server.connect();
    poll.begin(&Request::get("/r/secret?since=3&wait=600"));
    eventually("the poll is counted", || {
        server.metric("chat_waiters") == 1.0
    });
    eventually("the checkpoint catches up", || {
        server.metric("chat_checkpoint_lag_bytes") == 0.0
    });

    let metrics = scrape(&server);
    for (series, value) in [
        (
            r#"chat_requests_total{route="/r/{room}/say/{nick}/{text}",status="200"}"#,
            3.0,
        ),
        (
            r#"chat_request_duration_seconds_count{route="/r/{room}",status="400"}"#,
            1.0,
        ),
        (r#"chat_cap_used{cap="rooms"}"#, 1.0),
        (r#"chat_cap_limit{cap="rooms"}"#, 10.0),
        (r#"chat_cap_used{cap="notes"}"#, 1.0),
        (r#"chat_cap_limit{cap="notes"}"#, 320.0),
        (r#"chat_cap_used{cap="waiters"}"#, 1.0),
        ("chat_ready", 1.0),
    ] {
        assert_eq!(sample(&metrics, series), value, "{series}");
    }
    for (series, least) in [
        ("chat_commit_duration_seconds_count", 4.0),
        ("chat_commit_batch_entries_sum", 4.0),
        ("chat_connections", 2.0),
        ("chat_disk_free_bytes", 1.0),
        (r#"chat_cap_used{cap="room_bytes"}"#, 3.0),
    ] {
        assert!(sample(&metrics, series) >= least, "{series}");
    }
    assert!(!metrics.text().to_lowercase().contains("secret"));
}

#[test]
fn a_read_counts_as_a_cache_hit_or_as_a_miss_and_never_as_both() {
    let server = Server::start(&[]);
    let counts =
        || ["chat_cache_hits_total", "chat_cache_misses_total"].map(|name| server.metric(name));
    // The server makes a few calls of its own, so the counts are compared in hundreds.
    let read_a_hundred_notes = || {
        let before = counts();
        let mut client = server.connect();
        for number in 0..100 {
            client.get(&format!("/kv/ns/k{number}")).refused("404 ");
        }
        let after = counts();
        [0, 1].map(|index| ((after[index] - before[index]) / 100.0).round())
    };
    assert_eq!(read_a_hundred_notes(), [0.0, 1.0]);
    assert_eq!(read_a_hundred_notes(), [1.0, 0.0]);
}

#[test]
fn the_manual_lists_every_metric_and_cap() {
    let server = Server::start(&[]);
    server.get("/healthz").ok();
    let metrics = scrape(&server);
    let names = metrics.text().lines().filter_map(|line| {
        let cap = line
            .strip_prefix("chat_cap_limit{cap=\"")
            .and_then(|rest| rest.split('"').next());
        cap.or_else(|| line.strip_prefix("# TYPE ")?.split(' ').next())
    });
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        names.partition(|name| MANUAL.contains(&format!("`{name}`")));
    assert!(
        unlisted.is_empty() && listed.len() > 20,
        "docs/operations.md lacks {unlisted:?}"
    );
}

#[test]
fn readyz_fails_while_writes_cannot_be_stored() {
    let server = Server::start(&[]);
    server.get("/readyz").ok();

    // With its directory gone no ring file can be made, whoever runs the test.
    let rooms = server.root().join("rooms");
    let aside = server.root().join("aside");
    fs::rename(&rooms, &aside).unwrap();
    server.get("/r/lobby/say/alice/journaled").ok();
    eventually("the server is not ready", || {
        server.get("/readyz").status != 200
    });
    assert!(
        server
            .get("/readyz")
            .refused("503 ")
            .header("Retry-After")
            .is_some()
    );
    server.get("/healthz").ok();
    assert_eq!(server.metric("chat_ready"), 0.0);
    eventually("the failure is counted", || {
        server.metric("chat_checkpoint_failures_total") >= 1.0
    });
    assert_fails(
        run(
            &server.root(),
            &["health", "--ready"],
            &[("CHAT_LISTEN", &server.address().to_string())],
        ),
        "503",
    );

    fs::rename(&aside, &rooms).unwrap();
    eventually("the server is ready again", || {
        server.get("/readyz").status == 200
    });
    assert!(
        server
            .get("/r/lobby/say/alice/again")
            .ok()
            .text()
            .contains("journaled")
    );
}
