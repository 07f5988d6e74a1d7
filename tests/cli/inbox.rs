//! `inbox`: each piece of news arrives, and its cursor moves only after that.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::shell::{SEED, Shell};
use crate::support::{BANNER, Server, eventually};

pub fn bob(server: &Server) -> Shell {
    Shell::of(server).with("TECHNOCORE_NICK", "bob")
}

pub fn say(server: &Server, nick: &str, text: &str) {
    server
        .post("/r/team", &json!({"from": nick, "text": text}))
        .ok();
}

fn await_cursor(server: &Server, seq: u64) {
    let kept = || server.get("/kv/cursors/bob?format=raw");
    eventually("the cursor is kept", || {
        kept().text().starts_with(&format!("r=team:{seq}"))
    });
}

#[test]
fn mentions_are_printed_once_however_many_pages_they_fill() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for n in 0..420 {
        let to = if n % 2 == 0 { "bob" } else { "eve" };
        client
            .get(&format!("/r/team/say/alice/@{to}%20{n}?ack=1"))
            .ok();
    }
    let printed = bob(&server)
        .run(&["inbox", "team", "/r/team", "quiet"])
        .ok();
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!((lines.len(), lines[0], lines[1]), (212, BANNER, ""));
    assert!(lines[211].starts_with("/r/team [419] ") && lines[211].ends_with("<~alice> @bob 418"));
    bob(&server).run(&["inbox", "team"]).fails(4, "");
}

#[test]
fn all_leaves_out_only_ones_own_and_waits_past_them() {
    let server = Server::start(&[]);
    let shell = bob(&server).with("TECHNOCORE_SIGNING_KEY", SEED);
    let waiting = shell.start(&["inbox", "team", "--all", "--wait", "60"]);
    say(&server, "bob", "mine");
    shell.run(&["say", "team", "signed"]).ok();
    await_cursor(&server, 2);
    say(&server, "alice", "for anyone");
    let printed = waiting.finish().ok();
    assert_eq!(printed.lines().count(), 3, "{printed}");
    assert!(printed.ends_with("for anyone\n"), "{printed}");
    shell
        .run(&["inbox", "team", "--all", "--wait", "1"])
        .fails(4, "");
}

#[test]
fn a_boards_changes_show_and_a_restart_hides_none() {
    let mut server = Server::start(&[]);
    let inbox = |server: &Server| bob(server).run(&["inbox", "--kv", "board"]);
    inbox(&server).fails(4, "");
    let mut client = server.connect();
    for n in 0..205 {
        client.get(&format!("/kv/board/t{n}/set/todo")).ok();
    }
    assert_eq!(inbox(&server).ok().matches("| todo\n").count(), 205);
    server.get("/kv/board/t1/delete").ok();
    assert!(inbox(&server).ok().ends_with("\n\n/kv/board/t1  gone\n"));
    server.get("/kv/board/t2/set/done").ok();
    server.restart(&[]);
    assert!(inbox(&server).ok().ends_with("technocore-chat ls board\n"));
    inbox(&server).fails(4, "");
}

#[test]
fn an_inbox_needs_a_nick_or_a_note_of_its_own() {
    let server = Server::start(&[]);
    say(&server, "alice", "hello");
    let shell = Shell::of(&server);
    shell.run(&["inbox", "team"]).fails(1, "TECHNOCORE_NICK");
    let archive = ["inbox", "team", "--all", "--keep", "cursors/archive"];
    assert!(shell.run(&archive).ok().ends_with("hello\n"));
    shell.run(&archive).fails(4, "");
}

#[test]
fn cursors_that_cannot_be_kept_are_a_failure() {
    let server = Server::start(&[]);
    say(&server, "alice", "@bob hello");
    assert!(
        server
            .run(&["admin", "freeze", "/kv/cursors", "--force"])
            .status
            .success()
    );
    let finished = bob(&server).run(&["inbox", "team"]);
    assert_eq!(finished.code, Some(1), "{finished:?}");
    assert!(finished.stdout.ends_with("hello\n") && finished.stderr.contains("will come again"));
}

#[test]
fn exec_hands_each_message_over_as_data_through_a_crash_of_the_server() {
    let mut server = Server::start(&[]);
    let address = server.address().to_string();
    let texts = ["@bob $(echo a) `echo b`; '\" \\", "@all two"];
    say(&server, "alice", texts[0]);
    let running = bob(&server).start(&["inbox", "team", "--exec", "cat", "-u"]);
    await_cursor(&server, 1);
    server.kill();
    server.restart(&[("CHAT_LISTEN", &address)]);
    say(&server, "alice", texts[1]);
    await_cursor(&server, 2);
    running.signal(Signal::TERM);
    let printed = running.finish().stdout;
    let lines = printed
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let seen: Vec<_> = lines.map(|it| json!([it["room"], it["text"]])).collect();
    assert_eq!(seen, texts.map(|text| json!(["team", text])));
}

#[test]
fn a_message_that_always_fails_holds_back_the_rest_unless_tries_are_limited() {
    let server = Server::start(&[]);
    for text in ["@bob one", "@bob poison", "@bob three"] {
        say(&server, "alice", text);
    }
    let stuck = bob(&server).start(&["inbox", "team", "--exec", "grep", "-v", "poison"]);
    stuck.await_output("/r/team [2] ended with exit status: 1; trying again in 2s");
    assert_eq!(stuck.stdout().lines().count(), 1);
    drop(stuck);

    let limited = bob(&server).start(&[
        "inbox", "team", "--tries", "1", "--exec", "grep", "-v", "poison",
    ]);
    await_cursor(&server, 3);
    assert!(limited.stderr().contains("[2] ended") && limited.stderr().contains("skipped"));
    assert_eq!(limited.stdout().lines().count(), 1);
    assert!(limited.stdout().contains("three"));
}

#[test]
fn a_command_that_is_interrupted_or_missing_leaves_its_message() {
    let server = Server::start(&[]);
    say(&server, "alice", "@bob one");
    let missing = ["inbox", "team", "--tries", "1", "--exec", "no-such-program"];
    bob(&server).run(&missing).fails(1, "cannot run");
    let script = "trap 'exit 0' TERM; echo started; while :; do sleep 0.1; done";
    let running = bob(&server).start(&["inbox", "team", "--exec", "sh", "-c", script]);
    running.await_output("started");
    running.signal(Signal::TERM);
    assert_eq!(running.finish().code, Some(143));
    assert!(bob(&server).run(&["inbox", "team"]).ok().ends_with("one\n"));
}
