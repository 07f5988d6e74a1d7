//! No work on a room takes memory that grows with the room.
//!
//! Each step runs on a small room and on a large one, and the processes' peaks are compared.
//! docs/storage.md says how to run this at a team's full size.

use std::process::Stdio;
use std::time::Duration;

use technocore_chat::protocol::{Name, Timestamp};
use technocore_chat::storage::catalog::{Catalog, StoredRoom};
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::storage::ring::Ring;

use crate::folder::{Chat, Folder, Outcome};
use crate::support::{self, Server, eventually};

const MIB: u64 = 1 << 20;
const RING_FILE: &str = "rooms/big.1.jsonl";

/// Returns a directory with one room, and that room's ring.
fn directory_with_room(bytes: u64) -> (Folder, Ring) {
    let data = Folder::new();
    let directory = DataDirectory::open(data.root(), Contents::Any).unwrap();
    let text = "x".repeat(4000);
    let mut content = String::new();
    let mut last_seq = 0;
    while (content.len() as u64) < bytes {
        last_seq += 1;
        content += &format!(
            r#"{{"seq":{last_seq},"ts":"2100-01-01T00:00:00Z","from":"a","text":"{text}"}}"#
        );
        content.push('\n');
    }
    data.write(RING_FILE, &content);
    let ring = Ring {
        file: 1,
        slot: None,
        bytes: content.len() as u64,
        checksum: crc32fast::hash(content.as_bytes()),
        first_seq: 1,
        last_seq,
    };
    let room = StoredRoom {
        name: Name::constant("big"),
        generation: 1,
        born_seq: 1,
        written_at: Timestamp::now(),
        ring,
    };
    let catalog = Catalog::open(&directory).unwrap();
    catalog.put_room(&room).unwrap();
    let mut ledger = catalog.ledger().unwrap();
    ledger.last_file = 1;
    catalog.put_ledger(&ledger).unwrap();
    (data, ring)
}

/// The most memory that a process has had, unless it has ended.
fn peak_mib(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM"))?;
    Some(line.split_whitespace().nth(1)?.parse::<u64>().ok()? / 1024)
}

#[track_caller]
fn peak_mib_of_command(data: &Folder, arguments: &[&str]) -> u64 {
    let mut command = support::binary();
    command.args(arguments).env("CHAT_ROOT", data.root());
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    while let Some(mib) = peak_mib(child.id()) {
        peak = mib;
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success(), "{arguments:?}");
    peak
}

fn peaks_with_room_of(bytes: u64) -> Vec<(&'static str, u64)> {
    let (data, ring) = directory_with_room(bytes);
    let backup = Folder::new();
    let mut peaks = vec![
        ("verify", peak_mib_of_command(&data, &["verify"])),
        (
            "backup",
            peak_mib_of_command(&data, &["backup", backup.text()]),
        ),
        (
            "restore",
            peak_mib_of_command(&Folder::new(), &["restore", backup.text()]),
        ),
    ];
    backup.fill(RING_FILE, 5000..5010, 0);
    peaks.push((
        "repair",
        peak_mib_of_command(&backup, &["verify", "--repair"]),
    ));

    let ring_bytes = ring.bytes.to_string();
    let server = Server::start(&[
        ("CHAT_ROOT", data.text()),
        ("CHAT_ROOM_RING_BYTES", &ring_bytes),
    ]);
    let mut measure = |step| peaks.push((step, peak_mib(server.pid()).unwrap()));
    measure("start");
    for query in ["", "?after=0", "?before=9", "?q=absent"] {
        server.get(&format!("/r/big{query}")).ok();
    }
    measure("read");
    assert_eq!(
        server.get("/r/big/export").ok().text().len() as u64,
        ring.bytes
    );
    measure("export");
    server
        .run(&["admin", "find", "--from", "nobody"])
        .succeeded();
    measure("find");
    server.run(&["admin", "redact", "big", "2"]).succeeded();
    measure("redact");
    for letter in ["y", "z"] {
        server
            .get(&format!("/r/big/say/a/{}?ack=1", letter.repeat(4000)))
            .ok();
    }
    eventually("the ring is trimmed", || {
        server.metric("chat_trims_total") == 1.0
    });
    measure("trim");
    assert_eq!(server.next("big").0, ring.last_seq + 3);
    peaks
}

#[test]
fn a_large_room_takes_no_more_memory_than_a_small_one() {
    let room_mib = std::env::var("ROOM_MIB").map_or(32, |mib| mib.parse().unwrap());
    let [small, large] = [MIB, room_mib * MIB].map(peaks_with_room_of);
    let mut grown = Vec::new();
    for ((step, small), (_, large)) in small.into_iter().zip(large) {
        println!(
            "{step}: {small} MiB with a room of 1 MiB, {large} MiB with one of {room_mib} MiB"
        );
        if large > small + 12 {
            grown.push(step);
        }
    }
    assert!(grown.is_empty(), "{grown:?}");
}
