//! A data directory of each format version is kept under formats/, and must open whole for ever.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use technocore_chat::storage::disk::FORMAT_VERSION;

use crate::folder::{Folder, Outcome, assert_says};
use crate::sample::{assert_serves_sample, kept, sample};

#[test]
fn a_directory_of_every_version_opens_whole() {
    for version in 1..=FORMAT_VERSION {
        let copy = Folder::copy_of(&kept(version));
        assert_eq!(copy.read("FORMAT"), format!("{version}\n").as_bytes());
        assert_says(
            &copy.run(&["verify"]).succeeded(),
            &["is whole", "still to apply 11"],
        );
        let mut server = copy.serve();
        assert_serves_sample(&server);
        server.stop();
        assert_eq!(
            copy.read("FORMAT"),
            format!("{FORMAT_VERSION}\n").as_bytes()
        );
        copy.run(&["verify"]).succeeded();
    }
}

#[test]
#[ignore = "run it once, when FORMAT_VERSION rises"]
fn keep_a_directory_of_this_version() {
    let root = kept(FORMAT_VERSION);
    assert!(!root.exists(), "a kept directory never changes");
    for (path, (bytes, _)) in sample()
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
