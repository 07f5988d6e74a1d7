//! The running process: its threads, sockets and mailboxes. This is the only module that imports monoio.

mod acceptor;
pub mod admin;
mod backend;
mod checkpoint_thread;
mod connection;
mod connections;
mod control;
mod coordinator_thread;
mod core;
mod disk_threads;
mod hub;
mod logging;
pub mod mailbox;
mod runtime;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use crossbeam_channel::unbounded;

use self::acceptor::Acceptor;
use self::hub::Hub;
use self::mailbox::Mailbox;
use self::runtime::{CoreThread, Driver};
use crate::api::Service;
use crate::config::Settings;
use crate::config::limits::SHUTDOWN_TIMEOUT;
use crate::protocol::Now;
use crate::shard::{self, Shared, Started};
use crate::storage::Reader;
use crate::storage::disk::{Contents, DataDirectory};
use crate::storage::journal::Journal;

/// Enough that a few slow reads hold up no others. They sleep on the disk, so there may be more of them than CPUs.
const READERS_MIN: usize = 4;

/// Serves until SIGTERM or SIGINT.
pub fn run(settings: Settings) -> anyhow::Result<()> {
    // First, because it takes an inherited socket out of the environment, which no other thread may be reading.
    let inherited = acceptor::inherited_listener()?;
    let log = logging::start();
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    let settings = Arc::new(settings);
    let (driver, core_threads) = Driver::start(settings.io_driver, settings.cores)?;
    let directory = Arc::new(DataDirectory::open(&settings.root, Contents::Any)?);
    let acceptor = Acceptor::new(inherited, &settings, &driver)?;

    let hub = start_threads(
        &settings,
        directory,
        &driver,
        core_threads,
        acceptor.connections_max,
        &log,
    )?;
    let address = acceptor.address()?;
    let root = settings.root.display();
    let cores = settings.cores;
    let fsync = settings.fsync;
    let connections = acceptor.connections_max;
    tracing::info!(%address, cores, driver = driver.name(), why = driver.reason, %root, fsync, connections, "serving");
    acceptor.run(hub).context("cannot accept connections")?;
    stop(hub);
    Ok(())
}

fn start_threads(
    settings: &Arc<Settings>,
    directory: Arc<DataDirectory>,
    driver: &Driver,
    core_threads: Vec<CoreThread>,
    connections_max: usize,
    log: &logging::Log,
) -> anyhow::Result<&'static Hub> {
    let key = [
        getrandom::u64()?,
        getrandom::u64()?,
        getrandom::u64()?,
        getrandom::u64()?,
    ];
    let shared = Arc::new(Shared::new(settings.clone(), key));
    let Started {
        shards,
        checkpointer,
        journal_status,
    } = shard::start(directory.clone(), &shared)
        .with_context(|| format!("cannot open {}", settings.root.display()))?;

    let (mailboxes, doorbells): (Vec<_>, Vec<_>) = shards
        .iter()
        .map(|_| Mailbox::new())
        .collect::<Result<_, _>>()?;
    let (journals, journal_queues): (Vec<_>, Vec<_>) = shards.iter().map(|_| unbounded()).collect();
    let (readers, loads) = unbounded();
    let (checkpoint_thread, checkpoint_jobs) = unbounded();
    let (coordinator, coordinator_jobs) = unbounded();
    let service = Service::new(shared);
    let connections = 0.into();
    let hub = Hub {
        service,
        directory,
        journal_status,
        mailboxes,
        journals,
        readers,
        checkpoint_thread,
        coordinator,
        connections,
        connections_max,
        dropped_log_lines: log.dropped_lines.clone(),
    };
    // Every thread uses it until the process ends.
    let hub: &'static Hub = Box::leak(Box::new(hub));

    let history = checkpointer
        .catalog()
        .state(coordinator_thread::HISTORY_STATE)?
        .unwrap_or_default();
    admin::start(
        hub,
        checkpointer
            .catalog()
            .state(admin::BANS_STATE)?
            .unwrap_or_default(),
    )?;
    spawn("coordinator".into(), move || {
        coordinator_thread::run(hub, &coordinator_jobs, history)
    })?;
    for (core, queue) in journal_queues.into_iter().enumerate() {
        let mut journal = Journal::new(
            hub.directory.clone(),
            hub.journal_status.clone(),
            core,
            settings.fsync,
        );
        // Before the first request, so that none is held for want of a grant, and `/readyz` is true from the start.
        let grant = disk_threads::send_grant(hub, core, &mut journal, None)
            .context("cannot start a journal")?;
        spawn(format!("journal-{core}"), move || {
            disk_threads::write_journal(hub, core, journal, grant, &queue)
        })?;
    }
    for number in 0..settings.cores.max(READERS_MIN) {
        let reader = Reader::open(hub.directory.clone())?;
        let loads = loads.clone();
        spawn(format!("reader-{number}"), move || {
            disk_threads::serve_loads(hub, &reader, &loads)
        })?;
    }
    spawn("checkpoint".into(), move || {
        checkpoint_thread::run(hub, checkpointer, &checkpoint_jobs)
    })?;

    let nonblocking = driver.wants_nonblocking();
    let cores = shards.into_iter().zip(doorbells).zip(core_threads);
    for (index, ((shard, doorbell), thread)) in cores.enumerate() {
        thread.run(move || core::run(hub, index, shard, doorbell, nonblocking));
    }
    Ok(hub)
}

fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name).spawn(work).map(drop)
}

/// Every answered write is in a journal already. The last checkpoint only spares the next start its replay.
fn stop(hub: &'static Hub) {
    let deadline = Now::steady() + SHUTDOWN_TIMEOUT - Duration::from_millis(700);
    let time_left = || deadline.saturating_sub(Now::steady());
    tracing::info!("stopping");
    for core in 0..hub.mailboxes.len() {
        hub.run_on(core, |core| core.connections.stop());
    }
    while hub.connections() > 0 && time_left() > Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(5));
    }
    let (done, finished) = unbounded();
    let _ = spawn("stop".into(), move || {
        _ = done.send(checkpoint_thread::finish(hub))
    });
    match finished.recv_timeout(time_left()) {
        Ok(Ok(())) => tracing::info!("stopped"),
        _ => tracing::warn!("stopped with no last checkpoint; the next start replays the journals"),
    }
}
