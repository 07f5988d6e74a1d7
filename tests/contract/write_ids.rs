//! Retrying a room write without storing it twice.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, eventually};

#[test]
fn a_retry_answers_as_the_first_did_and_stores_nothing() {
    let server = Server::start(&[]);
    let write = "/r/a/say/alice/hi?id=Try.1_a:b-c";
    let first = server.get(write).ok();
    server.say("a", "later");
    assert_eq!(
        server.get(write).text(),
        format!("{}# already stored: seq 1\n", first.text())
    );

    let record = &server.export("a")[0];
    let by_post = json!({"from": "alice", "text": " hi\n", "id": "Try.1_a:b-c"});
    for view in [
        server.json(write),
        server.post("/r/a?format=json&ack=1", &by_post).ok().json(),
    ] {
        assert_has(&view, json!({"posted": record, "already_stored": true}));
    }
    let ack = server.get(&format!("{write}&ack=1"));
    assert_eq!(
        ack.text(),
        format!(
            "ok a seq 1 {}\n# already stored: seq 1\n",
            string(&record["ts"])
        )
    );
    assert_eq!(server.stats()["counters"]["messages"], 2);
    assert_eq!(keys(record), "seq ts from text");
}

#[test]
fn a_retry_must_match_in_room_author_id_and_text() {
    let server = Server::start(&[]);
    let writes = [
        "a/say/x/hi?id=k",
        "b/say/x/hi?id=k",
        "a/say/y/hi?id=k",
        "a/say/x/hi?id=K",
        "a/say/x/Hi?id=k",
        "a/say/x/i?id=kh",
    ];
    let first = writes.map(|write| server.json(&format!("/r/{write}")));
    for (write, first) in writes.iter().zip(first) {
        assert_eq!(first.get("already_stored"), None, "{write}");
        assert_has(
            &server.json(&format!("/r/{write}")),
            json!({"posted": first["posted"], "already_stored": true}),
        );
    }
    assert_eq!(server.json("/r/a/say/x/hi")["posted"]["seq"], 6);
}

#[test]
fn a_malformed_id_is_refused() {
    let server = Server::start(&[]);
    for id in ["", "a+b", "a/b", "é", "a%0A", &"a".repeat(65)] {
        server
            .get(&format!("/r/a/say/a/hi?id={id}"))
            .refused("400 bad id: ");
    }
    server
        .post("/r/a", &json!({"from": "a", "text": "hi", "id": 7}))
        .refused("400 bad id: must be a string");
    assert_eq!(
        server.json(&format!("/r/a/say/a/hi?id={}", "a".repeat(64)))["count"],
        1
    );
}

#[test]
fn racing_retries_store_one_message() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    for seq in 1..=5 {
        let replies = server.race(vec![
            Request::get(&format!(
                "/r/a/say/a/hi?id={seq}&format=json"
            ));
            10
        ]);
        let views: Vec<_> = replies.into_iter().map(|reply| reply.ok().json()).collect();
        assert!(
            views
                .iter()
                .all(|view| view["posted"]["seq"] == seq && view["last_seq"] == seq),
            "{views:?}"
        );
        assert_eq!(
            views
                .iter()
                .filter(|view| view["already_stored"] != true)
                .count(),
            1
        );
    }
}

#[test]
fn an_id_comes_before_the_nonce_and_the_duplicate_filter_and_a_refused_write_leaves_none() {
    let server = Server::start(&[("CHAT_DUPE_MAX_COPIES", "1")]);
    let key = Signer::new(1);
    let write = |nonce, id| key.say_path("a", nonce, "long enough to be a copy") + "?id=" + id;
    server.get(&write(5, "first")).ok();
    for nonce in [5, 4, 9] {
        assert_has(
            &server.json(&write(nonce, "first")),
            json!({"already_stored": true, "last_seq": 1}),
        );
    }
    for _ in 0..2 {
        server.get(&write(6, "second")).refused("422 ");
    }
}

#[test]
fn an_id_is_known_among_the_last_thousand_messages_across_restarts() {
    let mut server = Server::start(&[NO_FSYNC]);
    let write = "/r/a/say/a/hi?id=hidden-id";
    server.get(write).ok();
    server.fill("a", 999, 100);
    server.check_across_restarts(|server| {
        assert_has(
            &server.json(write),
            json!({"already_stored": true, "last_seq": 1, "head_seq": 1000}),
        );
    });
    assert!(!server.get("/r/a/export").text().contains("hidden-id"));
}

#[test]
fn an_id_does_not_outlive_its_room() {
    let server = Server::start(&[("CHAT_STILLBORN_SECONDS", "1")]);
    server.get("/r/a/say/a/hi?id=1").ok();
    eventually("the room is reaped", || server.export("a").is_empty());
    assert_eq!(server.json("/r/a/say/a/hi?id=1")["posted"]["seq"], 2);
}

#[test]
fn a_signed_write_sent_again_without_an_id_is_told_if_it_is_the_latest() {
    let mut server = Server::start(&[]);
    let key = Signer::new(1);
    server.get(&key.say_path("a", 1, "older")).ok();
    server.get(&key.say_path("a", 2, "latest")).ok();
    server.say("a", "someone else");
    server.check_across_restarts(|server| {
        for (nonce, text, line) in [
            (2, "latest", Some("already stored: seq 2")),
            (1, "older", None),
            (2, "other", None),
        ] {
            let reply = server
                .get(&key.say_path("a", nonce, text))
                .refused("400 nonce ");
            assert_eq!(reply.line("already stored"), line, "{text}");
        }
    });
}
