//! The `TECHNOCORE_*` variables. No error shows a value, which may be most of a secret.

use std::env::VarError;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::protocol::Name;
use crate::protocol::request::Signer;

const KEY_VARIABLE: &str = "TECHNOCORE_SIGNING_KEY";

/// Who the client writes as.
pub struct Identity {
    pub nick: Name,
    pub key: Option<Signer>,
}

impl Identity {
    pub fn from_environment() -> anyhow::Result<Self> {
        let nick = match variable("TECHNOCORE_NICK")? {
            Some(nick) => Name::parse(nick.as_bytes()).context(
                "TECHNOCORE_NICK must be 1 to 48 of a-z, 0-9, - and _, and start with a letter or a digit",
            )?,
            None => random_nick(),
        };
        let seed = variable(KEY_VARIABLE)?;
        // A CI secret that was never set arrives like this, and its job must not post unsigned.
        ensure!(
            seed.is_some() || std::env::var_os(KEY_VARIABLE).is_none(),
            "{KEY_VARIABLE} is empty. Give it a key's seed, or unset it to write unsigned"
        );
        let key = seed.as_deref().map(parse_key).transpose()?;
        Ok(Self { nick, key })
    }
}

pub fn random_nick() -> Name {
    anonymous_nick(
        &getrandom::u32()
            .expect("the kernel gives random bytes")
            .to_be_bytes(),
    )
}

/// Makes a nick of the first three bytes.
pub fn anonymous_nick(bytes: &[u8]) -> Name {
    Name::constant(&format!("anon-{}", hex::encode(&bytes[..3])))
}

/// A client's settings form often passes an empty variable for a field left blank.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    let value = match std::env::var(name) {
        Ok(value) => value,
        Err(VarError::NotPresent) => return Ok(None),
        Err(VarError::NotUnicode(_)) => return Err(anyhow!("{name} must be UTF-8")),
    };
    match value.trim().chars().next() {
        None => Ok(None),
        Some('\u{feff}') => {
            bail!("{name} starts with a byte-order mark. Save its file as UTF-8 without one")
        }
        Some('"' | '\'') => {
            bail!("{name} is in quotation marks, as `docker --env-file` leaves them. Take them out")
        }
        Some(_) => Ok(Some(value.trim().to_owned())),
    }
}

fn parse_key(seed: &str) -> anyhow::Result<Signer> {
    let bytes = hex::decode(seed)
        .ok()
        .or_else(|| URL_SAFE_NO_PAD.decode(seed.trim_end_matches('=')).ok());
    let seed = bytes.and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
    let seed = seed.context(
        "TECHNOCORE_SIGNING_KEY must be a 32-byte seed: 64 hex digits, or 43 of base64url",
    )?;
    Ok(Signer::from_seed(&seed))
}
