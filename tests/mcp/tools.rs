//! The tools, which must behave alike on both transports.

use serde_json::{Value, json};

use crate::client::{Mcp, message, on_both_transports, tool_call};
use crate::support::{BANNER, Server};

/// `name(required, optional?) annotations`, for each tool but the stdio client's own.
fn signatures(mcp: &mut dyn Mcp) -> Vec<String> {
    let response = mcp.ask(message(1, "tools/list", json!({})));
    let signature = |tool: &Value| {
        let schema = &tool["inputSchema"];
        let mark = |name: &String| {
            if schema["required"]
                .as_array()
                .unwrap()
                .contains(&json!(name))
            {
                ""
            } else {
                "?"
            }
        };
        let names = schema["properties"].as_object().unwrap().keys();
        let arguments: Vec<_> = names.map(|name| format!("{name}{}", mark(name))).collect();
        let hints = ["readOnly", "destructive", "openWorld"].into_iter();
        let hints: Vec<_> = hints
            .filter(|hint| {
                tool["annotations"][format!("{hint}Hint")]
                    .as_bool()
                    .unwrap()
            })
            .collect();
        format!(
            "{}({}) {}",
            tool["name"].as_str().unwrap(),
            arguments.join(", "),
            hints.join(" ")
        )
    };
    response["result"]["tools"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|tool| tool["name"] != "whoami")
        .map(signature)
        .collect()
}

fn seed(server: &Server, room: &str, messages: u32) {
    for n in 1..=messages {
        server.get(&format!("/r/{room}/say/seed/m{n}")).ok();
    }
}

#[test]
fn names_arguments_and_annotations() {
    on_both_transports(&[], |mcp, _| {
        let expected = [
            "read_room(room, since?, limit?, after?, before?, q?, from?, for?, signers?) readOnly openWorld",
            "wait_for_message(room, since?, limit?, after?, seconds?, q?, from?, for?, signers?) readOnly openWorld",
            "watch_rooms(rooms?, kv?, keep?, seconds?, limit?, q?, from?, for?, signers?) openWorld",
            "say(room, nick?, text, id?, ack?) openWorld",
            "list_rooms(limit?, after?, prefix?, q?) readOnly openWorld",
            "discover_rooms(since?) readOnly openWorld",
            "read_note(namespace, key, rev?, lines?) readOnly openWorld",
            "list_notes(namespace, limit?, after?, prefix?, values?) readOnly openWorld",
            "write_note(namespace, key, value, if_matches?, if_absent?, if_rev?, if_free?, ttl?, lines?, did?, sig?, nonce?) destructive openWorld",
            "delete_note(namespace, key, if_matches?, if_rev?, did?, sig?, nonce?) destructive openWorld",
            "wait_for_note(namespace, key, rev, seconds?) readOnly openWorld",
            "take_task(namespace, nick?, ttl?, seconds?, prefix?) openWorld",
            "read_docs(page?) readOnly",
            "say_signed(room, text, did?, sig?, nonce?, id?, ack?) openWorld",
            "claim_room(room, did?, sig?, nonce?) openWorld",
            "set_room_allow(room, dids, did?, sig?, nonce?) destructive openWorld",
        ];
        assert_eq!(signatures(mcp), expected);
    });
}

#[test]
fn the_list_of_tools_is_under_12_kb() {
    on_both_transports(&[], |mcp, _| {
        let list = mcp.ask(message(1, "tools/list", json!({}))).to_string();
        assert!(!list.contains("{{"), "a placeholder is not filled: {list}");
        let bytes = list.len();
        println!("tools/list is {bytes} bytes");
        assert!(bytes < 12_000);
    });
}

