//! The journal threads, one for each core. They block on the disk so that the cores need not.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::hub::{Hub, Message};
use crate::protocol::Now;
use crate::shard::Event;
use crate::storage::journal::Grant;
use crate::workers::{JournalJob, JournalOutput, JournalWorker};

/// The log is written by another thread, which gets this long to write the last line.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub fn run(hub: &Hub, core: usize, mut worker: JournalWorker, jobs: &Receiver<JournalJob>) {
    for first in jobs {
        worker.accept(first);
        for job in jobs.try_iter() {
            worker.accept(job);
        }
        if let Err(error) = work(hub, core, &mut worker) {
            // Memory already holds what the journal may not, and a failed sync cannot be trusted again.
            tracing::error!(%error, core, "the journal failed; exiting, so that a restart recovers every answered write");
            std::thread::sleep(LAST_WORDS);
            std::process::exit(1);
        }
    }
}

/// Steps the worker until it is idle, and passes on what it puts out.
pub fn work(hub: &Hub, core: usize, worker: &mut JournalWorker) -> io::Result<()> {
    let metrics = &hub.service.metrics;
    let started = Now::steady();
    while let Some(output) = worker.step()? {
        match output {
            JournalOutput::Committed(entries) => {
                metrics
                    .commit_seconds
                    .observe((Now::steady() - started).as_secs_f64());
                metrics.commit_entries.observe(entries as f64);
            }
            JournalOutput::Granted(grant) => send_grant(hub, core, grant),
            JournalOutput::Answered(ticket) => hub.notify(ticket),
        }
    }
    Ok(())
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
    hub.mailboxes[core].post([Message::Shard(Event::Grant(grant))]);
}
