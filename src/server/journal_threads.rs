//! The journal threads, one for each core. They block on the disk so that the cores need not.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use crossbeam_channel::{Receiver, Select};

use super::hub::{Hub, Message};
use super::{exit_for_restart, spawn};
use crate::protocol::Now;
use crate::shard::{Event, Responder};
use crate::storage::journal::{Grant, Throttle};
use crate::workers::{JournalJob, JournalOutput, JournalWorker};

/// Each core's journal, and the far ends of the hub's channels to whoever runs them.
pub struct Journals {
    pub workers: Vec<JournalWorker>,
    pub jobs: Vec<Receiver<JournalJob>>,
    pub barriers: Receiver<Responder<()>>,
}

/// Starts a single node's journal threads.
pub fn start(hub: &'static Hub, journals: Journals) -> anyhow::Result<()> {
    for (core, (mut worker, jobs)) in journals.workers.into_iter().zip(journals.jobs).enumerate() {
        // The first grant goes out before the first request, so that `/readyz` is true from the start.
        work(hub, core, &mut worker).context("cannot start a journal")?;
        spawn(format!("journal-{core}"), move || {
            run(hub, core, worker, &jobs)
        })?;
    }
    Ok(())
}

fn run(hub: &Hub, core: usize, mut worker: JournalWorker, jobs: &Receiver<JournalJob>) {
    // `Receiver::recv` spins and yields before it sleeps, which takes the CPU from a core that has
    // just been woken to send the replies. A `Select` sleeps at once.
    let mut select = Select::new();
    select.recv(jobs);
    let mut is_busy = false;
    let mut throttle = Throttle::default();
    while let Ok(first) = select.select().recv(jobs) {
        // Waking this thread can take the CPU from its core, which may have more writes ready. A
        // sync costs as much CPU as several writes, so the core goes first and they share one. A
        // lone writer has nobody to share with. A core that is checking signatures has gathered its
        // batch already, and would keep the CPU for a whole time slice.
        let was_kept_open = matches!(&first, JournalJob::Commit(batch) if batch.was_kept_open);
        if is_busy && !was_kept_open {
            std::thread::yield_now();
        }
        worker.accept(first);
        for job in jobs.try_iter() {
            worker.accept(job);
        }
        match work(hub, core, &mut worker) {
            Ok(entries) => is_busy = entries > 1 || !jobs.is_empty(),
            // Memory already holds what the journal may not, and a failed sync cannot be trusted again.
            Err(error) => exit_for_restart(format_args!("the journal failed: {error}")),
        }
        std::thread::sleep(throttle.pause(&hub.journal_status, Now::steady()));
    }
}

/// Steps the worker until it is idle, and passes on what it puts out. Returns how many entries it
/// committed.
fn work(hub: &Hub, core: usize, worker: &mut JournalWorker) -> io::Result<usize> {
    let started = Now::steady();
    let mut committed_entries = 0;
    while let Some(output) = worker.step()? {
        if let JournalOutput::Committed(entries) = output {
            committed_entries += entries;
            let took = Now::steady() - started;
            hub.service
                .metrics
                .commit_seconds
                .observe(took.as_secs_f64());
        }
        pass_on(hub, core, output);
    }
    Ok(committed_entries)
}

pub fn pass_on(hub: &Hub, core: usize, output: JournalOutput) {
    match output {
        JournalOutput::Committed(entries) => {
            hub.service.metrics.commit_entries.observe(entries as f64)
        }
        JournalOutput::Granted(grant) => send_grant(hub, core, grant),
        JournalOutput::Answered(ticket) => hub.notify(ticket),
    }
}

fn send_grant(hub: &Hub, core: usize, grant: Grant) {
    let disk_full = &hub.service.cores[core].disk_full;
    if disk_full.load(Relaxed) != grant.full {
        disk_full.store(grant.full, Relaxed);
        if grant.full {
            tracing::error!(
                core,
                "the disk is full or failing; writes get 503 until it recovers"
            );
        } else {
            tracing::info!(core, "writes are stored again");
        }
    }
    hub.core_queues[core].post([Message::Shard(Event::Grant(grant))]);
}
