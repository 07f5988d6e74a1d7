//! `admin rooms`, `namespaces` and `purge-ns`.

use serde_json::json;
use technocore_chat::config::limits::ADMIN_PAGE_NOTES;

use crate::erasure::{SECRET, check_erasure};
use crate::support::{Server, Signer};
use crate::{admin, assert_fails, printed, rows};

#[test]
fn rooms_are_listed_with_their_sizes_unlisted_ones_too() {
    let server = Server::start(&[]);
    assert_eq!(printed(admin(&server, "rooms")), "no rooms\n");
    for room in ["lobby", "p-hidden", "p-hidden"] {
        server.get(&format!("/r/{room}/say/alice/hello")).ok();
    }
    printed(admin(&server, "pin r/p-hidden"));
    let rooms = rows(&server, "rooms");
    let names: Vec<_> = rooms.iter().map(|row| row["room"].clone()).collect();
    assert_eq!(names, ["events", "lobby", "p-hidden"]);
    let export = server.get("/r/p-hidden/export");
    let last: serde_json::Value = export.lines()[1].parse().unwrap();
    let bytes = export.text().len();
    assert_eq!(
        rooms[2],
        json!({"room": "p-hidden", "bytes": bytes, "head_seq": 2, "last_write": last["ts"], "pinned": true, "frozen": false})
    );
    let table = printed(admin(&server, "rooms"));
    let cells: Vec<_> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(
        cells,
        [
            "p-hidden",
            &bytes.to_string(),
            "2",
            last["ts"].as_str().unwrap(),
            "pinned"
        ]
    );
}

#[test]
fn namespaces_longer_than_a_page_are_counted_and_purged_whole() {
    let server = Server::start(&[("CHAT_FSYNC", "0")]);
    let mut client = server.connect();
    for n in 0..ADMIN_PAGE_NOTES {
        client.get(&format!("/kv/p-big/k{n}/set/abc")).ok();
    }
    for note in ["p-big/p-key", "a/k", "z/k"] {
        client.get(&format!("/kv/{note}/set/%C3%A9")).ok();
    }
    let sizes = || -> Vec<_> {
        let namespaces = rows(&server, "namespaces").into_iter();
        namespaces
            .map(|row| json!([row["ns"], row["notes"], row["unlisted"], row["bytes"]]))
            .collect()
    };
    let big = json!(["p-big", ADMIN_PAGE_NOTES + 1, 1, 3 * ADMIN_PAGE_NOTES + 2]);
    assert_eq!(sizes(), [json!(["a", 1, 0, 2]), big, json!(["z", 1, 0, 2])]);
    assert_eq!(printed(admin(&server, "namespaces")).lines().count(), 4);

    printed(admin(&server, "purge-ns p-big"));
    assert_eq!(sizes(), [json!(["a", 1, 0, 2]), json!(["z", 1, 0, 2])]);
    assert_eq!(server.stats()["notes"]["total"], 2);
}

#[test]
fn purge_ns_erases_one_namespace_from_the_disk() {
    let write = |server: &Server| {
        for key in ["a", "p-b"] {
            server.get(&format!("/kv/spam/{key}/set/{SECRET}")).ok();
        }
        server.get("/kv/spam-2/a/set/kept").ok();
    };
    check_erasure(write, &["admin", "purge-ns", "spam"], |server| {
        server.get("/kv/spam/p-b").refused("404 no note");
        assert_eq!(server.get("/kv/spam-2/a?format=raw").text(), "kept");
        assert_eq!(server.stats()["notes"]["total"], 1);
    });
}

#[test]
fn purge_ns_refuses_a_slip_and_leaves_ownership_alone() {
    let server = Server::start(&[]);
    server.get("/kv/plans/a/set/v").ok();
    server.get(&Signer::new(1).claim_path("d-news", 1)).ok();
    assert_fails(admin(&server, "purge-ns plan"), "no namespace plan;");
    assert_fails(admin(&server, "purge-ns kv/plans"), "no /kv/");
    assert_fails(admin(&server, "purge-ns room-owners"), "delete-note");
    assert_eq!(server.stats()["notes"]["total"], 3);
}
