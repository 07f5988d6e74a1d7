//! Small rooms share one file. Each command that works on a directory treats a slot as it does a file.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::sample::{assert_serves_sample, kept, sample};

const SLAB: &str = "rooms/slab";
const QUIET: &str = "rooms/slab, the slot of quiet";

fn ring_files(data: &Folder) -> Vec<String> {
    let entries = fs::read_dir(data.path("rooms")).unwrap();
    let paths = entries.map(|entry| format!("rooms/{}", entry.unwrap().file_name().display()));
    paths.filter(|path| path != SLAB).collect()
}

#[test]
fn a_room_has_no_file_until_it_outgrows_the_largest_slot() {
    let data = Folder::new();
    let mut server = data.serve();
    let mut expected = Vec::new();
    // The first messages take the room through each size of slot.
    for (seq, bytes) in (1..).zip([1, 1, 200, 400, 1000, 2000, 4000, 4000, 4000, 4000]) {
        assert_eq!(ring_files(&data), [""; 0], "before message {seq}");
        let text = seq.to_string() + &"x".repeat(bytes);
        server.get(&format!("/r/lobby/say/alice/{text}")).ok();
        expected.push(format!("{seq} {text}"));
        server.restart(&[]);
        assert_eq!(server.messages("lobby"), expected);
    }
    server.stop();
    data.find(&data.file("rooms/lobby."), "1x");
    let left = memchr::memmem::find(&data.read(SLAB), b"xx");
    assert_eq!(left, None, "a slot was not wiped");
    data.run(&["verify"]).succeeded();
}

#[test]
fn purged_rooms_give_their_blocks_back() {
    let data = Folder::new();
    let mut server = data.serve();
    for room in 0..8 {
        let text = room.to_string().repeat(3000);
        server.get(&format!("/r/p-{room}/say/alice/{text}")).ok();
    }
    server.restart(&[]);
    let blocks = || fs::metadata(data.path(SLAB)).unwrap().blocks();
    let before = blocks();
    for room in 0..6 {
        let room = format!("p-{room}");
        server.run(&["admin", "purge", &room]).succeeded();
    }
    assert!(blocks() <= before / 2, "{} of {before}", blocks());
    assert_eq!(server.messages("p-7").len(), 1);
}

#[test]
fn a_migration_moves_the_small_rooms_into_the_slab() {
    for format in [1, 2] {
        let data = Folder::copy_of(&kept(format));
        assert!(ring_files(&data).len() >= 5);
        data.serve().kill();
        assert_eq!(ring_files(&data), [""; 0]);
        assert_eq!(data.serve().messages("quiet"), ["1 undisturbed"]);
    }
}

#[test]
fn a_migration_leaves_a_damaged_file_for_a_repair() {
    let data = Folder::copy_of(&kept(2));
    let ring = data.file("rooms/quiet.");
    data.flip(&ring, data.find(&ring, "undisturbed"));
    data.serve().get("/r/quiet").refused("503");
    assert_eq!(ring_files(&data), [ring]);
}

#[test]
fn damage_to_a_slot_is_named_by_every_command_and_costs_one_room() {
    for harmed in ["undisturbed", "quiet."] {
        let data = sample();
        data.flip(SLAB, data.find(SLAB, harmed));
        assert_says(&data.run(&["verify"]).failed("verify --repair"), &[QUIET]);

        let copy = Folder::new();
        let backup = data.run(&["backup", copy.text()]);
        assert_says(&backup.failed("holds the damage"), &[QUIET]);
        assert_eq!(copy.serve().messages("d-plans"), ["1 the plan", "2 agreed"]);

        let mut server = data.serve();
        server.get("/r/quiet").refused("503");
        let redaction = server.run(&["admin", "redact", "quiet", "1"]);
        redaction.failed("verify --repair");
        server.stop();
        assert!(!server.log().contains("undisturbed"));

        data.run(&["verify", "--repair"]).succeeded();
        server.restart(&[]);
        assert_eq!(server.messages("quiet"), ["1 [lost to disk damage]"]);
        assert_eq!(server.next("quiet"), (2, 1));
        assert_eq!(server.messages("d-plans"), ["1 the plan", "2 agreed"]);
    }
}

