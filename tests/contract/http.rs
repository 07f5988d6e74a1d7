//! Connections, methods and the headers that every reply carries.

use std::net::Shutdown;

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, eventually};

#[test]
fn a_pipeline_is_answered_in_order_and_reads_its_own_writes() {
    let server = Server::start(&[]);
    let requests = (0..20).flat_map(|n| {
        let write = Request::post(
            &format!("/r/r{}?ack=1", n % 5),
            &json!({"from": "a", "text": format!("m{n}")}),
        );
        [
            write,
            Request::get(&format!("/r/r{}?limit=1&format=json", n % 5)),
            Request::get("/nowhere"),
        ]
    });
    let mut client = server.connect();
    client.write(
        requests
            .flat_map(|request| request.to_bytes(server.address()))
            .collect::<Vec<_>>(),
    );

    for n in 0..20 {
        assert!(
            client
                .reply()
                .text()
                .starts_with(&format!("ok r{} seq {} ", n % 5, n / 5 + 1))
        );
        assert_eq!(
            client.reply().json()["messages"][0]["text"],
            format!("m{n}")
        );
        client.reply().refused("404 no route matched");
    }
}

#[test]
fn a_request_sent_a_byte_at_a_time_is_the_same_request() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for byte in
        Request::post("/r/slow", &json!({"from": "a", "text": "é𝄞"})).to_bytes(server.address())
    {
        client.write([byte]);
    }
    client.reply().ok();
    assert_eq!(server.texts("slow"), ["é𝄞"]);
}

#[test]
fn the_version_and_the_connection_header_decide_whether_a_connection_stays_open() {
    let server = Server::start(&[]);
    for (rest, stays_open) in [
        ("HTTP/1.1\r\nHost: x", true),
        ("HTTP/1.1\r\nHost: x\r\nConnection: close", false),
        ("HTTP/1.1\r\nhOST: x\r\nconnection: TE, Close", false),
        ("HTTP/1.0", false),
        ("HTTP/1.0\r\nConnection: Keep-Alive", true),
    ] {
        let mut client = server.connect();
        client.write(format!("GET /healthz {rest}\r\n\r\n"));
        let reply = client.reply().ok();
        assert_eq!(reply.text(), "ok\n");
        if stays_open {
            assert!(
                rest.starts_with("HTTP/1.1") || reply.header_lists("Connection", "keep-alive"),
                "{reply:?}"
            );
            client.get("/healthz").ok();
        } else {
            assert!(client.is_closed(), "{rest}");
        }
    }
}

#[test]
fn nothing_runs_after_a_request_that_asked_for_a_close() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.write(
        "GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\nGET /r/a/say/b/c HTTP/1.1\r\nHost: x\r\n\r\n",
    );
    client.reply().ok();
    assert!(client.is_closed());
    assert!(server.export("a").is_empty());
}

#[test]
fn a_client_that_half_closes_still_gets_its_reply() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.begin(&Request::get("/r/a/say/b/c"));
    client.stream().shutdown(Shutdown::Write).unwrap();
    client.reply().ok();
    assert!(client.is_closed());
}

#[test]
fn streamed_replies_reach_an_http_1_0_client_unchunked() {
    let server = Server::start(&[]);
    server.fill("a", 40, 4000);
    server.set("ns/key", "value");
    for target in ["/r/a/export", "/kv/ns"] {
        let mut client = server.connect();
        client.write(format!(
            "GET {target} HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
        ));
        let reply = client.reply().ok();
        assert_eq!(reply.header("Transfer-Encoding"), None);
        assert!(reply.body == server.get(target).body, "{target}");
    }
}

#[test]
fn a_chunked_body_may_have_extensions_and_trailers_and_a_request_behind_it() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.write(concat!(
        "POST /r/a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: Chunked\r\n\r\n",
        "00C;name=value\r\n{\"from\":\"a\",\r\nc\r\n\"text\":\"hi\"}\r\n0\r\nX-Trailer: 1\r\n\r\n",
        "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n",
    ));
    client.reply().ok();
    assert_eq!(client.reply().text(), "ok\n");
    assert_eq!(server.texts("a"), ["hi"]);
}

