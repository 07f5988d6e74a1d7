//! Requests at a fixed rate, each with its latency, and requests that are sent flat out beside them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::pool::Pool;
use super::{CONNECTIONS, REPLY_TIME_MAX};
use crate::servers::Server;

#[derive(Clone, Copy)]
pub enum Pace {
    /// Requests fall due at this rate, whether or not earlier ones were answered.
    PerSecond(usize),
    /// Each connection sends again as soon as it is answered.
    FlatOut,
}

/// One kind of request, on connections of its own.
pub struct Flow<'a> {
    pool: Pool,
    requests: Box<dyn Iterator<Item = String> + 'a>,
    pace: Pace,
    due: Instant,
    end: Instant,
    free: Vec<usize>,
    /// When each connection's request began to count.
    began: Vec<Instant>,
    /// Whether requests are overdue because the server holds every connection.
    is_behind: bool,
    /// One for each request of the last run.
    pub latencies: Vec<Duration>,
}

/// One thread spins over every flow, so that no timer and no other thread of the load adds to a latency.
pub fn run(flows: &mut [Flow], length: Duration) -> Result<()> {
    let started = Instant::now();
    for flow in flows.iter_mut() {
        flow.restart(started, length);
    }
    while !flows.iter().all(Flow::is_done) {
        for flow in flows.iter_mut() {
            flow.send_if_due()?;
            flow.take_replies()?;
        }
        ensure!(
            started.elapsed() < length + REPLY_TIME_MAX,
            "the server cannot keep up: lower --tail-rate"
        );
    }
    Ok(())
}

impl<'a> Flow<'a> {
    pub fn open(
        server: &Server,
        pace: Pace,
        requests: impl Iterator<Item = String> + 'a,
    ) -> Result<Self> {
        let now = Instant::now();
        Ok(Self {
            pool: Pool::speaking(server.protocol, server.address, CONNECTIONS)?,
            requests: Box::new(requests),
            pace,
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
        self.latencies.clear();
    }

    fn is_done(&self) -> bool {
        self.due >= self.end && self.free.len() == CONNECTIONS
    }

    fn send_if_due(&mut self) -> Result<()> {
        if self.due >= self.end || self.due > Instant::now() {
            self.is_behind = false;
            return Ok(());
        }
        let Some(index) = self.free.pop() else {
            self.is_behind = true;
            return Ok(());
        };
        let request = self
            .requests
            .next()
            .context("the prepared requests ran out")?;
        let now = Instant::now();
        // Time spent waiting for a connection is the server's doing, and leaving it out would hide a stall.
        self.began[index] = if self.is_behind { self.due } else { now };
        self.pool.send(index, &request)?;
        self.due = match self.pace {
            Pace::PerSecond(rate) => self.due + Duration::from_secs(1) / rate as u32,
            Pace::FlatOut => now,
        };
        Ok(())
    }

    fn take_replies(&mut self) -> Result<()> {
        if self.free.len() == CONNECTIONS {
            return Ok(());
        }
        let ready = self.pool.receive(Duration::ZERO)?;
        let now = Instant::now();
        for index in ready {
            if self.pool.discard_reply(index)? {
                self.latencies.push(now - self.began[index]);
                self.free.push(index);
            }
        }
        Ok(())
    }
}
