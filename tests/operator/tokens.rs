//! `admin token`, the two ways to send one, and a server that requires one.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Reply, Request, STATS_TOKEN, Server, eventually, run};
use crate::{assert_fails, events, printed};

const PRIVATE: (&str, &str) = ("CHAT_REQUIRE_TOKEN", "1");
const ENDLESS_WAITS: (&str, &str) = ("CHAT_MAX_WAIT", "600");

/// `arguments` are the name and any options. Returns the token.
fn add(server: &Server, arguments: &[&str]) -> String {
    let output = printed(server.run(&[&["admin", "token", "add"], arguments].concat()));
    output.split_whitespace().last().unwrap().to_owned()
}

fn under(server: &Server, token: &str, path: &str) -> Reply {
    server.get(&format!("/t/{token}{path}"))
}

fn bearing(token: &str, path: &str) -> Request {
    Request::get(path).header("Authorization", &format!("Bearer {token}"))
}

#[test]
fn a_private_server_refuses_all_but_health_robots_and_the_operators_routes() {
    let server = Server::start(&[PRIVATE, ("CHAT_CORS_ORIGINS", "*")]);
    for path in [
        "/",
        "/r/a",
        "/r/a/say/b/c",
        "/kv/a/b/set/c",
        "/humans",
        "/config",
        "/mcp",
        "/stats",
        "/nowhere",
    ] {
        let refusal = server
            .get(path)
            .refused("401 unauthorized: this server needs");
        assert_eq!(refusal.header("WWW-Authenticate"), Some("Bearer"));
        server.send(&bearing("wrong", path)).refused("401 ");
    }
    for path in ["/healthz", "/readyz", "/robots.txt"] {
        assert_eq!(
            server.get(path).ok().header("Cache-Control"),
            Some("no-store")
        );
        under(&server, "wrong", path).refused("401 ");
    }
    server.send(&bearing(STATS_TOKEN, "/metrics")).ok();
    server.send(&bearing(STATS_TOKEN, "/r/a")).refused("401 ");
    assert_eq!(server.stats()["counters"]["messages"], 0);

    let preflight = Request::new("OPTIONS", "/r/a")
        .header("Origin", "https://app.example")
        .header("Access-Control-Request-Method", "GET");
    assert_eq!(server.send(&preflight).status, 204);
}

#[test]
fn a_token_works_in_the_path_and_as_a_bearer_and_nothing_is_cacheable() {
    let server = Server::start(&[PRIVATE]);
    let token = add(&server, &["alice"]);
    under(&server, &token, "/r/lobby/say/alice/see/t/this").ok();
    for path in ["/r/lobby", "/rooms", "/skill.md"] {
        let in_path = under(&server, &token, path).ok();
        let as_bearer = server.send(&bearing(&token, path)).ok();
        assert_eq!(in_path.header("Cache-Control"), Some("no-store"));
        assert_eq!(as_bearer.header("Cache-Control"), Some("no-store"));
    }
    let page = under(&server, &token, "/r/lobby").ok();
    assert!(page.text().contains("<~alice> see/t/this\n"));
    assert_eq!(page.line("next: "), Some("next: /r/lobby?since=1"));
    assert!(
        under(&server, &token, "")
            .ok()
            .text()
            .starts_with("# technocore-chat")
    );
    under(&server, &token, "/stats").refused("404 ");
}

#[test]
fn a_connection_keeps_no_token_from_one_request_to_the_next() {
    let server = Server::start(&[PRIVATE]);
    let token = add(&server, &["alice"]);
    let mut client = server.connect();
    for _ in 0..2 {
        client.send(&bearing(&token, "/r/a")).ok();
        client.get("/r/a").refused("401 ");
        client.get(&format!("/t/{token}/r/a")).ok();
        client.get("/t/wrong/r/a").refused("401 ");
    }
}

#[test]
fn an_open_server_ignores_an_unknown_bearer_and_refuses_a_wrong_prefix() {
    let server = Server::start(&[]);
    let token = add(&server, &["alice"]);
    server.send(&bearing("meant-for-a-proxy", "/r/a")).ok();
    for wrong in ["wrong", "", &token[1..], &format!("{token}0")] {
        under(&server, wrong, "/r/a").refused("401 ");
    }
    server
        .send(&bearing(&token, "/t/wrong/r/a"))
        .refused("401 ");
}

