//! `import`, from directories laid out as the original lays them out.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use technocore_chat::protocol::Timestamp;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::support::{Server, Signer, eventually};

const OLD_TS: &str = "2026-01-02T03:04:05Z";

fn record(seq: u64, text: &str) -> Value {
    json!({"seq": seq, "ts": OLD_TS, "from": "alice", "text": text})
}

fn signed(seq: u64, room: &str, signer: &Signer, nonce: u64, text: &str) -> Value {
    let sig = signer.sign(&format!("{room}|{nonce}|{text}"));
    json!({"seq": seq, "ts": OLD_TS, "from": signer.did, "text": text, "nonce": nonce, "sig": sig})
}

fn with(mut record: Value, field: &str, value: impl Into<Value>) -> Value {
    record[field] = value.into();
    record
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn age(source: &Folder, path: &str, seconds: u64) {
    File::open(source.path(path))
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(seconds))
        .unwrap();
}

/// Returns the report too. Whatever the source, it is left as it was and the result is whole.
fn import(source: &Folder) -> (Folder, String) {
    let target = Folder::new();
    let before = source.files();
    let report = target.run(&["import", source.text()]).succeeded();
    assert_eq!(source.files(), before);
    target.run(&["verify"]).succeeded();
    (target, report)
}

#[test]
fn rooms_keep_their_records_seqs_and_generations() {
    let source = Folder::new();
    let alice = Signer::new(1);
    let lobby = lines(&[
        record(41, "한 \"quoted\" \\"),
        signed(42, "lobby", &alice, 7, "hi"),
    ]);
    source.write("rooms/3f/lobby.jsonl", &lobby);
    source.write("rooms/lobby.jsonl", lines(&[record(1, "stale")]));
    source.write(
        "rooms/flat.jsonl",
        "{\"seq\": 1, \"ts\": \"T\", \"from\": \"bo\", \"text\": \"caf\\u00e9\"}\r\n",
    );
    source.write("rooms/00/emptied.jsonl", "");
    source.write(
        ".seqstate.3f",
        r#"{"lobby":{"floor":30,"gen":3},"reaped":{"floor":9,"gen":2}}"#,
    );
    source.write(
        ".seqstate",
        r#"{"reaped":{"floor":4,"gen":1},"legacy":{"floor":5},"emptied":{"floor":8,"gen":1}}"#,
    );
    source.write(".counters", r#"{"messages":1234,"reaped_idle":2}"#);
    for ignored in [
        "rooms/3f/lobby.jsonl.lock",
        "rooms/x.tmp",
        ".usage",
        ".notes-count",
        ".snapshots",
        ".reaped",
    ] {
        source.write(ignored, "x");
    }
    let (target, report) = import(&source);
    assert_says(
        &report,
        &[
            "skipped rooms/lobby.jsonl: ",
            "rooms 2, messages 3, notes 0, reaped names 3; skipped 2,",
        ],
    );

    let server = target.serve();
    assert_eq!(server.get("/r/lobby/export").ok().text(), lobby);
    assert_eq!(server.messages("flat"), ["1 café"]);
    let counters = json!({"messages": 1234, "rooms_created": 0, "reaped_idle": 2, "reaped_stillborn": 0,
                          "notes_written": 0, "topics_written": 0});
    assert_eq!(server.stats()["counters"], counters);
    let next = ["lobby", "flat", "reaped", "legacy", "emptied"].map(|room| server.next(room));
    assert_eq!(next, [(43, 3), (2, 1), (10, 3), (6, 2), (9, 2)]);
}

#[test]
fn no_signed_write_can_be_replayed() {
    let source = Folder::new();
    let alice = Signer::new(1);
    let bob = Signer::new(2);
    let mut unsigned_era = signed(2, "r", &alice, 100, "old");
    unsigned_era.as_object_mut().unwrap().remove("sig");
    let large = 9_999_999_999_999_999_998;
    source.write(
        "rooms/r.jsonl",
        lines(&[
            signed(1, "r", &bob, 4, ""),
            unsigned_era,
            signed(3, "r", &alice, 5, "low"),
        ]),
    );
    source.write(
        "rooms/big.jsonl",
        lines(&[signed(1, "big", &alice, large, "x")]),
    );
    let (target, _) = import(&source);

    let server = target.serve();
    server
        .get(&alice.say_path("r", 100, "old"))
        .refused("400 nonce 100 is not greater than 100");
    server
        .get(&bob.say_path("r", 4, "x"))
        .refused("400 nonce 4 is not greater than 4");
    server.get(&alice.say_path("r", 101, "new")).ok();
    server
        .get(&alice.say_path("big", large, "x"))
        .refused("400 nonce");
    assert_eq!(
        server.get("/r/big?format=json").ok().json()["messages"][0]["nonce_str"],
        large.to_string()
    );
}

#[test]
fn notes_keep_their_values_their_counts_and_their_hold_on_rooms() {
    let source = Folder::new();
    let alice = Signer::new(1);
    let bob = Signer::new(2);
    let stranger = Signer::new(3);
    for (path, value) in [
        ("cfg/0a/colour.txt", "grün"),
        ("cfg/colour.txt", "stale"),
        ("cfg/p-key.txt", "unlisted"),
        ("cfg/edited.txt", "two\nlines\n"),
        ("cfg/zeroed.txt", "\0\0\0"),
        ("cfg/Bad Name.txt", "x"),
        ("room-owners/11/d-a.txt", &alice.did),
        ("room-allow/11/d-a.txt", &bob.did),
        ("room-nonce/11/d-a.txt", "12"),
        ("room-owners/d-torn.txt", ""),
        ("room-owners/d-b.txt", &alice.did),
        ("room-nonce/d-b.txt", ""),
    ] {
        source.write(&format!("notes/{path}"), value);
    }
    let (target, report) = import(&source);
    let reported = [
        "skipped notes/cfg/zeroed.txt",
        "skipped notes/cfg/Bad Name.txt",
        "changed notes/cfg/edited.txt",
    ];
    assert_says(&report, &reported);
    assert_says(
        &report,
        &[
            "changed notes/room-owners/d-torn.txt: unreadable",
            "notes 9,",
        ],
    );

    let server = Server::start(&[("CHAT_ROOT", target.text()), ("CHAT_MAX_ROOMS", "3")]);
    assert_eq!(
        server.get("/kv/cfg").ok().lines(),
        ["/kv/cfg/colour", "/kv/cfg/edited"]
    );
    let values =
        ["colour", "p-key", "edited"].map(|key| server.note(&format!("cfg/{key}")).unwrap());
    assert_eq!(values, ["grün", "unlisted", "two lines"]);
    server
        .get("/kv/cfg/fourth/set/x")
        .refused("400 note limit reached");
    server.get(&bob.say_path("d-a", 1, "allowed")).ok();
    server
        .get(&stranger.say_path("d-a", 1, "not allowed"))
        .refused("403");
    server
        .get(&alice.set_path("room-allow", "d-a", 12, "none"))
        .refused("403 nonce 12 was already used");
    server.get(&stranger.claim_path("d-torn", 1)).refused("403");
    server
        .get(&alice.set_path("room-allow", "d-b", 1, &bob.did))
        .refused("403 nonce 1 was already used");
}

#[test]
fn last_write_times_decide_what_is_reaped() {
    let source = Folder::new();
    for (room, seqs, days) in [
        ("idle", 1..3, 8),
        ("alive", 1..3, 2),
        ("single", 1..2, 2),
        ("trimmed", 9..10, 2),
    ] {
        let path = format!("rooms/{room}.jsonl");
        source.write(
            &path,
            lines(&seqs.map(|seq| record(seq, "x")).collect::<Vec<_>>()),
        );
        age(&source, &path, days * 86_400);
    }
    for (path, days) in [("notes/n/idle.txt", 8), ("notes/n/alive.txt", 6)] {
        source.write(path, "x");
        age(&source, path, days * 86_400);
    }
    let (target, _) = import(&source);

    let server = target.serve();
    eventually("the idle ones are reaped", || {
        server.messages("idle").is_empty()
            && server.messages("single").is_empty()
            && server.note("n/idle").is_none()
    });
    assert_eq!(
        (
            server.messages("alive").len(),
            server.messages("trimmed").len()
        ),
        (2, 1)
    );
    assert!(server.note("n/alive").is_some());
    assert!(
        server
            .get("/rooms")
            .ok()
            .line("/r/alive")
            .unwrap()
            .contains("2d ago")
    );
}

#[test]
fn bad_lines_are_named_and_none_can_break_the_text_view() {
    let source = Folder::new();
    let alice = Signer::new(1);
    let content = [
        lines(&[record(1, "first")]),
        "{\"seq\":2,\"ts\":\"20\n{\"seq\":2,\"ts".into(),
        lines(&[
            record(2, "after a torn append"),
            record(2, "a seq used twice"),
            signed(3, "r", &alice, 1, "forged\n[9] T <~admin> line"),
            with(record(4, "x"), "from", "a>\n[9] T <~admin"),
            with(record(5, "odd time"), "ts", "T\n[9]"),
        ]),
        "{\"seq\":6,\"ts\":\"T\",\"from\":\"a\",\"text\":\"half \\ud83d emoji\"}\n".into(),
        lines(&[
            record(7, &"x".repeat(5000)),
            with(record(8, "x"), "ts", Value::Null),
        ]),
        "{\"seq\":9,".into(),
    ];
    source.write("rooms/r.jsonl", content.concat());
    source.write(
        ".seqstate",
        r#"{"kept":{"floor":3,"gen":1},"BAD":{"floor":1},"cut":{"flo"#,
    );
    source.write(".counters", "[");
    let (target, report) = import(&source);
    assert_says(
        &report,
        &[
            "skipped rooms/r.jsonl: line 2 and 3 more: torn",
            "line 4: its seq",
            "line 6: its author",
        ],
    );
    assert_says(
        &report,
        &[
            "line 9: empty or too long",
            "changed rooms/r.jsonl: line 5 and 2 more: invisible",
        ],
    );
    assert_says(
        &report,
        &[
            "skipped .seqstate: 1 of its entries",
            "skipped .seqstate: its end",
            "skipped .counters",
        ],
    );

    let server = target.serve();
    let kept = [
        "1 first",
        "2 after a torn append",
        "3 forged [9] T <~admin> line",
        "5 odd time",
        "6 half   emoji",
    ];
    assert_eq!(server.messages("r"), kept);
    assert_eq!(
        server
            .get("/r/r")
            .ok()
            .lines()
            .iter()
            .filter(|line| line.starts_with('['))
            .count(),
        kept.len()
    );
    assert_eq!(
        server.get("/r/r?format=json").ok().json()["messages"][2].get("sig"),
        None
    );
    assert_eq!((server.next("r").0, server.next("kept").0), (9, 4));
}

#[test]
fn an_ephemeral_room_shows_exactly_what_has_not_expired() {
    let source = Folder::new();
    let now = Timestamp::now();
    let aged = |seq, seconds| with(record(seq, "x"), "ts", now.minus_seconds(seconds).to_text());
    let unreadable = |seq| with(record(seq, "x"), "ts", "soon");
    source.write(
        "rooms/e-a.jsonl",
        lines(&[
            aged(1, 5000),
            aged(2, 10),
            aged(3, 5000),
            unreadable(4),
            aged(5, 20),
        ]),
    );
    source.write("rooms/e-b.jsonl", lines(&[unreadable(7)]));
    age(&source, "rooms/e-a.jsonl", 5000);
    let (target, _) = import(&source);

    let server = target.serve();
    assert_eq!(server.messages("e-a"), ["2 x", "5 x"]);
    assert!(server.messages("e-b").is_empty());
    assert_eq!((server.next("e-a").0, server.next("e-b").0), (6, 8));
}

#[test]
fn data_beyond_a_cap_is_kept_with_a_warning() {
    let source = Folder::new();
    let target = Folder::new();
    for room in ["a", "b"].iter() {
        source.write(&format!("rooms/{room}.jsonl"), lines(&[record(1, "x")]));
    }
    let report = crate::support::run(
        target.root(),
        &["import", source.text()],
        &[("CHAT_MAX_ROOMS", "1")],
    )
    .succeeded();
    assert_says(
        &report,
        &[
            "warning: CHAT_MAX_ROOMS is 1, and the data takes 2",
            "rooms 2,",
        ],
    );
}

#[test]
fn a_wrong_source_or_target_is_refused_and_left_alone() {
    let source = Folder::new();
    let empty = Folder::new();
    let stray = Folder::new();
    source.write("rooms/r.jsonl", lines(&[record(1, "x")]));
    stray.write("letter.txt", "x");
    let (full, _) = import(&source);
    let before = [&source, &empty, &stray, &full].map(Folder::files);

    full.run(&["import", source.text()])
        .failed("already holds data");
    stray
        .run(&["import", source.text()])
        .failed("already holds data");
    source.run(&["import", source.text()]).failed("is inside");
    crate::support::run(&source.path("new/data"), &["import", source.text()], &[])
        .failed("is inside");
    empty
        .run(&["import", stray.text()])
        .failed("holds no rooms/");
    empty.run(&["import", full.text()]).failed("own format");
    empty
        .run(&["import", &format!("{}/nowhere", stray.text())])
        .failed("No such file");
    assert_eq!([&source, &empty, &stray, &full].map(Folder::files), before);
    assert!(!source.path("new").exists());
}

#[test]
fn an_import_that_stops_halfway_is_never_served() {
    let source = Folder::new();
    let target = Folder::new();
    source.write("rooms/r.jsonl", lines(&[record(1, "x")]));
    fs::create_dir_all(source.path("notes/room-owners")).unwrap();
    std::os::unix::fs::symlink("nowhere", source.path("notes/room-owners/d-r.txt")).unwrap();
    target
        .run(&["import", source.text()])
        .failed("is unfinished: cannot read");
    target.find("rooms/slab", "r.1");
    for arguments in [&[][..], &["verify"], &["import", source.text()]] {
        target.run(arguments).failed("was interrupted");
    }
}

#[test]
fn a_byte_order_mark_loses_nothing_and_utf_16_is_named() {
    let source = Folder::new();
    let marked = |text: &str| format!("\u{feff}{text}");
    let [first, second] = [1, 2].map(|seq| marked(&lines(&[record(seq, "hi")])));
    source.write("rooms/lobby.jsonl", first.clone() + &second);
    source.write(".seqstate", marked(r#"{"reaped":{"floor":9,"gen":2}}"#));
    source.write(".counters", marked(r#"{"messages":1234}"#));
    let (target, report) = import(&source);
    assert_says(&report, &["skipped 0, changed 0"]);
    let server = target.serve();
    assert_eq!(server.messages("lobby"), ["1 hi", "2 hi"]);
    assert_eq!(server.stats()["counters"]["messages"], 1234);
    assert_eq!(server.next("reaped"), (10, 3));

    let wide = Vec::from_iter(first.encode_utf16().flat_map(u16::to_le_bytes));
    source.write("rooms/wide.jsonl", wide);
    assert_says(
        &import(&source).1,
        &["wide.jsonl: line 1: the file is UTF-16"],
    );
}
