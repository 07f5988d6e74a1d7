//! The random runs of a cluster, and the proof that they can fail.

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use super::Safeguard;
use super::scenario::run;
use crate::seeds::setting;

const SEEDS_BY_DEFAULT: u64 = 100;
const SEEDS_A_SAFEGUARD_MAX: u64 = 300;
const FAILURES_MAX: usize = 10;

/// A run that misses one of these has stopped testing it.
const EVENTS: [&str; 18] = [
    "promotion",
    "deposed by the log",
    "deposed by the lease",
    "append landed late",
    "append turned down",
    "claim landed late",
    "trim",
    "left behind",
    "copy for a dropped host",
    "copy for a wiped host",
    "write answered",
    "write stored with no word of it",
    "retry recognised",
    "read on the primary",
    "read on a standby",
    "long poll on a standby",
    "primary vouched",
    "primary did not vouch",
];

#[test]
fn each_cluster_keeps_every_promise() {
    if let Some(seed) = setting("SIMULATION_SEED") {
        return drop(run(seed, None, true));
    }
    let first = setting("SIMULATION_FIRST_SEED").unwrap_or(0);
    let count = setting("SIMULATION_CLUSTER_SEEDS").unwrap_or(0);
    let mut events = BTreeMap::<_, u64>::new();
    let mut failed = Vec::new();
    for seed in first..first + count.max(SEEDS_BY_DEFAULT) {
        let Ok(cluster) = catch_unwind(|| run(seed, None, false)) else {
            println!(
                "seed {seed} failed; to watch it: SIMULATION_SEED={seed} cargo test --test simulation each_cluster"
            );
            failed.push(seed);
            assert!(
                failed.len() < FAILURES_MAX,
                "gave up after seeds {failed:?}"
            );
            continue;
        };
        for (event, count) in cluster.events {
            *events.entry(event).or_default() += count;
        }
    }
    println!("{events:#?}");
    assert!(failed.is_empty(), "seeds {failed:?} failed");
    for event in EVENTS {
        assert!(events.contains_key(event), "no seed reached: {event}");
    }
}

#[test]
fn a_missing_epoch_compare_is_caught() {
    assert_caught(Safeguard::EpochCompare);
}

#[test]
fn a_missing_head_compare_is_caught() {
    assert_caught(Safeguard::HeadCompare);
}

#[test]
fn a_missing_read_barrier_is_caught() {
    assert_caught(Safeguard::ReadBarrier);
}

#[test]
fn a_primary_that_vouches_blindly_is_caught() {
    assert_caught(Safeguard::PrimarysCheck);
}

fn assert_caught(omitted: Safeguard) {
    let is_caught = |seed: &u64| catch_unwind(|| run(*seed, Some(omitted), false)).is_err();
    let first = (0..SEEDS_A_SAFEGUARD_MAX).find(is_caught);
    let first = first.unwrap_or_else(|| panic!("no seed notices that {omitted:?} is missing"));
    println!("without {omitted:?}, seed {first} is the first to fail");
    // The failure must be that safeguard's doing.
    run(first, None, false);
}

#[test]
fn a_cluster_always_runs_the_same_way() {
    let outcome = |seed| {
        let cluster = run(seed, None, false);
        (cluster.events, cluster.model.tick, cluster.log.head)
    };
    for seed in 0..3 {
        assert_eq!(
            outcome(seed),
            outcome(seed),
            "seed {seed} cannot be replayed"
        );
    }
}
