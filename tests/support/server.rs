//! The real binary, on a temporary data directory and a port that the kernel picks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Client, Reply, Request, STATS_TOKEN, wait_for};

/// Environment variables. Of a repeated name the last counts.
pub type Settings<'a> = &'a [(&'a str, &'a str)];

const UNTHROTTLED: Settings = &[
    ("CHAT_RATE_READ", "1000000000"),
    ("CHAT_RATE_WRITE", "1000000000"),
    ("CHAT_RATE_ROOMS_PER_DAY", "1000000000"),
    ("CHAT_STATS_TOKEN", STATS_TOKEN),
];

/// The binary, with none of the caller's settings but `CHAT_IO_DRIVER`, by which CI picks a driver.
/// It has the defaults for the public, unless a test empties `CHAT_AUDIENCE` or names another.
pub fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_technocore-chat"));
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CHAT_") && name != "CHAT_IO_DRIVER" {
            command.env_remove(name);
        }
    }
    command
        .env_remove("WEB_CONCURRENCY")
        .env("CHAT_AUDIENCE", "public")
        .env("CHAT_LISTEN", "127.0.0.1:0")
        .stdin(Stdio::null());
    command
}

/// Runs the binary to its end on the data directory `root`: a subcommand, or a start that must fail.
#[track_caller]
pub fn run(root: &Path, arguments: &[&str], settings: Settings) -> Output {
    let scratch = TempDir::new().unwrap();
    let stdout = scratch.path().join("stdout");
    let stderr = scratch.path().join("stderr");
    let mut command = binary();
    command
        .args(arguments)
        .env("CHAT_ROOT", root)
        .envs(settings.iter().copied());
    let status = Process::spawn(command, &stdout, &stderr).wait();
    Output {
        status,
        stdout: fs::read(stdout).unwrap(),
        stderr: fs::read(stderr).unwrap(),
    }
}

/// A child that does not outlive a failed test.
struct Process(Child);

impl Process {
    fn spawn(mut command: Command, stdout: &Path, stderr: &Path) -> Self {
        let append = |path| {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap()
        };
        Self(
            command
                .stdout(append(stdout))
                .stderr(append(stderr))
                .spawn()
                .unwrap(),
        )
    }

    #[track_caller]
    fn wait(&mut self) -> ExitStatus {
        wait_for("the process exits", || self.0.try_wait().unwrap())
    }

    fn kill(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A running server. It is killed when dropped, and prints the end of its log if the test failed.
pub struct Server {
    process: Process,
    address: SocketAddr,
    settings: BTreeMap<String, String>,
    scratch: TempDir,
}

impl Server {
    /// Two cores, rate limits out of the way and [`STATS_TOKEN`] set, unless `settings` say otherwise.
    pub fn start(settings: Settings) -> Self {
        Self::stock(&[UNTHROTTLED, settings].concat())
    }

    /// Two cores and the defaults for the public, unless `settings` say otherwise. Give `CHAT_ROOT` to
    /// serve a directory that the test has prepared.
    pub fn stock(settings: Settings) -> Self {
        let scratch = TempDir::new().unwrap();
        let root = scratch.path().join("data");
        let base = [("CHAT_ROOT", root.to_str().unwrap()), ("CHAT_CORES", "2")];
        let settings = owned(&base).chain(owned(settings)).collect();
        let (process, address) = launch(&settings, &scratch.path().join("log"));
        Self {
            process,
            address,
            settings,
            scratch,
        }
    }

    /// Sends SIGTERM and checks that the server exits 0.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        let status = self.wait();
        assert!(status.success(), "the server ended with {status}");
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process.0), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        self.process.wait()
    }

    /// Starts again on the same data and a **new port**, with `changes` to the settings. A server that
    /// is still running is stopped gracefully first.
    #[track_caller]
    pub fn restart(&mut self, changes: Settings) {
        if self.process.0.try_wait().unwrap().is_none() {
            self.stop();
        }
        self.settings.extend(owned(changes));
        (self.process, self.address) = launch(&self.settings, &self.scratch.path().join("log"));
    }

    /// Runs a subcommand on this server's data directory, with its settings.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        let settings: Vec<_> = self.settings.iter().map(|(k, v)| (&**k, &**v)).collect();
        run(&self.root(), arguments, &settings)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// `http://127.0.0.1:<port>`, with no trailing slash.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    pub fn root(&self) -> PathBuf {
        PathBuf::from(&self.settings["CHAT_ROOT"])
    }

    /// Overwrites the pages of a stopped server's catalog that `is_chosen` picks by their number,
    /// which counts from 1, and their bytes.
    pub fn damage_catalog_pages(&self, is_chosen: impl Fn(u32, &[u8]) -> bool) {
        let path = self.root().join("catalog.db");
        // Closing the connection moves what the catalog's log holds into the file.
        let catalog = rusqlite::Connection::open(&path).unwrap();
        let page_bytes: u32 = catalog
            .pragma_query_value(None, "page_size", |row| row.get(0))
            .unwrap();
        drop(catalog);
        let mut bytes = fs::read(&path).unwrap();
        for (page, number) in bytes.chunks_mut(page_bytes as usize).zip(1..) {
            if is_chosen(number, page) {
                page.fill(0xff);
            }
        }
        fs::write(path, bytes).unwrap();
    }

    /// Standard output and error of every run so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.scratch.path().join("log")).unwrap()
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address).expect("connect")
    }

    /// One request, on a connection of its own.
    #[track_caller]
    pub fn send(&self, request: &Request) -> Reply {
        self.connect().send(request)
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Reply {
        self.connect().get(target)
    }

    #[track_caller]
    pub fn post(&self, target: &str, body: &Value) -> Reply {
        self.connect().post(target, body)
    }

    #[track_caller]
    pub fn stats(&self) -> Value {
        self.send(&Request::get("/stats").header("X-Stats-Token", STATS_TOKEN))
            .ok()
            .json()
    }

    /// The sum of a metric over all its labels, or one sample if `name` has its labels.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let reply = self
            .send(&Request::get("/metrics").header("X-Stats-Token", STATS_TOKEN))
            .ok();
        let samples = reply.text().lines().filter(|line| {
            line.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(['{', ' ']))
        });
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, sample| sum + sample)
            .unwrap_or_else(|| panic!("/metrics has no {name}"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "server log:\n{}",
                lines[lines.len().saturating_sub(20)..].join("\n")
            );
        }
    }
}

fn owned(settings: Settings<'_>) -> impl Iterator<Item = (String, String)> {
    settings
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.to_owned()))
}

/// Starts the binary and reads its address from the start-up line.
fn launch(settings: &BTreeMap<String, String>, log: &Path) -> (Process, SocketAddr) {
    let earlier_runs = fs::metadata(log).map_or(0, |log| log.len() as usize);
    let mut command = binary();
    command.envs(settings);
    let mut process = Process::spawn(command, log, log);
    let address = wait_for("the server says that it is serving", || {
        let exit = process.0.try_wait().unwrap();
        let bytes = fs::read(log).unwrap();
        let this_run = String::from_utf8_lossy(&bytes[earlier_runs..]);
        assert!(
            exit.is_none(),
            "the server did not start ({exit:?}):\n{this_run}"
        );
        let mut events = this_run
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let serving = events.find(|event| event["message"] == "serving")?;
        Some(serving["address"].as_str().unwrap().parse().unwrap())
    });
    (process, address)
}
