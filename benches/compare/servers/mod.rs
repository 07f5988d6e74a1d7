//! The servers under test, each started on a free loopback port with a folder of its own.

pub mod chat;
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

use crate::process::Process;
use crate::rig::Rig;

const START_TIME_MAX: Duration = Duration::from_secs(120);

pub struct Server {
    pub address: SocketAddr,
    pub pid: Option<u32>,
    /// The process comes first, so that it stops before its folder is removed.
    owned: Option<(Process, TempDir)>,
}

impl Server {
    /// Runs the command that `configure` makes for an address and a folder, and waits until it listens.
    fn start(
        rig: &Rig,
        cores: usize,
        configure: impl FnOnce(SocketAddr, &Path) -> Result<Command>,
    ) -> Result<Self> {
        let folder = TempDir::new_in(rig.scratch())?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let log = File::create(folder.path().join("log"))?;
        let mut command = configure(address, folder.path())?;
        command.stdout(log.try_clone()?).stderr(log);
        let process = Process::spawn(&mut command, rig.server_cpus(cores), Signal::TERM)?;
        let mut server = Self {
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
