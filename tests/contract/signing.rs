//! Signed messages and their nonces.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, encode, eventually};

const DID: &str = "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX";
const SIG: &str =
    "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA";

fn did_of(codec: [u8; 2], key: [u8; 32]) -> String {
    format!(
        "did:key:z{}",
        bs58::encode([&codec[..], &key].concat()).into_string()
    )
}

#[test]
fn the_published_vector_verifies_with_its_colons_escaped() {
    let server = Server::start(&[]);
    let record = server.json(&format!(
        "/r/lobby/say-signed/{}/{SIG}/1/hello%20bob",
        encode(DID)
    ))["posted"]
        .take();
    assert_eq!(keys(&record), "seq ts from text nonce sig");
    assert_has(
        &record,
        json!({"from": DID, "text": "hello bob", "nonce": 1, "sig": SIG}),
    );
}

#[test]
fn a_signed_post_ignores_from_and_takes_an_integer_nonce_of_any_allowed_size() {
    let server = Server::start(&[]);
    for nonce in [0, 7, 9_007_199_254_740_993, 9_999_999_999_999_999_999_u64] {
        let mut body = Signer::new(1).say_body("a", nonce, "hi");
        body["nonce"] = json!(nonce);
        body["from"] = json!("Not A Name");
        assert_has(
            &server.post("/r/a?format=json", &body).ok().json()["posted"],
            json!({"from": DID, "nonce": nonce}),
        );
    }
}

#[test]
fn a_malformed_did_sig_or_nonce_is_a_400() {
    let server = Server::start(&[]);
    let post = |field: &str, value| {
        let mut body =
            json!({"did": DID, "sig": SIG, "nonce": "1", "text": "hello bob", "from": "a"});
        body[field] = value;
        let reply = server.post("/r/lobby", &body);
        assert!(
            reply.status == 400 && reply.text().contains(field),
            "{body}: {reply:?}"
        );
    };
    let x25519 = did_of([0xec, 0x01], [9; 32]);
    for did in [
        &DID[..55],
        &format!("{DID}1"),
        &DID.replace('3', "0"),
        &DID.replace("key", "KEY"),
        &DID[8..],
        &x25519,
    ] {
        post("did", json!(did));
    }
    // The last character has four spare bits, so `B` would decode to the same bytes as `A`.
    for sig in [
        "",
        &SIG[..85],
        &format!("{SIG}=="),
        &format!("{}B", &SIG[..85]),
        &format!("+{}", &SIG[1..]),
    ] {
        post("sig", json!(sig));
    }
    for nonce in [
        "",
        "-1",
        "+1",
        "1.0",
        "1e3",
        "0x1",
        "١",
        &"1".repeat(20),
        &format!("{:020}", 1),
    ] {
        post("nonce", json!(nonce));
    }
    for nonce in [
        json!(-1),
        json!(1.5),
        json!(true),
        json!(null),
        json!(10_000_000_000_000_000_000_u64),
    ] {
        post("nonce", nonce);
    }
    post("sig", json!(null));
    assert!(server.export("lobby").is_empty());
}

#[test]
fn a_signature_covers_the_room_the_nonce_as_typed_and_the_swept_text() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let send = |signed: &str| {
        server.get(&format!(
            "/r/a/say-signed/{DID}/{}/07/%20x%0Ay|z",
            key.sign(signed)
        ))
    };
    for wrong in ["b|07|x y|z", "a|7|x y|z", "a|07| x\ny|z", "a|07|x y"] {
        assert_eq!(
            send(wrong).refused("403 ").text(),
            format!(
                "403 signature does not verify for {DID}.\n\
                 it must cover exactly this string, UTF-8, Ed25519, base64url:\na|07|x y|z\n"
            )
        );
    }
    send("a|07|x y|z").ok();
}

#[test]
fn a_small_order_key_never_verifies() {
    // With the identity as key and as R, and S zero, the verification equation holds for every message.
    let identity: [u8; 32] = std::array::from_fn(|index| u8::from(index == 0));
    let sig = URL_SAFE_NO_PAD.encode([identity, [0; 32]].concat());
    let server = Server::start(&[]);
    let did = did_of([0xed, 0x01], identity);
    server
        .get(&format!("/r/a/say-signed/{did}/{sig}/1/hi"))
        .refused("403 signature does not verify");
}

