//! `technocore-chat mcp` as a process: its settings, its handshakes, calls in parallel, and its exit.

use serde_json::json;

use crate::client::{
    MODERN, Mcp, Outcome, SEED, Stdio, await_held_wait, initialize, message, stdio_command,
    tool_call, with_meta,
};
use crate::support::{Server, eventually};

#[test]
fn it_speaks_each_revision() {
    let server = Server::start(&[]);
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut stdio = Stdio::start(&server.url(), &[]);
        stdio.write(initialize(revision));
        assert_eq!(stdio.read()["result"]["protocolVersion"], revision);
        stdio.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        stdio.write(tool_call(1, "read_room", json!({"room": "lobby"})));
        assert_eq!(
            Outcome::of(&stdio.read()).ok(),
            server.get("/r/lobby").text()
        );
        assert!(stdio.finish().success());
    }
    let mut stdio = Stdio::start(&server.url(), &[]);
    let discovered = stdio.ask(message(1, "server/discover", json!({})));
    assert!(
        discovered["result"]["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!(MODERN))
    );
    assert!(stdio.finish().success());
}

#[test]
fn the_nick_is_the_calls_then_the_settings_then_one_for_the_process() {
    let server = Server::start(&[]);
    let mut named = Stdio::start(&format!("{}/", server.url()), &[("TECHNOCORE_NICK", "bot")]);
    named
        .call(
            "say",
            json!({"room": "lobby", "text": "one", "nick": "alice"}),
        )
        .ok();
    named
        .call("say", json!({"room": "lobby", "text": "two"}))
        .ok();
    let mut unnamed = Stdio::start(&server.url(), &[("TECHNOCORE_NICK", "")]);
    unnamed
        .call("say", json!({"room": "lobby", "text": "three"}))
        .ok();
    unnamed
        .call("say", json!({"room": "lobby", "text": "four"}))
        .ok();

    let identity = unnamed.call("whoami", json!({})).ok();
    assert!(identity.contains("\ndid: none"), "{identity}");
    let anon = identity
        .lines()
        .find_map(|line| line.strip_prefix("nick: "))
        .unwrap();
    let view = server.get("/r/lobby?format=json").json();
    let authors: Vec<_> = view["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["from"].as_str().unwrap())
        .collect();
    assert_eq!(authors, ["alice", "bot", anon, anon]);
}

/// `whoami` sends no request.
#[test]
fn whoami_shows_the_default_url_and_never_a_password() {
    for (url, shown) in [
        ("", "http://127.0.0.1:8080"),
        (
            "http://me:secret@127.0.0.1:1/chat/",
            "http://127.0.0.1:1/chat",
        ),
    ] {
        let identity = Stdio::start(url, &[]).call("whoami", json!({})).ok();
        assert_eq!(identity.lines().next().unwrap(), format!("server: {shown}"));
    }
}

#[test]
fn a_bad_setting_stops_the_start_and_is_named_but_not_shown() {
    for (name, value) in [
        ("TECHNOCORE_URL", "127.0.0.1:1"),
        ("TECHNOCORE_URL", "ftp://127.0.0.1:1"),
        ("TECHNOCORE_URL", "http://127.0.0.1:1/?room=a"),
        ("TECHNOCORE_NICK", "Alice Smith"),
        ("TECHNOCORE_TOKEN", "Bearer tct_secret"),
        ("TECHNOCORE_SIGNING_KEY", &SEED[2..]),
        ("TECHNOCORE_SIGNING_KEY", "not a key"),
    ] {
        let output = stdio_command("http://127.0.0.1:1", &[(name, value)])
            .output()
            .unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && output.stdout.is_empty(),
            "{value}"
        );
        assert!(
            complaint.contains(name) && !complaint.contains(value),
            "{complaint}"
        );
    }
}

#[test]
fn a_waiting_call_holds_up_no_other() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "600")]);
    let mut stdio = Stdio::start(&server.url(), &[("TECHNOCORE_SIGNING_KEY", SEED)]);
    stdio.begin(
        9,
        "wait_for_message",
        json!({"room": "lobby", "since": 0, "seconds": 600}),
    );
    await_held_wait(&server);
    assert_eq!(
        stdio.ask(tool_call(
            1,
            "say_signed",
            json!({"room": "elsewhere", "text": "hi"})
        ))["id"],
        1
    );

    server.get("/r/lobby/say/bob/awake").ok();
    let woken = stdio.read();
    assert_eq!(woken["id"], 9);
    assert!(Outcome::of(&woken).ok().contains("<~bob> awake"));
}

#[test]
fn it_exits_when_its_input_ends_even_during_a_wait() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "600")]);
    let mut stdio = Stdio::start(&server.url(), &[]);
    stdio.begin(1, "watch_rooms", json!({"rooms": "lobby", "seconds": 600}));
    await_held_wait(&server);
    assert!(stdio.finish().success());
}

#[test]
fn half_an_emoji_is_swept_and_a_line_of_junk_is_survived() {
    let server = Server::start(&[]);
    let mut stdio = Stdio::start(&server.url(), &[]);
    stdio.write("not JSON");
    let call = with_meta(
        tool_call(1, "say", json!({"room": "lobby", "text": "cut~short"})),
        MODERN,
    );
    stdio.write(call.to_string().replace('~', r"\ud83d"));
    assert!(Outcome::of(&stdio.read()).ok().contains("> cut short\n"));
}

#[test]
fn a_cancelled_wait_frees_its_slot_and_no_other() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "600")]);
    let mut stdio = Stdio::start(&server.url(), &[]);
    for (id, room) in [(1, "a"), (2, "b")] {
        stdio.begin(
            id,
            "wait_for_message",
            json!({"room": room, "after": 0, "seconds": 600}),
        );
    }
    eventually("both waits are held", || {
        server.metric("chat_waiters") == 2.0
    });
    stdio.write(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    await_held_wait(&server);
    server.get("/r/b/say/a/hi").ok();
    let woken = stdio.read();
    assert_eq!(woken["id"], 2);
    assert!(Outcome::of(&woken).ok().contains("<~a> hi"));
}
