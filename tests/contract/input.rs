//! Names, the sweep, URL decoding and POST bodies.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, encode};

/// The first and last code point of each range that the sweep turns into a space. Surrogates have no `char`.
const SWEPT: &str = "0-1F 7F-9F AD 600-605 61C 6DD 70F 890-891 8E2 180E 200B-200F 2028-202E 2060-2064 2066-206F \
                     E000-F8FF FEFF FFF9-FFFB 110BD 110CD 13430-1343F 1BCA0-1BCA3 1D173-1D17A E0001 E0020-E007F \
                     F0000-FFFFD 100000-10FFFD";

#[test]
fn a_bad_name_is_refused_wherever_a_name_goes() {
    let server = Server::start(&[]);
    let long = "a".repeat(49);
    for name in [
        "Lobby", "-a", "_a", "a.b", "..", "a%20b", "a%0A", "a%00", "a%2Fb", "%2561", "é", "%D9%A1",
        &long,
    ] {
        for pattern in [
            "/r/@",
            "/r/@/export",
            "/r/@/say/a/b",
            "/r/a/say/@/b",
            "/kv/@",
            "/kv/@/a",
            "/kv/a/@/set/b",
        ] {
            server
                .get(&pattern.replace('@', name))
                .refused("400 bad name ");
        }
        server
            .post(&format!("/r/{name}"), &json!({"from": "a", "text": "b"}))
            .refused("400 bad name ");
        server
            .post(&format!("/kv/{name}/a"), &json!({"value": "b"}))
            .refused("400 bad name ");
    }
    assert_has(
        &server.stats()["counters"],
        json!({"messages": 0, "notes_written": 0}),
    );
}

#[test]
fn good_names_include_the_routes_own_words_and_escaped_letters() {
    let server = Server::start(&[]);
    for name in ["0", "a_-", "say", "export", "set", &"z".repeat(48)] {
        server.get(&format!("/r/{name}/say/{name}/hi")).ok();
        assert_has(&server.export(name)[0], json!({"from": name, "text": "hi"}));
        server.set(&format!("{name}/{name}"), "v");
        assert_eq!(server.note(&format!("{name}/{name}")).unwrap(), "v");
    }
    assert_eq!(server.json("/r/%73a%79")["count"], 1);
}

#[test]
fn the_sweep_takes_the_edges_of_each_range_and_spares_their_neighbours() {
    let mut sent = String::from("<");
    let mut stored = String::from("<");
    for range in SWEPT.split_whitespace() {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last] = [first, last].map(|hex| u32::from_str_radix(hex, 16).unwrap());
        let below = first.checked_sub(1).and_then(char::from_u32);
        let above = char::from_u32(last + 1);
        sent.extend(
            [below, char::from_u32(first), char::from_u32(last), above]
                .into_iter()
                .flatten(),
        );
        stored.extend([below, Some(' '), Some(' '), above].into_iter().flatten());
    }

    let server = Server::start(&[]);
    server.say("a", &sent);
    server.get(&format!("/r/a/say/a/{}", encode(&sent))).ok();
    server.set("ns/key", &sent);
    assert_eq!(server.texts("a"), [&*stored, &*stored]);
    assert_eq!(server.note("ns/key").unwrap(), stored);
}

#[test]
fn unicode_whitespace_is_trimmed_from_the_ends_only() {
    let server = Server::start(&[]);
    let text = "\u{3000}\u{200B}\u{A0}\t a\u{A0}\u{3000}  e\u{301} \u{2003}\u{1680}\r\n";
    assert_eq!(server.say("a", text)["text"], "a\u{A0}\u{3000}  e\u{301}");
    for blank in ["", " ", "\u{200B}\u{A0}\n"] {
        server
            .post("/r/a", &json!({"from": "a", "text": blank}))
            .refused("400 empty text: ");
        server
            .post("/kv/ns/key", &json!({"value": blank}))
            .refused("400 empty text: ");
    }
    server.get("/r/a/say/a/%20%0A").refused("400 empty text: ");
    server.get("/kv/ns/key/set/%00").refused("400 empty text: ");
}

#[test]
fn length_is_counted_in_code_points_after_the_sweep() {
    let server = Server::start(&[]);
    for (target, field, limit) in [("/r/a", "text", 4096), ("/kv/ns/key", "value", 8192)] {
        let post = |text: String| server.post(target, &json!({"from": "a", field: text}));
        post(format!("\n\u{200B} {} \u{FEFF}", "𝄞".repeat(limit))).ok();
        post("a".repeat(limit + 1)).refused("400 text too long: ");
        post(format!("a{}a", "\n".repeat(limit - 1))).refused("400 text too long: ");
    }
    assert!(server.texts("a") == ["𝄞".repeat(4096)]);
    assert!(server.note("ns/key") == Some("𝄞".repeat(8192)));
}

