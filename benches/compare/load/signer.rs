//! Signed writes, made before a run so that signing is no part of it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer as _, SigningKey};

use super::pool;
use super::work::Texts;

/// The multicodec prefix of an Ed25519 public key.
const ED25519_PREFIX: [u8; 2] = [0xed, 0x01];

pub struct Signer {
    key: SigningKey,
    did: String,
}

impl Signer {
    pub fn random() -> Self {
        let mut seed = [0; 32];
        fastrand::fill(&mut seed);
        let key = SigningKey::from_bytes(&seed);
        let tagged = [&ED25519_PREFIX[..], key.verifying_key().as_bytes()].concat();
        Self {
            did: format!("did:key:z{}", bs58::encode(tagged).into_string()),
            key,
        }
    }

    pub fn public_key(&self) -> [u8; 32] {
        self.key.verifying_key().to_bytes()
    }

    /// The string that a message's signature covers, and the signature. The serial number is also the nonce.
    pub fn sign(&self, room: &str, texts: &Texts, serial: usize) -> (String, [u8; 64]) {
        let covered = format!("{room}|{serial}|{}", texts.plain(serial));
        let signature = self.key.sign(covered.as_bytes()).to_bytes();
        (covered, signature)
    }

    pub fn request(&self, room: &str, texts: &Texts, serial: usize) -> String {
        let signature = URL_SAFE_NO_PAD.encode(self.sign(room, texts, serial).1);
        pool::get(&format!(
            "/r/{room}/say-signed/{}/{signature}/{serial}/{}",
            self.did,
            texts.encoded(serial)
        ))
    }
}
