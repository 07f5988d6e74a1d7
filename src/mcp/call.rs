//! The request of the plain HTTP API that a tool call comes down to.

use std::fmt::Write;

use ed25519_dalek::SigningKey;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::JsonObject;
use sha2::{Digest, Sha256};

use super::{Need, hints};
use crate::config::limits::MCP_WAIT_SECONDS_DEFAULT;
use crate::protocol::BANNER;

const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':')
    .remove(b',');

/// What a transport adds to a call's arguments.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// For a `say` that names none.
    pub nick: Option<&'a str>,
    /// Only the stdio client ever has one.
    pub key: Option<&'a SigningKey>,
    /// For a signed write that names none.
    pub nonce: u64,
    pub wait_seconds_max: f64,
}

/// What the text of a call's 200 is.
#[derive(Clone, Copy, Debug)]
pub(super) enum Content {
    /// The server's own lines, with any stranger's line marked.
    View,
    /// A listing of keys, which has no text at all if there are none.
    Keys,
    /// The banner, and then a note's value with no mark.
    Value,
    /// A note's value alone.
    BareValue,
}

#[derive(Debug)]
pub struct ApiCall {
    /// The path and the query.
    pub target: String,
    /// A write is a POST of this object, and a read is a GET.
    pub body: Option<JsonObject>,
    /// How long the server is asked to hold its reply.
    pub wait_seconds: f64,
    pub needs: Vec<Need>,
    content: Content,
    pub(super) hints_name_tools: bool,
}

impl ApiCall {
    pub fn to(path: impl Into<String>) -> Self {
        Self {
            target: path.into(),
            body: None,
            wait_seconds: 0.0,
            needs: Vec::new(),
            content: Content::View,
            hints_name_tools: false,
        }
    }

    pub fn query<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        if let Some(value) = value.into() {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            let _ = write!(
                self.target,
                "{separator}{name}={}",
                utf8_percent_encode(value, QUERY_ESCAPES)
            );
        }
        self
    }

    pub(super) fn field<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        if let Some(value) = value.into() {
            self.body
                .get_or_insert_default()
                .insert(name.to_owned(), value.into());
        }
        self
    }

    /// Makes this a write even if it gets no field.
    pub(super) fn post(mut self) -> Self {
        self.body.get_or_insert_default();
        self
    }

    pub(super) fn waiting(self, seconds: Option<&str>, caller: &Caller) -> Self {
        let asked = seconds
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(MCP_WAIT_SECONDS_DEFAULT);
        self.held_for(asked.min(caller.wait_seconds_max).max(0.0))
    }

    pub fn held_for(mut self, seconds: f64) -> Self {
        self.wait_seconds = seconds;
        self.query("wait", format!("{seconds:.3}").as_str())
    }

    pub fn needing(self, need: Need) -> Self {
        self.needing_if(true, need)
    }

    pub fn needing_if(mut self, is_needed: bool, need: Need) -> Self {
        if is_needed {
            self.needs.push(need);
        }
        self
    }

    pub(super) fn returning(self, content: Content) -> Self {
        Self { content, ..self }
    }

    /// Returns the result of the call, given the text of its 200.
    pub fn present(&self, text: String) -> String {
        match self.content {
            Content::Keys if !text.starts_with("/kv/") => {
                format!("(no notes to list)\n{}", text.trim_start())
            }
            Content::View | Content::Keys if self.hints_name_tools => hints::in_view(&text),
            Content::View | Content::Keys | Content::Value => text,
            Content::BareValue => format!("{BANNER}\n\n{text}"),
        }
    }

    /// Returns the error of the call, given the text of its refusal.
    pub fn present_refusal(&self, text: String) -> String {
        if self.hints_name_tools {
            return hints::in_refusal(&text);
        }
        text
    }

    pub fn body_json(&self) -> Option<Vec<u8>> {
        self.body
            .as_ref()
            .map(|body| serde_json::to_vec(body).expect("an object of strings serializes"))
    }
}

pub fn random_nick() -> String {
    anonymous(
        &getrandom::u32()
            .expect("the kernel gives random bytes")
            .to_be_bytes(),
    )
}

/// A write id works only for the same author, so a retry must get the nick that the first try got, from a server that
/// keeps no session. The id stays out of the hash, which readers see.
pub(super) fn repeatable_nick(room: &str, text: &str) -> String {
    anonymous(&Sha256::digest(format!("{room}|{text}")))
}

fn anonymous(bytes: &[u8]) -> String {
    format!("anon-{}", hex::encode(&bytes[..3]))
}