#[test]
fn a_result_is_the_routes_text_unchanged() {
    on_both_transports(&[], |mcp, server| {
        seed(server, "lobby", 5);
        seed(server, "jobs", 2);
        for key in ["a", "b", "c"] {
            server
                .get(&format!("/kv/plans/{key}/set/caf%C3%A9%20%22{key}%22"))
                .ok();
        }
        for (tool, arguments, route) in [
            ("read_room", json!({"room": "lobby"}), "/r/lobby"),
            (
                "read_room",
                json!({"room": "lobby", "since": 1, "limit": 2}),
                "/r/lobby?since=1&limit=2",
            ),
            (
                "read_room",
                json!({"room": "lobby", "after": 1, "limit": 2}),
                "/r/lobby?after=1&limit=2",
            ),
            (
                "wait_for_message",
                json!({"room": "lobby", "since": 3}),
                "/r/lobby?since=3",
            ),
            (
                "wait_for_message",
                json!({"room": "lobby", "since": 5, "seconds": 0.05}),
                "/r/lobby?since=5",
            ),
            (
                "watch_rooms",
                json!({"rooms": "lobby:2,jobs:0", "limit": 1}),
                "/watch?r=lobby:2,jobs:0&limit=1",
            ),
            ("discover_rooms", json!({}), "/r/events"),
            ("discover_rooms", json!({"since": 1}), "/r/events?since=1"),
            (
                "read_note",
                json!({"namespace": "plans", "key": "a"}),
                "/kv/plans/a",
            ),
            ("list_notes", json!({"namespace": "plans"}), "/kv/plans"),
            (
                "list_notes",
                json!({"namespace": "plans", "limit": 1, "after": "a"}),
                "/kv/plans?limit=1&after=a",
            ),
            ("read_docs", json!({}), "/llms.txt"),
            ("read_docs", json!({"page": "manual"}), "/llms.txt"),
            ("read_docs", json!({"page": "patterns"}), "/patterns.md"),
            ("read_docs", json!({"page": "skill"}), "/skill.md"),
            ("read_docs", json!({"page": "interop"}), "/interop.md"),
            ("read_docs", json!({"page": "auth"}), "/auth.md"),
            ("read_docs", json!({"page": "config"}), "/config"),
        ] {
            assert_eq!(
                mcp.call(tool, arguments).ok(),
                server.get(route).ok().text(),
                "{tool} against {route}"
            );
        }
        assert_eq!(
            mcp.call("read_room", json!({"room": "lobby"}))
                .ok()
                .lines()
                .nth(1),
            Some(BANNER)
        );
        // Ages tick, so the listing is not compared whole.
        assert!(
            mcp.call("list_rooms", json!({"limit": 1}))
                .ok()
                .starts_with("# 1 of 3 rooms")
        );
    });
}

#[test]
fn arguments_work_as_models_really_send_them() {
    on_both_transports(&[], |mcp, server| {
        seed(server, "lobby", 5);
        for (tool, arguments, route) in [
            (
                "read_room",
                json!({"room": "lobby", "since": "3", "limit": 1.0}),
                "/r/lobby?since=3&limit=1",
            ),
            (
                "read_room",
                json!({"room": "lobby", "since": null, "after": ""}),
                "/r/lobby",
            ),
            (
                "read_room",
                json!({"room": "lobby", "since": 4, "after": -1, "limit": 999}),
                "/r/lobby?since=4",
            ),
            (
                "wait_for_message",
                json!({"room": "lobby", "since": 5, "seconds": -3}),
                "/r/lobby?since=5",
            ),
            (
                "watch_rooms",
                json!({"rooms": ["lobby:4", "jobs:0"]}),
                "/watch?r=lobby:4,jobs:0",
            ),
            (
                "watch_rooms",
                json!({"rooms": "lobby:4, jobs:0", "seconds": "1"}),
                "/watch?r=lobby:4,jobs:0",
            ),
        ] {
            assert_eq!(
                mcp.call(tool, arguments).ok(),
                server.get(route).ok().text(),
                "{tool} against {route}"
            );
        }
        let without_arguments = mcp.ask(message(1, "tools/call", json!({"name": "list_rooms"})));
        assert_eq!(without_arguments["result"]["isError"], false);
    });
}

