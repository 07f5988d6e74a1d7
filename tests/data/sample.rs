//! A small data directory with something of every kind, as a crash leaves it: some checkpointed, the rest in journals.
//!
//! It is written through the storage code and not by a server, whose checkpoints come when they like.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use technocore_chat::config::Settings;
use technocore_chat::protocol::{
    Author, Credentials, Name, Namespace, NoteId, Record, SweptText, Timestamp, WriteId,
};
use technocore_chat::storage::disk::{Contents, DataDirectory, Disk};
use technocore_chat::storage::journal::{self, Batch, Deletion, Entry, Journal, Message, Removal};
use technocore_chat::storage::recover;
use technocore_chat::storage::stand_in::bare_note;

use crate::folder::{Chat, Folder};
use crate::support::{Server, Signer, eventually};

pub const ALICE: u8 = 1;
pub const BOB: u8 = 2;
pub const STRANGER: u8 = 3;
/// The first core's journal. It starts with frames that are applied.
pub const JOURNAL: &str = "journal/1-0-0";
/// In the year 2100, so that nothing goes idle, expires or is forgotten while a copy is kept.
const AT: Timestamp = Timestamp(4_102_444_800_000_000);

/// Where the catalog's last commit lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommitIn {
    Database,
    Log,
    Both,
}

/// Where the directory that a release wrote in this format is kept. It holds the same data as `sample`.
pub fn kept(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/formats/{format}"))
}

/// The sample in format 1, and in the current format.
pub fn samples() -> [Folder; 2] {
    [Folder::copy_of(&kept(1)), sample()]
}

pub fn sample() -> Folder {
    sample_with(CommitIn::Database)
}

pub fn sample_with(commit: CommitIn) -> Folder {
    let folder = Folder::new();
    let alice = Signer::new(ALICE);
    let bob = Signer::new(BOB);
    let disk = Arc::new(DataDirectory::open(folder.root(), Contents::Any).unwrap());
    let settings = Settings::from_variables([("CHAT_CORES", "2")]).unwrap();
    let mut recovered = recover(disk.clone(), Arc::new(settings)).unwrap();
    let [mut first, mut second] = [0, 1].map(|core| Writer {
        journal: Journal::new(disk.clone(), recovered.journal_status.clone(), core, false),
        batch: Batch {
            number: 2,
            ..Batch::default()
        },
        heads: HashMap::new(),
    });

    first
        .say("lobby", "hello")
        .sign("lobby", &alice, 5, "signed hello")
        .say("lobby", "a secret")
        .commit();
    first
        .set("room-nonce/d-plans", "10", None)
        .set("room-owners/d-plans", &alice.did, None);
    first
        .set("room-allow/d-plans", &bob.did, None)
        .sign("d-plans", &alice, 1, "the plan")
        .commit();
    first
        .set("cfg/colour", "blue", None)
        .set("cfg/p-key", "an unlisted value", None)
        .set("cfg/temp", "x", None);
    first
        .say("doomed", "brief")
        .say("quiet", "undisturbed")
        .commit();
    second
        .message("e-chat", &nick(), "expired", Timestamp(0), None)
        .say("e-chat", "unexpired");
    second
        .say("gone", "one")
        .say("gone", "two")
        .remove("gone", Removal::Idle);
    second
        .set("room-nonce/d-old", "7", None)
        .delete("room-nonce/d-old", "7")
        .commit();
    let database_before = folder.read("catalog.db");
    recovered.checkpointer.checkpoint(AT).unwrap();
    if commit == CommitIn::Database {
        recovered.checkpointer.catalog().empty_log().unwrap();
    }

    first
        .message("lobby", &nick(), "sent once", AT, Some("retry-1"))
        .commit();
    first.add(&Entry::Redact {
        room: Name::constant("lobby"),
        seq: 3,
    });
    first
        .remove("doomed", Removal::Stillborn)
        .delete("cfg/temp", "x")
        .commit();
    first
        .set("room-nonce/d-new", "3", None)
        .set("room-owners/d-new", &bob.did, None);
    first
        .sign("fresh", &alice, 9, "first words")
        .say("lobby", "last words")
        .commit();
    first
        .set("cfg/colour", "green", Some("blue"))
        .sign("d-plans", &bob, 1, "agreed")
        .commit();
    second.say("other", "on another core").commit();

    drop(recovered);
    if commit == CommitIn::Log {
        folder.write("catalog.db", database_before);
    }
    disk.release_ballast();

    folder
}

