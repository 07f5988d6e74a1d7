//! The 99th percentile of reads at a fixed rate, alone and while the server does everything else that it does.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::load::pool::{self, Pool};
use crate::load::work::{PAGES, Spread, Texts, Verb, WRITES, Work};
use crate::load::{CONNECTIONS, REPLY_TIME_MAX, attach, fetch, fetch_number};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

/// The one setting that is not a default, in both runs: a room with one message is reaped after a second.
const SETTINGS: &[(&str, &str)] = &[("CHAT_STILLBORN_SECONDS", "1")];
/// Long enough for reaping to have begun.
const WARM_UP: Duration = Duration::from_secs(2);
const NEW_ROOMS: Spread = Spread::new(Verb::Say, "bench-stillborn", usize::MAX);
const NEW_ROOMS_PER_SECOND: usize = 100;
/// The room that is exported, and that long messages push past the end of its 10 MiB ring every few seconds.
const LONG_ROOM: Spread = Spread::new(Verb::SayWithAck, "bench-long", 1);
const LONG_ROOM_PATH: &str = "/r/bench-long-0";
const LONG_PADDING: usize = 3900;
const LONG_MESSAGES_FIRST: usize = 2400;
const LONG_MESSAGES_PER_SECOND: usize = 250;
/// An export is read as over a link of about 250 Mbit/s, so that one is running all the time.
const EXPORT_STEP_BYTES: usize = 32 * 1024;
const EXPORT_STEP_TIME: Duration = Duration::from_millis(1);

pub fn p99(rig: &Rig, busy: bool, name: &str) -> Result<Sample> {
    chat::start(
        rig,
        &Setup {
            settings: SETTINGS,
            ..Setup::default()
        },
    )?
    .run(|server| {
        let address = server.address;
        let rate = rig.options.tail_rate;
        let texts = Texts::new();
        let long_write =
            |serial| LONG_ROOM.path(0, &(texts.encoded(serial) + &"x".repeat(LONG_PADDING)));
        Work::ReadRooms.prepare(address, 0)?;
        let mut streams = vec![Stream::open(address, rate, |serial| {
            PAGES.path(serial, "")
        })?];
        let mut export = None;
        if busy {
            Work::WriteRooms.prepare(address, 0)?;
            let first = (0..LONG_MESSAGES_FIRST).map(|serial| pool::get(&long_write(serial)));
            Pool::open(address, CONNECTIONS)?.replay(first)?;
            streams.extend([
                Stream::open(address, rate / 2, |serial| {
                    WRITES.path(serial, &texts.encoded(serial))
                })?,
                Stream::open(address, NEW_ROOMS_PER_SECOND, |serial| {
                    NEW_ROOMS.path(serial, &texts.encoded(serial))
                })?,
                Stream::open(address, LONG_MESSAGES_PER_SECOND, |serial| {
                    long_write(LONG_MESSAGES_FIRST + serial)
                })?,
            ]);
            export = Some(Export::start(address)?);
        }

        let _attached = attach(rig, server, name)?;
        run(&mut streams, &mut export, WARM_UP)?;
        let before = busy.then(|| Upkeep::read(address, &export)).transpose()?;
        run(
            &mut streams,
            &mut export,
            Duration::from_secs(rig.options.tail_seconds()),
        )?;
        if let Some(before) = before {
            Upkeep::read(address, &export)?.ensure_progress_since(&before)?;
        }
        Ok(streams[0].report())
    })
}

/// One thread spins over every stream, so that no timer and no other thread of the load adds to a latency.
fn run(streams: &mut [Stream], export: &mut Option<Export>, length: Duration) -> Result<()> {
    let started = Instant::now();
    for stream in streams.iter_mut() {
        stream.restart(started, length);
    }
    while !streams.iter().all(Stream::is_done) {
        streams.iter_mut().try_for_each(Stream::step)?;
        export.iter_mut().try_for_each(Export::step)?;
        ensure!(
            started.elapsed() < length + REPLY_TIME_MAX,
            "the server cannot keep up: lower --tail-rate"
        );
    }
    Ok(())
}

/// Requests that fall due at a fixed rate, whether or not earlier ones were answered.
struct Stream<'a> {
    pool: Pool,
    path: Box<dyn Fn(usize) -> String + 'a>,
    interval: Duration,
    serial: usize,
    due: Instant,
    end: Instant,
    free: Vec<usize>,
    /// When each connection's request began to count.
    began: Vec<Instant>,
    /// Whether requests are overdue because the server holds every connection.
    is_behind: bool,
    latencies: Vec<Duration>,
}

impl<'a> Stream<'a> {
    fn open(address: SocketAddr, rate: usize, path: impl Fn(usize) -> String + 'a) -> Result<Self> {
        let now = Instant::now();
        Ok(Self {
            pool: Pool::open(address, CONNECTIONS)?,
            path: Box::new(path),
            interval: Duration::from_secs(1) / rate as u32,
            serial: 0,
            due: now,
            end: now,
            free: (0..CONNECTIONS).collect(),
            began: vec![now; CONNECTIONS],
            is_behind: false,
            latencies: Vec::new(),
        })
    }

