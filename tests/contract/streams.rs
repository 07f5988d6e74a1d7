//! `/watch?format=sse`: server-sent events.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::*;
use crate::support::{PATIENCE, Request, Server};

/// Reads a stream as `EventSource` does.
struct Events {
    socket: BufReader<TcpStream>,
    /// What has been taken out of its chunks, and not yet parsed.
    text: String,
    last_id: String,
}

impl Events {
    fn open(server: &Server, query: &str) -> Self {
        Self::send(server, Request::get(&format!("/watch?format=sse&{query}")))
    }

    /// Returns once the opening id has arrived.
    fn send(server: &Server, request: Request) -> Self {
        let mut socket = TcpStream::connect(server.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
            .write_all(&request.to_bytes(server.address()))
            .unwrap();
        let mut socket = BufReader::new(socket);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(socket.read_line(&mut head).unwrap(), 0, "{head}");
        }
        for part in [
            "HTTP/1.1 200 ",
            "Content-Type: text/event-stream",
            "no-store",
            "X-Accel-Buffering: no",
        ] {
            assert!(head.contains(part), "{head}");
        }
        let mut events = Self {
            socket,
            text: String::new(),
            last_id: String::new(),
        };
        let opening = events.block().unwrap();
        assert!(
            opening.starts_with("id: ") && opening.contains("\nevent: position\ndata: {"),
            "{opening}"
        );
        events
    }

    /// The lines up to the next empty one, or `None` at the body's proper end.
    fn block(&mut self) -> Option<String> {
        while !self.text.contains("\n\n") {
            let mut size = String::new();
            self.socket.read_line(&mut size).unwrap();
            let size = usize::from_str_radix(size.trim(), 16).unwrap();
            let mut chunk = vec![0; size + 2];
            self.socket.read_exact(&mut chunk).unwrap();
            if size == 0 {
                return None;
            }
            self.text += str::from_utf8(&chunk[..size]).unwrap();
        }
        let end = self.text.find("\n\n").unwrap();
        let block: String = self.text.drain(..end + 2).collect();
        if let Some(id) = field(&block, "id: ") {
            self.last_id = id.to_owned();
        }
        Some(block)
    }

    /// The next event's type and data.
    fn next(&mut self) -> (String, Value) {
        loop {
            let block = self.block().expect("the stream goes on");
            let data =
                field(&block, "data: ").expect("some clients mishandle an event with no data");
            let kind = field(&block, "event: ").unwrap_or("message");
            if kind != "position" {
                return (kind.to_owned(), serde_json::from_str(data).unwrap());
            }
        }
    }

    fn messages(&mut self, count: usize) -> Vec<Value> {
        let mut messages = Vec::new();
        for _ in 0..count {
            let (kind, data) = self.next();
            assert_eq!(kind, "message", "{data}");
            messages.push(data);
        }
        messages
    }
}

fn field<'a>(block: &'a str, start: &str) -> Option<&'a str> {
    block.lines().find_map(|line| line.strip_prefix(start))
}

#[test]
fn an_event_is_a_record_with_its_room_and_all_the_cursors() {
    let server = Server::start(&[]);
    server.fill("lobby", 2, 0);
    let mut events = Events::open(&server, "r=jobs:0,lobby,old:99");
    assert_eq!(events.last_id, "jobs:0,lobby:2,old:0");
    let posted = server
        .say("jobs", "data: x\n\nid: y\",{\"seq\":9}")
        .to_string();
    assert_eq!(
        events.block().unwrap(),
        format!(
            "id: jobs:1,lobby:2,old:0\ndata: {{\"room\":\"jobs\",{}\n\n",
            &posted[1..]
        )
    );
}

#[test]
fn a_reconnect_misses_and_repeats_nothing() {
    let server = Server::start(&[NO_FSYNC]);
    server.fill("a", 300, 200);
    server.fill("b", 5, 0);
    let mut first = Events::open(&server, "r=a:0,b:0");
    let mut seen = first.messages(77);
    let again = Request::get("/watch?format=sse&r=a:0,b:0").header("Last-Event-ID", &first.last_id);
    drop(first);
    let mut second = Events::send(&server, again);
    server.fill("b", 5, 0);
    seen.extend(second.messages(310 - 77));
    for (room, last) in [("a", 300), ("b", 10)] {
        let of_room: Vec<_> = seen
            .iter()
            .filter(|event| event["room"] == room)
            .cloned()
            .collect();
        assert_eq!(record_seqs(&of_room), span(1..=last));
    }
    let junk = Request::get("/watch?format=sse&r=a").header("Last-Event-ID", "a:b");
    server.send(&junk).refused("400 bad Last-Event-ID:");
}

#[test]
fn a_gap_stands_for_what_is_no_longer_retained() {
    let server = Server::start(&[("CHAT_EPHEMERAL_TTL_SECONDS", "1")]);
    server.fill("e-a", 3, 0);
    std::thread::sleep(Duration::from_millis(1100));
    let mut events = Events::open(&server, "r=e-a:1");
    assert_eq!(
        events.next(),
        ("gap".into(), json!({"room": "e-a", "first": 2, "last": 3}))
    );
    assert_eq!(events.last_id, "e-a:3");
    server.say("e-a", "new");
    assert_eq!(events.messages(1)[0]["seq"], 4);
}

#[test]
fn a_stream_takes_a_filter() {
    let server = Server::start(&[]);
    server.say("a", "old DONE");
    let mut events = Events::open(&server, "r=a:0&q=done");
    server.say("a", "chatter");
    server.say("a", "done");
    assert_eq!(record_seqs(&events.messages(2)), [1, 3]);
}

