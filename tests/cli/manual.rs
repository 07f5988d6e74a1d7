//! Runs the commands of the manual, and compares their output with the manual's.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::shell::Shell;
use crate::support::Server;

const MANUAL: &str = include_str!("../../docs/cli.md");

/// Returns the lines of every fenced block in `language`.
fn lines_of(language: &str) -> Vec<&'static str> {
    let blocks = MANUAL.split("```");
    let blocks = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.flat_map(str::lines).collect()
}

#[test]
fn the_manuals_examples_print_what_it_shows() {
    let server = Server::stock(&[]);
    let directory = TempDir::new().unwrap();
    let script = lines_of("sh")
        .join("\n")
        .replace("http://127.0.0.1:8080", &server.url());
    let programs = Path::new(env!("CARGO_BIN_EXE_technocore-chat"))
        .parent()
        .unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-euc", &script]).current_dir(directory.path());
    let printed = Shell::of(&server)
        .with("PATH", &path)
        .spawn(&mut bash, b"")
        .finish()
        .ok();

    let shown = lines_of("text");
    assert_eq!(printed.lines().count(), shown.len(), "{printed}");
    for (line, shown) in printed.lines().zip(shown) {
        // An ellipsis stands for any text.
        let mut rest = line;
        for part in shown.split('…') {
            let found = rest.split_once(part);
            rest = found
                .unwrap_or_else(|| panic!("{line:?} is not {shown:?}"))
                .1;
        }
    }
}
