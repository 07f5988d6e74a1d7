//! `restore`: a backup's data comes back, and no follower's cursor is past a room's head.

use technocore_chat::protocol::Timestamp;
use technocore_chat::storage::catalog::{Catalog, Remembered};
use technocore_chat::storage::disk::{Contents, DataDirectory};

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::format_two;
use crate::sample::{ALICE, JOURNAL, PARTS, sample, samples};
use crate::support::{Server, Signer, eventually};

#[test]
fn every_room_goes_on_far_ahead_in_a_new_generation() {
    for backup in samples() {
        let data = Folder::new();
        let before = backup.files();
        let started = Timestamp::now().0 as u64;
        data.run(&["restore", backup.text()]).succeeded();
        let ended = Timestamp::now().0 as u64;
        assert_eq!(backup.files(), before);
        data.run(&["verify"]).succeeded();

        let server = data.serve();
        assert_eq!(server.messages("d-plans"), ["1 the plan", "2 agreed"]);
        assert_eq!(server.note("cfg/colour").unwrap(), "green");
        let replayed = Signer::new(ALICE).say_path("lobby", 5, "again");
        server.get(&replayed).refused("400 nonce 5 is not greater");
        // These are a live room, one that only a journal holds, a reaped one and a new one.
        for room in ["lobby", "fresh", "gone", "unknown"] {
            let (seq, generation) = server.next(room);
            assert!((started + 1..=ended + 1).contains(&seq), "{room}: {seq}");
            assert!(
                (started / 1000..=ended / 1000 + 1).contains(&generation),
                "{room}"
            );
        }
    }
}

#[test]
fn a_follower_from_after_the_backup_gets_the_next_message() {
    let original = Server::start(&[]);
    let backup = Folder::new();
    original.next("lobby");
    original.run(&["backup", backup.text()]).succeeded();
    for room in ["lobby", "lobby", "later", "later"] {
        original.next(room);
    }

    let data = Folder::new();
    data.run(&["restore", backup.text()]).succeeded();
    let mut server = data.serve();
    let seqs = ["lobby", "later"].map(|room| server.next(room).0);
    for (room, cursor, seq) in [("lobby", 3, seqs[0]), ("later", 2, seqs[1])] {
        let path = format!("/r/{room}?since={cursor}&format=json");
        assert_eq!(server.get(&path).ok().json()["messages"][0]["seq"], seq);
    }
    server.kill();
    server.restart(&[]);
    assert_eq!(
        server.messages("lobby"),
        ["1 next".to_owned(), format!("{} next", seqs[0])]
    );
}

fn next_rev(server: &Server, note: &str) -> u64 {
    let path = format!("/kv/{note}/set/value?lines=1&format=json");
    server.get(&path).ok().json()["rev"].as_u64().unwrap()
}

#[test]
fn no_rev_from_after_the_backup_is_given_out_again() {
    // The sample's revs are ahead of what the clock gives to a write.
    let lost = sample();
    let backup = sample();
    let original = lost.serve();
    let lost_revs = ["cfg/colour", "cfg/colour", "cfg/later"].map(|id| next_rev(&original, id));

    let data = Folder::new();
    data.run(&["restore", backup.text()]).succeeded();
    let server = data.serve();
    for note in ["cfg/later", "cfg/colour"] {
        assert!(next_rev(&server, note) > lost_revs[2], "{note}");
    }
}

#[test]
fn each_restore_goes_on_above_all_that_came_before() {
    let original = Server::start(&[]);
    let [sunday, monday, tuesday] = [(); 3].map(|()| Folder::new());
    for backup in [&sunday, &monday] {
        original.next("lobby");
        original.run(&["backup", backup.text()]).succeeded();
    }
    let mut highest = [0; 5];
    // Tuesday's backup is of the first restored copy.
    for (turn, backup) in [&monday, &sunday, &tuesday, &sunday]
        .into_iter()
        .enumerate()
    {
        let data = Folder::new();
        data.run(&["restore", backup.text()]).succeeded();
        let server = data.serve();
        let write = || {
            let [(seq, generation), (new_seq, new_generation)] =
                ["lobby", "new"].map(|room| server.next(room));
            [
                seq,
                generation,
                new_seq,
                new_generation,
                next_rev(&server, "cfg/colour"),
            ]
        };
        let first = write();
        assert!(
            first.iter().zip(highest).all(|(now, before)| *now > before),
            "{first:?} after {highest:?}"
        );
        assert!(first.iter().all(|number| *number < 1 << 53));
        if turn == 0 {
            server.run(&["backup", tuesday.text()]).succeeded();
        }
        for _ in 0..5 {
            highest = write();
        }
    }
}

#[test]
fn a_seq_that_is_past_the_clock_moves_on_by_the_skip() {
    let last_seq = 5_000_000_000_000_000;
    let backup = Folder::new();
    let mut original = backup.serve();
    original.next("lobby");
    original.stop();
    let directory = DataDirectory::open(backup.root(), Contents::Existing).unwrap();
    let moved = Catalog::open(&directory)
        .unwrap()
        .move_heads(|_, head| Remembered { last_seq, ..head });
    moved.unwrap();
    drop(directory);

    let data = Folder::new();
    data.run(&["restore", backup.text(), "--skip", "100"])
        .succeeded();
    assert_eq!(data.serve().next("lobby").0, last_seq + 101);
}

#[test]
fn a_room_that_starts_far_ahead_is_still_reaped_as_stillborn() {
    let original = Server::start(&[]);
    let backup = Folder::new();
    for room in ["lobby", "lobby"] {
        original.next(room);
    }
    original.run(&["backup", backup.text()]).succeeded();
    let data = Folder::new();
    data.run(&["restore", backup.text()]).succeeded();

    let server = Server::start(&[("CHAT_ROOT", data.text()), ("CHAT_STILLBORN_SECONDS", "1")]);
    let (seq, generation) = server.next("later");
    eventually("the room of one message is reaped", || {
        server.messages("later").is_empty()
    });
    assert_eq!(server.messages("lobby"), ["1 next", "2 next"]);
    assert_eq!(server.next("later"), (seq + 1, generation + 1));
}

#[test]
fn the_operators_rules_are_restored() {
    let data = Folder::new();
    let backup = crate::format_three::sample();
    data.run(&["restore", backup.text()]).succeeded();
    let server = data.serve();
    for part in PARTS {
        server.get(&format!("/t/tct_{part}/r/lobby")).refused("401");
        server.run(&["admin", "token", "resume", part]).succeeded();
        format_two::assert_keeps_rules(&server, part);
    }
}

#[test]
fn a_damaged_backup_restores_nothing() {
    let backup = sample();
    let data = Folder::new();
    backup.flip(JOURNAL, backup.find(JOURNAL, "sent once"));
    let findings = data
        .run(&["restore", backup.text()])
        .failed("nothing was restored");
    assert_says(&findings, &[JOURNAL]);
    assert!(data.files().is_empty());
}

#[test]
fn a_wrong_backup_or_target_is_refused() {
    let backup = sample();
    let data = sample();
    let before = data.files();
    data.run(&["restore", backup.text()])
        .failed("already holds data");
    assert_eq!(data.files(), before);

    let empty = Folder::new();
    empty
        .run(&["restore", Folder::new().text()])
        .failed("name a backup");
    let too_far = empty.run(&["restore", backup.text(), "--skip", "9007199254740992"]);
    assert_eq!(too_far.status.code(), Some(2));
    assert!(empty.files().is_empty());
}
