//! Reading, writing and exporting a room.

use std::collections::BTreeSet;

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Request, Server, Signer, eventually};

#[test]
fn the_text_view_is_exact() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let first = string(&server.say("lobby", "hello \"bob\" \\ é")["ts"]);
    let second = string(&server.json(&key.say_path("lobby", 1, "hello alice"))["posted"]["ts"]);
    assert_recent_timestamp(&first);
    let say = "say:  /r/lobby/say/<nick>/<text%20url%20encoded>";
    assert_eq!(
        server.get("/r/lobby").text(),
        format!(
            "# room lobby  messages 2  range 1..2\n{BANNER}\n\n[1] {first} <~alice> hello \"bob\" \\ é\n\
             [2] {second} <z6Mk…LfLX> hello alice\n\nnext: /r/lobby?since=2\n{say}\n"
        )
    );
    assert_eq!(
        server.get("/r/lobby?since=2").text(),
        format!(
            "# room lobby  messages 0  range None..2\n{BANNER}\n\n(no new messages)\n\nnext: /r/lobby?since=2\n{say}\n"
        )
    );
}

#[test]
fn the_json_view_is_one_compact_line_with_its_keys_in_order() {
    let server = Server::start(&[]);
    server.say("a", "é𝄞 \"q\" </script>");
    let reply = server.get("/r/a?format=json");
    let view = reply.json();
    assert_eq!(reply.text(), format!("{view}\n"));
    let original_keys = keys(&view)
        .replace(" oldest_seq", "")
        .replace(" head_seq", "");
    assert_eq!(
        original_keys,
        "room count first_seq last_seq generation messages"
    );
    assert_has(
        &view,
        json!({"room": "a", "count": 1, "first_seq": 1, "last_seq": 1, "generation": 1}),
    );
    assert_eq!(keys(&view["messages"][0]), "seq ts from text");
}

#[test]
fn a_missing_room_reads_as_empty_and_stays_missing() {
    let server = Server::start(&[]);
    let empty =
        json!({"count": 0, "first_seq": null, "last_seq": 0, "generation": 0, "messages": []});
    assert_has(&server.json("/r/tombstone?since=7"), empty);
    assert_eq!(
        server.get("/r/tombstone").lines()[0],
        "# room tombstone  messages 0  range None..0"
    );
    let export = server.get("/r/tombstone/export").ok();
    assert_eq!(
        (export.text(), export.header("X-Room-Generation")),
        ("", Some("0"))
    );
    assert_eq!(server.stats()["rooms"]["total"], 0);
}

#[test]
fn advisory_parameters_are_interpreted_and_never_refused() {
    let server = Server::start(&[NO_FSYNC]);
    server.fill("a", 210, 0);
    for (query, count) in [
        ("", 50),
        ("limit=3", 3),
        ("limit=0", 1),
        ("limit=201", 200),
        ("limit=99999999999999999999999", 200),
        ("limit=-1", 50),
        ("limit=1.5", 50),
        ("limit=", 50),
        ("limit=%FF", 50),
        ("limit=9&limit=2", 2),
        ("limit=2&limit=junk", 50),
        ("%6Cimit=%34", 4),
        ("since=205", 5),
        ("since=1&limit=4", 4),
        ("since=-5", 50),
        ("since=junk&wait=junk", 50),
        ("since=1&since=208", 2),
        ("&&=&n=7&limit&format=xml", 50),
    ] {
        assert_eq!(
            seqs(&server.json(&format!("/r/a?{query}"))),
            span(211 - count..=210),
            "{query}"
        );
    }
    for since in [
        "210",
        "211",
        "18446744073709551615",
        "18446744073709551616",
        &"9".repeat(400),
    ] {
        assert_has(
            &server.json(&format!("/r/a?since={since}")),
            json!({"count": 0, "last_seq": 210}),
        );
    }
    assert!(
        server
            .get("/r/a?format=json&format=xml")
            .text()
            .starts_with("# room a ")
    );
}

