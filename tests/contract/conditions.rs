//! A condition is never ignored, and a write says when it did something that may not be meant.

use serde_json::json;

use crate::support::{Request, Server};

fn with_lease() -> Server {
    let server = Server::start(&[]);
    server.get("/kv/n/k/set/alice?ttl=600").ok();
    server
}

#[test]
fn a_misspelt_condition_is_refused_with_its_right_spelling() {
    let server = with_lease();
    for (query, meant) in [
        ("ifabsent=1", "if_absent"),
        ("If-Not-Exists", "if_absent"),
        ("ttl=9&amp;if_absent=1", "if_absent"),
        ("n=7?if_absent=1", "if_absent"),
        ("ifRev=0", "if_rev"),
        ("if_matches=bob", "if"),
        ("TTL=60", "ttl"),
        ("expires_in=60", "ttl"),
    ] {
        server
            .get(&format!("/kv/n/k/set/bob?{query}"))
            .refused(&format!("400 bad {meant}:"));
    }
    server.get("/kv/n/k/delete?iff=bob").refused("400 bad if:");
    server.get("/kv/n/k/delete?ttl=60").refused("400 bad ttl:");
    server
        .post("/kv/n/k", &json!({"value": "bob", "ifAbsent": true}))
        .refused("400 bad if_absent:");
    server
        .post("/kv/n/k/delete", &json!({"if_matches": "bob"}))
        .refused("400 bad if:");
    assert_eq!(server.note("n/k").unwrap(), "alice");
    server.get("/r/a/say/a/what?if").ok();
}

#[test]
fn a_json_request_is_not_stored_as_a_value() {
    let server = with_lease();
    let send = |body: &str| server.send(&Request::new("POST", "/kv/n/k/set").body(body));
    for body in [
        r#"{"value":"bob","if_absent":true}"#,
        "\u{feff} {\"ifAbsent\": 1,\n \"value\": 7}\n",
        r#"{"value":"bob","ttl":60}"#,
        "value=bob&if=carol",
    ] {
        send(body).refused("400 bad body:");
    }
    assert_eq!(server.note("n/k").unwrap(), "alice");
    for body in [
        r#"{"value":1,"iframe":2}"#,
        r#"{"if":1}"#,
        "value=1&x=2",
        "{",
    ] {
        send(body).ok();
        assert_eq!(server.note("n/k").unwrap(), body);
    }
}

#[test]
fn a_write_says_that_it_took_an_expiry_away() {
    let server = with_lease();
    assert_eq!(
        server
            .get("/kv/n/k/set/alice?ttl=60")
            .ok()
            .line("# warning:"),
        None
    );
    assert!(
        server
            .get("/kv/n/k/set/done")
            .line("# warning:")
            .unwrap()
            .contains("expire")
    );
    assert_eq!(server.get("/kv/n/k/set/done").ok().line("# warning:"), None);
}

#[test]
fn a_write_says_that_a_parameter_came_twice_with_different_values() {
    let server = Server::start(&[]);
    for (target, is_warned) in [
        ("/kv/n/k/set/v?ttl=60&ttl=90", true),
        ("/kv/n/k/set/v?ttl=60&ttl=60&n=1&n=2", false),
        ("/r/a/say/a/hi?id=x&id=y", true),
    ] {
        let reply = server.get(target).ok();
        assert_eq!(
            reply
                .line("# warning:")
                .is_some_and(|line| line.contains("twice")),
            is_warned,
            "{target}"
        );
    }
}

#[test]
fn the_receipt_of_an_ephemeral_message_says_when_it_goes() {
    let server = Server::start(&[("CHAT_EPHEMERAL_TTL_SECONDS", "7200")]);
    for query in ["", "?ack=1"] {
        assert!(
            server
                .get(&format!("/r/e-commerce/say/a/hi{query}"))
                .line("# expires in 2h")
                .is_some()
        );
    }
    assert_eq!(
        server.get("/r/e-a/say/a/hi?format=json").json()["expires_in_seconds"],
        7200
    );
    assert_eq!(server.get("/r/a/say/a/hi").ok().line("# expires"), None);
}

#[test]
fn an_export_refuses_the_filter_that_it_lacks() {
    let server = Server::start(&[]);
    server.get("/r/a/export?q=x").refused("400 bad q:");
    server.get("/r/a/export?from=bob").refused("400 bad from:");
    server.get("/r/a/export?q=&from=").ok();
}
