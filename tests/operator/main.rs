//! What an operator does, against the real binary.

#[path = "../support/mod.rs"]
mod support;

mod bans;
mod commands;
mod erasure;
mod find;
mod floods;
mod inventory;
mod keeping;
mod logs;
mod monitoring;
mod private;
mod restart;
mod runbook;
mod tokens;

use std::process::Output;

use serde_json::Value;

/// Asserts success, and returns standard output.
#[track_caller]
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `admin` with arguments that have one space between them.
#[track_caller]
fn admin(server: &support::Server, arguments: &str) -> Output {
    let words = ["admin"].into_iter().chain(arguments.split(' '));
    server.run(&words.collect::<Vec<_>>())
}

/// Returns the rows that a listing prints under `--json`.
#[track_caller]
fn rows(server: &support::Server, listing: &str) -> Vec<Value> {
    serde_json::from_str(&printed(admin(server, &format!("{listing} --json")))).unwrap()
}

/// Asserts a failure that is told in one line which holds `cause`.
#[track_caller]
fn assert_fails(output: Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && output.stdout.is_empty(),
        "{output:?}"
    );
    let lines: Vec<_> = stderr
        .lines()
        .filter(|line| !line.contains("still working"))
        .collect();
    assert!(
        matches!(lines[..], [line] if line.contains(cause)),
        "expected one line with {cause:?}, got {stderr:?}"
    );
}

/// The events of a finished log that have this `message`. Every line must be JSON.
#[track_caller]
fn events(log: &str, message: &str) -> Vec<Value> {
    let parse = |line: &str| {
        serde_json::from_str::<Value>(line).unwrap_or_else(|error| panic!("{error}: {line}"))
    };
    log.lines()
        .map(parse)
        .filter(|event| event["message"] == message)
        .collect()
}
