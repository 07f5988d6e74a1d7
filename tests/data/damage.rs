//! A server that meets damage says so, takes it for neither an empty room nor a missing owner, and serves the rest.

use std::fs;

use crate::folder::{Chat, Folder, Outcome};
use crate::sample::{ALICE, JOURNAL, STRANGER, sample};
use crate::support::{Server, Signer, eventually};

fn assert_reports_and_serves_the_rest(server: &Server, secret: &str) {
    eventually("the damage is logged", || server.log().contains("damage in"));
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
        let data = sample();
        harm(&data, &data.file("rooms/quiet."));
        let server = data.serve();
        for target in ["/r/quiet", "/r/quiet?after=0", "/r/quiet/export", "/r/quiet/say/bob/first"] {
            server.get(target).refused("503");
        }
        assert_reports_and_serves_the_rest(&server, "undisturbed");
    }
}

#[test]
fn a_damaged_owner_is_never_a_missing_one() {
    let (data, stranger) = (sample(), Signer::new(STRANGER));
    data.flip("catalog.db", data.find("catalog.db", &Signer::new(ALICE).did) + 20);
    let server = data.serve();
    server.get("/kv/room-owners/d-plans").refused("503");
    server.get("/r/d-plans/say/stranger/hello").refused("503");
    server.get(&stranger.claim_path("d-plans", 99)).refused("503");
    assert_reports_and_serves_the_rest(&server, "room-owners");
}

#[test]
fn a_damaged_note_is_never_an_absent_one() {
    let data = sample();
    data.flip("catalog.db", data.find("catalog.db", "an unlisted value"));
    let server = data.serve();
    server.get("/kv/cfg/p-key").refused("503");
    server.get("/kv/cfg/p-key/set/mine?if_absent=1").refused("503");
    assert_reports_and_serves_the_rest(&server, "p-key");
}

#[test]
fn a_damaged_journal_stops_the_start_and_stays() {
    let data = sample();
    data.flip(JOURNAL, data.find(JOURNAL, "sent once"));
    let journal = data.read(JOURNAL);
    data.run(&[]).failed("verify");
    assert_eq!(data.read(JOURNAL), journal);
}
