//! `POST /mcp`: streamable HTTP with no sessions and no event streams. Every reply is one JSON value.

use std::borrow::Cow;
use std::time::Instant;

use rmcp::model::{
    CallToolRequestParams, ErrorCode, ErrorData, JsonObject, ProtocolVersion, ServerResult,
};
use serde_json::value::RawValue;
use serde_json::{Value, from_value};

use super::call::Caller;
use super::message::{Headers, Lifecycle, Rejection, RpcRequest, not_json};
use super::tools::{self, Tool};
use super::{REVISIONS, catalog, reply, tool_result, unknown_tool};
use crate::api::admission::{browsers, budget};
use crate::api::{Backend, Exchange, Handled, Held, Output, run_for_tool};
use crate::config::limits::{
    MCP_BATCH_MESSAGES_MAX, MCP_BATCH_REPLY_BYTES_MAX, MCP_BODY_BYTES_PER_READ,
    MCP_FREE_BODY_BYTES_MAX,
};
use crate::http::{self, Response};
use crate::protocol::request::clock_nonce;
use crate::protocol::{Name, Refusal, mend_json};

pub async fn serve(exchange: &mut Exchange<'_, impl Backend>) -> Handled {
    let request = exchange.request;
    // This refusal is the API's own and not JSON-RPC, since it comes before the id is read.
    let reads = reads_to_parse(request.body);
    if reads > 0 {
        budget::spend_reads(exchange, reads)?;
    }
    let headers = Headers::read(|name| request.headers(name).last().map(String::from_utf8_lossy));
    let mut post = RpcPost {
        exchange,
        headers,
        nick: None,
        arrived: Instant::now(),
        reply_bytes: 0,
        has_stored: false,
        held: Vec::new(),
    };
    let response = post.answer(request).await;
    Ok(Output {
        has_stored: post.has_stored,
        ..response.into()
    })
}

/// Returns what a body costs, apart from its tool calls. One small message is free, so that a
/// handshake costs nothing. A large body or a batch is much work even if it calls no tool.
fn reads_to_parse(body: &[u8]) -> u64 {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.len() <= MCP_FREE_BODY_BYTES_MAX && !is_batch(body) {
        return 0;
    }
    body.len().div_ceil(MCP_BODY_BYTES_PER_READ) as u64
}

fn is_batch(body: &[u8]) -> bool {
    body.trim_ascii_start().starts_with(b"[")
}

/// The response to a body in which no message asked for an answer.
fn accepted() -> Response {
    Response::ok(http::JSON, Vec::new()).with_status(202)
}

/// One POST, and the messages in it.
struct RpcPost<'a, 'b, B: Backend> {
    exchange: &'a mut Exchange<'b, B>,
    headers: Headers<'a>,
    /// The one that the URL gives as `nick=`.
    nick: Option<Name>,
    arrived: Instant,
    /// The length of the replies to a batch's messages so far.
    reply_bytes: usize,
    /// Whether any call so far has stored a write.
    has_stored: bool,
    /// The share of the buffer budget that the replies so far hold.
    held: Vec<Held>,
}

impl<B: Backend> RpcPost<'_, '_, B> {
    async fn answer(&mut self, request: &http::Request<'_>) -> Response {
        // Without this check, any web page could reach a server on its visitor's own network by
        // DNS rebinding.
        let settings = self.exchange.settings();
        let is_allowed = |origin| {
            settings.allows_origin(origin) || browsers::is_own_loopback_origin(origin, request)
        };
        if !request.headers("origin").all(is_allowed) {
            let reason = "this Origin is not in the server's CHAT_CORS_ORIGINS";
            return self.reject(403, ErrorData::invalid_request(reason, None).into());
        }

        for (name, value) in request.query.pairs() {
            // A client's settings form leaves the value empty for a field that was left blank.
            if name != "nick" || value.is_empty() {
                continue;
            }
            self.nick = Name::parse(&value);
            if self.nick.is_none() {
                let reason = "the URL's nick= must be 1 to 48 of a-z 0-9 - _, and start with a letter or a digit";
                return self.reject(400, ErrorData::invalid_request(reason, None).into());
            }
        }

        let body = mend_json(request.body);
        if is_batch(&body) {
            return self.answer_batch(&body).await;
        }
        match RpcRequest::parse(&body, &self.headers) {
            Ok(Some(request)) => self.respond(request).await,
            Ok(None) => accepted(),
            Err(rejection) => self.reject(400, rejection),
        }
    }

    fn reject(&self, status: u16, rejection: Rejection) -> Response {
        let body = reply::error(rejection, self.headers.lifecycle());
        Response::ok(http::JSON, body).with_status(status)
    }

    /// Runs the messages one after another, so that writes keep their order and only one reply is
    /// being made at a time.
    async fn answer_batch(&mut self, batch: &[u8]) -> Response {
        let messages = match self.split_batch(batch) {
            Ok(messages) => messages,
            Err(error) => return self.reject(400, error.into()),
        };
        let mut body = Vec::new();
        for message in messages {
            let response = match RpcRequest::parse(message.get().as_bytes(), &self.headers) {
                Ok(Some(request)) if request.method == "initialize" => {
                    let reason = "send initialize by itself, not in a batch";
                    let error = ErrorData::invalid_request(reason, None);
                    self.reject(400, Rejection::of(Some(request.id), error))
                }
                Ok(Some(request)) => self.respond(request).await,
                Ok(None) => continue,
                Err(rejection) => self.reject(400, rejection),
            };
            body.push(if body.is_empty() { b'[' } else { b',' });
            body.extend(response.body);
            self.reply_bytes = body.len();
        }
        if body.is_empty() {
            return accepted();
        }
        body.push(b']');
        Response::ok(http::JSON, body)
    }

