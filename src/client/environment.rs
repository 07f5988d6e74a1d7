//! The `TECHNOCORE_*` variables. No error shows a value, which may be most of a secret.

use std::env::VarError;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::SigningKey;

use crate::config::limits::CLIENT_WAIT_SECONDS_MAX;
use crate::mcp::{Caller, random_nick};
use crate::protocol::Name;

/// Who the client writes as.
pub struct Identity {
    pub nick: String,
    pub key: Option<SigningKey>,
}

impl Identity {
    pub fn from_environment() -> anyhow::Result<Self> {
        let nick = variable("TECHNOCORE_NICK")?.unwrap_or_else(random_nick);
        Name::parse(nick.as_bytes()).context(
            "TECHNOCORE_NICK must be 1 to 48 of a-z, 0-9, - and _, and start with a letter or a digit",
        )?;
        let seed = variable("TECHNOCORE_SIGNING_KEY")?;
        let key = seed.as_deref().map(parse_key).transpose()?;
        Ok(Self { nick, key })
    }

    pub fn caller(&self, nonce: u64) -> Caller<'_> {
        Caller {
            nick: Some(&self.nick),
            key: self.key.as_ref(),
            nonce,
            wait_seconds_max: CLIENT_WAIT_SECONDS_MAX,
        }
    }
}

/// A client's settings form often passes an empty variable for a field left blank.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    match std::env::var(name) {
        Ok(value) => Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(anyhow!("{name} must be UTF-8")),
    }
}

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
