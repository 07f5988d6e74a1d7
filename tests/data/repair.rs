//! `verify --repair`: the rest starts, and no seq, nonce or owner goes back.

use std::fs;
use std::ops::Range;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::sample::{
    ALICE, BOB, JOURNAL, STRANGER, assert_serves_sample, sample, sample_in_files, samples,
};
use crate::support::{Server, Signer};

/// Returns the report, and a server on the result.
#[track_caller]
fn repair(data: &Folder) -> (String, Server) {
    let report = data.run(&["verify", "--repair"]).succeeded();
    assert_says(&report, &["is repaired", "do not reach them"]);
    assert!(!data.path("repair").exists());
    data.run(&["verify"]).succeeded();
    (report, data.serve())
}

/// The frame of the first journal that holds `text`.
fn frame_with(data: &Folder, text: &str) -> Range<usize> {
    let bytes = data.read(JOURNAL);
    let at = data.find(JOURNAL, text);
    let magic = b"\xffTCJ";
    let end = memchr::memmem::find(&bytes[at..], magic).map_or(bytes.len(), |next| at + next);
    memchr::memmem::rfind(&bytes[..at], magic).unwrap()..end
}

#[track_caller]
fn assert_closed_to_strangers(server: &Server, room: &str) {
    let stranger = Signer::new(STRANGER);
    server.get(&stranger.claim_path(room, 1000)).refused("403");
    server
        .get(&stranger.say_path(room, 1000, "let me in"))
        .refused("403");
}

#[test]
fn damage_to_an_applied_frame_loses_nothing() {
    for data in samples() {
        data.flip(JOURNAL, data.find(JOURNAL, "signed hello"));
        let damaged = data.read(JOURNAL);
        let (report, server) = repair(&data);
        assert_says(&report, &["nothing is lost"]);
        assert_serves_sample(&server);
        let aside = Folder::copy_of(&data.path("damaged")).files();
        assert!(aside.values().any(|(bytes, _)| *bytes == damaged));
    }
}

#[test]
fn a_frame_that_is_gone_takes_no_seq_with_it() {
    let data = sample();
    data.fill(JOURNAL, frame_with(&data, "first words"), 0);
    let (report, server) = repair(&data);
    assert_says(&report, &["the writes in it are lost"]);

    assert_eq!(server.messages("lobby").last().unwrap(), "4 sent once");
    assert_eq!(server.messages("d-plans"), ["1 the plan", "2 agreed"]);
    assert_eq!(server.note("cfg/colour").unwrap(), "green");
    // Nothing shows that these two were written to, or that the second ever existed.
    assert!(server.next("lobby").0 > 5 && server.next("fresh").0 > 1);
    // These two cannot have been: one has a later message, and the other was on another core.
    let reply = server
        .get(&format!(
            "{}?format=json",
            Signer::new(BOB).say_path("d-plans", 2, "next")
        ))
        .ok();
    assert_eq!(
        (&reply.json()["posted"]["seq"], server.next("other").0),
        (&3.into(), 2)
    );
}

#[test]
fn a_reader_at_the_last_message_before_a_skip_is_not_left_spinning() {
    let data = sample();
    data.fill(JOURNAL, frame_with(&data, "first words"), 0);
    let view = repair(&data)
        .1
        .get("/r/quiet?since=1&wait=0.05&format=json")
        .ok()
        .json();
    assert!(
        view["wait_held"] == true || view["last_seq"] == view["head_seq"],
        "{view}"
    );
}

#[test]
fn what_a_damaged_frame_still_shows_stays_guarded() {
    for data in samples() {
        let alice = Signer::new(ALICE);
        let bob = Signer::new(BOB);
        data.overwrite(JOURNAL, "first words", "forged");
        let (_, server) = repair(&data);
        assert_eq!(server.messages("fresh"), ["1 [lost to disk damage]"]);
        server
            .get(&alice.say_path("fresh", 9, "first words"))
            .refused("400 nonce 9 is not greater than 9");
        assert_closed_to_strangers(&server, "d-new");
        server.get(&bob.claim_path("d-new", 3)).refused("403");
        assert!(server.next("lobby").0 > 5);
    }
}

#[test]
fn either_half_of_a_claim_keeps_its_room_closed() {
    for wiped in ["room-owners", "room-nonce"] {
        let data = sample();
        let bob = Signer::new(BOB);
        let at = data.find(JOURNAL, wiped);
        data.fill(JOURNAL, at..at + 20, 0);
        let (_, server) = repair(&data);
        assert_closed_to_strangers(&server, "d-new");
        server
            .run(&["admin", "delete-note", "room-owners", "d-new"])
            .succeeded();
        server
            .get(&bob.claim_path("d-new", 3))
            .refused("403 nonce 3 was already used");
        server.next("d-new");
    }
}

