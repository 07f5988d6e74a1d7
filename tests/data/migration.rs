//! What format 1 kept in other places, and the migration's cost at full size.
//!
//! tests/simulation crashes the migration, and fills the disk under it.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Instant;

use rusqlite::Connection;
use technocore_chat::storage::Report;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::sample::kept;
use crate::support;

const SERVING: &str = r#""message":"serving""#;

fn format_one_with(sql: &str) -> Folder {
    let data = Folder::copy_of(&kept(1));
    let catalog = Connection::open(data.path("catalog.db")).unwrap();
    catalog.execute_batch(sql).unwrap();
    data
}

#[test]
fn bans_still_hold() {
    let data = format_one_with(
        r#"INSERT INTO state VALUES ('bans', '[
            {"target": "127.0.0.0/8", "until": 4102444800000000},
            {"target": "192.0.2.0/24", "until": null}
        ]')"#,
    );
    let server = data.serve();
    assert_says(
        &server.run(&["admin", "bans"]).succeeded(),
        &["127.0.0.0/8 until 2100-01-01", "192.0.2.0/24 until it is"],
    );
    server.get("/r/lobby/say/alice/hello").refused("403");
}

#[test]
fn new_rooms_still_skip_what_a_repair_lost() {
    let data = format_one_with("INSERT INTO state VALUES ('seq_floor', '40')");
    assert_eq!(data.serve().next("new"), (41, 1));
}

#[test]
fn a_crash_between_the_stamp_and_the_commit_leaves_a_whole_directory() {
    let data = Folder::copy_of(&kept(2));
    data.write("FORMAT", "3\n");
    data.run(&["verify"]).succeeded();
    crate::format_two::assert_serves_sample(&data.serve());
}

/// The release of format 2 raised the stamp after its commit, and so could leave this behind.
#[test]
fn a_crash_before_the_stamp_was_raised_leaves_a_whole_directory() {
    let data = Folder::copy_of(&kept(1));
    data.serve().kill();
    data.write("FORMAT", "1\n");
    data.run(&["verify"]).succeeded();
    crate::sample::assert_serves_sample(&data.serve());
    assert_eq!(data.read("FORMAT"), b"3\n");
}

#[test]
fn long_work_says_how_far_it_has_come() {
    static SHOWN: OnceLock<String> = OnceLock::new();
    let report = Report {
        on_line: |_| Ok(()),
        on_progress: |line| _ = SHOWN.set(line.to_owned()),
    };
    let progress = report.progress("copying notes", Some(3));
    progress.step();
    let shown = support::wait_for("progress is shown", || SHOWN.get());
    assert!(shown.starts_with("copying notes: 1 of 3 ("), "{shown}");
}

fn count_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

/// Adds rooms of one message, and notes of 160 bytes whose times are in no order.
fn enlarge(data: &Folder, rooms: u64, notes: u64) {
    let catalog = Connection::open(data.path("catalog.db")).unwrap();
    let setup = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144; BEGIN";
    catalog.execute_batch(setup).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut time = || 4_102_444_800_000_000 + random.i64(0..1 << 40);

    let ring = b"{\"seq\":1,\"ts\":\"2100-01-01T00:00:00Z\",\"from\":\"a\",\"text\":\"hello\"}\n";
    let sql = "INSERT INTO rooms VALUES (?, 1, 1, ?, ?, ?, ?, 1, 1)";
    let mut insert = catalog.prepare(sql).unwrap();
    for file in 100..100 + rooms {
        let name = format!("room-{file}");
        std::fs::write(data.path(&format!("rooms/{name}.{file}.jsonl")), ring).unwrap();
        let row = (name, time(), file, ring.len(), crc32fast::hash(ring));
        insert.execute(row).unwrap();
    }

    let sql = "INSERT INTO notes VALUES (?1, 0, ?2, ?3, ?3, ?4, ?5)";
    let mut insert = catalog.prepare(sql).unwrap();
    for number in 0..notes {
        let ns = format!("ns-{:05}", number / 1000);
        let key = format!("key-{number:012}");
        let value = format!("{number:0160}");
        let checksum = crc32fast::hash(format!("{ns}/{key}/{value}").as_bytes());
        insert.execute((ns, key, time(), checksum, value)).unwrap();
    }
    let totals = format!(
        "INSERT OR REPLACE INTO namespaces SELECT ns, count(*) FROM notes GROUP BY ns;
         UPDATE state SET value = json_set(value, '$.last_file', 100 + {rooms},
             '$.tally.notes', (SELECT count(*) FROM notes),
             '$.tally.note_bytes', (SELECT sum(octet_length(value)) FROM notes))
         WHERE name = 'ledger';
         COMMIT; PRAGMA journal_mode = WAL"
    );
    catalog.execute_batch(&totals).unwrap();
}

/// It also prints the migration's time and peak memory. docs/data.md says how to run it at full size.
#[test]
fn a_large_directory_is_migrated_whole() {
    let rooms = count_from("MIGRATION_ROOMS", 100);
    let notes = count_from("MIGRATION_NOTES", 3_000);
    let data = Folder::copy_of(&kept(1));
    enlarge(&data, rooms, notes);
    // The first sync of the migration must not pay for writing the sample.
    rustix::fs::syncfs(std::fs::File::open(data.root()).unwrap()).unwrap();
    let mib_of = |path| data.path(path).metadata().unwrap().len() >> 20;
    let catalog_before = mib_of("catalog.db");

    let (log, log_end) = std::io::pipe().unwrap();
    let started = Instant::now();
    let mut server = support::binary()
        .env("CHAT_ROOT", data.root())
        .env("CHAT_MAX_ROOMS", "1000000")
        .env("CHAT_MAX_NOTES_TOTAL", "10000000")
        .stdout(Stdio::from(log_end.try_clone().unwrap()))
        .stderr(log_end)
        .spawn()
        .unwrap();
    let mut logged = String::new();
    for line in BufReader::new(&log).lines() {
        let line = line.unwrap();
        println!("{line}");
        logged.push_str(&line);
        if line.contains(SERVING) {
            break;
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    server.kill().unwrap();
    server.wait().unwrap();
    assert_says(
        &logged,
        &["migrating the data", "migrated the data", SERVING],
    );
    let peak = status.lines().find(|line| line.starts_with("VmHWM"));
    println!(
        "{rooms} rooms and {notes} notes: serving after {seconds:.1} s, {}; \
         the catalog went from {catalog_before} MiB to {} MiB",
        peak.unwrap(),
        mib_of("catalog.db")
    );

    let verified = support::binary()
        .arg("verify")
        .env("CHAT_ROOT", data.root())
        .output();
    let totals = format!("rooms {}, notes {}", rooms + 6, notes + 7);
    assert_says(&verified.unwrap().succeeded(), &[&totals]);
}
