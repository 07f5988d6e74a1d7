//! Signed writes, and the rate of checking signatures with no server around it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::Result;
use ed25519_dalek::{Signature, VerifyingKey};

use crate::load::pool::Pool;
use crate::load::signer::Signer;
use crate::load::work::{Texts, WRITES, Work};
use crate::load::{CONNECTIONS, Meter, attach};
use crate::process::pin_self;
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::Server;
use crate::servers::chat::{self, Setup};

/// Requests to sign for each second of a run. A faster server ends its run early, at its true rate.
const REQUESTS_PER_SECOND: usize = 25_000;
const VERIFIED_KEYS: usize = 1000;

pub fn writes(rig: &mut Rig, name: &str) -> Result<Sample> {
    // A server behind --url remembers the last round's nonces.
    if rig.signed_requests.is_empty() || rig.options.url.is_some() {
        let texts = Texts::new();
        let count = REQUESTS_PER_SECOND * rig.options.short_seconds() as usize;
        let request = |serial| Signer::random().request(&room(serial), &texts, serial);
        rig.signed_requests = (1..=count).map(request).collect();
    }
    chat::start(rig, &Setup::default())?.run(|server| {
        Work::WriteRooms.prepare(server.address, 0)?;
        replay(rig, server, &rig.signed_requests, name)
    })
}

fn room(serial: usize) -> String {
    format!("{}-{}", WRITES.family, serial % WRITES.count)
}

/// Sends prepared requests until they or the time run out.
pub fn replay(rig: &Rig, server: &Server, requests: &[String], name: &str) -> Result<Sample> {
    let mut pool = Pool::open(server.address, CONNECTIONS)?;
    let _attached = attach(rig, server, name)?;
    let meter = Meter::start(server)?;
    let end = Instant::now() + Duration::from_secs(rig.options.short_seconds());
    meter.finish(pool.replay(requests.iter().take_while(|_| Instant::now() < end))?)
}

/// Decompresses a key and calls `verify_strict`, over and over, on the server's CPU.
pub fn bare_verification(rig: &Rig) -> Result<Sample> {
    let texts = Texts::new();
    let case = |serial| {
        let signer = Signer::random();
        (
            signer.public_key(),
            signer.sign(&room(serial), &texts, serial),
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
