//! Refusals for programs, as RFC 9457 objects.

use serde_json::{Value, json};

use crate::support::{Request, Server, Signer};

/// Checks that the object has the status and the text that the request gets without the header.
fn problem(server: &Server, target: &str) -> Value {
    let request =
        Request::get(target).header("Accept", "text/plain, Application/Problem+JSON;q=0.9");
    let reply = server.send(&request);
    assert_eq!(
        reply.header("Content-Type"),
        Some("application/problem+json")
    );
    let problem: Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!(problem["status"], reply.status);
    let first_line = problem["detail"].as_str().unwrap().lines().next().unwrap();
    server.get(target).refused(first_line);
    problem
}

#[test]
fn a_refusal_has_a_code_and_what_a_program_needs_to_go_on() {
    let server = Server::start(&[]);
    let signer = Signer::new(1);
    let rev = server.get("/kv/n/k/set/a%0Ab?lines=1&format=json").json()["rev"].clone();
    server
        .get(&signer.say_path("r", 9_007_199_254_740_993_u64, "hi"))
        .ok();
    let forged = signer.say_path("r", 7, "one").replace("/one", "/two");
    for (target, expected) in [
        (
            "/kv/n/k/set/x?if_absent=1",
            json!({"code": "conflict", "rev": rev, "value": "a\nb"}),
        ),
        (
            "/kv/n/none/set/x?if=a",
            json!({"code": "conflict", "rev": 0, "value": null}),
        ),
        (
            "/kv/n/k/set/x?ttl=soon",
            json!({"code": "bad_field", "field": "ttl"}),
        ),
        (
            &signer.say_path("r", 5, "hi"),
            json!({"code": "stale_nonce", "last_nonce": "9007199254740993"}),
        ),
        (
            &forged,
            json!({"code": "bad_signature", "to_sign": "r|7|two"}),
        ),
        ("/nowhere", json!({"code": "no_route"})),
        ("/a b", json!({"code": "bad_request"})),
    ] {
        let problem = problem(&server, target);
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(problem.get(name), Some(value), "{problem}");
        }
    }
}

#[test]
fn a_spent_budget_says_which_and_for_how_long() {
    let server = Server::start(&[("CHAT_RATE_WRITE", "1")]);
    server.get("/kv/n/k/set/v").ok();
    let problem = problem(&server, "/kv/n/k/set/v");
    assert_eq!(problem["bucket"], "write");
    assert!(problem["retry_after"].as_u64() > Some(0));
}
