//! Where a signed tool's credentials come from: its arguments, the stdio client's key, or a second call.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signer, SigningKey};

use super::arguments::Arguments;
use super::{ApiCall, Caller};
use crate::protocol::refusal::Kind::SignatureRequired;
use crate::protocol::{Did, Refusal};

/// Stands for the signer in the string to sign while the caller has not named one.
const DID_PLACEHOLDER: &str = "<your did>";

pub fn did_of(key: &SigningKey) -> String {
    Did::of(key.verifying_key().to_bytes()).to_string()
}

/// Milliseconds since 1970: it rises across restarts, and a JavaScript number holds it exactly.
pub fn clock_nonce() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(1, |elapsed| elapsed.as_millis() as u64)
}

/// Who signs: the DID in the arguments, or else the caller's own key.
pub fn signer(arguments: &Arguments, caller: &Caller) -> String {
    let named = arguments.get("did").map(str::to_owned);
    named
        .or_else(|| caller.key.map(did_of))
        .unwrap_or_else(|| DID_PLACEHOLDER.to_owned())
}

/// Adds `did`, `sig` and `nonce` to a write whose signature covers `<scope>|<nonce>|<swept>`. With nothing to sign
/// with, the error holds that string.
pub fn sign(
    call: ApiCall,
    scope: &str,
    swept: &str,
    arguments: &Arguments,
    caller: &Caller,
) -> Result<ApiCall, Refusal> {
    let did = signer(arguments, caller);
    let nonce = arguments
        .get("nonce")
        .map_or_else(|| caller.nonce.to_string(), str::to_owned);
    let statement = format!("{scope}|{nonce}|{swept}");
    let sig = match (
        arguments.get("sig"),
        caller.key.filter(|key| did_of(key) == did),
    ) {
        (Some(sig), _) => match ["did", "nonce"]
            .into_iter()
            .find(|name| arguments.get(name).is_none())
        {
            Some(missing) => {
                return Err(Refusal::bad_field(
                    missing,
                    "required with sig. Send the one you signed with.",
                ));
            }
            None => sig.to_owned(),
        },
        (None, Some(key)) => URL_SAFE_NO_PAD.encode(key.sign(statement.as_bytes()).to_bytes()),
        (None, None) => {
            return Err(request_for_signature(
                &statement,
                &nonce,
                swept == DID_PLACEHOLDER,
            ));
        }
    };
    Ok(call
        .field("did", did.as_str())
        .field("sig", sig.as_str())
        .field("nonce", nonce.as_str()))
}

fn request_for_signature(statement: &str, nonce: &str, has_placeholder: bool) -> Refusal {
    let substitution = if has_placeholder {
        format!(", with your DID in place of {DID_PLACEHOLDER}")
    } else {
        "".into()
    };
    let rest = format!(
        " nothing was written, since no key is held here for you.\n\
         call again with the same arguments, your did, nonce {nonce}, and sig: Ed25519 in unpadded base64url.\n\
         it must cover exactly the next line, in UTF-8 and without its newline{substitution}:\n\
         {statement}"
    );
    Refusal::new(SignatureRequired, rest)
}
