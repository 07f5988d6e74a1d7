//! The `TECHNOCORE_*` variables. No error shows a value, which may be most of a secret.

use std::env::VarError;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::config::limits::NAME_BYTES_MAX;
use crate::protocol::Name;
use crate::protocol::request::Signer;

const KEY_VARIABLE: &str = "TECHNOCORE_SIGNING_KEY";

/// Who the client writes as.
pub struct Identity {
    pub nick: Name,
    /// Whether the nick was made up for this process.
    pub is_anonymous: bool,
    pub key: Option<Signer>,
}

impl Identity {
    pub fn from_environment() -> anyhow::Result<Self> {
        let given_nick = variable("TECHNOCORE_NICK")?;
        let nick = match &given_nick {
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
        Ok(Self {
            nick,
            is_anonymous: given_nick.is_none(),
            key,
        })
    }
}

const ANONYMOUS: &str = "anon";

pub fn random_nick() -> Name {
    with_random_suffix(&Name::constant(ANONYMOUS))
}

/// Returns a nick that tells this process from others which were given the same.
pub fn with_random_suffix(nick: &Name) -> Name {
    let random = getrandom::u32().expect("the kernel gives random bytes");
    with_suffix(nick.as_str(), &random.to_be_bytes())
}

/// A write id works only for the same author, so the retry of a message without a nick must get the
/// one that the first try got. The id stays out of the hash, which readers see.
pub fn nick_for_retries(room: &str, text: &str) -> Name {
    with_suffix(ANONYMOUS, &Sha256::digest(format!("{room}|{text}")))
}

/// Adds the first three bytes to a nick, which is cut if it must be.
fn with_suffix(nick: &str, bytes: &[u8]) -> Name {
    let suffix = format!("-{}", hex::encode(&bytes[..3]));
    let room_left = NAME_BYTES_MAX - suffix.len();
    Name::constant(&format!("{nick:.room_left$}{suffix}"))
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
