//! A data directory of each format version is kept under formats/, and must open whole for ever.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use technocore_chat::storage::disk::FORMAT_VERSION;
use technocore_chat::storage::journal::Entry;
use technocore_chat::storage::journal::frame::Frame;

use crate::folder::{Folder, Outcome, assert_says};
use crate::sample::{assert_serves_sample, kept};
use crate::support::Server;
use crate::{format_three, format_two};

type Check = fn(&Server);

/// What each format's directory must serve, and how many entries only its journals hold.
const FORMATS: [(Check, u32); FORMAT_VERSION as usize] = [
    (assert_serves_sample, 11),
    (format_two::assert_serves_sample, 40),
    (format_three::assert_serves_sample, 47),
];

#[test]
fn a_directory_of_every_version_opens_whole() {
    for (version, (assert_serves, entries)) in (1..).zip(FORMATS) {
        let copy = Folder::copy_of(&kept(version));
        assert_eq!(copy.read("FORMAT"), format!("{version}\n").as_bytes());
        assert_says(
            &copy.run(&["verify"]).succeeded(),
            &["is whole", &format!("still to apply {entries}\n")],
        );
        let mut server = copy.serve();
        assert_serves(&server);
        server.stop();
        assert_eq!(
            copy.read("FORMAT"),
            format!("{FORMAT_VERSION}\n").as_bytes()
        );
        copy.run(&["verify"]).succeeded();
    }
}

#[test]
fn a_directory_of_every_version_is_whole_after_a_kill_and_in_a_backup() {
    for (version, (assert_serves, _)) in (1..).zip(FORMATS) {
        let copy = Folder::copy_of(&kept(version));
        copy.serve().kill();
        let backup = Folder::new();
        copy.serve().run(&["backup", backup.text()]).succeeded();
        assert_serves(&copy.serve());
        assert_serves(&backup.serve());
    }
}

#[test]
#[ignore = "run it once, when FORMAT_VERSION rises"]
fn keep_a_directory_of_this_version() {
    let root = kept(FORMAT_VERSION);
    assert!(!root.exists(), "a kept directory never changes");
    for (path, (bytes, _)) in format_three::sample()
        .files()
        .into_iter()
        .filter(|(_, (bytes, _))| !bytes.is_empty())
    {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        fs::write(root.join(path), bytes).unwrap();
    }
}

#[test]
fn a_directory_is_made_private_unless_other_programs_share_it() {
    for (neighbour, mode) in [(None, 0o700), (Some("theirs"), 0o755)] {
        let data = Folder::new();
        neighbour.inspect(|name| data.write(name, ""));
        fs::set_permissions(data.root(), fs::Permissions::from_mode(0o755)).unwrap();
        data.serve().stop();
        assert_eq!(
            fs::metadata(data.root()).unwrap().permissions().mode() & 0o777,
            mode
        );
    }
}

/// Decoding alone would not show an encoder that has drifted.
#[test]
fn the_entries_of_a_kept_journal_are_encoded_as_they_were() {
    let journal = fs::read(kept(2).join("journal/1-1-0")).unwrap();
    let mut entry_count = 0;
    for (_, frame) in Frame::search(&journal, 0) {
        let mut encoded = Vec::new();
        let mut rest = frame.payload;
        while let Some((entry, after)) = Entry::decode(rest) {
            entry.encode(&mut encoded);
            entry_count += 1;
            rest = after;
        }
        assert_eq!(encoded, frame.payload);
    }
    assert!(entry_count > 40, "{entry_count}");
}
