//! One write that reaches many streams of server-sent events, on the server and on Nchan.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use super::{Metric, Samples};
use crate::load::attach;
use crate::load::pool::{self, Pool};
use crate::load::work::{NICK, Texts};
use crate::process::family_memory_kib;
use crate::results::median;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, nginx};

const WRITES: usize = 5;
/// A server has this long to go back to waiting on every stream before each write.
const SETTLING_TIME: Duration = Duration::from_millis(500);

pub fn chat(rig: &Rig, name: &str) -> Result<Samples> {
    chat::start(rig, &Setup::default())?.run(|server| {
        let _attached = attach(rig, server, name)?;
        measure(rig, server, "/watch?r=bench-stream:0&format=sse", |text| {
            let text = text.replace(' ', "%20");
            pool::get(&format!("/r/bench-stream/say/{NICK}/{text}?ack=1"))
        })
    })
}

pub fn nchan(rig: &Rig) -> Result<Samples> {
    nginx::serve_nchan(rig)?.run(|server| {
        measure(rig, server, "/stream?channel=stream", |text| {
            let head = "POST /publish?channel=stream HTTP/1.1\r\nHost: localhost";
            format!("{head}\r\nContent-Length: {}\r\n\r\n{text}", text.len())
        })
    })
}

/// Opens the streams at `path`, and sends them texts with the requests that `write` makes.
fn measure(
    rig: &Rig,
    server: &Server,
    path: &str,
    write: impl Fn(&str) -> String,
) -> Result<Samples> {
    let count = rig.options.waiters;
    let resident_kib = || family_memory_kib(server.require_pid()?, "VmRSS");
    let idle_kib = resident_kib()?;
    let mut streams = Pool::open(server.address, count)?;
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nAccept: text/event-stream\r\n\r\n");
    for index in 0..count {
        streams.send(index, &request)?;
    }
    streams.receive_from_all()?;
    ensure_all_received(&mut streams, count, "HTTP/1.1 200 ")?;

    let texts = Texts::new();
    let mut writer = Pool::open(server.address, 1)?;
    let mut open_kib: f64 = 0.0;
    let mut times = Vec::new();
    for serial in 0..WRITES {
        sleep(SETTLING_TIME);
        // What a stream opens with may come after its head, and must not stop the clock.
        while !streams.receive(Duration::ZERO)?.is_empty() {}
        open_kib = open_kib.max(resident_kib()?);
        let text = texts.plain(serial);

        let started = Instant::now();
        writer.send(0, &write(&text))?;
        streams.receive_from_all()?;
        times.push(started.elapsed().as_secs_f64() * 1e3);

        ensure_all_received(&mut streams, count, &text)?;
        writer.receive_due()?;
        writer
            .take_reply(0)?
            .context("the write's reply is incomplete")?;
    }
    let time = median(times).context("no write was timed")?;
    let kib_a_stream = (open_kib - idle_kib) / count as f64;
    Ok(vec![
        (Metric::WakeTime, time.into()),
        (Metric::MemoryPerWaiter, kib_a_stream.into()),
    ])
}

/// Looks only at the bytes that have been received already, and then forgets them.
fn ensure_all_received(streams: &mut Pool, count: usize, text: &str) -> Result<()> {
    for index in 0..count {
        let received = streams.take_bytes(index);
        ensure!(
            memmem::find(&received, text.as_bytes()).is_some(),
            "a stream got {:?}, and not {text:?}",
            String::from_utf8_lossy(&received)
        );
    }
    Ok(())
}
