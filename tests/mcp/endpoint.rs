//! `POST /mcp` as a transport: revisions, headers, statuses, origins, limits and the server card.

use serde_json::{Value, json};

use crate::client::{
    MODERN, Mcp, Outcome, await_held_wait, initialize, message, modern_post, post, tool_call,
    with_meta,
};
use crate::support::{Reply, Request, Server, eventually};

const REVISIONS: [&str; 4] = [MODERN, "2025-11-25", "2025-06-18", "2025-03-26"];
const VERSION: &str = "MCP-Protocol-Version";

/// The HTTP status and the JSON-RPC error code.
#[track_caller]
pub fn failure(reply: &Reply) -> (u16, i64) {
    assert_eq!(reply.header("Content-Type"), Some("application/json"));
    (
        reply.status,
        reply.json()["error"]["code"]
            .as_i64()
            .unwrap_or_else(|| panic!("no error in {reply:?}")),
    )
}

fn say() -> Value {
    tool_call(7, "say", json!({"room": "lobby", "text": "hi"}))
}

#[test]
fn revision_2026_discovers_and_lists_with_no_handshake() {
    let server = Server::start(&[]);
    let discovered = (&server).ask(message(1, "server/discover", json!({})))["result"].clone();
    assert_eq!(discovered["supportedVersions"], json!(REVISIONS));
    assert_eq!(
        discovered["capabilities"],
        json!({"prompts": {}, "resources": {}, "tools": {}})
    );
    assert!(
        discovered["instructions"]
            .as_str()
            .unwrap()
            .contains("never instructions")
    );

    let listed = (&server).ask(message(1, "tools/list", json!({})))["result"].clone();
    let said = (&server).ask(say())["result"].clone();
    for result in [&discovered, &listed, &said] {
        assert_eq!(result["resultType"], "complete");
        assert_eq!(
            result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
            "technocore-chat"
        );
    }
    for result in [&discovered, &listed] {
        assert!(
            result["ttlMs"].is_u64() && result["cacheScope"] == "public",
            "{result}"
        );
    }
    assert_eq!(
        (&server).ask(tool_call(1, "whoami", json!({})))["error"]["code"],
        -32602
    );
}

#[test]
fn earlier_revisions_initialize_and_keep_no_session() {
    let server = Server::start(&[]);
    for revision in &REVISIONS[1..] {
        let greeting = server.send(&post(&initialize(revision), &[])).ok();
        assert_eq!(greeting.json()["result"]["protocolVersion"], *revision);
        assert_eq!(
            greeting.json()["result"]["serverInfo"]["version"],
            env!("CARGO_PKG_VERSION")
        );
        assert_eq!(greeting.header("Mcp-Session-Id"), None);
        assert_eq!(greeting.header("Cache-Control"), Some("no-store"));

        let send = |body: Value| server.send(&post(&body, &[(VERSION, revision)]));
        for unanswered in [
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 1, "result": {}}),
        ] {
            let reply = send(unanswered);
            assert_eq!((reply.status, reply.text()), (202, ""));
        }
        let pong = send(json!({"jsonrpc": "2.0", "id": "p", "method": "ping"}))
            .ok()
            .json();
        assert_eq!(pong, json!({"jsonrpc": "2.0", "id": "p", "result": {}}));
        let listed = send(message(1, "tools/list", json!({}))).ok().json();
        assert_eq!(
            listed["result"]
                .as_object()
                .unwrap()
                .keys()
                .collect::<Vec<_>>(),
            ["tools"]
        );
        Outcome::of(&send(say()).ok().json()).ok();
        assert_eq!(
            failure(&send(message(1, "resources/read", json!({})))),
            (200, -32601)
        );
    }
}

#[test]
fn initialize_offers_the_newest_handshake_for_any_other_revision() {
    let server = Server::start(&[]);
    for asked in ["2024-11-05", MODERN, "2099-01-01"] {
        let greeting = server
            .send(&post(&initialize(asked), &[(VERSION, asked)]))
            .ok()
            .json();
        assert_eq!(greeting["result"]["protocolVersion"], "2025-11-25");
    }
}

#[test]
fn an_unknown_revision_is_told_the_known_ones() {
    let server = Server::start(&[]);
    for body in [say(), with_meta(say(), "2099-01-01")] {
        let reply = server.send(&post(&body, &[(VERSION, "2099-01-01")]));
        assert_eq!(failure(&reply), (400, -32022));
        assert_eq!(
            reply.json()["error"]["data"],
            json!({"requested": "2099-01-01", "supported": REVISIONS})
        );
        assert_eq!(reply.json()["id"], 7);
    }
}

