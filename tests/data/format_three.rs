//! How formats/3 was made, and what it must serve: format 2's sample, with all that format 3 added.

use serde_json::json;
use sha2::{Digest, Sha256};
use technocore_chat::protocol::{Name, Note};
use technocore_chat::storage::journal::{Entry, RuleKind};
use technocore_chat::storage::stand_in::bare_note;

use crate::folder::{Chat, Folder};
use crate::format_two;
use crate::sample::{CommitIn, PARTS, extended_sample};
use crate::support::{Server, eventually};
use crate::writer::{AT, Writer, note_id};

pub fn sample() -> Folder {
    extended_sample(CommitIn::Database, |writer, part| {
        format_two::extend(writer, part);
        add_authors(writer, part);
        add_tokens(writer, part);
    })
}

/// Checks every fact of this sample. It writes, so it can be asked once.
pub fn assert_serves_sample(server: &Server) {
    format_two::assert_serves_sample_and(server, 2 * PARTS.len(), PARTS.len());
    for part in PARTS {
        assert_serves_authors(server, part);
        assert_keeps_tokens(server, part);
    }
}

fn add_authors(writer: &mut Writer, part: &str) {
    let id = note_id(&format!("{part}-board/plan"));
    let note = Note {
        by: Some("contractor"),
        ..bare_note(&id, "ship it", AT)
    };
    let replaced_bytes = None;
    writer.add(&Entry::SetNote {
        id,
        note,
        replaced_bytes,
    });
    let room = format!("{part}-approvals");
    writer
        .say(&room, "dropped")
        .say_by("contractor", &room, "approved");
    let room = Name::constant(&room);
    writer.add(&Entry::DropBefore { room, seq: 2 }).commit();
}

fn assert_serves_authors(server: &Server, part: &str) {
    let note = server.get(&format!("/kv/{part}-board/plan?rev=0&format=json"));
    assert_eq!(note.ok().json()["by"], "contractor");
    let room = format!("{part}-approvals");
    eventually("the first message is dropped", || {
        server.messages(&room) == ["2 approved"]
    });
    let page = server.get(&format!("/r/{room}")).ok();
    assert_eq!(page.line("# by: "), Some("# by: [2] contractor"));
}

fn add_tokens(writer: &mut Writer, part: &str) {
    let scope = json!({"read": ["lobby"], "write": [format!("{part}-b*")]});
    for (kind, mut terms) in [
        ("scoped", json!({"scope": scope, "expires_at": AT})),
        ("expired", json!({"expires_at": 1})),
        ("suspended", json!({"suspended": true})),
    ] {
        let subject = &format!("{part}-{kind}");
        terms["sha256"] = hex::encode(Sha256::digest(format!("tct_{subject}"))).into();
        writer.add(&Entry::SetRule {
            kind: RuleKind::Token,
            subject,
            terms: Some(&terms.to_string()),
        });
    }
    writer.commit();
}

fn assert_keeps_tokens(server: &Server, part: &str) {
    let get = |kind: &str, path: &str| server.get(&format!("/t/tct_{part}-{kind}{path}"));
    get("scoped", "/r/lobby").ok();
    get("scoped", &format!("/kv/{part}-board/other/set/v")).ok();
    get("scoped", "/r/lobby/say/alice/hello").refused("403 out of scope");
    get("scoped", "/r/quiet").refused("403 out of scope");
    let rights = get("scoped", "/whoami?format=json").ok().json();
    assert_eq!(rights["expires"], AT.to_text());
    get("expired", "/r/lobby").refused("401 unauthorized: the token has expired");
    get("suspended", "/r/lobby").refused("401 unauthorized: the token is suspended");
}
