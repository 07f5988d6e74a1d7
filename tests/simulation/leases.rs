//! Notes and time. The model refuses a wrong answer; these look for one that is late or never comes.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::config::limits::KEY_NONCE_WINDOW;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId, Rev};
use technocore_chat::shard::Condition;
use technocore_chat::storage::catalog::StoredNote;

use crate::host::CoreStep;
use crate::operation::{Answer, DIDS, DeleteNote, Operation, SetNote, Signed};
use crate::world::{DEFAULTS, World};

const TTL: Duration = Duration::from_secs(60);
const INSTANT: Duration = Duration::from_micros(1);
const HOUR_MICROS: i64 = 3_600_000_000;
const NO_NOTE: Answer = Answer::Note(StoredNote::Absent { spent_nonce: None });

/// One core that caches nothing that is saved, with space for one note.
fn small_world() -> World {
    let settings = Settings {
        cores: 1,
        cache_bytes: 0,
        max_notes_total: 1,
        ..DEFAULTS.clone()
    };
    World::new(settings, Rng::with_seed(1))
}

fn note(key: &str) -> NoteId {
    NoteId {
        ns: Namespace::constant("locks"),
        key: Name::constant(key),
    }
}

fn lease(id: NoteId, condition: Condition) -> Operation {
    Operation::SetNote(SetNote {
        condition,
        ttl: Some(TTL),
        ..SetNote::new(id, "mine", None)
    })
}

fn delete(id: NoteId, signed: Option<Signed>) -> Operation {
    let condition = Condition::None;
    Operation::DeleteNote(DeleteNote {
        id,
        condition,
        signed,
    })
}

#[track_caller]
fn rev(answer: Answer) -> Rev {
    match answer {
        Answer::Written(written) => written.rev,
        other => panic!("nothing was written: {other:?}"),
    }
}

#[test]
fn a_waiter_hears_of_an_expiry_at_once_though_the_note_has_left_the_cache() {
    let id = note("lock");
    let mut world = small_world();
    let known = rev(world.ask(lease(id, Condition::Absent)));
    let sent = world.wait(Operation::ReadNote(id, known));
    world.run_background_work();
    world.run_for(TTL - INSTANT);
    assert_eq!(world.answers.get(&sent), None);
    world.run_for(INSTANT);
    assert_eq!(world.answers[&sent], NO_NOTE);
}

#[test]
fn a_waiter_hears_of_an_expiry_that_could_not_be_reaped_and_came_twice() {
    let id = note("lock");
    let mut world = World::new(
        Settings {
            cores: 1,
            ..DEFAULTS.clone()
        },
        Rng::with_seed(1),
    );
    let known = rev(world.ask(lease(id, Condition::Absent)));
    world.host.hung.journals = true;
    world.send(Operation::set(note("other"), "in flight", None));
    world.run_for(TTL);
    world.step_clock(-1);
    let sent = world.wait(Operation::ReadNote(id, known));
    world.run_until_quiet();
    assert_eq!(world.answers.get(&sent), None);
    world.run_for(INSTANT);
    assert_eq!(world.answers.get(&sent), Some(&NO_NOTE));
}

#[test]
fn a_lease_that_ends_while_the_server_is_down_frees_its_slot_within_ten_seconds() {
    let mut world = small_world();
    world.ask(lease(note("old"), Condition::Absent));
    world.run_background_work();
    world.restart(true, 2, None).unwrap();
    let refused = world.ask(lease(note("new"), Condition::Absent));
    assert_eq!(refused, Kind::NoteLimit.into());

    world.pass_time(TTL);
    assert_eq!(
        world.ask(Operation::ListKeys(note("old"))),
        Answer::Names(Vec::new())
    );
    // The checkpoint thread is not hurried here, and nothing brings the note into the cache.
    for _ in 0..200 {
        world.step_checkpoints();
        world.run_for(Duration::from_millis(50));
    }
    rev(world.ask(lease(note("new"), Condition::Absent)));
}

#[test]
fn no_reader_sees_a_lease_lapse_whose_renewal_was_in_time() {
    let id = note("lock");
    for is_saved in [false, true] {
        let mut world = small_world();
        let first = rev(world.ask(lease(id, Condition::Absent)));
        if is_saved {
            world.run_background_work();
        }
        world.run_for(TTL - INSTANT);
        world.host.hung.journals = true;
        let renewal = world.send(lease(id, Condition::Rev(first)));
        world.run_for(INSTANT);
        let read = world.send(Operation::get(id));
        let listing = world.send(Operation::ListKeys(id));
        world.run_until_quiet();

        world.host.hung.journals = false;
        world.run_until_quiet();
        assert!(rev(world.answers[&renewal].clone()) > first);
        assert_ne!(world.answers[&read], NO_NOTE);
        assert_eq!(world.answers[&listing], Answer::Names(vec![id.key]));
    }
}

#[test]
fn a_reap_that_sees_a_write_in_flight_waits_for_it() {
    let id = note("lock");
    let mut world = small_world();
    world.ask(Operation::set(id, "idle", None));
    world.pass_time(Duration::from_secs(DEFAULTS.idle_seconds));
    world.send(Operation::set(id, "in flight", None));
    let reap = world.send(Operation::ReapNote(id));
    world.step(0, CoreStep::Seal);
    assert_eq!(world.answers.get(&reap), None);
    world.run_until_quiet();
    assert_eq!(world.answers[&reap], Answer::Found(false));
}

#[test]
fn a_rev_rises_across_a_deletion_a_restart_and_a_clock_that_steps_back() {
    let id = note("lock");
    let mut world = small_world();
    let mut last = 0;
    for cores in 1..=4 {
        let next = rev(world.ask(lease(id, Condition::Rev(0))));
        assert!(next > last);
        last = next;
        assert_eq!(world.ask(delete(id, None)), Answer::Done);
        if cores % 2 == 0 {
            world.run_background_work();
        }
        world.step_clock(-HOUR_MICROS);
        world.restart(true, cores, None).unwrap();
    }
}

#[test]
fn a_forgotten_nonce_stays_spent_when_the_clock_steps_back() {
    let id = NoteId {
        ns: Namespace::of_key(&DIDS[0]),
        ..note("status")
    };
    let mut world = small_world();
    let nonce = world.host.now.wall.0 as u64 / 1000;
    let signed = |nonce| Some(Signed { key: 0, nonce });
    let set = Operation::set(id, "busy", signed(nonce));
    rev(world.ask(set.clone()));
    assert_eq!(world.ask(delete(id, signed(nonce + 1))), Answer::Done);
    world.pass_time(2 * KEY_NONCE_WINDOW);
    world.run_background_work();
    assert_eq!(world.ask(Operation::get(id)), NO_NOTE);

    world.step_clock(-2 * KEY_NONCE_WINDOW.as_micros() as i64);
    for cores in [1, 3] {
        let replayed = world.ask(set.clone());
        assert!(matches!(replayed, Answer::Refused(Kind::SpentNonce, _)));
        world.run_background_work();
        world.restart(true, cores, None).unwrap();
    }
    rev(world.ask(Operation::set(id, "back", signed(nonce + 2))));
}
