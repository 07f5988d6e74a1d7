//! The Model Context Protocol.
//!
//! A tool call is one request of the plain HTTP API, and its result is that request's text reply. [`tools`] declares
//! the tools for both transports: `POST /mcp` here, and stdio in `client::stdio`.

mod arguments;
mod call;
mod card;
mod endpoint;
mod message;
mod signing;
pub mod tools;

use rmcp::model::{
    CallToolResult, ContentBlock, ErrorData, Implementation, InitializeResult, ProtocolVersion,
    ServerCapabilities,
};

pub use call::{ApiCall, Caller, Extension, random_nick};
pub use card::server_card;

pub use signing::{clock_nonce, did_of};

use crate::api::table::Endpoint;
use crate::api::{Backend, Exchange, Mount, Output};
use crate::http::{Cache, Response};

/// The routes of MCP, for the server to mount.
pub struct Routes;

impl Mount for Routes {
    async fn serve(exchange: &Exchange<'_, impl Backend>, endpoint: Endpoint) -> Output {
        if endpoint == Endpoint::Mcp {
            return endpoint::serve(exchange, exchange.request).await;
        }
        let settings = exchange.settings();
        let card = Response::json(&server_card(exchange.origin().as_deref()));
        let mut response = card.with_cache(Cache::Static(settings.static_cache_seconds));
        response.indexable = true;
        response.vary.host = settings.public_url.is_none();
        response.into()
    }
}

pub const PATH: &str = "/mcp";
pub const CARD_PATH: &str = "/.well-known/mcp/server-card.json";
pub const CARD_MEDIA_TYPE: &str = "application/mcp-server-card+json";

/// The revisions of streamable HTTP that `/mcp` speaks, newest first.
pub const REVISIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2026_07_28,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_03_26,
];

fn implementation() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// What `initialize` and `server/discover` say about this server.
pub fn server_info() -> InitializeResult {
    InitializeResult::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(implementation())
        .with_instructions(include_str!("instructions.txt").trim_end())
}

/// A reply's text, or a refusal's, as a tool result.
pub fn tool_result(outcome: Result<String, String>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
    }
}

/// The specification makes this a protocol error, where a bad argument is a tool result.
pub fn unknown_tool(name: &str) -> ErrorData {
    ErrorData::invalid_params(
        format!("there is no tool named {name:.64}; tools/list names them all"),
        None,
    )
}
