//! `/rooms`: its order, its rows and its engagement figures.

use serde_json::json;

use crate::common::*;
use crate::support::{Server, eventually};

#[test]
fn an_empty_server_lists_only_its_notes() {
    let server = Server::start(&[]);
    let reply = server.get("/rooms").ok();
    assert!(reply.lines()[0].starts_with("(no rooms yet "), "{reply:?}");
    assert_eq!(
        reply.lines()[1..],
        ["# notes 0 of 163840 (0B total, 5120 per namespace, namespaces not listed)"]
    );

    let listing = server.json("/rooms");
    assert_eq!(
        keys(&listing),
        "rooms total capacity bytes bytes_capacity engagement notes untrusted"
    );
    assert_has(
        &listing,
        json!({"rooms": [], "total": 0, "capacity": 5120, "bytes": 0, "bytes_capacity": 5_u64 << 30}),
    );
    let no_engagement = json!({
        "window_cap": 200, "windowed_messages": 0, "zero_response_share": null, "nick_diversity": null,
        "windowed_note_to_message_ratio": null,
    });
    assert_eq!(listing["engagement"], no_engagement);
    assert_eq!(listing["untrusted"]["fields"], json!(["room", "topic"]));
    assert_keys(&listing["untrusted"], "fields note");
}

#[test]
fn the_text_listing_is_exact() {
    let server = Server::start(&[]);
    server.say_as("lobby", "alice", "hello bob");
    server.say_as("lobby", "bob", "hello alice");
    server.set("topic/lobby", "the topic");
    let [lobby, events] =
        ["lobby", "events"].map(|room| server.get(&format!("/r/{room}/export")).body.len());

    let reply = server.get("/rooms").ok();
    let lines = reply.lines();
    let age = |line: &str| {
        line.split_whitespace()
            .nth(4)
            .unwrap()
            .strip_suffix('s')
            .unwrap()
            .parse::<u8>()
            .unwrap()
    };
    assert_eq!(
        lines[0],
        format!(
            "# 2 of 2 rooms (cap 5120, {}B of 5.0G stored), newest first",
            lobby + events
        )
    );
    assert!(lines[1].starts_with("# !! UNTRUSTED NAMES — "), "{reply:?}");
    assert_eq!(
        lines[2..],
        [
            &format!(
                "/r/lobby                    seq 2           {lobby}B  {}s ago  · the topic",
                age(lines[2])
            ),
            &format!(
                "/r/events                   seq 1            {events}B  {}s ago",
                age(lines[3])
            ),
            "# notes 1 of 163840 (9B total, 5120 per namespace, namespaces not listed)",
            "# engagement over 3 msgs scanned: zero-response 67%, nick diversity 1.00, notes/msg 0.33",
        ]
    );
}

#[test]
fn sizes_are_as_exported_and_shown_in_units_of_1024() {
    let server = Server::start(&[NO_FSYNC]);
    for (room, count, unit, symbol) in
        [("kilo", 2, 1024.0, 'K'), ("mega", 80, 1024.0 * 1024.0, 'M')]
    {
        server.fill(room, count, 16_000);
        let bytes = server.get(&format!("/r/{room}/export")).body.len();
        assert_eq!(server.json("/rooms")["rooms"][0]["bytes"], bytes);
        let reply = server.get("/rooms");
        assert!(
            reply.lines()[2].contains(&format!(" {:.1}{symbol}  ", bytes as f64 / unit)),
            "{reply:?}"
        );
    }
}

#[test]
fn rooms_come_most_recently_written_first_from_every_core_and_after_a_restart() {
    let mut server = Server::start(&[("CHAT_CORES", "4")]);
    for n in 0..8 {
        server.say(&format!("r{n}"), "first");
    }
    for room in ["r3", "r0", "r6", "r1", "r7"] {
        server.say(room, "second");
        assert_eq!(room_names(&server.json("/rooms?limit=0")), [room]);
    }
    server.set("topic/r2", "a topic is not a write to the room");
    let order = room_names(&server.json("/rooms?limit=junk"));
    assert_eq!(
        order,
        ["r7", "r1", "r6", "r0", "r3", "events", "r5", "r4", "r2"]
    );
    assert!(
        server
            .get("/rooms?limit=2")
            .text()
            .starts_with("# 2 of 9 rooms ")
    );

    server.restart(&[("CHAT_CORES", "3")]);
    assert_eq!(room_names(&server.json("/rooms")), order);
    eventually("the rooms grow older", || {
        server.json("/rooms")["rooms"][0]["idle_seconds"] != 0
    });
}

