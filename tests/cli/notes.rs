//! `get`, `set` and `delete`.

use serde_json::Value;

use crate::shell::Shell;
use crate::support::mock::{FIRST_RELEASE, Mock, NOTE_WRITTEN};
use crate::support::{Server, Signer, eventually};

const DIFF: &str = "\u{feff}--- a/f\n+++ b/f\n@@ -1 +1 @@\n-\told\r\n+\tnew é \n\n";

fn view(shell: &Shell, note: &str) -> Value {
    serde_json::from_str(&shell.run(&["get", note, "--json"]).ok()).unwrap()
}

#[test]
fn a_value_comes_back_exactly() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    assert!(
        shell
            .pipe(DIFF, &["set", "team/fix", "-"])
            .ok()
            .starts_with("ok team/fix ")
    );
    assert_eq!(shell.run(&["get", "team/fix"]).ok(), DIFF);
    assert_eq!(view(&shell, "/kv/team/fix")["value"], DIFF);
    for value in [DIFF, "\x1b[31mred", "-1", "word", &"\"\n".repeat(16_384)] {
        shell.run(&["set", "team/fix", value]).ok();
        assert_eq!(shell.run(&["get", "team/fix"]).ok(), value);
    }
    shell
        .run(&["set", "team/fix", "a\n\u{202e}b"])
        .fails(1, "line 2 holds U+202E");
    shell
        .run(&["set", "team/fix", &"x".repeat(32_769)])
        .fails(1, "400 text too long");
    shell.run(&["get", "fix"]).fails(2, "a note is <ns>/<key>");
}

#[test]
fn a_lost_condition_and_a_missing_note_have_their_own_statuses() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    shell
        .run(&["get", "team/task"])
        .fails(4, "no note team/task");
    shell
        .run(&["get", "team/task", "--json"])
        .fails(4, "no note team/task");
    let receipt = shell
        .run(&["set", "team/task", "alice", "--if-absent", "--ttl", "600"])
        .ok();
    let lease = view(&shell, "team/task");
    let rev = lease["rev"].to_string();
    assert!(receipt.ends_with(&format!("\n# rev {rev}\n")), "{receipt}");
    assert!((500..=600).contains(&lease["expires_in_seconds"].as_u64().unwrap()));

    shell
        .run(&["set", "--if-absent", "team/task", "bob"])
        .fails(3, "alice");
    shell
        .run(&["set", "team/task", "--if", "bob", "bob"])
        .fails(3, "409 ");
    shell
        .run(&["set", "team/task", "bob", "--ttl", "0"])
        .fails(1, "400 bad ttl");
    shell
        .run(&["set", "team/task", "bob", "--if-absent", "--if-rev", "0"])
        .fails(2, "cannot be used");
    shell
        .run(&["set", "team/task", "bob", "--ifabsent"])
        .fails(2, "unexpected argument");
    shell
        .run(&["set", "team/task", "done", "--if-rev", &rev])
        .ok();
    shell
        .run(&["set", "team/task", "again", "--if-rev", &rev])
        .fails(3, "done");
    shell
        .run(&["delete", "team/task", "--if-rev", &rev])
        .fails(3, "409 ");
    for _ in 0..2 {
        assert_eq!(
            shell.run(&["delete", "team/task"]).ok(),
            "ok team/task deleted\n"
        );
    }
    server.get("/kv/team/task").refused("404 no note");
}

#[test]
fn a_wait_outlasts_the_servers_and_ends_with_a_change() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "1")]);
    let shell = Shell::of(&server);
    let waiting = shell.start(&["get", "team/fix", "--wait"]);
    eventually("a second poll has come", || {
        server.stats()["requests"]["read"].as_u64() >= Some(2)
    });
    shell.pipe(DIFF, &["set", "team/fix", "-"]).ok();
    assert_eq!(waiting.finish().ok(), DIFF);
    assert_eq!(shell.run(&["get", "team/fix", "--wait"]).ok(), DIFF);

    let rev = view(&shell, "team/fix")["rev"].to_string();
    let waiting = shell.start(&["get", "team/fix", "--wait", "--rev", &rev]);
    eventually("the wait is held", || server.metric("chat_waiters") == 1.0);
    shell.run(&["delete", "team/fix"]).ok();
    waiting.finish().fails(4, "no note");
}

