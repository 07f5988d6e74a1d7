//! JSON-RPC batches at `/mcp`, which only revision 2025-03-26 has.

use serde_json::{Value, json};

use crate::client::{Outcome, initialize, message, post, tool_call};
use crate::endpoint::failure;
use crate::support::Server;

fn run(server: &Server, batch: impl IntoIterator<Item = Value>) -> Vec<Value> {
    server
        .send(&post(&batch.into_iter().collect(), &[]))
        .ok()
        .json()
        .as_array()
        .expect("an array")
        .clone()
}

fn say(id: u64) -> Value {
    tool_call(
        id,
        "say",
        json!({"room": "lobby", "text": format!("m{id}")}),
    )
}

fn wait(id: u64) -> Value {
    tool_call(id, "wait_for_message", json!({"room": "a", "since": 0}))
}

fn notification() -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
}

#[test]
fn a_batch_runs_in_order_and_answers_each_request() {
    let server = Server::start(&[]);
    let read = tool_call(3, "read_room", json!({"room": "lobby"}));
    let replies = run(
        &server,
        [
            say(1),
            notification(),
            json!(7),
            initialize("2025-03-26"),
            say(2),
            read,
        ],
    );
    let summary: Vec<_> = replies
        .iter()
        .map(|reply| (reply["id"].as_u64(), reply["error"]["code"].as_i64()))
        .collect();
    assert_eq!(
        summary,
        [
            (Some(1), None),
            (None, Some(-32600)),
            (Some(0), Some(-32600)),
            (Some(2), None),
            (Some(3), None)
        ]
    );
    assert!(
        Outcome::of(&replies[4])
            .ok()
            .starts_with("# room lobby  messages 2")
    );

    let unanswered = server.send(&post(&json!([notification(), notification()]), &[]));
    assert_eq!((unanswered.status, unanswered.text()), (202, ""));
}

#[test]
fn each_call_of_a_batch_pays() {
    let server = Server::start(&[("CHAT_RATE_WRITE", "1")]);
    let replies = run(&server, (1..=3).map(say));
    Outcome::of(&replies[0]).ok();
    Outcome::of(&replies[1]).error("429 rate limited: the write budget");
    Outcome::of(&replies[2]).error("429 rate limited: the write budget");
    assert_eq!(server.get("/r/lobby?format=json").json()["count"], 1);
}

#[test]
fn each_wait_of_a_batch_needs_a_waiter_slot() {
    let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "0"), ("CHAT_MAX_WAIT", "600")]);
    let replies = run(&server, (0..2).map(wait));
    assert_eq!(
        replies
            .iter()
            .filter(|reply| Outcome::of(reply).ok().contains("# wait: not held"))
            .count(),
        2
    );
}

#[test]
fn a_batch_that_is_empty_too_long_or_of_a_later_revision_runs_nothing() {
    let server = Server::start(&[]);
    for (length, revision) in [
        (0, "2025-03-26"),
        (17, "2025-03-26"),
        (1, "2025-06-18"),
        (1, "2026-07-28"),
    ] {
        let reply = server.send(&post(
            &(0..length).map(say).collect(),
            &[("MCP-Protocol-Version", revision)],
        ));
        assert_eq!(failure(&reply), (400, -32600), "{length} in {revision}");
    }
    assert_eq!(server.get("/r/lobby?format=json").json()["count"], 0);
    assert_eq!(
        run(&server, (0..16).map(|id| message(id, "ping", json!({})))).len(),
        16
    );
}

#[test]
fn calls_after_the_reply_is_full_are_not_run() {
    let server = Server::start(&[("CHAT_DUPE_FILTER_SECONDS", "0"), ("CHAT_FSYNC", "0")]);
    let mut connection = server.connect();
    for _ in 0..40 {
        connection
            .post(
                "/r/big?ack=1",
                &json!({"from": "a", "text": "🦀".repeat(4096)}),
            )
            .ok();
    }
    let read = |id| tool_call(id, "read_room", json!({"room": "big"}));
    let replies = run(&server, [read(1), read(2), read(3), say(4)]);
    assert!(Outcome::of(&replies[1]).ok().len() > 640 << 10);
    Outcome::of(&replies[2]).error("413 not run");
    Outcome::of(&replies[3]).error("413 not run");
    assert_eq!(server.get("/r/lobby?format=json").json()["count"], 0);
}

/// Sixteen full waits would outlast the client's patience.
#[test]
fn the_calls_of_a_batch_share_one_wait() {
    let server = Server::start(&[("CHAT_MAX_WAIT", "4")]);
    let replies = run(&server, (0..16).map(wait));
    assert_eq!(
        replies
            .iter()
            .filter(|reply| Outcome::of(reply).ok().contains("(no new messages)"))
            .count(),
        16
    );
}
