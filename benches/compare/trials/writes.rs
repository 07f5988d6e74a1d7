//! Writes a second, from the server and from Redis, under one load generator.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::load::pool::Pool;
use crate::load::work::{NOTE_WRITES, Spread, WRITES, Work};
use crate::load::{CONNECTIONS, Meter};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::{Server, redis};

const CROWD_CONNECTIONS: usize = 512;

pub fn redis(rig: &Rig, work: Work) -> Result<Sample> {
    let spread = if work == Work::WriteNotes {
        NOTE_WRITES
    } else {
        WRITES
    };
    redis::start(rig)?.run(|server| {
        spread.populate_over(server.protocol, server.address, 1)?;
        measure(rig, server, work, spread)
    })
}

/// One run, with the connections and the length that `work` has on either side.
pub fn measure(rig: &Rig, server: &Server, work: Work, spread: Spread) -> Result<Sample> {
    let (connections, seconds) = match work {
        Work::WriteAlone => (1, rig.options.medium_seconds()),
        Work::WriteCrowd => (CROWD_CONNECTIONS, rig.options.sustained_seconds()),
        _ => (CONNECTIONS, rig.options.sustained_seconds()),
    };
    flat_out(
        server,
        spread.random_requests(server.protocol),
        connections,
        seconds,
    )
}

/// Sends requests as fast as they are answered, until they or the time run out.
pub fn flat_out(
    server: &Server,
    requests: impl Iterator<Item = impl AsRef<str>>,
    connections: usize,
    seconds: u64,
) -> Result<Sample> {
    let mut pool = Pool::speaking(server.protocol, server.address, connections)?;
    let meter = Meter::start(server)?;
    let end = Instant::now() + Duration::from_secs(seconds);
    meter.finish(pool.replay(requests.take_while(|_| Instant::now() < end))?)
}
