//! The checkpoint thread: it decides when the checkpointer runs, and tells the cores what came of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};

use super::disk_threads::JournalJob;
use super::hub::{Hub, Message, receive, send};
use crate::config::Settings;
use crate::config::limits::{CHECKPOINT_INTERVAL, MAINTENANCE_STEP_ITEMS};
use crate::protocol::{Name, Now};
use crate::shard::{Request, Ticket};
use crate::storage::{self, Checkpointer, Saved};

/// How often the journals' size is looked at, and the pause between passes while there is more to reap.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub type CheckpointJob = Box<dyn FnOnce(&mut CheckpointThread) + Send>;

pub struct CheckpointThread {
    hub: &'static Hub,
    pub checkpointer: Checkpointer,
    /// While a backup is copying files, none is deleted.
    pub backups: usize,
    next_measurement: Duration,
}

/// Runs `job` on the checkpoint thread, between passes, and waits for it.
pub fn ask<T: Send + 'static>(
    hub: &Hub,
    job: impl FnOnce(&mut CheckpointThread) -> T + Send + 'static,
) -> T {
    let (answer, answered) = bounded(1);
    send(
        &hub.checkpoint_thread,
        Box::new(move |checkpoint_thread: &mut CheckpointThread| {
            _ = answer.send(job(checkpoint_thread))
        }),
    );
    receive(&answered)
}

/// Checkpoints all that is committed. Returns whether the journals could leave their segments, and so hold none of it.
pub fn save_everything(hub: &Hub) -> storage::Result<bool> {
    let (answer, answered) = bounded(hub.journals.len());
    for journal in &hub.journals {
        send(journal, JournalJob::StartSegment(answer.clone()));
    }
    let left = hub
        .journals
        .iter()
        .fold(true, |all, _| receive(&answered) && all);
    ask(hub, CheckpointThread::checkpoint).map(|()| left)
}

/// Leaves everything in the ring files and the database file, and nothing in a journal or SQLite's log.
pub fn finish(hub: &Hub) -> storage::Result<()> {
    save_everything(hub)?;
    ask(hub, |checkpoint_thread| {
        checkpoint_thread.checkpointer.catalog().empty_log()
    })
}

pub fn run(
    hub: &'static Hub,
    checkpointer: Checkpointer,
    checkpoint_jobs: &Receiver<CheckpointJob>,
) {
    let mut checkpoint_thread = CheckpointThread {
        hub,
        checkpointer,
        backups: 0,
        next_measurement: Duration::ZERO,
    };
    // Idle notes are found in the catalog, so a short lifetime needs checkpoints to match.
    let interval =
        CHECKPOINT_INTERVAL.min(Settings::reap_slack(hub.service.shared.settings.idle_seconds) / 3);
    let mut due = Duration::ZERO;
    let mut failed = false;
    loop {
        let started = Now::steady();
        if started >= due || (!failed && hub.journal_status.wants_checkpoint()) {
            let outcome = checkpoint_thread
                .checkpoint()
                .and_then(|()| checkpoint_thread.measure())
                .and_then(|()| checkpoint_thread.reap());
            if let Err(error) = &outcome {
                hub.service.metrics.checkpoint_failures.inc();
                tracing::error!(%error, "a checkpoint failed; its journals are kept, and it will be tried again");
            }
            failed = outcome.is_err() || hub.journal_status.failing.load(Relaxed);
            due = match outcome {
                _ if failed => Now::steady() + RETRY_INTERVAL.min(interval),
                Ok(true) => Now::steady() + LOOK_INTERVAL,
                _ => started + interval,
            };
        }
        if let Ok(job) = checkpoint_jobs.recv_timeout(LOOK_INTERVAL) {
            job(&mut checkpoint_thread);
        }
    }
}

impl CheckpointThread {
    pub fn checkpoint(&mut self) -> storage::Result<()> {
        let started = Now::read();
        let metrics = &self.hub.service.metrics;
        let outcome = self
            .checkpointer
            .checkpoint(started.wall)
            .and_then(|saved| {
                metrics.checkpointed_at.set(started.wall.0 as f64 / 1e6);
                if let Some(saved) = saved {
                    metrics
                        .checkpoint_seconds
                        .observe((Now::steady() - started.steady).as_secs_f64());
                    self.announce(saved);
                }
                if self.backups == 0 {
                    self.checkpointer.delete_obsolete()
                } else {
                    Ok(())
                }
            });
        for journal in &self.hub.journals {
            send(journal, JournalJob::Review);
        }
        outcome
    }

    fn announce(&self, saved: Saved) {
        let rooms = self.by_owner(saved.rooms, |update| update.room.name);
        for (core, (rooms, through)) in rooms.into_iter().zip(saved.through).enumerate() {
            self.hub.run_on(core, move |core| {
                core.shard
                    .borrow_mut()
                    .on_saved(rooms, through, Now::read())
            });
        }
    }

    /// There can be as many namespaces as notes, so this takes a thousandth of the time at most.
    fn measure(&mut self) -> storage::Result<()> {
        let started = Now::steady();
        if started >= self.next_measurement {
            self.hub.service.largest_namespace.store(
                self.checkpointer.catalog().largest_namespace_size()?,
                Relaxed,
            );
            self.next_measurement = started + (Now::steady() - started) * 1000;
        }
        Ok(())
    }

    /// Returns whether there is more to do.
    fn reap(&mut self) -> storage::Result<bool> {
        let now = Now::read().wall;
        let (forgotten, more_names) = self.checkpointer.forget_names(now)?;
        for (core, names) in self
            .by_owner(forgotten, |name| *name)
            .into_iter()
            .enumerate()
        {
            if !names.is_empty() {
                self.hub.run_on(core, move |core| {
                    core.shard.borrow_mut().on_forgotten(&names)
                });
            }
        }
        let (idle, more_notes) = self.checkpointer.idle_notes(now)?;
        for step in idle.chunks(MAINTENANCE_STEP_ITEMS) {
            for (mailbox, ids) in self
                .hub
                .mailboxes
                .iter()
                .zip(self.by_owner(step.to_vec(), |id| id.home()))
            {
                mailbox.post(
                    ids.into_iter()
                        .map(|id| Message::Request(Ticket::NOBODY, Request::ExpireNote(id))),
                );
            }
            // Each needs a load, and clients' loads should not queue behind thousands of them.
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(more_names || more_notes)
    }

    fn by_owner<T>(&self, items: Vec<T>, home: impl Fn(&T) -> Name) -> Vec<Vec<T>> {
        let mut shares: Vec<_> = self.hub.mailboxes.iter().map(|_| Vec::new()).collect();
        for item in items {
            shares[self.hub.service.shared.owner(&home(&item))].push(item);
        }
        shares
    }
}
