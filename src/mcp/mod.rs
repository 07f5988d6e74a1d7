//! The Model Context Protocol.
//!
//! A tool call is one request of the plain HTTP API, and its result is that request's text reply. [`tools`] declares
//! the tools for both transports: `POST /mcp` here, and stdio in `client::stdio`.

mod arguments;
mod call;
mod card;
pub mod catalog;
mod endpoint;
mod hints;
mod message;
mod need;
mod reply;
mod signing;
pub mod tools;

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, ProtocolVersion};

pub use call::{ApiCall, Caller, random_nick};
pub use need::{Need, Remedy};

pub use signing::{clock_nonce, did_of};

use crate::api::table::Endpoint;
use crate::api::{Backend, Exchange, Mount, Output};

/// The routes of MCP, for the server to mount.
pub struct Routes;

impl Mount for Routes {
    async fn serve(exchange: &Exchange<'_, impl Backend>, endpoint: Endpoint) -> Output {
        if endpoint == Endpoint::Mcp {
            return endpoint::serve(exchange, exchange.request).await;
        }
        card::respond(exchange).into()
    }
}

/// The revisions of streamable HTTP that `/mcp` speaks, newest first.
pub const REVISIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2026_07_28,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_03_26,
];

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
