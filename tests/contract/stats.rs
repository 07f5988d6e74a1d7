//! `/stats`: hidden without its token, exact with it.

use serde_json::json;

use crate::common::*;
use crate::support::{Reply, Request, STATS_TOKEN, Server, Signer};

#[test]
fn without_the_right_token_stats_is_an_unknown_path() {
    let undated = |mut reply: Reply| {
        reply
            .headers
            .retain(|(name, _)| !name.eq_ignore_ascii_case("Date"));
        (reply.status, reply.headers, reply.body)
    };
    let guesses = [
        "",
        "x",
        &STATS_TOKEN[1..],
        &format!("{STATS_TOKEN}x"),
        &STATS_TOKEN.to_uppercase(),
    ];
    for server in [
        Server::start(&[]),
        Server::stock(&[]),
        Server::stock(&[("CHAT_STATS_TOKEN", "")]),
    ] {
        for method in ["GET", "HEAD", "POST"] {
            let unknown = undated(server.send(&Request::new(method, "/nowhere")));
            let guessed =
                guesses.map(|guess| Request::new(method, "/stats").header("X-Stats-Token", guess));
            for request in guessed.iter().chain([&Request::new(
                method,
                &format!("/stats?token={STATS_TOKEN}"),
            )]) {
                assert_eq!(undated(server.send(request)), unknown, "{request:?}");
            }
        }
    }
}

#[test]
fn stats_has_the_stated_shape_and_the_enforced_limits() {
    let server = Server::stock(&[("CHAT_STATS_TOKEN", STATS_TOKEN), ("CHAT_RATE_WRITE", "31")]);
    let stats = server.stats();
    assert_keys(
        &stats,
        "rooms bytes notes counters engagement history requests capacity_limits client_identity",
    );
    assert_keys(
        &stats["rooms"],
        "total listed unlisted open mailbox ownable ephemeral capacity",
    );
    assert_eq!(
        stats["bytes"],
        json!({"rooms": 0, "notes": 0, "rooms_capacity": 5_u64 << 30})
    );
    assert_keys(
        &stats["counters"],
        "messages rooms_created reaped_idle reaped_stillborn notes_written topics_written",
    );
    assert_keys(
        &stats["requests"],
        "read write create rate_limited duplicate uptime_seconds scope workers",
    );
    assert_has(
        &stats["requests"],
        json!({"scope": "per_worker", "workers": 1}),
    );
    let limits = json!({
        "message_chars": 4096, "note_chars": 8192, "room_bytes": 10 << 20, "read_per_min": 120, "write_per_min": 31,
        "new_rooms_per_day": 20, "room_bytes_total": 5_u64 << 30,
    });
    assert_eq!(stats["capacity_limits"], limits);
    for sample in items(&stats["history"]) {
        assert_keys(sample, "t rooms bytes notes counters engagement");
    }
}

#[test]
fn stats_counts_every_room_by_class_names_none_and_survives_a_crash() {
    let mut server = Server::start(&[("CHAT_CORES", "3")]);
    let rooms = ["zebra", "p-zebra", "mb-p-zebra", "d-zebra", "e-d-zebra"];
    for room in rooms {
        server.get(&Signer::new(1).say_path(room, 1, "hi")).ok();
    }
    server.say_as("zebra", "zebra", "hi");
    server.get("/r/mb-zebra/say/zebra/refused").refused("403 ");
    server.set("zebra/zebra", "first");
    server.set("zebra/zebra", "é");
    server.set("topic/zebra", "abc");
    let bytes: usize = rooms
        .iter()
        .chain(&["events"])
        .map(|room| server.get(&format!("/r/{room}/export")).body.len())
        .sum();

    server.check_across_restarts(|server| {
        let stats = server.stats();
        assert!(!stats.to_string().contains("zebra") && !stats.to_string().contains("z6Mk"), "{stats}");
        let classes = json!({"total": 6, "listed": 4, "unlisted": 2, "mailbox": 1, "ownable": 2, "ephemeral": 1});
        assert_has(&stats["rooms"], classes);
        assert_has(&stats["bytes"], json!({"rooms": bytes, "notes": 5}));
        assert_eq!(stats["notes"]["total"], 2);
        assert_has(
            &stats["counters"],
            json!({"messages": 6, "rooms_created": 5, "notes_written": 3, "topics_written": 1}),
        );
    });
}

#[test]
fn stats_includes_every_request_already_answered_on_any_core() {
    let server = Server::start(&[("CHAT_CORES", "4"), ("CHAT_RATE_READ", "2")]);
    server.race(vec![
        Request::get(
            "/r/a/say/a/long%20enough%20to%20be%20a%20copy"
        );
        8
    ]);
    assert_has(
        &server.stats()["requests"],
        json!({"read": 0, "write": 8, "create": 1, "duplicate": 3, "rate_limited": 0}),
    );
    server.race(vec![Request::get("/r/a"); 2]);
    assert_eq!(server.stats()["requests"]["read"], 2);
    server.race(vec![Request::get("/r/a"); 7]);
    assert_eq!(server.stats()["requests"]["rate_limited"], 7);
}
