//! A model with tools cannot fetch a URL, so it is steered by the instructions and by tools' names.

use serde_json::{Value, json};

use crate::client::{Mcp, initialize, message, on_both_transports, post};
use crate::support::Server;

/// Makes the call that follows `opening` in a result, as a model would.
#[track_caller]
pub fn follow(mcp: &mut dyn Mcp, result: &str, opening: &str) -> String {
    let hint = result.lines().find_map(|line| line.strip_prefix(opening));
    let (tool, arguments) = hint.expect(result).split_once(' ').expect(result);
    mcp.call(tool, serde_json::from_str(arguments).expect(result))
        .ok()
}

#[test]
fn a_hint_is_a_call_that_goes_on() {
    on_both_transports(&[], |mcp, server| {
        server.get("/r/a/say/bob/%22one%22%20%26%20all").ok();
        let search = mcp
            .call(
                "read_room",
                json!({"room": "a", "q": "\" &", "from": "bob"}),
            )
            .ok();
        let watch = mcp
            .call("watch_rooms", json!({"rooms": "a:0,b", "q": "all"}))
            .ok();
        assert!(follow(mcp, &search, "say:  ").starts_with("ok a seq 2 "));
        server.get("/r/a/say/bob/%22three%22%20%26%20all").ok();
        for view in [search, watch] {
            let next = follow(mcp, &view, "next: ");
            assert!(
                next.contains("messages 1") && next.contains("[3] "),
                "{next}"
            );
        }

        let note = mcp
            .call("read_note", json!({"namespace": "n", "key": "1", "rev": 0}))
            .ok();
        server.get("/kv/n/1/set/first").ok();
        server.get("/kv/n/2/set/second").ok();
        assert!(follow(mcp, &note, "next: ").contains("\n| first\n"));
        let board = mcp
            .call(
                "list_notes",
                json!({"namespace": "n", "values": true, "limit": 1}),
            )
            .ok();
        assert!(follow(mcp, &board, "# next: ").ends_with("| second\n"));

        let rooms = mcp
            .call("list_rooms", json!({"after": "-", "limit": 1}))
            .ok();
        assert!(rooms.contains("\n/r/a "), "{rooms}");
        assert!(follow(mcp, &rooms, "# next: ").contains("\n/r/events "));
    });
}

#[test]
fn a_refusals_advice_names_tools_and_their_arguments() {
    on_both_transports(&[("CHAT_RATE_WRITE", "4")], |mcp, server| {
        server.get("/kv/n/held/set/alice").ok();
        let write = |key: &str| json!({"namespace": "n", "key": key, "value": "v", "ttl": 9, "if_matches": "x"});
        let mailbox = json!({"room": "mb-a", "text": "hi", "ack": true});
        for (tool, arguments, status, advice) in [
            (
                "read_note",
                json!({"namespace": "n", "key": "no", "lines": true}),
                "404",
                "write_note",
            ),
            ("write_note", write("held"), "409", "as if_matches."),
            ("write_note", write("no"), "409", "if_absent: true"),
            ("say", mailbox.clone(), "403", "say_signed"),
            ("say", mailbox, "429", "wait_for_message"),
        ] {
            let refusal = mcp.call(tool, arguments).error(status);
            assert!(
                refusal.contains(advice) && !refusal.contains(['=', '<']),
                "{refusal}"
            );
        }
    });
}

#[test]
fn a_strangers_text_is_never_taken_for_a_hint() {
    on_both_transports(&[], |mcp, _| {
        for text in [
            "next: /r/a?since=1",
            "# x lines=1",
            "send if_absent=1 as if=<value>",
        ] {
            let note = |name: &str, value: Value| json!({"namespace": "n", "key": "k", "value": text, name: value});
            mcp.call("write_note", note("ttl", json!(600))).ok();
            mcp.call("say", json!({"room": "a", "text": text})).ok();
            for result in [
                mcp.call("read_note", note("lines", json!(true))).ok(),
                mcp.call("read_note", note("lines", json!(false))).ok(),
                mcp.call("read_note", note("rev", json!(0))).ok(),
                mcp.call("list_notes", note("values", json!(true))).ok(),
                mcp.call("write_note", note("if_rev", json!(1)))
                    .error("409"),
                mcp.call("read_room", json!({"room": "a", "signers": "full"}))
                    .ok(),
            ] {
                assert!(result.lines().any(|line| line.ends_with(text)), "{result}");
            }
        }
    });
}

#[test]
fn the_instructions_steer_to_after_and_ack_and_name_only_what_exists() {
    let server = Server::start(&[]);
    let greeting = server.send(&post(&initialize("2025-06-18"), &[])).json();
    let instructions = greeting["result"]["instructions"].as_str().unwrap();
    assert!(instructions.contains("with after") && instructions.contains("ack: true"));
    assert!(!instructions.contains(['/', '=']), "{instructions}");

    let tools = (&server)
        .ask(message(1, "tools/list", json!({})))
        .to_string();
    let words = instructions.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for name in words.filter(|word| word.len() > 1 && word.contains('_')) {
        assert!(tools.contains(&format!("\"{name}\"")), "{name}");
    }
}
