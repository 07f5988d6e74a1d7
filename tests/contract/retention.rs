//! The ring and reaping, on the real clock.
//!
//! What must still be there is checked under a long period, and what must go after a restart with a
//! short one, so a stalled machine cannot fail a test.

use std::time::{Instant, UNIX_EPOCH};

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, eventually, wait_for};

const RING_BYTES: usize = 65_536;

/// Waits for the trim, and checks that an unbroken run up to `head` is left, of half a ring or more.
#[track_caller]
fn assert_trimmed(server: &Server, room: &str, head: u64) {
    let bytes = wait_for("the ring is trimmed", || {
        Some(server.get(&format!("/r/{room}/export")).ok().body.len())
            .filter(|&bytes| bytes <= RING_BYTES)
    });
    assert!(bytes >= RING_BYTES / 2, "only {bytes} bytes are kept");
    let kept = record_seqs(&server.export(room));
    assert_eq!(kept, span(kept[0]..=head));
    assert_has(
        &server.json(&format!("/r/{room}?after=0")),
        json!({"oldest_seq": kept[0], "first_seq": kept[0]}),
    );
}

#[test]
fn a_ring_keeps_everything_up_to_its_size_and_at_least_half_beyond() {
    let mut server = Server::start(&[NO_FSYNC, ("CHAT_ROOM_RING_BYTES", "65536")]);
    server.fill("small", 60, 1000);
    server.fill("fine", 300, 400);
    server.fill("coarse", 9, 16_000);
    server.check_across_restarts(|server| {
        assert_trimmed(server, "fine", 300);
        assert_trimmed(server, "coarse", 9);
        assert_eq!(server.export("small").len(), 60);
    });
}

#[test]
fn a_full_store_refuses_new_rooms_and_shrinks_the_rings_that_are_written() {
    let server = Server::start(&[
        NO_FSYNC,
        ("CHAT_MAX_TOTAL_ROOM_BYTES", "262144"),
        ("CHAT_MAX_ROOMS", "4"),
    ]);
    server.fill("quiet", 100, 1000);
    server.fill("busy", 100, 1000);
    server.fill("last", 3, 16_000);
    assert!(number(&server.stats()["bytes"]["rooms"]) > 262_144 - 4000);
    server.say("last", &"x".repeat(4000));
    eventually("the total is known", || {
        number(&server.stats()["bytes"]["rooms"]) >= 262_144
    });

    server
        .get("/r/new/say/a/hi")
        .refused("400 room storage is full ");
    server.say("busy", "an existing room is never refused");
    assert_trimmed(&server, "busy", 101);
    assert_eq!(server.export("quiet").len(), 100);
    eventually("there is space again", || {
        server.get("/r/new/say/a/hi").status == 200
    });
}

#[test]
fn a_ring_smaller_than_one_message_keeps_the_newest() {
    let server = Server::start(&[NO_FSYNC, ("CHAT_MAX_TOTAL_ROOM_BYTES", "65536")]);
    let mut head = 0;
    eventually("the ring shrinks", || {
        head += 1;
        server.say("a", &format!("{head}{}", "𝄞".repeat(4000)));
        server.export("a").len() < head
    });
    assert_eq!(record_seqs(&server.export("a")).pop(), Some(head as u64));
}

#[test]
fn a_period_of_zero_means_never() {
    let mut server = Server::start(&[("CHAT_IDLE_SECONDS", "0"), ("CHAT_STILLBORN_SECONDS", "0")]);
    server.fill("lone", 1, 0);
    server.fill("pair", 2, 0);
    server.set("ns/key", "v");
    // Reaping follows checkpoints, so by this one a period of a second would have taken all three.
    let due = UNIX_EPOCH.elapsed().unwrap().as_secs_f64() + 2.0;
    eventually("a later checkpoint is made", || {
        server.metric("chat_checkpoint_timestamp_seconds") > due
    });
    assert_eq!(server.export("lone").len(), 1);
    let manual = server.get("/llms.txt");
    assert!(
        manual
            .text()
            .contains("no room or note is deleted for being idle")
    );

    server.restart(&[("CHAT_STILLBORN_SECONDS", "1")]);
    eventually("the lone room is reaped", || {
        server.export("lone").is_empty()
    });
    assert_eq!(server.export("pair").len(), 2);
    assert_eq!(server.note("ns/key").as_deref(), Some("v"));
}

#[test]
fn an_idle_room_is_reaped_for_good_and_continues_its_seq_when_recreated() {
    let mut server = Server::start(&[("CHAT_MAX_ROOMS", "1")]);
    server.fill("a", 3, 0);
    server.set("ns/key", "v");
    server.restart(&[("CHAT_IDLE_SECONDS", "1")]);
    // The reads in here must not count as activity.
    eventually("both are reaped", || {
        server.export("a").is_empty() && server.note("ns/key").is_none()
    });
    server.kill();
    server.restart(&[("CHAT_IDLE_SECONDS", "600")]);

    assert_has(
        &server.json("/r/a"),
        json!({"count": 0, "generation": 1, "head_seq": 3, "oldest_seq": null}),
    );
    assert_eq!(server.json("/kv/ns")["keys"], json!([]));
    assert_eq!(room_names(&server.json("/rooms")), ["events"]);
    assert_has(
        &server.stats()["counters"],
        json!({"reaped_idle": 1, "reaped_stillborn": 0}),
    );

    assert_has(
        &server.json("/r/a/say/a/again"),
        json!({"count": 1, "first_seq": 4, "generation": 2}),
    );
    assert_eq!(
        server.get("/r/a/export").header("X-Room-Generation"),
        Some("2")
    );
    assert!(server.get("/r/a?after=1").line("# gap: 2..3 ").is_some());
    assert_eq!(server.texts("events"), ["created a", "created a"]);
}