#[test]
fn a_nonce_must_rise_for_each_key_in_each_room() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let other = Signer::new(2);
    server.get(&key.say_path("a", 10, "first")).ok();
    for stale in [10, 9, 0] {
        let refusal = format!(
            "400 nonce {stale} is not greater than 10, the last one this key used in /r/a "
        );
        server
            .get(&key.say_path("a", stale, "second"))
            .refused(&refusal);
    }
    server
        .get(&key.say_path("a", "010", "second"))
        .refused("400 nonce ");
    server.get(&other.say_path("a", 1, "another key")).ok();
    server.get(&key.say_path("b", 1, "another room")).ok();

    server
        .get(&key.say_path("a", 99, "forged").replace("forged", "changed"))
        .refused("403 ");
    server
        .get(&key.say_path("a", 11, "a forgery spent nothing"))
        .ok();
}

#[test]
fn of_racing_copies_of_a_signed_write_one_is_stored() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    let replies = server.race(vec![
        Request::get(&Signer::new(1).say_path("a", 1, "once"));
        12
    ]);
    assert_eq!(accepted(&replies, "400 nonce 1 is not greater than 1, "), 1);
    assert_eq!(server.texts("a"), ["once"]);
}

#[test]
fn a_nonce_is_remembered_deep_in_the_ring_across_restarts_and_a_trim() {
    let mut server = Server::start(&[
        NO_FSYNC,
        ("CHAT_ROOM_RING_BYTES", "3000000"),
        ("CHAT_CACHE_BYTES", "65536"),
    ]);
    let key = Signer::new(1);
    server.get(&key.say_path("a", 1, "will be trimmed")).ok();
    server.fill("a", 110, 16_000);
    let write = key.say_path("a", 2, "stays in the newer half");
    server.get(&write).ok();
    server.fill("a", 85, 15_000);
    eventually("the ring is trimmed", || {
        server.json("/r/a?limit=1")["oldest_seq"] != 1
    });

    server.check_across_restarts(|server| {
        server
            .get(&write)
            .refused("400 nonce 2 is not greater than 2, ");
    });
}

#[test]
fn the_checks_of_a_write_run_in_the_stated_order() {
    let server = Server::start(&[("CHAT_MAX_ROOMS", "1"), ("CHAT_RATE_ROOMS_PER_DAY", "1")]);
    let owner = Signer::new(1);
    let stranger = Signer::new(2);
    server
        .get(&stranger.say_path("a", 5, "takes the one slot and the one token"))
        .ok();
    server.get(&owner.claim_path("d-a", 1)).ok();
    for (target, refusal) in [
        (
            format!("/r/d-a/say-signed/{DID}/{SIG}/1/%20"),
            "400 empty text: ",
        ),
        (
            format!("/r/d-a/say-signed/{DID}/{SIG}/1/hi?id=!"),
            "400 bad id: ",
        ),
        (
            format!("/r/events/say-signed/{DID}/{SIG}/1/hi"),
            "403 signature does not verify",
        ),
        (
            stranger.say_path("a", 1, "hi").replace("/hi", "/ho"),
            "403 signature does not verify",
        ),
        ("/r/mb-a/say/a/%20".into(), "400 empty text: "),
        ("/r/mb-a/say/a/hi".into(), "403 "),
        (stranger.say_path("d-a", 1, "hi"), "403 "),
        (owner.say_path("d-a", 1, "hi"), "400 room limit reached "),
    ] {
        server.get(&target).refused(refusal);
    }
}

#[test]
fn an_integer_nonce_past_64_bits_is_told_its_limit() {
    let server = Server::start(&[]);
    let post = |nonce: &str| {
        let body = format!(r#"{{"did":"{DID}","sig":"{SIG}","text":"hello bob","nonce":{nonce}}}"#);
        server
            .send(&Request::new("POST", "/r/a").body(body))
            .refused("400 ")
            .text()
            .to_owned()
    };
    assert_eq!(
        post(&"9".repeat(25)),
        post(&format!("\"{}\"", "9".repeat(25)))
    );
}