#[test]
fn a_path_is_decoded_once_and_forgivingly() {
    let server = Server::start(&[]);
    for (sent, stored) in [
        ("a+b", "a+b"),
        ("%2520", "%20"),
        ("100%", "100%"),
        ("%zz%4", "%zz%4"),
        ("%%41", "%A"),
        ("%c3%A9", "é"),
        ("é𝄞", "é𝄞"),
        ("a%FFb", "a\u{FFFD}b"),
        ("a%E2%82", "a\u{FFFD}"),
        ("a/b//c", "a/b//c"),
        ("../../x/./y", "../../x/./y"),
        ("/lead", "/lead"),
        ("a%2Fb%3Fc%23d", "a/b?c#d"),
        ("a%0D%0Ab", "a  b"),
        ("{\"a\":[1]}|^`\\", "{\"a\":[1]}|^`\\"),
    ] {
        assert_eq!(
            server.json(&format!("/r/a/say/a/{sent}"))["posted"]["text"],
            stored
        );
        server.get(&format!("/kv/ns/key/set/{sent}")).ok();
        assert_eq!(server.note("ns/key").unwrap(), stored);
    }
}

#[test]
fn raw_bytes_that_are_not_utf_8_become_replacement_characters() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.write(b"GET /r/a/say/a/caf\xE9 HTTP/1.1\r\nHost: x\r\n\r\n");
    client.reply().ok();
    assert_eq!(server.texts("a"), ["caf\u{FFFD}"]);
}

#[test]
fn a_body_is_json_whatever_its_content_type_and_spelling() {
    let server = Server::start(&[]);
    for (body, stored) in [
        ("\u{FEFF}{\"from\":\"a\",\"text\":\"bom\"}", "bom"),
        (
            "\r\n{\r\n\t\"text\" : \"pretty\",\r\n\t\"from\" : \"a\"\r\n}\r\n",
            "pretty",
        ),
        (
            r#"{"from":"a","text":"cut\ud83dhere\ude00\ud83d"}"#,
            "cut here",
        ),
        (r#"{"from":"a","text":"\ud83d\ud83d\ude00!"}"#, "😀!"),
        (r#"{"from":"a","text":"\\ud83d"}"#, "\\ud83d"),
        (r#"{"fro\u006d":"\u0061","text":"a\u0000b\/\""}"#, "a b/\""),
        (
            r#"{"from":"a","text":"extra","other":[{"text":1}],"seq":99}"#,
            "extra",
        ),
        (r#"{"from":"a","text":"blank did","did":" "}"#, "blank did"),
    ] {
        let request = Request::new("POST", "/r/a?format=json").body(body);
        let reply =
            server.send(&request.header("Content-Type", "application/x-www-form-urlencoded"));
        assert_has(
            &reply.ok().json()["posted"],
            json!({"from": "a", "text": stored}),
        );
    }
}

#[test]
fn a_bad_body_is_refused_by_naming_what_is_wrong() {
    let server = Server::start(&[]);
    let post = |target, body: &str| server.send(&Request::new("POST", target).body(body));
    for body in [
        "",
        "from=a&text=b",
        "{'from':'a'}",
        r#"{"from":"a","text":"b"} x"#,
        &"[".repeat(100_000),
    ] {
        post("/r/a", body).refused("400 body must be JSON");
        post("/kv/ns/key", body).refused("400 body must be JSON");
    }
    for body in ["null", "7", r#""text""#, r#"["a","b"]"#] {
        post("/r/a", body).refused("400 body must be ");
    }
    for (body, refusal) in [
        (r#"{"text":"b"}"#, "400 bad from: required"),
        ("{}", "400 bad from: required"),
        (r#"{"text":7}"#, "400 bad from: required"),
        (r#"{"from":"Alice","text":"b"}"#, "400 bad from: "),
        (r#"{"from":"a\n","text":"b"}"#, "400 bad from: "),
        (r#"{"from":7,"text":"b"}"#, "400 bad from: must be a string"),
        (r#"{"from":"a","text":7}"#, "400 bad text: must be a string"),
        (
            r#"{"from":"a","text":["b"]}"#,
            "400 bad text: must be a string",
        ),
        (
            r#"{"from":"a","text":"b","did":7}"#,
            "400 bad did: must be a string",
        ),
        (r#"{"from":"a"}"#, "400 "),
    ] {
        post("/r/a", body).refused(refusal);
    }
    post("/kv/ns/key", r#"{"value":{"a":1}}"#).refused("400 bad value: must be a string");
    post("/kv/ns/key", r#"{"value":"v","if":7}"#).refused("400 bad if: must be a string");
    assert_has(
        &server.stats()["counters"],
        json!({"messages": 0, "notes_written": 0}),
    );
}

#[test]
fn a_refusal_never_echoes_a_line_break_or_a_flood_from_the_caller() {
    let server = Server::start(&[]);
    for junk in ["x%0A%23%20forged", &"X".repeat(40_000)] {
        for pattern in [
            "/r/@",
            "/r/a/say/a/b?id=@",
            "/kv/a/b/set/c?if_absent=@",
            "/watch?r=@",
            "/r/a/say-signed/@/@/@/b",
        ] {
            let reply = server.get(&pattern.replace('@', junk)).refused("400 ");
            assert!(
                reply.line("# ").is_none() && reply.body.len() < 4096,
                "{pattern}: {reply:?}"
            );
        }
    }
}
