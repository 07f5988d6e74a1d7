//! Claims, allow-lists, hand-over and the counter that guards them.

use serde_json::json;

use crate::common::*;
use crate::support::{Request, Server, Settings, Signer, eventually};

const ROOM: &str = "d-a";

/// A server on which the first of three keys owns `ROOM`, with nonce 1.
fn owned_room(settings: Settings) -> (Server, [Signer; 3]) {
    let server = Server::start(settings);
    let keys = [1, 2, 3].map(Signer::new);
    server.get(&keys[0].claim_path(ROOM, 1)).ok();
    (server, keys)
}

fn allow(signer: &Signer, nonce: u64, value: &str) -> String {
    signer.set_path("room-allow", ROOM, nonce, value)
}

#[test]
fn a_claim_writes_the_owner_and_the_counter_and_creates_no_room() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let by_get = server.get(&key.claim_path("d-a", 7)).ok();
    assert!(
        by_get.text().starts_with("ok room-owners/d-a 56B "),
        "{by_get:?}"
    );
    assert!(
        by_get
            .text()
            .ends_with(&format!("Z signed by {}\n", key.short())),
        "{by_get:?}"
    );
    assert_eq!(server.note("room-owners/d-a").unwrap(), key.did);
    assert_eq!(server.note("room-nonce/d-a").unwrap(), "7");
    assert_eq!(server.json("/r/d-a")["generation"], 0);

    let by_post = server
        .post(
            "/kv/room-owners/d-b",
            &key.set_body("room-owners", "d-b", 1, &key.did),
        )
        .ok();
    assert!(by_post.text().ends_with("Z\n"), "{by_post:?}");
    assert_eq!(
        keys(&server.json(&key.claim_path("d-c", 1))),
        "ns key bytes ts"
    );
}

#[test]
fn a_first_claim_needs_an_empty_ownable_room_and_the_signers_own_did() {
    let server = Server::start(&[]);
    let key = Signer::new(1);
    let other = Signer::new(2);
    server.say("d-used", "an unowned room is open to all");
    for (target, refusal) in [
        (key.claim_path("lobby", 1), "403 "),
        (key.claim_path("d-used", 1), "403 "),
        (key.set_path("room-owners", ROOM, 1, &other.did), "403 "),
        (key.set_path("room-owners", ROOM, 1, "alice"), "400 "),
        (format!("/kv/room-owners/{ROOM}/set/{}", key.did), "403 "),
        (allow(&key, 1, &key.did), "403 "),
        (format!("/kv/room-allow/{ROOM}/set/{}", key.did), "403 "),
        (format!("/kv/room-nonce/{ROOM}/set/9"), "403 "),
        (key.set_path("plans", "next", 1, "v"), "400 "),
        (key.set_path("topic", ROOM, 1, "v"), "400 "),
        (
            key.claim_path("d-b", 1).replace("d-b", ROOM),
            "403 signature does not verify",
        ),
    ] {
        server.get(&target).refused(refusal);
    }
    assert!(matches!(
        server.get(&key.set_path("room-nonce", ROOM, 1, "9")).status,
        400 | 403
    ));
    assert_eq!(server.json("/rooms")["notes"]["total"], 0);
}

#[test]
fn only_the_owner_and_those_allowed_may_write() {
    let (server, [owner, guest, stranger]) = owned_room(&[]);
    let mut nonce = 0;
    let mut statuses = || {
        nonce += 1;
        server
            .get(&format!("/r/{ROOM}/say/a/unsigned"))
            .refused("403 ");
        [&owner, &guest, &stranger].map(|key| server.get(&key.say_path(ROOM, nonce, "hi")).status)
    };
    assert_eq!(statuses(), [200, 403, 403]);
    server
        .get(&allow(
            &owner,
            2,
            &format!("{}  {}", Signer::new(9).did, guest.did),
        ))
        .ok();
    assert_eq!(statuses(), [200, 200, 403]);

    server.get(&allow(&guest, 3, &stranger.did)).refused("403 ");
    server.get(&guest.claim_path(ROOM, 3)).refused("403 ");
    for malformed in [
        "alice",
        &format!("{},{}", guest.did, stranger.did),
        &format!("none {}", stranger.did),
    ] {
        server.get(&allow(&owner, 3, malformed)).refused("400 ");
    }
    assert_eq!(statuses(), [200, 200, 403]);
    server.get(&allow(&owner, 3, "none")).ok();
    assert_eq!(statuses(), [200, 403, 403]);
}

#[test]
fn a_revoked_key_is_refused_before_its_write_id_is_looked_at() {
    let (server, [owner, guest, _]) = owned_room(&[]);
    server.get(&allow(&owner, 2, &guest.did)).ok();
    let write = guest.say_path(ROOM, 1, "hi") + "?id=one";
    server.get(&write).ok();
    server.get(&allow(&owner, 3, "none")).ok();
    server.get(&write).refused("403 ");
}

#[test]
fn a_hand_over_moves_every_right_and_keeps_the_counter() {
    let (mut server, [old, new, _]) = owned_room(&[]);
    server
        .get(&old.say_path(ROOM, 1, "messages do not stop a hand-over"))
        .ok();
    server
        .get(&old.set_path("room-owners", ROOM, 5, &new.did))
        .ok();
    server.kill();
    server.restart(&[("CHAT_CORES", "3")]);

    for target in [
        old.say_path(ROOM, 2, "hi"),
        old.claim_path(ROOM, 6),
        allow(&old, 6, &old.did),
    ] {
        server.get(&target).refused("403 ");
    }
    server
        .get(&allow(&new, 5, "none"))
        .refused("403 nonce 5 was already used for /r/d-a (last 5). ");
    server.get(&allow(&new, 6, "none")).ok();
    server
        .get(&new.claim_path(ROOM, 2))
        .refused("403 nonce 2 was already used for /r/d-a (last 6). ");
    server
        .get(&new.say_path(ROOM, 1, "messages have their own nonces"))
        .ok();
}

