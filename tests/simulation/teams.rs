//! Boards and notes that are too large or too crowded for a random run. The model checks every answer here too.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::config::limits::{
    INDEX_PAGE_NOTES_MAX, INDEX_STEP_LOOKUPS_MAX, NOTE_BYTES_MAX,
};
use technocore_chat::protocol::Namespace;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::shard::Taken;

use crate::host::CoreStep;
use crate::operation::{Answer, Operation, Take};
use crate::world::{DEFAULTS, World};

const TTL: Duration = Duration::from_secs(60);
const CACHE_SIZES: [u64; 2] = [0, 1 << 24];

fn world(cache_bytes: u64) -> World {
    let settings = Settings {
        cores: 1,
        cache_bytes,
        ..DEFAULTS.clone()
    };
    World::new(settings, Rng::with_seed(1))
}

fn worker(nick: &'static str) -> Take {
    Take {
        ns: Namespace::constant("board"),
        nick,
        prefix: "",
        ttl: TTL,
    }
}

fn set(key: &str, value: &str) -> Operation {
    Operation::set(worker("").id(key), value, None)
}

#[track_caller]
fn taken(answer: &Answer) -> &Taken {
    match answer {
        Answer::Taken(taken) => taken,
        other => panic!("no answer to a take: {other:?}"),
    }
}

fn task_key(answer: &Answer) -> Option<String> {
    taken(answer).task.as_ref().map(|task| task.key.to_string())
}

#[test]
fn an_index_of_many_pages_has_the_notes_that_are_saved_unsaved_and_in_flight() {
    const TASKS: usize = 3 * INDEX_PAGE_NOTES_MAX;
    const _: () = assert!(
        8 * TASKS > INDEX_STEP_LOOKUPS_MAX,
        "one step cannot judge them all"
    );
    for cache_bytes in CACHE_SIZES {
        let mut world = world(cache_bytes);
        for number in 0..TASKS {
            // Saved and unsaved keys alternate.
            let key = format!("t{:03}", (2 * number + number / (TASKS / 2)) % TASKS);
            world.ask(set(&key, "todo needs:gate"));
            if number + 1 == TASKS / 2 {
                world.run_background_work();
            }
        }
        world.ask(Operation::get(worker("").id("zz")));
        world.send(set("zz", "todo needs:gate"));
        let sent = world.send(Operation::Take(worker("ann")));
        while world.step(0, CoreStep::Load)
            || world.step(0, CoreStep::ReturnLoad)
            || world.step(0, CoreStep::Hear)
        {}
        world.run_until_quiet();
        assert_eq!(taken(&world.answers[&sent]).blocked, TASKS + 1);

        world.ask(set("gate", "done"));
        let answer = world.ask(Operation::Take(worker("ann")));
        assert_eq!(task_key(&answer).unwrap(), "t000");
        world.ask(set("gate", "not after all"));
        let answer = world.ask(Operation::Take(worker("bob")));
        assert_eq!((taken(&answer).held, taken(&answer).blocked), (1, TASKS));
    }
}

#[test]
fn a_thousand_waiting_workers_and_one_task_make_one_hold() {
    let mut world = world(1 << 24);
    let nicks = (0..1000).map(|number| &*format!("w{number}").leak());
    let waits: Vec<_> = nicks
        .map(|nick| world.wait(Operation::Take(worker(nick))))
        .collect();
    world.ask(set("t1", "todo"));
    assert_eq!(world.answers.len(), 1);
    let history = &world.model.names[&worker("").ns.home()];
    assert_eq!(
        history.changes().count(),
        3,
        "the task, its hold, and its new rev"
    );

    world.ask(set("t1", "done"));
    let with_task = waits
        .iter()
        .filter_map(|sent| task_key(&world.answers[sent]));
    assert_eq!(with_task.count(), 1);
}

#[test]
fn a_waiting_worker_gets_a_dead_ones_task_at_once_whatever_has_left_the_cache() {
    for cache_bytes in CACHE_SIZES {
        for restarts in [false, true] {
            let mut world = world(cache_bytes);
            world.ask(set("t1", "todo"));
            world.ask(Operation::Take(worker("dead")));
            world.run_background_work();
            if restarts {
                world.restart(true, 1, None).unwrap();
            }
            let sent = world.wait(Operation::Take(worker("bob")));
            world.run_background_work();
            world.run_for(TTL - Duration::from_micros(1));
            assert_eq!(world.answers.get(&sent), None);
            world.run_for(Duration::from_micros(1));
            assert_eq!(task_key(&world.answers[&sent]).unwrap(), "t1");
        }
    }
}

#[test]
fn large_notes_wait_for_the_journal_unless_the_disk_has_too_little_for_them() {
    let large = |number: usize| set(&format!("n{number}"), &"x".repeat(NOTE_BYTES_MAX));
    let mut world = world(0);
    let writes = Vec::from_iter((0..8).map(|number| world.send(large(number))));
    world.run_background_work();
    assert!(
        writes
            .iter()
            .all(|sent| matches!(world.answers[sent], Answer::Written(_)))
    );

    let mut world = self::world(0);
    world.disk.volume().free_bytes = 6 << 20;
    world.restart(false, 1, None).unwrap();
    world.run_background_work();
    // The note is in no cache, so the refusal comes only after this excuse.
    let refused = world.send(large(8));
    world.model.excuse(Kind::CannotStore);
    world.run_until_quiet();
    assert_eq!(world.answers[&refused], Kind::CannotStore.into());
    assert!(matches!(
        world.ask(set("small", "fits")),
        Answer::Written(_)
    ));
}
