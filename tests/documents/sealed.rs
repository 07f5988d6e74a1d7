//! The recipes for a key record and for encryption, carried out from their description with real cryptography.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64URL;
use curve25519_dalek::MontgomeryPoint;
use ed25519_dalek::{Signature, VerifyingKey};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};
use sha2::{Digest, Sha256};

use crate::script::{Reader, section};
use crate::support::{Server, Signer};

const BOB_SECRET: [u8; 32] = [7; 32];

/// Defines the placeholders of Bob's key record.
pub fn introduce_bob(reader: &mut Reader) {
    let digest = hex::encode(Sha256::digest(reader.fill("<bob>")));
    reader.define(
        "<bob-note>",
        format!("did-{}/{}", &digest[..2], &digest[2..16]),
    );
    reader.define(
        "<bob-x25519>",
        BASE64URL.encode(MontgomeryPoint::mul_base_clamped(BOB_SECRET).0),
    );
    reader.define("<expiry>", "4102444800".into());
}

pub fn seal(recipient: &str, sender_did: &str, plaintext: &[u8]) -> String {
    let recipient = MontgomeryPoint(BASE64URL.decode(recipient).unwrap().try_into().unwrap());
    let secret = std::array::from_fn(|_| fastrand::u8(..));
    let public = MontgomeryPoint::mul_base_clamped(secret);
    let mut sealed = plaintext.to_vec();
    let key = message_key(recipient.mul_clamped(secret), public, recipient, sender_did);
    key.seal_in_place_append_tag(
        Nonce::assume_unique_for_key([0; 12]),
        Aad::empty(),
        &mut sealed,
    )
    .unwrap();
    BASE64URL.encode([&public.0[..], &sealed].concat())
}

fn open_as_bob(sealed: &str, sender_did: &str) -> Option<Vec<u8>> {
    let mut sealed = BASE64URL.decode(sealed).unwrap();
    let (public, ciphertext) = sealed.split_first_chunk_mut().unwrap();
    let public = MontgomeryPoint(*public);
    let own = MontgomeryPoint::mul_base_clamped(BOB_SECRET);
    let key = message_key(public.mul_clamped(BOB_SECRET), public, own, sender_did);
    Some(
        key.open_in_place(
            Nonce::assume_unique_for_key([0; 12]),
            Aad::empty(),
            ciphertext,
        )
        .ok()?
        .to_vec(),
    )
}

fn message_key(
    shared: MontgomeryPoint,
    new: MontgomeryPoint,
    recipient: MontgomeryPoint,
    did: &str,
) -> LessSafeKey {
    let extracted = Salt::new(HKDF_SHA256, &[new.0, recipient.0].concat()).extract(&shared.0);
    LessSafeKey::new(UnboundKey::from(
        extracted.expand(&[did.as_bytes()], &AES_256_GCM).unwrap(),
    ))
}

fn verifies(did: &str, signed: &str, sig: &str) -> bool {
    let multikey = bs58::decode(did.strip_prefix("did:key:z").unwrap())
        .into_vec()
        .unwrap();
    let signature = Signature::from_slice(&BASE64URL.decode(sig).unwrap()).unwrap();
    VerifyingKey::try_from(&multikey[2..])
        .unwrap()
        .verify_strict(signed.as_bytes(), &signature)
        .is_ok()
}

#[test]
fn bob_decrypts_the_longest_message_sent_to_his_published_key() {
    let server = Server::stock(&[]);
    let patterns = server.get("/patterns.md").ok();
    let mut reader = Reader::new(&server);
    let alice = reader.fill("<alice>");
    let bob = reader.fill("<bob>");
    introduce_bob(&mut reader);

    let record = reader
        .follow(section(patterns.text(), "Publishing a key"))
        .pop()
        .unwrap();
    let (signed, sig) = record.text().split_once(" sig:").unwrap();
    assert!(signed.starts_with(&bob) && verifies(&bob, signed, sig));
    let field = |name| {
        signed
            .split(' ')
            .find_map(|field| field.strip_prefix(name))
            .unwrap()
    };

    let recipe = section(patterns.text(), "End-to-end encryption");
    let promised = recipe
        .split_once("One message holds ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap();
    let plaintext = vec![b'x'; promised.parse().unwrap()];
    reader.define("<sealed>", seal(field("x25519:"), &alice, &plaintext));
    let mailbox = reader.follow(recipe).pop().unwrap().json();
    assert_eq!(mailbox["room"], field("mailbox:"));

    let message = &mailbox["messages"][0];
    let [from, text, sig] = ["from", "text", "sig"].map(|key| message[key].as_str().unwrap());
    assert!(verifies(
        from,
        &format!("{}|{}|{text}", field("mailbox:"), message["nonce"]),
        sig
    ));
    let sealed = text.strip_prefix("sealed:").unwrap();
    assert_eq!(open_as_bob(sealed, from).as_ref(), Some(&plaintext));
    assert_eq!(
        open_as_bob(sealed, &Signer::new(3).did),
        None,
        "another key passed the message off as its own"
    );

    let too_long = format!(
        "sealed:{}",
        seal(field("x25519:"), &alice, &[&plaintext[..], b"x"].concat())
    );
    server
        .get(&Signer::new(1).say_path(field("mailbox:"), 3, &too_long))
        .refused("400 text too long");
}
