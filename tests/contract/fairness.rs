//! One client that does its worst takes only its share of memory, core time and connections.

use std::fs;
use std::io::Write;
use std::net::IpAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::common::*;
use crate::support::{Client, Request, Server, encode, eventually};

const MIB: f64 = 1024.0 * 1024.0;
const BUFFER_BYTES: &str = r#"chat_cap_used{cap="buffer_bytes"}"#;

fn address(last: u8) -> IpAddr {
    [127, 0, 0, last].into()
}

/// Sends `request` from 127.0.0.`last`, and reads none of the reply.
fn stall(server: &Server, last: u8, request: &Request) -> Client {
    let mut client = Client::connect_narrow(address(last), server.address()).unwrap();
    // The server may refuse a large request and close before it has all of it.
    let _ = client.try_begin(request);
    client
}

/// Returns a server with a room whose page is almost a mebibyte.
fn with_a_large_room() -> Server {
    let server = Server::start(&[NO_FSYNC]);
    server.fill("large", 200, 4500);
    server
}

/// Returns a read of the large room that has other bytes than that for any other `number`.
fn distinct_page(number: usize) -> Request {
    Request::get(&format!("/r/large?limit={}", 200 - number))
}

#[track_caller]
fn assert_large_requests_are_served(server: &Server) {
    server.get("/r/large?limit=199&format=json").ok();
    server.get("/r/large/export").ok();
    server.get("/humans").ok();
    let long_write = format!("/r/other/say/a/{}", encode(&"語".repeat(2000)));
    server.get(&long_write).ok();
}

fn allow_many_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).unwrap();
}

#[test]
fn unread_replies_take_half_of_the_budget_at_most() {
    let server = with_a_large_room();
    let mut stalled = Vec::new();
    for number in 0..80 {
        let client = stall(&server, 66, &distinct_page(number));
        stalled.push((client.peek_status(), client));
    }
    assert_eq!((stalled[0].0, stalled[79].0), (200, 503));
    assert!((16.0..=24.0).contains(&(server.metric(BUFFER_BYTES) / MIB)));
    assert_large_requests_are_served(&server);

    stalled.clear();
    eventually("the memory is back", || server.metric(BUFFER_BYTES) == 0.0);
    stall(&server, 66, &distinct_page(0)).reply().ok();
}

#[test]
fn unread_exports_count_against_the_same_share() {
    let server = with_a_large_room();
    let mut stalled = Vec::new();
    while stalled
        .last()
        .is_none_or(|last: &Client| last.peek_status() == 200)
    {
        stalled.push(stall(&server, 66, &Request::get("/r/large/export")));
    }
    assert!(server.metric(BUFFER_BYTES) / MIB <= 24.0);
    assert_large_requests_are_served(&server);
}

#[test]
fn stalled_uploads_take_only_their_clients_share_also_behind_a_proxy() {
    for settings in [
        &[NO_FSYNC][..],
        &[NO_FSYNC, ("CHAT_CLIENT_IP_HEADER", "X-Real-IP")],
    ] {
        let server = Server::start(settings);
        server.fill("large", 20, 4500);
        // Behind a proxy, the greedy client and the bystander have the same peer address.
        let peer = if settings.len() == 1 { 66 } else { 1 };
        let unfinished = Request::new("POST", "/r/a")
            .header("X-Real-IP", "192.0.2.66")
            .header("Content-Length", "250000")
            .body(vec![b' '; 200_000]);
        let mut stalled: Vec<_> = (0..160)
            .map(|_| stall(&server, peer, &unfinished))
            .collect();
        eventually("an upload is refused", || {
            stalled.iter_mut().any(|client| !client.is_quiet())
        });
        assert!(server.metric(BUFFER_BYTES) / MIB <= 17.0);
        assert_large_requests_are_served(&server);
    }
}

#[test]
fn fixed_documents_need_nothing_from_the_budget() {
    let server = Server::start(&[]);
    let mut stalled = Vec::new();
    for path in ["/humans", "/openapi.json"].repeat(20) {
        let client = stall(&server, 66, &Request::get(path));
        assert_eq!(client.peek_status(), 200);
        stalled.push(client);
    }
    assert_eq!(server.metric(BUFFER_BYTES), 0.0);
    let openapi = stalled.pop().unwrap().reply().ok();
    assert!(openapi.body.len() > 32 * 1024 && openapi.json()["paths"].is_object());
}

#[test]
fn a_thousand_polls_woken_by_a_large_commit_all_get_it() {
    allow_many_descriptors();
    let server = Server::start(&[NO_FSYNC, ENDLESS_WAITS, ("CHAT_MAX_WAITERS_PER_IP", "1000")]);
    let poll = Request::get("/r/crowd?since=0&wait=600");
    let mut polls: Vec<_> = (0..1000)
        .map(|n| stall(&server, 2 + (n % 8) as u8, &poll))
        .collect();
    eventually("all are held", || server.metric("chat_waiters") == 1000.0);

    // The writes are all in the kernel when the server goes on, so they share few commits.
    let mut writers: Vec<_> = (0..16).map(|_| server.connect()).collect();
    for writer in &mut writers {
        writer.get("/healthz").ok();
    }
    server.signal(rustix::process::Signal::STOP);
    for (n, writer) in writers.iter_mut().enumerate() {
        let text = format!("{n}{}", "𝄞".repeat(4000));
        writer.begin(&Request::post(
            "/r/crowd?ack=1",
            &json!({"from": "a", "text": text}),
        ));
    }
    server.signal(rustix::process::Signal::CONT);
    for poll in &polls {
        assert_eq!(poll.peek_status(), 200);
    }
    assert!(server.metric(BUFFER_BYTES) / MIB < 8.0);
    for poll in polls.iter_mut().step_by(100) {
        assert!(poll.reply().ok().line("next: ").is_some());
    }
}

