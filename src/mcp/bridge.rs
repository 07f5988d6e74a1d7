//! A tool's call from stdio, sent to the instance through the typed client.
//!
//! A model decides for itself whether to wait and try again, so a refusal goes straight back to it.

use std::sync::{Mutex, PoisonError};

use rmcp::model::JsonObject;

use super::call::Caller;
use super::tools::Tool;
use crate::client::{Failure, Identity, Instance};
use crate::config::limits::{CLIENT_RETRY_PAUSE_MIN, CLIENT_WAIT_SECONDS_MAX};
use crate::protocol::request::{Access, Request, clock_nonce};
use crate::protocol::{Name, Refusal};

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

    /// This may ask the instance for the token's name.
    fn nick(&self) -> Result<Name, Failure> {
        if !self.identity.is_anonymous {
            return Ok(self.identity.nick);
        }
        let token_nick = twice_if_lost(|| self.instance.token_nick())?;
        Ok(token_nick.unwrap_or(self.identity.nick))
    }

    /// This is for finding out what is wrong, so it answers even if the instance does not.
    pub fn whoami(&self) -> String {
        let nick = match self.nick() {
            Ok(nick) => nick.to_string(),
            Err(_) => "unknown until the server has accepted the token".to_owned(),
        };
        let did = match &self.identity.key {
            Some(key) => key.did.as_str(),
            None => "none (TECHNOCORE_SIGNING_KEY is not set)",
        };
        format!("server: {}\nnick: {nick}\ndid: {did}\n", self.instance)
    }

    /// The client for one call. One that may wait gets its own, so that it can be cancelled alone.
    pub fn client_for(&self, tool: &Tool) -> Instance {
        if tool.waits() {
            self.instance.apart()
        } else {
            self.instance.clone()
        }
    }

    /// Blocks until the instance has answered, and returns the text of the result or of the error.
    pub fn call(
        &self,
        instance: &Instance,
        tool: &Tool,
        arguments: JsonObject,
    ) -> Result<String, String> {
        let extensions =
            twice_if_lost(|| instance.extensions()).map_err(|failure| failure.to_string())?;
        let nick = self.nick().map_err(|failure| failure.to_string())?;
        let turn = tool
            .is_signed(&arguments, self.identity.key.is_some())
            .then(|| {
                let mut last_nonce = self
                    .last_nonce
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner);
                *last_nonce = clock_nonce().max(*last_nonce + 1);
                last_nonce
            });
        let caller = Caller {
            nick: Some(nick),
            key: self.identity.key.as_ref(),
            nonce: turn.as_deref().copied().unwrap_or_default(),
            wait_seconds_max: CLIENT_WAIT_SECONDS_MAX,
            has_extension: &|extension| extensions.contains(extension),
        };
        let (request, presentation) = tool
            .request(arguments, &caller)
            .map_err(Refusal::into_body)?;

        let has_id = matches!(&request, Request::Say(say) if say.id.is_some());
        let is_take = matches!(request, Request::Take(_));
        let is_repeatable = request.operation().access() != Access::Write || has_id || is_take;
        let send = || instance.text(&request, presentation.style);
        let outcome = if is_repeatable {
            twice_if_lost(send)
        } else {
            send()
        };
        match outcome {
            Ok(text) => Ok(presentation.present(text)),
            Err(Failure::Lost {
                cause,
                may_be_stored: true,
                ..
            }) => {
                let advice = if has_id {
                    ". It is safe to make the same call again, with the same id."
                } else if is_repeatable {
                    ". It is safe to make the same call again."
                } else {
                    ", and was not sent again. Read before you repeat it."
                };
                Err(format!("{cause}\nthe write may have been stored{advice}\n"))
            }
            Err(failure) => Err(failure.to_string()),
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
