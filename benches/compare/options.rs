//! The command line.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, value_parser};
use ureq::http::Uri;

/// Runs technocore-chat beside nginx, Redis, Nchan and etcd on loopback, and prints ratios.
#[derive(Parser)]
#[command(name = "compare", bin_name = "cargo bench --bench compare --")]
pub struct Options {
    /// Scenarios or groups to run; all by default
    pub scenarios: Vec<String>,
    /// Name the scenarios and their groups, and run nothing
    #[arg(long)]
    pub list: bool,

    /// Runs of each side; the table shows their median
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u64).range(1..=100))]
    pub rounds: u64,
    /// Length of every run, for a quick look [default: 30, 12, 10 or 3, by scenario]
    #[arg(long, value_parser = value_parser!(u64).range(1..=600))]
    pub seconds: Option<u64>,
    /// Long polls that one write wakes, and streams that it reaches
    #[arg(long, default_value_t = WAITERS, value_parser = between(1, 25_000))]
    pub waiters: usize,
    /// Leases that expire each second in the leases scenario
    #[arg(long, default_value_t = LEASES, value_parser = between(10, 100_000))]
    pub leases: usize,
    /// Rooms in the size and spread scenarios, with ten times as many notes
    #[arg(long, default_value_t = ROOMS, value_parser = between(10, 900_000))]
    pub rooms: usize,
    /// Keys that take turns in the signed writes
    #[arg(long, default_value_t = KEYS, value_parser = between(1000, 100_000))]
    pub keys: usize,
    /// Reads a second in the tail scenarios; the writes, and the reads beside signed writes, go at half that
    #[arg(long, default_value_t = TAIL_RATE, value_parser = between(100, 100_000))]
    pub tail_rate: usize,

    /// The server to start
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_technocore-chat"), hide_default_value = true)]
    pub server_bin: PathBuf,
    /// Another build of the server, as a further peer of the reads, writes and wake rows
    #[arg(long, value_name = "PATH")]
    pub baseline: Option<PathBuf>,
    /// A further setting for the server and the baseline; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub env: Vec<(String, String)>,
    /// Measure a compatible server that already runs on loopback. The benchmark writes to it
    #[arg(long, value_parser = parse_loopback_url, conflicts_with_all = ["server_bin", "env"])]
    pub url: Option<SocketAddr>,
    /// The process behind --url, for CPU and memory figures
    #[arg(long, requires = "url")]
    pub pid: Option<u32>,
    /// A shell command to run during each measurement of the server, with $PID and $RUN set; SIGINT ends it
    #[arg(long, value_name = "COMMAND")]
    pub attach: Option<String>,

    /// Where the servers keep their data; its disk is part of what is measured
    #[arg(long, default_value = "target/compare")]
    pub dir: PathBuf,
    /// Where they keep it in the scenarios that leave the disk out
    #[arg(long, value_name = "DIR", default_value = "/dev/shm")]
    pub tmpfs: PathBuf,
    /// Keep the size and spread scenarios' filled directories under --dir, and reuse those that are there
    #[arg(long)]
    pub keep: bool,
    /// The JSON file that gains or replaces the measured rows [default: results.json under --dir]
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
    /// Run nothing, and show saved results; of several files, the later wins a row
    #[arg(long, value_name = "FILE", conflicts_with = "save")]
    pub report: Vec<PathBuf>,
    /// Draw the rows that have an outside peer as an SVG chart
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,

    /// `cargo bench` passes this to every target.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

const WAITERS: usize = 10_000;
const LEASES: usize = 10_000;
const ROOMS: usize = 300_000;
const KEYS: usize = 16_000;
const TAIL_RATE: usize = 10_000;

impl Options {
    pub fn short_seconds(&self) -> u64 {
        self.seconds.unwrap_or(3)
    }

    pub fn sustained_seconds(&self) -> u64 {
        self.seconds.unwrap_or(30)
    }

    pub fn medium_seconds(&self) -> u64 {
        self.seconds.unwrap_or(10)
    }

    /// This is long enough for a step to pay for its own checkpoints.
    pub fn spread_seconds(&self) -> u64 {
        self.seconds.unwrap_or(12)
    }

    /// The options that make a result differ from the standard method's, as they would be typed.
    pub fn departures(&self) -> Vec<String> {
        let mut departures = Vec::new();
        departures.extend((self.rounds < 3).then(|| format!("--rounds {}", self.rounds)));
        departures.extend(self.seconds.map(|seconds| format!("--seconds {seconds}")));
        departures.extend((self.waiters != WAITERS).then(|| format!("--waiters {}", self.waiters)));
        departures.extend((self.leases != LEASES).then(|| format!("--leases {}", self.leases)));
        departures.extend((self.rooms != ROOMS).then(|| format!("--rooms {}", self.rooms)));
        departures.extend((self.keys != KEYS).then(|| format!("--keys {}", self.keys)));
        departures.extend(
            (self.tail_rate != TAIL_RATE).then(|| format!("--tail-rate {}", self.tail_rate)),
        );
        departures.extend(
            self.env
                .iter()
                .map(|(name, value)| format!("--env {name}={value}")),
        );
        departures.extend(self.url.map(|address| format!("--url http://{address}")));
        departures.extend(self.attach.as_ref().map(|_| "--attach".to_owned()));
        departures
    }
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn parse_setting(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// No name is resolved, so no DNS record can send the load to another machine.
fn parse_loopback_url(text: &str) -> Result<SocketAddr> {
    let url: Uri = text.parse()?;
    ensure!(
        url.scheme_str() == Some("http") && url.path() == "/",
        "write it as http://127.0.0.1:<port>"
    );
    let ip = match url.host() {
        Some("localhost") => Some(IpAddr::from(Ipv4Addr::LOCALHOST)),
        host => host.and_then(|host| host.trim_matches(['[', ']']).parse().ok()),
    };
    let ip = ip
        .filter(IpAddr::is_loopback)
        .context("load goes to loopback only: use 127.0.0.1, [::1] or localhost")?;
    Ok(SocketAddr::new(ip, url.port_u16().unwrap_or(80)))
}
