//! `technocore-chat mcp`: the MCP tools over stdio, as a client of any instance's plain HTTP API.
//!
//! rmcp runs the protocol. This is a process of its own, so its tokio runtime never shares a core with monoio.

use std::io::BufRead;
use std::sync::Arc;

use anyhow::Context;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorData, InitializeResult, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWriteExt};

use super::bridge::Bridge;
use super::tools::{self, Effect};
use super::{catalog, tool_result, unknown_tool};
use crate::config::limits::CLIENT_STDIN_BUFFER_BYTES;
use crate::protocol::mend_json;

const WHOAMI: &str = "whoami";

/// Serves until standard input ends.
pub fn run() -> anyhow::Result<()> {
    let handler = Handler(Arc::new(Bridge::from_environment()?));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    let outcome = runtime.block_on(async {
        match handler.serve((mended_stdin(), tokio::io::stdout())).await {
            Ok(service) => service
                .waiting()
                .await
                .map(drop)
                .context("the MCP service failed"),
            // A client may leave after `server/discover`, or without a word.
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the MCP handshake failed"),
        }
    });
    // Dropping the runtime would wait for every long poll that is still held.
    runtime.shutdown_background();
    outcome
}

/// Standard input, with its JSON mended as a POST body is. rmcp drops a line that holds half of an emoji without
/// answering it, and the client would wait for ever.
fn mended_stdin() -> impl AsyncRead {
    let (mut writer, reader) = tokio::io::duplex(CLIENT_STDIN_BUFFER_BYTES);
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || -> std::io::Result<()> {
        for line in std::io::stdin().lock().split(b'\n') {
            runtime.block_on(writer.write_all(&[&mend_json(&line?), &b"\n"[..]].concat()))?;
        }
        Ok(())
    });
    reader
}

struct Handler(Arc<Bridge>);

impl ServerHandler for Handler {
    fn get_info(&self) -> InitializeResult {
        catalog::greeting()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let description = "Show the server, the nick and the signing key's DID that this client is configured with.";
        let mut list = catalog::tools();
        list.tools
            .push(tools::describe(WHOAMI, Effect::Describes, description, &[]));
        Ok(list)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(catalog::resources())
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(catalog::resource_templates())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(catalog::prompts())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name == WHOAMI {
            let bridge = self.0.clone();
            let text = tokio::task::spawn_blocking(move || bridge.whoami()).await;
            return Ok(tool_result(text.map_err(|error| error.to_string())).into());
        }
        let tool = tools::find(&request.name).ok_or_else(|| unknown_tool(&request.name))?;
        let bridge = self.0.clone();
        let instance = bridge.client_for(tool);
        let wait = tool.waits().then(|| instance.clone());
        // A thread for each call in progress, so that one that waits holds up no other.
        let call = tokio::task::spawn_blocking(move || {
            let outcome = bridge.call(&instance, tool, request.arguments.unwrap_or_default());
            tool_result(outcome.map_err(|refusal| tool.reword(refusal)))
        });
        match context.ct.run_until_cancelled(call).await {
            Some(Ok(result)) => Ok(result.into()),
            Some(Err(error)) => Err(ErrorData::internal_error(error.to_string(), None)),
            None => {
                if let Some(wait) = wait {
                    wait.hang_up();
                }
                Err(ErrorData::internal_error("the call was cancelled", None))
            }
        }
    }
}
