//! The 99th percentile of reads at a fixed rate, alone and beside writes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::signed;
use crate::load::paced::{self, Flow, Pace};
use crate::load::work::{PAGE_MESSAGES, PAGES, WRITES, Work};
use crate::load::{attach, fetch};
use crate::results::Sample;
use crate::rig::{Rig, Storage};
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, redis};

const WARM_UP_SECONDS: u64 = 1;
/// Checkpoints are three seconds apart, and a run without one would leave out the server's largest stall.
const SECONDS_MIN: u64 = 4;

/// What the server does beside the reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beside {
    Nothing,
    Writes,
    SignedWrites,
}

pub fn chat(rig: &mut Rig, beside: Beside, storage: Storage, name: &str) -> Result<Sample> {
    if beside == Beside::SignedWrites {
        signed::sign_requests(rig, WARM_UP_SECONDS + seconds(rig));
    }
    let setup = Setup {
        storage,
        ..Setup::default()
    };
    chat::start(rig, &setup)?.run(|server| {
        Work::ReadRooms.prepare(server.address)?;
        let rate = rig.options.tail_rate;
        let mut flows = match beside {
            Beside::Nothing => vec![reads(server, rate)?],
            Beside::Writes => reads_and_writes(server, rate)?,
            Beside::SignedWrites => {
                let requests = signed::introduce_keys(rig, server)?.iter().cloned();
                vec![
                    reads(server, rate / 2)?,
                    Flow::open(server, Pace::FlatOut, requests)?,
                ]
            }
        };

        let _attached = attach(rig, server, name)?;
        paced::run(&mut flows, Duration::from_secs(WARM_UP_SECONDS))?;
        let checkpoints_before = checkpoints(server)?;
        let p99 = measure(rig, &mut flows)?;
        ensure!(
            beside == Beside::Nothing || checkpoints(server)? > checkpoints_before,
            "no checkpoint finished during the run: raise --seconds"
        );
        Ok(p99)
    })
}

pub fn redis(rig: &Rig) -> Result<Sample> {
    redis::start(rig)?.run(|server| {
        PAGES.populate_over(server.protocol, server.address, PAGE_MESSAGES)?;
        let mut flows = reads_and_writes(server, rig.options.tail_rate)?;
        paced::run(&mut flows, Duration::from_secs(WARM_UP_SECONDS))?;
        measure(rig, &mut flows)
    })
}

fn seconds(rig: &Rig) -> u64 {
    rig.options.medium_seconds().max(SECONDS_MIN)
}

fn reads(server: &Server, rate: usize) -> Result<Flow<'static>> {
    Flow::open(
        server,
        Pace::PerSecond(rate),
        PAGES.random_requests(server.protocol),
    )
}

fn reads_and_writes(server: &Server, read_rate: usize) -> Result<Vec<Flow<'static>>> {
    WRITES.populate_over(server.protocol, server.address, 2)?;
    let writes = WRITES.random_requests(server.protocol);
    let writes = Flow::open(server, Pace::PerSecond(read_rate / 2), writes)?;
    Ok(vec![reads(server, read_rate)?, writes])
}

/// Runs the flows, prints the spread of the first one's latencies, and gives their 99th percentile.
fn measure(rig: &Rig, flows: &mut [Flow]) -> Result<Sample> {
    let seconds = seconds(rig);
    paced::run(flows, Duration::from_secs(seconds))?;
    let writes = flows.get(1).map_or(0, |flow| flow.latencies.len());
    let latencies = &mut flows[0].latencies;
    latencies.sort_unstable();
    let microseconds_at = |share: f64| {
        let rank = (latencies.len() - 1) as f64 * share;
        latencies[rank as usize].as_secs_f64() * 1e6
    };
    let [p50, p90, p99, p999, most] = [0.5, 0.9, 0.99, 0.999, 1.0].map(microseconds_at);
    eprintln!(
        "  {} reads and {writes} writes in {seconds} s",
        latencies.len()
    );
    eprintln!("  p50 {p50:.0} µs, p90 {p90:.0} µs, p99.9 {p999:.0} µs, most {most:.0} µs");
    Ok(p99.into())
}

fn checkpoints(server: &Server) -> Result<u64> {
    let metrics = fetch(server.address, "/metrics")?;
    let count = metrics
        .lines()
        .find_map(|line| line.strip_prefix("chat_checkpoint_duration_seconds_count "));
    Ok(count.context("/metrics counts no checkpoints")?.parse()?)
}
