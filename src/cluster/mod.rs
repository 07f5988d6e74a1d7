//! Several hosts that keep the same data, with etcd as their log, their lease and their fence.
//!
//! docs/cluster.md describes it. The logic is in [`Replica`] and [`hosts`], which need no network, so
//! the simulation runs them on a fake log. What speaks to etcd and to other hosts is built only with
//! the `cluster` feature.

#[cfg(feature = "cluster")]
pub mod etcd;
pub mod hosts;
#[cfg(feature = "cluster")]
pub mod join;
mod log;
#[cfg(feature = "cluster")]
pub mod peer;
mod replica;

pub use log::{
    Change, Epoch, LogCondition, LogHead, LogOutcome, LogReading, LogRecord, Primary, Transaction,
};
pub use replica::{Replica, ReplicaFailure, ReplicaOutput};