#[test]
fn each_token_has_budgets_of_its_own() {
    let server = Server::stock(&[
        ("CHAT_RATE_READ", "1"),
        ("CHAT_RATE_WRITE", "1"),
        ENDLESS_WAITS,
    ]);
    let plain = add(&server, &["plain"]);
    let rich = add(
        &server,
        &[
            "rich",
            "--reads",
            "3",
            "--writes",
            "4",
            "--rooms",
            "2",
            "--waiters",
            "0",
        ],
    );
    server.get("/r/a").ok();
    server.get("/r/a").refused("429 ");
    under(&server, &plain, "/r/a").ok();
    server.send(&bearing(&plain, "/r/a")).refused("429 ");

    let poll = under(&server, &rich, "/r/a?since=0&wait=600").ok();
    assert!(
        poll.text()
            .contains("not held — your token is at its cap of 0"),
        "{poll:?}"
    );
    let statuses = |paths: &[&str]| {
        Vec::from_iter(paths.iter().map(|path| under(&server, &rich, path).status))
    };
    assert_eq!(statuses(&["/r/a"; 3]), [200, 200, 429]);
    assert_eq!(statuses(&["/r/a/say/n/hi", "/r/b/say/n/hi"]), [200, 200]);
    under(&server, &rich, "/r/c/say/n/hi").refused("429 room-creation");
    assert_eq!(statuses(&["/r/a/say/n/hi"; 2]), [200, 429]);

    let listed: Value =
        serde_json::from_str(&printed(server.run(&["admin", "token", "list", "--json"]))).unwrap();
    assert_eq!(
        listed[1],
        json!({"name": "rich", "reads": 3, "writes": 4, "rooms": 2, "waiters": 0,
               "read": ["*"], "write": ["*"], "expires": null, "state": "active"})
    );
}

#[test]
fn guesses_are_rate_limited_and_lock_no_right_token_out() {
    let server = Server::stock(&[PRIVATE, ("CHAT_RATE_READ", "2")]);
    let token = add(&server, &["alice"]);
    under(&server, "guess", "/r/a").refused("401 ");
    server.send(&bearing("guess", "/r/a")).refused("401 ");
    let refusal = under(&server, "guess", "/r/a").refused("429 rate limited");
    assert!(refusal.header("Retry-After").is_some());
    under(&server, &token, "/r/a").ok();
}

#[test]
fn top_shows_a_token_and_a_ban_tells_it_from_its_address() {
    let server = Server::start(&[]);
    let alice = add(&server, &["alice"]);
    let bob = add(&server, &["bob"]);
    for _ in 0..3 {
        under(&server, &alice, "/healthz").ok();
    }
    let top = printed(server.run(&["admin", "top"]));
    assert!(
        top.lines().nth(1).unwrap().starts_with("token:alice "),
        "{top}"
    );

    printed(server.run(&["admin", "ban", "token:alice"]));
    under(&server, &alice, "/r/a/say/n/hi").refused("403 banned");
    server.get("/r/a/say/n/hi").ok();
    printed(server.run(&["admin", "ban", "127.0.0.1"]));
    under(&server, &bob, "/r/a/say/n/hi").ok();
    printed(server.run(&["admin", "unban", "alice"]));
    under(&server, &alice, "/r/a/say/n/hi").ok();
}

#[test]
fn removal_ends_a_tokens_polls_and_streams_and_nobody_elses() {
    let server = Server::start(&[PRIVATE, ENDLESS_WAITS]);
    let leaver = add(&server, &["leaver"]);
    let stayer = add(&server, &["stayer"]);
    let begin = |token: &str, path: &str| {
        let mut client = server.connect();
        client.begin(&bearing(token, path));
        client
    };
    let mut poll = begin(&leaver, "/r/a?since=0&wait=600");
    let stream = begin(&leaver, "/watch?r=a:0&format=sse");
    let mut other_poll = begin(&stayer, "/r/a?since=0&wait=600");
    eventually("all are held", || server.metric("chat_waiters") == 3.0);

    printed(server.run(&["admin", "token", "remove", "leaver"]));
    under(&server, &stayer, "/r/a/say/n/after-the-removal").ok();
    poll.reply().refused("401 ");
    poll.send(&bearing(&leaver, "/r/a")).refused("401 ");
    assert!(other_poll.reply().ok().text().contains("after-the-removal"));
    let mut streamed = Vec::new();
    let ending = std::io::Read::read_to_end(&mut stream.stream(), &mut streamed);
    assert_eq!(
        ending.map_err(|error| error.kind()),
        Err(std::io::ErrorKind::ConnectionReset)
    );
    assert!(!String::from_utf8_lossy(&streamed).contains("after-the-removal"));
    eventually("no slot is held", || server.metric("chat_waiters") == 0.0);
}

#[test]
fn tokens_and_their_removal_survive_a_crash_and_a_stop() {
    let mut server = Server::start(&[PRIVATE]);
    let kept = add(&server, &["kept", "--reads", "77"]);
    let removed = add(&server, &["removed"]);
    printed(server.run(&["admin", "token", "remove", "removed"]));
    server.kill();
    for _ in 0..2 {
        server.restart(&[]);
        under(&server, &kept, "/r/a").ok();
        under(&server, &removed, "/r/a").refused("401 ");
        assert!(printed(server.run(&["admin", "token", "list"])).contains(" 77 "));
    }
}

