//! The real shards, workers and storage on a fake clock and a faulty disk, checked against a plain model.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SIMULATION_SEEDS=100000` | Runs that many seeds. With `--nocapture`, prints what they reached. |
//! | `SIMULATION_FIRST_SEED=100000` | Starts there, to share a long run between processes. |
//! | `SIMULATION_SEED=7` | Runs that seed alone, and prints each step. |
//! | `SIMULATION_CLUSTER_SEEDS=10000` | Runs that many seeds of a cluster. |
//! | `SIMULATION_SEEDS_A_SYNC=1000` | Counts how many of that many seeds notice each missing sync. |

mod calls;
mod checks;
mod cluster;
mod damage;
mod disk;
mod host;
mod lasting;
mod leases;
mod migration;
mod model;
mod operation;
mod request;
mod retention;
mod scenario;
mod seeds;
mod slab;
mod stalls;
mod teams;
mod workload;
mod world;
