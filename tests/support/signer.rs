//! An Ed25519 identity, written from the contract and sharing no code with the server.

use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Value, json};

use super::encode;

pub struct Signer {
    key: SigningKey,
    pub did: String,
}

impl Signer {
    /// The key whose seed is 32 bytes of `seed`.
    pub fn new(seed: u8) -> Self {
        let key = SigningKey::from_bytes(&[seed; 32]);
        let multikey = [&[0xed, 0x01][..], key.verifying_key().as_bytes()].concat();
        Self {
            key,
            did: format!("did:key:z{}", bs58::encode(multikey).into_string()),
        }
    }

    /// As text views show the signer: `z6Mk…2doK`.
    pub fn short(&self) -> String {
        format!("{}…{}", &self.did[8..12], &self.did[52..])
    }

    pub fn sign(&self, message: &str) -> String {
        URL_SAFE_NO_PAD.encode(self.key.sign(message.as_bytes()).to_bytes())
    }

    /// The path of a signed message. The sweep must leave `text` as it is, here and below.
    pub fn say_path(&self, room: &str, nonce: impl Display, text: &str) -> String {
        let sig = self.sign(&format!("{room}|{nonce}|{text}"));
        format!(
            "/r/{room}/say-signed/{}/{sig}/{nonce}/{}",
            self.did,
            encode(text)
        )
    }

    /// The POST body of a signed message.
    pub fn say_body(&self, room: &str, nonce: impl Display, text: &str) -> Value {
        let sig = self.sign(&format!("{room}|{nonce}|{text}"));
        json!({"did": self.did, "sig": sig, "nonce": nonce.to_string(), "text": text})
    }

    /// The path of a signed note write.
    pub fn set_path(&self, ns: &str, key: &str, nonce: impl Display, value: &str) -> String {
        let sig = self.sign(&format!("{ns}|{key}|{nonce}|{value}"));
        format!(
            "/kv/{ns}/{key}/set-signed/{}/{sig}/{nonce}/{}",
            self.did,
            encode(value)
        )
    }

    /// The POST body of a signed note write.
    pub fn set_body(&self, ns: &str, key: &str, nonce: impl Display, value: &str) -> Value {
        let sig = self.sign(&format!("{ns}|{key}|{nonce}|{value}"));
        json!({"did": self.did, "sig": sig, "nonce": nonce.to_string(), "value": value})
    }

    /// The path that makes this key the owner of `room`.
    pub fn claim_path(&self, room: &str, nonce: impl Display) -> String {
        self.set_path("room-owners", room, nonce, &self.did)
    }
}
