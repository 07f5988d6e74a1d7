//! Notes under a `did:key`, which only that key can write.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Signer, encode};

const MINUTE: i64 = 60_000;

fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The path that writes `value` to the key's note `plan`. `options` is `<if_rev>|<ttl>`.
fn set(key: &Signer, nonce: i64, options: &str, value: &str) -> String {
    let did = &key.did;
    let sig = key.sign(&format!("!set|plan|{nonce}|{options}|{value}"));
    format!(
        "/kv/{did}/plan/set-signed/{did}/{sig}/{nonce}/{}",
        encode(value)
    )
}

fn delete(key: &Signer, nonce: i64, if_rev: &str) -> String {
    let did = &key.did;
    let sig = key.sign(&format!("!delete|plan|{nonce}|{if_rev}"));
    format!("/kv/{did}/plan/delete-signed/{did}/{sig}/{nonce}")
}

#[test]
fn anyone_reads_lists_and_waits_and_only_the_key_writes() {
    let server = Server::start(&[ENDLESS_WAITS]);
    let owner = Signer::new(1);
    let stranger = Signer::new(2);
    let did = &owner.did;
    let note = format!("{did}/plan");
    let mut waiter = server.hold(&Request::get(&format!("/kv/{note}?rev=0&wait=600")));
    let written = server.get(&set(&owner, now(), "|", "mine")).ok();
    assert!(
        written.text().starts_with(&format!("ok {note} 4B ")),
        "{written:?}"
    );
    assert_eq!(waiter.reply().line("| "), Some("| mine"));

    for target in ["set/theirs", "set/theirs?if=mine", "delete"] {
        server
            .get(&format!("/kv/{note}/{target}"))
            .refused("403 signature required:");
    }
    for theirs in [
        set(&stranger, now() + 1, "|", "theirs"),
        delete(&stranger, now() + 1, ""),
    ] {
        server
            .get(&theirs.replacen(&stranger.did, did, 1))
            .refused("403 not allowed:");
    }
    assert_eq!(server.note(&note).unwrap(), "mine");
    assert_eq!(
        server
            .get(&format!("/kv/{}", did.replace(':', "%3A")))
            .text(),
        format!("/kv/{note}\n")
    );
    server
        .get(&format!("/kv/{}/plan", &did[..55]))
        .refused("400 bad name");
}

#[test]
fn the_signature_covers_the_condition_the_ttl_and_the_stored_value() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let nonce = now();
    let path = set(&key, nonce, "0|060", "a\nb\n");

    for (query, covered) in [
        ("", "||a b"),
        ("lines=1", "||a\nb\n"),
        ("if_rev=0&lines=1", "0||a\nb\n"),
        ("ttl=060&lines=1", "|060|a\nb\n"),
        ("if_rev=0&ttl=60&lines=1", "0|60|a\nb\n"),
        ("if_rev=0&ttl=060", "0|060|a b"),
    ] {
        let refused = server.get(&format!("{path}?{query}"));
        let text = refused.text();
        assert!(text.starts_with("403 signature does not verify"), "{text}");
        assert!(
            text.ends_with(&format!("\n!set|plan|{nonce}|{covered}\n")),
            "{text}"
        );
    }
    for name in ["if", "if_absent"] {
        server
            .get(&format!("{}?{name}=1", set(&key, nonce, "|", "v")))
            .refused(&format!("400 bad {name}:"));
    }
    server.get(&format!("{path}?if_rev=0&ttl=060&lines=1")).ok();

    let rev = server.rev(&format!("{}/plan", key.did));
    let path = delete(&key, nonce + 1, &rev.to_string());
    server.get(&path).refused("403 signature does not verify");
    let deleted = server.get(&format!("{path}?if_rev={rev}")).ok();
    assert_eq!(
        deleted.lines(),
        [&format!("ok {}/plan deleted", key.did), "# rev 0"]
    );
}

