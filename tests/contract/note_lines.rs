//! Text as it stands: notes with many lines, bodies that are not JSON, and the sweep's warnings.

use serde_json::json;

use crate::support::{Reply, Request, Server, encode};

const CODE: &str = "\n\tdef f(): \r\n    return \"100% é\" \n\n";

fn post_text(server: &Server, target: &str, body: impl Into<Vec<u8>>) -> Reply {
    // This is the type that curl gives any body.
    let request =
        Request::new("POST", target).header("Content-Type", "application/x-www-form-urlencoded");
    server.send(&request.body(body))
}

fn raw(server: &Server, note: &str) -> String {
    server
        .get(&format!("/kv/{note}?format=raw"))
        .ok()
        .text()
        .to_owned()
}

#[test]
fn lines_come_back_exactly_however_they_were_sent() {
    let mut server = Server::start(&[]);
    for reply in [
        server.get(&format!("/kv/n/get/set/{}?lines=1", encode(CODE))),
        server.post("/kv/n/json", &json!({"value": CODE, "lines": true})),
        post_text(&server, "/kv/n/text/set?lines=1", CODE),
        post_text(
            &server,
            "/kv/n/bom/set/?lines=true",
            format!("\u{feff}{CODE}"),
        ),
    ] {
        assert_eq!(reply.ok().line("# warning:"), None);
    }
    server.check_across_restarts(|server| {
        for note in ["n/get", "n/json", "n/text", "n/bom"] {
            assert_eq!(raw(server, note), CODE, "{note}");
        }
    });
}

#[test]
fn old_readers_see_one_line_and_if_matches_either_form() {
    let server = Server::start(&[]);
    let write = |query: &str| {
        post_text(
            &server,
            &format!("/kv/n/k/set?lines=1&{query}"),
            " a\n\tb\u{202e}c\n",
        )
    };
    write("").ok();
    assert_eq!(raw(&server, "n/k"), " a\n\tb c\n");
    assert_eq!(server.note("n/k").unwrap(), "a  b c");
    let lost = write("if=x").refused("409");
    assert_eq!(
        lost.lines()[3..],
        ["current value follows (6 chars):", "a  b c"]
    );
    write("if=a++b+c").ok();
    write("if=+a%0A%09b+c%0A").ok();
}

#[test]
fn many_lines_are_limited_in_bytes() {
    let server = Server::start(&[]);
    let longest = "é\n\n".repeat(8192);
    post_text(&server, "/kv/n/k/set?lines=1", &*longest).ok();
    let refused = post_text(&server, "/kv/n/k/set?lines=1", format!("{longest}x"))
        .refused("400 text too long:");
    assert!(refused.text().contains("32769 bytes"), "{refused:?}");
    post_text(&server, "/kv/n/k/set?lines=1", " \n\t").refused("400 empty text:");
    assert_eq!(raw(&server, "n/k"), longest);
}

#[test]
fn a_topic_is_always_one_line() {
    let server = Server::start(&[]);
    server.say("a", "hi");
    let reply = post_text(&server, "/kv/topic/a/set?lines=1", "one\n/r/forged").ok();
    assert!(
        reply.line("# warning:").unwrap().contains("topic"),
        "{reply:?}"
    );
    assert_eq!(raw(&server, "topic/a"), "one /r/forged");
    assert_eq!(server.get("/rooms").line("/r/forged"), None);
}

#[test]
fn a_write_says_what_the_sweep_took() {
    let server = Server::start(&[]);
    for (text, word) in [
        ("a%0Ab", Some("lines=1")),
        ("a%0D", Some("lines=1")),
        ("a%E2%80%A8b", Some("line break")),
        ("a%E2%80%8Db", Some("joiner")),
        ("a%E2%80%8Cb", Some("joiner")),
        ("caf%E9", Some("UTF-8")),
        ("a%09b%E2%80%8Bc%EF%BF%BD", None),
    ] {
        for route in ["/kv/n/k/set", "/r/a/say/a"] {
            let reply = server.get(&format!("{route}/{text}")).ok();
            let warning = reply.line("# warning:");
            assert_eq!(warning.is_some(), word.is_some(), "{reply:?}");
            assert!(
                warning.unwrap_or("").contains(word.unwrap_or("")),
                "{reply:?}"
            );
        }
    }
    let kept = server.get("/kv/n/k/set/a%0A%E2%80%8Db?lines=1").ok();
    let warnings = kept.text().matches("# warning:").count();
    assert!(warnings == 1 && kept.text().contains("joiner"), "{kept:?}");
}

#[test]
fn a_text_body_is_never_decoded() {
    let server = Server::start(&[]);
    let texts = [r#"{"text":"not a field"}"#, "a=1&b=%20+c"];
    for text in texts {
        for _ in 0..2 {
            let reply = post_text(&server, "/r/a/say/ci?ack=1&id=once", text).ok();
            assert!(reply.text().starts_with("ok a seq "), "{reply:?}");
        }
    }
    assert_eq!(server.texts("a"), texts);
    assert_eq!(server.export("a")[0]["from"], "ci");
}

#[test]
fn a_text_body_must_be_utf8_and_not_empty() {
    let server = Server::start(&[]);
    for target in ["/r/a/say/ci", "/kv/n/k/set", "/kv/n/k/set?lines=1"] {
        for body in [&b"caf\xe9"[..], b"\xff\xfeh\0i\0"] {
            let refused = post_text(&server, target, body).refused("400 bad body:");
            assert!(refused.text().contains("UTF-8"), "{refused:?}");
        }
        post_text(&server, target, "").refused("400 empty text:");
        server.get(target).refused("400 empty text:");
        assert_eq!(
            server.send(&Request::new("HEAD", target)).header("Allow"),
            Some("GET, POST")
        );
    }
    post_text(&server, "/r/a/say/ci/text", "more").refused("405");
    assert_eq!(server.texts("a").len(), 0);
    assert_eq!(server.note("n/k"), None);
}
