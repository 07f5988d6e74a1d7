//! A bystander's reads while one client writes notes of 1 MiB flat out, on the server and on Redis.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{Metric, Samples};
use crate::load::pool::{Pool, Protocol};
use crate::load::work::{PAGE_MESSAGES, PAGES, Work};
use crate::load::{attach, resp};
use crate::process::family_memory_kib;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, redis};

const NOTE_BYTES: usize = 1 << 20;
/// So many uploads at once are within one client's share of the buffers, and are never refused.
const WRITERS: usize = 8;
/// All the writers' notes together are twice the server's cache.
const NOTES_A_WRITER: usize = 64;
const BYSTANDER_PAUSE: Duration = Duration::from_millis(1);

pub fn chat(rig: &Rig, name: &str) -> Result<Samples> {
    let setup = Setup {
        settings: &[("CHAT_NOTE_BYTES", "1048576")],
        ..Setup::default()
    };
    chat::start(rig, &setup)?.run(|server| {
        Work::ReadRooms.prepare(server.address)?;
        let _attached = attach(rig, server, name)?;
        measure(rig, server)
    })
}

pub fn redis(rig: &Rig) -> Result<Samples> {
    redis::start(rig)?.run(|server| {
        PAGES.populate_over(server.protocol, server.address, PAGE_MESSAGES)?;
        measure(rig, server)
    })
}

fn measure(rig: &Rig, server: &Server) -> Result<Samples> {
    let is_done = &AtomicBool::new(false);
    let length = Duration::from_secs(rig.options.medium_seconds());
    let (latencies, written) = scope(|scope| {
        let writers = Vec::from_iter(
            (0..WRITERS).map(|writer| scope.spawn(move || write(server, writer, is_done))),
        );
        let latencies = stand_by(server, length);
        is_done.store(true, Relaxed);
        let counts = writers
            .into_iter()
            .map(|writer| writer.join().expect("it does not panic"));
        (latencies, counts.sum::<Result<u64>>())
    });
    let mut latencies = latencies?;
    eprintln!("  {} reads and {} large writes", latencies.len(), written?);
    latencies.sort_unstable();
    let p99 = latencies[latencies.len() * 99 / 100];
    let peak_kib = family_memory_kib(server.require_pid()?, "VmHWM")?;
    Ok(vec![
        (Metric::P99, (p99.as_secs_f64() * 1e6).into()),
        (Metric::LargeNotesMemory, (peak_kib / 1024.0).into()),
    ])
}

/// Returns how many notes it wrote.
fn write(server: &Server, writer: usize, is_done: &AtomicBool) -> Result<u64> {
    let value = "+ a line of one large diff file\n".repeat(NOTE_BYTES / 32);
    let request = |serial: usize| {
        let key = format!("w{writer}-{}", serial % NOTES_A_WRITER);
        match server.protocol {
            Protocol::Http => format!(
                "POST /kv/bench-large/{key}/set?lines=1 HTTP/1.1\r\nHost: localhost\r\n\
                 Content-Length: {NOTE_BYTES}\r\n\r\n{value}"
            ),
            Protocol::Resp => resp::command(&["SET", &key, &value]),
        }
    };
    let requests = (0..).take_while(|_| !is_done.load(Relaxed)).map(request);
    let mut connection = Pool::speaking(server.protocol, server.address, 1)?;
    Ok(connection.replay(requests)?.requests)
}

fn stand_by(server: &Server, length: Duration) -> Result<Vec<Duration>> {
    let mut connection = Pool::speaking(server.protocol, server.address, 1)?;
    let mut latencies = Vec::new();
    let end = Instant::now() + length;
    for request in PAGES.random_requests(server.protocol) {
        let sent = Instant::now();
        connection.replay([request].into_iter())?;
        latencies.push(sent.elapsed());
        if sent >= end {
            break;
        }
        sleep(BYSTANDER_PAUSE);
    }
    Ok(latencies)
}
