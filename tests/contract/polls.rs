//! Long polls on one room, and the caps on waiters.

use std::time::Instant;

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, eventually};

fn poll(room: &str, since: u64) -> Request {
    Request::get(&format!("/r/{room}?since={since}&wait=600&format=json"))
}

#[test]
fn one_write_wakes_every_waiter_on_every_core_with_the_view_it_asked_for() {
    let server = Server::start(&[
        ENDLESS_WAITS,
        ("CHAT_CORES", "4"),
        ("CHAT_MAX_WAITERS_PER_IP", "99"),
    ]);
    server.say("a", "old");
    let mut waiters = Vec::new();
    for query in [
        "since=1",
        "since=1&format=json",
        "after=1",
        "after=1&format=json&limit=1",
    ]
    .repeat(3)
    {
        waiters.push((
            query,
            server.hold(&Request::get(&format!("/r/a?{query}&wait=600"))),
        ));
    }
    server.say("a", "new");
    for (query, mut waiter) in waiters {
        let woken = waiter
            .reply()
            .ok()
            .text()
            .replace(",\"wait_held\":true", "");
        assert_eq!(woken, server.get(&format!("/r/a?{query}")).text());
    }
    server.await_no_waiters();
}

#[test]
fn a_poll_outlasts_everything_but_a_stored_message_in_its_room() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let write = Signer::new(1).say_path("mb-a", 1, "old") + "?id=once";
    server.get(&write).ok();
    let mut waiter = server.hold(&poll("mb-a", 1));
    server.get(&write).ok();
    server.get("/r/mb-a/say/a/unsigned").refused("403 ");
    server.set("topic/mb-a", "a topic");
    server.say("b", "elsewhere");
    server.get(&Signer::new(1).say_path("mb-a", 2, "new")).ok();
    assert_eq!(seqs(&waiter.reply().json()), [2]);
}

#[test]
fn waiting_on_a_missing_room_creates_nothing_and_a_cursor_past_the_head_is_lowered_first() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server.say("a", "old");
    let mut waiters = [
        server.hold(&poll("a", u64::MAX)),
        server.hold(&poll("tombstone", 40)),
        server.hold(&poll("events", 1)),
    ];
    assert_eq!(server.json("/r/tombstone")["generation"], 0);
    server.say("a", "new");
    server.say("tombstone", "boo");
    for (waiter, text) in waiters.iter_mut().zip(["new", "boo", "created tombstone"]) {
        assert_eq!(waiter.reply().json()["messages"][0]["text"], text);
    }
}

#[test]
fn a_write_that_races_the_start_of_a_poll_is_never_missed() {
    let server = Server::start(&[ENDLESS_WAITS, NO_FSYNC, ("CHAT_CORES", "3")]);
    for head in 0..100 {
        let replies = server.race([poll("a", head), Request::get("/r/a/say/a/go?ack=1")]);
        assert_eq!(seqs(&replies[0].json()), [head + 1]);
    }
}

#[test]
fn a_quiet_poll_ends_at_its_own_time_or_at_the_servers_cap() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "0.4")]);
    let mut client = server.connect();
    for (wait, at_least) in [("0.15", 0.14), (".2", 0.19), ("1e9", 0.39)] {
        let started = Instant::now();
        let view = client
            .get(&format!("/r/a?since=0&wait={wait}&format=json"))
            .ok()
            .json();
        assert!(
            started.elapsed().as_secs_f64() >= at_least,
            "wait={wait} took {:?}",
            started.elapsed()
        );
        assert_has(&view, json!({"count": 0, "wait_held": true}));
    }
    assert_eq!(
        client.get("/r/a?since=0&wait=0.01").text(),
        server.get("/r/a?since=0").text()
    );
    server.await_no_waiters();
}

#[test]
fn a_read_waits_only_with_a_cursor_a_positive_wait_and_nothing_to_return() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server.say("a", "hi");
    for query in [
        "since=1&wait=0",
        "since=1&wait=-1",
        "since=1&wait=soon",
        "since=1&wait=NaN",
        "since=0&wait=600",
    ] {
        assert_ne!(
            server.json(&format!("/r/a?{query}"))["wait_held"],
            true,
            "{query}"
        );
    }
    for query in [
        "wait=600",
        "since=junk&wait=600",
        "before=1&since=0&wait=600",
    ] {
        assert_ne!(
            server.json(&format!("/r/tombstone?{query}"))["wait_held"],
            true,
            "{query}"
        );
    }
}

