//! The servers under test, each started on a free loopback port with a folder of its own.

pub mod chat;
pub mod cluster;
pub mod nginx;
pub mod redis;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::load::fetch;
use crate::load::pool::Protocol;
use crate::process::Process;
use crate::rig::{Rig, Storage};

const START_TIME_MAX: Duration = Duration::from_secs(120);

/// Where a server runs, and how it is spoken to and stopped.
struct Launch<'a> {
    cpus: &'a [usize],
    storage: Storage,
    protocol: Protocol,
    stop_signal: Signal,
}

impl<'a> Launch<'a> {
    fn on(cpus: &'a [usize]) -> Self {
        Self {
            cpus,
            storage: Storage::Disk,
            protocol: Protocol::Http,
            stop_signal: Signal::TERM,
        }
    }
}

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

pub struct Server {
    pub protocol: Protocol,
    pub address: SocketAddr,
    pub pid: Option<u32>,
    /// The process comes first, so that it stops before its folder is removed.
    owned: Option<(Process, TempDir)>,
}

impl Server {
    /// Runs the command that `configure` makes for an address and a folder, and waits until it listens.
    fn start(
        rig: &Rig,
        launch: Launch,
        configure: impl FnOnce(SocketAddr, &Path) -> Result<Command>,
    ) -> Result<Self> {
        let folder = rig.new_folder(launch.storage)?;
        let address = free_address()?;
        let log = File::create(folder.path().join("log"))?;
        let mut command = configure(address, folder.path())?;
        command.stdout(log.try_clone()?).stderr(log);
        let process = Process::spawn(&mut command, launch.cpus, launch.stop_signal)?;
        let mut server = Self {
            protocol: launch.protocol,
            address,
            pid: Some(process.pid()),
            owned: Some((process, folder)),
        };

        let started = Instant::now();
        while TcpStream::connect(address).is_err() {
            server.ensure_running()?;
            ensure!(
                started.elapsed() < START_TIME_MAX,
                "the server did not listen within {START_TIME_MAX:?}"
            );
            sleep(Duration::from_millis(1));
        }
        Ok(server)
    }

    /// Waits until `path` answers 200.
    fn wait_for(&mut self, path: &str) -> Result<()> {
        self.wait_until(|address| fetch(address, path))
    }

    fn wait_until<T>(&mut self, probe: impl Fn(SocketAddr) -> Result<T>) -> Result<()> {
        let started = Instant::now();
        while let Err(error) = probe(self.address) {
            self.ensure_running()?;
            ensure!(
                started.elapsed() < START_TIME_MAX,
                "not ready within {START_TIME_MAX:?}: {error:#}"
            );
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    pub fn require_pid(&self) -> Result<u32> {
        self.pid.context("this figure needs --pid")
    }

    /// Runs `work` and stops the server. If the server died meanwhile, its last words are the error.
    pub fn run<T>(mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let outcome = work(&self);
        self.ensure_running()?;
        outcome
    }

    fn ensure_running(&mut self) -> Result<()> {
        if let Some((process, folder)) = &mut self.owned
            && let Some(status) = process.exit_status()
        {
            let log = fs::read(folder.path().join("log"))?;
            let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(600)..]);
            bail!("the server ended with {status}: {}", tail.trim());
        }
        Ok(())
    }
}