#[test]
fn tokens_come_back_from_a_backup() {
    let server = Server::start(&[]);
    let kept = add(&server, &["kept"]);
    let removed = add(&server, &["removed"]);
    printed(server.run(&["admin", "token", "remove", "removed"]));
    let scratch = TempDir::new().unwrap();
    let [backup, root] = ["backup", "root"].map(|name| scratch.path().join(name));
    let backup = backup.to_str().unwrap();
    printed(server.run(&["backup", backup]));
    printed(run(&root, &["restore", backup], &[]));

    let restored = Server::start(&[PRIVATE, ("CHAT_ROOT", root.to_str().unwrap())]);
    printed(restored.run(&["admin", "token", "resume", "--all"]));
    under(&restored, &kept, "/r/a").ok();
    under(&restored, &removed, "/r/a").refused("401 ");
}

#[test]
fn no_reply_log_or_file_holds_a_token() {
    let mut server = Server::start(&[PRIVATE, ("CHAT_ACCESS_LOG", "1")]);
    let token = add(&server, &["alice"]);
    let api = under(&server, &token, "/openapi.json").ok().json();
    let mut paths = Vec::from_iter(api["paths"].as_object().unwrap().keys().map(String::as_str));
    paths.extend(["/nowhere", "/r/a/say/b/c?typo=1"]);
    for path in paths {
        let reply = under(&server, &token, path);
        let link = reply.header("Link").unwrap_or_default();
        assert!(
            !reply.text().contains(&token) && !link.contains(&token),
            "{path}"
        );
    }
    assert!(!printed(server.run(&["admin", "token", "list"])).contains(&token));
    server.stop();
    assert!(!server.log().contains(&token));
    assert_eq!(events(&server.log(), "request")[0]["client"], "token:alice");
    let catalog = fs::read(server.root().join("catalog.db")).unwrap();
    let holds = |text: &str| memchr::memmem::find(&catalog, text.as_bytes()).is_some();
    assert!(holds("sha256") && !holds(&token));
}

#[test]
fn documents_tell_how_to_form_urls_and_that_a_token_is_needed() {
    let server = Server::start(&[PRIVATE]);
    let token = add(&server, &["alice"]);
    let base = format!("{}/t/YOUR_TOKEN", server.url());
    for path in ["/llms.txt", "/patterns.md", "/auth.md"] {
        let text = under(&server, &token, path).ok().text().to_owned();
        assert!(
            text.contains(&format!("/r/lobby becomes {base}/r/lobby")),
            "{path}"
        );
    }
    assert!(
        under(&server, &token, "/skill.md")
            .text()
            .contains("/t/<token>")
    );
    let api = under(&server, &token, "/openapi.json").json();
    assert_eq!(api["servers"][0]["url"], base);
    assert_eq!(
        api["components"]["securitySchemes"]["token"]["scheme"],
        "bearer"
    );
    let agent = server
        .send(&bearing(&token, "/.well-known/agent.json"))
        .json();
    assert_eq!(agent["auth"]["type"], "bearer");
}

#[test]
fn mcp_works_under_the_prefix_and_spends_the_tokens_budget() {
    let server = Server::start(&[PRIVATE]);
    let token = add(&server, &["alice", "--writes", "1"]);
    let params = json!({"name": "say", "arguments": {"room": "a", "text": "hi"}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let say = || {
        server.post(&format!("/t/{token}/mcp"), &call).ok().json()["result"]["content"][0]["text"]
            .to_string()
    };
    server.post("/mcp", &call).refused("401 ");
    assert!(!say().contains("rate limited"));
    assert!(say().contains("429 rate limited"));
    assert_eq!(
        under(&server, &token, "/r/a?format=json").json()["count"],
        1
    );
}

#[test]
fn a_mistake_is_one_line_and_changes_nothing() {
    let server = Server::start(&[]);
    let token = add(&server, &["alice"]);
    for (arguments, cause) in [
        (&["add", "alice"][..], "named alice already"),
        (&["add", "Alice"], "a name is"),
        (&["add", "bob", "--reads", "0"], "--reads"),
        (&["remove", "bob"], "no token named bob"),
        (&["set", "bob", "--reads", "1"], "no token named bob"),
        (&["resume", "bob"], "no token named bob"),
        (&["resume"], "required"),
        (&["set", "alice"], "required"),
        (&["add", "bob", "--read", "a,b"], "repeat the option"),
        (&["add", "bob", "--read", "a"], "CHAT_REQUIRE_TOKEN=1"),
        (&["set", "alice", "--write", "a*"], "CHAT_REQUIRE_TOKEN=1"),
    ] {
        assert_fails(
            server.run(&[&["admin", "token"], arguments].concat()),
            cause,
        );
    }
    assert_fails(
        server.run(&["admin", "ban", "token:bob"]),
        "no token named bob",
    );
    under(&server, &token, "/r/a").ok();
    assert_eq!(
        printed(server.run(&["admin", "token", "list"]))
            .lines()
            .count(),
        2
    );
}