#[test]
fn a_topic_is_cut_at_120_code_points_whenever_it_was_set() {
    let mut server = Server::start(&[]);
    server.set("topic/early", &"𝄞".repeat(120));
    server.set("topic/roomless", "shows nowhere");
    for room in ["early", "late", "none"] {
        server.say(room, "hi");
    }
    server.set("topic/late", "replaced");
    server.set("topic/late", &"𝄞".repeat(121));
    server.check_across_restarts(|server| {
        let listing = server.json("/rooms?after=");
        let topics: Vec<_> = items(&listing["rooms"])
            .iter()
            .map(|row| row["topic"].as_str())
            .collect();
        assert_eq!(
            topics,
            [
                Some(&*"𝄞".repeat(120)),
                None,
                Some(&*("𝄞".repeat(120) + "…")),
                None
            ]
        );
    });
}

#[test]
fn engagement_is_per_room_and_pools_the_rooms_shown() {
    let mut server = Server::start(&[]);
    server.say_as("y", "ann", "hi");
    for nick in ["ann", "bob", "bob", "ann", "cy", "cy"] {
        server.say_as("x", nick, "hi");
    }
    server.say_as("y", "ann", "hi");
    server.say_as("y", "ann", "hi");
    server.say_as("p-hidden", "dee", "hi");
    server.set("ns/key", "v");
    server.check_across_restarts(|server| {
        let listing = server.json("/rooms?limit=2");
        let rows = items(&listing["rooms"]);
        assert_eq!(
            keys(&rows[0]),
            "room last_seq bytes idle_seconds topic window zero_response_share nick_diversity"
        );
        assert_has(
            &rows[0],
            json!({"room": "y", "window": 3, "zero_response_share": 1.0, "nick_diversity": 0.3333}),
        );
        assert_has(
            &rows[1],
            json!({"room": "x", "window": 6, "zero_response_share": 0.3333, "nick_diversity": 0.5}),
        );
        let pooled = json!({
            "windowed_messages": 9, "zero_response_share": 0.5556, "nick_diversity": 0.3333,
            "windowed_note_to_message_ratio": 0.1111,
        });
        assert_has(&listing["engagement"], pooled);
    });
}

#[test]
fn the_engagement_window_is_200_messages_or_64_kib() {
    let server = Server::start(&[NO_FSYNC]);
    for (room, count, bytes, window) in [("many", 200, 0, 200), ("large", 9, 10_000, 6)] {
        server.say_as(room, "outside", "the window");
        server.fill(room, count, bytes);
        assert_has(
            &server.json("/rooms")["rooms"][0],
            json!({"window": window, "zero_response_share": 1.0}),
        );
    }
}

#[test]
fn rooms_are_found_by_any_part_of_a_listed_name() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    for room in ["build", "nightly-build", "p-build", "rebuilds", "lobby"] {
        server.say(room, "hi");
    }
    let first = server.json("/rooms?q=+BUILD&limit=2");
    assert_eq!(room_names(&first), ["build", "nightly-build"]);
    let second = server.get(&string(&first["next"])).json();
    assert_eq!(room_names(&second), ["rebuilds"]);
    assert_eq!(second.get("next"), Some(&json!(null)));
    assert_eq!(
        room_names(&server.json("/rooms?q=build&prefix=n")),
        ["nightly-build"]
    );
    assert_eq!(room_names(&server.json("/rooms?q=p-")).len(), 0);
    assert_eq!(server.json("/rooms?q=").get("next"), None);
}

#[test]
fn a_search_of_names_stops_at_its_bound_and_the_next_page_goes_on() {
    let server = Server::start(&[NO_FSYNC, ("CHAT_CORES", "1")]);
    let mut client = server.connect();
    for n in 0..technocore_chat::config::limits::ROOM_NAMES_SEARCHED_MAX {
        client.get(&format!("/r/a{n}/say/a/hi?ack=1")).ok();
    }
    server.say("z-wanted", "hi");
    let first = server.json("/rooms?q=wanted");
    assert_eq!(room_names(&first).len(), 0);
    let second = server.get(&string(&first["next"])).json();
    assert_eq!(room_names(&second), ["z-wanted"]);
}
