//! `admin find --remove` and `--ban`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};
use technocore_chat::config::limits::REMOVED_SEQS_MAX;

use crate::bans::{behind_a_proxy, get_as};
use crate::erasure::{SECRET, assert_on_no_disk, check_erasure, messages};
use crate::support::{Request, Server};
use crate::{admin, printed, rows};

const REMOVE: &[&str] = &["admin", "find", "--text", SECRET, "--remove"];

fn seqs(messages: &[Value]) -> Vec<u64> {
    messages
        .iter()
        .map(|message| message["seq"].as_u64().unwrap())
        .collect()
}

#[track_caller]
fn page(server: &Server, room: &str, query: &str) -> Vec<u64> {
    let view = server
        .get(&format!("/r/{room}?format=json&{query}"))
        .ok()
        .json();
    seqs(view["messages"].as_array().unwrap())
}

#[test]
fn removed_messages_leave_holes_and_their_bytes_leave_the_disk() {
    let write = |server: &Server| {
        for (n, text) in [SECRET, "two", SECRET, "four", SECRET].iter().enumerate() {
            server.get(&format!("/r/lobby/say/eve/{text}-{n}")).ok();
        }
        for room in ["p-all", "p-pinned"] {
            server.get(&format!("/r/{room}/say/eve/{SECRET}")).ok();
        }
        printed(admin(server, "pin r/p-pinned"));
        server.get(&format!("/kv/ads/a/set/{SECRET}")).ok();
        server.get("/kv/ads/b/set/kept").ok();
    };
    check_erasure(write, REMOVE, |server| {
        assert_eq!(seqs(&messages(server, "lobby")), [2, 4]);
        assert_eq!(page(server, "lobby", ""), [2, 4]);
        assert_eq!(page(server, "lobby", "after=2"), [4]);
        assert_eq!(page(server, "lobby", "before=4"), [2]);
        for (room, query) in [
            ("lobby", "since=4"),
            ("p-all", ""),
            ("p-pinned", ""),
            ("p-pinned", "q=a"),
        ] {
            assert!(page(server, room, query).is_empty());
        }
        assert!(messages(server, "p-pinned").is_empty());
        // A hole is not a message that the reader has yet to fetch.
        for query in ["", "since=2", "after=2"] {
            let view = server.get(&format!("/r/lobby?{query}")).ok();
            for word in ["removed", "# skipped", "# more"] {
                assert!(!view.text().contains(word), "{}", view.text());
            }
        }
        // An emptied room gives up its place under the cap, unless it is pinned.
        let rooms: Vec<_> = rows(server, "rooms")
            .iter()
            .map(|row| row["room"].clone())
            .collect();
        assert_eq!(rooms, ["events", "lobby", "p-pinned"]);
        assert_eq!(server.get("/kv/ads").ok().lines().len(), 1);
    });

    let mut server = Server::start(&[]);
    write(&server);
    printed(server.run(REMOVE));
    server.stop();
    printed(server.run(&["verify"]));
    server.restart(&[]);
    for (room, seq) in [("lobby", 6), ("p-all", 2), ("p-pinned", 2)] {
        let receipt = server.get(&format!("/r/{room}/say/alice/next?format=json"));
        assert_eq!(receipt.ok().json()["posted"]["seq"], seq);
        assert_eq!(page(&server, room, "").last(), Some(&seq));
    }
    server.stop();
    printed(server.run(&["verify"]));
}

#[test]
fn a_follower_whose_cursor_is_before_removed_messages_waits_for_the_next() {
    let server = Server::start(&[]);
    for text in ["first", SECRET] {
        server.get(&format!("/r/lobby/say/eve/{text}")).ok();
    }
    printed(server.run(REMOVE));
    let mut follower = server.connect();
    follower.begin(&Request::get("/r/lobby?since=1&wait=10&format=json"));
    crate::support::eventually("the poll is held", || server.metric("chat_waiters") == 1.0);
    server.get("/r/lobby/say/alice/next").ok();
    assert_eq!(
        seqs(follower.reply().json()["messages"].as_array().unwrap()),
        [3]
    );
}

#[test]
fn a_large_removal_loses_none_of_the_writes_that_race_it() {
    let server = Server::start(&[("CHAT_FSYNC", "0"), ("CHAT_DUPE_FILTER_SECONDS", "0")]);
    let rooms = 8;
    let mut client = server.connect();
    // The first room needs several entries, and the others hold nothing but the flood until the race.
    for n in 0..2 * REMOVED_SEQS_MAX + rooms {
        let room = n.saturating_sub(2 * REMOVED_SEQS_MAX);
        client
            .get(&format!("/r/p-{room}/say/eve/{SECRET}?ack=1"))
            .ok();
    }
    client.get("/r/p-0/say/bob/0").ok();
    let is_done = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut written = 1;
            while written < 20_000 && !is_done.load(Relaxed) {
                client
                    .get(&format!("/r/p-{}/say/bob/{written}?ack=1", written % rooms))
                    .ok();
                written += 1;
            }
            written
        });
        let output = server.run(REMOVE);
        is_done.store(true, Relaxed);
        assert!(printed(output).ends_with("removed 520 messages in 8 rooms, and 0 notes\n"));
        writer.join().unwrap()
    });
    assert_on_no_disk(&server, SECRET);
    for room in 0..rooms {
        let kept = messages(&server, &format!("p-{room}"));
        let texts: Vec<_> = kept.iter().map(|message| message["text"].clone()).collect();
        let expected = (room..written).step_by(rooms).map(|n| json!(n.to_string()));
        assert_eq!(texts, expected.collect::<Vec<_>>());
    }
}

#[test]
fn ban_stops_whoever_wrote_the_matches_and_nobody_else() {
    let mut server = behind_a_proxy();
    let added = printed(admin(&server, "token add rogue"));
    let token = added.split_whitespace().last().unwrap();
    let with_token = format!("/t/{token}/r/lobby/say/eve/spam");
    for (address, write) in [
        ("192.0.2.1", "/r/lobby/say/eve/spam"),
        ("192.0.2.2", "/r/lobby/say/eve/spam"),
        ("2001:db8::1", "/kv/ads/a/set/spam"),
        ("2001:db8::2", "/kv/ads/b/set/spam"),
        ("198.51.100.1", &with_token),
        ("198.51.100.1", "/r/lobby/say/alice/hello"),
    ] {
        get_as(&server, address, write).ok();
    }
    printed(admin(&server, "ban 192.0.2.2"));
    assert_eq!(rows(&server, "find --text spam --ban --for 1h").len(), 5);
    assert_eq!(messages(&server, "lobby").len(), 4, "a ban removes nothing");

    server.kill();
    server.restart(&[]);
    let bans = rows(&server, "bans");
    let bans: Vec<_> = bans
        .iter()
        .map(|ban| (ban["target"].as_str().unwrap(), ban["until"].is_null()))
        .collect();
    assert_eq!(
        bans,
        [
            ("192.0.2.1/32", false),
            ("192.0.2.2/32", true),
            ("2001:db8::/64", false),
            ("token:rogue", false)
        ]
    );
    get_as(&server, "192.0.2.1", "/r/lobby/say/eve/more").refused("403 banned");
    get_as(&server, "198.51.100.1", &with_token).refused("403 banned");
    get_as(&server, "198.51.100.1", "/r/lobby/say/alice/again").ok();
}
