//! The threads that block on the disk for the cores: a journal writer for each, and a pool of readers.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender};

use super::hub::{Hub, Message};
use crate::protocol::Now;
use crate::shard::LoadId;
use crate::storage::journal::{Batch, Grant, Journal};
use crate::storage::{Load, Reader};

pub enum JournalJob {
    Commit(Batch),
    /// Something that a grant depends on may have changed.
    Review,
    /// Answers whether the journal has left its segment.
    StartSegment(Sender<bool>),
}

pub struct LoadJob {
    pub core: usize,
    pub loads: Vec<(LoadId, Box<Load>)>,
}

/// Whatever arrives during one sync goes into the next frame, with no timer.
pub fn write_journal(
    hub: &Hub,
    core: usize,
    mut journal: Journal,
    mut grant: Grant,
    queue: &Receiver<JournalJob>,
) {
    let mut serve = |first| -> io::Result<()> {
        let mut batches = Vec::new();
        let mut turns = Vec::new();
        for job in std::iter::once(first).chain(queue.try_iter()) {
            match job {
                JournalJob::Commit(batch) => batches.push(batch),
                JournalJob::StartSegment(answer) => turns.push(answer),
                JournalJob::Review => {}
            }
        }
        commit(hub, core, &mut journal, &batches)?;
        for answer in turns {
            let _ = answer.send(journal.start_segment()?);
        }
        grant = send_grant(hub, core, &mut journal, Some(grant))?;
        Ok(())
    };
    if let Err(error) = queue.iter().try_for_each(&mut serve) {
        // Memory already holds what the journal may not, and a failed sync cannot be trusted a second time.
        tracing::error!(%error, core, "the journal failed; exiting, so that a restart recovers every answered write");
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::process::exit(1);
    }
}

fn commit(hub: &Hub, core: usize, journal: &mut Journal, batches: &[Batch]) -> io::Result<()> {
    if batches.is_empty() {
        return Ok(());
    }
    let started = Now::steady();
    let since = &hub.service.cores[core].committing_since_millis;
    let metrics = &hub.service.metrics;
    since.store(started.as_millis() as u64, Relaxed);
    journal.commit(batches)?;
    since.store(0, Relaxed);
    metrics
        .commit_seconds
        .observe((Now::steady() - started).as_secs_f64());
    metrics
        .commit_entries
        .observe(batches.iter().map(|batch| batch.entry_count).sum::<usize>() as f64);
    Ok(())
}

/// Tells the core where it stands, unless that is as it `was`.
pub fn send_grant(
    hub: &Hub,
    core: usize,
    journal: &mut Journal,
    was: Option<Grant>,
) -> io::Result<Grant> {
    let grant = journal.grant()?;
    if grant.full != was.is_some_and(|was| was.full) {
        hub.service.cores[core].disk_full.store(grant.full, Relaxed);
        match grant.full {
            true => tracing::error!(
                core,
                "the disk is full or failing; writes get 503 until it recovers"
            ),
            false => tracing::info!(core, "writes are stored again"),
        }
    }
    if was != Some(grant) {
        hub.mailboxes[core].post([Message::Grant(grant)]);
    }
    Ok(grant)
}

pub fn serve_loads(hub: &Hub, reader: &Reader, jobs: &Receiver<LoadJob>) {
    for LoadJob { core, loads } in jobs {
        let load = |(id, load): (LoadId, Box<Load>)| {
            let result = Box::new(reader.load(&load));
            Message::Loaded(id, load, result)
        };
        // Collected first, so that no read runs under the mailbox's lock.
        hub.mailboxes[core].post(loads.into_iter().map(load).collect::<Vec<_>>());
    }
}