#[test]
fn a_repair_keeps_the_records_of_a_slot_around_damage_that_shows() {
    let data = Folder::new();
    let mut server = data.serve();
    for text in ["first", "second", "third"] {
        server.get(&format!("/r/p-room/say/alice/{text}")).ok();
    }
    server.stop();
    data.overwrite(SLAB, "second", "\0\0\0");
    data.run(&["verify", "--repair"]).succeeded();
    assert_eq!(data.serve().messages("p-room"), ["1 first", "3 third"]);
}

#[test]
fn a_slot_whose_row_has_another_name_is_shown_under_neither_and_its_seqs_go_on() {
    let data = sample();
    let catalog = rusqlite::Connection::open(data.path("catalog.db")).unwrap();
    let renamed = catalog.execute("UPDATE rooms SET name = 'quieu' WHERE name = 'quiet'", []);
    assert_eq!(renamed, Ok(1));
    drop(catalog);
    Folder::copy_of(data.root())
        .serve()
        .get("/r/quieu")
        .refused("503");

    data.run(&["verify", "--repair"]).succeeded();
    let files = data.files().into_keys();
    let aside: Vec<_> = files.filter(|path| path.contains("rooms-quiet.")).collect();
    data.find(&aside[0], "undisturbed");
    let server = data.serve();
    assert_eq!(server.messages("quieu"), ["1 [lost to disk damage]"]);
    assert_eq!(server.next("quiet").0, 2);
}

#[test]
fn a_backup_takes_nothing_from_outside_the_slots_in_use() {
    let data = sample();
    data.edit(SLAB, |bytes| bytes.extend(b"left by a crash"));
    let copy = Folder::new();
    data.run(&["backup", copy.text()]).succeeded();
    assert!(memchr::memmem::find(&copy.read(SLAB), b"crash").is_none());
    assert_serves_sample(&copy.serve());
}

#[test]
fn a_slot_that_a_backup_needs_is_kept_until_that_ends() {
    let data = Folder::new();
    let server = data.serve();
    server.next("p-room");
    let stalled = technocore_chat::admin::hold(data.root(), false).unwrap();
    let slab = data.read(SLAB);
    server.outgrow_slab("p-room");
    server.run(&["backup", Folder::new().text()]).succeeded();
    data.file("rooms/p-room.");
    assert_eq!(data.read(SLAB), slab);

    drop(stalled);
    crate::support::eventually("the slot is wiped", || {
        data.read(SLAB).iter().all(|byte| *byte == 0)
    });
}

#[test]
fn a_repair_finds_a_slot_by_its_label_if_the_row_points_elsewhere() {
    let data = sample();
    let catalog = rusqlite::Connection::open(data.path("catalog.db")).unwrap();
    let moved = catalog.execute("UPDATE rooms SET slot = 1 WHERE name = 'quiet'", []);
    assert_eq!(moved, Ok(1));
    drop(catalog);
    let report = data.run(&["verify", "--repair"]).succeeded();
    assert_says(&report, &["nothing is lost"]);
    assert_serves_sample(&data.serve());
}

#[test]
fn a_repair_keeps_a_copy_of_a_slot_whose_label_is_unreadable() {
    let data = sample();
    data.overwrite(SLAB, "quiet.", "?????");
    data.run(&["verify", "--repair"]).succeeded();
    data.find(&data.file("damaged/"), "undisturbed");
}

#[test]
fn a_catalog_that_only_seems_old_costs_no_slab() {
    let harms: [fn(&Folder); 2] = [
        |data| {
            let catalog = rusqlite::Connection::open(data.path("catalog.db")).unwrap();
            catalog.pragma_update(None, "user_version", 2).unwrap();
        },
        |data| data.write("catalog.db", fs::read(kept(2).join("catalog.db")).unwrap()),
    ];
    for harm in harms {
        let data = Folder::copy_of(&kept(2));
        let mut server = data.serve();
        server.next("newer");
        server.stop();
        let slab = data.read(SLAB);
        harm(&data);
        assert!(!data.run(&[]).status.success());
        assert_eq!(data.read(SLAB), slab);
    }
}