#[test]
fn a_request_that_loses_its_if_rev_cannot_be_sent_again_when_it_would_win() {
    let mut server = Server::start(&[]);
    let key = Signer::new(1);
    let note = format!("{}/plan", key.did);
    let nonce = now();
    server.get(&set(&key, nonce, "|", "first")).ok();
    let rev = server.rev(&note);

    let lost_set = set(&key, nonce + 10, "0|", "late") + "?if_rev=0";
    server.get(&lost_set).refused("409");
    server.kill();
    server.restart(&[]);
    assert_eq!(server.rev(&note), rev);
    assert_eq!(server.note(&note).unwrap(), "first");
    server.get(&lost_set).refused("403 nonce");
    server
        .get(&delete(&key, nonce + 5, ""))
        .refused("403 nonce");

    let lost_delete = delete(&key, nonce + 20, "7") + "?if_rev=7";
    server.get(&lost_delete).refused("409");
    server.get(&lost_delete).refused("403 nonce");

    server.get(&delete(&key, nonce + 30, "")).ok();
    let lost_on_absent = set(&key, nonce + 40, "7|", "late") + "?if_rev=7";
    server.get(&lost_on_absent).refused("409");
    server.get(&lost_on_absent).refused("403 nonce");
}

#[test]
fn a_post_signs_the_same_strings() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let did = &key.did;
    let nonce = now();
    let sig = key.sign(&format!("!set|plan|{nonce}|0|60|v"));
    let body =
        json!({"did": did, "sig": sig, "nonce": nonce, "value": "v", "if_rev": 0, "ttl": 60});
    server.post(&format!("/kv/{did}/plan"), &body).ok();
    let sig = key.sign(&format!("!delete|plan|{}|", nonce + 1));
    let body = json!({"did": did, "sig": sig, "nonce": nonce + 1});
    server
        .post("/kv/open/plan/delete", &body)
        .refused("400 signed note writes");
    server.post(&format!("/kv/{did}/plan/delete"), &body).ok();
    assert_eq!(server.note(&format!("{did}/plan")), None);
}

#[test]
fn the_nonce_is_near_the_servers_clock_which_the_refusal_gives() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    for nonce in [
        1,
        now() / 1000,
        now() - 11 * MINUTE,
        now() + 11 * MINUTE,
        i64::MAX,
    ] {
        let refused = server
            .get(&set(&key, nonce, "|", "v"))
            .refused("403 nonce ");
        let numbers = refused.text().split(|c: char| !c.is_ascii_digit());
        let mut numbers = numbers.filter_map(|digits| digits.parse::<i64>().ok());
        assert!(
            numbers.any(|clock| (clock - now()).abs() < MINUTE),
            "{refused:?}"
        );
    }
    for nonce in [now() - 9 * MINUTE, now() + 9 * MINUTE] {
        server.get(&set(&key, nonce, "|", "v")).ok();
    }
}

#[test]
fn a_used_nonce_outlives_its_note_and_the_process() {
    let mut server = Server::start(&[]);
    let key = Signer::new(1);
    let nonce = now();
    let write = set(&key, nonce, "|", "v");
    let deletion = delete(&key, nonce + 1, "");
    assert_eq!(
        accepted(&server.race(vec![Request::get(&write); 4]), "403 nonce "),
        1
    );
    server.get(&deletion).ok();
    server.check_across_restarts(|server| {
        server.get(&write).refused("403 nonce ");
        server.get(&deletion).refused("403 nonce ");
        assert_eq!(server.note(&format!("{}/plan", key.did)), None);
    });
    server.get(&set(&key, nonce + 2, "|", "again")).ok();
}

#[test]
fn a_namespace_that_is_a_cut_did_is_told_so() {
    let server = Server::start(&[]);
    server
        .get("/kv/did:key:z6Mkon3Nec/plan")
        .refused("400 bad name for the namespace: it starts like a DID");
}
