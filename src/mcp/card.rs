//! The server card (the MCP extension of SEP-2127): how to connect, for a client that has not yet.

use serde_json::{Value, json};

use super::REVISIONS;
use super::catalog::implementation;
use crate::api::routes::Endpoint;
use crate::api::{Backend, Exchange};
use crate::http::{Cache, Response};

const MEDIA_TYPE: &str = "application/mcp-server-card+json";

/// The card is public, so a page from any origin may read it, whatever `CHAT_CORS_ORIGINS` says.
pub fn respond(exchange: &Exchange<'_, impl Backend>) -> Response {
    let settings = exchange.settings();
    let mut response = Response::json(&server_card(exchange.request.origin(settings).as_deref()))
        .with_cache(Cache::Static(settings.static_cache_seconds))
        .with_header("Access-Control-Allow-Origin", "*");
    response.content_type = MEDIA_TYPE;
    response.naming_origin(exchange.request, settings)
}

/// Returns the card of the instance at `origin`. If that is unknown the card's URLs are relative,
/// like those of every document.
fn server_card(origin: Option<&str>) -> Value {
    let server = implementation();
    let origin = origin.unwrap_or_default();
    let remote = json!({
        "type": "streamable-http",
        "url": format!("{origin}{}", Endpoint::Mcp.template()),
        "supportedProtocolVersions": REVISIONS,
    });
    json!({
        "$schema": "https://static.modelcontextprotocol.io/schemas/v1/server-card.schema.json",
        "name": format!("{}/{}", namespace(origin), server.name),
        "version": server.version,
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "websiteUrl": format!("{origin}/"),
        "remotes": [remote],
    })
}

/// Returns the instance's domain in reverse, or `localhost` if it has only an address.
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
