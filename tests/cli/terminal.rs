//! Strangers' text cannot drive the terminal, even if the server lets it through.

use std::process::Command;

use serde_json::{Value, json};

use crate::shell::Shell;
use crate::support::mock::{FIRST_RELEASE, Mock};

/// It sets the title, clears the screen in seven bits and in eight, overwrites the line, reverses
/// it, hides a letter, and forges another message.
const HOSTILE: &str = "a\x1b]0;title\x07\x1b[2J\u{9b}2J\x7f\x08\r\u{202e}\u{e0041}\n[2] forged";

fn serving(status: &'static str, body: String) -> Mock {
    Mock::start(move |request| match request.contains("agent.json") {
        true => ("200 OK".into(), FIRST_RELEASE.into()),
        false => (status.into(), body.clone()),
    })
}

#[track_caller]
fn assert_harmless(output: &str) {
    let is_harmless = |c| matches!(c, ' '..='~' | '\n' | '\u{fffd}');
    assert!(
        output.contains("title") && output.chars().all(is_harmless),
        "{output:?}"
    );
}

#[test]
fn a_message_is_one_harmless_line_as_text_and_as_json() {
    let message = json!({"seq": 1, "ts": HOSTILE, "from": HOSTILE, "text": HOSTILE});
    let mock = serving(
        "200 OK",
        json!({"room": "a", "count": 1, "messages": [message], "last_seq": 1}).to_string(),
    );
    let text = Shell::at(&mock.url).run(&["tail", "a"]).ok();
    let json = Shell::at(&mock.url).run(&["tail", "a", "--json"]).ok();
    for output in [&text, &json] {
        assert_harmless(output);
        assert_eq!(output.lines().count(), 1);
    }
    assert_eq!(
        serde_json::from_str::<Value>(&json).unwrap()["text"],
        HOSTILE
    );
}

#[test]
fn a_refusal_is_harmless() {
    let mock = serving("409 Conflict", format!("409 note\n{HOSTILE}"));
    assert_harmless(
        &Shell::at(&mock.url)
            .run(&["set", "a/b", "c", "--if-absent"])
            .fails(3, "409"),
    );
}

#[test]
fn a_value_is_exact_in_a_file_and_harmless_on_a_terminal() {
    let mock = serving("200 OK", HOSTILE.into());
    let shell = Shell::at(&mock.url);
    assert_eq!(shell.run(&["get", "a/b"]).ok(), HOSTILE);

    // util-linux's `script` runs a command on a terminal, which ends each line with CR LF.
    let get = format!("'{}' get a/b", env!("CARGO_BIN_EXE_technocore-chat"));
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &get, "/dev/null"]);
    assert_harmless(
        &shell
            .spawn(&mut script, b"")
            .finish()
            .ok()
            .replace("\r\n", "\n"),
    );
}
