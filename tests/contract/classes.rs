//! What the leading segments of a name make of a room or a note.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, eventually};

#[test]
fn classes_are_the_leading_markers_and_never_the_last_segment() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    for (room, classes) in [
        ("p", ""),
        ("mb", ""),
        ("d", ""),
        ("x-p-y", ""),
        ("p_x", ""),
        ("pp-x", ""),
        ("p-", "p"),
        ("p-mb", "p"),
        ("mb-p", "mb"),
        ("mb-p-x", "p mb"),
        ("mb--p-x", "mb"),
        ("d-x-mb-y", "d"),
        ("e-d-mb-p-x", "p mb d"),
        ("p-p-d-x", "p d"),
    ] {
        let is_mailbox = server
            .get(&format!("/r/{room}"))
            .line("say:  ")
            .unwrap()
            .contains("say-signed");
        let is_ownable = server.get(&key.claim_path(room, 1)).status == 200;
        server.get(&key.say_path(room, 1, "hi")).ok();
        let is_unlisted = !room_names(&server.json("/rooms")).contains(&room.to_owned());
        let found = [("p", is_unlisted), ("mb", is_mailbox), ("d", is_ownable)];
        let found: Vec<_> = found
            .iter()
            .filter(|(_, is)| *is)
            .map(|(class, _)| *class)
            .collect();
        assert_eq!(found.join(" "), classes, "{room}");
    }
}

#[test]
fn a_mailbox_takes_only_signed_writes_and_says_how() {
    let server = Server::start(&[]);
    server.get("/r/mb-a/say/a/hi").refused("403 ");
    server
        .post("/r/mb-a", &json!({"from": "a", "text": "hi", "did": ""}))
        .refused("403 ");
    assert_eq!(server.json("/r/mb-a")["generation"], 0);

    let reply = server.get(&Signer::new(1).say_path("mb-a", 1, "hi")).ok();
    assert_eq!(
        reply.lines().pop(),
        Some("say:  /r/mb-a/say-signed/<did>/<sig>/<nonce>/<text%20url%20encoded>")
    );
}

#[test]
fn unlisted_names_and_namespaces_show_in_no_listing_and_no_log() {
    let mut server = Server::start(&[("CHAT_DEBUG", "1")]);
    server.say("open", "hi");
    let before = server.json("/rooms");

    server.say("p-secret-room", "hi");
    server.say("e-p-secret-room", "hi");
    server.set("topic/p-secret-room", "a topic");
    server.set("secret-ns/key", "v");
    server.set("ns/p-secret-key", "v");
    server
        .get(&Signer::new(1).claim_path("d-p-secret-room", 1))
        .ok();
    server.get("/r/p-secret-room/say/BAD/hi").refused("400 ");
    server
        .send(&Request::get("/r/p-secret-room").header("Content-Length", "junk"))
        .refused("400 ");
    server.kill();
    server.restart(&[]);

    assert_has(
        &server.json("/rooms"),
        json!({"total": before["total"], "bytes": before["bytes"]}),
    );
    for target in [
        "/rooms",
        "/rooms?prefix=p",
        "/r/events",
        "/kv/ns",
        "/kv/topic",
        "/kv/room-owners",
        "/kv/room-nonce",
    ] {
        for body in [
            server.get(target).ok().text().to_owned(),
            server.json(target).to_string(),
        ] {
            assert!(!body.contains("secret"), "{target}: {body}");
        }
    }
    assert_eq!(server.texts("p-secret-room"), ["hi"]);
    assert_eq!(server.note("ns/p-secret-key").unwrap(), "v");
    server.stop();
    assert!(!server.log().contains("secret"), "{}", server.log());
}

#[test]
fn an_expired_message_is_gone_from_every_way_of_reading() {
    let mut server = Server::start(&[]);
    for room in ["e-commerce", "lasting"] {
        server.fill(room, 2, 0);
        assert_eq!(server.export(room).len(), 2);
    }
    server.restart(&[("CHAT_EPHEMERAL_TTL_SECONDS", "1")]);
    eventually("the messages expire", || {
        server.json("/r/e-commerce")["count"] == 0
    });

    for query in ["", "since=0", "after=0", "before=9"] {
        let view = server.json(&format!("/r/e-commerce?{query}"));
        assert_has(
            &view,
            json!({"count": 0, "oldest_seq": null, "head_seq": 2, "generation": 1}),
        );
    }
    let paged = server.get("/r/e-commerce?after=0");
    assert!(
        paged.line("# gap: 1..2 ").is_some() && paged.line("next: /r/e-commerce?after=2").is_some(),
        "{paged:?}"
    );
    assert_eq!(server.json("/watch?r=e-commerce:0")["rooms"][0]["count"], 0);
    assert!(server.export("e-commerce").is_empty());
    let row = &server.json("/rooms?prefix=e-c")["rooms"][0];
    assert_has(
        row,
        json!({"window": 0, "zero_response_share": null, "nick_diversity": null}),
    );
    assert_eq!(server.export("lasting").len(), 2);

    let view = server.json("/r/e-commerce/say/a/fresh");
    assert_eq!(view["posted"]["seq"], 3);
    assert!(seqs(&view).iter().all(|&seq| seq == 3), "{view}");
}

#[test]
fn expiry_does_not_reopen_a_signed_message_to_replay() {
    let server = Server::start(&[("CHAT_EPHEMERAL_TTL_SECONDS", "1")]);
    let write = Signer::new(1).say_path("e-a", 5, "once");
    server.get(&write).ok();
    eventually("the message expires", || server.export("e-a").is_empty());
    server
        .get(&write)
        .refused("400 nonce 5 is not greater than 5, ");
}
