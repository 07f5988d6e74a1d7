//! A small data directory with something of every kind, as a crash leaves it: some checkpointed, the rest in journals.
//!
//! It is written through the storage code and not by a server, whose checkpoints come when they like.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use technocore_chat::config::Settings;
use technocore_chat::protocol::{Name, Timestamp};
use technocore_chat::storage::disk::{Contents, DataDirectory, Disk};
use technocore_chat::storage::journal::{Entry, Journal, Removal};
use technocore_chat::storage::recover;

use crate::folder::{Chat, Folder};
use crate::support::{Server, Signer, eventually};
use crate::writer::{AT, Writer, nick};

pub const ALICE: u8 = 1;
pub const BOB: u8 = 2;
pub const STRANGER: u8 = 3;
/// The first core's journal. It starts with frames that are applied.
pub const JOURNAL: &str = "journal/1-0-0";
/// The two parts of a sample: what a checkpoint has saved, and what only the journals hold.
pub const PARTS: [&str; 2] = ["saved", "journaled"];

/// With this, `lobby` has a file and the other rooms have slots.
const SMALL_RING_BYTES_MAX: u64 = 350;

/// Where the catalog's last commit lies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommitIn {
    Database,
    Log,
    Both,
}

/// Where the directory that a release wrote in this format is kept. It holds all that `sample` does.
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
    write_sample(commit, SMALL_RING_BYTES_MAX, |_, _| {})
}

/// The sample with a file for every saved room, as if each were large.
pub fn sample_in_files() -> Folder {
    write_sample(CommitIn::Database, 0, |_, _| {})
}

/// `extend` is called with each of `PARTS`, and adds to that part.
pub fn extended_sample(commit: CommitIn, extend: fn(&mut Writer, &str)) -> Folder {
    write_sample(commit, SMALL_RING_BYTES_MAX, extend)
}

fn write_sample(
    commit: CommitIn,
    small_ring_bytes_max: u64,
    extend: fn(&mut Writer, &str),
) -> Folder {
    let folder = Folder::new();
    let alice = Signer::new(ALICE);
    let bob = Signer::new(BOB);
    let disk = Arc::new(DataDirectory::open(folder.root(), Contents::Any).unwrap());
    let settings =
        Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "2")]).unwrap();
    let settings = Settings {
        small_ring_bytes_max,
        ..settings
    };
    let mut recovered = recover(disk.clone(), Arc::new(settings)).unwrap();
    let [mut first, mut second] = [0, 1].map(|core| {
        let status = recovered.journal_status.clone();
        Writer::new(Journal::new(disk.clone(), status, core, false))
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
    extend(&mut second, PARTS[0]);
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
    extend(&mut second, PARTS[1]);

    drop(recovered);
    if commit == CommitIn::Log {
        folder.write("catalog.db", database_before);
    }
    disk.release_ballast();

    folder
}

/// Checks every fact of the sample. It writes, so it can be asked once.
pub fn assert_serves_sample(server: &Server) {
    let stats = server.stats();
    assert_eq!(
        (&stats["counters"]["messages"], &stats["notes"]["total"]),
        (&15.into(), &7.into()),
        "{stats}"
    );
    assert_serves_contents(server);
}

/// As `assert_serves_sample` without the totals, which are higher in an extended sample.
pub fn assert_serves_contents(server: &Server) {
    let alice = Signer::new(ALICE);
    let bob = Signer::new(BOB);
    let stranger = Signer::new(STRANGER);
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
