//! The migration from each older format, with a crash, an error or a full disk at each of its steps.
//!
//! Each time the directory must be whole in one format or the other, and the next start must give
//! exactly what an undisturbed migration gives. SQLite's own commit is taken to be atomic.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use rusqlite::Connection;
use rusqlite::types::Value;
use technocore_chat::config::Settings;
use technocore_chat::storage::catalog::Catalog;
use technocore_chat::storage::ring::RingReader;
use technocore_chat::storage::{self, recover};

use crate::disk::{Barrier, CatalogFault, FakeDisk, Fault, Phase};

/// Power cuts land unsynced sectors at random, so each step is tried with several seeds.
const SEEDS_A_STEP: u64 = 3;

/// The kept directory of a format, as a crash left it.
struct OldFormat {
    catalog: Connection,
    files: BTreeMap<String, Vec<u8>>,
    _scratch: tempfile::TempDir,
}

impl OldFormat {
    fn load(format: u32) -> Self {
        let root =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/formats/{format}"));
        let mut paths = vec![PathBuf::from("FORMAT")];
        for directory in ["journal", "rooms"] {
            for entry in fs::read_dir(root.join(directory)).unwrap() {
                paths.push(Path::new(directory).join(entry.unwrap().file_name()));
            }
        }
        let mut files = BTreeMap::new();
        for path in paths {
            let content = fs::read(root.join(&path)).unwrap();
            files.insert(path.to_str().unwrap().to_owned(), content);
        }

        // A database in memory cannot have a log, so a copy is taken out of that mode.
        let scratch = tempfile::tempdir().unwrap();
        let copy = scratch.path().join("catalog.db");
        fs::copy(root.join("catalog.db"), &copy).unwrap();
        let catalog = Connection::open(copy).unwrap();
        catalog
            .execute_batch("PRAGMA journal_mode = DELETE")
            .unwrap();
        Self {
            catalog,
            files,
            _scratch: scratch,
        }
    }

    fn disk(&self, seed: u64) -> Arc<FakeDisk> {
        let disk = FakeDisk::new(Rng::with_seed(seed));
        for (path, content) in &self.files {
            disk.volume().plant(path, content);
        }
        disk.plant_catalog(&self.catalog);
        Arc::new(disk)
    }

    /// Whether the last release would find all that it left. It ignores other files, and bytes
    /// past a ring's recorded length. The stamp is judged apart.
    fn is_intact_on(&self, disk: &FakeDisk) -> bool {
        let has_every_file = self.files.iter().all(|(path, content)| {
            read(disk, path).is_some_and(|found| {
                found == *content
                    || path == "FORMAT"
                    || (path.starts_with("rooms/") && found.starts_with(content))
            })
        });
        has_every_file && rows(&disk.catalog.lock().unwrap()) == rows(&self.catalog)
    }
}

fn read(disk: &FakeDisk, path: &str) -> Option<Vec<u8>> {
    let volume = disk.volume();
    let exists = volume.paths().any(|other| other == path);
    exists.then(|| volume.content(path).to_vec())
}

type Rows = BTreeMap<String, Vec<Vec<Value>>>;

fn rows(catalog: &Connection) -> Rows {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'";
    let mut names = catalog.prepare(sql).unwrap();
    let mut tables = Rows::new();
    for name in names.query_map([], |row| row.get(0)).unwrap() {
        let name: String = name.unwrap();
        let mut select = catalog.prepare(&format!("SELECT * FROM {name}")).unwrap();
        let columns = select.column_count();
        let rows = select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect());
        tables.insert(name, rows.unwrap().map(Result::unwrap).collect());
    }
    tables
}

/// All that a server reads.
#[derive(Debug, PartialEq)]
struct Migrated {
    stamp: Option<Vec<u8>>,
    rows: Rows,
    rings: Vec<Option<Vec<u8>>>,
    /// The journals that are still to be replayed.
    journals: Vec<Option<Vec<u8>>>,
}

/// Returns how many journals would be replayed.
fn start(disk: &Arc<FakeDisk>) -> storage::Result<usize> {
    let settings =
        Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap();
    let recovered = recover(disk.clone(), Arc::new(settings))?;
    Ok(recovered.streams.len())
}

