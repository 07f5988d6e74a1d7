//! How formats/2 was made, and what it must serve: the sample, with all that format 2 added.
//!
//! Each addition is there twice, once saved and once only in a journal, and its names say which.

use serde_json::json;
use technocore_chat::protocol::{Name, Note, Timestamp};
use technocore_chat::storage::journal::{Deletion, Entry, Removal, RuleKind};

use crate::folder::{Chat, Outcome, assert_says};
use crate::sample::{ALICE, PARTS, assert_serves_contents};
use crate::support::{Server, Signer, eventually};
use crate::writer::{AT, Writer, note_id};

const CODE: &str = "fn main() {\r\n\tprintln!(\"héllo\");\n}\n";
/// This is above the rev that the clock or any note of the plain sample gives.
const REV: u64 = 5_000_000_000_000;
/// A key note's nonce is a time in milliseconds. The first is `AT`, and the second is long past.
const NONCE: u64 = 4_102_444_800_000;
const OLD_NONCE: u64 = 1_000_000;

pub fn extend(writer: &mut Writer, part: &str) {
    add_notes(writer, part);
    add_rooms(writer, part);
    add_rules(writer, part);
}

/// Checks every fact of this sample. It writes, so it can be asked once.
pub fn assert_serves_sample(server: &Server) {
    assert_serves_sample_and(server, 0, 0);
}

/// The same, for a directory that holds this many more messages and notes.
pub fn assert_serves_sample_and(server: &Server, messages: usize, notes: usize) {
    assert_eq!(server.stats()["counters"]["messages"], 25 + messages);
    eventually("the lapsed leases are reaped", || {
        server.stats()["notes"]["total"] == 13 + notes
    });
    assert_serves_contents(server);
    for part in PARTS {
        assert_serves_notes(server, part);
        assert_serves_rooms(server, part);
        assert_keeps_rules(server, part);
    }
}

fn add_notes(writer: &mut Writer, part: &str) {
    let did = Signer::new(ALICE).did;
    let lease_end = Timestamp(AT.0 + 60_000_000);
    for (path, value, expires_at, nonce) in [
        (format!("{part}/code"), CODE, None, None),
        (format!("{part}/lease"), "held", Some(lease_end), None),
        (format!("{part}/lapsed"), "held", Some(Timestamp(1)), None),
        (format!("{did}/{part}"), "mine", None, Some(NONCE)),
    ] {
        writer.add(&Entry::SetNote {
            id: note_id(&path),
            note: Note {
                value,
                rev: REV,
                written_at: AT,
                expires_at,
                nonce,
                by: None,
            },
            replaced_bytes: None,
        });
    }
    for (key, reason) in [
        ("deleted", Deletion::Requested),
        ("erased", Deletion::Erased),
    ] {
        let path = format!("{part}/{key}");
        writer.set(&path, "x", None).add(&Entry::DeleteNote {
            id: note_id(&path),
            at: AT,
            bytes: 1,
            reason,
        });
    }
    for (key, nonce) in [("spent", NONCE), ("forgotten", OLD_NONCE)] {
        let id = note_id(&format!("{did}/{part}-{key}"));
        writer.add(&Entry::SpendNonce { id, nonce, at: AT });
        if nonce == OLD_NONCE {
            writer.add(&Entry::ForgetNonce { id, nonce });
        }
    }
    writer.commit();
}

fn assert_serves_notes(server: &Server, part: &str) {
    assert_eq!(server.note(&format!("{part}/code")).unwrap(), CODE);
    assert_eq!(
        server.get(&format!("/kv/{part}")).ok().lines(),
        [format!("/kv/{part}/code"), format!("/kv/{part}/lease")]
    );
    for key in ["lapsed", "deleted", "erased"] {
        assert_eq!(server.note(&format!("{part}/{key}")), None);
    }

    let lease = format!("/kv/{part}/lease");
    let view = server.get(&format!("{lease}?rev=0&format=json")).ok();
    assert_eq!(view.json()["rev"], REV);
    assert!(view.json()["expires_in_seconds"].is_u64(), "{view:?}");
    let renewed = server.get(&format!("{lease}/set/held?if_rev={REV}&format=json"));
    assert!(renewed.ok().json()["rev"].as_u64() > Some(REV));

    let alice = Signer::new(ALICE);
    let did = &alice.did;
    assert_eq!(server.note(&format!("{did}/{part}")).unwrap(), "mine");
    let now = Timestamp::now().0 / 1000;
    for (suffix, status) in [("", 403), ("-spent", 403), ("-forgotten", 200)] {
        let key = format!("{part}{suffix}");
        let sig = alice.sign(&format!("!delete|{key}|{now}|"));
        let reply = server.get(&format!("/kv/{did}/{key}/delete-signed/{did}/{sig}/{now}"));
        assert_eq!(reply.status, status, "{reply:?}");
        assert_eq!(reply.text().contains(&NONCE.to_string()), status == 403);
    }
}

