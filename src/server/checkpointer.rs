//! The checkpoint thread: it decides when the keeper runs, and tells the cores what came of it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};

use super::disk_threads::JournalJob;
use super::hub::{Hub, Message, receive, send};
use crate::config::Settings;
use crate::config::limits::{CHECKPOINT_INTERVAL, MAINTENANCE_STEP_ITEMS};
use crate::protocol::{Name, Now};
use crate::shard::{Request, Ticket};
use crate::storage::{self, Keeper, Saved};

/// How often the journals' size is looked at, and the pause between passes while there is more to reap.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub type Chore = Box<dyn FnOnce(&mut Checkpointer) + Send>;

pub struct Checkpointer {
    hub: &'static Hub,
    pub keeper: Keeper,
    /// While a backup is copying files, none is deleted.
    pub backups: usize,
    next_measurement: Duration,
}

/// Runs `chore` on the checkpoint thread, between passes, and waits for it.
pub fn ask<T: Send + 'static>(
    hub: &Hub,
    chore: impl FnOnce(&mut Checkpointer) -> T + Send + 'static,
) -> T {
    let (answer, answered) = bounded(1);
    send(
        &hub.checkpointer,
        Box::new(move |checkpointer: &mut Checkpointer| _ = answer.send(chore(checkpointer))),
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
    ask(hub, Checkpointer::checkpoint).map(|()| left)
}

/// Leaves everything in the ring files and the database file, and nothing in a journal or SQLite's log.
pub fn finish(hub: &Hub) -> storage::Result<()> {
    save_everything(hub)?;
    ask(hub, |checkpointer| {
        checkpointer.keeper.catalog().empty_log()
    })
}

pub fn run(hub: &'static Hub, keeper: Keeper, chores: &Receiver<Chore>) {
    let mut checkpointer = Checkpointer {
        hub,
        keeper,
        backups: 0,
        next_measurement: Duration::ZERO,
    };
    // Idle notes are found in the catalog, so a short lifetime needs checkpoints to match.
    let interval = CHECKPOINT_INTERVAL
        .min(Settings::reap_slack(hub.service.commons.settings.idle_seconds) / 3);
    let mut due = Duration::ZERO;
    let mut failed = false;
    loop {
        let started = Now::steady();
        if started >= due || (!failed && hub.progress.wants_checkpoint()) {
            let outcome = checkpointer
                .checkpoint()
                .and_then(|()| checkpointer.measure())
                .and_then(|()| checkpointer.reap());
            if let Err(error) = &outcome {
                hub.service.metrics.checkpoint_failures.inc();
                tracing::error!(%error, "a checkpoint failed; its journals are kept, and it will be tried again");
            }
            failed = outcome.is_err() || hub.progress.failing.load(Relaxed);
            due = match outcome {
                _ if failed => Now::steady() + RETRY_INTERVAL.min(interval),
                Ok(true) => Now::steady() + LOOK_INTERVAL,
                _ => started + interval,
            };
        }
        if let Ok(chore) = chores.recv_timeout(LOOK_INTERVAL) {
            chore(&mut checkpointer);
        }
    }
}

impl Checkpointer {
    pub fn checkpoint(&mut self) -> storage::Result<()> {
        let started = Now::read();
        let metrics = &self.hub.service.metrics;
        let outcome = self.keeper.checkpoint(started.wall).and_then(|saved| {
            metrics.checkpointed_at.set(started.wall.0 as f64 / 1e6);
            if let Some(saved) = saved {
                metrics
                    .checkpoint_seconds
                    .observe((Now::steady() - started.steady).as_secs_f64());
                self.announce(saved);
            }
            if self.backups == 0 {
                self.keeper.delete_obsolete()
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
        let rooms = self.by_owner(saved.rooms, |update| &update.room.name);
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
            self.hub
                .service
                .largest_namespace
                .store(self.keeper.catalog().largest_namespace_size()?, Relaxed);
            self.next_measurement = started + (Now::steady() - started) * 1000;
        }
        Ok(())
    }

    /// Returns whether there is more to do.
    fn reap(&mut self) -> storage::Result<bool> {
        let now = Now::read().wall;
        let (forgotten, more_names) = self.keeper.forget_names(now)?;
        for (core, names) in self
            .by_owner(forgotten, |name| name)
            .into_iter()
            .enumerate()
        {
            if !names.is_empty() {
                self.hub.run_on(core, move |core| {
                    core.shard.borrow_mut().on_forgotten(&names)
                });
            }
        }
        let (idle, more_notes) = self.keeper.idle_notes(now)?;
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

    fn by_owner<T>(&self, items: Vec<T>, home: impl Fn(&T) -> &Name) -> Vec<Vec<T>> {
        let mut shares: Vec<_> = self.hub.mailboxes.iter().map(|_| Vec::new()).collect();
        for item in items {
            shares[self.hub.service.commons.owner(home(&item))].push(item);
        }
        shares
    }
}
