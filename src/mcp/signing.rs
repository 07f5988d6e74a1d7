//! Where a signed tool's signature comes from: its arguments, the stdio client's key, or a second call.

use super::arguments::Arguments;
use super::call::Caller;
use crate::protocol::Refusal;
use crate::protocol::request::{Request, Signature};

/// Stands for the signer in the string to sign while the caller has not named one.
const DID_PLACEHOLDER: &str = "<your did>";

/// Who signs: the DID in the arguments, or else the caller's own key.
pub fn signer(arguments: &Arguments, caller: &Caller) -> String {
    let own = caller.key.map(|key| key.did.as_str());
    arguments
        .get("did")
        .or(own)
        .unwrap_or(DID_PLACEHOLDER)
        .to_owned()
}

/// What a call has said of its signature.
pub struct Signing {
    did: String,
    sig: Option<String>,
    nonce: String,
}

impl Signing {
    /// Takes `did`, `sig` and `nonce` out of the arguments.
    pub fn take(arguments: &mut Arguments, caller: &Caller) -> Result<Self, Refusal> {
        for name in ["did", "nonce"] {
            if arguments.has("sig") && !arguments.has(name) {
                return Err(Refusal::bad_field(
                    name,
                    "required with sig. Send the one you signed with.",
                ));
            }
        }
        let did = signer(arguments, caller);
        arguments.remove("did");
        let nonce = arguments
            .remove("nonce")
            .unwrap_or_else(|| caller.nonce.to_string());
        Ok(Self {
            did,
            sig: arguments.remove("sig"),
            nonce,
        })
    }

    /// With nothing to sign with, the error holds the string to sign.
    pub fn sign(self, request: &mut Request<'_>, caller: &Caller) -> Result<(), Refusal> {
        let Self { did, sig, nonce } = self;
        let own_key = caller.key.filter(|key| key.did.as_str() == did);
        request.sign(&nonce, |covered| match (sig, own_key) {
            (Some(sig), _) => Ok(Signature {
                did: (*did).into(),
                sig: (*sig).into(),
                nonce: (*nonce).into(),
            }),
            (None, Some(key)) => Ok(key.sign(&nonce, &covered)),
            (None, None) if did == DID_PLACEHOLDER && covered.ends_with(DID_PLACEHOLDER) => {
                let remark = format!(", with your DID in place of {DID_PLACEHOLDER}");
                Err(Refusal::signature_wanted(&covered, &nonce, &remark))
            }
            (None, None) => Err(Refusal::signature_wanted(&covered, &nonce, "")),
        })
    }
}