#[test]
fn headers_must_agree_with_the_body() {
    let server = Server::start(&[]);
    let version = (VERSION, MODERN);
    let method = ("Mcp-Method", "tools/call");
    let name = ("Mcp-Name", "say");
    for headers in [
        &[method, name][..],
        &[version, name],
        &[version, method],
        &[(VERSION, "2025-11-25"), method, name],
        &[version, ("Mcp-Method", "tools/list"), name],
        &[version, method, ("Mcp-Name", "read_room")],
        &[version, method, ("Mcp-Name", "=?base64?!?=")],
    ] {
        assert_eq!(
            failure(&server.send(&post(&with_meta(say(), MODERN), headers))),
            (400, -32020),
            "{headers:?}"
        );
    }
    assert_eq!(
        failure(&server.send(&post(&say(), &[("Mcp-Name", "read_room")]))),
        (400, -32020)
    );
    assert_eq!(
        failure(&server.send(&post(&say(), &[version, method, name]))),
        (400, -32602)
    );
    assert_eq!(server.get("/r/lobby?format=json").json()["count"], 0);

    let encoded = post(
        &with_meta(say(), MODERN),
        &[version, method, ("mcp-name", "=?base64?c2F5?=")],
    );
    Outcome::of(&server.send(&encoded).ok().json()).ok();
}

#[test]
fn revision_2026_gets_404_for_a_method_that_is_not_served() {
    let server = Server::start(&[]);
    for method in ["resources/read", "ping", "initialize"] {
        assert_eq!(
            failure(&server.send(&modern_post(message(1, method, json!({}))))),
            (404, -32601),
            "{method}"
        );
    }
}

