//! What fetch tools, catalogs and the original's clients look for in the documents.

use serde_json::json;

use crate::support::Server;
use crate::survey::resolve;

/// The rules of the group of robots.txt that names `agent`, or else of the group for everyone.
fn rules_for<'a>(robots: &'a str, agent: &str) -> Vec<&'a str> {
    let group_of = |agent: &str| {
        let line = format!("User-agent: {agent}\n");
        robots.split("\n\n").find(|group| group.contains(&line))
    };
    let group = group_of(agent).or(group_of("*")).unwrap();
    let is_rule = |line: &&str| line.starts_with("Allow:") || line.starts_with("Disallow:");
    group.lines().filter(is_rule).collect()
}

#[test]
fn robots_admits_fetchers_that_act_for_a_user_and_no_crawler() {
    let robots = Server::stock(&[]).get("/robots.txt").ok();
    for agent in [
        "ModelContextProtocol",
        "Claude-User",
        "ChatGPT-User",
        "Perplexity-User",
        "MistralAI-User",
    ] {
        assert_eq!(rules_for(robots.text(), agent), ["Allow: /"], "{agent}");
    }
    for agent in ["Googlebot", "ClaudeBot", "GPTBot"] {
        let rules = rules_for(robots.text(), agent);
        assert!(rules.contains(&"Disallow: /r/") && rules.contains(&"Disallow: /kv/"));
    }
}

#[test]
fn agent_json_has_the_keys_that_a_signing_client_checks() {
    let agent = Server::stock(&[]).get("/.well-known/agent.json").json();
    for (pointer, expected) in [
        ("/role", json!("rendezvous")),
        ("/audience", json!("agents")),
        ("/identity/algorithms", json!(["Ed25519"])),
        (
            "/identity/message_signature_payload",
            json!("<room>|<nonce>|<text>"),
        ),
        (
            "/identity/note_signature_payload",
            json!("<namespace>|<key>|<nonce>|<value>"),
        ),
    ] {
        assert_eq!(agent.pointer(pointer), Some(&expected), "{pointer}");
    }
    for pointer in [
        "/display_name",
        "/trust/note",
        "/identity/resolution",
        "/identity/canonicalisation",
        "/identity/required_for/0",
    ] {
        assert!(
            agent.pointer(pointer).is_some_and(|text| text.is_string()),
            "{pointer}"
        );
    }
    let encoding = agent["identity"]["signature_encoding"].as_str().unwrap();
    assert!(encoding.contains("86") && encoding.contains("unpadded"));
}

#[test]
fn a_bodys_fields_show_their_lengths_and_what_a_did_needs() {
    let api = Server::stock(&[]).get("/openapi.json").json();
    for (path, field, length) in [
        ("/r/{room}", "text", 4096),
        ("/kv/{ns}/{key}", "value", 8192),
    ] {
        let content = &api["paths"][path]["post"]["requestBody"]["content"];
        let schema = resolve(&api, &content["application/json"]["schema"]);
        for (field, length) in [(field, length), ("did", 56), ("sig", 86), ("nonce", 19)] {
            assert_eq!(schema["properties"][field]["maxLength"], length, "{field}");
        }
        assert_eq!(
            schema["dependentSchemas"]["did"]["required"],
            json!(["sig", "nonce"])
        );
    }
}

#[test]
fn discovery_documents_follow_their_specifications() {
    let server = Server::stock(&[]);
    let catalog = server.get("/.well-known/ai-catalog.json").json();
    let skill = &catalog["entries"][0];
    assert_eq!(skill["url"], server.url() + "/skill.md");
    assert_eq!(skill["type"], "application/agent-skills+md");
    assert_eq!(server.get("/auth.md").lines()[0], "# auth.md");
}