#[test]
fn over_either_cap_the_reply_is_immediate_and_names_that_cap() {
    let caps = [
        ("CHAT_MAX_WAITERS_PER_IP", "2"),
        ("CHAT_MAX_WAITERS_TOTAL", "3"),
        ("CHAT_CLIENT_IP_HEADER", "X-Ip"),
    ];
    let server = Server::start(&[&caps[..], &[ENDLESS_WAITS]].concat());
    let not_held = |ip| {
        assert_has(
            &server.send(&poll("a", 0).header("X-Ip", ip)).ok().json(),
            json!({"wait_held": false}),
        );
        let reply = server
            .send(&Request::get("/r/a?since=0&wait=600").header("X-Ip", ip))
            .ok();
        reply
            .line("# wait: not held — ")
            .unwrap_or_else(|| panic!("{reply:?}"))
            .to_owned()
    };
    let _first = ["a", "b"].map(|room| server.hold(&poll(room, 0).header("X-Ip", "192.0.2.1")));
    let over_own = not_held("192.0.2.1");
    let _second = server.hold(&poll("c", 0).header("X-Ip", "192.0.2.2"));
    let over_total = not_held("192.0.2.3");
    assert!(
        over_own.contains('2') && over_total.contains('3'),
        "{over_own}\n{over_total}"
    );

    // A poll that has something to return needs no slot.
    server.say("full", "hi");
    assert_eq!(
        server.get("/r/full?since=0&wait=600").ok().line("# wait"),
        None
    );
}

#[test]
fn a_cap_of_zero_holds_nothing() {
    for cap in ["CHAT_MAX_WAITERS_PER_IP", "CHAT_MAX_WAITERS_TOTAL"] {
        let server = Server::start(&[ENDLESS_WAITS, (cap, "0")]);
        assert_eq!(
            server.send(&poll("a", 0)).json()["wait_held"],
            false,
            "{cap}"
        );
    }
}

#[test]
fn the_cap_is_exact_when_polls_arrive_on_every_core_at_once() {
    let server = Server::start(&[ENDLESS_WAITS, ("CHAT_CORES", "4")]);
    let mut clients: Vec<_> = (0..24).map(|_| server.connect()).collect();
    for (n, client) in clients.iter_mut().enumerate() {
        client.begin(&poll(&format!("r{n}"), 0));
    }
    eventually("all but four are turned away", || {
        clients.retain_mut(|client| client.is_quiet());
        clients.len() <= 4
    });
    assert_eq!((clients.len(), server.metric("chat_waiters")), (4, 4.0));
}

#[test]
fn a_hang_up_frees_the_slot_for_the_next_poll() {
    let server = Server::start(&[ENDLESS_WAITS, ("CHAT_MAX_WAITERS_PER_IP", "1")]);
    drop(server.hold(&poll("a", 0)));
    server.await_no_waiters();
    server.hold(&poll("a", 0)).reset();
    server.await_no_waiters();

    // Unread bytes in front of the FIN must not hide it.
    let mut pipeliner = server.hold(&poll("a", 0));
    pipeliner.begin(&Request::get("/healthz"));
    drop(pipeliner);
    server.await_no_waiters();
    server.hold(&poll("a", 0));
}

#[test]
fn requests_around_a_held_poll_keep_their_order_and_are_not_held_back_before_it() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut client = server.connect();
    client.write(
        [Request::get("/healthz"), poll("a", 0)]
            .map(|request| request.to_bytes(server.address()))
            .concat(),
    );
    assert_eq!(client.reply().text(), "ok\n");
    client.write("GET /r/b/say/a/behind?ack=1 HTTP/1.1\r\nHo");
    server.say("a", "wake");
    assert_eq!(seqs(&client.reply().json()), [1]);
    client.write("st: x\r\n\r\n");
    assert!(client.reply().text().starts_with("ok b seq 1 "));
}

#[test]
fn a_hang_up_is_noticed_behind_a_long_pipeline() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut client = server.hold(&poll("a", 0));
    client.write(
        Request::get("/healthz")
            .to_bytes(server.address())
            .repeat(400),
    );
    assert!(client.is_quiet());
    drop(client);
    server.await_no_waiters();
}

#[test]
fn a_long_pipeline_of_polls_is_held_and_answered_in_order() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let padding = "x".repeat(200);
    let poll = |n| {
        Request::get(&format!("/r/r{n}?since=0&wait=0.01&format=json"))
            .header("X-Padding", &padding)
    };
    client.write(
        (0..100)
            .flat_map(|n| poll(n).to_bytes(server.address()))
            .collect::<Vec<_>>(),
    );
    for n in 0..100 {
        assert_has(
            &client.reply().json(),
            json!({"room": format!("r{n}"), "wait_held": true}),
        );
    }
}

#[test]
fn a_poll_that_a_half_close_ends_does_not_claim_to_have_been_held() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let half_closed = |request| {
        let mut client = server.hold(&request);
        client.stream().shutdown(std::net::Shutdown::Write).unwrap();
        client.reply().ok()
    };
    assert_eq!(half_closed(poll("a", 0)).json()["wait_held"], false);
    assert!(
        half_closed(Request::get("/r/a?since=0&wait=600"))
            .line("# wait: not held — the connection")
            .is_some()
    );
}
