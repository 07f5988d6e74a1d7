//! A search of a full ring, on the server and by grep.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::load::pool::{self, Pool};
use crate::load::work::{NICK, Spread, Verb};
use crate::load::{attach, fetch};
use crate::results::{Sample, median};
use crate::rig::{Rig, Tool};
use crate::servers::chat::{self, Setup};

const ROOM: Spread = Spread::new(Verb::SayWithAck, "bench-search", 1);
const ROOM_PATH: &str = "/r/bench-search-0";
/// This many messages come to just under the 10 MiB at which a ring is trimmed.
const MESSAGES: usize = 59_000;
const RING_BYTES_MIN: usize = 10_000_000;
/// Only the oldest message holds this, in another case, so every search reads the whole ring.
const WANTED: &str = "task 7 is blocked";
const SEARCHES: usize = 9;

pub fn chat(rig: &Rig, name: &str) -> Result<Sample> {
    chat::start(rig, &Setup::default())?.run(|server| {
        let oldest = WANTED.to_uppercase().replace(' ', "%20");
        fetch(server.address, &format!("{ROOM_PATH}/say/{NICK}/{oldest}"))?;
        ROOM.populate(server.address, MESSAGES)?;
        let export = fetch(server.address, &format!("{ROOM_PATH}/export"))?;
        ensure!(export.len() >= RING_BYTES_MIN, "the ring is not full");
        fs::write(rig.scratch().join("ring.jsonl"), export)?;

        let _attached = attach(rig, server, name)?;
        median_milliseconds(searcher(server.address)?)
    })
}

fn searcher(address: SocketAddr) -> Result<impl FnMut() -> Result<()>> {
    let request = pool::get(&format!("{ROOM_PATH}?q={}", WANTED.replace(' ', "+")));
    let mut connection = Pool::open(address, 1)?;
    Ok(move || {
        connection.send(0, &request)?;
        let reply = loop {
            connection.receive_due()?;
            if let Some(reply) = connection.take_reply(0)? {
                break reply;
            }
        };
        reply.ensure_ok()?;
        let is_found = reply.body().contains(&WANTED.to_uppercase());
        ensure!(is_found, "the search did not find the oldest message");
        Ok(())
    })
}

/// Searches the bytes that the server exported. The C locale is the one in which grep is fastest.
pub fn grep(rig: &Rig) -> Result<Sample> {
    let ring = rig.scratch().join("ring.jsonl");
    let mut command = Command::new(Tool::GREP.path()?);
    command.args(["-ciF", WANTED]).arg(ring).env("LC_ALL", "C");
    median_milliseconds(|| {
        let counted = command.output()?.stdout;
        ensure!(counted == b"1\n", "grep did not find exactly one message");
        Ok(())
    })
}

fn median_milliseconds(mut search: impl FnMut() -> Result<()>) -> Result<Sample> {
    let mut times = Vec::new();
    for _ in 0..SEARCHES {
        let started = Instant::now();
        search()?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    Ok(median(times).context("no search was timed")?.into())
}
