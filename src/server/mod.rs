//! The running process: its threads, sockets and the cores' queues. This is the only module that imports monoio.

mod acceptor;
mod alarms;
mod attrition;
mod backend;
mod barrier;
mod calls;
mod checkpoint_thread;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod connection;
mod connections;
mod control;
mod coordinator_thread;
mod core;
pub mod core_queue;
mod files;
mod hub;
mod journal_threads;
mod logging;
mod reader_threads;
mod runtime;
mod signature_queue;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use crossbeam_channel::unbounded;

use self::acceptor::Acceptor;
use self::cluster::Member;
use self::core_queue::CoreQueue;
pub use self::files::ERASURE_INCOMPLETE;
pub use self::hub::Hub;
use self::journal_threads::Journals;
use self::reader_threads::Readers;
use self::runtime::{CoreThread, Driver};
use crate::api::Service;
use crate::config::Settings;
use crate::config::limits::{LAST_WORDS_TIME, READERS_MIN, SHUTDOWN_TIMEOUT};
use crate::protocol::Now;
use crate::shard::Shared;
use crate::storage::Reader;
use crate::storage::disk::{Contents, DataDirectory};
use crate::storage::member::Membership;
use crate::workers::{self, Started};

/// Serves until SIGTERM or SIGINT. `start_admin` is called once the cores run, and before any request.
pub fn run(start_admin: fn(&'static Hub) -> std::io::Result<()>) -> anyhow::Result<()> {
    // First, because it takes an inherited socket out of the environment, which no other thread may be reading.
    let inherited = acceptor::inherited_listener()?;
    let settings = match &inherited {
        Some(listener) => Settings::from_environment_listening_on(listener.local_addr()?)?,
        None => Settings::from_environment()?,
    };
    let log = logging::start();
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    let settings = Arc::new(settings);
    let (driver, core_threads) = Driver::start(settings.io_driver, settings.cores)?;
    // This can wait for long, so it comes before the port is open and before signals are caught.
    let member = Member::join(&settings)?;
    let directory = Arc::new(DataDirectory::open(&settings.root, Contents::Any)?);
    ensure!(
        member.is_some() || Membership::read(&directory)?.is_none(),
        "{} belongs to a cluster; set CHAT_ETCD, or run `technocore-chat cluster leave`",
        settings.root.display()
    );
    let acceptor = Acceptor::new(inherited, &settings, &driver)?;

    let hub = start_threads(
        &settings,
        directory,
        member,
        &driver,
        core_threads,
        acceptor.connections_max,
        &log,
    )?;
    start_admin(hub)?;
    let address = acceptor.address()?;
    let root = settings.root.display();
    let cores = settings.cores;
    let fsync = settings.fsync;
    let connections = acceptor.connections_max;
    let audience = settings.audience.name();
    let audience_why = settings.audience_reason;
    tracing::info!(%address, audience, audience_why, cores, driver = driver.name(), why = driver.reason, %root, fsync, connections, "serving");
    acceptor.run(hub).context("cannot accept connections")?;
    stop(hub);
    Ok(())
}

fn start_threads(
    settings: &Arc<Settings>,
    directory: Arc<DataDirectory>,
    member: Option<Member>,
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
        journals: journal_workers,
        checkpoints,
        journal_status,
    } = workers::start(directory.clone(), &shared)
        .with_context(|| format!("cannot open {}", settings.root.display()))?;

    let (core_queues, doorbells): (Vec<_>, Vec<_>) = shards
        .iter()
        .map(|_| CoreQueue::new())
        .collect::<Result<_, _>>()?;
    let (journals, journal_queues): (Vec<_>, Vec<_>) = shards.iter().map(|_| unbounded()).collect();
    let (barriers, barrier_queue) = unbounded();
    let reader_count = settings.cores.max(READERS_MIN);
    let (checkpoint_thread, checkpoint_jobs) = unbounded();
    let (coordinator, coordinator_jobs) = unbounded();
    let service = Service::new(shared);
    let free_disk_bytes = directory.free_bytes().unwrap_or(0).into();
    let connections = 0.into();
    let hub = Hub {
        service,
        directory,
        files: Default::default(),
        journal_status,
        core_queues,
        journals,
        barriers,
        member,
        readers: Readers::new(reader_count),
        asking_threads: Default::default(),
        attrition_log: Default::default(),
        free_disk_bytes,
        checkpoint_thread,
        coordinator,
        connections,
        connections_max,
        dropped_log_lines: log.dropped_lines.clone(),
    };
    // Every thread uses it until the process ends.
    let hub: &'static Hub = Box::leak(Box::new(hub));

    let history = checkpoints
        .checkpointer
        .catalog()
        .state(coordinator_thread::HISTORY_STATE)?
        .unwrap_or_default();
    spawn("coordinator".into(), move || {
        coordinator_thread::run(hub, &coordinator_jobs, history)
    })?;
    let journals = Journals {
        workers: journal_workers,
        jobs: journal_queues,
        barriers: barrier_queue,
    };
    match &hub.member {
        Some(member) => member.start(hub, journals)?,
        None => journal_threads::start(hub, journals)?,
    }
    for number in 0..reader_count {
        let reader = Reader::open(hub.directory.clone())?;
        spawn(format!("reader-{number}"), move || {
            reader_threads::run(hub, &reader)
        })?;
    }
    spawn("checkpoint".into(), move || {
        checkpoint_thread::run(hub, checkpoints, &checkpoint_jobs)
    })?;

    let nonblocking = driver.wants_nonblocking();
    let cores = shards.into_iter().zip(doorbells).zip(core_threads);
    for (index, ((shard, doorbell), thread)) in cores.enumerate() {
        thread.run(move || core::run(hub, index, shard, doorbell, nonblocking));
    }
    Ok(hub)
}

/// Ends the process when memory can no longer be trusted. A start recovers every answered write.
fn exit_for_restart(cause: impl std::fmt::Display) -> ! {
    tracing::error!("exiting: {cause}");
    // The log is written by another thread.
    std::thread::sleep(LAST_WORDS_TIME);
    std::process::exit(1)
}

pub fn spawn(name: String, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name).spawn(work).map(drop)
}

/// Every answered write is in a journal already. The last checkpoint only spares the next start its replay.
fn stop(hub: &'static Hub) {
    let deadline = Now::steady() + SHUTDOWN_TIMEOUT - Duration::from_millis(700);
    let time_left = || deadline.saturating_sub(Now::steady());
    tracing::info!("stopping");
    for core in 0..hub.core_queues.len() {
        hub.run_on(core, |core| core.connections.stop());
    }
    if let Some(member) = &hub.member {
        member.resign(hub);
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
