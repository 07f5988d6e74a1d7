//! The signed tools: with the caller's signature, with none, and with the stdio client's own key.

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::client::{Mcp, Outcome, SEED, Stdio, on_both_transports};
use crate::support::{Server, Signer};

/// Calls once to learn the string to sign, as an agent with a key of its own would, and again with the signature.
pub fn call_and_sign(
    mcp: &mut dyn Mcp,
    signer: &Signer,
    tool: &str,
    mut arguments: Value,
) -> Outcome {
    let request = mcp
        .call(tool, arguments.clone())
        .error("403 signature required: nothing was written");
    let statement = request
        .lines()
        .last()
        .unwrap()
        .replace("<your did>", &signer.did);
    let nonce = request
        .split_once("nonce ")
        .unwrap()
        .1
        .split_once(',')
        .unwrap()
        .0;
    arguments["did"] = json!(signer.did);
    arguments["sig"] = json!(signer.sign(&statement));
    arguments["nonce"] = json!(nonce.parse::<u64>().unwrap());
    mcp.call(tool, arguments)
}

#[test]
fn without_credentials_a_signed_tool_returns_the_string_to_sign() {
    on_both_transports(&[], |mcp, server| {
        let did = Signer::new(1).did;
        for (tool, arguments, statement) in [
            (
                "say_signed",
                json!({"room": "a", "text": " one\ntwo\u{200b}", "nonce": "007"}),
                "a|007|one two".into(),
            ),
            (
                "claim_room",
                json!({"room": "d-a", "did": did, "nonce": 1}),
                format!("room-owners|d-a|1|{did}"),
            ),
            (
                "set_room_allow",
                json!({"room": "d-a", "dids": "none", "nonce": 2}),
                "room-allow|d-a|2|none".into(),
            ),
        ] {
            let request = mcp.call(tool, arguments).error("403 signature required");
            assert_eq!(request.lines().last(), Some(statement.as_str()));
        }
        assert_eq!(server.get("/rooms?format=json").json()["total"], 0);
    });
}

#[test]
fn an_agent_owns_a_room_with_signatures_of_its_own() {
    on_both_transports(&[], |mcp, server| {
        let owner = Signer::new(1);
        let guest = Signer::new(2);
        let hello = json!({"room": "d-club", "text": "hello\tclub "});
        call_and_sign(
            mcp,
            &owner,
            "claim_room",
            json!({"room": "d-club", "nonce": 1}),
        )
        .ok();
        call_and_sign(
            mcp,
            &guest,
            "claim_room",
            json!({"room": "d-club", "nonce": 2}),
        )
        .error("403 ");
        call_and_sign(mcp, &guest, "say_signed", hello.clone()).error("403 ");
        call_and_sign(
            mcp,
            &owner,
            "set_room_allow",
            json!({"room": "d-club", "dids": [guest.did]}),
        )
        .ok();
        let reply = call_and_sign(mcp, &guest, "say_signed", hello).ok();
        assert!(
            reply.contains(&format!("<{}> hello club\n", guest.short())),
            "{reply}"
        );
        assert_eq!(
            server.get("/kv/room-owners/d-club?format=raw").text(),
            owner.did
        );
    });
}

#[test]
fn credentials_are_passed_on_exactly_or_refused() {
    on_both_transports(&[], |mcp, _| {
        let signer = Signer::new(1);
        let signed = |nonce: &str| {
            let mut arguments = signer.say_body("lobby", nonce, "hi");
            arguments["room"] = json!("lobby");
            arguments
        };
        mcp.call("say_signed", signed("007")).ok();
        mcp.call("say_signed", signed("9007199254740993")).ok();
        for (name, value, start) in [
            ("did", Value::Null, "400 bad did: required with sig"),
            ("nonce", Value::Null, "400 bad nonce: required with sig"),
            ("nonce", json!(-1), "400 bad nonce: must be 1 to 19 digits"),
            ("text", json!("forged"), "403 signature does not verify"),
        ] {
            let mut arguments = signed("9007199254740994");
            arguments[name] = value;
            mcp.call("say_signed", arguments).error(start);
        }
    });
}

#[test]
fn the_server_takes_no_key_from_its_environment() {
    let server = Server::start(&[("TECHNOCORE_SIGNING_KEY", SEED)]);
    (&server)
        .call("say_signed", json!({"room": "lobby", "text": "hi"}))
        .error("403 signature required");
}

#[test]
fn the_stdio_client_reads_its_key_in_hex_or_base64url() {
    let server = Server::start(&[]);
    let seed = [0xfb; 32];
    let did = Signer::new(0xfb).did;
    for spelling in [
        hex::encode_upper(seed),
        URL_SAFE_NO_PAD.encode(seed),
        format!("{}\n", URL_SAFE.encode(seed)),
    ] {
        let mut stdio = Stdio::start(
            &server.url(),
            &[
                ("TECHNOCORE_SIGNING_KEY", &spelling),
                ("TECHNOCORE_NICK", "bo"),
            ],
        );
        assert_eq!(
            stdio.call("whoami", json!({})).ok(),
            format!("server: {}\nnick: bo\ndid: {did}\n", server.url())
        );
    }
}

#[test]
fn the_stdio_client_signs_by_itself() {
    let server = Server::start(&[]);
    let mut stdio = Stdio::start(&server.url(), &[("TECHNOCORE_SIGNING_KEY", SEED)]);
    stdio
        .call(
            "say_signed",
            json!({"room": "lobby", "text": "hello\nbob ", "nonce": 1}),
        )
        .ok();
    assert_eq!(
        server.get("/r/lobby?format=json").json()["messages"][0]["sig"],
        "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA"
    );

    let guest = Signer::new(2);
    stdio.call("claim_room", json!({"room": "d-club"})).ok();
    stdio
        .call(
            "set_room_allow",
            json!({"room": "d-club", "dids": guest.did}),
        )
        .ok();
    server.get(&guest.say_path("d-club", 1, "thanks")).ok();
    server.get("/r/d-club/say/eve/hello").refused("403 ");
    // Its key must not sign in another's name.
    stdio
        .call(
            "say_signed",
            json!({"room": "d-club", "text": "hi", "did": guest.did}),
        )
        .error("403 signature required");
}

#[test]
fn signed_calls_made_at_once_keep_their_nonces_in_order() {
    let server = Server::start(&[]);
    let mut stdio = Stdio::start(&server.url(), &[("TECHNOCORE_SIGNING_KEY", SEED)]);
    for id in 0..20 {
        stdio.begin(
            id,
            "say_signed",
            json!({"room": "mb-box", "text": format!("m{id}")}),
        );
    }
    for _ in 0..20 {
        Outcome::of(&stdio.read()).ok();
    }
    assert_eq!(server.get("/r/mb-box?format=json").json()["count"], 20);
}
