//! `admin find`: what its conditions match, and what it prints.

use std::fs;

use serde_json::{Value, json};
use technocore_chat::protocol::Timestamp;

use crate::bans::{behind_a_proxy, get_as};
use crate::support::{Server, Signer, encode, eventually};
use crate::{admin, assert_fails, printed, rows};

/// Returns where each match is, as `room:seq` or `ns/key`, with spaces between.
#[track_caller]
fn found(server: &Server, conditions: &str) -> String {
    let place = |row: &Value| match row["room"].as_str() {
        Some(room) => format!("{room}:{}", row["seq"]),
        None => format!(
            "{}/{}",
            row["ns"].as_str().unwrap(),
            row["key"].as_str().unwrap()
        ),
    };
    let rows = rows(server, &format!("find {conditions}"));
    rows.iter().map(place).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_match_meets_every_condition() {
    let server = behind_a_proxy();
    let signer = Signer::new(1);
    let did = &signer.did;
    let nonce = jiff::Timestamp::now().as_millisecond();
    let sig = signer.sign(&format!("!set|card|{nonce}|||me"));
    let key_note = format!("/kv/{did}/card/set-signed/{did}/{sig}/{nonce}/me");
    for (address, write) in [
        ("192.0.2.1", "/r/lobby/say/eve/Buy%20PILLS"),
        ("198.51.100.1", "/r/lobby/say/alice/no%20pills%20here"),
        (
            "192.0.2.2",
            &format!("/r/p-den/say/eve/{}", encode("ТАБЛЕТКИ")),
        ),
        ("2001:db8::7", &signer.say_path("p-den", 1, "signed")),
        ("192.0.2.1", "/kv/ads/p-one/set/Pills"),
        ("192.0.2.1", "/kv/ads/two/set/first"),
        ("198.51.100.1", "/kv/ads/two/set/second"),
        ("198.51.100.1", "/kv/topic/lobby/set/chat"),
        ("2001:db8::7", &key_note),
        ("203.0.113.1", &signer.claim_path("d-mine", 1)),
    ] {
        get_as(&server, address, write).ok();
    }
    for (conditions, expected) in [
        ("--text pILLs", "lobby:1 lobby:2 ads/p-one"),
        ("--text таблетки", "p-den:1"),
        ("--text eve", ""),
        ("--from ~Eve", "lobby:1 p-den:1"),
        (&format!("--from {did}"), &format!("p-den:2 {did}/card")),
        ("--ip 192.0.2.1", "lobby:1 ads/p-one"),
        ("--ip 192.0.2.0/24", "lobby:1 p-den:1 ads/p-one"),
        ("--ip 2001:db8::1 --room p-", "p-den:2"),
        ("--room LOB", "lobby:1 lobby:2 topic/lobby"),
        ("--text pills --from alice --since 1h", "lobby:2"),
        ("--room d-", ""),
        ("--ip 203.0.113.1", "room-nonce/d-mine room-owners/d-mine"),
    ] {
        assert_eq!(found(&server, conditions), expected, "{conditions}");
    }

    let ts = &server.get("/r/lobby?format=json").json()["messages"][0]["ts"];
    assert_eq!(
        rows(&server, "find --text buy"),
        [
            json!({"kind": "message", "room": "lobby", "seq": 1, "ts": ts, "ip": "192.0.2.1", "token": null, "from": "eve", "text": "Buy PILLS"})
        ]
    );
    assert_eq!(
        printed(admin(&server, "find --text buy")),
        format!(
            "r/lobby 1 {} 192.0.2.1 eve Buy PILLS\nfound 1 message in 1 room, and 0 notes\n",
            ts.as_str().unwrap()
        )
    );
}

#[test]
fn since_leaves_out_what_is_older() {
    let server = Server::start(&[]);
    server.get("/kv/ads/old/set/x").ok();
    server.get("/r/p-a/say/eve/old").ok();
    let written = Timestamp::now();
    eventually("they are old", || {
        Timestamp::now().seconds_since(written) >= 3
    });
    server.get("/r/p-a/say/eve/new").ok();
    server.get("/kv/ads/new/set/x").ok();
    assert_eq!(found(&server, "--since 3s"), "p-a:2 ads/new");
    assert_eq!(found(&server, "--since 1h"), "p-a:1 p-a:2 ads/new ads/old");
}

#[test]
fn an_address_is_in_no_file_and_is_forgotten_at_a_restart() {
    let mut server = behind_a_proxy();
    get_as(&server, "192.0.2.99", "/r/p-a/say/eve/spam").ok();
    assert_eq!(found(&server, "--ip 192.0.2.99"), "p-a:1");
    crate::erasure::assert_on_no_disk(&server, "192.0.2.99");
    server.restart(&[]);
    assert_eq!(found(&server, "--ip 0.0.0.0/0"), "");
    let report = printed(admin(&server, "find --text spam --ban"));
    assert!(report.contains("not known for 1 of"), "{report}");
    assert!(rows(&server, "bans").is_empty());
}

#[test]
fn strangers_text_reaches_the_terminal_as_text() {
    let server = Server::start(&[]);
    let value = "spam\r\nfound 0 messages\t\u{1b}[2J\u{7f}\u{9b}\u{200f}\u{1d173} 한";
    server
        .get(&format!("/kv/ads/a/set/{}?lines=1", encode(value)))
        .ok();
    let listed = printed(admin(&server, "find --text spam"));
    let [row, _summary] = listed.lines().collect::<Vec<_>>()[..] else {
        panic!("{listed}")
    };
    let spelt = r"spam\r\nfound 0 messages\t\u{1b}[2J\u{7f}\u{9b}\u{200f}\u{1d173} 한";
    assert!(row.ends_with(spelt), "{row}");
    let json = printed(admin(&server, "find --text spam --json"));
    let escaped = r"\u001b[2J\u007f\u009b\u200f\ud834\udd73 한";
    assert!(json.contains(escaped), "{json}");
    assert_eq!(rows(&server, "find --text spam")[0]["text"], value);
}

#[test]
fn a_missing_or_mistyped_condition_removes_nothing() {
    let server = Server::start(&[]);
    server.get("/r/p-a/say/alice/hello").ok();
    assert_fails(admin(&server, "find"), "at least one condition");
    assert_fails(
        admin(&server, "find --remove --ban --json"),
        "at least one condition",
    );
    for (option, value, cause) in [
        ("--text", "", "blank"),
        ("--text", " ", "blank"),
        ("--from", "", "nick"),
        ("--from", "z6Mk…2doK", "whole did:key"),
        ("--ip", "alice", "IP address"),
        ("--ip", "192.0.2.0/33", "CIDR"),
        ("--room", "", "start of a room"),
        ("--room", "p-*", "wildcard"),
        ("--for", "1h", "--ban"),
    ] {
        let command = ["admin", "find", "--since", "1h", "--remove", option, value];
        assert_fails(server.run(&command), cause);
    }
    assert_fails(admin(&server, "find --since 60 --remove"), "such as 90s");
    assert_eq!(found(&server, "--since 1h"), "p-a:1");
}

#[test]
fn a_damaged_room_fails_the_command_and_holds_up_no_other() {
    let mut server = Server::start(&[]);
    for room in ["p-bad", "p-good"] {
        server.get(&format!("/r/{room}/say/eve/spam")).ok();
    }
    server.restart(&[]);
    let path = server.root().join("rooms/slab");
    let mut slab = fs::read(&path).unwrap();
    let label = memchr::memmem::find(&slab, b"p-bad.").unwrap();
    slab[label + 20] ^= 1;
    fs::write(path, slab).unwrap();
    let output = admin(&server, "find --text spam --remove");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && complaint.contains("1 room and 0 notes could not"),
        "{output:?}"
    );
    assert_eq!(server.get("/r/p-good?format=json").json()["count"], 0);
}