/// Takes away every fault, starts, and reads the result.
fn finish(disk: &Arc<FakeDisk>) -> Migrated {
    disk.volume().heal();
    disk.volume().crashed = false;
    disk.set_catalog_fault(None);
    let journal_count = start(disk).unwrap();
    let rooms = Catalog::open(&**disk).unwrap().rooms().unwrap();
    let rings = rooms.iter().map(|room| {
        let ring = RingReader::open(&**disk, &room.name, room.ring);
        ring.and_then(|ring| ring.read(0..room.ring.bytes)).ok()
    });
    let rings = rings.collect();
    // An error in an append makes the checkpoint write the ring anew, and one in a read leaves a small
    // ring in its file. So the ids and the places may differ.
    let without_ids = "UPDATE rooms SET file = 0, slot = NULL; \
                       UPDATE state SET value = json_remove(value, '$.last_file')";
    let outcome = disk.catalog.lock().unwrap().execute_batch(without_ids);
    outcome.unwrap();
    Migrated {
        stamp: read(disk, "FORMAT"),
        rings,
        journals: ["journal/1-0-0", "journal/1-1-0"][..journal_count]
            .iter()
            .map(|path| read(disk, path))
            .collect(),
        rows: rows(&disk.catalog.lock().unwrap()),
    }
}

fn has_committed(disk: &FakeDisk) -> bool {
    let catalog = disk.catalog.lock().unwrap();
    catalog.prepare("SELECT token FROM note_records").is_ok()
}

#[test]
fn a_crash_or_an_error_at_any_step_leaves_a_directory_that_opens_whole() {
    let (before_commit, after_commit) = stop_at_each_step(1, 0);
    assert!(before_commit > 100 && after_commit > 20);
    let (before_commit, after_commit) = stop_at_each_step(2, 2);
    assert!(
        before_commit >= 10 && after_commit >= 10,
        "{before_commit}, {after_commit}"
    );
}

/// The migration must leave `journal_count` journals to replay. Returns how often it was stopped
/// before its commit, and how often after.
fn stop_at_each_step(format: u32, journal_count: usize) -> (u32, u32) {
    let old = OldFormat::load(format);
    let expected = finish(&old.disk(0));
    assert_eq!(expected.journals.len(), journal_count);
    assert_eq!(expected.stamp.as_deref(), Some(&b"3\n"[..]));
    let mut stops_before_commit = 0;
    let mut stops_after_commit = 0;
    let mut step = 0;
    loop {
        // The first two cases are an error and a kill. The others are power cuts.
        for case in 0..2 + SEEDS_A_STEP {
            let disk = old.disk(u64::from(step) * 100 + case);
            let fault = if case == 0 {
                Fault::Error
            } else {
                Fault::Crash
            };
            disk.volume().armed = Some((fault, step));
            let _ = start(&disk);
            if disk.volume().struck.is_empty() {
                return (stops_before_commit, stops_after_commit);
            }
            if case >= 2 {
                disk.volume().cut_power();
            }
            if has_committed(&disk) {
                stops_after_commit += 1;
                // Under its own stamp, the last release would take the new catalog for damage.
                assert_eq!(
                    read(&disk, "FORMAT"),
                    expected.stamp,
                    "step {step}, case {case}"
                );
            } else {
                stops_before_commit += 1;
                assert!(old.is_intact_on(&disk), "step {step}, case {case}");
            }
            assert_eq!(finish(&disk), expected, "step {step}, case {case}");
        }
        step += 1;
    }
}

#[test]
fn a_full_disk_leaves_format_one_until_there_is_space() {
    let old = OldFormat::load(1);
    let expected = finish(&old.disk(0));
    let fillers: [fn(&FakeDisk, u64); 2] = [
        |disk, units| disk.volume().fill(units * 32),
        |disk, units| {
            let leaving_pages = units as u32;
            disk.set_catalog_fault(Some(CatalogFault::Full { leaving_pages }));
        },
    ];
    for fill in fillers {
        for units in 0.. {
            let disk = old.disk(units);
            fill(&disk, units);
            disk.volume().ballast_bytes = 1;
            let Err(error) = start(&disk) else {
                assert!(units > 3, "the disk was never too full");
                assert_eq!(finish(&disk), expected);
                break;
            };
            assert!(error.to_string().contains("too full to migrate"), "{error}");
            disk.volume().cut_power();
            assert!(old.is_intact_on(&disk), "{units} units free");
            assert_eq!(read(&disk, "FORMAT").unwrap(), b"1\n");
            assert_eq!(
                disk.volume().ballast_bytes,
                1,
                "the last release needs its ballast"
            );
            assert_eq!(finish(&disk), expected, "{units} units free");
        }
    }
}

#[test]
fn each_sync_of_the_new_rings_is_needed() {
    let old = OldFormat::load(1);
    let expected = finish(&old.disk(0));
    for barrier in [Barrier::File, Barrier::RoomsDirectory] {
        let is_noticed = (0..50).any(|seed| {
            let disk = old.disk(seed);
            disk.volume().omitted = Some((Phase::Recovery, barrier));
            start(&disk).unwrap();
            disk.volume().cut_power();
            finish(&disk) != expected
        });
        assert!(is_noticed, "{barrier:?}");
    }
}
