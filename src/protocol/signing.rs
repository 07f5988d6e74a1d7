//! `did:key` identities, nonces and Ed25519 signatures.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::Signature;

use super::{Refusal, ed25519};
use crate::config::limits::{DID_BYTES, NONCE_DIGITS_MAX, SIGNATURE_CHARS};

const DID_METHOD: &str = "did:key:";
const ED25519_MULTICODEC: [u8; 2] = [0xed, 0x01];
/// The largest integer that JavaScript reads exactly.
const SAFE_INTEGER_MAX: u64 = (1 << 53) - 1;

pub type PublicKey = [u8; 32];

/// A key has one spelling as a DID, so comparing the text compares the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Did {
    text: String,
    key: PublicKey,
}

impl Did {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() != DID_BYTES {
            return None;
        }
        // The `z` is multibase's mark for base58.
        let digits = text.strip_prefix(DID_METHOD)?.strip_prefix('z')?;
        let mut decoded = [0; ED25519_MULTICODEC.len() + size_of::<PublicKey>()];
        let length = bs58::decode(digits).onto(&mut decoded).ok()?;
        let key = decoded[..length]
            .strip_prefix(&ED25519_MULTICODEC)?
            .try_into()
            .ok()?;
        Some(Self {
            text: text.to_owned(),
            key,
        })
    }

    pub fn of(key: PublicKey) -> Self {
        let digits = bs58::encode([&ED25519_MULTICODEC[..], &key].concat()).into_string();
        Self {
            text: format!("{DID_METHOD}z{digits}"),
            key,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn key(&self) -> &PublicKey {
        &self.key
    }

    /// Returns the first and last four characters after `did:key:`, if `author` has a DID's shape.
    pub fn ends(author: &str) -> Option<(&str, &str)> {
        let digits = author.strip_prefix(DID_METHOD)?;
        Some((digits.get(..4)?, digits.get(digits.len() - 4..)?))
    }
}

impl fmt::Display for Did {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A nonce displays as it was typed, leading zeros included, since that is what the signature
/// covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nonce {
    pub value: u64,
    digits: usize,
}

impl Nonce {
    pub fn parse(text: &str) -> Option<Self> {
        let well_formed =
            text.len() <= NONCE_DIGITS_MAX && text.bytes().all(|byte| byte.is_ascii_digit());
        if !well_formed {
            return None;
        }
        Some(Self {
            value: text.parse().ok()?,
            digits: text.len(),
        })
    }

    /// Returns the digits as signed, when a JSON number would not give them back to every client.
    pub fn as_lossless_text(self) -> Option<String> {
        let significant_digits = self.value.checked_ilog10().unwrap_or(0) as usize + 1;
        let has_leading_zeros = self.digits > significant_digits;
        if has_leading_zeros || self.value > SAFE_INTEGER_MAX {
            Some(self.to_string())
        } else {
            None
        }
    }
}

impl fmt::Display for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0width$}", self.value, width = self.digits)
    }
}

/// The key, nonce and signature of a signed write. They are well-formed, but not yet verified.
#[derive(Clone, Debug)]
pub struct Credentials {
    pub did: Did,
    pub nonce: Nonce,
    /// This is the signature in its one canonical spelling.
    pub signature_text: String,
    signature: Signature,
}

impl Credentials {
    pub fn parse(did: &str, signature: &str, nonce: &str) -> Result<Self, Refusal> {
        Ok(Self {
            did: Did::parse(did).ok_or_else(Refusal::bad_did)?,
            signature: decode_signature(signature).ok_or_else(Refusal::malformed_sig)?,
            signature_text: signature.to_owned(),
            nonce: Nonce::parse(nonce).ok_or_else(Refusal::bad_nonce)?,
        })
    }

    /// `signed` is what the write's request says that it covers.
    pub fn verify(&self, signed: &str) -> Result<(), Refusal> {
        if !ed25519::is_valid(&self.did.key, signed.as_bytes(), &self.signature) {
            return Err(Refusal::signature_does_not_verify(&self.did, signed));
        }
        Ok(())
    }
}

/// The base64 decoder refuses padding and stray trailing bits, which leaves one spelling.
fn decode_signature(text: &str) -> Option<Signature> {
    if text.len() != SIGNATURE_CHARS {
        return None;
    }
    let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    Signature::from_slice(&bytes).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const DID: &str = "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX";
    const SIG: &str =
        "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA";

    #[test]
    fn the_published_vector_verifies_and_nothing_near_it() {
        let credentials = Credentials::parse(DID, SIG, "1").unwrap();
        assert!(credentials.verify("lobby|1|hello bob").is_ok());
        assert!(credentials.verify("lobby|01|hello bob").is_err());
        assert!(credentials.verify("lobby|1|hello Bob").is_err());
        assert_eq!(Did::of(*Did::parse(DID).unwrap().key()).as_str(), DID);
    }

    #[test]
    fn malformed_credentials_are_named() {
        let other_curve = "did:key:z6LSbysY2xFMRpGMhb7tFTLMpeuPRaqaWM1yECx2AtzE3KCc";
        let stray_bits = SIG.replace("rDA", "rDB");
        for (did, sig, nonce, start) in [
            (&DID[..55], SIG, "1", "400 bad did"),
            (other_curve, SIG, "1", "400 bad did"),
            (DID, &stray_bits, "1", "400 bad sig"),
            (DID, SIG, "+1", "400 bad nonce"),
            (DID, SIG, "", "400 bad nonce"),
            (DID, SIG, "00000000000000000001", "400 bad nonce"),
        ] {
            assert!(
                Credentials::parse(did, sig, nonce)
                    .unwrap_err()
                    .body()
                    .starts_with(start),
                "{start}"
            );
        }
    }

    #[test]
    fn only_a_nonce_that_a_number_would_lose_keeps_its_text() {
        for (typed, kept) in [
            ("0", false),
            ("00", true),
            ("9007199254740991", false),
            ("9007199254740992", true),
        ] {
            assert_eq!(
                Nonce::parse(typed).unwrap().as_lossless_text(),
                kept.then(|| typed.to_owned())
            );
        }
    }
}
