//! What the log holds, and what it never does.

use std::io::Read;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::restart::Socket;
use crate::support::{Client, Request, STATS_TOKEN, Server, Signer};
use crate::{events, printed};

const LOGGED: &[(&str, &str)] = &[
    ("CHAT_ACCESS_LOG", "1"),
    ("CHAT_CLIENT_IP_HEADER", "X-Real-IP"),
];

#[test]
fn requests_are_not_logged_unless_asked() {
    let mut server = Server::start(&[]);
    server.get("/r/lobby/say/alice/hello").ok();
    server.stop();
    assert_eq!(events(&server.log(), "request").len(), 0);
    assert_eq!(events(&server.log(), "stopping")[0]["level"], "INFO");
}

#[test]
fn the_access_log_has_a_line_for_each_request() {
    let mut server = Server::start(LOGGED);
    let mut client = server.connect();
    client
        .send(&Request::get("/r/lobby/say/alice/hello").header("X-Real-IP", "192.0.2.1"))
        .ok();
    client.get("/kv/plans/today");
    client.get("/nowhere");
    client.get("/r/lobby?since=1&wait=0.2").ok();
    drop(client);
    server.stop();

    let lines = events(&server.log(), "request");
    let summary: Value = lines
        .iter()
        .map(|line| json!([line["route"], line["status"], line["client"]]))
        .collect();
    let expected = json!([
        ["/r/{room}/say/{nick}/{text}", 200, "192.0.2.1"],
        ["/kv/{ns}/{key}", 404, "127.0.0.1"],
        ["unknown", 404, "127.0.0.1"],
        ["/r/{room}", 200, "127.0.0.1"],
    ]);
    assert_eq!(summary, expected);
    assert!(
        lines[3]["duration_ms"].as_f64().unwrap() >= 150.0,
        "a wait counts: {}",
        lines[3]
    );
}

#[test]
fn no_line_holds_what_a_caller_chose() {
    let mut server = Server::start(LOGGED);
    let signer = Signer::new(1);
    for request in [
        Request::get("/r/p-secret/say/secret/secret?id=secret&secret=1"),
        Request::get(&signer.say_path("mb-p-secret", 1, "secret")),
        Request::get("/r/p-secret/export"),
        Request::get("/r/SECRET"),
        Request::get("/watch?r=p-secret:0"),
        Request::get("/kv/secret/p-secret/set/secret"),
        Request::get("/kv/secret/p-secret/set/other?if=secret-no-more"),
        Request::get("/kv/secret?prefix=secret"),
        Request::post("/r/lobby", &json!({"from": "secret", "text": "secret"})),
        Request::new("POST", "/mcp").body("secret"),
        Request::new("SECRET", "/secret"),
        Request::get("/rooms")
            .header("X-Real-IP", "secret")
            .header("User-Agent", "secret"),
        Request::get("/metrics").header("X-Stats-Token", STATS_TOKEN),
        Request::get("/r/p-secret").header("Content-Length", "secret"),
    ] {
        server.send(&request);
    }
    printed(server.run(&["admin", "redact", "p-secret", "1"]));
    printed(server.run(&["admin", "purge", "mb-p-secret"]));
    printed(server.run(&["admin", "delete-note", "secret", "p-secret"]));
    server.restart(&[]);
    server.stop();

    let log = server.log();
    assert!(events(&log, "request").len() >= 13);
    assert!(
        !log.to_lowercase().contains("secret") && !log.contains(STATS_TOKEN),
        "{log}"
    );
}

#[test]
fn each_act_is_logged() {
    let mut server = Server::start(&[]);
    server.get("/r/lobby/say/alice/hello").ok();
    server.get("/kv/plans/today/set/ship").ok();
    let acts = [
        "redact lobby 1",
        "purge lobby",
        "delete-note plans today",
        "ban 192.0.2.1",
        "unban 192.0.2.1",
    ];
    let acts = acts.map(|act| {
        ["admin"]
            .into_iter()
            .chain(act.split(' '))
            .collect::<Vec<_>>()
    });
    for act in acts.iter() {
        printed(server.run(act));
    }
    server.stop();

    let lines = events(&server.log(), "admin");
    assert_eq!(
        lines
            .iter()
            .map(|line| line["act"].as_str().unwrap())
            .collect::<Vec<_>>(),
        acts.map(|act| act[1])
    );
    assert_eq!(
        json!([lines[0]["room"], lines[0]["seq"], lines[3]["target"]]),
        json!(["lobby", 1, "192.0.2.1/32"])
    );
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing() {
    // More lines than the pipe and the server's own queue hold together.
    const BATCHES: usize = 200;
    const BATCH_REQUESTS: usize = 100;

    let socket = Socket::new();
    let root = TempDir::new().unwrap();
    let (mut unread, log) = std::io::pipe().unwrap();
    let server = socket.serve(root.path(), LOGGED, log);
    let mut client = Client::connect(socket.address).unwrap();
    let batch = Request::get("/healthz")
        .to_bytes(socket.address)
        .repeat(BATCH_REQUESTS);
    for _ in 0..BATCHES {
        client.write(&batch);
        for _ in 0..BATCH_REQUESTS {
            client.reply().ok();
        }
    }
    client.get("/r/lobby/say/alice/hello").ok();
    printed(crate::support::run(
        root.path(),
        &["admin", "purge", "lobby"],
        &[],
    ));
    drop(client);
    server.stop();

    let mut kept = Vec::new();
    unread.read_to_end(&mut kept).unwrap();
    let lines = kept.split(|byte| *byte == b'\n').count();
    assert!(
        lines > 1 && lines < BATCHES * BATCH_REQUESTS,
        "the pipe did not fill: {lines} lines"
    );
}
