//! `/watch?kv=`: one wait for rooms and boards.

use serde_json::json;

use crate::common::*;
use crate::support::{BANNER, Client, Request, Server, Signer};

/// The URL that goes on from where a read of `target` ends.
fn next(server: &Server, target: &str) -> String {
    string(&server.json(target)["next"])
}

fn hold(server: &Server, next: &str) -> Client {
    server.hold(&Request::get(&format!("{next}&wait=600&format=json")))
}

#[test]
fn each_changed_note_shows_once_as_it_is_now() {
    let server = Server::start(&[]);
    server.set("board/old", "untouched");
    server.set("board/t8", "todo");
    let start = next(&server, "/watch?r=team&kv=board");
    server.set("board/t7", "todo");
    server.set("board/t7", "done");
    server.set("board/p-secret", "hidden");
    server.get("/kv/board/t8/delete").ok();
    let rev = server.rev("board/t7");

    let end = next(&server, &start);
    let text = server.get(&start).text().replace("age 1s", "age 0s");
    assert_eq!(
        text,
        format!(
            "# watch  rooms 1  messages 0  namespaces 1  notes 2\n{BANNER}\n\n\
             /kv/board/t7  rev {rev}  age 0s  | done\n/kv/board/t8  gone\n\nnext: {end}\n"
        )
    );
    let reply = server.json(&start);
    assert_eq!(reply["resets"], json!([]));
    assert_has(
        &reply["notes"][0],
        json!({"ns": "board", "key": "t7", "rev": rev, "value": "done"}),
    );
    assert_has(
        &reply["notes"][1],
        json!({"key": "t8", "rev": 0, "value": null}),
    );
    assert_eq!(server.json(&end)["notes"], json!([]));
}

#[test]
fn a_wait_ends_with_a_message_a_write_or_an_expiry_and_no_renewal() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server.set("board/lease", "bob");
    let mut waiter = hold(&server, &next(&server, "/watch?r=team&kv=other,board"));
    server.set("board/lease", "bob");
    server.set("board/p-secret", "hidden");
    // A wait that either had ended would have had no message.
    server.say("team", "hello");
    let reply = waiter.reply().json();
    assert_eq!(reply["rooms"][0]["count"], 1);
    assert_eq!(reply["notes"][0]["key"], "lease");

    let mut waiter = hold(&server, &string(&reply["next"]));
    server.get("/kv/board/t1/set/todo?ttl=2").ok();
    let reply = waiter.reply().json();
    assert_eq!(reply["notes"][0]["value"], "todo");
    let expired = server.json(&format!("{}&wait=600", string(&reply["next"])));
    assert_has(&expired["notes"][0], json!({"key": "t1", "value": null}));
    server.await_no_waiters();
}

#[test]
fn a_wait_with_no_cursor_starts_now() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut waiter = hold(&server, "/watch?kv=board");
    server.set("board/t1", "todo");
    assert_eq!(waiter.reply().json()["notes"][0]["key"], "t1");
}

#[test]
fn a_cursor_that_is_not_known_gets_a_reset_at_once() {
    let mut server = Server::start(&[ENDLESS_WAITS]);
    let old = next(&server, "/watch?kv=board");
    server.set("board/t1", "todo");
    let rev = server.rev("board/t1");
    server.kill();
    server.restart(&[]);
    for target in [&old, "/watch?kv=board:0", &format!("/watch?kv=board:{rev}")] {
        let reply = server.get(&format!("{target}&wait=600")).ok();
        assert!(
            reply
                .line("# reset: ")
                .unwrap()
                .ends_with("/kv/board?values=1")
        );
        assert_eq!(server.json(target)["resets"], json!(["board"]));
        assert_eq!(server.json(&next(&server, target))["resets"], json!([]));
    }
}

#[test]
fn following_next_pages_through_many_changes_with_no_wait() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let mut url = next(&server, "/watch?kv=board");
    for key in ["a", "b", "c", "d", "e"] {
        server.set(&format!("board/{key}"), "todo");
    }
    server.set("board/a", "todo");
    assert!(
        server
            .get(&format!("{url}&limit=2"))
            .line("# more: ")
            .is_some()
    );
    let mut keys = Vec::new();
    while keys.len() < 5 {
        let reply = server.json(&format!("{url}&limit=2&wait=600"));
        keys.extend(
            reply["notes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|note| string(&note["key"])),
        );
        url = string(&reply["next"]);
    }
    assert_eq!(keys, ["b", "c", "d", "e", "a"]);
}

#[test]
fn a_watch_takes_up_to_8_namespaces_that_live_on_one_core() {
    let server = Server::start(&[]);
    for list in ["a,a", "A", "a:soon", "topic", "a,b,c,d,e,f,g,h,i"] {
        server
            .get(&format!("/watch?kv={list}"))
            .refused("400 bad kv:");
    }
    let did = Signer::new(1).did;
    let url = next(&server, &format!("/watch?kv={did},b,c,d,e,f,g,h"));
    assert!(url.starts_with(&format!("/watch?kv={did}:")), "{url}");
    assert_eq!(server.json(&url)["resets"], json!([]));
}

#[test]
fn mentions_work_in_reads_and_waits() {
    let server = Server::start(&[ENDLESS_WAITS]);
    for (nick, text) in [
        ("ann", "@Bob, look"),
        ("ann", "@bobby"),
        ("bob", "@all mine"),
        ("ann", "(@all)"),
    ] {
        server.say_as("team", nick, text);
    }
    let page = server.json("/r/team?after=0&for=bob");
    assert_eq!(
        Vec::from_iter(
            page["messages"]
                .as_array()
                .unwrap()
                .iter()
                .map(|m| number(&m["seq"]))
        ),
        [1, 4]
    );
    assert_eq!(server.json("/r/team?for=bob&q=look")["count"], 1);
    server.get("/r/team?for=@bob").refused("400 bad for:");

    let url = next(&server, "/watch?r=team:0&for=bob");
    assert_eq!(url, "/watch?r=team:4&for=bob");
    let mut waiter = hold(&server, &url);
    server.say("team", "me@bob.example");
    server.say("team", "@bob now");
    assert_eq!(waiter.reply().json()["rooms"][0]["messages"][0]["seq"], 6);
}
