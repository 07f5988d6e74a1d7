//! The stdio client against servers that are not ours at its best: absent, broken, or without the extensions.

use serde_json::{Value, json};

use crate::client::{Mcp, SEED, Stdio};
use crate::support::Signer;
use crate::support::mock::{ClosedPort, FIRST_RELEASE, HANG_UP, Mock};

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
            (WITHOUT_EXTENSIONS, "say", say(Some("x"))),
            ("not a manifest", "say", say(Some("x"))),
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
    for (tool, arguments, request) in [
        ("list_rooms", json!({}), "GET /rooms"),
        ("say", say(Some("x")), write),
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
fn a_server_without_the_extensions_does_what_it_can_and_the_result_says_so() {
    let view = ("200 OK", "view\n");
    let keys = ("200 OK", "/kv/a/k1\n/kv/a/k2\n/kv/a/k3\n");
    let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[view, view, keys, keys, keys]);
    let stdio = &mut server.stdio;
    let paged = stdio
        .call("read_room", json!({"room": "lobby", "after": 3}))
        .ok();
    assert!(
        paged.starts_with("view\n\x0cthis server has no after"),
        "{paged}"
    );
    assert!(
        stdio
            .call("say", say(Some("x")))
            .ok()
            .starts_with("view\n\x0cthis server ignores id")
    );
    assert!(
        stdio
            .call("watch_rooms", json!({"rooms": "a"}))
            .error("this server")
            .contains("wait_for_message")
    );

    assert_eq!(
        stdio.call("list_notes", json!({"namespace": "a"})).ok(),
        keys.1
    );
    let first = stdio
        .call("list_notes", json!({"namespace": "a", "limit": 2}))
        .ok();
    assert!(
        first.starts_with("/kv/a/k1\n/kv/a/k2\n\x0cthere are more"),
        "{first}"
    );
    assert_eq!(
        stdio
            .call(
                "list_notes",
                json!({"namespace": "a", "limit": 2, "after": "k2"})
            )
            .ok(),
        "/kv/a/k3\n"
    );
    assert_eq!(server.requests()[0], "GET /r/lobby?since=3&after=3");
}

#[test]
fn what_an_older_server_would_get_wrong_is_named_and_not_sent() {
    let mut server = Scripted::start(FIRST_RELEASE, &[]);
    let note =
        |name: &str, value: Value| json!({"namespace": "a", "key": "b", "value": "c", name: value});
    for (tool, arguments, named) in [
        ("write_note", note("ttl", json!(60)), "ttl"),
        ("write_note", note("lines", json!(true)), "lines"),
        ("write_note", note("if_rev", json!(0)), "if_rev"),
        (
            "write_note",
            note("namespace", json!(Signer::new(1).did)),
            "DID",
        ),
        (
            "delete_note",
            json!({"namespace": "a", "key": "b"}),
            "delete",
        ),
        ("wait_for_note", note("rev", json!(0)), "rev"),
        ("read_note", note("rev", json!(0)), "rev"),
        ("list_notes", note("values", json!(true)), "values"),
        ("read_room", json!({"room": "a", "q": "x"}), "q nor from"),
        (
            "wait_for_message",
            json!({"room": "a", "after": 0, "from": "x"}),
            "q nor from",
        ),
        ("watch_rooms", json!({"rooms": "a", "q": "x"}), "q nor from"),
    ] {
        let error = server.stdio.call(tool, arguments).error("this server ");
        assert!(
            error.contains(named) && error.ends_with("not sent.\n"),
            "{error}"
        );
    }
    assert_eq!(server.requests(), [""; 0]);

    let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[]);
    for (tool, arguments, named) in [
        ("read_room", json!({"room": "a", "before": 9}), "before"),
        ("list_notes", note("prefix", json!("x")), "prefix"),
        ("list_rooms", json!({"after": "x"}), "after"),
        ("read_note", note("lines", json!(true)), "exact value"),
    ] {
        let error = server.stdio.call(tool, arguments).error("this server ");
        assert!(error.contains(named), "{error}");
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn what_an_older_server_may_ignore_is_sent_and_named() {
    let mut server = Scripted::start(WITHOUT_EXTENSIONS, &[("200 OK", "view\n"); 2]);
    let said = json!({"room": "a", "text": "hi", "ack": true, "id": "x"});
    let result = server.stdio.call("say_signed", said).ok();
    assert!(
        result.contains("\x0cthis server ignores id")
            && result.contains("\x0cthis server ignores ack"),
        "{result}"
    );
    let result = server
        .stdio
        .call("read_room", json!({"room": "a", "signers": "full"}))
        .ok();
    assert!(
        result.starts_with("view\n\x0cthis server ignores signers"),
        "{result}"
    );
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
