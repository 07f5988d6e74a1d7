//! A disk that is slow, hung or full. Writes that have no number yet are refused, and reads go on.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::config::limits::{DISK_WAIT_MAX, READY_WAIT_MAX, SLOW_DISK};
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Namespace, NoteId, Seq};
use technocore_chat::shard::{Condition, Cursor};

use crate::disk::Fault;
use crate::host::CoreStep;
use crate::operation::{Answer, Operation, Post, SetNote, Terms, page};
use crate::world::{DEFAULTS, World};

const WARM: Name = Name::constant("warm");
const COLD: Name = Name::constant("cold");
const INSTANT: Duration = Duration::from_micros(1);
const FULL: Answer = Answer::Refused(Kind::CannotStore, None);

fn note() -> NoteId {
    NoteId {
        ns: Namespace::constant("ns"),
        key: Name::constant("key"),
    }
}

/// One core with two rooms of one message each. Only `WARM` and the note are in its cache.
fn warm_world() -> World {
    let settings = Settings {
        cores: 1,
        ..DEFAULTS.clone()
    };
    let mut world = World::new(settings, Rng::with_seed(1));
    world.ask(Operation::say(COLD, "hello"));
    world.checkpoint();
    world.restart(false, 1, None).unwrap();
    world.ask(Operation::say(WARM, "hello"));
    world.ask(Operation::set(note(), "first", None));
    world
}

#[track_caller]
fn head(answer: &Answer) -> Seq {
    match answer {
        Answer::Page(page) => page.head,
        other => panic!("{other:?} is no page"),
    }
}

fn is_stuck(world: &World) -> bool {
    let shard = &world.host.process.cores[0].shard;
    shard.writes_are_stuck(world.host.now)
}

#[test]
fn a_slow_commit_delays_later_writes_and_refuses_none() {
    let mut world = warm_world();
    world.host.hung.journals = true;
    let first = world.send(Operation::say(WARM, "numbered"));
    world.run_for(SLOW_DISK);
    let second = world.send(Operation::say(WARM, "held back"));
    world.run_for(DISK_WAIT_MAX - INSTANT);
    assert!(!world.answers.contains_key(&second));

    world.host.hung.journals = false;
    world.run_until_quiet();
    assert_eq!(head(&world.answers[&first]), 2);
    assert_eq!(head(&world.answers[&second]), 3);
    world.audit();
}

#[test]
fn a_hung_journal_refuses_what_has_no_number_and_serves_reads() {
    let mut world = warm_world();
    world.host.hung.journals = true;
    let post = Operation::Post(Post::new(WARM, "numbered", None).with_id());
    let numbered = [
        world.send(post.clone()),
        world.send(Operation::set(note(), "second", None)),
        // A retry of a numbered write must not be told that nothing was stored.
        world.send(post),
    ];
    let loser = world.send(Operation::SetNote(SetNote {
        condition: Condition::Holds("first".into()),
        ..SetNote::new(note(), "too late", None)
    }));
    world.run_for(SLOW_DISK);
    let unnumbered = [
        world.send(Operation::say(WARM, "held back")),
        world.send(Operation::set(note(), "held back", None)),
        world.send(Operation::Purge(WARM)),
    ];
    assert!(!is_stuck(&world));
    world.run_for(READY_WAIT_MAX - SLOW_DISK);
    assert!(is_stuck(&world));

    world.run_for(DISK_WAIT_MAX + SLOW_DISK - READY_WAIT_MAX);
    for sent in unnumbered.iter().chain([&loser]) {
        assert_eq!(world.answers[sent], Answer::TooSlow);
    }
    for room in [WARM, COLD] {
        assert_eq!(head(&world.ask(Operation::newest(room))), 1);
    }
    assert_eq!(world.value(note()).as_deref(), Some("first"));
    assert!(
        numbered
            .iter()
            .all(|sent| !world.answers.contains_key(sent))
    );

    world.host.hung.journals = false;
    world.run_until_quiet();
    assert!(!is_stuck(&world));
    assert_eq!(head(&world.answers[&numbered[0]]), 2);
    assert_eq!(head(&world.answers[&numbered[2]]), 2);
    assert_eq!(world.value(note()).as_deref(), Some("second"));
    assert_eq!(head(&world.ask(Operation::say(WARM, "again"))), 3);
    world.audit();
}

