//! `POST /mcp`: streamable HTTP with no sessions and no event streams. Every reply is one JSON value.

use std::time::Instant;

use rmcp::model::{
    CacheScope, CallToolRequestParams, DiscoverResult, ErrorCode, ErrorData, JsonObject,
    ProtocolVersion, ServerJsonRpcMessage, ServerResult,
};
use serde_json::value::RawValue;
use serde_json::{Value, from_value, json};

use super::message::{Headers, Rejection, RpcRequest, not_json};
use super::{
    Caller, REVISIONS, clock_nonce, implementation, server_info, tool_result, tools, unknown_tool,
};
use crate::api::{Backend, Exchange, Held, Output};
use crate::config::limits::{MCP_BODY_BYTES_PER_READ, MCP_FREE_BODY_BYTES_MAX, PAGE_BYTES_MAX};
use crate::http::{self, Method};
use crate::protocol::mend_json;

const BATCH_MESSAGES_MAX: usize = 16;

/// Once a batch's reply is this long, the tool calls that remain are not run.
const BATCH_REPLY_BYTES_MAX: usize = PAGE_BYTES_MAX;

pub async fn serve(exchange: &Exchange<'_, impl Backend>, request: &http::Request<'_>) -> Output {
    // This refusal is the API's own and not JSON-RPC, since it comes before the id is read.
    let reads = reads_to_parse(request.body);
    if reads > 0
        && let Err(refusal) = exchange.spend_reads(reads)
    {
        return http::Response::from(refusal).into();
    }
    let headers = Headers::read(|name| request.headers(name).last().map(String::from_utf8_lossy));
    let mut post = Post {
        exchange,
        headers,
        arrived: Instant::now(),
        has_stored: false,
        held: Vec::new(),
    };
    let (status, body) = answer(&mut post, request).await;
    let response = http::Response::ok(http::JSON, body).with_status(status);
    Output {
        has_stored: post.has_stored,
        ..response.into()
    }
}

/// Returns what a body costs, apart from its tool calls. One small message is free, so that a
/// handshake costs nothing. A large body or a batch is much work even if it calls no tool.
fn reads_to_parse(body: &[u8]) -> u64 {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let is_batch = body.trim_ascii_start().starts_with(b"[");
    if body.len() <= MCP_FREE_BODY_BYTES_MAX && !is_batch {
        return 0;
    }
    body.len().div_ceil(MCP_BODY_BYTES_PER_READ) as u64
}

/// The status and the body, which is empty if no message asked for an answer.
async fn answer(
    post: &mut Post<'_, '_, impl Backend>,
    request: &http::Request<'_>,
) -> (u16, Vec<u8>) {
    // Without this, any web page could reach a server on its visitor's own network by DNS rebinding.
    if request
        .headers("origin")
        .any(|origin| !post.exchange.settings().allows_origin(origin))
    {
        return (
            403,
            rejected(ErrorData::invalid_request(
                "this Origin is not in the server's CHAT_CORS_ORIGINS",
                None,
            )),
        );
    }

    let body = mend_json(request.body);
    if body.trim_ascii_start().starts_with(b"[") {
        post.batch(&body).await
    } else {
        post.single(&body).await
    }
}

fn rejected(rejection: impl Into<Rejection>) -> Vec<u8> {
    let Rejection { id, error } = rejection.into();
    serde_json::to_vec(&ServerJsonRpcMessage::error(*error, id)).expect("an error serializes")
}

/// One POST, and the messages in it.
struct Post<'a, 'b, B: Backend> {
    exchange: &'a Exchange<'b, B>,
    headers: Headers<'a>,
    arrived: Instant,
    /// Whether any call so far has stored a write.
    has_stored: bool,
    /// The share of the buffer budget that the replies so far hold.
    held: Vec<Held>,
}

impl<B: Backend> Post<'_, '_, B> {
    async fn single(&mut self, message: &[u8]) -> (u16, Vec<u8>) {
        match RpcRequest::parse(message, &self.headers) {
            Ok(Some(request)) => self.respond(request, true).await,
            Ok(None) => (202, Vec::new()),
            Err(rejection) => (400, rejected(rejection)),
        }
    }

    /// Runs the messages one after another, so that writes keep their order and one reply is in the making at a time.
    async fn batch(&mut self, batch: &[u8]) -> (u16, Vec<u8>) {
        let batch = match self.admit(batch) {
            Ok(messages) => messages,
            Err(error) => return (400, rejected(error)),
        };
        let mut body = Vec::new();
        for message in batch {
            let reply = match RpcRequest::parse(message.get().as_bytes(), &self.headers) {
                Ok(Some(request)) if request.method == "initialize" => {
                    let error = ErrorData::invalid_request(
                        "send initialize by itself, not in a batch",
                        None,
                    );
                    rejected(Rejection::of(Some(request.id), error))
                }
                Ok(Some(request)) => {
                    self.respond(request, body.len() < BATCH_REPLY_BYTES_MAX)
                        .await
                        .1
                }
                Ok(None) => continue,
                Err(rejection) => rejected(rejection),
            };
            body.push(if body.is_empty() { b'[' } else { b',' });
            body.extend(reply);
        }
        if body.is_empty() {
            return (202, body);
        }
        body.push(b']');
        (200, body)
    }