#[test]
fn a_repair_that_stopped_short_of_its_commit_can_be_run_again() {
    let data = sample();
    data.flip(JOURNAL, data.find(JOURNAL, "signed hello"));
    // With this in the way, it fails after its checkpoint has written to the ring files.
    data.write("damaged", "");
    data.run(&["verify", "--repair"]).failed("cannot repair");
    fs::remove_file(data.path("damaged")).unwrap();
    data.write("repair/UNFINISHED", "");
    data.run(&["verify"]).failed("has the damage");
    assert_serves_sample(&repair(&data).1);
}

#[test]
fn a_journal_that_is_cut_short_takes_no_seq_with_it() {
    let data = sample();
    let alice = Signer::new(ALICE);
    let cut = frame_with(&data, "agreed").start + 30;
    data.edit(JOURNAL, |bytes| bytes.truncate(cut));
    let (_, server) = repair(&data);
    let reply = server
        .get(&format!(
            "{}?format=json",
            alice.say_path("d-plans", 2, "next")
        ))
        .ok();
    assert!(reply.json()["posted"]["seq"].as_u64().unwrap() > 2);
}

#[test]
fn a_ring_keeps_the_records_around_damage_that_shows() {
    let data = sample();
    let alice = Signer::new(ALICE);
    let ring = data.file("rooms/lobby.");
    data.fill(&ring, 20..data.find(&ring, "signed hello"), 0);
    let (_, server) = repair(&data);
    assert_eq!(
        server.messages("lobby"),
        ["3 [removed by the operator]", "4 sent once", "5 last words"]
    );
    server
        .get(&alice.say_path("lobby", 5, "signed hello"))
        .refused("400 nonce 5 is not greater than 5");
    assert_eq!(server.next("lobby"), (6, 1));
}

#[test]
fn a_room_outlives_its_whole_ring() {
    let data = sample_in_files();
    let alice = Signer::new(ALICE);
    data.overwrite(&data.file("rooms/quiet."), "undisturbed", "forged");
    fs::remove_file(data.path(&data.file("rooms/d-plans."))).unwrap();
    let (_, server) = repair(&data);
    assert_eq!(server.messages("quiet"), ["1 [lost to disk damage]"]);
    assert_eq!(server.next("quiet"), (2, 1));
    assert_eq!(
        server.messages("d-plans"),
        ["1 [lost to disk damage]", "2 agreed"]
    );
    server
        .get(&alice.say_path("d-plans", 1, "the plan"))
        .refused("400 nonce 1 is not greater than 1");
    assert_closed_to_strangers(&server, "d-plans");
}

#[test]
fn a_lost_note_is_gone_but_a_lost_owner_keeps_the_room_closed() {
    let alice = Signer::new(ALICE);
    // The second leaves no row that says whose owner it was.
    for (text, with) in [
        (&*alice.did, "forged"),
        ("room-ownersd-plans", "room-ownersd-plxyz"),
    ] {
        let data = sample();
        data.overwrite("catalog.db", text, with);
        data.overwrite("catalog.db", "an unlisted value", "forged");
        let (report, server) = repair(&data);
        assert_says(
            &report,
            &[
                "note cfg/p-key: set aside",
                "note room-owners/d-plans: lost",
            ],
        );
        assert_eq!(server.note("cfg/p-key"), None);
        assert_closed_to_strangers(&server, "d-plans");
        server
            .get(&Signer::new(BOB).say_path("d-plans", 2, "still allowed"))
            .ok();
    }
}

#[test]
fn a_lost_counter_lets_no_old_url_through() {
    let data = sample();
    let alice = Signer::new(ALICE);
    data.overwrite("catalog.db", "room-nonced-plans", "room-xxxxx");
    let (_, server) = repair(&data);
    server
        .get(&alice.set_path("room-allow", "d-plans", 10, "none"))
        .refused("403 nonce 10 was already used");
    server
        .get(&alice.say_path("d-plans", 2, "still the owner"))
        .ok();
}

#[test]
fn a_room_whose_row_lost_its_name_keeps_its_seq() {
    let data = sample();
    data.overwrite("catalog.db", "quiet", "quiek");
    assert_eq!(repair(&data).1.next("quiet").0, 2);
}

#[test]
fn a_catalog_past_reading_is_left_as_it_is() {
    let data = sample();
    let page = data.find("catalog.db", "quiet") / 4096 * 4096;
    data.fill("catalog.db", page..page + 4096, 0);
    let before = data.files();
    data.run(&["verify", "--repair"]).failed("restore a backup");
    assert_eq!(data.files(), before);
}
