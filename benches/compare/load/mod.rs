//! The load generators, and the meter that turns a run into a sample.

#[cfg(feature = "cluster")]
pub mod etcd;
pub mod paced;
pub mod pool;
pub mod resp;
pub mod signer;
pub mod work;
pub mod wrk;

use std::net::SocketAddr;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use crate::process::{self, Process};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::{Server, chat};

pub const CONNECTIONS: usize = 64;
pub const REPLY_TIME_MAX: Duration = Duration::from_secs(30);

/// What a load generator got answered, and in what time.
pub struct Count {
    pub requests: u64,
    pub seconds: f64,
}

/// The CPU time of a server and of the load, from the start of a run.
pub struct Meter {
    started: Instant,
    server: Option<(u32, f64)>,
    load_seconds: f64,
}

impl Meter {
    pub fn start(server: &Server) -> Result<Self> {
        let server = server
            .pid
            .map(|pid| process::family_cpu_seconds(pid).map(|cpu| (pid, cpu)))
            .transpose()?;
        Ok(Self {
            started: Instant::now(),
            server,
            load_seconds: process::cpu_seconds(std::process::id())?,
        })
    }

    /// An outside load generator must have been reaped by now, which is when its time becomes this process's.
    pub fn finish(self, count: Count) -> Result<Sample> {
        ensure!(count.requests > 0, "no request was answered");
        let load_seconds = process::cpu_seconds(std::process::id())? - self.load_seconds;
        let load_share = load_seconds / self.started.elapsed().as_secs_f64();
        let spent = self
            .server
            .map(|(pid, before)| process::family_cpu_seconds(pid).map(|now| now - before));
        Ok(Sample {
            value: count.requests as f64 / count.seconds,
            server_us: spent
                .transpose()?
                .map(|seconds| seconds * 1e6 / count.requests as f64),
            load_share: Some(load_share),
        })
    }
}

/// Starts the `--attach` command, which runs until the result is dropped.
pub fn attach(rig: &Rig, server: &Server, run: &str) -> Result<Option<Process>> {
    let Some(line) = &rig.options.attach else {
        return Ok(None);
    };
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("exec {line}")])
        .env("PID", server.require_pid()?.to_string())
        .env("RUN", run);
    let process = Process::spawn(
        command.stdout(std::io::stderr()),
        &[rig.load_cpu],
        Signal::INT,
    )?;
    // A profiler needs a moment before it samples.
    sleep(Duration::from_millis(500));
    Ok(Some(process))
}

/// The body of a 200, for the single requests around a run.
pub fn fetch(address: SocketAddr, path: &str) -> Result<String> {
    // No proxy and no redirect, so that nothing leaves loopback.
    let config = ureq::Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false);
    let agent = config
        .timeout_global(Some(REPLY_TIME_MAX))
        .build()
        .new_agent();
    let request = agent
        .get(format!("http://{address}{path}"))
        .header("X-Stats-Token", chat::STATS_TOKEN);
    let mut reply = request.call().with_context(|| format!("GET {path}"))?;
    let body = reply.body_mut().read_to_string()?;
    ensure!(
        reply.status() == 200,
        "GET {path} answered {}: {}",
        reply.status(),
        first_line(&body)
    );
    Ok(body)
}

/// A number in a JSON reply, named by a JSON pointer.
pub fn fetch_number(address: SocketAddr, path: &str, pointer: &str) -> Result<u64> {
    let reply: serde_json::Value = serde_json::from_str(&fetch(address, path)?)?;
    reply
        .pointer(pointer)
        .and_then(serde_json::Value::as_u64)
        .with_context(|| format!("{path} has no {pointer}"))
}

fn first_line(body: &str) -> &str {
    body.lines().next().unwrap_or_default()
}
