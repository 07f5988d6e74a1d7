//! The Model Context Protocol.
//!
//! A tool's call is the request of one operation, and its result is a text rendering of the reply.
//! [`tools`] declares the tools for both transports: `POST /mcp`, and [`stdio`].

mod arguments;
mod bridge;
mod call;
mod card;
mod catalog;
mod endpoint;
mod message;
mod reply;
mod signing;
pub mod stdio;
mod tools;

use rmcp::model::{CallToolResult, ContentBlock, ErrorData, ProtocolVersion};

use crate::api::routes::Endpoint;
use crate::api::{Backend, Exchange, Handled, Mount};

/// The routes of MCP, for the server to mount.
pub struct Routes;

impl Mount for Routes {
    async fn serve(exchange: &mut Exchange<'_, impl Backend>, endpoint: Endpoint) -> Handled {
        if endpoint == Endpoint::Mcp {
            return endpoint::serve(exchange).await;
        }
        Ok(card::respond(exchange).into())
    }
}

/// The revisions of streamable HTTP that `/mcp` speaks, newest first.
const REVISIONS: &[ProtocolVersion] = &[
    ProtocolVersion::V_2026_07_28,
    ProtocolVersion::V_2025_11_25,
    ProtocolVersion::V_2025_06_18,
    ProtocolVersion::V_2025_03_26,
];

/// A reply's text, or a refusal's, as a tool result.
fn tool_result(outcome: Result<String, String>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
        Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
    }
}

/// The specification makes this a protocol error, where a bad argument is a tool result.
fn unknown_tool(name: &str) -> ErrorData {
    ErrorData::invalid_params(
        format!("there is no tool named {name:.64}; tools/list names them all"),
        None,
    )
}