    /// The messages stay text until their turn. Parsed, they could take many times the body's size
    /// for as long as a wait lasts.
    fn split_batch<'m>(&self, batch: &'m [u8]) -> Result<Vec<&'m RawValue>, ErrorData> {
        let messages: Vec<_> = serde_json::from_slice(batch).map_err(not_json)?;
        if *self.headers.revision()? != ProtocolVersion::V_2025_03_26 {
            let reason = "only revision 2025-03-26 has batches: send one message in each POST";
            return Err(ErrorData::invalid_request(reason, None));
        }
        if !(1..=MCP_BATCH_MESSAGES_MAX).contains(&messages.len()) {
            let reason = format!("a batch holds 1 to {MCP_BATCH_MESSAGES_MAX} messages");
            return Err(ErrorData::invalid_request(reason, None));
        }
        Ok(messages)
    }

    async fn respond(&mut self, request: RpcRequest) -> Response {
        let RpcRequest {
            id,
            method,
            params,
            lifecycle,
        } = request;
        match self.run_method(&method, params, lifecycle).await {
            Ok(result) => Response::ok(http::JSON, reply::success(&id, &result)),
            Err(error) => {
                // To a client that made a handshake, a 404 would say that its session has ended.
                let is_not_found = error.code == ErrorCode::METHOD_NOT_FOUND
                    && lifecycle == Lifecycle::SelfContained;
                let status = if is_not_found { 404 } else { 200 };
                self.reject(status, Rejection::of(Some(id), error))
            }
        }
    }

    /// Returns the method's result as JSON.
    async fn run_method(
        &mut self,
        method: &str,
        params: JsonObject,
        lifecycle: Lifecycle,
    ) -> Result<Cow<'static, str>, ErrorData> {
        let result = match (method, lifecycle) {
            ("tools/list", _) => return Ok(reply::tool_list(lifecycle).into()),
            ("tools/call", _) => self.call_tool(params).await?,
            ("initialize", Lifecycle::Handshake) => initialize(&params)?,
            ("ping", Lifecycle::Handshake) => ServerResult::empty(()),
            ("server/discover", Lifecycle::SelfContained) => {
                ServerResult::DiscoverResult(catalog::discovery())
            }
            ("resources/list", _) => ServerResult::ListResourcesResult(catalog::resources()),
            ("resources/templates/list", _) => {
                ServerResult::ListResourceTemplatesResult(catalog::resource_templates())
            }
            ("prompts/list", _) => ServerResult::ListPromptsResult(catalog::prompts()),
            _ => {
                let reason =
                    format!("there is no method {method:.64} here: this server has tools only");
                return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, reason, None));
            }
        };
        Ok(reply::render(result, lifecycle).into())
    }

    async fn call_tool(&mut self, params: JsonObject) -> Result<ServerResult, ErrorData> {
        let Ok(CallToolRequestParams {
            name, arguments, ..
        }) = from_value(params.into())
        else {
            let reason = "tools/call takes a name, and arguments as an object";
            return Err(ErrorData::invalid_params(reason, None));
        };
        let tool = tools::find(&name).ok_or_else(|| unknown_tool(&name))?;
        let outcome = self.run_tool(tool, arguments.unwrap_or_default()).await;
        Ok(ServerResult::CallToolResult(tool_result(
            outcome.map_err(|refusal| tool.reword(refusal)),
        )))
    }

    async fn run_tool(&mut self, tool: &Tool, arguments: JsonObject) -> Result<String, String> {
        if self.reply_bytes >= MCP_BATCH_REPLY_BYTES_MAX {
            let refusal = "413 not run: the reply to this batch is full. Send this call again by \
                           itself.\n";
            return Err(refusal.to_owned());
        }
        // The calls of a batch share one wait, so that no POST is held for longer than a long poll.
        let max_wait = self.exchange.settings().max_wait;
        let wait_left = max_wait.saturating_sub(self.arrived.elapsed());
        let caller = Caller {
            nick: self.nick.or(self.exchange.default_nick()),
            key: None,
            nonce: clock_nonce(),
            wait_seconds_max: wait_left.as_secs_f64(),
            has_extension: &|_| true,
        };
        let (request, presentation) = tool
            .request(arguments, &caller)
            .map_err(Refusal::into_body)?;
        let style = presentation.style;
        let output = run_for_tool(self.exchange, request, style).await;
        let output = output.map_err(|refusal| refusal.text(style))?;
        self.has_stored |= output.has_stored;
        self.held.push(output.held);
        Ok(presentation.present(output.text))
    }
}

/// Agrees to the client's revision, or else offers the newest that has this handshake (2025-11-25,
/// Lifecycle).
fn initialize(params: &JsonObject) -> Result<ServerResult, ErrorData> {
    let Some(asked) = params.get("protocolVersion").and_then(Value::as_str) else {
        return Err(ErrorData::invalid_params(
            "initialize takes a protocolVersion",
            None,
        ));
    };
    let revision = REVISIONS
        .iter()
        .find(|revision| revision.has_initialize() && revision.as_str() == asked)
        .cloned()
        .unwrap_or(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let greeting = catalog::greeting().with_protocol_version(revision);
    Ok(ServerResult::InitializeResult(greeting))
}
