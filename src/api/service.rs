//! What the routes share across cores.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use super::documents::Documents;
use super::metrics::Metrics;
use crate::config::limits::COMMIT_STALL_TIMEOUT;
use crate::coordinator::{Bans, Bodies};
use crate::protocol::Now;
use crate::shard::{Gauges, Shared};

pub struct Service {
    pub shared: Arc<Shared>,
    pub documents: Documents,
    pub metrics: Metrics,
    pub started: Duration,
    pub cores: Vec<CoreState>,
    /// Notes in the fullest namespace, as of a recent checkpoint.
    pub largest_namespace: AtomicU64,
    /// A copy for each core, so that checking a write touches no shared cache line.
    bans: Vec<Padded<RwLock<Arc<Bans>>>>,
}

#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(T);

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
    /// When the commit under way began, in steady milliseconds; 0 between commits.
    pub committing_since_millis: AtomicU64,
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
            cores: cores.clone().map(|_| CoreState::default()).collect(),
            bans: cores.map(|_| Padded::default()).collect(),
            shared,
        }
    }

    pub fn set_bans(&self, bans: Bans) {
        let bans = Arc::new(bans);
        for copy in &self.bans {
            *copy.0.write().expect("no holder panics") = bans.clone();
        }
    }

    pub fn with_bans<T>(&self, core: usize, read: impl FnOnce(&Bans) -> T) -> T {
        read(&self.bans[core].0.read().expect("no holder panics"))
    }

    pub fn total(&self, counter: impl Fn(&CoreState) -> &AtomicU64) -> u64 {
        self.cores
            .iter()
            .map(|core| counter(core).load(Relaxed))
            .sum()
    }

    pub fn can_store(&self, now: Now) -> bool {
        let stalled_since = now.steady.saturating_sub(COMMIT_STALL_TIMEOUT).as_millis() as u64;
        let stalled = |core: &CoreState| {
            (1..stalled_since).contains(&core.committing_since_millis.load(Relaxed))
        };
        !self
            .cores
            .iter()
            .any(|core| core.disk_full.load(Relaxed) || stalled(core))
    }
}