#[test]
fn a_409_spends_the_nonce_durably_and_no_other_refusal_does() {
    let (mut server, [owner, guest, _]) = owned_room(&[]);
    server
        .get(&(allow(&guest, 90, "none") + "?if=x"))
        .refused("403 ");
    server.get(&allow(&owner, 91, "junk")).refused("400 ");
    server
        .get(&(allow(&owner, 92, "none") + "?if_absent=maybe"))
        .refused("400 ");
    assert_eq!(server.note("room-nonce/d-a").unwrap(), "1");

    let grant = allow(&owner, 2, &guest.did);
    server.get(&format!("{grant}?if=x")).refused("409 ");
    server.kill();
    server.restart(&[]);
    server.get(&grant).refused("403 nonce 2 was already used");
    server
        .get(&format!("{grant}?if=x"))
        .refused("403 nonce 2 was already used");
    assert_eq!(server.note("room-allow/d-a"), None);
}

#[test]
fn a_first_claim_that_loses_its_condition_cannot_be_replayed_without_it() {
    let server = Server::start(&[]);
    let claim = Signer::new(1).claim_path(ROOM, 4);
    server.get(&format!("{claim}?if=x")).refused("409 ");
    server.get(&claim).refused("403 nonce 4 was already used");
    assert_eq!(server.note("room-owners/d-a"), None);
}

#[test]
fn of_racing_claims_and_first_messages_exactly_one_side_wins() {
    let server = Server::start(&[("CHAT_CORES", "4")]);
    let keys = [1, 2, 3].map(Signer::new);
    for round in 0..12 {
        let room = format!("d-{round}");
        let claims = keys
            .iter()
            .zip(1..)
            .map(|(key, nonce)| Request::get(&key.claim_path(&room, nonce)));
        let message = (round % 3 > 0).then(|| Request::get(&format!("/r/{room}/say/a/first")));
        let replies = server.race(claims.chain(message));
        assert_eq!(accepted(&replies, "403 "), 1, "{replies:?}");
        let winner = keys.get(
            replies
                .iter()
                .position(|reply| reply.status == 200)
                .unwrap(),
        );
        assert_eq!(
            server.note(&format!("room-owners/{room}")),
            winner.map(|key| key.did.clone())
        );
        assert_eq!(server.export(&room).len(), usize::from(winner.is_none()));
    }
}

#[test]
fn a_claim_takes_both_of_its_note_slots_or_neither() {
    let server = Server::start(&[("CHAT_MAX_ROOMS", "1"), ("CHAT_MAX_NOTES_TOTAL", "4")]);
    for n in 0..3 {
        server.set(&format!("ns{n}/key"), "v");
    }
    server
        .get(&Signer::new(1).claim_path(ROOM, 1))
        .refused("400 note limit reached ");
    assert_eq!(
        (
            server.note("room-owners/d-a"),
            server.note("room-nonce/d-a")
        ),
        (None, None)
    );
    server.set("last/slot", "is still free");
}

#[test]
fn ownership_lasts_as_long_as_the_room_and_its_counter_outlasts_both() {
    let (mut server, [owner, guest, heir]) = owned_room(&[]);
    let grant = allow(&owner, 2, &guest.did);
    server.get(&grant).ok();
    server.set("ns/canary", "as old as the three notes");
    server
        .get(&guest.say_path(ROOM, 1, "creates the room"))
        .ok();

    // A room that is kept alive holds its notes past their own idle time.
    server.restart(&[("CHAT_IDLE_SECONDS", "3")]);
    let mut nonce = 0;
    let mut generation = json!(0);
    eventually("the canary is reaped", || {
        nonce += 1;
        generation = server.json(&owner.say_path(ROOM, nonce, "alive"))["generation"].take();
        server.note("ns/canary").is_none()
    });
    let owner_now = server.note("room-owners/d-a");
    // Only a stall of the whole idle time lets the room lapse in between.
    if generation == 1 && server.json("/r/d-a")["count"] != 0 {
        assert_eq!(owner_now.as_ref(), Some(&owner.did));
    }

    server.restart(&[("CHAT_IDLE_SECONDS", "1")]);
    eventually("the claim lapses", || {
        server.note("room-owners/d-a").is_none()
    });
    assert_eq!(
        (server.note("room-allow/d-a"), server.export(ROOM)),
        (None, vec![])
    );
    server.kill();
    server.restart(&[("CHAT_IDLE_SECONDS", "600")]);
    assert_eq!(server.note("room-nonce/d-a").unwrap(), "2");
    assert_eq!(server.json("/rooms")["notes"]["total"], 0);

    server
        .get(&owner.claim_path(ROOM, 1))
        .refused("403 nonce 1 was already used for /r/d-a (last 2). ");
    server.get(&heir.claim_path(ROOM, 3)).ok();
    server.get(&grant).refused("403 ");
    server.get(&guest.say_path(ROOM, 1, "hi")).refused("403 ");
}
