//! Text as it stands: notes with many lines, bodies that are not JSON, and the sweep's warnings.

use serde_json::json;

use crate::support::{Reply, Request, Server, encode};

const CODE: &str =
    "\u{feff}\n\tdef f(): \r\n\x0c    return \"100% é\x1b[1m👩\u{200d}💻\u{200f}\x7f\" \n\n";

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
        server.send(&Request::new("PUT", "/kv/n/put/set?lines=1").body(CODE)),
    ] {
        assert_eq!(reply.ok().line("# warning:"), None);
    }
    server.check_across_restarts(|server| {
        for note in ["n/get", "n/json", "n/text", "n/put"] {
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
            " a\n\tb\u{200b}c\n",
        )
    };
    write("").ok();
    assert_eq!(raw(&server, "n/k"), " a\n\tb\u{200b}c\n");
    assert_eq!(server.note("n/k").unwrap(), "a  b c");
    let lost = write("if=x").refused("409");
    assert_eq!(
        lost.lines()[3..],
        ["current value follows (6 chars):", "a  b c"]
    );
    write("if=a++b+c").ok();
    write("if=+a%0A%09b%E2%80%8Bc%0A").ok();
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
            let json = server.get(&format!("{route}/{text}?format=json")).json();
            assert_eq!(
                json["warnings"][0].as_str(),
                warning.map(|line| &line["# warning: ".len()..])
            );
            assert!(
                warning.unwrap_or("").contains(word.unwrap_or("")),
                "{reply:?}"
            );
        }
    }
}

#[test]
fn what_cannot_be_kept_is_refused_by_name() {
    let server = Server::start(&[]);
    for (value, cause) in [
        ("a\0", "line 1 holds U+0000"),
        ("a\n\nb\u{202a}", "line 3 holds U+202A"),
        ("a\r\n\u{2069}", "line 2 holds U+2069"),
        ("a\u{e0000}", "line 1 holds U+E0000"),
        ("d\0i\0f\0f\0", "UTF-16"),
    ] {
        let refusal = post_text(&server, "/kv/n/k/set?lines=1", value).refused("400 bad ");
        assert!(refusal.text().contains(cause), "{refusal:?}");
    }
    let half_a_pair = Request::new("POST", "/kv/n/k").body(r#"{"value":"a\ud83d","lines":true}"#);
    server.send(&half_a_pair).refused("400 bad value");
    server
        .get("/kv/n/k/set/caf%E9?lines=1")
        .refused("400 bad value: it is not UTF-8");
    server.get("/kv/n/k").refused("404 no note");
}

#[test]
fn the_text_views_of_an_exact_value_stay_swept() {
    let server = Server::start(&[]);
    post_text(&server, "/kv/n/k/set?lines=1", CODE).ok();
    let json = server.get("/kv/n/k?rev=0&format=json");
    assert_eq!(json.json()["value"], CODE);
    assert!(
        json.text().contains(r"\ufeff") && json.text().contains(r"\u007f"),
        "{json:?}"
    );
    for target in [
        "/kv/n/k",
        "/kv/n/k?rev=0",
        "/kv/n?values=1",
        "/kv/n/k/set/v?if_absent=1",
    ] {
        let reply = server.get(target);
        assert!(reply.text().contains("def f()"), "{reply:?}");
        assert!(
            !reply
                .text()
                .contains(['\u{feff}', '\r', '\x0c', '\x1b', '\u{200d}']),
            "{reply:?}"
        );
    }
}

#[test]
fn a_writer_can_name_its_value_as_it_sent_it() {
    let server = Server::start(&[]);
    server.get("/kv/n/k/set/bob%0D").ok();
    server.get("/kv/n/k/delete?if=b%0Dob").refused("409 ");
    server.get("/kv/n/k/delete?if=bob%0D").ok();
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
            Some("GET, POST, PUT")
        );
    }
    post_text(&server, "/r/a/say/ci/text", "more").refused("405");
    assert_eq!(server.texts("a").len(), 0);
    assert_eq!(server.note("n/k"), None);
}
