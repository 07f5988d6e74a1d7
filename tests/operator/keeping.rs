//! `admin pin` and `freeze`, with `unpin`, `thaw` and their lists.

use serde_json::json;
use tempfile::TempDir;

use crate::support::{Request, Server, Signer, eventually};
use crate::{admin, assert_fails, events, printed, rows};

const QUICK_REAPING: &[(&str, &str)] = &[("CHAT_IDLE_SECONDS", "1")];

fn has_messages(server: &Server, room: &str) -> bool {
    server.get(&format!("/r/{room}?format=json")).ok().json()["count"] != 0
}

fn has_note(server: &Server, note: &str) -> bool {
    server.get(&format!("/kv/{note}")).status == 200
}

#[test]
fn what_is_pinned_outlasts_reaping_until_it_is_unpinned() {
    let mut server = Server::start(&[]);
    let owner = Signer::new(1);
    server.get(&owner.claim_path("d-news", 1)).ok();
    server.get(&owner.say_path("d-news", 1, "hello")).ok();
    // This room is claimed and has no message, so only the pin keeps its owner.
    server.get(&owner.claim_path("d-later", 1)).ok();
    let written = ["topic/d-news", "plans/a", "plans/p-b", "misc/kept"];
    for note in written {
        server.get(&format!("/kv/{note}/set/v")).ok();
    }
    let targets = ["r/d-news", "r/d-later", "kv/plans", "kv/misc/kept"];
    for target in targets {
        assert_eq!(
            printed(admin(&server, &format!("pin {target}"))),
            format!("pinned {target}\n")
        );
    }
    // These are written last, so once they are gone all else has been due too.
    server.get("/r/chatter/say/bob/hello").ok();
    server.get("/kv/misc/other/set/v").ok();
    server.get("/kv/plans/lease/set/v?ttl=1").ok();
    server.kill();
    server.restart(QUICK_REAPING);
    eventually("what is not pinned is reaped", || {
        !has_messages(&server, "chatter") && server.stats()["notes"]["total"] == 8
    });
    let kept = [&written[..], &["room-owners/d-news", "room-owners/d-later"]].concat();
    assert!(has_messages(&server, "d-news"));
    for note in &kept {
        assert!(has_note(&server, note), "{note}");
    }
    server
        .get(&Signer::new(2).claim_path("d-later", 9))
        .refused("403 not allowed");

    for target in targets {
        printed(admin(&server, &format!("unpin {target}")));
    }
    eventually("all is reaped", || {
        !has_messages(&server, "d-news") && !kept.iter().any(|note| has_note(&server, note))
    });
}

#[test]
fn more_pinned_rooms_than_one_step_looks_at_hold_up_no_reaping() {
    use technocore_chat::config::limits::MAINTENANCE_STEP_ITEMS;
    use technocore_chat::storage::catalog::Catalog;
    use technocore_chat::storage::disk::{Contents, DataDirectory};
    use technocore_chat::storage::journal::RuleKind;

    let mut server = Server::start(&[("CHAT_CORES", "1"), ("CHAT_FSYNC", "0")]);
    let pinned: Vec<_> = (0..=MAINTENANCE_STEP_ITEMS)
        .map(|n| format!("r/p-{n}"))
        .collect();
    let mut client = server.connect();
    for room in &pinned {
        client.get(&format!("/{room}/say/alice/hello")).ok();
    }
    client.get("/r/p-last/say/bob/hello").ok();
    server.stop();
    // One command for each pin would make this test slow.
    {
        let disk = DataDirectory::open(&server.root(), Contents::Any).unwrap();
        let catalog = Catalog::open(&disk).unwrap();
        let pin = |room: &String| catalog.put_rule(RuleKind::Pin, room, "{}");
        catalog
            .transaction(|| pinned.iter().try_for_each(pin))
            .unwrap();
    }
    server.restart(QUICK_REAPING);
    eventually("the last room is reaped", || {
        !has_messages(&server, "p-last")
    });
    assert_eq!(rows(&server, "rooms").len(), pinned.len());
}

#[test]
fn a_frozen_room_takes_no_write_by_any_route_and_is_still_read() {
    let server = Server::start(&[]);
    let signer = Signer::new(1);
    server.get("/r/d-news/say/alice/first?id=one").ok();
    assert_eq!(
        printed(admin(&server, "freeze /r/d-news")),
        "froze r/d-news\n"
    );
    for request in [
        Request::get("/r/d-news/say/alice/more"),
        Request::get(&signer.say_path("d-news", 1, "more")),
        Request::post("/r/d-news", &json!({"from": "alice", "text": "more"})),
        Request::get("/kv/topic/d-news/set/mine"),
        Request::get(&signer.claim_path("d-news", 1)),
    ] {
        let reply = server.send(&request).refused("403 frozen:");
        assert!(reply.text().contains("/r/d-news"));
    }
    // A retry must not be told that nothing was stored.
    server.get("/r/d-news/say/alice/first?id=one").ok();
    assert_eq!(server.get("/r/d-news?format=json").json()["count"], 1);
    server.get("/r/d-news-2/say/alice/elsewhere").ok();

    printed(admin(&server, "thaw r/d-news"));
    server.get(&signer.say_path("d-news", 1, "more")).ok();
}

