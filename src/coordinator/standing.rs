//! Where this host stands in its cluster. The cluster's threads write this, and every core reads it.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::config::limits::{BARRIER_WAIT_MAX, STALE_READS_SILENCE_MIN};
use crate::storage::journal::LogPosition;

/// The whole cluster, as this host last heard of it.
#[derive(Clone, Debug, Default)]
pub struct Overview {
    /// The primary's name, if there is one.
    pub primary: Option<String>,
    pub primary_peer_address: Option<String>,
    /// The index of the log's last record.
    pub head: u64,
    /// The live hosts that have the data and keep up with the log.
    pub copies: u64,
    /// The size of the records that etcd still keeps.
    pub log_bytes: u64,
}

/// Times here are on the boot clock, which goes on while the machine is suspended.
#[derive(Debug)]
pub struct Standing {
    /// A host is the primary only once every shard has heard so, and has applied all before that.
    standby_shards: AtomicUsize,
    lease_ends_micros: AtomicU64,
    /// When this host last had all of the log, or 0 if it has not since its start.
    touched_micros: AtomicU64,
    /// When etcd last told this host how the cluster stands.
    heard_micros: AtomicU64,
    /// When this host last had no trim or compaction of etcd left to do.
    trimmed_micros: AtomicU64,
    is_stopping: AtomicBool,
    applied: AtomicU64,
    /// The index of the last record that this host has followed and that erases something.
    last_erasure: AtomicU64,
    /// On the primary, where the log ends once every append that has been sent has landed.
    log_end: Mutex<Option<LogPosition>>,
    overview: Mutex<Overview>,
}

impl Standing {
    /// A single node has no standby shards.
    pub fn new(standby_shards: usize) -> Self {
        Self {
            standby_shards: standby_shards.into(),
            lease_ends_micros: 0.into(),
            touched_micros: 0.into(),
            heard_micros: 0.into(),
            trimmed_micros: 0.into(),
            is_stopping: false.into(),
            applied: 0.into(),
            last_erasure: 0.into(),
            log_end: Mutex::default(),
            overview: Mutex::default(),
        }
    }

    pub fn is_standby(&self) -> bool {
        self.standby_shards.load(Acquire) > 0
    }

    pub fn count_promoted_shard(&self) {
        let before = self.standby_shards.fetch_sub(1, Release);
        assert!(before > 0, "each shard is promoted once");
    }

    /// Whether this host is the primary, and no other can have become so.
    pub fn holds_lease(&self, now: Duration) -> bool {
        micros(now) < self.lease_ends_micros.load(Relaxed)
            && !self.is_standby()
            && !self.is_stopping()
    }

    pub fn extend_lease(&self, until: Duration) {
        self.lease_ends_micros.store(micros(until), Relaxed);
    }

    /// The primary must call this before it sends an append, since a standby may show the record
    /// before the primary hears that it has landed.
    pub fn set_log_end(&self, end: LogPosition) {
        *self.log_end.lock().expect("no holder panics") = Some(end);
    }

    /// Whether this host is the primary, and a standby at `position` has the whole log. The
    /// standby's question must have arrived before `now` was read.
    pub fn vouches_for(&self, position: LogPosition, now: Duration) -> bool {
        self.holds_lease(now) && *self.log_end.lock().expect("no holder panics") == Some(position)
    }

    /// Whether this host was lately up to date, so that a read is worth waiting for.
    pub fn is_in_touch(&self, now: Duration) -> bool {
        let touched = self.touched_at();
        self.holds_lease(now) || touched.is_some_and(|then| now < then + BARRIER_WAIT_MAX)
    }

    /// Says that this host has applied all that the log held at `then`.
    pub fn record_touch(&self, then: Duration) {
        self.touched_micros.fetch_max(micros(then), Relaxed);
    }

    /// The latest time at which this host is known to have had all of the log.
    pub fn current_at(&self, now: Duration) -> Option<Duration> {
        if self.holds_lease(now) {
            return Some(now);
        }
        self.touched_at()
    }

    fn touched_at(&self) -> Option<Duration> {
        let touched = self.touched_micros.load(Relaxed);
        (touched > 0).then(|| Duration::from_micros(touched))
    }

    /// Whether a host that cannot confirm its copy may serve it as stale, if the operator allows that.
    ///
    /// A host that has just started, or that hears from etcd, is about to learn of removed tokens
    /// and of erasures. So it refuses until it has.
    pub fn may_read_stale(&self, now: Duration) -> bool {
        let heard = Duration::from_micros(self.heard_micros.load(Relaxed));
        self.touched_at().is_some() && now >= heard + STALE_READS_SILENCE_MIN
    }

    /// How long the primary has been unable to trim and compact etcd.
    pub fn trim_age(&self, now: Duration) -> Duration {
        now.saturating_sub(Duration::from_micros(self.trimmed_micros.load(Relaxed)))
    }

    pub fn record_trim(&self, now: Duration) {
        self.trimmed_micros.store(micros(now), Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Acquire)
    }

    /// Ends this host's trust in its lease for good. This must come before the lease is given up.
    pub fn stop(&self) {
        self.is_stopping.store(true, Release);
    }

    /// The index of the last record that this host's journals hold.
    pub fn applied(&self) -> u64 {
        self.applied.load(Acquire)
    }

    pub fn set_applied(&self, index: u64) {
        self.applied.store(index, Release);
    }

    /// Read `applied` first. Every erasure up to that index then shows here.
    pub fn last_erasure(&self) -> u64 {
        self.last_erasure.load(Relaxed)
    }

    pub fn record_erasure(&self, index: u64) {
        self.last_erasure.store(index, Relaxed);
    }

    pub fn overview(&self) -> Overview {
        self.overview.lock().expect("no holder panics").clone()
    }

    pub fn set_overview(&self, overview: Overview, now: Duration) {
        self.heard_micros.store(micros(now), Relaxed);
        *self.overview.lock().expect("no holder panics") = overview;
    }
}

fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_primary_within_its_lease_vouches_and_only_for_the_whole_log() {
        let at = Duration::from_secs;
        let first = LogPosition::default().after(b"one");
        let standing = Standing::new(1);
        standing.extend_lease(at(3));
        standing.set_log_end(first);
        assert!(!standing.vouches_for(first, at(1)));

        standing.count_promoted_shard();
        assert!(standing.vouches_for(first, at(1)));
        assert!(!standing.vouches_for(first, at(3)));
        assert!(!standing.vouches_for(LogPosition::default().after(b"two"), at(1)));

        standing.set_log_end(first.after(b"two"));
        assert!(!standing.vouches_for(first, at(1)));
    }

    #[test]
    fn stale_reads_need_a_copy_that_was_once_current_and_an_etcd_that_is_silent() {
        let at = Duration::from_secs;
        let standing = Standing::new(1);
        assert!(!standing.may_read_stale(at(100)));

        standing.record_touch(at(100));
        standing.set_overview(Overview::default(), at(110));
        assert!(!standing.is_in_touch(at(111)));
        assert!(!standing.may_read_stale(at(111)));
        assert!(standing.may_read_stale(at(112)));
    }
}
