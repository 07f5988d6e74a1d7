//! Runs the commands of the guide to a private instance, and compares their output with the guide's.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

const GUIDE: &str = include_str!("../../docs/private.md");

/// Returns the lines of every fenced block in `language`.
fn lines_of(language: &str) -> Vec<&'static str> {
    let blocks = GUIDE
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.flat_map(str::lines).collect()
}

/// An ellipsis in `shown` stands for any text.
pub fn is_shown_as(line: &str, shown: &str) -> bool {
    match shown.split_once('…') {
        Some((start, end)) => line.starts_with(start) && line.ends_with(end),
        None => line == shown,
    }
}

#[test]
fn the_guides_commands_print_what_it_shows() {
    let home = TempDir::new().unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let commands = lines_of("sh")
        .join("\n")
        .replace("127.0.0.1:8080", &address.to_string());
    let programs = Path::new(env!("CARGO_BIN_EXE_technocore-chat"))
        .parent()
        .unwrap();
    let output = Command::new("timeout")
        .args(["120", "bash", "-euc"])
        .arg(format!("trap 'kill %1; wait' EXIT\n{commands}"))
        .env_clear()
        .env("HOME", home.path())
        .env(
            "PATH",
            format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()),
        )
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let printed = String::from_utf8(output.stdout).unwrap();
    let shown = lines_of("text");
    assert!(shown.len() > 5);
    for shown in shown {
        let is_printed = printed.lines().any(|line| is_shown_as(line, shown));
        assert!(is_printed, "{shown:?} is not in:\n{printed}");
    }
}