#[test]
fn a_room_of_one_message_since_its_last_creation_is_stillborn() {
    let mut server = Server::start(&[]);
    server.fill("answered", 2, 0);
    server.set("ns/key", "notes are never stillborn");
    server.restart(&[("CHAT_STILLBORN_SECONDS", "1"), ENDLESS_WAITS]);
    for life in 1..=2 {
        let started = Instant::now();
        assert_has(
            &server.json("/r/p-a/say/a/anyone"),
            json!({"last_seq": life, "generation": life}),
        );
        eventually("it is reaped", || server.export("p-a").is_empty());
        assert!(
            started.elapsed().as_millis() >= 990,
            "reaped after {:?}",
            started.elapsed()
        );
    }
    assert_eq!(
        (
            server.export("answered").len(),
            server.export("events").len()
        ),
        (2, 1)
    );
    assert!(server.note("ns/key").is_some());
    assert_has(
        &server.stats()["counters"],
        json!({"reaped_idle": 0, "reaped_stillborn": 2}),
    );
}

#[test]
fn a_poll_survives_the_reaping_of_its_room() {
    let server = Server::start(&[("CHAT_IDLE_SECONDS", "1"), ENDLESS_WAITS]);
    server.say("a", "old");
    let mut waiter = server.hold(&Request::get("/r/a?since=1&wait=600&format=json"));
    eventually("it is reaped", || server.export("a").is_empty());
    server.say("a", "new");
    assert_has(
        &waiter.reply().json(),
        json!({"first_seq": 2, "generation": 2}),
    );
}

#[test]
fn reaping_frees_the_slots_under_every_cap() {
    let server = Server::start(&[("CHAT_IDLE_SECONDS", "1"), ("CHAT_MAX_ROOMS", "1")]);
    server.say("a", "takes the only room");
    server.set("ns/a", "takes the only note");
    eventually("both slots are free", || {
        [
            server.get("/r/b/say/a/hi").status,
            server.get("/kv/ns/b/set/v").status,
        ] == [200, 200]
    });
    assert_eq!((server.export("a"), server.note("ns/a")), (vec![], None));
}

#[test]
fn remembered_names_are_bounded_and_the_oldest_are_forgotten_first() {
    let mut server = Server::start(&[
        NO_FSYNC,
        ("CHAT_STILLBORN_SECONDS", "1"),
        ("CHAT_MAX_ROOMS", "64"),
    ]);
    for batch in [0..4, 4..36] {
        for n in batch {
            server.say(&format!("p-{n}"), "hi");
        }
        eventually("all are reaped", || {
            server.stats()["rooms"]["unlisted"] == 0
        });
    }
    server.restart(&[("CHAT_MAX_ROOMS", "1")]);
    let remembered = || {
        (0..36)
            .filter(|n| server.json(&format!("/r/p-{n}"))["generation"] == 1)
            .collect::<Vec<_>>()
    };
    eventually("32 names at most are remembered", || {
        remembered().len() <= 32
    });
    assert!(
        remembered().iter().all(|&n| n >= 4) && remembered().len() >= 16,
        "{:?}",
        remembered()
    );
    assert_has(
        &server.json("/r/p-0/say/a/afresh"),
        json!({"last_seq": 1, "generation": 1}),
    );
}

#[test]
fn thousands_of_notes_that_are_due_at_once_go_without_a_storm_of_checkpoints() {
    let mut server = Server::start(&[NO_FSYNC]);
    let mut clients: Vec<_> = (0..100).map(|_| server.connect()).collect();
    for round in 0..50 {
        for (number, client) in clients.iter_mut().enumerate() {
            client.begin(&Request::get(&format!("/kv/ns/k{round}-{number}/set/v")));
        }
        for client in &mut clients {
            client.reply().ok();
        }
    }
    drop(clients);
    server.stop();

    let started = Instant::now();
    server.restart(&[("CHAT_IDLE_SECONDS", "1")]);
    eventually("all are reaped", || {
        server.metric(r#"chat_cap_used{cap="notes"}"#) == 0.0
    });
    // So short a period makes three checkpoints a second, and a backlog must add none.
    let checkpoints = server.metric("chat_checkpoint_duration_seconds_count");
    let seconds = started.elapsed().as_secs_f64();
    assert!(
        checkpoints <= 2.0 + 3.0 * seconds,
        "{checkpoints} in {seconds} s"
    );
}
