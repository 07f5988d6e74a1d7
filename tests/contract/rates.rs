//! The three token buckets, and who counts as one client.
//!
//! The rates here are a few a minute, so no token comes back while a test runs.

use serde_json::json;

use crate::common::*;
use crate::support::{Client, Reply, Request, Server, eventually};

/// The seconds on a 429's second line, which `Retry-After` must round up.
#[track_caller]
fn retry_after(reply: &Reply) -> u64 {
    let rest = reply.lines()[1]
        .strip_prefix("retry after: ")
        .unwrap_or_else(|| panic!("{reply:?}"));
    let seconds = rest
        .split_once("s ")
        .unwrap()
        .0
        .parse::<f64>()
        .unwrap()
        .ceil() as u64;
    assert_eq!(
        reply.header("Retry-After"),
        Some(&*seconds.to_string()),
        "{reply:?}"
    );
    seconds
}

#[test]
fn the_read_and_write_buckets_are_separate_and_exact_across_cores() {
    let server = Server::start(&[
        ("CHAT_RATE_READ", "3"),
        ("CHAT_RATE_WRITE", "2"),
        ("CHAT_CORES", "4"),
    ]);
    for (target, kind, max) in [("/r/a", "read", 3), ("/r/a/say/a/hi", "write", 2)] {
        let spent =
            format!("429 rate limited: the {kind} budget for your IP ({max}/min) is spent.\n");
        assert_eq!(
            accepted(&server.race(vec![Request::get(target); 16]), &spent),
            max
        );
        let reply = server.get(&format!("{target}?format=json")).refused(&spent);
        assert!(
            (1..=60 / max as u64).contains(&retry_after(&reply)),
            "{reply:?}"
        );
        assert!(
            reply.lines()[1].contains("/healthz") && reply.line("# ").is_none(),
            "{reply:?}"
        );
    }
    assert_eq!(server.stats()["counters"]["messages"], 2);
}

#[test]
fn every_route_draws_on_its_own_bucket_before_any_other_check_and_documents_on_none() {
    let server = Server::start(&[("CHAT_RATE_READ", "1"), ("CHAT_RATE_WRITE", "1")]);
    let free = || {
        for target in [
            "/",
            "/llms.txt",
            "/skill.md",
            "/openapi.json",
            "/robots.txt",
            "/config",
            "/humans",
            "/healthz",
        ] {
            server.get(target).ok();
        }
        server.stats();
    };
    free();
    server.get("/r/BAD/say/a/hi").refused("400 ");
    for target in [
        "/r/a/say/a/hi",
        "/r/a/say-signed/x/x/x/hi",
        "/kv/a/b/set/c",
        "/kv/a/b/set-signed/x/x/x/c",
    ] {
        server.get(target).refused("429 rate limited: the write ");
    }
    for target in ["/r/a", "/kv/a/b"] {
        server
            .send(&Request::new("POST", target).body("junk"))
            .refused("429 rate limited: the write ");
    }
    server.get("/kv/a/b").refused("404 ");
    for target in [
        "/r/a",
        "/r/BAD",
        "/r/a/export",
        "/kv/a",
        "/kv/a/b",
        "/rooms",
        "/watch?r=a",
        "/watch",
    ] {
        server.get(target).refused("429 rate limited: the read ");
    }
    assert_eq!(server.send(&Request::new("HEAD", "/r/a")).status, 429);
    free();
}

#[test]
fn the_budget_footer_starts_at_a_quarter_and_comes_last() {
    let server = Server::start(&[("CHAT_RATE_READ", "4"), ("CHAT_RATE_WRITE", "4")]);
    for (target, kind) in [
        ("/r/a/say/a/hi?stray", "writes"),
        ("/r/a?after=0&limit=1", "reads"),
    ] {
        for left in (0..4).rev() {
            let reply = server.get(target).ok();
            let footer = format!("# budget: {left} of 4 {kind} left this minute (");
            assert_eq!(
                reply.lines().pop().unwrap().starts_with(&footer),
                left <= 1,
                "{reply:?}"
            );
            assert_eq!(
                reply.header("Cache-Control") == Some("no-store"),
                left <= 1 || kind == "writes",
                "{reply:?}"
            );
        }
    }
}

#[test]
fn the_budget_footer_follows_text_replies_only_and_never_a_value() {
    let server = Server::start(&[
        ("CHAT_RATE_READ", "1"),
        ("CHAT_RATE_WRITE", "1"),
        ("CHAT_CLIENT_IP_HEADER", "X-Ip"),
    ]);
    let cases = [
        ("/r/a/say/a/hi?ack=1", true),
        ("/kv/ns/key/set/v", true),
        ("/kv/ns", true),
        ("/kv/ns?limit=1", true),
        ("/rooms", true),
        ("/watch?r=a", true),
        ("/kv/ns/key", false),
        ("/kv/ns/key?format=raw", false),
        ("/kv/ns/key/set/v?if=x", false),
        ("/kv/ns/key/set/v?format=json", false),
        ("/kv/ns?format=json", false),
        ("/r/a?format=json", false),
        ("/rooms?format=json", false),
        ("/r/a/export", false),
        ("/r/BAD", false),
    ];
    for (n, (target, has_footer)) in cases.into_iter().enumerate() {
        let reply = server.send(&Request::get(target).header("X-Ip", &format!("192.0.2.{n}")));
        assert_eq!(
            reply.text().contains("# budget: 0 of 1 "),
            has_footer,
            "{target}: {reply:?}"
        );
        assert_eq!(reply.header("Cache-Control"), Some("no-store"), "{target}");
    }
}

