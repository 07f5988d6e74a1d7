//! The caps on rooms and notes: exact, and never met by evicting.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server};

#[test]
fn the_room_cap_is_exact_counts_unlisted_rooms_and_not_events_and_survives_a_crash() {
    let mut server = Server::start(&[("CHAT_MAX_ROOMS", "5"), ("CHAT_CORES", "4")]);
    server.say("p-first", "hi");
    let replies = server.race((0..24).map(|n| Request::get(&format!("/r/r{n}/say/a/hi"))));
    assert_eq!(accepted(&replies, "400 room limit reached "), 4);
    assert_eq!(server.export("events").len(), 4);

    server.kill();
    server.restart(&[]);
    server
        .get("/r/p-new/say/a/hi")
        .refused("400 room limit reached ");
    server.say("p-first", "an existing room is still open");
}

#[test]
fn a_lowered_cap_evicts_nothing() {
    let mut server = Server::start(&[]);
    for name in ["a", "b", "c"] {
        server.say(name, "old");
        server.set(&format!("ns/{name}"), "old");
    }
    server.restart(&[("CHAT_MAX_ROOMS", "1")]);
    for name in ["a", "b", "c"] {
        assert_eq!(server.say(name, "new")["seq"], 2);
        server.get(&format!("/kv/ns/{name}/set/new?if=old")).ok();
    }
    server
        .get("/r/d/say/a/hi")
        .refused("400 room limit reached ");
    server
        .get("/kv/ns/d/set/v")
        .refused("400 note limit reached ");
}

#[test]
fn a_room_refused_for_the_creation_budget_takes_no_slot() {
    let caps = [
        ("CHAT_MAX_ROOMS", "2"),
        ("CHAT_RATE_ROOMS_PER_DAY", "1"),
        ("CHAT_CLIENT_IP_HEADER", "X-Ip"),
    ];
    let server = Server::start(&caps);
    server.say("a", "hi");
    server
        .get("/r/b/say/a/hi")
        .refused("429 room-creation budget spent: ");
    server
        .send(&Request::get("/r/c/say/a/hi").header("X-Ip", "192.0.2.1"))
        .ok();
}

#[test]
fn the_namespace_cap_is_exact_even_for_a_namespace_that_spans_the_cores() {
    let mut server = Server::start(&[("CHAT_MAX_ROOMS", "3"), ("CHAT_CORES", "4")]);
    for ns in ["ns", "topic"] {
        server.set(&format!("{ns}/p-first"), "unlisted keys count");
        let replies = server.race((0..16).map(|n| Request::get(&format!("/kv/{ns}/k{n}/set/v"))));
        assert_eq!(accepted(&replies, "400 note limit reached "), 2, "{ns}");
    }
    server.kill();
    server.restart(&[("CHAT_CORES", "3")]);
    for ns in ["ns", "topic"] {
        server
            .get(&format!("/kv/{ns}/new/set/v"))
            .refused("400 note limit reached ");
        server
            .get(&format!("/kv/{ns}/new/set/v?if=x"))
            .refused("409 ");
        server.set(&format!("{ns}/p-first"), "an existing note is still open");
    }
}

#[test]
fn the_total_note_cap_is_exact_and_refusals_leak_no_slot() {
    let server = Server::start(&[
        ("CHAT_MAX_ROOMS", "1"),
        ("CHAT_MAX_NOTES_TOTAL", "6"),
        ("CHAT_CORES", "4"),
    ]);
    server.set("full/a", "v");
    server.set("full/a", "overwritten");
    server
        .get("/kv/full/b/set/v")
        .refused("400 note limit reached ");
    server.get("/kv/other/a/set/v?if=x").refused("409 ");

    let replies = server.race((0..24).map(|n| Request::get(&format!("/kv/ns{n}/a/set/v"))));
    assert_eq!(accepted(&replies, "400 note limit reached "), 5);
    assert_eq!(
        server.json("/rooms")["notes"],
        json!({"total": 6, "bytes": 16, "capacity": 6, "capacity_per_namespace": 1})
    );
}
