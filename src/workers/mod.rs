//! The logic of the threads that use the disk for the shards, as step functions.
//!
//! Nothing here starts a thread, sleeps or reads a clock. The server runs each worker on a thread of
//! its own. The simulation and the benchmarks run the same steps on one thread, in any order.

// A new kind of entry must not compile until every match has decided what to do with it.
#![deny(clippy::wildcard_enum_match_arm)]

mod checkpoint;
mod journal;
mod loads;
mod scans;
mod start;

pub use checkpoint::{CheckpointWorker, Notice, Stage};
pub use journal::{JournalJob, JournalOutput, JournalWorker};
pub use loads::LoadQueue;
pub use start::{Started, start};
