//! SQLite's log, the journals, the replaced ring files and the pace of checkpoints keep to their
//! bounds, whatever readers, backups and the reaper do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use technocore_chat::config::Settings;
use technocore_chat::config::limits::{CATALOG_LOG_BYTES_MAX, CHECKPOINT_INTERVAL};
use technocore_chat::protocol::Timestamp;
use technocore_chat::storage::catalog::Catalog;
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::storage::journal::Entry;
use technocore_chat::storage::stand_in::bare_note;
use technocore_chat::storage::{Checkpointer, recover};

use crate::folder::{Chat, Folder, Outcome};
use crate::sample::{CommitIn, extended_sample, sample};
use crate::support::{Server, eventually};
use crate::writer::note_id;

const MIB: usize = 1 << 20;

fn open(data: &Folder) -> (Arc<DataDirectory>, Checkpointer) {
    let disk = Arc::new(DataDirectory::open(data.root(), Contents::Any).unwrap());
    let settings =
        Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap();
    let recovered = recover(disk.clone(), Arc::new(settings)).unwrap();
    (disk, recovered.checkpointer)
}

/// Commits about `bytes` of new pages.
fn commit(catalog: &Catalog, bytes: usize) {
    let sql = "INSERT OR REPLACE INTO state VALUES ('filler', randomblob(?))";
    catalog.connection().execute(sql, [bytes]).unwrap();
}

#[test]
fn the_log_keeps_to_its_bound_under_readers_that_always_overlap() {
    let data = Folder::new();
    let (disk, mut checkpointer) = open(&data);
    let is_done = AtomicBool::new(false);
    let mut sizes = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            let readers = [0, 1].map(|_| Catalog::open(&*disk).unwrap());
            let begin = "BEGIN; SELECT count(*) FROM rooms";
            readers[1].connection().execute_batch(begin).unwrap();
            // Each read begins before the one before it ends.
            for turn in (0..20_000).take_while(|_| !is_done.load(Relaxed)) {
                readers[turn % 2].connection().execute_batch(begin).unwrap();
                readers[1 - turn % 2]
                    .connection()
                    .execute_batch("COMMIT")
                    .unwrap();
                thread::sleep(std::time::Duration::from_millis(5));
            }
        });
        for _ in 0..12 {
            commit(checkpointer.catalog(), 8 * MIB);
            checkpointer.delete_obsolete().unwrap();
            sizes.push(checkpointer.catalog().log_bytes().unwrap());
        }
        is_done.store(true, Relaxed);
    });
    let longest = *sizes.iter().max().unwrap();
    assert!(longest > 16 * MIB as u64, "the readers held nothing back");
    assert!(longest <= CATALOG_LOG_BYTES_MAX, "{sizes:?}");
}

#[test]
fn the_catalog_file_stands_still_for_a_backup_until_the_log_must_be_emptied() {
    let data = Folder::new();
    let (_disk, mut checkpointer) = open(&data);
    let patient = checkpointer.begin_backup().unwrap();
    let before = data.read("catalog.db");
    commit(checkpointer.catalog(), MIB);
    let stalled = checkpointer.begin_backup().unwrap();
    assert_eq!(stalled.log_bytes, data.read("catalog.db-wal").len() as u64);
    checkpointer.confirm_catalog_copied(patient).unwrap();
    commit(checkpointer.catalog(), MIB);
    checkpointer.delete_obsolete().unwrap();
    assert!(data.read("catalog.db") == before);

    // A smaller bound stands in for the real one, which is too slow to reach here.
    checkpointer.catalog().empty_log_above(MIB as u64).unwrap();
    assert!(data.read("catalog.db-wal").is_empty());
    let later = checkpointer.begin_backup().unwrap();
    assert!(checkpointer.confirm_catalog_copied(stalled).is_err());
    checkpointer.confirm_catalog_copied(later).unwrap();
}

#[test]
fn a_stalled_backup_keeps_only_the_files_that_it_needs() {
    let data = Folder::new();
    let server = Server::start(&[
        ("CHAT_ROOT", data.text()),
        ("CHAT_ROOM_RING_BYTES", "65536"),
        ("CHAT_DUPE_FILTER_SECONDS", "0"),
    ]);
    server.outgrow_slab("lobby");
    let stalled = technocore_chat::admin::hold(data.root(), false).unwrap();
    let needed = data.file("rooms/lobby.");

    // Each round overflows the ring, and its second backup makes the server save that.
    let say = format!("/r/lobby/say/alice/{}?ack=1", "x".repeat(4000));
    let mut client = server.connect();
    for _ in 0..3 {
        for _ in 0..17 {
            client.get(&say).ok();
        }
        server.run(&["backup", Folder::new().text()]).succeeded();
    }
    let rings = || {
        let entries = std::fs::read_dir(data.path("rooms")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().starts_with("lobby."))
            .count()
    };
    eventually("only the first file and the last are left", || rings() == 2);
    assert!(data.path(&needed).exists());

    drop(stalled);
    eventually("the first file is deleted", || !data.path(&needed).exists());
}

#[test]
fn applied_journals_are_deleted_during_a_backup() {
    let data = sample();
    let (_disk, mut checkpointer) = open(&data);
    checkpointer.begin_backup().unwrap();
    checkpointer.checkpoint(Default::default()).unwrap();
    checkpointer.delete_obsolete().unwrap();
    assert_eq!(std::fs::read_dir(data.path("journal")).unwrap().count(), 0);
}

#[test]
fn thousands_of_idle_notes_are_reaped_with_no_extra_checkpoint() {
    let data = extended_sample(CommitIn::Database, |writer, part| {
        for key in 0..5000 {
            let id = note_id(&format!("{part}/{key}"));
            writer.add(&Entry::SetNote {
                id,
                note: bare_note(&id, "idle", Timestamp(0)),
                replaced_bytes: None,
            });
        }
        writer.commit();
    });
    let started = Instant::now();
    let server = data.serve();
    eventually("only the sample's own notes are left", || {
        server.stats()["notes"]["total"] == 7
    });
    let checkpoints = server.metric("chat_checkpoint_duration_seconds_count");
    let intervals = started.elapsed().div_duration_f64(CHECKPOINT_INTERVAL);
    assert!(
        (1.0..=1.0 + intervals).contains(&checkpoints),
        "{checkpoints} checkpoints in {intervals} intervals"
    );
}
