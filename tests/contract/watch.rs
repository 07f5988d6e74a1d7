//! `/watch`: many rooms, on many cores, in one request.

use std::net::Shutdown;

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Client, Request, Server, eventually};

/// `r0` to `r<count - 1>` at `cursor`. With 32 of them, each of a few cores all but surely owns one.
fn rooms(count: usize, cursor: u64) -> String {
    (0..count)
        .map(|n| format!("r{n}:{cursor}"))
        .collect::<Vec<_>>()
        .join(",")
}

fn watch_all(wait: &str) -> Request {
    Request::get(&format!(
        "/watch?r={}&wait={wait}&format=json",
        rooms(32, 0)
    ))
}

#[test]
fn the_text_view_is_exact() {
    let server = Server::start(&[]);
    server.fill("lobby", 3, 0);
    server.say("jobs", "old");
    let ts = string(&server.say("jobs", "task 4 is done")["ts"]);
    assert_eq!(
        server.get("/watch?r=jobs:1,lobby").text(),
        format!(
            "# watch  rooms 2  messages 1\n{BANNER}\n\n/r/jobs [2] {ts} <~alice> task 4 is done\n\n\
             next: /watch?r=jobs:2,lobby:3\n"
        )
    );
}

#[test]
fn each_room_is_read_as_with_after_in_the_order_asked() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    for room in ["z", "p-a", "m"] {
        server.fill(room, 5, 0);
    }
    let watched = server.json("/watch?r=z%3A1%2Cghost:7,p-a:4,m:99999999999999999999999&limit=2");
    let singly = ["z?after=1", "ghost?after=7", "p-a?after=4", "m?after=9"]
        .map(|read| server.json(&format!("/r/{read}&limit=2")));
    assert_eq!(
        watched,
        json!({"rooms": singly, "next": "/watch?r=z:3,ghost:0,p-a:5,m:5"})
    );
}

#[test]
fn a_watch_takes_1_to_32_distinct_rooms() {
    let server = Server::start(&[]);
    for list in ["", "a,a", "a:1,b,a:2", ":1", "A:1", &rooms(33, 0)] {
        server
            .get(&format!("/watch?r={list}"))
            .refused("400 bad r: ");
    }
    server.get("/watch").refused("400 bad r: ");
    assert_eq!(
        room_names(&server.json(&format!("/watch?r={}", rooms(32, 0)))).len(),
        32
    );
}

#[test]
fn a_write_to_any_room_ends_the_wait_and_a_room_with_no_cursor_starts_at_its_head() {
    let server = Server::start(&[ENDLESS_WAITS, ("CHAT_CORES", "4")]);
    let names = ["a", "b", "c", "d", "e", "f"];
    server.fill("a", 2, 0);
    for woken in names {
        let mut watcher = server.hold(&Request::get(&format!(
            "/watch?r={}&wait=600&format=json",
            names.join(",")
        )));
        eventually("every room is watched", || {
            server.metric("chat_room_waiters") >= 6.0
        });
        let posted = server.say(woken, "wake");
        for view in items(&watcher.reply().json()["rooms"]) {
            assert_eq!(
                view["messages"],
                if view["room"] == woken {
                    json!([posted])
                } else {
                    json!([])
                }
            );
        }
        server.await_no_waiters();
    }
}

#[test]
fn no_room_is_starved_within_the_mebibyte_of_a_reply() {
    let server = Server::start(&[NO_FSYNC]);
    for n in 0..32 {
        server.fill(&format!("r{n}"), if n < 2 { 70 } else { 3 }, 16_000);
    }
    let reply = server.get(&format!("/watch?r={}&limit=200&format=json", rooms(32, 0)));
    assert!(reply.body.len() < 1_150_000, "{} bytes", reply.body.len());
    let watched = reply.json();
    for view in items(&watched["rooms"]) {
        assert!(
            view["count"] != 0 && seqs(view) == span(1..=number(&view["last_seq"])),
            "{}",
            view["room"]
        );
    }
}

#[test]
fn a_watch_takes_one_waiter_slot_and_shares_the_cap_with_polls() {
    let server = Server::start(&[ENDLESS_WAITS, ("CHAT_MAX_WAITERS_PER_IP", "2")]);
    let _held = [
        server.hold(&watch_all("600")),
        server.hold(&Request::get("/r/a?after=0&wait=600")),
    ];
    assert_eq!(server.metric("chat_waiters"), 2.0);
    assert_eq!(server.send(&watch_all("600")).json()["wait_held"], false);
    assert!(
        server
            .get("/watch?r=a,b&wait=600")
            .line("# wait: not held — ")
            .is_some()
    );
}

#[test]
fn a_watch_leaves_no_waiter_on_any_core_however_it_ends() {
    let server = Server::start(&[
        ENDLESS_WAITS,
        ("CHAT_CORES", "4"),
        ("CHAT_MAX_WAITERS_PER_IP", "1"),
    ]);
    let held = || {
        let watcher = server.hold(&watch_all("600"));
        eventually("it waits on several cores", || {
            server.metric("chat_room_waiters") > 1.0
        });
        watcher
    };
    let hang_ups: [fn(Client); 2] = [drop, Client::reset];
    for hang_up in hang_ups {
        hang_up(held());
        server.await_no_waiters();

        // This time it leaves while its registrations are still on their way to the other cores.
        for _ in 0..50 {
            let mut watcher = server.connect();
            watcher.begin(&watch_all("600"));
            hang_up(watcher);
        }
        eventually("the connections are gone", || {
            server.metric("chat_connections") == 1.0
        });
        server.await_no_waiters();
    }

    // From here on the connections stay open, so a close cannot be what cleans up.
    let half_closed = held();
    half_closed.stream().shutdown(Shutdown::Write).unwrap();
    server.await_no_waiters();

    let mut client = server.connect();
    assert_eq!(client.send(&watch_all("0.05")).json()["wait_held"], true);
    server.await_no_waiters();

    let mut woken = held();
    assert_eq!(client.send(&watch_all("600")).json()["wait_held"], false);
    server.race((0..8).map(|n| Request::get(&format!("/r/r{n}/say/a/wake"))));
    woken.reply().ok();
    server.await_no_waiters();

    // Some rooms have news at once, and the rest must not be left waiting.
    client.send(&watch_all("600")).ok();
    server.await_no_waiters();
}
