//! What the journals and the checkpoint know of each other.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::{BatchNumber, LogPosition, REPLAYED_BATCH};
use crate::config::limits::*;
use crate::storage::headroom::Headroom;

/// How far a stream is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalMark {
    pub position: u64,
    pub batch: BatchNumber,
    /// Where the segment being written starts.
    pub segment_start: u64,
    /// Summed over the batches up to here.
    pub pinned_bytes: u64,
}

#[derive(Debug)]
pub struct JournalStatus {
    pub run: u64,
    /// A standby must fit whole records of its cluster's log, so its reserve never shrinks.
    pub is_in_cluster: bool,
    pub(super) marks: Vec<Mutex<JournalMark>>,
    /// In a cluster, the marks at the end of the last record that every journal holds its share of.
    cut: Mutex<Option<(Vec<JournalMark>, LogPosition)>>,
    /// In a cluster, how much of the log a checkpoint has saved.
    saved_log: Mutex<LogPosition>,
    /// Journal bytes that no checkpoint has saved.
    pub lag_bytes: AtomicU64,
    /// The same for the batches' pinned memory.
    pub pinned_bytes: AtomicU64,
    /// How long the last checkpoint took that the backlog had asked for.
    checkpoint_micros: AtomicU64,
    /// What was last found free beyond the ballast.
    pub free_bytes: AtomicU64,
    /// Set while checkpoints fail, or the disk lacks the space that `headroom` asks for.
    pub failing: AtomicBool,
}

impl JournalStatus {
    pub fn new(run: u64, cores: usize, lag_bytes: u64) -> Self {
        let start = JournalMark {
            position: 0,
            batch: REPLAYED_BATCH,
            segment_start: 0,
            pinned_bytes: 0,
        };
        let marks = (0..cores).map(|_| Mutex::new(start)).collect();
        Self {
            run,
            marks,
            cut: Mutex::default(),
            saved_log: Mutex::default(),
            lag_bytes: lag_bytes.into(),
            pinned_bytes: 0.into(),
            checkpoint_micros: (CHECKPOINT_TIME_GUESS.as_micros() as u64).into(),
            is_in_cluster: false,
            free_bytes: u64::MAX.into(),
            failing: false.into(),
        }
    }

    pub fn headroom(&self) -> Headroom {
        Headroom {
            free_bytes: self.free_bytes.load(Relaxed),
            cores: self.marks.len() as u64,
        }
    }

    /// A changed room or note takes a block or a page on disk, however short its entry is. Its
    /// pinned memory stands for that.
    pub(super) fn unsaved_bytes(&self) -> u64 {
        self.lag_bytes.load(Relaxed) + self.pinned_bytes.load(Relaxed)
    }

    /// What is unsaved, as a share of the nearest limit at which writers wait.
    pub(super) fn backlog(&self) -> f64 {
        self.journal_backlog().max(self.pinned_backlog())
    }

    fn journal_backlog(&self) -> f64 {
        share(self.lag_bytes.load(Relaxed), CHECKPOINT_LAG_BYTES_MAX)
    }

    /// The greater of the shares of memory and of disk space.
    fn pinned_backlog(&self) -> f64 {
        let of_memory = share(self.pinned_bytes.load(Relaxed), CHECKPOINT_PINNED_BYTES_MAX);
        let disk_bytes_max = self.headroom().unsaved_bytes_max() / 2;
        of_memory.max(share(self.unsaved_bytes(), disk_bytes_max))
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.backlog() >= 0.5
    }

    /// Long journals alone are saved quickly, so their checkpoint can go on resting for a while.
    pub fn allows_rests(&self) -> bool {
        self.journal_backlog() < 0.75 && self.pinned_backlog() < 0.5
    }

    pub fn is_far_behind(&self) -> bool {
        self.backlog() >= 1.0
    }

    pub(super) fn checkpoint_time(&self) -> Duration {
        Duration::from_micros(self.checkpoint_micros.load(Relaxed))
    }

    pub fn set_checkpoint_time(&self, time: Duration) {
        self.checkpoint_micros
            .store(time.as_micros() as u64, Relaxed);
    }

    /// Says that the journals now hold a cluster's log up to `position`, and nothing beyond it.
    /// From the first call on, a checkpoint saves only up to such a cut.
    pub fn cut_at(&self, position: LogPosition) {
        *self.cut.lock().expect("no holder panics") = Some((self.marks(), position));
    }

    /// How far the next checkpoint goes in each journal, and in a cluster's log.
    pub fn checkpoint_target(&self) -> (Vec<JournalMark>, Option<LogPosition>) {
        match &*self.cut.lock().expect("no holder panics") {
            Some((marks, position)) => (marks.clone(), Some(*position)),
            None => (self.marks(), None),
        }
    }

    pub fn saved_log(&self) -> LogPosition {
        *self.saved_log.lock().expect("no holder panics")
    }

    pub fn set_saved_log(&self, position: LogPosition) {
        *self.saved_log.lock().expect("no holder panics") = position;
    }

    pub fn marks(&self) -> Vec<JournalMark> {
        self.marks
            .iter()
            .map(|mark| *mark.lock().expect("no holder panics"))
            .collect()
    }
}

fn share(bytes: u64, limit: u64) -> f64 {
    bytes as f64 / limit as f64
}
