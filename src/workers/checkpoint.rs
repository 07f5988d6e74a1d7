//! The checkpoint thread: it saves what is committed, tells the shards, and then cleans up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::scans::Scans;
use crate::config::Settings;
use crate::config::limits::{
    CHECKPOINT_INTERVAL, CHECKPOINT_LOOK_INTERVAL, CHECKPOINT_RETRY_INTERVAL, SCAN_PAUSE,
};
use crate::protocol::Now;
use crate::shard::{Event, Shared};
use crate::storage::catalog::Scrub;
use crate::storage::journal::{BatchNumber, JournalStatus};
use crate::storage::{self, Checkpointer, Saved};

/// What the worker has for other threads. Each notice must be sent before the step goes on.
pub enum Notice {
    /// These events must go to this core, in order.
    ToShard(usize, Vec<Event>),
    /// Each journal must get a `JournalJob::Review`.
    ReviewJournals,
    /// A checkpoint has succeeded.
    Checkpointed { saved_anything: bool },
}

/// What the next step does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Makes a checkpoint, if one is due.
    Checkpoint,
    /// Deletes the rings that the checkpoint has replaced. The shards have been told of it by then,
    /// so one that finds a ring missing can tell that from damage.
    Clean,
    /// Proposes one page of what may be due for reaping.
    Scan,
}

pub struct CheckpointWorker {
    pub checkpointer: Checkpointer,

    shared: Arc<Shared>,
    journal_status: Arc<JournalStatus>,
    stage: Stage,
    /// When the next checkpoint is due, on the steady clock.
    due_at: Duration,
    has_failed: bool,
    /// Whether an earlier run ended in the middle of an erasure.
    inherits_scrub: bool,
    /// For each core, the last batch that is saved.
    saved_through: Vec<BatchNumber>,
    scans: Scans,
}

impl CheckpointWorker {
    pub fn new(
        checkpointer: Checkpointer,
        shared: Arc<Shared>,
        journal_status: Arc<JournalStatus>,
    ) -> Self {
        Self {
            checkpointer,

            stage: Stage::Checkpoint,
            due_at: Duration::ZERO,
            has_failed: false,
            inherits_scrub: true,
            saved_through: vec![0; shared.settings.cores],
            scans: Scans::default(),
            shared,
            journal_status,
        }
    }

    /// Does the next thing, if any is due. After an error it can simply be called again.
    pub fn step(&mut self, now: Now, notify: &mut impl FnMut(Notice)) -> storage::Result<()> {
        let stage = self.stage;
        self.stage = Stage::Scan;
        match stage {
            Stage::Checkpoint if self.is_due(now) => self.checkpoint(now, notify),
            Stage::Checkpoint => Ok(()),
            Stage::Clean => self.clean(notify),
            Stage::Scan => {
                self.stage = Stage::Checkpoint;
                self.scan(now, notify)
            }
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        match self.stage {
            Stage::Clean | Stage::Scan => Duration::ZERO,
            Stage::Checkpoint if self.scans.is_under_way() => SCAN_PAUSE,
            Stage::Checkpoint => CHECKPOINT_LOOK_INTERVAL,
        }
    }

    /// Makes the next checkpoint due at once.
    pub fn hurry(&mut self) {
        self.due_at = Duration::ZERO;
    }

    /// Makes a checkpoint and cleans up after it, whether or not one is due.
    pub fn save_now(&mut self, now: Now, notify: &mut impl FnMut(Notice)) -> storage::Result<()> {
        self.checkpoint(now, notify)?;
        self.step(now, notify)
    }

    fn is_due(&self, now: Now) -> bool {
        now.steady >= self.due_at || (!self.has_failed && self.journal_status.wants_checkpoint())
    }

    /// Idle notes are found in the catalog, so a short idle period needs checkpoints to match.
    fn interval(&self) -> Duration {
        match self.shared.settings.idle_seconds {
            0 => CHECKPOINT_INTERVAL,
            seconds => CHECKPOINT_INTERVAL.min(Settings::reap_slack(seconds) / 3),
        }
    }

    fn checkpoint(&mut self, now: Now, notify: &mut impl FnMut(Notice)) -> storage::Result<()> {
        let outcome = self.checkpointer.checkpoint(now.wall);
        self.has_failed = outcome.is_err() || self.journal_status.failing.load(Relaxed);
        let mut interval = self.interval();
        if self.has_failed {
            interval = interval.min(CHECKPOINT_RETRY_INTERVAL);
        }
        self.due_at = now.steady + interval;
        let saved = outcome.inspect_err(|_| notify(Notice::ReviewJournals))?;

        let saved_anything = saved.is_some();
        notify(Notice::Checkpointed { saved_anything });
        if let Some(saved) = saved {
            self.announce(saved, notify);
        }
        // A standby removes nothing by itself. The primary's removals come to it in the log.
        if !self.shared.standing.is_standby() {
            self.scans.restart(now.wall);
        }
        self.stage = Stage::Clean;
        Ok(())
    }

    fn announce(&mut self, saved: Saved, notify: &mut impl FnMut(Notice)) {
        // The shards have evicted what was saved, so no checkpoint may save less than the last.
        let mut progress = self.saved_through.iter().zip(&saved.through);
        assert!(
            progress.all(|(before, now)| before <= now),
            "a checkpoint went back"
        );
        let mut shares = vec![Vec::new(); saved.through.len()];
        for update in saved.rooms {
            shares[self.shared.owner(&update.room.name)].push(update);
        }
        for (core, rooms) in shares.into_iter().enumerate() {
            let through = saved.through[core];
            notify(Notice::ToShard(core, vec![Event::Saved { rooms, through }]));
        }
        self.saved_through = saved.through;
    }

    fn clean(&mut self, notify: &mut impl FnMut(Notice)) -> storage::Result<()> {
        let outcome = self.delete_files();
        // The journals are told last, since deleting files may be what gives them space again.
        notify(Notice::ReviewJournals);
        outcome
    }

    fn delete_files(&mut self) -> storage::Result<()> {
        self.checkpointer.delete_obsolete()?;
        if self.checkpointer.has_backups() {
            return Ok(());
        }
        // The first checkpoint of a run leaves nothing of earlier runs' journals, so an erasure that
        // a crash interrupted can be finished here.
        let owed = self.checkpointer.ledger().scrub_owed;
        if std::mem::take(&mut self.inherits_scrub) && owed != Scrub::Nothing {
            self.checkpointer.scrub(owed)?;
        }
        Ok(())
    }

    fn scan(&mut self, now: Now, notify: &mut impl FnMut(Notice)) -> storage::Result<()> {
        let jobs = self.scans.step(
            &self.checkpointer,
            &self.shared,
            &self.saved_through,
            now.wall,
        )?;
        for (core, events) in jobs.into_iter().enumerate() {
            if !events.is_empty() {
                notify(Notice::ToShard(core, events));
            }
        }
        Ok(())
    }
}
