//! The random runs, and the proof that they can fail.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::catch_unwind;

use crate::disk::{Barrier, Fault, Phase, SyncSite};
use crate::scenario::run;

const SEEDS_BY_DEFAULT: u64 = 200;
const SEEDS_A_SYNC_MAX: u64 = 1000;
const FAILURES_MAX: usize = 20;

/// Every sync in the storage code, but for SQLite's own and those that lay out a new data directory.
///
/// The search for a seed that misses it starts at the one given here. A change to the workload can
/// make that search longer, and the test prints the seed to give instead.
const SYNCS: [(SyncSite, u64); 11] = [
    ((Phase::Commit, Barrier::File), 2),
    ((Phase::Grant, Barrier::File), 102),
    ((Phase::Grant, Barrier::JournalDirectory), 2),
    ((Phase::Checkpoint, Barrier::File), 0),
    ((Phase::Checkpoint, Barrier::RoomsDirectory), 0),
    ((Phase::Checkpoint, Barrier::Volume), 83),
    ((Phase::Recovery, Barrier::File), 27),
    ((Phase::Recovery, Barrier::DropCachedPages), 43),
    ((Phase::Scrub, Barrier::File), 0),
    ((Phase::Scrub, Barrier::RoomsDirectory), 24),
    ((Phase::Scrub, Barrier::JournalDirectory), 21),
];

/// A run that misses one of these has stopped testing it.
const EVENTS: [&str; 31] = [
    "power cut",
    "kill",
    "write undone by a crash",
    "reap undone by a crash",
    "compaction",
    "redaction",
    "messages removed",
    "checkpoint on a full disk",
    "load of a replaced file",
    "name forgotten",
    "nonce forgotten",
    "note reaped",
    "long poll answered",
    "filtered poll answered",
    "note's poll answered",
    "waiting take answered",
    "task taken",
    "task blocked",
    "watch reset",
    "change watched",
    "disk too slow",
    "retry recognised",
    "CannotRead",
    "CannotStore",
    "Conflict",
    "Frozen",
    "NotAllowed",
    "NoteLimit",
    "RoomLimit",
    "SpentNonce",
    "StaleNonce",
];

pub fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|value| {
        value
            .parse()
            .unwrap_or_else(|_| panic!("{variable} takes a number"))
    })
}

#[test]
fn every_seed_keeps_every_promise() {
    if let Some(seed) = setting("SIMULATION_SEED") {
        return drop(run(seed, None, true));
    }
    let (mut events, mut syncs, mut failed) =
        (BTreeMap::<String, u64>::new(), BTreeSet::new(), Vec::new());
    let first = setting("SIMULATION_FIRST_SEED").unwrap_or(0);
    for seed in first
        ..first
            + setting("SIMULATION_SEEDS")
                .unwrap_or(0)
                .max(SEEDS_BY_DEFAULT)
    {
        let Ok(world) = catch_unwind(|| run(seed, None, false)) else {
            println!(
                "seed {seed} failed; to watch it: SIMULATION_SEED={seed} cargo test --test simulation every_seed"
            );
            failed.push(seed);
            assert!(
                failed.len() < FAILURES_MAX,
                "gave up after seeds {failed:?}"
            );
            continue;
        };
        let volume = world.disk.volume();
        let faults = volume
            .struck
            .iter()
            .map(|(fault, phase)| (format!("{fault:?} in {phase:?}"), 1));
        for (event, count) in world.events.clone().into_iter().chain(faults) {
            *events.entry(event).or_default() += count;
        }
        syncs.extend(&volume.syncs_seen);
    }
    println!("{events:#?}");
    assert!(failed.is_empty(), "seeds {failed:?} failed");

    let phases = [
        Phase::Recovery,
        Phase::Commit,
        Phase::Grant,
        Phase::Checkpoint,
        Phase::Cleanup,
        Phase::Reaping,
    ];
    let faults = phases.iter().flat_map(|phase| {
        [Fault::Error, Fault::Crash].map(|fault| format!("{fault:?} in {phase:?}"))
    });
    for event in faults.chain(EVENTS.map(str::to_owned)) {
        assert!(events.contains_key(&event), "no seed reached: {event}");
    }
    // It guards nothing: a segment's name is synced before its first frame is written.
    syncs.remove(&(Phase::Recovery, Barrier::JournalDirectory));
    // These are the scrub's own syncs, in a start that finishes an erasure.
    syncs.remove(&(Phase::Cleanup, Barrier::File));
    syncs.remove(&(Phase::Cleanup, Barrier::DropCachedPages));
    syncs.remove(&(Phase::Cleanup, Barrier::RoomsDirectory));
    syncs.remove(&(Phase::Cleanup, Barrier::JournalDirectory));
    // Few seeds need it, so slab.rs has a test that does.
    syncs.remove(&(Phase::Scrub, Barrier::DropCachedPages));
    assert_eq!(
        syncs,
        BTreeSet::from(SYNCS.map(|(sync, _)| sync)),
        "each sync must be shown to be needed"
    );
}

#[test]
fn each_missing_sync_is_caught() {
    for (sync, start) in SYNCS {
        let is_caught = |seed: &u64| catch_unwind(|| run(*seed, Some(sync), false)).is_err();
        let first = (start..start + SEEDS_A_SYNC_MAX)
            .find(is_caught)
            .unwrap_or_else(|| panic!("no seed notices that {sync:?} is missing"));
        println!("without {sync:?}, seed {first} is the first to fail");
        // The failure must be that sync's doing.
        run(first, None, false);
        if let Some(seeds) = setting("SIMULATION_SEEDS_A_SYNC") {
            println!(
                "without {sync:?}: {} of {seeds} seeds fail, first {first}",
                (0..seeds).filter(is_caught).count()
            );
        }
    }
}

#[test]
fn a_seed_always_runs_the_same_way() {
    let outcome = |seed| {
        let world = run(seed, None, false);
        let contents = world
            .disk
            .volume()
            .reachable_contents()
            .collect::<Vec<_>>()
            .concat();
        (world.events, world.model.tick, contents)
    };
    for seed in 0..10 {
        assert!(
            outcome(seed) == outcome(seed),
            "seed {seed} cannot be replayed"
        )
    }
}
