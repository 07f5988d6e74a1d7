//! Signed writes, and the rate of checking signatures with no server around it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use ed25519_dalek::{Signature, VerifyingKey};

use super::{Metric, Samples, writes};
use crate::load::pool::Pool;
use crate::load::signer::Signer;
use crate::load::work::{Texts, WRITES, Work};
use crate::load::{CONNECTIONS, attach};
use crate::process::pin_self;
use crate::results::Sample;
use crate::rig::{Rig, Storage};
use crate::servers::Server;
use crate::servers::chat::{self, Setup};

/// Requests to sign for each second of a run. A faster server ends its run early, at its true rate.
const REQUESTS_PER_SECOND: usize = 40_000;
const VERIFIED_KEYS: usize = 1000;

pub fn writes(rig: &mut Rig, storage: Storage, baseline: bool, name: &str) -> Result<Samples> {
    sign_requests(rig, rig.options.short_seconds());
    let setup = Setup {
        storage,
        baseline,
        ..Setup::default()
    };
    let rate = chat::start(rig, &setup)?
        .run(|server| replay(rig, server, introduce_keys(rig, server)?, name))?;
    let microseconds = 1e6 / rate.value;
    Ok(vec![
        (Metric::Rate, rate),
        (Metric::TimePerRequest, microseconds.into()),
    ])
}

/// Leaves enough signed writes in the rig for `introduce_keys` and a run of `seconds`.
pub fn sign_requests(rig: &mut Rig, seconds: u64) {
    let keys = rig.options.keys;
    let count = keys + REQUESTS_PER_SECOND * seconds as usize;
    // A server behind --url remembers the last round's nonces.
    if rig.signed_requests.len() < count || rig.options.url.is_some() {
        let texts = Texts::new();
        let signers = Vec::from_iter((0..keys).map(|_| Signer::random()));
        // Keys take turns, so that two writes by one key are never in flight together and out of order.
        let request =
            |serial: usize| signers[serial % keys].request(&WRITES.name(serial), &texts, serial);
        rig.signed_requests = (1..=count).map(request).collect();
    }
}

/// Has every key write once, so that even a short run measures keys that return. Gives the requests that are left.
pub fn introduce_keys<'a>(rig: &'a Rig, server: &Server) -> Result<&'a [String]> {
    Work::WriteRooms.prepare(server.address)?;
    let (first, rest) = rig.signed_requests.split_at(rig.options.keys);
    Pool::open(server.address, CONNECTIONS)?.replay(first.iter())?;
    Ok(rest)
}

/// Sends prepared requests until they or the time run out.
pub fn replay(rig: &Rig, server: &Server, requests: &[String], name: &str) -> Result<Sample> {
    let _attached = attach(rig, server, name)?;
    writes::flat_out(
        server,
        requests.iter(),
        CONNECTIONS,
        rig.options.short_seconds(),
    )
}

/// Decompresses a key and calls `verify_strict`, over and over, on the server's CPU.
pub fn bare_verification(rig: &Rig) -> Result<Sample> {
    let texts = Texts::new();
    let case = |serial| {
        let signer = Signer::random();
        (
            signer.public_key(),
            signer.sign(&WRITES.name(serial), &texts, serial),
        )
    };
    let cases = Vec::from_iter((1..=VERIFIED_KEYS).map(case));

    pin_self(rig.server_cpus(1)[0])?;
    let started = Instant::now();
    let length = Duration::from_secs(rig.options.short_seconds());
    let mut in_time = cases
        .iter()
        .cycle()
        .take_while(|_| started.elapsed() < length);
    let verified = in_time.try_fold(0.0, |verified, (key, (covered, signature))| {
        let key = VerifyingKey::from_bytes(black_box(key))?;
        key.verify_strict(covered.as_bytes(), &Signature::from_bytes(signature))
            .map(|()| verified + 1.0)
    });
    let seconds = started.elapsed().as_secs_f64();
    pin_self(rig.load_cpu)?;
    Ok(Sample::from(verified? / seconds))
}
