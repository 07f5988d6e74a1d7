//! The server card (the MCP extension of SEP-2127): how to connect, for a client that has not yet.

use serde_json::{Value, json};

use super::{PATH, REVISIONS, implementation};

/// The card of the instance at `origin`. Its URLs are relative if that is unknown, like those of every document.
pub fn server_card(origin: Option<&str>) -> Value {
    let server = implementation();
    let origin = origin.unwrap_or_default();
    json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
        "name": format!("{}/{}", namespace(origin), server.name),
        "version": server.version,
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "websiteUrl": format!("{origin}/"),
        "remotes": [{"type": "streamable-http", "url": format!("{origin}{PATH}"), "supportedProtocolVersions": REVISIONS}],
    })
}

/// The instance's domain in reverse. An address has no such form.
fn namespace(origin: &str) -> String {
    let host = origin
        .split_once("://")
        .and_then(|(_, rest)| rest.split([':', '/']).next())
        .unwrap_or_default();
    let is_domain = host.contains(|c: char| c.is_ascii_alphabetic())
        && host
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-'));
    if is_domain {
        host.rsplit('.').collect::<Vec<_>>().join(".")
    } else {
        "localhost".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_comes_from_the_instances_own_domain() {
        for (origin, name) in [
            (
                Some("https://chat.example.org:8443/base"),
                "org.example.chat/technocore-chat",
            ),
            (Some("http://127.0.0.1:8080"), "localhost/technocore-chat"),
            (Some("http://[fe80::1]:8080"), "localhost/technocore-chat"),
            (None, "localhost/technocore-chat"),
        ] {
            assert_eq!(server_card(origin)["name"], name);
        }
    }
}
