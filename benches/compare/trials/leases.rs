//! Hot reads while leases expire, and while as many leases stay.
//!
//! The leases are all written beforehand, so that the two runs differ by the expiry alone.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::rate;
use crate::load::pool::{self, Pool};
use crate::load::work::{Spread, Verb, Work};
use crate::load::{CONNECTIONS, fetch_number};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

const LEASES: Spread = Spread::new(Verb::SetNote, "bench-lease", usize::MAX);
/// The server may clear a lease this long after it expires, so by then clearing is at full rate.
const WARM_UP_SECONDS: u64 = 10;
/// The leases that stay expire this much later, long after the run.
const STAYING_SECONDS: u64 = 3600;

pub fn reads(rig: &Rig, expiring: bool, name: &str) -> Result<Sample> {
    chat::start(rig, &Setup::default())?.run(|server| {
        let address = server.address;
        let seconds = rig.options.medium_seconds();
        let a_second = rig.options.leases as u64;
        let requests = Work::ReadText.prepare(address)?;

        // The server must write leases at least as fast as they are to expire.
        let expiry_seconds = WARM_UP_SECONDS + seconds + 1;
        let writing_time = Duration::from_secs(expiry_seconds);
        let warm_up_start = Instant::now() + writing_time;
        let delay = Duration::from_secs(if expiring { 0 } else { STAYING_SECONDS });
        write_leases(address, warm_up_start + delay, a_second, expiry_seconds)?;
        ensure!(
            Instant::now() < warm_up_start,
            "the leases were written too slowly: lower --leases"
        );
        sleep(warm_up_start + Duration::from_secs(WARM_UP_SECONDS) - Instant::now());

        let notes = || fetch_number(address, "/stats", "/notes/total");
        let before = notes()?;
        let rate = rate::measure(rig, server, &requests, seconds, Some(name))?;
        let cleared = before - notes()?;
        let due = if expiring { a_second * seconds } else { 0 };
        ensure!(
            (due / 2..=due * 2).contains(&cleared),
            "{cleared} leases were cleared during the run, and about {due} should have been"
        );
        Ok(rate)
    })
}

/// Writes leases of which `a_second` expire in each of the `seconds` from `first_expiry` on.
fn write_leases(
    address: SocketAddr,
    first_expiry: Instant,
    a_second: u64,
    seconds: u64,
) -> Result<()> {
    let writes = (0..a_second * seconds).map(|serial| {
        let expiry = first_expiry + Duration::from_secs_f64(serial as f64 / a_second as f64);
        let ttl_seconds = (expiry - Instant::now()).as_secs().max(1);
        pool::get(&format!(
            "{}?ttl={ttl_seconds}",
            LEASES.path(serial as usize, "worker")
        ))
    });
    Pool::open(address, 8 * CONNECTIONS)?.replay(writes)?;
    Ok(())
}