#[test]
fn a_thousand_unread_copies_of_one_page_are_held_once_for_each_core() {
    allow_many_descriptors();
    let server = Server::start(&[NO_FSYNC]);
    server.fill("page", 16, 16_000);
    let mut readers = Vec::new();
    for n in 0..1000 {
        let reader = stall(&server, 2 + (n % 200) as u8, &Request::get("/r/page"));
        assert_eq!(reader.peek_status(), 200);
        readers.push(reader);
    }
    assert!((0.2..0.6).contains(&(server.metric(BUFFER_BYTES) / MIB)));
    assert!(readers[999].reply().body == server.get("/r/page").body);
}

#[test]
fn a_banned_client_gets_no_large_buffer() {
    let server = with_a_large_room();
    assert!(server.run(&["admin", "ban", "127.0.0.66"]).status.success());
    let upload = Request::get("/healthz").body(vec![b' '; 100_000]);
    for request in [distinct_page(0), Request::get("/r/large/export"), upload] {
        stall(&server, 66, &request).reply().refused("403 banned");
    }
    for path in ["/r/large?limit=2", "/openapi.json"] {
        stall(&server, 66, &Request::get(path)).reply().ok();
    }
}

#[test]
fn top_counts_requests_that_spend_no_token() {
    let server = Server::start(&[]);
    let mut client = Client::connect_from(address(66), server.address()).unwrap();
    for path in ["/healthz", "/llms.txt", "/nowhere"] {
        client.get(path);
    }
    client.write("nonsense\r\n\r\n");
    client.reply().refused("400 ");
    let top = String::from_utf8(server.run(&["admin", "top"]).stdout).unwrap();
    let row = top
        .lines()
        .find(|row| row.starts_with("127.0.0.66 "))
        .expect(&top);
    assert_eq!(row.split_whitespace().nth(1), Some("4"), "{top}");
}

#[test]
fn a_large_mcp_body_and_a_batch_cost_reads_and_a_small_message_none() {
    let server = Server::start(&[("CHAT_RATE_READ", "17")]);
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    let send = |body: String| {
        let request = Request::new("POST", "/mcp").header("Content-Type", "application/json");
        server.send(&request.body(body))
    };
    let largest = ping.to_string() + &" ".repeat(255 * 1024);
    send(largest.clone()).ok();
    send(largest).refused("429 rate limited: the read budget");
    // The bucket refills, but not as fast as this spends.
    eventually("a batch is refused", || {
        send(json!([ping]).to_string()).status == 429
    });
    send(ping.to_string()).ok();
}

/// Returns the bytes that the kernel queues for the server's end of each of its connections.
fn kernel_queues(server: &Server) -> Vec<u64> {
    let local = format!("0100007F:{:04X}", server.address().port());
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let mut queues = Vec::new();
    for row in table.lines() {
        let columns: Vec<_> = row.split_whitespace().collect();
        if columns[1] == local && columns[3] == "01" {
            let sizes = columns[4]
                .split(':')
                .map(|hex| u64::from_str_radix(hex, 16).unwrap());
            queues.push(sizes.sum());
        }
    }
    queues
}

#[test]
fn the_kernel_holds_little_for_a_client_that_pipelines_and_never_reads() {
    let server = Server::start(&[]);
    let client = server.connect();
    let requests = Request::get("/").to_bytes(server.address()).repeat(1000);
    client
        .stream()
        .set_write_timeout(Some(std::time::Duration::from_millis(500)))
        .unwrap();
    while client.stream().write_all(&requests).is_ok() {}
    let queues = kernel_queues(&server);
    assert!(matches!(queues[..], [1..250_000]), "{queues:?}");
}

#[test]
fn turns_are_measured() {
    let server = Server::start(&[("CHAT_CORES", "1")]);
    for _ in 0..10 {
        server.get("/healthz").ok();
    }
    assert!(server.metric("chat_turn_duration_seconds_count") >= 10.0);
    assert!(server.metric("chat_turn_duration_seconds_sum") > 0.0);
}

#[test]
fn at_the_cap_a_client_over_its_share_loses_its_own_connections() {
    let server = Server::start(&[("CHAT_MAX_CONNECTIONS", "32"), ENDLESS_WAITS]);
    let mut idle = Client::connect_from(address(2), server.address()).unwrap();
    idle.get("/healthz").ok();
    let mut poll = stall(&server, 3, &Request::get("/r/a?since=0&wait=600"));
    eventually("the poll is held", || server.metric("chat_waiters") == 1.0);

    let mut flood = Vec::new();
    for n in 0..128 {
        let mut client = Client::connect_from(address(66), server.address()).unwrap();
        // Half of them never send a byte.
        if n % 2 == 0 {
            client.get("/healthz").ok();
        }
        flood.push(client);
    }
    server.get("/healthz").ok();
    idle.get("/healthz").ok();
    assert!(poll.is_quiet());
}