#[test]
fn a_stream_holds_one_waiter_slot_until_its_client_hangs_up() {
    let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "1")]);
    let events = Events::open(&server, "r=a,b,c");
    let refused = server.get("/watch?r=a&format=sse").refused("429 ");
    assert!(refused.header("Retry-After").is_some());
    drop(events);
    server.await_no_waiters();
    server
        .send(&Request::new("HEAD", "/watch?r=a&format=sse"))
        .ok();
    server.await_no_waiters();
}

#[test]
fn a_reader_that_pauses_is_later_served_from_the_ring() {
    let server = Server::start(&[NO_FSYNC, ("CHAT_DUPE_FILTER_SECONDS", "0")]);
    let mut events = Events::open(&server, "r=a");
    server.fill("a", 500, 16_000);
    assert_eq!(record_seqs(&events.messages(500)), span(1..=500));
}

#[test]
fn each_mebibyte_costs_a_read_and_an_empty_bucket_pauses_the_stream() {
    let server = Server::start(&[
        NO_FSYNC,
        ("CHAT_RATE_READ", "30"),
        ("CHAT_DUPE_FILTER_SECONDS", "0"),
    ]);
    server.fill("a", 80, 16_000);
    let started = Instant::now();
    for _ in 0..29 {
        server.get("/r/b").ok();
    }
    let mut events = Events::open(&server, "r=a:0");
    assert_eq!(record_seqs(&events.messages(80)), span(1..=80));
    // The second mebibyte needed the 31st token, which the bucket has only after two seconds.
    assert!(started.elapsed() >= Duration::from_millis(1900));
}

#[test]
fn silence_is_broken_by_a_comment_and_a_stop_ends_the_stream() {
    let mut server = Server::start(&[]);
    let mut events = Events::open(&server, "r=a");
    assert!(events.block().unwrap().starts_with(':'));
    server.signal(Signal::TERM);
    while let Some(block) = events.block() {
        assert!(block.starts_with(':'), "{block}");
    }
    assert!(server.wait().success());
}

#[test]
fn a_client_that_cannot_send_a_header_resumes_by_the_query() {
    let server = Server::start(&[]);
    server.fill("a", 3, 0);
    let mut events = Events::open(&server, "r=a:0&lastEventId=a%3A2");
    assert_eq!(record_seqs(&events.messages(1)), [3]);
}

#[test]
fn a_passing_refusal_reaches_an_event_source_as_an_event() {
    let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "0")]);
    let open = |target| Request::get(target).header("Accept", "text/event-stream");
    let reply = server
        .send(&open("/watch?r=a&format=sse").header("Last-Event-ID", "a:7"))
        .ok();
    assert_eq!(
        reply.lines()[..3],
        ["id: a:7", "retry: 5000", "event: refusal"]
    );
    let problem: Value = serde_json::from_str(field(reply.text(), "data: ").unwrap()).unwrap();
    assert_eq!(problem["code"], "no_waiter_slot");
    server
        .send(&open("/watch?r=A&format=sse"))
        .refused("400 bad r");
}

#[test]
fn notes_are_events_too_and_a_reconnect_misses_and_repeats_none() {
    let mut server = Server::start(&[]);
    let query = "r=team&kv=board";
    let reconnect = |server: &Server, id: &str| {
        let request = Request::get(&format!("/watch?format=sse&{query}"));
        Events::send(server, request.header("Last-Event-ID", id))
    };
    let mut events = Events::open(&server, query);
    // The second write is a renewal.
    for _ in 0..2 {
        server.set("board/t1", "todo");
        let (kind, note) = events.next();
        assert_eq!(kind, "note");
        assert_has(
            &note,
            json!({"ns": "board", "key": "t1", "rev": server.rev("board/t1"), "value": "todo"}),
        );
    }
    server.set("board/p-secret", "hidden");
    server.say("team", "hello");
    assert_eq!(events.messages(1)[0]["text"], "hello");

    let mut id = events.last_id;
    server.get("/kv/board/t1/delete").ok();
    server.set("board/t2", "todo");
    for expected in [json!({"key": "t1", "value": null}), json!({"key": "t2"})] {
        let mut events = reconnect(&server, &id);
        assert_has(&events.next().1, expected);
        id = events.last_id;
    }

    server.kill();
    server.restart(&[]);
    // A stream that ends before its reset is read must not have lost it.
    id = reconnect(&server, &id).last_id;
    let mut events = reconnect(&server, &id);
    assert_eq!(events.next(), ("reset".to_owned(), json!({"ns": "board"})));
    server.set("board/t3", "todo");
    assert_eq!(events.next().1["key"], "t3");
}

#[test]
fn a_stream_that_is_behind_on_notes_still_brings_messages() {
    let server = Server::start(&[NO_FSYNC]);
    let start = string(&server.json("/watch?kv=board")["next"]);
    let cursor = start.rsplit(':').next().unwrap();
    for number in 0..100 {
        server.set(&format!("board/t{number}"), &"x".repeat(8000));
    }
    server.say("team", "hello");
    let mut events = Events::open(&server, &format!("r=team:0&kv=board:{cursor}"));
    let kinds = Vec::from_iter((0..101).map(|_| events.next().0));
    assert_eq!(kinds.iter().filter(|kind| *kind == "note").count(), 100);
    assert!(kinds[..10].contains(&"message".to_owned()));
}