/// Checks every fact of the sample. It writes, so it can be asked once.
pub fn assert_serves_sample(server: &Server) {
    let alice = Signer::new(ALICE);
    let bob = Signer::new(BOB);
    let stranger = Signer::new(STRANGER);
    let stats = server.stats();
    assert_eq!(
        (&stats["counters"]["messages"], &stats["notes"]["total"]),
        (&15.into(), &7.into()),
        "{stats}"
    );
    let lobby = [
        "1 hello",
        "2 signed hello",
        "3 [removed by the operator]",
        "4 sent once",
        "5 last words",
    ];
    eventually("the redaction is applied", || {
        server.messages("lobby") == lobby
    });
    assert_eq!(server.messages("d-plans"), ["1 the plan", "2 agreed"]);
    assert_eq!(server.messages("e-chat"), ["2 unexpired"]);
    assert_eq!(server.messages("fresh"), ["1 first words"]);
    assert_eq!(server.messages("other"), ["1 on another core"]);
    assert_eq!(server.messages("quiet"), ["1 undisturbed"]);
    let signed = &server.get("/r/lobby?format=json").ok().json()["messages"][1];
    assert_eq!(signed["sig"], alice.sign("lobby|5|signed hello"));

    assert_eq!(server.get("/kv/cfg").ok().lines(), ["/kv/cfg/colour"]);
    let notes = ["cfg/colour", "cfg/p-key", "cfg/temp"].map(|id| server.note(id));
    assert_eq!(
        notes,
        [Some("green".into()), Some("an unlisted value".into()), None]
    );

    assert!(
        server
            .get("/r/lobby/say/alice/sent%20once?id=retry-1")
            .ok()
            .text()
            .contains("# already stored: seq 4")
    );
    server
        .get(&alice.say_path("lobby", 5, "again"))
        .refused("400 nonce 5 is not greater than 5");
    server
        .get(&alice.say_path("fresh", 9, "again"))
        .refused("400 nonce 9 is not greater than 9");
    for room in ["d-plans", "d-new"] {
        server
            .get(&stranger.say_path(room, 1, "let me in"))
            .refused("403");
        server.get(&bob.say_path(room, 2, "allowed")).ok();
    }
    server
        .get(&alice.set_path("room-allow", "d-plans", 10, "none"))
        .refused("403 nonce 10 was already used");
    server
        .get(&stranger.claim_path("d-old", 7))
        .refused("403 nonce 7 was already used");
    assert_eq!(
        ["lobby", "gone", "doomed", "unknown"].map(|room| server.next(room)),
        [(6, 1), (3, 2), (2, 2), (1, 1)]
    );
}

fn nick() -> Author {
    Author::Nick(Name::constant("alice"))
}

fn note_id(path: &str) -> NoteId {
    let (ns, key) = path.split_once('/').unwrap();
    NoteId {
        ns: Namespace::constant(ns),
        key: Name::constant(key),
    }
}

/// Each commit is one frame.
struct Writer {
    journal: Journal,
    batch: Batch,
    heads: HashMap<Name, u64>,
}

impl Writer {
    fn say(&mut self, room: &str, text: &str) -> &mut Self {
        self.message(room, &nick(), text, AT, None)
    }

    fn sign(&mut self, room: &str, signer: &Signer, nonce: u64, text: &str) -> &mut Self {
        let signature = signer.sign(&format!("{room}|{nonce}|{text}"));
        let credentials = Credentials::parse(&signer.did, &signature, &nonce.to_string()).unwrap();
        self.message(room, &Author::Key(credentials.into()), text, AT, None)
    }

    fn message(
        &mut self,
        room: &str,
        author: &Author,
        text: &str,
        at: Timestamp,
        id: Option<&str>,
    ) -> &mut Self {
        let room = Name::constant(room);
        let text = SweptText::message(text.into()).unwrap();
        let mut json = Vec::new();
        let seq = *self
            .heads
            .entry(room)
            .and_modify(|head| *head += 1)
            .or_insert(1);
        Record::new(seq, at, author, &text).write_json(&mut json);
        let text_checksum = crc32fast::hash(text.as_str().as_bytes());
        let signer = author.credentials().map(|signed| journal::Signer {
            key: *signed.did.key(),
            nonce: signed.nonce.value,
            text_checksum,
        });
        let write_id = id.map(|id| WriteId::of(author, id, &text));
        let creates_room = seq == 1;
        let json = &json[..];
        let message = Message {
            room,
            generation: 1,
            seq,
            at,
            creates_room,
            squeezed: false,
            signer,
            write_id,
            json,
        };
        self.add(&Entry::Message(message))
    }

    fn remove(&mut self, room: &str, reason: Removal) -> &mut Self {
        let room = Name::constant(room);
        self.add(&Entry::RemoveRoom {
            room,
            generation: 1,
            last_seq: self.heads[&room],
            at: AT,
            reason,
        })
    }

    fn set(&mut self, id: &str, value: &str, replaced: Option<&str>) -> &mut Self {
        let replaced_bytes = replaced.map(|old| old.len() as u64);
        let id = note_id(id);
        self.add(&Entry::SetNote {
            id,
            note: bare_note(&id, value, AT),
            replaced_bytes,
        })
    }

    fn delete(&mut self, id: &str, value: &str) -> &mut Self {
        let id = note_id(id);
        self.add(&Entry::DeleteNote {
            id,
            at: AT,
            bytes: value.len() as u64,
            reason: Deletion::Reaped,
        });
        if let Some(nonce) = bare_note(&id, value, AT).nonce {
            self.add(&Entry::SpendNonce { id, nonce, at: AT });
        }
        self
    }

    fn add(&mut self, entry: &Entry<'_>) -> &mut Self {
        entry.encode(&mut self.batch.entries);
        self.batch.entry_count += 1;
        self
    }

    fn commit(&mut self) {
        let next = Batch {
            number: self.batch.number + 1,
            ..Batch::default()
        };
        self.journal.grant().unwrap();
        self.journal
            .commit(&[std::mem::replace(&mut self.batch, next)])
            .unwrap();
        self.journal.sync().unwrap();
    }
}