fn add_rooms(writer: &mut Writer, part: &str) {
    let flooded = format!("{part}-flooded");
    for text in ["before", "spam", "after"] {
        writer.say(&flooded, text);
    }
    writer.add(&Entry::RemoveMessages {
        room: Name::constant(&flooded),
        seqs: vec![2],
    });
    let purged = format!("{part}-purged");
    writer.say(&purged, "spam").remove(&purged, Removal::Purged);
    let forgotten = format!("{part}-forgotten");
    writer.say(&forgotten, "once");
    writer.remove(&forgotten, Removal::Idle).commit();
    let room = Name::constant(&forgotten);
    writer.add(&Entry::ForgetName { room }).commit();
}

fn assert_serves_rooms(server: &Server, part: &str) {
    eventually("the spam is removed", || {
        server.messages(&format!("{part}-flooded")) == ["1 before", "3 after"]
    });
    assert_eq!(server.next(&format!("{part}-purged")), (2, 2));
    assert_eq!(server.next(&format!("{part}-forgotten")), (1, 1));
}

/// Returns a part's banned key and network, and the SHA-256 of its token, which is `tct_<part>`.
fn subjects(part: &str) -> (u8, &'static str, &'static str) {
    if part == PARTS[0] {
        (
            11,
            "192.0.2.0/24",
            "d26bf049bc90351a2b2584fe5fc7080d2432f785e944750226bed31e49fb1ccb",
        )
    } else {
        (
            12,
            "2001:db8::/32",
            "a81e140632a87c8ffd7f096da696a6f0eebb2fd7c712d3de852cc0a3977cb592",
        )
    }
}

fn add_rules(writer: &mut Writer, part: &str) {
    let (seed, network, sha256) = subjects(part);
    let token =
        json!({"sha256": sha256, "reads": 4321, "writes": null, "rooms": null, "waiters": 7});
    for (kind, subject, terms) in [
        (RuleKind::Ban, network, Some(json!({"until": AT}))),
        (
            RuleKind::Ban,
            &Signer::new(seed).did,
            Some(json!({"until": null})),
        ),
        (RuleKind::Token, part, Some(token)),
        (RuleKind::Pin, &format!("r/{part}-flooded"), Some(json!({}))),
        (RuleKind::Pin, &format!("kv/{part}"), Some(json!({}))),
        (
            RuleKind::Freeze,
            &format!("r/{part}-flooded"),
            Some(json!({})),
        ),
        (
            RuleKind::Freeze,
            &format!("kv/{part}/code"),
            Some(json!({})),
        ),
        (RuleKind::Freeze, "new-rooms", Some(json!({}))),
        (RuleKind::Freeze, "new-rooms", None),
    ] {
        let terms = terms.map(|terms| terms.to_string());
        writer.add(&Entry::SetRule {
            kind,
            subject,
            terms: terms.as_deref(),
        });
    }
    writer.commit();
}

pub fn assert_keeps_rules(server: &Server, part: &str) {
    let (seed, network, _) = subjects(part);
    let listed = |command: &[&str]| server.run(&[&["admin"], command].concat()).succeeded();
    assert_says(&listed(&["bans"]), &[&format!("{network} until 2100")]);
    server
        .get(&Signer::new(seed).say_path("lobby", 1, "banned"))
        .refused("403");

    server.get(&format!("/t/tct_{part}/r/lobby")).ok();
    // Such a token has no scope and no expiry.
    let rights = server
        .get(&format!("/t/tct_{part}/whoami?format=json"))
        .ok()
        .json();
    assert_eq!(
        (&rights["write"], &rights["expires"]),
        (&json!(["*"]), &json!(null))
    );
    server
        .get(&format!("/t/tct_{part}/kv/any/{part}/delete"))
        .ok();
    server.get("/t/tct_other/r/lobby").refused("401");
    let tokens = listed(&["token", "list"]);
    let token = tokens.lines().find(|line| line.contains(part));
    assert_says(token.unwrap(), &["4321"]);

    let pins = [format!("r/{part}-flooded\n"), format!("kv/{part}\n")];
    assert_says(&listed(&["pins"]), &[&pins[0], &pins[1]]);
    for write in [
        format!("/r/{part}-flooded/say/alice/more"),
        format!("/kv/{part}/code/set/other"),
    ] {
        server.get(&write).refused("403 frozen");
    }
}
