//! One write that wakes many long polls, on the server and on Nchan.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::{Metric, Samples};
use crate::load::pool::{self, Pool};
use crate::load::work::{NICK, Texts};
use crate::load::{attach, fetch_number};
use crate::process::family_memory_kib;
use crate::results::median;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, nginx};

const WAKES: usize = 5;
/// Time for a server to take in every poll after the last is sent.
const PARKING_TIME: Duration = Duration::from_millis(500);

/// The two requests of one wake, and the status that its write must get.
struct Exchange {
    poll: String,
    write: String,
    write_status: u16,
}

pub fn chat(rig: &Rig, baseline: bool, name: &str) -> Result<Samples> {
    let setup = Setup {
        baseline,
        ..Setup::default()
    };
    chat::start(rig, &setup)?.run(|server| {
        let texts = Texts::new();
        let say = |serial| format!("/r/bench-wake/say/{NICK}/{}", texts.encoded(serial));
        let head = fetch_number(server.address, &(say(WAKES) + "?format=json"), "/last_seq")?;
        let _attached = attach(rig, server, name)?;
        measure(rig, server, &texts, |wake| Exchange {
            poll: pool::get(&format!(
                "/r/bench-wake?since={}&wait=10",
                head + wake as u64
            )),
            write: pool::get(&say(wake)),
            write_status: 200,
        })
    })
}

pub fn nchan(rig: &Rig) -> Result<Samples> {
    let texts = Texts::new();
    nginx::serve_nchan(rig)?.run(|server| {
        measure(rig, server, &texts, |wake| {
            let text = texts.plain(wake);
            let head = format!("POST /publish?channel={wake} HTTP/1.1\r\nHost: localhost");
            Exchange {
                poll: pool::get(&format!("/subscribe?channel={wake}")),
                write: format!("{head}\r\nContent-Length: {}\r\n\r\n{text}", text.len()),
                // Nchan's word for a message that reached subscribers.
                write_status: 201,
            }
        })
    })
}

fn measure(
    rig: &Rig,
    server: &Server,
    texts: &Texts,
    exchange: impl Fn(usize) -> Exchange,
) -> Result<Samples> {
    let waiters = rig.options.waiters;
    let resident_kib = || {
        server
            .pid
            .map(|pid| family_memory_kib(pid, "VmRSS"))
            .transpose()
    };
    let idle_kib = resident_kib()?;
    let mut parked_kib = None;
    let mut polls = Pool::open(server.address, waiters)?;
    let mut writer = Pool::open(server.address, 1)?;
    let mut times = Vec::new();
    for wake in 0..WAKES {
        let Exchange {
            poll,
            write,
            write_status,
        } = exchange(wake);
        park(&mut polls, waiters, &poll)?;
        // The most over all wakes, so that what a reply leaves allocated counts too.
        parked_kib = parked_kib
            .into_iter()
            .chain(resident_kib()?)
            .reduce(f64::max);

        let started = Instant::now();
        writer.send(0, &write)?;
        polls.receive_from_all()?;
        times.push(started.elapsed().as_secs_f64() * 1e3);

        writer.receive_due()?;
        let status = writer
            .take_reply(0)?
            .context("the write's reply is incomplete")?
            .status;
        ensure!(status == write_status, "the write was answered {status}");
        check_replies(&mut polls, waiters, &texts.plain(wake))?;
    }
    let time = median(times).map(|time| (Metric::WakeTime, time.into()));
    let memory = parked_kib
        .zip(idle_kib)
        .map(|(parked, idle)| (parked - idle) / waiters as f64);
    Ok(time
        .into_iter()
        .chain(memory.map(|kib| (Metric::MemoryPerWaiter, kib.into())))
        .collect())
}

fn park(polls: &mut Pool, waiters: usize, poll: &str) -> Result<()> {
    for index in 0..waiters {
        polls.send(index, poll)?;
    }
    sleep(PARKING_TIME);
    if let Some(&index) = polls.receive(Duration::ZERO)?.first() {
        let reply = polls
            .take_reply(index)?
            .map(|reply| reply.body().into_owned())
            .unwrap_or_default();
        bail!(
            "a poll was not held: {}",
            reply.lines().last().unwrap_or_default()
        );
    }
    Ok(())
}

/// Looks only at bytes that came before the clock stopped.
fn check_replies(polls: &mut Pool, waiters: usize, text: &str) -> Result<()> {
    for index in 0..waiters {
        let reply = polls
            .take_reply(index)?
            .context("a waiter had only part of its reply when the clock stopped")?;
        reply.ensure_ok()?;
        ensure!(
            reply.body().contains(text),
            "a waiter was answered without the message"
        );
    }
    Ok(())
}
