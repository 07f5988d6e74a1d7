//! A server that meets damage says so, takes it for neither an empty room nor a missing owner, and serves the rest.

use std::fs;

use crate::folder::{Chat, Folder, Outcome};
use crate::sample::{ALICE, JOURNAL, STRANGER, sample, sample_in_files, samples};
use crate::support::{Server, Settings, Signer, eventually};

fn assert_reports_and_serves_the_rest(server: &Server, secret: &str) {
    eventually("the damage is logged", || {
        server.log().contains("damage in")
    });
    assert!(!server.log().contains(secret));
    assert_eq!(server.messages("other"), ["1 on another core"]);
    assert_eq!(server.next("lobby"), (6, 1));
    server.get("/rooms").ok();
}

#[test]
fn a_damaged_ring_is_never_an_empty_room() {
    let harms: [fn(&Folder, &str); 4] = [
        |data, ring| data.flip(ring, data.find(ring, "undisturbed")),
        |data, ring| data.fill(ring, 0..20, 0),
        |data, ring| data.edit(ring, Vec::clear),
        |data, ring| fs::remove_file(data.path(ring)).unwrap(),
    ];
    for harm in harms {
        let data = sample_in_files();
        harm(&data, &data.file("rooms/quiet."));
        let server = data.serve();
        for target in [
            "/r/quiet",
            "/r/quiet?after=0",
            "/r/quiet/export",
            "/r/quiet/say/bob/first",
        ] {
            server.get(target).refused("503");
        }
        assert_reports_and_serves_the_rest(&server, "undisturbed");
    }
}

#[test]
fn a_damaged_owner_is_never_a_missing_one() {
    let data = sample();
    let stranger = Signer::new(STRANGER);
    data.flip(
        "catalog.db",
        data.find("catalog.db", &Signer::new(ALICE).did) + 20,
    );
    let server = data.serve();
    server.get("/kv/room-owners/d-plans").refused("503");
    server.get("/r/d-plans/say/stranger/hello").refused("503");
    server
        .get(&stranger.claim_path("d-plans", 99))
        .refused("503");
    assert_reports_and_serves_the_rest(&server, "room-owners");
}

#[test]
fn an_owner_whose_name_is_damaged_is_never_a_missing_one() {
    let name = "room-ownersd-plans";
    for whole in samples() {
        for (offset, bits) in (0..name.len()).zip([0x01, 0x10, 0x80].into_iter().cycle()) {
            let data = Folder::copy_of(whole.root());
            data.edit("catalog.db", |bytes| {
                for row in memchr::memmem::find_iter(&bytes.clone(), name) {
                    bytes[row + offset] ^= bits;
                }
            });
            let server = data.serve();
            server.get("/kv/room-owners/d-plans").refused("503");
            server.get("/r/d-plans/say/stranger/hello").refused("503");
            assert_eq!(server.next("lobby"), (6, 1));
        }
    }
}

#[test]
fn a_damaged_note_is_never_an_absent_one() {
    for data in samples() {
        data.flip("catalog.db", data.find("catalog.db", "an unlisted value"));
        let server = data.serve();
        server.get("/kv/cfg/p-key").refused("503");
        server
            .get("/kv/cfg/p-key/set/mine?if_absent=1")
            .refused("503");
        assert_reports_and_serves_the_rest(&server, "p-key");
    }
}

#[test]
fn a_damaged_journal_stops_the_start_and_stays() {
    for data in samples() {
        data.flip(JOURNAL, data.find(JOURNAL, "sent once"));
        let journal = data.read(JOURNAL);
        data.run(&[]).failed("verify");
        assert_eq!(data.read(JOURNAL), journal);
    }
}

#[test]
fn a_torn_end_is_dropped_with_a_warning() {
    for data in samples() {
        data.edit(JOURNAL, |bytes| bytes.truncate(bytes.len() - 3));
        let server = data.serve();
        eventually("the warning is logged", || {
            server.log().contains("dropped the torn end of a journal")
        });
        assert_eq!(server.messages("d-plans"), ["1 the plan"]);
    }
}

