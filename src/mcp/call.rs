//! The request of the plain HTTP API that a tool call comes down to.

use std::fmt::Write;

use ed25519_dalek::SigningKey;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::JsonObject;
use sha2::{Digest, Sha256};

use crate::config::limits::MCP_WAIT_SECONDS_DEFAULT;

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

/// A part of the HTTP API that other servers may lack.
#[derive(Debug, PartialEq)]
pub enum Extension {
    Paging,
    WriteId,
    Watch,
    ListPaging { limit: usize, after: Option<String> },
}

impl Extension {
    /// As `/.well-known/agent.json` lists it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Paging => "paging",
            Self::WriteId => "write-id",
            Self::Watch => "watch",
            Self::ListPaging { .. } => "list-paging",
        }
    }
}

#[derive(Debug)]
pub struct ApiCall {
    /// The path and the query.
    pub target: String,
    /// A write is a POST of this object, and a read is a GET.
    pub body: Option<JsonObject>,
    /// How long the server is asked to hold its reply.
    pub wait_seconds: f64,
    pub extension: Option<Extension>,
}

impl ApiCall {
    pub fn to(path: impl Into<String>) -> Self {
        Self {
            target: path.into(),
            body: None,
            wait_seconds: 0.0,
            extension: None,
        }
    }

    pub(super) fn query<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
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

    pub(super) fn waiting(self, seconds: Option<&str>, caller: &Caller) -> Self {
        let asked = seconds
            .and_then(|seconds| seconds.parse().ok())
            .unwrap_or(MCP_WAIT_SECONDS_DEFAULT);
        let wait_seconds = asked.min(caller.wait_seconds_max).max(0.0);
        Self {
            wait_seconds,
            ..self
        }
        .query("wait", format!("{wait_seconds:.3}").as_str())
    }

    pub(super) fn needing(self, extension: impl Into<Option<Extension>>) -> Self {
        Self {
            extension: extension.into(),
            ..self
        }
    }

    /// Returns the result of the call, given the text of its reply.
    pub fn present(&self, text: String) -> String {
        let is_listing = matches!(self.extension, Some(Extension::ListPaging { .. }));
        if is_listing && !text.starts_with("/kv/") {
            return format!("(no notes to list)\n{}", text.trim_start());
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
