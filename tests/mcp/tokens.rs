//! Both transports on a private instance.

use serde_json::json;

use crate::client::{Mcp, Outcome, Stdio, tool_call};
use crate::support::Server;
use crate::support::mock::{ClosedPort, Mock};

fn add_token(server: &Server) -> String {
    let added = String::from_utf8(server.run(&["admin", "token", "add", "bot"]).stdout).unwrap();
    added.split_whitespace().last().unwrap().to_owned()
}

#[test]
fn a_token_works_in_the_variable_or_in_the_url() {
    let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
    let token = &add_token(&server);
    let lease = json!({"namespace": "a", "key": "b", "value": "c", "ttl": 60});
    for mut stdio in [
        Stdio::start(&server.url(), &[("TECHNOCORE_TOKEN", token)]),
        Stdio::start(&format!("{}/t/{token}/", server.url()), &[]),
    ] {
        stdio.call("write_note", lease.clone()).ok();
        let said = stdio.call("say", json!({"room": "a", "text": "hi"})).ok();
        assert!(
            said.contains("<~bot> hi") && !said.contains("anon-"),
            "{said}"
        );
        assert!(stdio.call("whoami", json!({})).ok().contains("nick: bot\n"));
        for tool in ["whoami", "read_docs", "list_rooms"] {
            assert!(!stdio.call(tool, json!({})).ok().contains(token), "{tool}");
        }
    }
    let refusal = Stdio::start(&server.url(), &[])
        .call("write_note", lease)
        .error("401 ");
    assert!(refusal.contains("TECHNOCORE_TOKEN"), "{refusal}");
}

#[test]
fn no_error_shows_the_token() {
    const TOKEN: &str = "tct_secret";
    let closed = ClosedPort::new();
    let redirect = Mock::start(|_| {
        (
            format!("301 Moved\r\nLocation: /t/{TOKEN}/rooms"),
            String::new(),
        )
    });
    let echo = Mock::start(|_| ("404 Not Found".into(), format!("no page /t/{TOKEN}/rooms")));
    for (url, start) in [
        (&closed.url, "cannot reach"),
        (&redirect.url, "301"),
        (&echo.url, "404"),
    ] {
        for mut stdio in [
            Stdio::start(url, &[("TECHNOCORE_TOKEN", TOKEN)]),
            Stdio::start(&format!("{url}/chat/t/{TOKEN}"), &[]),
        ] {
            let error = stdio.call("list_rooms", json!({})).error(start);
            assert!(!error.contains(TOKEN), "{error}");
        }
    }
}

#[test]
fn the_endpoint_works_under_the_prefix_and_returns_no_token() {
    let server = Server::start(&[("CHAT_REQUIRE_TOKEN", "1")]);
    let token = add_token(&server);
    for (tool, arguments) in [
        ("say", json!({"room": "a", "text": "hi"})),
        ("wait_for_message", json!({"room": "a", "after": 0})),
        ("read_docs", json!({})),
    ] {
        let response = server.post(&format!("/t/{token}/mcp"), &tool_call(1, tool, arguments));
        assert!(
            !Outcome::of(&response.json()).ok().contains(&token),
            "{tool}"
        );
    }
}
