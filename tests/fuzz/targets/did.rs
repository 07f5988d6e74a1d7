//! `did:key`, signatures and nonces. Each has one spelling, since ownership and replay checks compare them, and no
//! change to a signed write verifies.
#![no_main]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use technocore_chat::protocol::{Credentials, Did, Nonce};

/// The published vector: DID, signature and nonce of "hello bob" in /r/lobby.
const SIGNED: [&str; 3] = [
    "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX",
    "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA",
    "1",
];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some(key) = input.first_chunk() {
        let did = Did::of(*key);
        assert_eq!(Did::parse(did.as_str()).as_ref(), Some(&did));
        assert!(
            Did::ends(did.as_str())
                .is_some_and(|(first, last)| first == "z6Mk" && did.as_str().ends_with(last))
        );
    }
    let text = String::from_utf8_lossy(input);
    if let Some((first, last)) = Did::ends(&text) {
        assert!(text.contains(first) && text.ends_with(last));
    }

    // An empty or missing part is the vector's, so that most inputs are one step from a valid write.
    let mut parts = text.split('|');
    let given = SIGNED.map(|valid| {
        parts
            .next()
            .filter(|part| !part.is_empty())
            .unwrap_or(valid)
    });
    let [did, signature, nonce] = given;
    if let Some(parsed) = Did::parse(did) {
        assert_eq!(Did::of(*parsed.key()).as_str(), did);
    }
    let is_nonce = nonce.len() <= 19 && nonce.bytes().all(|byte| byte.is_ascii_digit());
    assert_eq!(
        Nonce::parse(nonce)
            .map(|parsed| parsed.to_string())
            .as_deref(),
        is_nonce.then_some(nonce)
    );

    match Credentials::parse(did, signature, nonce) {
        Ok(credentials) => {
            let bytes = URL_SAFE_NO_PAD
                .decode(signature)
                .expect("an accepted signature is base64url");
            assert_eq!(
                (bytes.len(), URL_SAFE_NO_PAD.encode(&bytes).as_str()),
                (64, signature)
            );
            let as_stored = credentials
                .nonce
                .as_lossless_text()
                .unwrap_or(credentials.nonce.value.to_string());
            assert_eq!(as_stored, nonce);
            assert_eq!(
                credentials
                    .verify(&format!("lobby|{}|hello bob", credentials.nonce))
                    .is_ok(),
                given == SIGNED
            );
        }
        Err(refusal) => assert!(given != SIGNED && refusal.body().starts_with("400 bad ")),
    }
});