    fn restart(&mut self, now: Instant, length: Duration) {
        self.due = now;
        self.end = now + length;
        self.is_behind = false;
        self.latencies = Vec::with_capacity(length.div_duration_f64(self.interval) as usize + 1);
    }

    fn is_done(&self) -> bool {
        self.due >= self.end && self.free.len() == CONNECTIONS
    }

    fn step(&mut self) -> Result<()> {
        if self.due >= self.end || self.due > Instant::now() {
            self.is_behind = false;
        } else if let Some(index) = self.free.pop() {
            let request = pool::get(&(self.path)(self.serial));
            // Time spent waiting for a connection is the server's doing, and leaving it out would hide a stall.
            self.began[index] = if self.is_behind {
                self.due
            } else {
                Instant::now()
            };
            self.pool.send(index, &request)?;
            self.serial += 1;
            self.due += self.interval;
        } else {
            self.is_behind = true;
        }

        if self.free.len() < CONNECTIONS {
            let ready = self.pool.receive(Duration::ZERO)?;
            let now = Instant::now();
            for index in ready {
                if let Some(reply) = self.pool.take_reply(index)? {
                    reply.ensure_ok()?;
                    self.latencies.push(now - self.began[index]);
                    self.free.push(index);
                }
            }
        }
        Ok(())
    }

    /// Prints the spread of the latencies, and gives their 99th percentile.
    fn report(&mut self) -> Sample {
        self.latencies.sort_unstable();
        let at = |share: f64| {
            self.latencies[((self.latencies.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e6
        };
        eprintln!(
            "  p50 {:.0} µs, p90 {:.0} µs, p99.9 {:.0} µs, most {:.0} µs",
            at(0.5),
            at(0.9),
            at(0.999),
            at(1.0)
        );
        at(0.99).into()
    }
}

/// Exports of the long room, one after another.
struct Export {
    address: SocketAddr,
    stream: TcpStream,
    has_status: bool,
    due: Instant,
    finished: u64,
    scratch: Vec<u8>,
}

impl Export {
    fn start(address: SocketAddr) -> Result<Self> {
        let mut stream = TcpStream::connect(address)?;
        let request = format!(
            "GET {LONG_ROOM_PATH}/export HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(request.as_bytes())?;
        stream.set_nonblocking(true)?;
        let scratch = vec![0; EXPORT_STEP_BYTES];
        Ok(Self {
            address,
            stream,
            has_status: false,
            due: Instant::now(),
            finished: 0,
            scratch,
        })
    }

    fn step(&mut self) -> Result<()> {
        let now = Instant::now();
        if now < self.due {
            return Ok(());
        }
        self.due = now + EXPORT_STEP_TIME;
        let length = match self.stream.read(&mut self.scratch) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            other => other?,
        };
        ensure!(
            self.has_status || self.scratch[..length].starts_with(b"HTTP/1.1 200"),
            "an export was refused"
        );
        self.has_status = true;
        if length == 0 {
            *self = Self {
                finished: self.finished + 1,
                ..Self::start(self.address)?
            };
        }
        Ok(())
    }
}

/// Counts that show that the background work really ran during the measurement.
struct Upkeep {
    checkpoints: u64,
    reaped: u64,
    oldest_seq: u64,
    exports: u64,
}

impl Upkeep {
    fn read(address: SocketAddr, export: &Option<Export>) -> Result<Self> {
        let metrics = fetch(address, "/metrics")?;
        let checkpoints = metrics
            .lines()
            .find_map(|line| line.strip_prefix("chat_checkpoint_duration_seconds_count "));
        Ok(Self {
            checkpoints: checkpoints
                .context("/metrics counts no checkpoints")?
                .parse()?,
            reaped: fetch_number(address, "/stats", "/counters/reaped_stillborn")?,
            oldest_seq: fetch_number(
                address,
                &format!("{LONG_ROOM_PATH}?limit=1&format=json"),
                "/oldest_seq",
            )?,
            exports: export.as_ref().map_or(0, |export| export.finished),
        })
    }

    fn ensure_progress_since(&self, before: &Self) -> Result<()> {
        let counts = [
            (self.checkpoints - before.checkpoints, "checkpoints"),
            (self.reaped - before.reaped, "rooms reaped"),
            (self.oldest_seq - before.oldest_seq, "messages trimmed"),
            (self.exports - before.exports, "exports"),
        ];
        let summary = counts
            .map(|(count, what)| format!("{count} {what}"))
            .join(", ");
        ensure!(
            counts.iter().all(|&(count, _)| count > 0),
            "some upkeep never ran ({summary}): raise --seconds"
        );
        eprintln!("  {summary}");
        Ok(())
    }
}