#[test]
fn a_poll_or_a_watch_costs_one_read() {
    let server = Server::start(&[("CHAT_RATE_READ", "3"), ENDLESS_WAITS]);
    let waiters = ["/r/a?since=0&wait=600", "/watch?r=a,b,c,d&wait=600"]
        .map(|target| server.hold(&Request::get(target)));
    server.say("a", "wake");
    for mut waiter in waiters {
        waiter.reply().ok();
    }
    assert_eq!(
        [server.get("/r/a").status, server.get("/r/a").status],
        [200, 429]
    );
}

#[test]
fn a_bucket_refills_continuously_even_while_it_is_hammered() {
    let server = Server::start(&[("CHAT_RATE_READ", "120")]);
    let started = std::time::Instant::now();
    let mut client = server.connect();
    let granted = (0..5000)
        .take_while(|_| client.get("/r/a").status == 200)
        .count();
    assert!(granted >= 120, "only {granted}");
    eventually("a token comes back", || client.get("/r/a").status == 200);
    // A bucket allows for 10 ms between two cores' readings of the clock.
    assert!(
        (granted + 1 - 120) as f64 <= (started.elapsed().as_secs_f64() + 0.01) * 2.0,
        "{granted} and one more came too soon"
    );
}

#[test]
fn only_a_write_that_really_creates_a_room_pays_for_one() {
    let server = Server::start(&[("CHAT_RATE_ROOMS_PER_DAY", "3"), ("CHAT_CORES", "4")]);
    server.get("/r/mb-a/say/a/hi").refused("403 ");
    server.get("/r/a/say/a/%20").refused("400 ");
    server.get("/r/a?since=0&wait=0.01").ok();
    server.set("topic/a", "v");
    assert_eq!(
        accepted(
            &server.race(vec![Request::get("/r/a/say/a/hi"); 8]),
            "none is refused"
        ),
        8
    );

    let replies = server.race((0..12).map(|n| Request::get(&format!("/r/p-{n}/say/a/hi"))));
    assert_eq!(accepted(&replies, "429 room-creation budget spent: "), 2);
    let refused = server.get("/r/b/say/a/hi").refused("429 ");
    assert!(
        (28_000..=28_800).contains(&retry_after(&refused)),
        "{refused:?}"
    );
    assert_eq!(server.json("/r/b")["generation"], 0);
    server.say("a", "an existing room is still open");
}

#[test]
fn without_the_setting_the_client_is_the_peer_whatever_headers_say() {
    let server = Server::start(&[("CHAT_RATE_READ", "1")]);
    server.get("/r/a").ok();
    for header in [
        "CF-Connecting-IP",
        "X-Forwarded-For",
        "x-real-ip",
        "True-Client-IP",
    ] {
        server
            .send(&Request::get("/r/a").header(header, "192.0.2.1"))
            .refused("429 ");
    }
    Client::connect_from([127, 0, 0, 2].into(), server.address())
        .unwrap()
        .get("/r/a")
        .ok();
    let expected =
        json!({"client_ip_header": null, "distinct_identities": 2, "proxied_requests_ignored": 4});
    assert_eq!(server.stats()["client_identity"], expected);
}

#[test]
fn with_the_setting_the_client_is_the_last_item_of_the_headers_last_line() {
    let server = Server::start(&[
        ("CHAT_RATE_READ", "1"),
        ("CHAT_CLIENT_IP_HEADER", "X-Forwarded-For"),
    ]);
    let mut proxy = server.connect();
    for (lines, is_new_client) in [
        (&["192.0.2.1"][..], true),
        (&["192.0.2.9, 192.0.2.1"], false),
        (&["192.0.2.1,\t192.0.2.2"], true),
        (&["192.0.2.9", "192.0.2.8,192.0.2.2"], false),
        (&["::ffff:192.0.2.1"], false),
        (&["::ffff:192.0.2.3"], true),
        (&["2001:db8:0:1::1"], true),
        (&["2001:DB8:0:1:ffff:ffff:ffff:ffff"], false),
        (&["2001:db8:0:2::1"], true),
        (&["::c000:201:0:0:0:0"], true),
        (&["0:0:c000:201::2"], false),
        (&[], true),
        (&["192.0.2.9, unknown"], false),
        (&["192.0.2.9", ""], false),
        (&["127.0.0.1"], false),
    ] {
        let request = lines.iter().fold(Request::get("/r/a"), |request, line| {
            request.header("x-forwarded-for", line)
        });
        assert_eq!(
            proxy.send(&request).status,
            if is_new_client { 200 } else { 429 },
            "{lines:?}"
        );
    }
    let identity = &server.stats()["client_identity"];
    assert_eq!(
        string(&identity["client_ip_header"]).to_lowercase(),
        "x-forwarded-for"
    );
    assert_eq!(identity["proxied_requests_ignored"], 0);
}