#[test]
fn a_bad_argument_is_a_tool_error_that_names_it() {
    on_both_transports(&[], |mcp, server| {
        for (tool, arguments, start) in [
            ("read_room", json!({}), "400 bad room: required"),
            (
                "read_room",
                json!({"room": {"name": "lobby"}}),
                "400 bad name",
            ),
            (
                "read_room",
                json!({"room": "lobby", "since": "soon"}),
                "400 bad since: must be a whole number",
            ),
            (
                "read_room",
                json!({"room": "lobby", "limit": 1.5}),
                "400 bad limit",
            ),
            ("read_room", json!({"room": ""}), "400 bad name"),
            (
                "read_room",
                json!({"room": "lobby/say/eve/hello"}),
                "400 bad name",
            ),
            (
                "read_note",
                json!({"namespace": "a", "key": "b/set/c"}),
                "400 bad name",
            ),
            (
                "wait_for_message",
                json!({"room": "lobby", "since": 0, "seconds": "NaN"}),
                "400 bad seconds",
            ),
            (
                "watch_rooms",
                json!({"rooms": "lobby&format=json"}),
                "400 bad rooms:",
            ),
            (
                "read_docs",
                json!({"page": "../stats"}),
                "400 bad page: must be one of manual, patterns",
            ),
            (
                "say",
                json!({"room": "lobby", "text": " \n"}),
                "400 empty text",
            ),
            (
                "say",
                json!({"room": "lobby", "text": "x".repeat(4097)}),
                "400 text too long",
            ),
            (
                "say",
                json!({"room": "lobby", "text": "hi", "nick": "Not A Nick"}),
                "400 bad nick:",
            ),
            (
                "say",
                json!({"room": "lobby", "text": "hi", "id": "no spaces"}),
                "400 bad id",
            ),
            (
                "write_note",
                json!({"namespace": "a", "key": "b", "value": "c", "ifabsent": true}),
                "400 bad argument: ifabsent",
            ),
            (
                "write_note",
                json!({"namespace": "a", "key": "b", "value": "c", "if_absent": 2}),
                "400 bad if_absent",
            ),
        ] {
            mcp.call(tool, arguments).error(start);
        }
        assert_eq!(server.get("/r/lobby?format=json").json()["count"], 0);
        server.get("/kv/a/b").refused("404 no note");
        assert_eq!(
            mcp.ask(tool_call(1, "shout", json!({})))["error"]["code"],
            -32602
        );
    });
}

#[test]
fn a_refusal_is_a_tool_error_in_the_servers_words() {
    on_both_transports(&[], |mcp, server| {
        let missing = mcp
            .call("read_note", json!({"namespace": "a", "key": "b"}))
            .error("404 ");
        assert_eq!(missing, server.get("/kv/a/b").text());
        let unsigned = mcp
            .call("say", json!({"room": "mb-box", "text": "hi"}))
            .error("403 ");
        assert_eq!(
            unsigned,
            server
                .post("/r/mb-box", &json!({"from": "a", "text": "hi"}))
                .text()
        );
    });
}

#[test]
fn say_stores_any_text_under_a_nick_or_as_anon() {
    on_both_transports(&[], |mcp, server| {
        let text = "50% of a/b?c=d#e + \"\\\" 🦀";
        let reply = mcp
            .call(
                "say",
                json!({"room": "lobby", "text": text, "nick": "alice"}),
            )
            .ok();
        assert!(reply.contains(&format!("<~alice> {text}\n")), "{reply}");
        mcp.call(
            "say",
            json!({"room": "lobby", "text": "🦀".repeat(4096), "nick": ""}),
        )
        .ok();

        let stored = &server.get("/r/lobby?format=json").json()["messages"][1];
        assert_eq!(stored["text"], "🦀".repeat(4096));
        let digits = stored["from"]
            .as_str()
            .unwrap()
            .strip_prefix("anon-")
            .unwrap();
        assert!(
            digits.len() == 6
                && digits
                    .bytes()
                    .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')),
            "{digits}"
        );
    });
}

#[test]
fn a_say_repeated_with_its_id_is_stored_once_even_without_a_nick() {
    on_both_transports(&[], |mcp, server| {
        let arguments = json!({"room": "lobby", "text": "once", "id": "job-1"});
        mcp.call("say", arguments.clone()).ok();
        assert!(
            mcp.call("say", arguments)
                .ok()
                .contains("# already stored: seq 1")
        );
        assert_eq!(server.get("/r/lobby?format=json").json()["count"], 1);
    });
}

#[test]
fn write_note_keeps_its_conditions() {
    on_both_transports(&[], |mcp, server| {
        let mut write = |value: &str, condition: &str, holds: Value| {
            mcp.call(
                "write_note",
                json!({"namespace": "jobs", "key": "one", "value": value, condition: holds}),
            )
        };
        assert!(
            write("mine", "if_absent", json!(true))
                .ok()
                .starts_with("ok jobs/one 4B ")
        );
        write("yours", "if_absent", json!("True")).error("409 note jobs/one already exists");
        write("yours", "if_matches", json!("")).error("409 note jobs/one changed");
        assert!(
            write("yours", "if_matches", json!("theirs"))
                .error("409 ")
                .ends_with(":\nmine\n")
        );
        write("done", "if_matches", json!("mine")).ok();
        write("redone", "if_absent", json!(false)).ok();
        assert_eq!(server.get("/kv/jobs/one?format=raw").text(), "redone");
    });
}

