//! The stdio client against servers that are not ours at its best: absent, broken, or without the extensions.

use serde_json::{Value, json};

use crate::client::{Mcp, SEED, Stdio};
use crate::support::Signer;
use crate::support::mock::{ClosedPort, HANG_UP, Mock};

const WITH_IDS: &str = r#"{"extensions":["write-id"]}"#;
const WITHOUT_EXTENSIONS: &str = r#"{"name":"technocore-chat"}"#;

/// The stdio client, and a scripted server behind it.
struct Scripted {
    stdio: Stdio,
    mock: Mock,
}

impl Scripted {
    fn start(manifest: &'static str, script: &[(&'static str, &'static str)]) -> Self {
        let mock = Mock::scripted(manifest, script);
        let settings = [("TECHNOCORE_NICK", "bot"), ("TECHNOCORE_SIGNING_KEY", SEED)];
        let stdio = Stdio::start(&mock.url, &settings);
        Self { stdio, mock }
    }

    fn requests(&self) -> Vec<String> {
        self.mock.requests()
    }
}

fn say(id: Option<&str>) -> Value {
    json!({"room": "lobby", "text": "hi", "id": id})
}

#[test]
fn an_unreachable_server_is_a_tool_error_and_the_client_lives_on() {
    let port = ClosedPort::new();
    let mut stdio = Stdio::start(&port.url, &[]);
    for (tool, arguments) in [
        ("list_rooms", json!({})),
        ("say", say(None)),
        ("watch_rooms", json!({"rooms": "a"})),
    ] {
        let error = stdio
            .call(tool, arguments)
            .error(&format!("cannot reach {}: ", port.url));
        assert!(
            error.contains("nothing was written") && error.contains("TECHNOCORE_URL"),
            "{error}"
        );
    }
}

#[test]
fn a_write_is_never_sent_twice_without_an_id_that_the_server_keeps() {
    let note = json!({"namespace": "a", "key": "b", "value": "c"});
    for loss in [HANG_UP, ("502 Bad Gateway", "502 Bad Gateway")] {
        for (manifest, tool, arguments) in [
            (WITH_IDS, "say", say(None)),
            (
                WITH_IDS,
                "say_signed",
                json!({"room": "lobby", "text": "hi"}),
            ),
            (WITH_IDS, "write_note", note.clone()),
            ("not a manifest", "say", say(None)),
        ] {
            let mut server = Scripted::start(manifest, &[loss]);
            let error = server.stdio.call(tool, arguments).error("cannot reach ");
            assert!(
                error.contains("may have been stored, and was not sent again"),
                "{error}"
            );
            assert!(
                matches!(&server.requests()[..], [only] if only.starts_with("POST ")),
                "{tool}, {manifest}"
            );
        }
    }
}

#[test]
fn a_read_or_a_write_with_a_working_id_is_sent_once_more() {
    let write = r#"POST /r/lobby {"from":"bot","text":"hi","id":"x"}"#;
    // With no nick, the key would sign, and each call would have a nonce of its own.
    let unsigned = json!({"room": "lobby", "text": "hi", "id": "x", "nick": "bot"});
    for (tool, arguments, request) in [
        ("list_rooms", json!({}), "GET /rooms"),
        ("say", unsigned, write),
    ] {
        let mut server =
            Scripted::start(WITH_IDS, &[HANG_UP, ("200 OK", "done\n"), HANG_UP, HANG_UP]);
        assert_eq!(server.stdio.call(tool, arguments.clone()).ok(), "done\n");
        server.stdio.call(tool, arguments).error("cannot reach ");
        assert_eq!(server.requests(), [request; 4]);
    }
}

#[test]
fn a_refusal_is_not_retried_and_a_redirect_is_not_followed() {
    let moved = ("301 Moved Permanently\r\nLocation: /elsewhere", "");
    let script = [
        ("503 Service Unavailable", "503 busy\n"),
        moved,
        ("401 Unauthorized", "<h1>Who?</h1>"),
    ];
    let mut server = Scripted::start(WITH_IDS, &script);
    assert_eq!(
        server.stdio.call("say", say(Some("x"))).error("503"),
        "503 busy\n"
    );
    assert!(
        server
            .stdio
            .call("say", say(None))
            .error("301 Moved Permanently from ")
            .contains("/elsewhere")
    );
    assert!(
        server
            .stdio
            .call("say", say(None))
            .error("401 Unauthorized from ")
            .contains("Who?")
    );
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn the_original_gets_the_calls_that_it_understands() {
    for (tool, arguments, request) in [
        (
            "read_room",
            json!({"room": "a", "since": 3, "limit": 2}),
            "GET /r/a?since=3&limit=2",
        ),
        (
            "wait_for_message",
            json!({"room": "a", "since": 3}),
            "GET /r/a?since=3&wait=10.0",
        ),
        ("list_notes", json!({"namespace": "a"}), "GET /kv/a"),
        (
            "read_note",
            json!({"namespace": "a", "key": "b"}),
            "GET /kv/a/b",
        ),
        (
            "write_note",
            json!({"namespace": "a", "key": "b", "value": "c", "if_absent": true, "lines": false}),
            r#"POST /kv/a/b {"value":"c","if_absent":true}"#,
        ),
    ] {
        let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[("200 OK", "view\n")]);
        assert_eq!(server.stdio.call(tool, arguments).ok(), "view\n");
        assert_eq!(server.requests(), [request]);
    }
}

#[test]
fn a_call_whose_extension_is_missing_is_named_and_not_sent() {
    let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[]);
    let note =
        |name: &str, value: Value| json!({"namespace": "a", "key": "b", "value": "c", name: value});
    for (tool, arguments, extension) in [
        ("write_note", note("ttl", json!(60)), "note-ttl"),
        ("write_note", note("lines", json!(true)), "note-lines"),
        ("write_note", note("if_rev", json!(0)), "note-rev"),
        (
            "write_note",
            note("namespace", json!(Signer::new(1).did)),
            "key-notes",
        ),
        (
            "delete_note",
            json!({"namespace": "a", "key": "b"}),
            "note-delete",
        ),
        ("wait_for_note", note("rev", json!(0)), "note-rev"),
        ("read_note", note("lines", json!(true)), "raw-note"),
        ("list_notes", note("values", json!(true)), "note-values"),
        ("list_notes", note("limit", json!(2)), "list-paging"),
        ("list_rooms", json!({"after": "x"}), "list-paging"),
        ("read_room", json!({"room": "a", "q": "x"}), "filter"),
        ("read_room", json!({"room": "a", "after": 9}), "paging"),
        ("watch_rooms", json!({"rooms": "a"}), "watch"),
        ("say", say(Some("x")), "write-id"),
    ] {
        let error = server.stdio.call(tool, arguments).error("this server ");
        assert!(
            error.ends_with(&format!(
                "extension {extension}.\nthe request was not sent.\n"
            )),
            "{error}"
        );
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn a_refusal_of_the_second_try_does_not_hide_that_the_first_may_be_stored() {
    let mut server = Scripted::start(
        WITH_IDS,
        &[HANG_UP, ("429 Too Many Requests", "429 rate limited\n")],
    );
    let error = server
        .stdio
        .call("say", say(Some("x")))
        .error("cannot reach ");
    assert!(error.contains("may have been stored"), "{error}");
}
