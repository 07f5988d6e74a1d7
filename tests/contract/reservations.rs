//! `if_free`: a note's paths are reserved all together, or not at all.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, encode, eventually};

fn reservation(key: &str, paths: &str) -> String {
    format!("/kv/files/{key}/set/{}?if_free=1&ttl=600", encode(paths))
}

#[test]
fn a_refusal_names_each_overlap_and_how_to_wait() {
    let mut server = Server::start(&[ENDLESS_WAITS]);
    server.get(&reservation("alice", "src/net docs/a.md")).ok();
    server.get(&reservation("eve", "README.md")).ok();
    let rev = server.rev("files/alice");
    let wanted = reservation("bob", r".\src\net\tcp.rs free.txt docs/*.md README.md");
    server.check_across_restarts(|server| {
        let lost = server.get(&wanted).refused("409 paths overlap:");
        assert_eq!(
            lost.lines()[1..],
            [
                "/kv/files/alice  | src/net overlaps src/net/tcp.rs",
                "/kv/files/alice  | docs/a.md overlaps docs",
                "/kv/files/eve  | README.md overlaps README.md",
                "Try again once the first has changed. To wait for that, fetch next: with &wait=<seconds>.",
                &format!("next: /kv/files/alice?rev={rev}"),
            ]
        );
        assert_eq!(server.note("files/bob"), None);
    });
    let problem = server.send(&Request::get(&wanted).header("Accept", "application/problem+json"));
    assert_has(
        &problem.json(),
        json!({"code": "paths_overlap", "status": 409}),
    );
    assert_eq!(
        problem.json()["overlaps"][0],
        json!({"wanted": "src/net/tcp.rs", "reserved": "src/net", "key": "alice", "rev": rev})
    );
    server
        .get(&reservation("bob", "src/network.rs free.txt"))
        .ok();
}

#[test]
fn paths_come_free_by_a_new_list_a_deletion_or_time() {
    let server = Server::start(&[]);
    server.get(&reservation("alice", "a b c")).ok();
    server.get(&reservation("alice", "b c")).ok();
    server.get(&reservation("bob", "a")).ok();
    server.get(&reservation("eve", "b")).refused("409");
    server.get("/kv/files/alice/delete").ok();
    server.get("/kv/files/eve/set/b?if_free=1&ttl=1").ok();
    eventually("the reservation ends", || {
        server.get(&reservation("bob", "a b")).status == 200
    });
}

#[test]
fn of_racing_workers_one_gets_a_shared_file() {
    let server = Server::start(&[]);
    let request = |n| Request::get(&reservation(&format!("w{n}"), &format!("own{n} shared.rs")));
    let replies = server.race((0..12).map(request));
    let mut statuses = Vec::from_iter(replies.iter().map(|reply| reply.status));
    statuses.sort();
    assert_eq!(statuses, [&[200][..], &[409; 11]].concat());
}

#[test]
fn any_listed_note_has_its_paths_and_lines_keep_their_spaces() {
    let server = Server::start(&[]);
    server.set("files/plain", "src");
    server.set("files/p-hidden", "docs");
    server.get(&reservation("bob", "src/a.rs")).refused("409");
    let with_lines = |key: &str, value: &str| {
        let body = json!({"value": value, "lines": true, "if_free": true, "ttl": 60});
        server.post(&format!("/kv/files/{key}"), &body).status
    };
    assert_eq!(with_lines("ann", "docs/my notes/a.md"), 200);
    assert_eq!(with_lines("bob", "docs/my notes/b.md\n"), 200);
    assert_eq!(with_lines("eve", "x\r\ndocs/my notes\r\n"), 409);
}

#[test]
fn what_cannot_be_checked_is_refused() {
    let server = Server::start(&[NO_FSYNC]);
    for target in [
        "/kv/files/bob/set/a?if_free=1".to_owned(),
        "/kv/files/bob/set/a?if_free=maybe&ttl=60".to_owned(),
        "/kv/files/bob/set/a?if_free=1&if_absent=1&ttl=60".to_owned(),
        "/kv/topic/bob/set/a?if_free=1&ttl=60".to_owned(),
        reservation("p-bob", "a"),
        reservation("bob", &"a ".repeat(257)),
    ] {
        server.get(&target).refused("400 bad if_free:");
    }
    server.get("/kv/files/bob/delete?if_free=1").refused("400");

    server.set("files/essay", &"word ".repeat(300));
    let refused = server
        .get(&reservation("bob", "a"))
        .refused("400 bad if_free:");
    assert!(refused.text().contains("/kv/files/essay"));
    server.get("/kv/files/essay/delete").ok();

    let mut client = server.connect();
    for number in 0..1024 {
        client
            .get(&reservation(&format!("w{number}"), &format!("f{number}")))
            .ok();
    }
    client
        .get(&reservation("one-more", "a"))
        .refused("400 bad if_free:");
    client.get(&reservation("w0", "a")).ok();
}
