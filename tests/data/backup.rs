//! `backup`, beside a running server and of a stopped one.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use serde_json::Value;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::sample::{assert_serves_sample, sample, sample_in_files, samples};
use crate::support::{Server, eventually};

const WRITES_MAX: u64 = 20_000;

#[test]
fn a_copy_made_under_load_holds_every_write_answered_before_it() {
    // The smallest ring, so that files are replaced while they are being copied.
    let server = Server::start(&[("CHAT_ROOM_RING_BYTES", "65536")]);
    let answered = [0, 0, 0].map(AtomicU64::new);
    let stop = AtomicBool::new(false);
    let copies = thread::scope(|scope| {
        for (writer, answered) in answered.iter().enumerate() {
            let mut client = server.connect();
            let stop = &stop;
            let padding = "x".repeat(1500);
            scope.spawn(move || {
                for count in (1..=WRITES_MAX).take_while(|_| !stop.load(SeqCst)) {
                    client
                        .get(&format!("/r/room-{writer}/say/w/{count}-{padding}?ack=1"))
                        .ok();
                    client.get(&format!("/kv/count/{writer}/set/{count}")).ok();
                    answered.store(count, SeqCst);
                }
            });
        }
        let copies = [60, 120, 180].map(|writes| {
            eventually("the writers get on", || {
                answered.iter().all(|count| count.load(SeqCst) >= writes)
            });
            let before = answered.each_ref().map(|count| count.load(SeqCst));
            let copy = Folder::new();
            let output = server.run(&["backup", copy.text()]);
            (before, copy, output)
        });
        stop.store(true, SeqCst);
        copies
    });

    for (before, copy, output) in copies {
        output.succeeded();
        let restored = copy.serve();
        for (writer, before) in before.into_iter().enumerate() {
            let export = restored.get(&format!("/r/room-{writer}/export")).ok();
            let records: Vec<Value> = export
                .lines()
                .iter()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect();
            let last = restored.next(&format!("room-{writer}")).0 - 1;
            for (record, seq) in records.iter().rev().zip((1..=last).rev()) {
                assert!(
                    record["seq"] == seq
                        && record["text"]
                            .as_str()
                            .unwrap()
                            .starts_with(&format!("{seq}-"))
                );
            }
            let noted: u64 = restored
                .note(&format!("count/{writer}"))
                .unwrap()
                .parse()
                .unwrap();
            assert!(
                records.len() > 10 && last >= before && noted >= before,
                "{last} and {noted}, after {before}"
            );
        }
    }
}

#[test]
fn a_copy_of_a_running_server_is_private_and_has_everything() {
    let data = sample();
    let copy = Folder::new();
    let server = data.serve();
    assert_says(
        &server.run(&["backup", copy.text()]).succeeded(),
        &["rooms 6, notes 7"],
    );
    for path in copy.files().keys() {
        assert_eq!(
            copy.path(path).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{path}"
        );
    }
    assert_serves_sample(&copy.serve());
}

#[test]
fn a_copy_of_a_crashed_server_carries_its_journals() {
    for data in samples() {
        let copy = Folder::new();
        let before = data.files();
        data.run(&["backup", copy.text()]).succeeded();
        assert_eq!(data.files(), before);
        assert_eq!(copy.read("FORMAT"), data.read("FORMAT"));
        assert_serves_sample(&copy.serve());
    }

    let mut server = Server::start(&[]);
    let copy = Folder::new();
    server.next("lobby");
    server.kill();
    server.run(&["backup", copy.text()]).succeeded();
    assert_eq!(copy.serve().messages("lobby"), ["1 next"]);
}

#[test]
fn damage_is_named_and_does_not_cost_the_other_rooms_their_copy() {
    let data = sample_in_files();
    let copy = Folder::new();
    let ring = data.file("rooms/quiet.");
    data.flip(&ring, data.find(&ring, "undisturbed"));
    assert_says(
        &data
            .run(&["backup", copy.text()])
            .failed("is finished, but holds the damage"),
        &[&ring],
    );
    assert_eq!(copy.serve().messages("d-plans"), ["1 the plan", "2 agreed"]);
}

#[test]
fn a_wrong_source_or_target_is_refused() {
    let data = sample();
    let full = sample();
    let empty = Folder::new();
    let before = full.files();
    data.run(&["backup", full.text()])
        .failed("already holds data");
    data.run(&["backup", &format!("{}/copy", data.text())])
        .failed("is inside");
    empty
        .run(&["backup", full.text()])
        .failed("holds no technocore-chat data");
    assert_eq!(full.files(), before);
}