#[test]
fn frozen_notes_are_neither_written_nor_deleted_except_by_the_operator() {
    let server = Server::start(&[]);
    for note in ["plans/a", "misc/a", "misc/b"] {
        server.get(&format!("/kv/{note}/set/old")).ok();
    }
    printed(admin(&server, "freeze kv/plans"));
    printed(admin(&server, "freeze kv/misc/a"));
    for write in [
        "plans/a/set/x",
        "plans/new/set/x",
        "plans/a/delete",
        "misc/a/set/x",
        "misc/a/delete",
    ] {
        server.get(&format!("/kv/{write}")).refused("403 frozen:");
    }
    assert_eq!(server.get("/kv/plans/a?format=raw").text(), "old");
    server.get("/kv/misc/b/set/x").ok();
    printed(admin(&server, "delete-note plans a"));
}

#[test]
fn freezing_new_rooms_leaves_the_others_open() {
    let server = Server::start(&[]);
    server.get("/r/lobby/say/alice/hello").ok();
    printed(admin(&server, "freeze new-rooms"));
    for room in ["fresh", "p-fresh"] {
        server
            .get(&format!("/r/{room}/say/alice/hello"))
            .refused("403 frozen:");
    }
    server.get("/r/lobby/say/alice/again").ok();
    printed(admin(&server, "thaw new-rooms"));
    server.get("/r/fresh/say/alice/hello").ok();
}

#[test]
fn pins_and_freezes_survive_a_kill_and_are_in_a_backup() {
    let mut server = Server::start(&[]);
    assert_eq!(printed(admin(&server, "pins")), "no pins\n");
    assert_eq!(printed(admin(&server, "freezes")), "no freezes\n");
    for command in [
        "pin r/p-hidden --force",
        "pin kv/hidden/key --force",
        "pin r/gone --force",
        "unpin r/gone",
        "freeze new-rooms",
        "freeze kv/hidden --force",
    ] {
        printed(admin(&server, command));
    }
    let check = |server: &Server| {
        assert_eq!(
            printed(admin(server, "pins")),
            "r/p-hidden\nkv/hidden/key\n"
        );
        assert_eq!(
            rows(server, "freezes"),
            [
                json!({"target": "new-rooms"}),
                json!({"target": "kv/hidden"})
            ]
        );
        server.get("/kv/hidden/a/set/v").refused("403 frozen:");
    };
    server.kill();
    server.restart(&[("CHAT_CORES", "3")]);
    check(&server);

    let scratch = TempDir::new().unwrap();
    let backup = scratch.path().join("backup");
    let backup = backup.to_str().unwrap();
    printed(admin(&server, "freeze r/late --force"));
    printed(admin(&server, "thaw r/late"));
    printed(server.run(&["backup", backup]));
    check(&Server::start(&[("CHAT_ROOT", backup)]));

    server.stop();
    let logged = events(&server.log(), "admin");
    assert!(
        logged
            .iter()
            .any(|event| event["act"] == "thaw" && event["room"] == "late")
    );
    assert!(!server.log().contains("hidden"));
}

#[test]
fn a_mistyped_target_is_one_line_and_changes_nothing() {
    let server = Server::start(&[]);
    server.get("/r/lobby/say/alice/hello").ok();
    server.get("/kv/plans/a/set/v").ok();
    for (command, cause) in [
        ("pin lobby", "give r/<room>"),
        ("pin r/Lobby", "lower case"),
        ("pin r/lobby/1", "give r/<room>"),
        ("pin r/loby", "there is no r/loby"),
        ("pin kv/plan", "there is no kv/plan;"),
        ("freeze kv/plans/b", "there is no kv/plans/b"),
        ("pin new-rooms", "only be frozen"),
        ("freeze newrooms", "new-rooms"),
        ("unpin r/lobby", "not pinned"),
        ("thaw new-rooms", "not frozen"),
    ] {
        assert_fails(admin(&server, command), cause);
    }
    assert!(rows(&server, "pins").is_empty() && rows(&server, "freezes").is_empty());

    // The name of a purged room is remembered, and so is no slip.
    printed(admin(&server, "purge lobby"));
    printed(admin(&server, "freeze r/lobby"));
}
