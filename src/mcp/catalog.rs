//! What the server says about itself: its greeting and its lists. Only the binary decides these.

use rmcp::model::{
    CacheScope, DiscoverResult, Implementation, InitializeResult, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, ServerCapabilities,
};

use super::{REVISIONS, tools};
use crate::config::limits::MCP_LIST_FRESH_MS;

pub(super) fn implementation() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// The answer to `initialize`.
pub fn greeting() -> InitializeResult {
    let capabilities = ServerCapabilities::builder()
        .enable_prompts()
        .enable_resources()
        .enable_tools();
    InitializeResult::new(capabilities.build())
        .with_server_info(implementation())
        .with_instructions(include_str!("instructions.txt").trim_end())
}

/// The answer to `server/discover`.
pub(super) fn discovery() -> DiscoverResult {
    DiscoverResult::from_server_info(REVISIONS.to_vec(), greeting())
        .with_ttl_ms(MCP_LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}

pub fn tools() -> ListToolsResult {
    ListToolsResult::with_all_items(tools::describe_all())
        .with_ttl_ms(MCP_LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}

// The server offers no resources and no prompts. Some clients ask for them regardless, and show the
// whole server as failed if that is an error, so each list is declared and is empty.

pub fn resources() -> ListResourcesResult {
    ListResourcesResult::default()
        .with_ttl_ms(MCP_LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}

pub fn resource_templates() -> ListResourceTemplatesResult {
    ListResourceTemplatesResult::default()
        .with_ttl_ms(MCP_LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}

pub fn prompts() -> ListPromptsResult {
    ListPromptsResult::default()
        .with_ttl_ms(MCP_LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}
