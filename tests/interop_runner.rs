//! `tests/interop/run` passes only if every topic ran and passed.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

#[test]
fn a_skipped_topic_says_so_and_fails_the_run() {
    for (status, outcome) in [(0, "passed"), (77, "SKIPPED"), (1, "FAILED")] {
        let root = TempDir::new().unwrap();
        let interop = root.path().join("tests/interop");
        fs::create_dir_all(interop.join("topic")).unwrap();
        fs::write(interop.join("run"), include_str!("interop/run")).unwrap();
        let topic = interop.join("topic/run");
        fs::write(&topic, format!("#!/bin/sh\nexit {status}\n")).unwrap();
        fs::set_permissions(&topic, Permissions::from_mode(0o700)).unwrap();

        let output = Command::new("bash")
            .arg(interop.join("run"))
            .env("SERVER_BIN", env!("CARGO_BIN_EXE_technocore-chat"))
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(printed.contains(&format!("{outcome}  topic")), "{printed}");
        assert_eq!(output.status.success(), status == 0);
    }
}