#[test]
fn a_catalog_older_than_the_files_stops_the_start_and_deletes_nothing() {
    let data = Folder::new();
    let mut server = data.serve();
    server.stop();
    let old = data.read("catalog.db");
    server.restart(&[]);
    server.next("newer");
    server.stop();
    data.write("catalog.db", old);
    data.run(&[]).failed("verify");
    data.find("rooms/slab", "next");
}

#[test]
fn a_lost_format_file_is_named() {
    let data = sample();
    fs::remove_file(data.path("FORMAT")).unwrap();
    data.run(&[]).failed("lost its FORMAT file");
    Folder::new()
        .run(&["import", data.text()])
        .failed("own format");
}

#[test]
fn an_erasure_says_what_damage_keeps_from_it() {
    let data = sample_in_files();
    let ring = data.file("rooms/quiet.");
    data.fill(&ring, 0..20, 0);
    let mut server = data.serve();
    server
        .run(&["admin", "redact", "quiet", "1"])
        .failed("verify --repair");
    server.stop();
    data.run(&["verify", "--repair"]).succeeded();
    server.restart(&[]);
    assert!(
        server
            .run(&["admin", "purge", "quiet"])
            .succeeded()
            .contains("damaged/ may still hold it")
    );
}

/// Makes a note through the server, and then harms its value while the server is stopped.
fn server_with_damaged_note(settings: Settings) -> Server {
    let mut server = Server::start(&[]);
    server.get("/kv/ns/key/set/a-value-to-harm").ok();
    server.stop();
    let catalog = rusqlite::Connection::open(server.root().join("catalog.db")).unwrap();
    let harmed = catalog.execute("UPDATE note_records SET value = 'a-value-to-HARM'", []);
    assert_eq!(harmed, Ok(1));
    drop(catalog);
    server.restart(settings);
    server
}

fn assert_note_is_gone_without_a_trace(mut server: Server) {
    eventually("the note is gone", || {
        server.get("/kv/ns/key").status == 404
    });
    assert_eq!(server.stats()["notes"]["total"], 0);
    server.stop();
    server.run(&["verify"]).succeeded();
}

#[test]
fn a_damaged_note_expires() {
    assert_note_is_gone_without_a_trace(server_with_damaged_note(&[("CHAT_IDLE_SECONDS", "1")]));
}

#[test]
fn a_damaged_note_can_be_erased() {
    let server = server_with_damaged_note(&[]);
    server.get("/kv/ns/key").refused("503");
    server
        .run(&["admin", "delete-note", "ns", "key"])
        .succeeded();
    assert_note_is_gone_without_a_trace(server);
}

#[test]
fn a_damaged_note_is_named_on_a_page_of_values_and_hides_no_other() {
    let server = server_with_damaged_note(&[]);
    let alone = server.get("/kv/ns?values=1").ok();
    assert!(
        alone.text().ends_with("\n\n# unreadable: key\n"),
        "{alone:?}"
    );
    for key in ["a", "z"] {
        server.get(&format!("/kv/ns/{key}/set/whole")).ok();
    }
    let page = server.get("/kv/ns?values=1&format=json").ok().json();
    assert_eq!(page["keys"], serde_json::json!(["a", "z"]));
    assert_eq!(page["notes"][1]["value"], "whole");
    assert_eq!(page["unreadable"], serde_json::json!(["key"]));
    assert_eq!(server.metric("chat_read_failures_total"), 2.0);

    let short = server
        .get("/kv/ns?values=1&after=a&limit=1&format=json")
        .ok()
        .json();
    let rest = server.get(short["next"].as_str().unwrap()).ok();
    assert!(
        rest.text().contains("whole") && !rest.text().contains("unreadable"),
        "{rest:?}"
    );
}