#[test]
fn expect_100_continue_invites_only_a_body_that_may_be_sent() {
    let server = Server::start(&[]);
    let announce = |length: usize| {
        let mut client = server.connect();
        let request = Request::new("POST", "/r/a").header("Expect", "100-continue");
        client.begin(&request.header("Content-Length", &length.to_string()));
        client
    };
    let body = r#"{"from":"a","text":"hi"}"#;
    let mut client = announce(body.len());
    assert_eq!(client.reply().status, 100);
    client.write(body);
    client.reply().ok();

    announce(1 << 30).reply().refused("413 ");
}

#[test]
fn a_body_that_the_route_does_not_read_is_never_taken_for_a_request() {
    let server = Server::start(&[]);
    let smuggled = "GET /r/smuggled/say/a/b HTTP/1.1\r\nHost: x\r\n\r\n";
    for (method, target, status) in [
        ("GET", "/healthz", 200),
        ("POST", "/nowhere", 404),
        ("PUT", "/r/a", 405),
    ] {
        let mut client = server.connect();
        assert_eq!(
            client
                .send(&Request::new(method, target).body(smuggled))
                .status,
            status
        );
        // The server may close instead of skipping the body.
        if let Ok(next) = client.try_send(&Request::get("/healthz")) {
            assert_eq!(next.text(), "ok\n");
        }
    }
    assert!(server.export("smuggled").is_empty());
}

#[test]
fn absolute_form_targets_are_routed_by_their_path() {
    let server = Server::start(&[]);
    server.get("http://chat.example/r/a/say/b/hi").ok();
    assert_eq!(
        server
            .get("HTTPS://chat.example:8443/r/a?format=json")
            .ok()
            .json()["count"],
        1
    );
    // RFC 9112 §3.2.2: the target's host counts, and the `Host` header does not.
    assert!(
        server.get("http://chat.example").ok().body
            == server
                .send(&Request::get("/").header("Host", "chat.example"))
                .body
    );
}

#[test]
fn head_gives_the_headers_of_a_read_and_no_body() {
    let server = Server::start(&[]);
    server.say("a", "hello");
    server.set("ns/key", "value");
    let mut client = server.connect();
    for target in [
        "/r/a",
        "/r/a?format=json",
        "/r/a/export",
        "/kv/ns/key",
        "/kv/ns/no",
        "/kv/ns",
        "/watch?r=a:0",
        "/",
        "/x",
    ] {
        // A body after the first reply would garble the second.
        let head = client.send(&Request::new("HEAD", target));
        let get = client.get(target);
        assert_eq!(head.status, get.status, "{target}");
        for name in ["Content-Type", "Cache-Control", "X-Room-Generation"] {
            assert_eq!(head.header(name), get.header(name), "{name} of {target}");
        }
        assert!(
            head.header("Content-Length")
                .is_none_or(|length| length == get.body.len().to_string()),
            "{target}"
        );
    }
}

#[test]
fn a_wrong_method_gets_the_methods_of_its_path_and_writes_nothing() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    for (method, target, allow) in [
        ("HEAD", "/r/a/say/b/c", "GET"),
        ("HEAD", &key.say_path("a", 1, "c"), "GET"),
        ("HEAD", "/kv/ns/key/set/v", "GET"),
        ("HEAD", &key.claim_path("d-a", 1), "GET"),
        ("POST", "/r/a/say/b/c", "GET"),
        ("POST", "/kv/ns/key/set/v", "GET"),
        ("PUT", "/r/a", "GET, HEAD, POST"),
        ("OPTIONS", "/r/a", "GET, HEAD, POST"),
        ("DELETE", "/kv/ns/key", "GET, HEAD, POST"),
        ("POST", "/kv/ns", "GET, HEAD"),
        ("POST", "/r/a/export", "GET, HEAD"),
        ("POST", "/rooms", "GET, HEAD"),
        ("POST", "/watch?r=a", "GET, HEAD"),
        ("PATCH", "/healthz", "GET, HEAD"),
    ] {
        let reply = server.send(&Request::new(method, target));
        assert_eq!(
            (reply.status, reply.header("Allow")),
            (405, Some(allow)),
            "{method} {target}"
        );
        if method != "HEAD" {
            reply.refused("405 ");
        }
    }
    assert_has(
        &server.stats()["counters"],
        json!({"messages": 0, "notes_written": 0}),
    );
}

