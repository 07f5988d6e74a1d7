//! The checkpoint thread. It steps its worker, and does jobs for other threads between the steps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::hub::{Hub, Message, send};
use crate::config::limits::{CHECKPOINT_PURGED_BYTES_MIN, MEASURING_INTERVAL_MIN, MEASURING_SHARE};
use crate::protocol::Now;
use crate::storage;
use crate::workers::{CheckpointWorker, JournalJob, Notice};

pub type CheckpointJob = Box<dyn FnOnce(&mut CheckpointWorker) + Send>;

/// Runs `job` on the checkpoint thread, and waits for it.
pub fn ask<T: Send + 'static>(
    hub: &'static Hub,
    job: impl FnOnce(&mut CheckpointWorker) -> T + Send + 'static,
) -> T {
    hub.ask(|responder| {
        let job = move |worker: &mut CheckpointWorker| hub.answer(responder, job(worker));
        send(&hub.checkpoint_thread, Box::new(job));
    })
}

/// Makes a checkpoint now. This must run on the checkpoint thread.
pub fn save_now(hub: &Hub, worker: &mut CheckpointWorker) -> storage::Result<()> {
    let now = Now::read();
    worker.save_now(now, &mut |notice| pass_on(hub, notice, now))
}

/// Checkpoints all that is committed. Returns whether the journals could leave their segments, and
/// so hold none of it any more.
pub fn save_everything(hub: &'static Hub) -> storage::Result<bool> {
    let mut have_all_left = start_segments(hub);
    ask(hub, move |worker| {
        // A new segment needs space before the old one is deleted. This runs on the checkpoint
        // thread, so that no checkpoint takes the ballast back in between.
        if !have_all_left {
            worker
                .checkpointer
                .release_ballast("a journal cannot start a segment");
            have_all_left = start_segments(hub);
        }
        save_now(hub, worker).map(|()| have_all_left)
    })
}

/// Returns whether every journal has left its segment.
fn start_segments(hub: &Hub) -> bool {
    let mut have_all_left = true;
    for journal in &hub.journals {
        have_all_left &= hub.ask(|responder| send(journal, JournalJob::StartSegment(responder)));
    }
    have_all_left
}

/// Leaves everything in the rings and the database file, and nothing in a journal or SQLite's log.
pub fn finish(hub: &'static Hub) -> storage::Result<()> {
    save_everything(hub)?;
    ask(hub, |worker| {
        hub.attrition_log.lock().expect("no holder panics").flush();
        worker.checkpointer.catalog().empty_log()
    })
}

pub fn run(hub: &Hub, mut worker: CheckpointWorker, jobs: &Receiver<CheckpointJob>) {
    let mut next_measurement = Duration::ZERO;
    loop {
        let now = Now::read();
        worker.checkpointer.is_paced = true;
        step(hub, &mut worker, now);
        hub.report_attrition(std::mem::take(&mut worker.checkpointer.attrition));
        if now.steady >= next_measurement {
            next_measurement = measure(hub, &worker);
        }
        if let Ok(job) = jobs.recv_timeout(worker.pause()) {
            // Somebody waits for a job.
            worker.checkpointer.is_paced = false;
            job(&mut worker);
        }
    }
}

fn step(hub: &Hub, worker: &mut CheckpointWorker, now: Now) {
    let pinned_bytes = hub.journal_status.pinned_bytes.load(Relaxed);
    let was_wanted = hub.journal_status.wants_checkpoint();
    let mut has_checkpointed = false;
    let outcome = worker.step(now, &mut |notice| {
        has_checkpointed |= matches!(notice, Notice::Checkpointed { .. });
        pass_on(hub, notice, now);
    });
    if let Err(error) = outcome {
        hub.service.metrics.checkpoint_failures.inc();
        tracing::error!(%error, "a checkpoint failed; its journals are kept, and it will be tried again");
    }
    if has_checkpointed && was_wanted {
        let took = Now::steady() - now.steady;
        hub.journal_status.set_checkpoint_time(took);
    }
    // The allocator keeps freed memory for four seconds, which is into the next checkpoint. That
    // saves busy rooms many page faults. But changes to many rooms or notes free far more, and cost
    // so much themselves that the faults do not count.
    if has_checkpointed && pinned_bytes >= CHECKPOINT_PURGED_BYTES_MIN {
        mimalloc::collect(true);
    }
}

fn pass_on(hub: &Hub, notice: Notice, started: Now) {
    let metrics = &hub.service.metrics;
    match notice {
        Notice::ToShard(core, events) => {
            hub.core_queues[core].post(events.into_iter().map(Message::Shard))
        }
        Notice::ReviewJournals => {
            hub.free_disk_bytes
                .store(hub.directory.free_bytes().unwrap_or(0), Relaxed);
            for journal in &hub.journals {
                send(journal, JournalJob::Review);
            }
        }
        Notice::Checkpointed { saved_anything } => {
            metrics.checkpointed_at.set(started.wall.0 as f64 / 1e6);
            if saved_anything {
                let took = Now::steady() - started.steady;
                metrics.checkpoint_seconds.observe(took.as_secs_f64());
            }
        }
    }
}

/// Finds the size of the largest namespace for the metrics, and returns when to do so again.
///
/// There can be as many namespaces as notes, so the pause grows with the time that this takes.
fn measure(hub: &Hub, worker: &CheckpointWorker) -> Duration {
    let started = Now::steady();
    match worker.checkpointer.catalog().largest_namespace_size() {
        Ok(size) => hub.service.largest_namespace.store(size, Relaxed),
        Err(error) => tracing::warn!(%error, "cannot measure the largest namespace"),
    }
    let took = Now::steady() - started;
    started + MEASURING_INTERVAL_MIN.max(took * MEASURING_SHARE)
}
