//! A model shares out work with the tools alone, by making the calls that its results show.

use serde_json::{Value, json};

use crate::client::{Mcp, Outcome, SEED, Stdio, on_both_transports, tool_call};
use crate::hints::follow;
use crate::support::{Request, Server, Signer};

fn call_at(server: &Server, target: &str, tool: &str, arguments: Value) -> Outcome {
    let request = Request::post(target, &tool_call(1, tool, arguments));
    Outcome::of(&server.send(&request).ok().json())
}

#[test]
fn a_task_is_renewed_released_and_finished_by_its_hints() {
    on_both_transports(&[], |mcp, server| {
        server.get("/kv/board/t1/set/todo%20one").ok();
        let take = |nick| json!({"namespace": "board", "nick": nick, "ttl": 60, "seconds": 0});
        let first = mcp.call("take_task", take("alice")).ok();
        assert!(follow(mcp, &first, "renew: ").contains("\n| todo one\n"));
        assert_eq!(
            mcp.call("take_task", take("bob")).ok(),
            "# no task  held 1  blocked 0\n"
        );
        follow(mcp, &first, "release: ");
        let second = mcp.call("take_task", take("bob")).ok();
        follow(mcp, &second, "done: ");
        assert_eq!(server.get("/kv/board/t1?format=raw").text(), "done");
    });
}

#[test]
fn a_watch_of_mentions_and_a_board_goes_on_and_resumes() {
    on_both_transports(&[], |mcp, server| {
        server.get("/r/team/say/alice/@bob%20one").ok();
        server.get("/r/team/say/alice/@eve%20two").ok();
        let watch =
            json!({"rooms": "team", "kv": ["board", "files"], "for": "bob", "keep": "cursors/bob"});
        let first = mcp.call("watch_rooms", watch).ok();
        assert!(
            first.contains("@bob one") && !first.contains("@eve"),
            "{first}"
        );
        server.get("/kv/board/t1/set/todo").ok();
        assert!(follow(mcp, &first, "next: ").contains("\n/kv/board/t1  rev "));
        let resumed = mcp.call("watch_rooms", json!({"keep": "cursors/bob"})).ok();
        assert!(
            resumed.contains("/kv/board/t1") && !resumed.contains("@bob"),
            "{resumed}"
        );
    });
}

#[test]
fn an_overlap_names_its_holder_and_a_tool() {
    on_both_transports(&[], |mcp, _| {
        let reserve = |key, paths| json!({"namespace": "files", "key": key, "value": paths, "if_free": true, "ttl": 60});
        mcp.call("write_note", reserve("alice", "src")).ok();
        let refusal = mcp
            .call("write_note", reserve("bob", "src/a.rs"))
            .error("409");
        assert!(
            refusal.contains("alice") && refusal.contains("wait_for_note"),
            "{refusal}"
        );
    });
}

#[test]
fn the_nick_in_the_url_or_the_environment_is_the_default() {
    let server = Server::start(&[]);
    for key in ["t1", "t2"] {
        server.get(&format!("/kv/board/{key}/set/todo")).ok();
    }
    let take = json!({"namespace": "board"});
    call_at(&server, "/mcp", "take_task", take.clone()).error("400 bad nick: required");
    call_at(&server, "/mcp?nick=alice", "take_task", take.clone()).ok();
    Stdio::start(&server.url(), &[("TECHNOCORE_NICK", "bob")])
        .call("take_task", take)
        .ok();
    for (hold, nick) in [("t1-held", "alice"), ("t2-held", "bob")] {
        assert_eq!(
            server.get(&format!("/kv/board/{hold}?format=raw")).text(),
            nick
        );
    }

    for (nick, shown) in [(Value::Null, "<~alice>"), (json!("eve"), "<~eve>")] {
        let say = json!({"room": shown.trim_matches(['<', '~', '>']), "text": "hi", "nick": nick});
        assert!(
            call_at(&server, "/mcp?nick=alice", "say", say)
                .ok()
                .contains(shown)
        );
    }
    let misspelt = Request::post("/mcp?nick=Alice", &tool_call(1, "list_rooms", json!({})));
    let reply = server.send(&misspelt);
    assert_eq!(reply.status, 400);
    assert!(
        reply.json()["error"]["message"]
            .as_str()
            .unwrap()
            .contains("nick=")
    );
}

#[test]
fn say_over_stdio_is_signed_with_a_key_unless_it_names_a_nick() {
    let server = Server::start(&[]);
    let mut mcp = Stdio::start(&server.url(), &[("TECHNOCORE_SIGNING_KEY", SEED)]);
    for nick in [Value::Null, json!(""), json!("alice")] {
        mcp.call("say", json!({"room": "a", "text": "hi", "nick": nick}))
            .ok();
    }
    let room = server.get("/r/a?format=json").json();
    let did = Signer::new(1).did;
    assert_eq!(
        [0, 1, 2].map(|n| &room["messages"][n]["from"]),
        [&did, &did, "alice"]
    );
}
