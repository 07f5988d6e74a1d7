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

/// Adds `did`, `sig` and `nonce` to a write. `statement` makes the string to sign from the nonce.
/// With nothing to sign with, the error holds that string.
pub fn sign(
    call: ApiCall,
    did: &str,
    statement: impl Fn(&str) -> String,
    arguments: &Arguments,
    caller: &Caller,
) -> Result<ApiCall, Refusal> {
    let own_nonce = caller.nonce.to_string();
    let nonce = arguments.get("nonce").unwrap_or(&own_nonce);
    let own_key = caller.key.filter(|key| did_of(key) == did);
    let sig = match (arguments.get("sig"), own_key) {
        (Some(sig), _) => {
            // A key's note names its signer by its namespace.
            if !arguments.has("did") && !arguments.has("namespace") {
                return Err(missing_beside_signature("did"));
            }
            if !arguments.has("nonce") {
                return Err(missing_beside_signature("nonce"));
            }
            sig.to_owned()
        }
        (None, Some(key)) => {
            let signature = key.sign(statement(nonce).as_bytes());
            URL_SAFE_NO_PAD.encode(signature.to_bytes())
        }
        (None, None) => return Err(request_for_signature(&statement(nonce), nonce, did)),
    };
    Ok(call
        .field("did", did)
        .field("sig", sig.as_str())
        .field("nonce", nonce))
}

fn missing_beside_signature(name: &str) -> Refusal {
    Refusal::bad_field(name, "required with sig. Send the one you signed with.")
}

fn request_for_signature(statement: &str, nonce: &str, did: &str) -> Refusal {
    let extent = if statement.contains('\n') {
        "all the text below, in UTF-8 and without its last newline"
    } else {
        "the next line, in UTF-8 and without its newline"
    };
    let substitution = if did == DID_PLACEHOLDER && statement.ends_with(&format!("|{did}")) {
        format!(", with your DID in place of {DID_PLACEHOLDER}")
    } else {
        String::new()
    };
    let rest = format!(
        " nothing was written, since no key is held here for you.\n\
         call again with the same arguments, your did, nonce {nonce}, and sig: Ed25519 in unpadded base64url.\n\
         it must cover exactly {extent}{substitution}:\n\
         {statement}"
    );
    Refusal::new(SignatureRequired, rest)
}
