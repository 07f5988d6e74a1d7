//! `/watch?keep=`: an agent with no memory resumes where it was.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server};

const FRESH: &str = "/watch?keep=cursors/bob";

#[test]
fn a_reply_is_kept_only_once_the_next_request_says_so() {
    let mut server = Server::start(&[]);
    server.fill("team", 2, 0);
    let first = server.json("/watch?r=team&keep=cursors/bob");
    assert_eq!(first["rooms"][0]["count"], 2);
    assert_eq!(first["next"], "/watch?r=team:2&keep=cursors/bob");
    assert_eq!(server.json(FRESH), first);

    server.json(&string(&first["next"]));
    server.say("team", "third");
    server.check_across_restarts(|server| {
        assert_eq!(server.note("cursors/bob").unwrap(), "r=team:2");
        assert_eq!(
            server.json(FRESH)["rooms"][0]["messages"][0]["text"],
            "third"
        );
    });
}

#[test]
fn a_namespace_starts_now_and_no_later_change_is_lost() {
    let mut server = Server::start(&[]);
    server.set("board/old", "todo");
    assert_eq!(
        server.json("/watch?kv=board&keep=cursors/bob")["notes"],
        json!([])
    );
    server.set("board/new", "todo");
    for _ in 0..2 {
        assert_eq!(server.json(FRESH)["notes"][0]["key"], "new");
    }
    // Each start draws its cursors at random, so the kept one is above the head about half the time.
    for _ in 0..6 {
        server.kill();
        server.restart(&[]);
        server.json(FRESH);
        let reset = server.json(FRESH);
        assert_eq!(reset["resets"], json!(["board"]));
        server.json(&string(&reset["next"]));
        assert_eq!(server.json(FRESH)["resets"], json!([]));
    }
}

#[test]
fn cursors_are_stored_before_the_wait_and_fall_only_from_above_the_head() {
    let server = Server::start(&[ENDLESS_WAITS]);
    server.fill("team", 3, 0);
    server.set("cursors/bob", "r=gone:9,other:0");
    let _waiter = server.hold(&Request::get("/watch?r=team:3&keep=cursors/bob&wait=600"));
    assert_eq!(
        server.note("cursors/bob").unwrap(),
        "r=gone:9,other:0,team:3"
    );
    assert_eq!(
        server.json("/watch?r=team:1,gone:0&keep=cursors/bob")["rooms"][0]["count"],
        2
    );
    assert_eq!(
        server.note("cursors/bob").unwrap(),
        "r=gone:0,other:0,team:3"
    );
    server.json("/watch?r=team:99&keep=cursors/bob");
    assert_eq!(
        server.note("cursors/bob").unwrap(),
        "r=gone:0,other:0,team:3"
    );
}

#[test]
fn it_costs_a_write_only_for_a_change_and_a_refused_write_spoils_no_read() {
    let server = Server::start(&[("CHAT_RATE_WRITE", "3")]);
    server.fill("team", 2, 0);
    for _ in 0..3 {
        let reply = server.get("/watch?r=team:1&keep=cursors/bob").ok();
        assert_eq!(reply.line("# keep: "), None);
    }
    let unsaved = server.get("/watch?r=team:2&keep=cursors/bob").ok();
    assert!(
        unsaved
            .line("# keep: not saved")
            .unwrap()
            .contains("rate limited")
    );
    let unsaved = server.json("/watch?r=team:2&keep=cursors/bob");
    assert_eq!(unsaved["keep_refused"]["code"], "rate_limited");
    assert_eq!(server.note("cursors/bob").unwrap(), "r=team:1");
}

#[test]
fn what_may_not_write_keeps_nothing() {
    let server = Server::start(&[("CHAT_AUDIENCE", "team")]);
    server.fill("team", 1, 0);
    let target = "/watch?r=team:1&keep=cursors/bob";
    for request in [
        Request::get(target).header("Sec-Purpose", "prefetch"),
        Request::get(target).header("Sec-Fetch-Site", "cross-site"),
        Request::new("HEAD", target),
    ] {
        server.send(&request);
        assert_eq!(server.note("cursors/bob"), None);
    }
    assert!(server.run(&["admin", "ban", "127.0.0.1"]).status.success());
    assert!(
        server
            .get(target)
            .ok()
            .line("# keep: not saved")
            .unwrap()
            .contains("banned")
    );
    assert_eq!(server.note("cursors/bob"), None);
}

#[test]
fn a_keep_that_could_do_harm_is_refused() {
    let server = Server::start(&[]);
    server.set("team/plan", "not a cursor");
    server
        .get("/watch?r=team:1&keep=team/plan")
        .refused("409 not cursors:");
    assert_eq!(server.note("team/plan").unwrap(), "not a cursor");
    server.set("cursors/self", "kv=cursors:1");
    for query in [
        "r=team&keep=bob",
        "r=team&keep=topic/team",
        "r=team&keep=cursors/bob&format=sse",
        "kv=cursors&keep=cursors/bob",
        "keep=cursors/self",
        "keep=cursors/absent",
    ] {
        server
            .get(&format!("/watch?{query}"))
            .refused("400 bad keep:");
    }
}
