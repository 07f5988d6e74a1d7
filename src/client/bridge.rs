//! A tool call from stdio: who makes it, when it may be sent twice, and what stands in for a missing extension.

use std::env::VarError;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::SigningKey;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};

use super::instance::{Failure, Instance};
use crate::config::limits::{CLIENT_RETRY_PAUSE_MIN, CLIENT_WAIT_SECONDS_MAX};
use crate::mcp::tools::Tool;
use crate::mcp::{ApiCall, Caller, Extension, clock_nonce, did_of, random_nick, tool_result};
use crate::protocol::Name;

const URL_DEFAULT: &str = "http://127.0.0.1:8080";

pub struct Bridge {
    instance: Instance,
    nick: String,
    key: Option<SigningKey>,
    /// Held until a signed write is answered, since a nonce that overtook an earlier one would get that one refused.
    last_nonce: Mutex<u64>,
}

impl Bridge {
    pub fn from_environment() -> anyhow::Result<Self> {
        let url = variable("TECHNOCORE_URL")?;
        let instance = Instance::new(url.as_deref().unwrap_or(URL_DEFAULT))?;
        let nick = variable("TECHNOCORE_NICK")?.unwrap_or_else(random_nick);
        Name::parse(nick.as_bytes())
            .context("TECHNOCORE_NICK must be 1 to 48 of a-z, 0-9, - and _, and start with a letter or a digit")?;
        let key = variable("TECHNOCORE_SIGNING_KEY")?
            .map(|seed| parse_key(&seed))
            .transpose()?;
        Ok(Self {
            instance,
            nick,
            key,
            last_nonce: Mutex::new(0),
        })
    }

    pub fn whoami(&self) -> String {
        let did = self.key.as_ref().map_or_else(
            || "none (TECHNOCORE_SIGNING_KEY is not set)".to_owned(),
            did_of,
        );
        format!(
            "server: {}\nnick: {}\ndid: {did}\n",
            self.instance, self.nick
        )
    }

    /// Blocks until the instance has answered.
    pub fn call(&self, tool: &Tool, arguments: JsonObject) -> CallToolResult {
        let turn = tool.is_signed().then(|| {
            let mut last_nonce = self
                .last_nonce
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            *last_nonce = clock_nonce().max(*last_nonce + 1);
            last_nonce
        });
        let caller = Caller {
            nick: Some(&self.nick),
            key: self.key.as_ref(),
            nonce: turn.as_deref().copied().unwrap_or_default(),
            wait_seconds_max: CLIENT_WAIT_SECONDS_MAX,
        };
        match tool.request(arguments, &caller) {
            Ok(call) => self.send(&call),
            Err(refusal) => tool_result(Err(refusal)),
        }
    }

    fn send(&self, call: &ApiCall) -> CallToolResult {
        // `Some(false)` if the instance is known to lack what the call needs, and `None` if it did not say.
        let is_supported = call
            .extension
            .as_ref()
            .and_then(|extension| self.instance.has(extension.name()));
        let lacking = call
            .extension
            .as_ref()
            .filter(|_| is_supported == Some(false));
        if lacking == Some(&Extension::Watch) {
            return tool_result(Err(
                "this server cannot watch several rooms. Use wait_for_message.\n".to_owned(),
            ));
        }

        // An instance that ignores ids would store the second copy too.
        let has_working_id =
            call.extension == Some(Extension::WriteId) && is_supported == Some(true);
        let is_repeatable = call.body.is_none() || has_working_id;
        let mut outcome = self.instance.send(call);
        if is_repeatable
            && matches!(
                outcome,
                Err(Failure::Lost {
                    is_passing: true,
                    ..
                })
            )
        {
            std::thread::sleep(CLIENT_RETRY_PAUSE_MIN);
            // If this is lost too, the first loss is the one to tell, since that try may have been stored.
            match self.instance.send(call) {
                Err(Failure::Lost { .. }) => {}
                second => outcome = second,
            }
        }
        match (outcome, lacking) {
            (Ok(text), Some(extension)) => without(extension, call.present(text)),
            (Ok(text), None) => tool_result(Ok(call.present(text))),
            (Err(failure), _) => tool_result(Err(self.explain(failure, is_repeatable))),
        }
    }

    fn explain(&self, failure: Failure, is_repeatable: bool) -> String {
        let (cause, may_be_stored) = match failure {
            Failure::Refused(text) => return text,
            Failure::Lost {
                cause,
                may_be_stored,
                ..
            } => (cause, may_be_stored),
        };
        let advice = match (may_be_stored, is_repeatable) {
            (false, _) => {
                "nothing was written. Check that the server is up, and that TECHNOCORE_URL is right."
            }
            (true, true) => {
                "the write may have been stored. It is safe to make the same call again, with the same id."
            }
            (true, false) => {
                "the write may have been stored, and was not sent again. Read before you repeat it."
            }
        };
        format!("cannot reach {}: {cause}\n{advice}\n", self.instance)
    }
}

/// The reply of an instance that ignored part of the request, and a second block that says so.
fn without(extension: &Extension, text: String) -> CallToolResult {
    let (text, notice) = match extension {
        Extension::Paging => (
            text,
            "this server has no after: these are the newest messages, and may skip some.",
        ),
        Extension::WriteId => (
            text,
            "this server ignores id: the same call again would post a second copy.",
        ),
        Extension::ListPaging { limit, after } => {
            let is_due = |line: &&str| match (
                line.strip_prefix("/kv/")
                    .and_then(|path| path.split_once('/')),
                after,
            ) {
                (Some((_, key)), Some(after)) => key.trim_end() > after.as_str(),
                _ => true,
            };
            let mut lines = text.split_inclusive('\n').filter(is_due);
            let page = lines.by_ref().take(*limit).collect();
            if !lines.any(|line| line.starts_with("/kv/")) {
                return tool_result(Ok(page));
            }
            (
                page,
                "there are more notes: call again with the last key as after.",
            )
        }
        Extension::Watch => unreachable!("a watch is not sent to an instance that lacks it"),
    };
    let mut result = tool_result(Ok(text));
    result.content.push(ContentBlock::text(notice));
    result
}

/// A client's settings form often passes an empty variable for a field left blank.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    match std::env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(anyhow!("{name} must be UTF-8")),
    }
}

/// The error never shows the value, which may be most of a secret.
fn parse_key(seed: &str) -> anyhow::Result<SigningKey> {
    let bytes = hex::decode(seed)
        .ok()
        .or_else(|| URL_SAFE_NO_PAD.decode(seed.trim_end_matches('=')).ok());
    let seed = bytes.and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    let seed = seed.context(
        "TECHNOCORE_SIGNING_KEY must be a 32-byte seed: 64 hex digits, or 43 of base64url",
    )?;
    Ok(SigningKey::from_bytes(&seed))
}
