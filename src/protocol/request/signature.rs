//! The three parameters that sign a write, and how a client makes them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer as _, SigningKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Unchecked;
use super::schema::DID_PATTERN;
use crate::config::limits::{DID_BYTES, NONCE_DIGITS_MAX, SIGNATURE_CHARS};
use crate::protocol::{Credentials, Did, Refusal, Timestamp};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Signature {
    /// The signer's Ed25519 public key.
    #[schemars(extend("maxLength" = DID_BYTES, "pattern" = format!("^{DID_PATTERN}$")))]
    #[schemars(example = &"did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX")]
    pub did: Unchecked,
    /// The Ed25519 signature, in unpadded base64url.
    #[schemars(extend("maxLength" = SIGNATURE_CHARS, "pattern" = "^[A-Za-z0-9_-]{85}[AQgw]$"))]
    #[schemars(example = &"yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA")]
    pub sig: Unchecked,
    /// A number above the last that the key used here.
    #[schemars(extend("maxLength" = NONCE_DIGITS_MAX, "pattern" = "^[0-9]{1,19}$"), example = &"1")]
    pub nonce: Unchecked,
}

impl Signature {
    /// A write is signed if its `did` is not blank.
    pub fn did(&self) -> Option<&str> {
        let did = self.did.0.as_ref()?.as_str()?.trim();
        (!did.is_empty()).then_some(did)
    }

    pub fn credentials(&self) -> Result<Option<Credentials>, Refusal> {
        let Some(did) = self.did() else {
            return match self.did.0.as_deref() {
                None | Some(Value::Null | Value::String(_)) => Ok(None),
                Some(_) => Err(Refusal::not_a_string("did")),
            };
        };
        let signature = self.sig.required("sig")?;
        let credentials = match self.nonce.0.as_deref() {
            Some(Value::Number(number)) if !number.is_f64() => {
                Credentials::parse(did, signature, &number.to_string())
            }
            // The parser makes a float of an integer that is too long.
            Some(Value::Number(number)) if number.as_f64() >= Some(u64::MAX as f64) => {
                Err(Refusal::bad_nonce())
            }
            _ => Credentials::parse(did, signature, self.nonce.required("nonce")?),
        };
        credentials.map(Some)
    }
}

/// A client's own key.
pub struct Signer {
    key: SigningKey,
    pub did: Did,
}

impl Signer {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let key = SigningKey::from_bytes(seed);
        let did = Did::of(key.verifying_key().to_bytes());
        Self { key, did }
    }

    pub fn sign(&self, nonce: &str, covered: &str) -> Signature {
        let sig = URL_SAFE_NO_PAD.encode(self.key.sign(covered.as_bytes()).to_bytes());
        Signature {
            did: self.did.as_str().into(),
            sig: sig.as_str().into(),
            nonce: nonce.into(),
        }
    }
}

/// Milliseconds since 1970: it rises across restarts, and a JavaScript number holds it exactly.
pub fn clock_nonce() -> u64 {
    (Timestamp::now().0 / 1000).max(1) as u64
}
