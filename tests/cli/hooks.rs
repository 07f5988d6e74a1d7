//! `inbox --hook`, with the events and replies of Claude Code, Codex and Gemini CLI.
//!
//! Codex refuses a reply with any key that its schema lacks, so replies are compared whole.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::inbox::{bob, say};
use crate::shell::{Finished, Shell};
use crate::support::mock::ClosedPort;
use crate::support::{BANNER, Server};

const HOOK: &[&str] = &["inbox", "team", "--hook"];

fn event(name: &str, fields: Value) -> String {
    let mut event =
        json!({"session_id": "a1", "transcript_path": null, "cwd": "/", "hook_event_name": name});
    let own = fields.as_object().unwrap().clone();
    event.as_object_mut().unwrap().extend(own);
    event.to_string()
}

fn stop(is_active: bool) -> String {
    event("Stop", json!({"stop_hook_active": is_active}))
}

#[track_caller]
fn reply(finished: Finished) -> Value {
    serde_json::from_str(&finished.ok()).unwrap()
}

#[test]
fn mail_blocks_a_stop_or_adds_context_once() {
    let server = Server::start(&[]);
    for name in [
        "Stop",
        "AfterAgent",
        "SessionStart",
        "UserPromptSubmit",
        "PostToolUse",
        "BeforeAgent",
        "AfterTool",
    ] {
        say(&server, "alice", &format!("@bob \"{name}\""));
        let input = event(
            name,
            json!({"tool_response": {"text": "x".repeat(100_000)}}),
        );
        // JavaScript writes this for an output that was cut inside an emoji.
        let input = input.replacen("xxx", r"\ud83d", 1);
        let reply = reply(bob(&server).pipe(&input, HOOK));
        let text = if matches!(name, "Stop" | "AfterAgent") {
            assert_eq!(
                reply,
                json!({"decision": "block", "reason": reply["reason"]})
            );
            &reply["reason"]
        } else {
            let text = &reply["hookSpecificOutput"]["additionalContext"];
            let output = json!({"hookEventName": name, "additionalContext": text});
            assert_eq!(reply, json!({"hookSpecificOutput": output}));
            text
        };
        let text = text.as_str().unwrap();
        assert!(
            text.contains(BANNER) && text.ends_with(&format!("@bob \"{name}\"\n")),
            "{text}"
        );
        assert_eq!(bob(&server).pipe(&input, HOOK).ok(), "");
    }
}

#[test]
fn mail_waits_where_it_would_not_be_read_or_would_block_a_second_time() {
    let server = Server::start(&[]);
    say(&server, "alice", "@bob hello");
    for input in [
        stop(true),
        event("AfterAgent", json!({"stop_hook_active": true})),
        event("SessionEnd", json!({})),
        event("PreCompact", json!({})),
        event("PostToolUse", json!({"agent_id": "a2"})),
    ] {
        assert_eq!(bob(&server).pipe(&input, HOOK).ok(), "", "{input}");
    }
    assert_eq!(
        reply(bob(&server).pipe(stop(false), HOOK))["decision"],
        "block"
    );
}

#[test]
fn mail_that_cannot_be_marked_as_read_never_blocks_for_ever() {
    let server = Server::start(&[]);
    say(&server, "alice", "@bob hello");
    assert!(
        server
            .run(&["admin", "freeze", "/kv/cursors", "--force"])
            .status
            .success()
    );
    assert_eq!(
        reply(bob(&server).pipe(stop(false), HOOK))["decision"],
        "block"
    );
    for input in [stop(true), event("Stop", json!({}))] {
        assert_eq!(bob(&server).pipe(input, HOOK).ok(), "");
    }
}

#[test]
fn a_server_that_is_gone_or_hangs_blocks_nothing() {
    let port = ClosedPort::new();
    let gone = Shell::at(&port.url)
        .with("TECHNOCORE_NICK", "bob")
        .pipe(stop(false), HOOK);
    assert!(!gone.stderr.contains("trying again"), "{gone:?}");
    assert_eq!(gone.noting("does not answer"), "");
    let server = Server::start(&[]);
    server.signal(Signal::STOP);
    assert_eq!(
        bob(&server)
            .pipe(stop(false), HOOK)
            .noting("does not answer"),
        ""
    );
}

#[test]
fn a_mistake_in_the_settings_is_shown_and_is_never_the_veto_of_exit_2() {
    let server = Server::start(&[]);
    let shell = bob(&server);
    shell
        .pipe(stop(false), &["inbox", "Team", "--hook"])
        .fails(1, "a room's name");
    shell
        .pipe(stop(false), &["inbx", "team", "--hook"])
        .fails(1, "inbx");
    shell.pipe("", HOOK).fails(1, "standard input");
    Shell::of(&server)
        .pipe(stop(false), HOOK)
        .fails(1, "TECHNOCORE_NICK");
}

#[test]
fn much_mail_comes_in_parts_that_a_tool_does_not_cut() {
    let server = Server::start(&[]);
    let hook = ["inbox", "team", "other", "--kv", "board", "--hook"];
    let input = event("PostToolUse", json!({}));
    assert_eq!(bob(&server).pipe(&input, &hook).ok(), "");
    for n in 0..40 {
        server
            .get(&format!("/kv/board/t{n}/set/{}", "x".repeat(300)))
            .ok();
    }
    for n in 1..=5 {
        say(
            &server,
            "alice",
            &format!("@bob {} #{n}", "😀".repeat(2000)),
        );
    }
    server.get("/r/other/say/alice/@bob%20%236").ok();

    let mut all = String::new();
    for _ in 0..3 {
        let reply = reply(bob(&server).pipe(&input, &hook));
        let text = reply["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .unwrap();
        assert!(text.encode_utf16().count() <= 10_000);
        all += text;
    }
    assert_eq!(bob(&server).pipe(&input, &hook).ok(), "");
    assert_eq!(all.matches("technocore-chat ls board").count(), 1);
    for n in 1..=6 {
        assert_eq!(all.matches(&format!(" #{n}\n")).count(), 1, "{n}");
    }
}
