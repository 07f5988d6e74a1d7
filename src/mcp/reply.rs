//! The JSON-RPC responses of `/mcp`, with the fields that each revision has.

use std::sync::LazyLock;

use rmcp::model::{RequestId, ServerResult};
use serde_json::json;

use super::catalog;
use super::message::{Lifecycle, Rejection};

/// Returns a result as JSON.
pub fn render(mut result: ServerResult, lifecycle: Lifecycle) -> String {
    match lifecycle {
        Lifecycle::Handshake => {
            result.strip_result_type_for_legacy_peer();
            result.strip_cache_hints_for_legacy_peer();
            json!(result).to_string()
        }
        Lifecycle::SelfContained => {
            let mut result = json!(result);
            result["_meta"]["io.modelcontextprotocol/serverInfo"] =
                json!(catalog::implementation());
            result.to_string()
        }
    }
}

/// Returns the result of `tools/list` as JSON. The request costs no token and the result is large,
/// so it is rendered only once.
pub fn tool_list(lifecycle: Lifecycle) -> &'static str {
    fn render_list(lifecycle: Lifecycle) -> String {
        render(ServerResult::ListToolsResult(catalog::tools()), lifecycle)
    }
    static HANDSHAKE: LazyLock<String> = LazyLock::new(|| render_list(Lifecycle::Handshake));
    static SELF_CONTAINED: LazyLock<String> =
        LazyLock::new(|| render_list(Lifecycle::SelfContained));
    match lifecycle {
        Lifecycle::Handshake => &HANDSHAKE,
        Lifecycle::SelfContained => &SELF_CONTAINED,
    }
}

/// Wraps a rendered result in a response.
pub fn success(id: &RequestId, result: &str) -> Vec<u8> {
    let id = json!(id);
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).into_bytes()
}

/// Makes an error response. An id that could not be read is `null` (JSON-RPC 2.0, section 5),
/// except in revision 2026-07-28, which leaves it out (Error Responses).
pub fn error(rejection: Rejection, lifecycle: Lifecycle) -> Vec<u8> {
    let Rejection { id, error } = rejection;
    let response = if id.is_none() && lifecycle == Lifecycle::SelfContained {
        json!({"jsonrpc": "2.0", "error": error})
    } else {
        json!({"jsonrpc": "2.0", "id": id, "error": error})
    };
    response.to_string().into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tool_list_is_rendered_once() {
        for lifecycle in [Lifecycle::Handshake, Lifecycle::SelfContained] {
            assert!(std::ptr::eq(tool_list(lifecycle), tool_list(lifecycle)));
        }
    }
}