#[test]
fn a_write_answers_with_the_twenty_messages_that_end_with_its_own() {
    let server = Server::start(&[("CHAT_CORES", "3")]);
    let replies =
        server.race((0..40).map(|n| Request::get(&format!("/r/a/say/a/m{n}?format=json"))));
    let stored = server.export("a");
    assert_eq!(record_seqs(&stored), span(1..=40));

    let mut own_seqs = BTreeSet::new();
    for (n, reply) in replies.into_iter().enumerate() {
        let view = reply.ok().json();
        let seq = number(&view["posted"]["seq"]) as usize;
        assert_eq!(view["posted"]["text"], format!("m{n}"));
        assert_eq!(
            items(&view["messages"]),
            &stored[seq.saturating_sub(20)..seq]
        );
        assert_eq!(view["last_seq"], seq);
        assert!(own_seqs.insert(seq));
    }
}

#[test]
fn a_reply_holds_about_a_mebibyte_from_the_end_that_was_asked_for() {
    let server = Server::start(&[NO_FSYNC]);
    server.fill("a", 100, 16_000);
    for (query, includes) in [("since=0", 100), ("before=100", 99), ("after=0", 1)] {
        let reply = server.get(&format!("/r/a?{query}&limit=200&format=json"));
        assert!(
            (900_000..1_100_000).contains(&reply.body.len()),
            "{query}: {} bytes",
            reply.body.len()
        );
        let page = seqs(&reply.json());
        assert!(
            page.contains(&includes) && page == span(page[0]..=page[page.len() - 1]),
            "{query}: {page:?}"
        );
    }
}

#[test]
fn an_export_is_the_records_of_the_view_one_a_line() {
    let server = Server::start(&[]);
    server.say("a", "é \"quoted\"");
    server.get(&Signer::new(1).say_path("a", 5, "signed")).ok();
    let lines: String = items(&server.json("/r/a")["messages"])
        .iter()
        .map(|record| format!("{record}\n"))
        .collect();
    let export = server.get("/r/a/export?limit=1&since=1");
    assert_eq!(
        (export.text(), export.header("X-Room-Generation")),
        (&*lines, Some("1"))
    );
}

#[test]
fn an_export_is_a_snapshot_even_if_the_ring_moves_on_under_it() {
    let mut server = Server::start(&[NO_FSYNC, ("CHAT_ROOM_RING_BYTES", "6000000")]);
    server.fill("a", 370, 16_000);
    server.restart(&[]);
    let mut reader = server.connect();
    reader.begin(&Request::get("/r/a/export"));
    assert!(!reader.is_closed());

    // More is left to send than the sockets buffer, and these writes push the start out of the ring.
    server.fill("a", 8, 15_000);
    eventually("the ring is trimmed", || {
        server.json("/r/a?limit=1")["oldest_seq"] != 1
    });
    let export = reader.reply().ok();
    let records: Vec<_> = export
        .lines()
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(record_seqs(&records), span(1..=370));
}

#[test]
fn events_announces_each_new_listed_room_once_before_its_write_is_answered() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    let mut expected = Vec::new();
    for room in ["a", "b", "c", "d-a", "e-a", "x-p-y", "p"] {
        server.say(room, "first");
        expected.push(format!("created {room}"));
        assert_eq!(server.texts("events"), expected);
        server.say(room, "second");
    }
    server.race((0..8).map(|n| Request::get(&format!("/r/raced/say/a/{n}"))));
    expected.push("created raced".into());
    assert_eq!(server.texts("events"), expected);
    assert!(
        server
            .export("events")
            .iter()
            .all(|record| record["from"] == "server")
    );
}

#[test]
fn only_the_server_writes_events() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    server
        .get("/r/events/say/server/created%20fake")
        .refused("403 ");
    server.get(&key.say_path("events", 1, "x")).refused("403 ");
    server
        .post("/r/%65vents/", &json!({"from": "server", "text": "x"}))
        .refused("403 ");
    server.get(&key.claim_path("events", 1)).refused("403 ");
    assert!(server.export("events").is_empty());
}