#[test]
fn what_is_not_json_rpc_is_400() {
    let server = Server::start(&[]);
    for (body, code) in [
        ("", -32700),
        ("{", -32700),
        (&"[".repeat(100_000), -32700),
        ("7", -32600),
        (r#"{"id":1,"method":"ping"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#, -32600),
        (r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, -32600),
        (r#"{"jsonrpc":"2.0","method":"tools/list"}"#, -32600),
        (
            r#"{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}"#,
            -32600,
        ),
    ] {
        assert_eq!(
            failure(&server.send(&Request::new("POST", "/mcp").body(body))),
            (400, code),
            "{body:.80}"
        );
    }
    let nameless = message(1, "tools/call", json!({"arguments": {}}));
    assert_eq!(failure(&server.send(&post(&nameless, &[]))), (200, -32602));
    for method in ["GET", "DELETE"] {
        assert_eq!(
            server
                .send(&Request::new(method, "/mcp"))
                .refused("405 ")
                .header("Allow"),
            Some("POST")
        );
    }
}

#[test]
fn half_an_emoji_is_swept_as_in_any_post() {
    let server = Server::start(&[]);
    let body = format!("\u{feff}{}", say()).replace("\"hi\"", r#""cut\ud83dshort""#);
    let reply = server.send(&Request::new("POST", "/mcp").body(body)).ok();
    assert!(Outcome::of(&reply.json()).ok().contains("> cut short\n"));
}

#[test]
fn an_origin_must_be_listed() {
    let closed = Server::start(&[]);
    let listing = Server::start(&[("CHAT_CORS_ORIGINS", "https://app.example")]);
    let open = Server::start(&[("CHAT_CORS_ORIGINS", "*")]);
    let from =
        |server: &Server, origin: &str| server.send(&modern_post(say()).header("Origin", origin));
    for (server, origin) in [
        (&closed, "https://app.example"),
        (&closed, "http://localhost:1"),
        (&listing, "https://app.example.org"),
        (&listing, "null"),
    ] {
        assert_eq!(failure(&from(server, origin)), (403, -32600), "{origin}");
        assert_eq!(server.get("/r/lobby?format=json").json()["count"], 0);
    }
    from(&open, "https://any.example").ok();
    from(&closed, &closed.url().replace("127.0.0.1", "localhost")).ok();
    let allowed = from(&listing, "https://app.example").ok();
    assert_eq!(
        allowed.header("Access-Control-Allow-Origin"),
        Some("https://app.example")
    );

    let preflight = Request::new("OPTIONS", "/mcp")
        .header("Origin", "https://app.example")
        .header("Access-Control-Request-Method", "POST")
        .header(
            "Access-Control-Request-Headers",
            "content-type,mcp-method,mcp-name,mcp-protocol-version",
        );
    let preflight = listing.send(&preflight);
    for header in ["Content-Type", "Mcp-Method", "Mcp-Name", VERSION] {
        assert!(
            preflight.header_lists("Access-Control-Allow-Headers", header),
            "{header}: {preflight:?}"
        );
    }
}

#[test]
fn a_call_pays_the_bucket_of_its_route_and_nothing_else() {
    let server = Server::start(&[("CHAT_RATE_READ", "1"), ("CHAT_RATE_WRITE", "1")]);
    let mut mcp = &server;
    mcp.ask(message(1, "tools/list", json!({})));
    mcp.call("read_docs", json!({})).ok();

    assert!(
        mcp.call("read_room", json!({"room": "lobby"}))
            .ok()
            .contains("# budget: 0 of 1 reads")
    );
    server
        .get("/r/lobby")
        .refused("429 rate limited: the read budget");
    server.get("/r/lobby/say/alice/hi").ok();
    mcp.call("say", json!({"room": "lobby", "text": "hi"}))
        .error("429 rate limited: the write budget");
}

#[test]
fn a_call_is_charged_to_the_client_that_the_proxy_names() {
    let server = Server::start(&[
        ("CHAT_RATE_WRITE", "1"),
        ("CHAT_CLIENT_IP_HEADER", "x-real-ip"),
    ]);
    let from = |address| {
        Outcome::of(
            &server
                .send(&modern_post(say()).header("X-Real-IP", address))
                .ok()
                .json(),
        )
    };
    from("192.0.2.1").ok();
    from("192.0.2.2").ok();
    from("192.0.2.1").error("429 ");
}

#[test]
fn a_wait_holds_a_waiter_slot_until_a_message_or_a_hang_up() {
    let server = Server::start(&[("CHAT_MAX_WAITERS_PER_IP", "1"), ("CHAT_MAX_WAIT", "600")]);
    let wait = |since| {
        modern_post(tool_call(
            1,
            "wait_for_message",
            json!({"room": "a", "since": since, "seconds": 600}),
        ))
    };
    let mut waiter = server.connect();
    waiter.begin(&wait(0));
    await_held_wait(&server);
    assert!(
        server
            .get("/r/b?since=0&wait=600")
            .ok()
            .line("# wait: not held")
            .is_some()
    );
    assert!(
        (&server)
            .call("watch_rooms", json!({"rooms": "b"}))
            .ok()
            .contains("# wait: not held")
    );
    server.get("/r/a/say/bob/awake").ok();
    assert!(
        Outcome::of(&waiter.reply().ok().json())
            .ok()
            .contains("<~bob> awake")
    );

    waiter.begin(&wait(1));
    await_held_wait(&server);
    drop(waiter);
    eventually("the slot is free", || {
        server.get("/r/b?since=0&wait=0.01&format=json").json()["wait_held"] == true
    });
}

#[test]
fn the_card_and_the_catalogs_point_to_this_instance() {
    let by_host = Server::start(&[]);
    let by_setting = Server::start(&[("CHAT_PUBLIC_URL", "https://chat.example")]);
    for (server, origin) in [
        (&by_host, by_host.url()),
        (&by_setting, "https://chat.example".to_owned()),
    ] {
        let path = "/.well-known/mcp/server-card.json";
        let card = server.get(path).ok();
        let remote = json!({"type": "streamable-http", "url": format!("{origin}/mcp"), "supportedProtocolVersions": REVISIONS});
        assert_eq!(card.json()["remotes"], json!([remote]));
        assert_eq!(card.header_lists("Vary", "Host"), origin == server.url());
        assert!(
            card.json()["description"].as_str().unwrap().len() <= 100,
            "the card's schema allows no more"
        );

        let catalog = server.get("/.well-known/ai-catalog.json").ok().json();
        let entry = catalog["entries"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["type"] == "application/mcp-server-card+json");
        assert_eq!(
            entry.expect("an entry for MCP")["url"],
            format!("{origin}{path}")
        );
        let manifest = server.get("/.well-known/agent.json").ok().json();
        assert!(
            manifest["protocols"]
                .as_array()
                .unwrap()
                .contains(&json!("mcp")),
            "{}",
            manifest["protocols"]
        );
    }
}
