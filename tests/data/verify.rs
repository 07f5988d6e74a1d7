//! `verify` without `--repair`: it finds every flipped byte, and changes nothing.

use std::fs;

use crate::folder::{Chat, Folder, Outcome, assert_says};
use crate::sample::{CommitIn, JOURNAL, sample, sample_in_files, sample_with, samples};
use crate::support::Server;

/// Shorter than a frame's header, and no divisor of its fields.
const STRIDE: usize = 11;

/// Returns the findings.
#[track_caller]
fn findings(data: &Folder) -> String {
    let before = data.files();
    let findings = data.run(&["verify"]).failed("verify --repair");
    assert_eq!(data.files(), before);
    findings
}

#[track_caller]
fn findings_with_flip(data: &Folder, path: &str, offset: usize) -> String {
    data.flip(path, offset);
    let findings = findings(data);
    data.flip(path, offset);
    findings
}

#[test]
fn a_whole_directory_is_left_as_it_is() {
    for data in [CommitIn::Database, CommitIn::Log, CommitIn::Both].map(sample_with) {
        let before = data.files();
        for arguments in [&["verify"][..], &["verify", "--repair"]] {
            assert_says(
                &data.run(arguments).succeeded(),
                &["is whole: rooms 5, notes 6"],
            );
            assert_eq!(data.files(), before);
        }
    }
}

#[test]
fn a_flipped_byte_in_any_journal_or_ring_file_is_named() {
    let data = sample_in_files();
    let files: Vec<_> = data
        .files()
        .into_iter()
        .filter(|(path, _)| path.contains('/'))
        .collect();
    assert_eq!(files.len(), 7);
    for (path, (bytes, _)) in files {
        for offset in (0..bytes.len()).rev().step_by(STRIDE) {
            assert_says(&findings_with_flip(&data, &path, offset), &[&path]);
        }
    }
}

#[test]
fn a_bad_frame_is_told_by_where_it_lies() {
    let data = sample();
    for (text, verdict) in [
        ("signed hello", "already applied"),
        ("sent once", "been synced"),
        ("agreed", "torn"),
    ] {
        assert_says(
            &findings_with_flip(&data, JOURNAL, data.find(JOURNAL, text)),
            &[verdict],
        );
    }
}

#[test]
fn a_flipped_byte_in_a_note_is_named() {
    for data in samples() {
        // The checksum lies just before the value.
        let value = data.find("catalog.db", "an unlisted value");
        for offset in value - 4..value + 17 {
            let findings = findings_with_flip(&data, "catalog.db", offset);
            assert_says(&findings, &["cfg/p-key does not match its checksum"]);
        }
        // The name is in the table and in an index.
        let bytes = data.read("catalog.db");
        let names: Vec<_> = memchr::memmem::find_iter(&bytes, "cfgp-key").collect();
        assert_eq!(names.len(), 2);
        for offset in names.into_iter().flat_map(|name| name..name + 8) {
            let findings = findings_with_flip(&data, "catalog.db", offset);
            assert_says(&findings, &["integrity_check"]);
        }
    }
}

#[test]
fn what_is_missing_is_named() {
    let data = sample_in_files();
    let lobby = data.file("rooms/lobby.");
    let quiet = data.file("rooms/quiet.");
    data.edit(&lobby, |bytes| bytes.truncate(100));
    fs::remove_file(data.path(&quiet)).unwrap();
    assert_says(
        &findings(&data),
        &[
            &format!("{lobby}: it is cut short"),
            &format!("{quiet}: it is missing"),
        ],
    );
    fs::remove_file(data.path("catalog.db")).unwrap();
    assert_says(&findings(&data), &["catalog.db: unreadable"]);
}

#[test]
fn a_servers_own_directory_is_checked_once_it_has_stopped() {
    let data = Folder::new();
    data.run(&["verify"])
        .failed("holds no technocore-chat data");
    let mut server = Server::start(&[("CHAT_ROOT", data.text())]);
    server.next("lobby");
    server.get("/kv/ns/key/set/a-value-to-find").ok();
    data.run(&["verify"]).failed("in use");
    server.stop();
    data.run(&["verify"]).succeeded();

    // Wherever the server has left them.
    for text in ["\"next\"", "a-value-to-find"] {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let holders: Vec<_> = data
            .files()
            .into_iter()
            .filter(|(_, (bytes, _))| holds(bytes))
            .collect();
        assert!(!holders.is_empty());
        for (path, _) in holders {
            assert_says(
                &findings_with_flip(&data, &path, data.find(&path, text) + 1),
                &[&path],
            );
        }
    }
}