#[test]
fn a_reply_does_not_wait_for_the_upkeep_that_follows_its_commit() {
    let mut world = warm_world();
    let sent = world.send(Operation::say(WARM, "numbered"));
    world.step(0, CoreStep::Seal);
    world.step(0, CoreStep::StartSegment);
    world.step(0, CoreStep::Journal);
    // Any use of the disk would now end the process.
    world.disk.volume().armed = Some((Fault::Crash, 0));
    world.step(0, CoreStep::Journal);
    world.step(0, CoreStep::Hear);
    assert_eq!(head(&world.answers[&sent]), 2);
}

#[test]
fn hung_readers_refuse_what_is_cold_and_serve_what_is_warm() {
    let mut world = warm_world();
    world.host.hung.readers = true;
    let cold = [
        world.send(Operation::newest(COLD)),
        world.send(Operation::say(COLD, "held back")),
        world.send(Operation::get(NoteId {
            key: COLD,
            ..note()
        })),
    ];
    assert_eq!(head(&world.ask(Operation::say(WARM, "more"))), 2);
    world.run_for(DISK_WAIT_MAX);
    for sent in cold {
        assert_eq!(world.answers[&sent], Answer::TooSlow);
    }

    world.host.hung.readers = false;
    assert_eq!(head(&world.ask(Operation::newest(COLD))), 1);
    world.audit();
}

#[test]
fn hung_readers_delay_an_export_a_search_and_a_listing_of_keys_and_nothing_else() {
    let mut world = warm_world();
    world.host.hung.readers = true;
    let read = page(COLD, Cursor::None, 50);
    let terms = Terms {
        text: "hello",
        author: "",
    };
    let requests = [
        Operation::Export(COLD),
        Operation::Search(read, terms),
        Operation::ListKeys(note()),
    ];
    let requests = requests.map(|request| world.send(request));
    world.run_for(DISK_WAIT_MAX);
    assert_eq!(head(&world.ask(Operation::say(WARM, "more"))), 2);
    assert!(
        requests
            .iter()
            .all(|sent| !world.answers.contains_key(sent))
    );

    world.host.hung.readers = false;
    world.run_until_quiet();
    for sent in requests {
        assert!(!matches!(
            world.answers[&sent],
            Answer::Refused(..) | Answer::TooSlow
        ));
    }
    world.audit();
}

#[test]
fn a_full_disk_refuses_writes_and_takes_reads_and_removals() {
    let mut world = warm_world();
    let long_text = "x".repeat(4000);
    for _ in 0..10 {
        world.ask(Operation::say(WARM, &long_text));
    }
    // The ballast is too small for the checkpoint of those messages.
    world.disk.volume().fill(0);
    world.run_background_work();
    assert_eq!(world.ask(Operation::say(WARM, "more")), FULL);
    assert_eq!(world.ask(Operation::set(note(), "more", None)), FULL);
    assert_eq!(head(&world.ask(Operation::newest(WARM))), 11);
    assert_eq!(head(&world.ask(Operation::newest(COLD))), 1);
    assert_eq!(world.ask(Operation::Purge(COLD)), Answer::Found(true));

    world.restart(true, 2, None).unwrap();
    assert_eq!(head(&world.ask(Operation::newest(WARM))), 11);
    assert_eq!(world.ask(Operation::say(WARM, "more")), FULL);

    world.disk.volume().heal();
    world.check_recovery_of_space();
    assert_eq!(head(&world.ask(Operation::say(WARM, "more"))), 12);
    world.audit();
}