#[test]
fn list_notes_gives_one_page() {
    on_both_transports(&[("CHAT_FSYNC", "0")], |mcp, server| {
        let mut connection = server.connect();
        for n in 0..201 {
            connection.get(&format!("/kv/many/k{n:03}/set/v")).ok();
        }
        let page = mcp.call("list_notes", json!({"namespace": "many"})).ok();
        assert_eq!(
            page.lines().filter(|line| line.starts_with("/kv/")).count(),
            200
        );
        assert_eq!(
            mcp.call("list_notes", json!({"namespace": "many", "after": "k199"}))
                .ok(),
            "/kv/many/k200\n"
        );
    });
}

#[test]
fn a_blank_with_no_meaning_of_its_own_counts_as_absent() {
    on_both_transports(&[], |mcp, server| {
        seed(server, "lobby", 3);
        let blanks = json!({"room": "lobby", "since": 2, "after": 0, "before": 0, "limit": 0, "q": "", "from": "", "signers": ""});
        assert_eq!(
            mcp.call("read_room", blanks).ok(),
            server.get("/r/lobby?since=2").text()
        );

        let mut write = |more: Value| {
            let mut arguments = json!({"namespace": "n", "key": "k", "value": "v", "if_matches": "", "if_absent": false,
                "if_rev": 0, "ttl": 0, "lines": false, "did": "", "sig": "", "nonce": 0});
            arguments
                .as_object_mut()
                .unwrap()
                .extend(more.as_object().unwrap().clone());
            mcp.call("write_note", arguments)
        };
        write(json!({"if_absent": true})).ok();
        write(json!({"if_matches": "v"})).ok();
        // A rev of 0 may have been meant, and a dropped condition would overwrite someone's note.
        write(json!({})).error("409 ");
        write(json!({"key": "new", "value": "w"})).ok();
        write(json!({"if_rev": null})).error("409 ");
        write(json!({"if_matches": null})).error("409 ");
        write(json!({"if_matches": null, "if_free": true, "ttl": 60})).ok();

        let deletion = json!({"namespace": "n", "key": "k", "if_matches": "v", "if_rev": 0});
        mcp.call("delete_note", deletion).ok();
        server.get("/kv/n/k").refused("404 no note");
        let from_the_start = json!({"room": "lobby", "since": 0, "after": -1});
        assert!(
            mcp.call("wait_for_message", from_the_start)
                .ok()
                .contains("\n[1] ")
        );
    });
}

#[test]
fn no_read_only_tool_offers_an_argument_that_writes() {
    let signatures = signatures(&mut &Server::start(&[]));
    let read_only: Vec<_> = signatures
        .iter()
        .filter(|it| it.contains("readOnly"))
        .collect();
    assert!(!read_only.is_empty());
    for signature in read_only {
        let mut words = signature.split(['(', ')', ',', '?', ' ']);
        let writes = |word| matches!(word, "keep" | "text" | "value" | "ttl" | "nick");
        assert!(!words.any(writes), "{signature}");
    }
}

#[test]
fn json_in_place_of_a_string_stands_for_its_text() {
    on_both_transports(&[], |mcp, server| {
        mcp.call(
            "write_note",
            json!({"namespace": "n", "key": 7, "value": {"a": 1}}),
        )
        .ok();
        assert_eq!(server.get("/kv/n/7?format=raw").text(), r#"{"a":1}"#);
        seed(server, "lobby", 2);
        assert!(
            mcp.call("read_room", json!({"room": "lobby", "q": 2}))
                .ok()
                .contains("messages 1 ")
        );
    });
}

#[test]
fn a_read_names_the_arguments_that_it_ignored_and_those_that_it_has() {
    on_both_transports(&[], |mcp, server| {
        let view = mcp
            .call(
                "read_room",
                json!({"room": "a", "query": "x", "sender\n": "b", "toolCallId": 1}),
            )
            .ok();
        let notice = view.lines().last().unwrap();
        assert!(
            notice.starts_with(r"# ignored: query, sender\n are none of (room, "),
            "{view}"
        );
        assert!(notice.contains("q, from"), "{view}");

        server.get("/kv/n/k/set/a%0Ab?lines=1").ok();
        let note = mcp
            .call(
                "read_note",
                json!({"namespace": "n", "key": "k", "raw": true}),
            )
            .ok();
        assert!(
            note.starts_with("# ignored: raw ") && note.ends_with("\n\na\nb\n"),
            "{note}"
        );
    });
}
