//! The small extensions: `ack`, raw notes, `nonce_str` and the warning on stray parameters.

use serde_json::json;

use crate::common::*;
use crate::support::{Server, Signer};

#[test]
fn ack_shortens_the_reply_to_any_room_write() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let replies = [
        server.get("/r/a/say/a/hi?ack=1"),
        server.get(&(key.say_path("a", 1, "hi") + "?ack=1")),
        server.post("/r/a?ack=1", &key.say_body("a", 2, "hi")),
    ];
    for (reply, record) in replies.iter().zip(server.export("a")) {
        assert_eq!(
            reply.text(),
            format!("ok a seq {} {}\n", record["seq"], string(&record["ts"]))
        );
    }
    assert_eq!(
        server.json("/r/a/say/a/hi?ack=1"),
        json!({"room": "a", "posted": server.export("a")[3]})
    );
    assert_eq!(server.json("/r/a/say/a/hi?ack=0")["count"], 5);
}

#[test]
fn a_raw_note_is_its_bytes_and_is_still_plain_text() {
    let server = Server::start(&[]);
    server.set("ns/key", "<html>é");
    let reply = server.get("/kv/ns/key?format=raw").ok();
    assert_eq!(
        (reply.text(), reply.header("Content-Type")),
        ("<html>é", Some("text/plain; charset=utf-8"))
    );
    server
        .get("/kv/ns/none?format=raw")
        .refused("404 no note ns/none ");
}

#[test]
fn nonce_str_appears_exactly_where_the_number_would_not_verify() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let nonces = [
        ("0", false),
        ("007", true),
        ("9007199254740991", false),
        ("9007199254740992", true),
    ];
    for (nonce, _) in nonces {
        server.get(&key.say_path("a", nonce, "hi")).ok();
    }
    for (record, (nonce, has_string)) in server.export("a").iter().zip(nonces) {
        assert_eq!(
            keys(record).ends_with(" nonce sig nonce_str"),
            has_string,
            "{record}"
        );
        assert_eq!(record["nonce"], nonce.parse::<u64>().unwrap());
        assert_eq!(
            record
                .get("nonce_str")
                .map_or_else(|| record["nonce"].to_string(), string),
            nonce
        );
    }
    assert_eq!(items(&server.json("/r/a")["messages"]), server.export("a"));
}

#[test]
fn a_write_with_a_parameter_that_its_route_does_not_know_gets_one_fixed_warning() {
    let server = Server::start(&[]);
    let warning = |target| {
        server
            .get(target)
            .ok()
            .line("# warning: ")
            .map(str::to_owned)
    };
    let cut_short = warning("/r/a/say/a/is%20it%20done?%20yes").expect("a warning");
    assert!(
        cut_short.contains("%3F") && !cut_short.contains("yes"),
        "{cut_short}"
    );
    assert_eq!(server.texts("a"), ["is it done"]);
    assert!(
        server
            .post("/r/a?zebra", &json!({"from": "a", "text": "hi"}))
            .line("# warning: ")
            .is_some()
    );

    for stray in [
        "/kv/a/b/set/c?absent=1",
        "/kv/a/b/set/c?id=1",
        "/r/a/say/a/b?if=x",
        "/r/a/say/a/b?ack=1&zebra",
    ] {
        assert_eq!(warning(stray).as_ref(), Some(&cut_short), "{stray}");
    }
    for known in [
        "/r/a/say/a/b?n=1&ref=x&id=1&ack=1&format=text",
        "/kv/a/b/set/c?n=1&ref=x&if=c&if_absent=0",
        "/r/a?zebra",
    ] {
        assert_eq!(warning(known), None, "{known}");
    }
    assert_eq!(keys(&server.json("/kv/a/b/set/c?zebra")), "ns key bytes ts");
}