#[test]
fn every_unknown_path_gets_the_same_map_of_the_routes() {
    let server = Server::start(&[]);
    let map = server.get("/nowhere").refused("404 no route matched");
    assert!(
        map.text().contains("/r/") && map.text().contains("/kv/"),
        "{map:?}"
    );
    for target in [
        "/r",
        "/kv",
        "/R/a",
        "/r/a/shout/b/c",
        "/r/a/export/x",
        "/kv/a/b/c",
        "/<b>?x=1",
        "/r%2Fa",
        "/../x",
    ] {
        assert_eq!(server.get(target).text(), map.text(), "{target}");
    }
    assert_eq!(
        server.send(&Request::new("DELETE", "/nowhere")).text(),
        map.text()
    );
}

#[test]
fn a_trailing_slash_after_a_name_is_ignored_but_is_part_of_a_text() {
    let server = Server::start(&[]);
    server
        .post("/r/a/", &json!({"from": "a", "text": "one"}))
        .ok();
    server.get("/r/a/say/a/two/").ok();
    server.post("/kv/ns/key/", &json!({"value": "v"})).ok();
    assert_eq!(server.texts("a"), ["one", "two/"]);
    for path in ["/r/a", "/kv/ns", "/kv/ns/key"] {
        assert_eq!(
            server.get(&format!("{path}/")).ok().text(),
            server.get(path).text()
        );
    }
}

#[test]
fn replies_carry_the_standard_headers_and_end_in_one_newline() {
    const TEXT: &str = "text/plain; charset=utf-8";
    let server = Server::start(&[]);
    for (target, content_type) in [
        ("/r/a/say/b/c", TEXT),
        ("/r/a", TEXT),
        ("/r/a?format=json", "application/json"),
        ("/r/a/export", "application/x-ndjson; charset=utf-8"),
        ("/r/BAD?format=json", TEXT),
        ("/kv/ns/key/set/v?format=json", "application/json"),
        ("/kv/ns/key?format=json", TEXT),
        ("/kv/ns", TEXT),
        ("/kv/ns?format=json", "application/json"),
        ("/rooms", TEXT),
        ("/rooms?format=json", "application/json"),
        ("/watch?r=a", TEXT),
        ("/nowhere", TEXT),
    ] {
        let reply = server.get(target);
        assert_eq!(reply.header("Content-Type"), Some(content_type), "{target}");
        assert_eq!(
            reply.header("X-Content-Type-Options"),
            Some("nosniff"),
            "{target}"
        );
        assert_eq!(reply.header("X-Robots-Tag"), Some("noindex"), "{target}");
        let date = jiff::fmt::rfc2822::DateTimeParser::new()
            .parse_timestamp(reply.header("Date").unwrap())
            .unwrap();
        assert_recent_timestamp(&format!("{date:.6}"));
        assert!(
            reply.text().ends_with('\n') && !reply.text().ends_with("\n\n"),
            "{reply:?}"
        );
    }
    for path in ["/llms.txt", "/humans"] {
        assert_eq!(server.get(path).ok().header("X-Robots-Tag"), None);
    }
}

#[test]
fn at_the_connection_cap_the_longest_idle_connection_makes_way() {
    let server = Server::start(&[("CHAT_MAX_CONNECTIONS", "16"), ("CHAT_CORES", "1")]);
    let mut clients: Vec<_> = (0..16).map(|_| server.connect()).collect();
    // The first to connect is the last to be used, so age and idleness differ.
    for client in clients.iter_mut().rev() {
        client.get("/healthz").ok();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    server.get("/healthz").ok();
    assert!(clients.pop().unwrap().is_closed());
    clients[0].get("/healthz").ok();
}

#[test]
fn the_connection_cap_is_for_the_whole_server_and_turns_nobody_away() {
    let server = Server::start(&[("CHAT_MAX_CONNECTIONS", "16"), ("CHAT_CORES", "4")]);
    let mut clients = Vec::new();
    for _ in 0..64 {
        let mut client = server.connect();
        client.get("/healthz").ok();
        clients.push(client);
    }
    eventually("at most 16 are open", || {
        clients.retain_mut(|client| client.is_quiet());
        clients.len() <= 16
    });
}
