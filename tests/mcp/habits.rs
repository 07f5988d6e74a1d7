//! What popular MCP clients do that the specification does not make them do.

use serde_json::{Value, json};

use crate::client::{MODERN, Stdio, initialize, message, on_both_transports, post};
use crate::support::{Request, Server};

const EMPTY_LISTS: [(&str, &str); 3] = [
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
    ("prompts/list", "prompts"),
];

#[test]
fn a_clients_own_arguments_are_ignored_and_a_misspelt_write_is_refused() {
    on_both_transports(&[], |mcp, server| {
        for extra in ["wait_for_previous", "task_progress", "toolCallId"] {
            mcp.call("say", json!({"room": "lobby", "text": extra, extra: true}))
                .ok();
        }
        let view = mcp
            .call("read_room", json!({"room": "lobby", "reason": ["any"]}))
            .ok();
        assert!(view.starts_with("# room lobby  messages 3 "), "{view}");

        let misspelt = json!({"namespace": "a", "key": "b", "value": "c", "toolCallId": "1", "ifabsent": true});
        mcp.call("write_note", misspelt)
            .error("400 bad argument: ifabsent");
        server.get("/kv/a/b").refused("404 no note");
    });
}

#[test]
fn resources_and_prompts_are_empty_lists() {
    on_both_transports(&[], |mcp, _| {
        for (method, field) in EMPTY_LISTS {
            let result = &mcp.ask(message(1, method, json!({})))["result"];
            assert_eq!(result[field], json!([]), "{method}");
            assert!(result["ttlMs"].is_u64(), "{result}");
        }
    });
}

#[test]
fn resources_and_prompts_are_empty_lists_after_a_handshake_too() {
    let server = Server::start(&[]);
    let mut stdio = Stdio::start(&server.url(), &[]);
    stdio.write(initialize("2025-06-18"));
    stdio.read();
    stdio.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    for (method, field) in EMPTY_LISTS {
        let request = message(1, method, json!({}));
        let over_http = server.send(&post(&request, &[])).ok().json();
        assert_eq!(over_http["result"], json!({field: []}));
        stdio.write(request);
        assert_eq!(stdio.read()["result"], json!({field: []}));
    }
}

#[test]
fn an_empty_namespace_is_listed_in_words() {
    on_both_transports(&[], |mcp, _| {
        let listing = mcp.call("list_notes", json!({"namespace": "nothing"})).ok();
        assert_eq!(listing, "(no notes to list)\n");
    });
}

#[test]
fn any_page_may_read_the_card_and_it_has_its_own_media_type() {
    for origins in ["", "*", "https://app.example", "https://other.example"] {
        let server = Server::start(&[("CHAT_CORS_ORIGINS", origins)]);
        let request = Request::get("/.well-known/mcp/server-card.json");
        let card = server
            .send(&request.header("Origin", "https://app.example"))
            .ok();
        // A browser refuses a reply that has this header twice.
        let allowed: Vec<_> = card
            .headers
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case("Access-Control-Allow-Origin"))
            .map(|(_, value)| value)
            .collect();
        assert_eq!(allowed, ["*"], "{origins}");
        assert_eq!(
            card.header("Content-Type"),
            Some("application/mcp-server-card+json")
        );
    }
}

#[test]
fn an_id_that_cannot_be_read_is_null_except_where_the_revision_leaves_it_out() {
    let server = Server::start(&[]);
    for body in ["{", "7", r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#] {
        let request = || Request::new("POST", "/mcp").body(body);
        assert_eq!(server.send(&request()).json().get("id"), Some(&Value::Null));
        let modern = request().header("MCP-Protocol-Version", MODERN);
        assert_eq!(server.send(&modern).json().get("id"), None);
    }
}

#[test]
fn a_client_that_looks_for_oauth_is_told_to_give_the_token() {
    let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
    for request in [
        Request::get("/.well-known/oauth-protected-resource/mcp"),
        Request::get("/.well-known/oauth-authorization-server"),
        Request::get("/mcp/.well-known/openid-configuration"),
        Request::post("/register", &json!({})),
    ] {
        assert!(
            server
                .send(&request)
                .refused("404 ")
                .text()
                .contains("Bearer <token>")
        );
    }
}

#[test]
fn every_list_that_is_answered_is_declared() {
    let greeting = Server::start(&[])
        .send(&post(&initialize("2025-06-18"), &[]))
        .json();
    for capability in ["tools", "prompts", "resources"] {
        assert!(
            greeting["result"]["capabilities"][capability].is_object(),
            "{capability}"
        );
    }
}