    /// The messages stay text until their turn: parsed, they could take many times the body's size for a whole wait.
    fn admit<'m>(&self, batch: &'m [u8]) -> Result<Vec<&'m RawValue>, ErrorData> {
        let batch: Vec<_> = serde_json::from_slice(batch).map_err(not_json)?;
        let reason = if *self.headers.revision()? != ProtocolVersion::V_2025_03_26 {
            "only revision 2025-03-26 has batches: send one message in each POST".to_owned()
        } else if !(1..=BATCH_MESSAGES_MAX).contains(&batch.len()) {
            format!("a batch holds 1 to {BATCH_MESSAGES_MAX} messages")
        } else {
            return Ok(batch);
        };
        Err(ErrorData::invalid_request(reason, None))
    }

    async fn respond(&mut self, request: RpcRequest, has_space: bool) -> (u16, Vec<u8>) {
        let RpcRequest {
            id,
            method,
            params,
            is_self_contained,
        } = request;
        let outcome = match (method.as_str(), is_self_contained) {
            ("initialize", false) => initialize(&params),
            ("ping", false) => Ok(ServerResult::empty(())),
            ("server/discover", true) => Ok(ServerResult::DiscoverResult(discover())),
            ("tools/list", _) => Ok(ServerResult::ListToolsResult(tools::list())),
            ("tools/call", _) => self.call_tool(params, has_space).await,
            _ => {
                let reason =
                    format!("there is no method {method:.64} here: this server has tools only");
                let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, reason, None);
                // To a client of an earlier revision, a 404 would say that its session has ended.
                return (
                    if is_self_contained { 404 } else { 200 },
                    rejected(Rejection::of(Some(id), error)),
                );
            }
        };
        let body = match outcome {
            Ok(result) => {
                let mut reply = json!({"jsonrpc": "2.0", "id": id});
                reply["result"] = shaped(result, is_self_contained);
                reply.to_string().into_bytes()
            }
            Err(error) => rejected(Rejection::of(Some(id), error)),
        };
        (200, body)
    }

    async fn call_tool(
        &mut self,
        params: JsonObject,
        has_space: bool,
    ) -> Result<ServerResult, ErrorData> {
        let CallToolRequestParams {
            name, arguments, ..
        } = from_value(params.into()).map_err(|_| {
            ErrorData::invalid_params("tools/call takes a name, and arguments as an object", None)
        })?;
        let tool = tools::find(&name).ok_or_else(|| unknown_tool(&name))?;
        let outcome = if has_space {
            self.run(tool, arguments.unwrap_or_default()).await
        } else {
            Err(
                "413 not run: the reply to this batch is full. Send this call again by itself.\n"
                    .to_owned(),
            )
        };
        Ok(ServerResult::CallToolResult(tool_result(outcome)))
    }

    async fn run(&mut self, tool: &tools::Tool, arguments: JsonObject) -> Result<String, String> {
        // The calls of a batch share one wait, so that no POST is held for longer than a long poll.
        let wait_seconds_max = self
            .exchange
            .settings()
            .max_wait
            .saturating_sub(self.arrived.elapsed())
            .as_secs_f64();
        let call = tool.request(
            arguments,
            &Caller {
                nick: None,
                key: None,
                nonce: clock_nonce(),
                wait_seconds_max,
            },
        )?;
        let reply = match call.body_json() {
            Some(body) => {
                self.exchange
                    .subrequest(Method::Post, &call.target, &body)
                    .await
            }
            None => {
                self.exchange
                    .subrequest(Method::Get, &call.target, &[])
                    .await
            }
        };
        self.has_stored |= reply.has_stored;
        self.held.push(reply.held);
        if reply.status == 200 {
            Ok(reply.text)
        } else {
            Err(reply.text)
        }
    }
}

/// Agrees to the client's revision, or else offers the newest that has this handshake (2025-11-25, Lifecycle).
fn initialize(params: &JsonObject) -> Result<ServerResult, ErrorData> {
    let asked = params.get("protocolVersion").and_then(Value::as_str);
    let asked = asked
        .ok_or_else(|| ErrorData::invalid_params("initialize takes a protocolVersion", None))?;
    let agreed = REVISIONS
        .iter()
        .find(|revision| revision.has_initialize() && revision.as_str() == asked);
    let revision = agreed
        .cloned()
        .unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
    Ok(ServerResult::InitializeResult(
        server_info().with_protocol_version(revision),
    ))
}

fn discover() -> DiscoverResult {
    let discovered = DiscoverResult::from_server_info(REVISIONS.to_vec(), server_info());
    discovered
        .with_ttl_ms(tools::LIST_FRESH_MS)
        .with_cache_scope(CacheScope::Public)
}

/// A result with the fields that its revision has.
fn shaped(mut result: ServerResult, is_self_contained: bool) -> Value {
    if !is_self_contained {
        result.strip_result_type_for_legacy_peer();
        result.strip_cache_hints_for_legacy_peer();
    }
    let mut result = json!(result);
    if is_self_contained {
        result["_meta"]["io.modelcontextprotocol/serverInfo"] = json!(implementation());
    }
    result
}