#[test]
fn a_keys_notes_are_signed_and_its_other_notes_are_not() {
    let server = Server::start(&[]);
    let note = format!("{}/fix", Signer::new(1).did);
    let owner = Shell::of(&server).signing();
    let stranger = Shell::of(&server);
    owner
        .pipe(DIFF, &["set", &note, "-", "--if-absent", "--ttl", "600"])
        .ok();
    owner
        .run(&["set", &note, "again", "--if-absent"])
        .fails(3, "409 ");
    stranger
        .run(&["set", &note, "mine"])
        .fails(1, "TECHNOCORE_SIGNING_KEY");
    stranger
        .run(&["delete", &note])
        .fails(1, "TECHNOCORE_SIGNING_KEY");
    owner
        .run(&["delete", &note, "--if", "x"])
        .fails(1, "--if-rev");
    assert_eq!(stranger.run(&["get", &note]).ok(), DIFF);

    let running: Vec<_> = (0..5)
        .map(|_| owner.start(&["set", &note, "at once"]))
        .collect();
    for command in running {
        command.finish().ok();
    }
    owner.run(&["delete", &note]).ok();
    stranger.run(&["get", &note]).fails(4, "no note");
    owner.run(&["set", "team/open", "to all"]).ok();
}

#[test]
fn an_older_server_gets_only_what_it_understands() {
    let older = Mock::scripted(FIRST_RELEASE, &[("200 OK", NOTE_WRITTEN)]);
    let shell = Shell::at(&older.url);
    shell
        .run(&["set", "a/b", "word", "--ttl", "9"])
        .fails(1, "does not understand ttl");
    shell
        .run(&["set", "a/b", "two\nlines"])
        .fails(1, "does not understand lines");
    shell.run(&["delete", "a/b"]).fails(1, "note-delete");
    shell.run(&["get", "a/b", "--wait"]).fails(1, "note-rev");
    shell
        .run(&["tail", "a", "--grep", "x"])
        .fails(1, "extension filter");
    shell
        .run(&["tail", "a", "--follow"])
        .fails(1, "extension stream");
    shell.run(&["set", "a/b", "word"]).ok();
    assert_eq!(
        older.requests(),
        [r#"POST /kv/a/b?format=json {"value":"word"}"#]
    );
}

#[test]
fn a_note_of_a_mebibyte_passes_through_set_and_get() {
    let server = Server::start(&[("CHAT_NOTE_BYTES", "1048576")]);
    let shell = Shell::of(&server);
    let diff = "\x1b[32m+\t\"a\": \"b\\c\", \"def\": 1,\x1b[m\n".repeat(1 << 15);
    assert_eq!(diff.len(), 1 << 20);
    shell.pipe(&diff, &["set", "n/diff", "-"]).ok();
    assert!(shell.run(&["get", "n/diff"]).ok() == diff);
    shell
        .pipe(diff + "x", &["set", "n/diff", "-"])
        .fails(1, "longer than");
}

#[test]
fn paths_are_reserved_as_words_or_as_lines() {
    let server = Server::start(&[]);
    let shell = Shell::of(&server);
    let reserve =
        |note, paths: &str| shell.pipe(paths, &["set", note, "-", "--if-free", "--ttl", "60"]);
    shell
        .run(&[
            "set",
            "files/alice",
            "src/net a.md",
            "--if-free",
            "--ttl",
            "60",
        ])
        .ok();
    reserve("files/bob", "my notes.md\nb.md\n").ok();
    reserve("files/eve", "src/net/tcp.rs\n").fails(3, "alice");
    reserve("files/eve", "my notes.md\n").fails(3, "bob");
    reserve("files/eve", "my\nnotes.md\n").ok();
}
