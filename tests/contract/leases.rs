//! Notes with a `ttl`, and the listing that shows a board of them.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Request, Server, Signer, eventually};

#[test]
fn a_lease_ends_a_wait_and_then_goes_to_exactly_one() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let lease = server.json("/kv/n/task/set/dead?if_absent=1&ttl=1");
    let gone = server.json(&format!("/kv/n/task?rev={}&wait=600", lease["rev"]));
    assert_has(&gone, json!({"rev": 0, "value": null}));
    assert_eq!(server.note("n/task"), None);
    assert_eq!(server.json("/kv/n")["keys"], json!([]));
    server
        .get("/kv/n/task/set/dead?if=dead&ttl=60")
        .refused("409");
    let claim = |n| Request::get(&format!("/kv/n/task/set/w{n}?if_absent=1&ttl=600"));
    assert_eq!(accepted(&server.race((0..8).map(claim)), "409"), 1);
}

#[test]
fn a_lease_that_is_only_on_disk_ends_a_wait_and_frees_its_slot() {
    let settings = [
        ENDLESS_WAITS,
        ("CHAT_MAX_ROOMS", "1"),
        ("CHAT_CACHE_BYTES", "0"),
    ];
    let mut server = Server::start(&settings);
    server.get("/kv/unread/a/set/v?ttl=2").ok();
    let lease = server.json("/kv/awaited/a/set/v?ttl=2");
    server.restart(&[]);
    let gone = server.json(&format!("/kv/awaited/a?rev={}&wait=600", lease["rev"]));
    assert_eq!(gone["rev"], 0);
    eventually("the slot is free", || {
        server.get("/kv/unread/b/set/v").status == 200
    });
}

#[test]
fn an_expired_topic_is_in_no_listing() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server.say("a", "hi");
    server.say("b", "hi");
    server.get("/kv/topic/a/set/lasting?ttl=600").ok();
    let topic = server.json("/kv/topic/b/set/brief?ttl=1");
    server.json(&format!("/kv/topic/b?rev={}&wait=600", topic["rev"]));
    let rooms = server.get("/rooms").ok();
    assert!(
        rooms.text().contains("lasting") && !rooms.text().contains("brief"),
        "{rooms:?}"
    );
    assert_eq!(server.json("/kv/topic?values=1")["keys"], json!(["a"]));
}

#[test]
fn a_renewal_moves_the_expiry_and_a_plain_write_removes_it() {
    let server = Server::start(&[]);
    let left = || server.record("n/k")["expires_in_seconds"].as_u64();
    server.get("/kv/n/k/set/me?if_absent=1&ttl=100").ok();
    assert!((40..=100).contains(&left().unwrap()));
    server.get("/kv/n/k/set/me?if=me&ttl=1000").ok();
    assert!((940..=1000).contains(&left().unwrap()));
    server.set("n/k", "done");
    assert_eq!(left(), None);
}

#[test]
fn a_lease_expires_while_the_server_is_down() {
    for end in [Server::kill, Server::stop] {
        let mut server = Server::start(&[]);
        server.get("/kv/n/long/set/v?ttl=600").ok();
        server.get("/kv/n/short/set/v?ttl=1").ok();
        end(&mut server);
        sleep(Duration::from_secs(1));
        server.restart(&[]);
        assert_eq!(server.get("/kv/n").text(), "/kv/n/long\n");
        assert_eq!(server.note("n/short"), None);
        assert!(number(&server.record("n/long")["expires_in_seconds"]) < 600);
    }
}

#[test]
fn an_expired_or_deleted_note_frees_its_slot() {
    let server = Server::start(&[("CHAT_MAX_ROOMS", "1")]);
    server.set("n/a", "v");
    server
        .get("/kv/n/b/set/v")
        .refused("400 note limit reached");
    server.get("/kv/n/a/delete").ok();
    server.get("/kv/n/b/set/v?ttl=1").ok();
    eventually("the slot is free", || {
        server.get("/kv/n/c/set/v").status == 200
    });
}

#[test]
fn ownership_notes_take_no_ttl_lines_or_deletion() {
    let server = Server::start(&[]);
    let owner = Signer::new(1);
    let claim = owner.claim_path("d-a", 1);
    server.get(&format!("{claim}?ttl=5")).refused("400 bad ttl");
    server
        .get(&format!("{claim}?lines=1"))
        .refused("400 bad lines");
    server.get(&claim).ok();
    for ns in ["room-owners", "room-allow", "room-nonce"] {
        server.get(&format!("/kv/{ns}/d-a/delete")).refused("403");
    }
    assert_eq!(server.note("room-owners/d-a"), Some(owner.did));
}

#[test]
fn the_board_shows_each_value_on_one_short_line() {
    let server = Server::start(&[]);
    assert_eq!(
        server.get("/kv/n?values=1").text(),
        format!("{BANNER}\n\n(no notes)\n")
    );
    server.get("/kv/n/a/set/one%0Atwo?lines=1&ttl=7300").ok();
    server.set("n/b", &"é".repeat(201));
    server.set("n/c", "three");
    server.set("n/p-hidden", "secret");

    let page = server.get("/kv/n?values=1&limit=2").ok();
    let [BANNER, "", first, second, next] = page.lines()[..] else {
        panic!("{page:?}")
    };
    assert!(first.starts_with(&format!("/kv/n/a  rev {}  age ", server.rev("n/a"))));
    assert!(first.ends_with("s  expires in 2h  | one two"), "{first}");
    assert!(
        second.ends_with(&format!("s  | {}…", "é".repeat(200))),
        "{second}"
    );
    let last = server.get(next.strip_prefix("# next: ").unwrap()).ok();
    assert!(
        last.lines().len() == 3 && last.text().ends_with("| three\n"),
        "{last:?}"
    );

    let board = server.json("/kv/n?values=1");
    assert_has(
        &board,
        json!({"ns": "n", "keys": ["a", "b", "c"], "next": null}),
    );
    assert_keys(
        &board["notes"][0],
        "ns key rev value age_seconds expires_in_seconds",
    );
    assert_eq!(board["notes"][0]["value"], "one\ntwo");
    assert_eq!(board["notes"][1]["value"], "é".repeat(201));
    assert_eq!(
        server.get("/kv/n?values=0").text(),
        server.get("/kv/n").text()
    );
}

#[test]
fn a_page_of_values_ends_before_a_mebibyte_and_the_walk_misses_none() {
    let server = Server::start(&[NO_FSYNC]);
    // JSON spells each of these in two bytes.
    let value = "\"".repeat(32_768);
    for n in 10..50 {
        server
            .post(
                &format!("/kv/n/k{n}"),
                &json!({"value": value, "lines": true}),
            )
            .ok();
    }
    let mut keys = Vec::new();
    let mut next = Some("/kv/n?values=1&format=json".to_owned());
    while let Some(target) = next {
        let reply = server.get(&target).ok();
        assert!(reply.body.len() <= 1 << 20, "{}", reply.body.len());
        let page = reply.json();
        keys.extend(
            items(&page["notes"])
                .iter()
                .map(|note| string(&note["key"])),
        );
        next = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(keys, Vec::from_iter((10..50).map(|n| format!("k{n}"))));
}
