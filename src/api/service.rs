//! What the routes share across cores.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::documents::Documents;
use super::monitoring::metrics::Metrics;
use crate::coordinator::Bodies;
use crate::protocol::{Now, Refusal};
use crate::shard::{Gauges, Shared};

pub struct Service {
    pub shared: Arc<Shared>,
    pub documents: Documents,
    pub metrics: Metrics,
    pub started: Duration,
    pub cores: Vec<CoreState>,
    /// Notes in the fullest namespace, as of a recent checkpoint.
    pub largest_namespace: AtomicU64,
}

/// Written by one core or its journal, and read by any.
#[repr(align(128))]
#[derive(Default)]
pub struct CoreState {
    pub reads: AtomicU64,
    pub writes: AtomicU64,
    pub creations: AtomicU64,
    pub rate_limited: AtomicU64,
    pub duplicates: AtomicU64,
    pub proxied_ignored: AtomicU64,
    pub bodies: Bodies,
    pub disk_full: AtomicBool,
    /// Whether a write has waited too long for this core's journal.
    pub writes_are_stuck: AtomicBool,
}

/// What only the cores, the coordinator and the checkpoint thread know, gathered on request.
#[derive(Default)]
pub struct Survey {
    pub shards: Vec<Gauges>,
    pub connections: usize,
    pub connections_max: usize,
    pub clients: usize,
    pub lag_bytes: u64,
    pub dropped_log_lines: usize,
    pub free_disk_bytes: u64,
    /// Oldest first.
    pub history: Arc<Vec<serde_json::Value>>,
}

impl Service {
    pub fn new(shared: Arc<Shared>) -> Self {
        let cores = 0..shared.settings.cores;
        Self {
            documents: Documents::new(&shared.settings),
            metrics: Metrics::default(),
            started: Now::steady(),
            largest_namespace: 0.into(),
            cores: cores.map(|_| CoreState::default()).collect(),

            shared,
        }
    }

    pub fn total(&self, counter: impl Fn(&CoreState) -> &AtomicU64) -> u64 {
        self.cores
            .iter()
            .map(|core| counter(core).load(Relaxed))
            .sum()
    }

    /// Whether what is in memory is the latest there is, as on a single node it always is.
    pub fn is_authoritative(&self) -> bool {
        self.shared.settings.cluster.is_none()
            || self.shared.standing.holds_lease(Now::since_boot())
    }

    /// A standby is ready while it can serve reads.
    pub fn check_ready(&self) -> Result<(), Refusal> {
        if !self.is_in_touch() {
            return Err(Refusal::out_of_touch());
        }
        if !self.can_store() {
            return Err(Refusal::cannot_store());
        }
        Ok(())
    }

    /// Whether this host has lately had all of its cluster's writes. A single node always has.
    pub fn is_in_touch(&self) -> bool {
        let standing = &self.shared.standing;
        let now = Now::since_boot();
        self.shared.settings.cluster.is_none() || standing.is_in_touch(now)
    }

    pub fn can_store(&self) -> bool {
        let cannot_store =
            |core: &CoreState| core.disk_full.load(Relaxed) || core.writes_are_stuck.load(Relaxed);
        !self.cores.iter().any(cannot_store)
    }
}
