//! One JSON-RPC message sent to `/mcp`: its shape, its revision, and the headers that must agree with it.
//!
//! Comments cite the specification by revision and page.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{
    ErrorData, JsonObject, MetaObject, ProtocolVersion, RequestId, RequestMetaObject,
};
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX, HEADER_MCP_METHOD, HEADER_MCP_NAME,
    HEADER_MCP_PROTOCOL_VERSION,
};
use serde_json::{Value, from_value};

use super::REVISIONS;

/// How a revision's client and server come to know each other.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifecycle {
    /// The client starts with `initialize`, as in every revision up to 2025-11-25.
    Handshake,
    /// Each request carries all that the server needs to know, as in 2026-07-28.
    SelfContained,
}

/// The headers that repeat parts of the body for proxies.
pub struct Headers<'a> {
    revision: Option<Cow<'a, str>>,
    method: Option<Cow<'a, str>>,
    name: Option<Cow<'a, str>>,
}

impl<'a> Headers<'a> {
    pub fn read(header: impl Fn(&str) -> Option<Cow<'a, str>>) -> Self {
        Self {
            revision: header(HEADER_MCP_PROTOCOL_VERSION),
            method: header(HEADER_MCP_METHOD),
            name: header(HEADER_MCP_NAME).map(unwrap_base64),
        }
    }

    /// The lifecycle of the revision that the header names, for a body that could not be read.
    pub fn lifecycle(&self) -> Lifecycle {
        match self.revision() {
            Ok(revision) if !revision.has_initialize() => Lifecycle::SelfContained,
            _ => Lifecycle::Handshake,
        }
    }

    /// A client that sends no header speaks the revision that had none (2025-11-25, Transports).
    pub fn revision(&self) -> Result<&'static ProtocolVersion, ErrorData> {
        let named = self.revision.as_deref().unwrap_or("2025-03-26");
        REVISIONS
            .iter()
            .find(|revision| revision.as_str() == named)
            .ok_or_else(|| {
                let requested = from_value(named.into()).expect("any string names a revision");
                ErrorData::unsupported_protocol_version(requested, REVISIONS)
            })
    }
}

/// Decodes a header (2026-07-28, Streamable HTTP, Value Encoding). A value that does not decode is
/// left as it is, and then fails the comparison with the body.
fn unwrap_base64(value: Cow<'_, str>) -> Cow<'_, str> {
    let encoded = value
        .strip_prefix(BASE64_HEADER_PREFIX)
        .and_then(|rest| rest.strip_suffix(BASE64_HEADER_SUFFIX));
    let decoded =
        encoded.and_then(|encoded| String::from_utf8(STANDARD.decode(encoded).ok()?).ok());
    decoded.map_or(value, Cow::Owned)
}

/// A message that the transport turns away, with its id if it has a usable one.
pub struct Rejection {
    pub id: Option<RequestId>,
    pub error: Box<ErrorData>,
}

impl Rejection {
    pub fn of(id: Option<RequestId>, error: ErrorData) -> Self {
        Self {
            id,
            error: Box::new(error),
        }
    }
}

impl From<ErrorData> for Rejection {
    fn from(error: ErrorData) -> Self {
        Self::of(None, error)
    }
}

pub fn not_json(error: serde_json::Error) -> ErrorData {
    ErrorData::parse_error(format!("the body must be JSON: {error}"), None)
}

pub struct RpcRequest {
    pub id: RequestId,
    pub method: String,
    pub params: JsonObject,
    pub lifecycle: Lifecycle,
}

impl RpcRequest {
    /// Returns `None` for a notification or a response. A server without sessions needs neither.
    pub fn parse(message: &[u8], headers: &Headers) -> Result<Option<Self>, Rejection> {
        let invalid = |reason: &'static str| ErrorData::invalid_request(reason, None);
        let Value::Object(mut message) = serde_json::from_slice(message).map_err(not_json)? else {
            return Err(invalid("a JSON-RPC message is an object").into());
        };
        let id = message.remove("id").map(from_value::<RequestId>);
        let usable_id = id.as_ref().and_then(|id| id.as_ref().ok()).cloned();
        let reject = |error| Rejection::of(usable_id.clone(), error);
        if message
            .get("jsonrpc")
            .is_none_or(|version| version != "2.0")
        {
            return Err(reject(invalid("jsonrpc must be \"2.0\"")));
        }

        let is_response = message.contains_key("result") || message.contains_key("error");
        let (id, method) = match (id, message.remove("method")) {
            (Some(Ok(id)), Some(Value::String(method))) => (id, method),
            (None, Some(Value::String(method))) if method.starts_with("notifications/") => {
                return headers.revision().map(|_| None).map_err(reject);
            }
            (_, None) if is_response => return Ok(None),
            (_, Some(Value::String(_))) => {
                return Err(reject(invalid(
                    "a request needs an id, a string or an integer",
                )));
            }
            _ => return Err(reject(invalid("method must be a string"))),
        };
        let mut params = match message.remove("params") {
            None | Some(Value::Null) => JsonObject::new(),
            Some(Value::Object(params)) => params,
            Some(_) => return Err(reject(invalid("params must be an object"))),
        };
        let lifecycle = validate(&method, &mut params, headers).map_err(reject)?;
        Ok(Some(Self {
            id,
            method,
            params,
            lifecycle,
        }))
    }
}

/// Checks a request against its headers (2026-07-28, Streamable HTTP, Server Validation), and
/// takes `_meta` out of its parameters.
fn validate(
    method: &str,
    params: &mut JsonObject,
    headers: &Headers,
) -> Result<Lifecycle, ErrorData> {
    let meta = match params.remove("_meta") {
        Some(Value::Object(meta)) => RequestMetaObject(MetaObject(meta)),
        _ => RequestMetaObject::new(),
    };
    match meta.protocol_version() {
        Some(revision) => agree(
            HEADER_MCP_PROTOCOL_VERSION,
            &headers.revision,
            revision.as_str(),
            true,
        )?,
        // Its revision is negotiated in the body, so a header may name one that this server lacks.
        None if method == "initialize" => return Ok(Lifecycle::Handshake),
        None => {}
    }

    let is_self_contained = !headers.revision()?.has_initialize() || method == "server/discover";
    let missing = meta.missing_required_keys(&ProtocolVersion::NO_INITIALIZE);
    if is_self_contained && !missing.is_empty() {
        return Err(ErrorData::invalid_params(
            format!("params._meta needs {}", missing.join(" and ")),
            None,
        ));
    }
    agree(
        HEADER_MCP_METHOD,
        &headers.method,
        method,
        is_self_contained,
    )?;
    if let ("tools/call", Some(Value::String(name))) = (method, params.get("name")) {
        agree(HEADER_MCP_NAME, &headers.name, name, is_self_contained)?;
    }
    if is_self_contained {
        Ok(Lifecycle::SelfContained)
    } else {
        Ok(Lifecycle::Handshake)
    }
}

/// Requires a header to say what the body says. A proxy may have routed or limited the request by
/// it, so a header that is sent must be true in every revision.
fn agree(
    name: &str,
    header: &Option<Cow<str>>,
    body: &str,
    is_required: bool,
) -> Result<(), ErrorData> {
    match header {
        Some(header) if header == body => Ok(()),
        None if !is_required => Ok(()),
        _ => Err(ErrorData::header_mismatch(
            format!("send the header {name}: {body:.64}, as the body has it"),
            None,
        )),
    }
}
