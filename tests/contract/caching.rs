//! What a shared cache may keep, and which pages a browser may read.

use crate::support::{Reply, Request, Server};

const ALLOWED: &str = "https://app.example";

fn preflight(origin: &str, method: &str) -> Request {
    Request::new("OPTIONS", "/r/a")
        .header("Origin", origin)
        .header("Access-Control-Request-Method", method)
        .header("Access-Control-Request-Headers", "content-type")
}

fn grants(reply: &Reply) -> Option<&str> {
    assert_eq!(reply.header("Access-Control-Allow-Credentials"), None);
    reply.header("Access-Control-Allow-Origin")
}

#[test]
fn only_plain_room_reads_listings_and_documents_may_be_cached() {
    let server = Server::start(&[
        ("CHAT_EDGE_CACHE_SECONDS", "3"),
        ("CHAT_STATIC_CACHE_SECONDS", "7"),
    ]);
    let edge = "/r/a /r/tombstone /r/a?since=0&format=json /r/a?after=0 /r/events /rooms /rooms?format=json /rooms?after=";
    let private = "/r/a/say/a/hi /r/a?since=0&wait=1 /r/tombstone?after=0&wait=0.01 /r/a/export /watch?r=a:0 /r/BAD \
                   /kv/ns/key/set/v /kv/ns/key /kv/ns/key?format=raw /kv/ns/none /kv/ns /healthz /nowhere";
    for (targets, expected) in [
        (private, "no-store"),
        (edge, "public, max-age=0, s-maxage=3"),
        (
            "/ /llms.txt /openapi.json",
            "public, max-age=0, s-maxage=7, stale-while-revalidate=60",
        ),
    ] {
        for target in targets.split_whitespace() {
            assert_eq!(
                server.get(target).header("Cache-Control"),
                Some(expected),
                "{target}"
            );
        }
    }
}

#[test]
fn a_lifetime_of_zero_turns_caching_off() {
    let server = Server::start(&[
        ("CHAT_EDGE_CACHE_SECONDS", "0"),
        ("CHAT_STATIC_CACHE_SECONDS", "0"),
    ]);
    for target in ["/r/a", "/rooms", "/llms.txt"] {
        assert_eq!(
            server.get(target).ok().header("Cache-Control"),
            Some("no-store"),
            "{target}"
        );
    }
}

#[test]
fn cors_is_off_by_default() {
    let server = Server::start(&[]);
    for request in [
        Request::get("/r/a").header("Origin", ALLOWED),
        preflight(ALLOWED, "POST"),
    ] {
        let reply = server.send(&request);
        assert!(
            grants(&reply).is_none() && !reply.header_lists("Vary", "Origin"),
            "{reply:?}"
        );
    }
}

#[test]
fn a_listed_origin_may_read_every_reply_and_no_other_origin_may() {
    let server = Server::start(&[(
        "CHAT_CORS_ORIGINS",
        &format!("http://localhost:3000, {ALLOWED}"),
    )]);
    let strangers = [
        "https://app.example.test",
        "http://app.example",
        "https://app.example:8443",
        "null",
        "",
    ];
    for target in [
        "/r/a",
        "/r/a/say/a/hi",
        "/r/a/export",
        "/kv/ns",
        "/r/BAD",
        "/nowhere",
        "/skill.md",
        "/healthz",
    ] {
        let reply = server.send(&Request::get(target).header("Origin", ALLOWED));
        assert_eq!(grants(&reply), Some(ALLOWED), "{target}");
        for exposed in ["Retry-After", "X-Room-Generation"] {
            assert!(
                reply.header_lists("Access-Control-Expose-Headers", exposed),
                "{reply:?}"
            );
        }
        let others =
            strangers.map(|origin| server.send(&Request::get(target).header("Origin", origin)));
        assert!(
            others.iter().all(|reply| grants(reply).is_none()),
            "{others:?}"
        );
        for reply in others.iter().chain([&reply, &server.get(target)]) {
            assert!(reply.header_lists("Vary", "Origin"), "{target}: {reply:?}");
        }
    }
    let unframed = server
        .send(&Request::get("/r/a").header("Content-Length", "junk"))
        .refused("400 ");
    assert!(unframed.header_lists("Vary", "Origin"), "{unframed:?}");
    assert_eq!(grants(&server.send(&preflight(strangers[0], "POST"))), None);
}

#[test]
fn a_preflight_allows_get_and_post_and_is_neither_a_read_nor_a_write() {
    let server = Server::start(&[
        ("CHAT_CORS_ORIGINS", "*"),
        ("CHAT_RATE_READ", "1"),
        ("CHAT_RATE_WRITE", "1"),
    ]);
    for method in ["GET", "POST"] {
        let reply = server.send(&preflight(ALLOWED, method));
        assert!(
            matches!(reply.status, 200 | 204) && matches!(grants(&reply), Some("*" | ALLOWED)),
            "{reply:?}"
        );
        assert!(
            reply.header_lists("Access-Control-Allow-Methods", method),
            "{reply:?}"
        );
        assert!(
            !reply.header_lists("Access-Control-Allow-Methods", "DELETE"),
            "{reply:?}"
        );
        let allows = |header| reply.header_lists("Access-Control-Allow-Headers", header);
        assert!(allows("content-type") || allows("*"), "{reply:?}");
    }
    server.get("/r/a/say/a/hi").ok();
    server.get("/r/a").ok();
    let limited = server
        .send(&Request::get("/r/a").header("Origin", ALLOWED))
        .refused("429 ");
    assert!(grants(&limited).is_some(), "{limited:?}");
}

#[test]
fn a_page_can_read_the_refusal_of_a_request_that_never_ran() {
    let too_large = Request::new("POST", "/r/a")
        .header("Origin", ALLOWED)
        .header("Content-Length", "9000000");
    let server = Server::start(&[("CHAT_CORS_ORIGINS", ALLOWED)]);
    assert_eq!(
        grants(&server.send(&too_large).refused("413 ")),
        Some(ALLOWED)
    );

    let too_long = Request::get(&format!("/r/a?{}", "a".repeat(200_000))).header("Origin", ALLOWED);
    let server = Server::start(&[("CHAT_CORS_ORIGINS", "*")]);
    assert_eq!(grants(&server.send(&too_long).refused("414 ")), Some("*"));
}
