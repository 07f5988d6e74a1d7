//! Requests that are spread evenly over a store which outgrows the cache, beside Redis holding the same.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::filled::{self, Store};
use super::{Metric, Samples};
use crate::load::pool::Pool;
use crate::load::work::{Spread, Texts, Verb};
use crate::load::{CONNECTIONS, Meter, attach, fetch};
use crate::process::family_memory_kib;
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpreadStep {
    RoomReads,
    NoteReads,
    RoomWrites,
    NoteWrites,
    Mix,
}

impl SpreadStep {
    /// Reads come first, so that none runs against a checkpoint that an earlier step left due.
    const ALL: [Self; 5] = [
        Self::RoomReads,
        Self::NoteReads,
        Self::RoomWrites,
        Self::NoteWrites,
        Self::Mix,
    ];

    /// Each request has one of these, at random.
    fn verbs(self) -> &'static [Verb] {
        match self {
            Self::RoomReads => &[Verb::ReadRoom],
            Self::NoteReads => &[Verb::ReadNote],
            Self::RoomWrites => &[Verb::Say],
            Self::NoteWrites => &[Verb::SetNote],
            Self::Mix => &[Verb::ReadRoom, Verb::ReadNote, Verb::Say, Verb::SetNote],
        }
    }
}

/// Starts a server on the filled data, and takes the wanted steps on it.
pub fn tour(rig: &mut Rig, store: Store, wanted: &[Metric], name: &str) -> Result<Samples> {
    let rooms = rig.options.rooms;
    let root = filled::copy(rig, store, rooms)?;
    // Memory and disk are measured over every kind of work, whichever rates were asked for.
    let takes_all = wanted.contains(&Metric::PeakMemory) || wanted.contains(&Metric::DiskSpace);
    let is_wanted = |step: &SpreadStep| {
        takes_all
            || wanted.contains(&Metric::SpreadRate(*step))
            || wanted.contains(&Metric::SpreadTail(*step))
    };
    store.start_on(rig, root.path())?.run(|server| {
        if store == Store::Chat {
            // The server listens before it has read its rooms, and answers afterwards.
            fetch(server.address, "/readyz")?;
        }
        let mut samples = Vec::new();
        let mut disk_bytes = 0;
        for step in SpreadStep::ALL.into_iter().filter(is_wanted) {
            if store == Store::Chat {
                filled::warm(root.path())?;
            }
            let _attached = match store {
                Store::Chat => attach(rig, server, &format!("{name}-{step:?}"))?,
                Store::Redis => None,
            };
            let (rate, tail) = take_step(rig, server, step)?;
            samples.push((Metric::SpreadRate(step), rate));
            samples.push((Metric::SpreadTail(step), (tail.as_secs_f64() * 1e3).into()));
            disk_bytes = disk_bytes.max(allocated_bytes(root.path())?);
        }
        let mut peak_kib = family_memory_kib(server.require_pid()?, "VmHWM")?;
        if store == Store::Chat
            && let Some(fill_kib) = rig.fill_memory_kib.get(&rooms)
        {
            peak_kib = peak_kib.max(*fill_kib);
        }
        samples.push((Metric::PeakMemory, (peak_kib / 1024.0).into()));
        samples.push((
            Metric::DiskSpace,
            (disk_bytes as f64 / 1024.0 / 1024.0).into(),
        ));
        Ok(samples)
    })
}

/// Returns the rate, and the 99.9th percentile of the time that a reply took.
fn take_step(rig: &Rig, server: &Server, step: SpreadStep) -> Result<(Sample, Duration)> {
    let texts = Texts::new();
    let verbs = step.verbs();
    let requests = (0..).map(|serial| {
        let spread = Spread::filled(verbs[fastrand::usize(..verbs.len())], rig.options.rooms);
        let index = fastrand::usize(..spread.count);
        spread.request(server.protocol, index, &texts, serial)
    });
    let mut pool = Pool::speaking(server.protocol, server.address, CONNECTIONS)?;
    let mut latencies = Vec::new();
    let meter = Meter::start(server)?;
    let end = Instant::now() + Duration::from_secs(rig.options.spread_seconds());
    let requests = requests.take_while(|_| Instant::now() < end);
    let count = pool.replay_timed(requests, |latency| latencies.push(latency))?;
    let rate = meter.finish(count)?;
    let rank = latencies.len() * 999 / 1000;
    Ok((rate, *latencies.select_nth_unstable(rank).1))
}

/// What `du` gives. A file that a running server has just deleted counts as nothing.
fn allocated_bytes(path: &Path) -> Result<u64> {
    let Ok(metadata) = fs::symlink_metadata(path) else {
        return Ok(0);
    };
    let mut bytes = metadata.blocks() * 512;
    if metadata.is_dir() {
        for entry in fs::read_dir(path)? {
            bytes += allocated_bytes(&entry?.path())?;
        }
    }
    Ok(bytes)
}
