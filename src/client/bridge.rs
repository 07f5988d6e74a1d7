//! A tool call from stdio: when it may be sent twice, and what stands in for a missing extension.
//!
//! A model decides for itself whether to wait and try again, so a refusal goes straight back to it.

use std::sync::{Mutex, PoisonError};

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};

use super::Failure;
use super::environment::Identity;
use super::instance::Instance;
use crate::config::limits::CLIENT_RETRY_PAUSE_MIN;
use crate::mcp::tools::Tool;
use crate::mcp::{ApiCall, Need, Remedy, clock_nonce, did_of, tool_result};

pub struct Bridge {
    instance: Instance,
    identity: Identity,
    /// This is locked until a signed write is answered. A nonce that overtook an earlier one would
    /// get that one refused.
    last_nonce: Mutex<u64>,
}

impl Bridge {
    pub fn from_environment() -> anyhow::Result<Self> {
        Ok(Self {
            instance: Instance::from_environment()?,
            identity: Identity::from_environment()?,
            last_nonce: Mutex::new(0),
        })
    }

    pub fn whoami(&self) -> String {
        let did = match &self.identity.key {
            Some(key) => did_of(key),
            None => "none (TECHNOCORE_SIGNING_KEY is not set)".to_owned(),
        };
        format!(
            "server: {}\nnick: {}\ndid: {did}\n",
            self.instance, self.identity.nick
        )
    }

    /// Blocks until the instance has answered.
    pub fn call(&self, tool: &Tool, arguments: JsonObject) -> CallToolResult {
        let turn = tool.is_signed(&arguments).then(|| {
            let mut last_nonce = self
                .last_nonce
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            *last_nonce = clock_nonce().max(*last_nonce + 1);
            last_nonce
        });
        let nonce = turn.as_deref().copied().unwrap_or_default();
        match tool.request(arguments, &self.identity.caller(nonce)) {
            Ok(call) => self.send(&call),
            Err(refusal) => tool_result(Err(refusal.into_body())),
        }
    }

    fn send(&self, call: &ApiCall) -> CallToolResult {
        let lacking = match twice_if_lost(|| self.instance.lacking(call)) {
            Ok(lacking) => lacking,
            Err(failure) => return tool_result(Err(failure.to_string())),
        };
        // An instance that ignores ids would store the second copy too.
        let has_working_id =
            call.needs.contains(&Need::WRITE_ID) && !lacking.contains(&&Need::WRITE_ID);
        let is_repeatable = call.body.is_none() || has_working_id;
        let outcome = if is_repeatable {
            twice_if_lost(|| self.instance.send(call))
        } else {
            self.instance.send(call)
        };
        match outcome {
            Ok(text) => present(call, text, &lacking),
            Err(failure) => tool_result(Err(explain(call, failure, is_repeatable))),
        }
    }
}

fn twice_if_lost<T>(request: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
    let first = match request() {
        Err(
            failure @ Failure::Lost {
                is_passing: true, ..
            },
        ) => failure,
        outcome => return outcome,
    };
    std::thread::sleep(CLIENT_RETRY_PAUSE_MIN);
    match request() {
        // A failure of the second try must not hide that the first may have been stored.
        Err(_) if first.may_be_stored() => Err(first),
        second => second,
    }
}

fn explain(call: &ApiCall, failure: Failure, is_repeatable: bool) -> String {
    match failure {
        Failure::Refused { text, .. } => call.present_refusal(text),
        Failure::Lost {
            cause,
            may_be_stored: true,
            ..
        } => {
            let advice = if is_repeatable {
                ". It is safe to make the same call again, with the same id."
            } else {
                ", and was not sent again. Read before you repeat it."
            };
            format!("{cause}\nthe write may have been stored{advice}\n")
        }
        failure => failure.to_string(),
    }
}

/// Makes a result of the reply, with one more block for each thing that the instance ignored.
fn present(call: &ApiCall, mut text: String, lacking: &[&Need]) -> CallToolResult {
    let mut notices = Vec::new();
    for need in lacking {
        match &need.if_lacking {
            Remedy::Refuse(lack) | Remedy::Warn(lack) => {
                notices.push(format!("this server {lack}."))
            }
            Remedy::CutPage { limit, after } => {
                let has_more;
                (text, has_more) = cut_page(&text, *limit, after.as_deref());
                if has_more {
                    notices.push(
                        "there are more notes: call again with the last key as after.".to_owned(),
                    );
                }
            }
        }
    }
    let mut result = tool_result(Ok(call.present(text)));
    result
        .content
        .extend(notices.into_iter().map(ContentBlock::text));
    result
}

/// Returns one page of a whole listing, and whether keys follow it.
fn cut_page(listing: &str, limit: usize, after: Option<&str>) -> (String, bool) {
    let is_on_earlier_page = |line: &str| {
        let key = key_in(line);
        key.is_some() && key <= after
    };
    let mut lines = listing
        .split_inclusive('\n')
        .filter(|line| !is_on_earlier_page(line));
    let page = lines.by_ref().take(limit).collect();
    (page, lines.any(|line| key_in(line).is_some()))
}

fn key_in(line: &str) -> Option<&str> {
    let (_, key) = line.strip_prefix("/kv/")?.split_once('/')?;
    Some(key.trim_end())
}
