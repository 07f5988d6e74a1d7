//! What a request reads from the disk is in proportion to what it uses.

use std::fs;

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, eventually};

const KIB: u64 = 1024;
const ROOMS: u64 = 4;
const ROOM_BYTES: u64 = 1000 * KIB;

/// Returns how many bytes the server has had from its calls of `read`.
fn bytes_read(server: &Server) -> u64 {
    let counts = fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
    let count = counts.lines().find_map(|line| line.strip_prefix("rchar: "));
    count.unwrap().parse().unwrap()
}

/// Returns how much `request` reads when nothing is cached.
fn cold_cost(server: &mut Server, request: Request) -> u64 {
    server.restart(&[("CHAT_CACHE_BYTES", "0")]);
    // A start takes a sample for `/stats`, which has loads of its own.
    eventually("the sample is taken", || {
        !items(&server.stats()["history"]).is_empty()
    });
    eventually("the cache is empty", || {
        server.metric(r#"chat_cap_used{cap="cache_bytes"}"#) == 0.0
    });
    let before = bytes_read(server);
    server.send(&request).ok();
    bytes_read(server) - before
}

#[test]
fn a_listing_reads_only_the_values_that_it_shows() {
    let mut server = Server::start(&[NO_FSYNC]);
    let body = json!({"value": "𝄞".repeat(8192)});
    for number in 0..100 {
        server.post(&format!("/kv/heavy/k{number}"), &body).ok();
    }
    let of_one_value = cold_cost(&mut server, Request::get("/kv/heavy/k0"));
    assert!(of_one_value >= 32 * KIB, "{of_one_value}");
    for target in ["/kv/heavy", "/kv/heavy?limit=100&format=json"] {
        let of_listing = cold_cost(&mut server, Request::get(target));
        assert!(of_listing < 128 * KIB, "{target} read {of_listing}");
    }
    let of_ten = cold_cost(&mut server, Request::get("/kv/heavy?values=1&limit=10"));
    assert!((320 * KIB..640 * KIB).contains(&of_ten), "{of_ten}");
}

#[test]
fn no_request_reads_a_whole_room_that_it_does_not_send() {
    let mut server = Server::start(&[NO_FSYNC]);
    for number in 0..ROOMS {
        server.fill(&format!("r{number}"), 128, 8000);
    }
    let of_export = cold_cost(&mut server, Request::get("/r/r0/export"));
    assert!(of_export >= ROOM_BYTES, "{of_export}");

    for (request, bytes_max) in [
        (Request::new("HEAD", "/r/r0/export"), 0),
        (Request::get("/r/r0?limit=1"), 128 * KIB),
        (Request::get("/rooms?limit=200"), ROOMS * 128 * KIB),
        (Request::get("/watch?r=r0,r1,r2,r3"), 0),
        // Each room has a quarter of the reply's mebibyte, and that much is read from each end.
        (
            Request::get("/watch?limit=200&r=r0:0,r1:0,r2:0,r3:0"),
            ROOMS * 640 * KIB,
        ),
    ] {
        let line = String::from_utf8(request.to_bytes(server.address())).unwrap();
        let cost = cold_cost(&mut server, request);
        // The catalog and the server's own wake-ups account for a little.
        assert!(cost < bytes_max + 64 * KIB, "{cost} bytes for {line}");
    }
}
