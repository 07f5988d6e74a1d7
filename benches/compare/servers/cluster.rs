//! Three etcd members and three hosts, all on loopback.

use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::Signal;
use tempfile::TempDir;

use super::chat::{self, Setup};
use super::{Launch, Server, free_address};
use crate::process;
use crate::rig::{Rig, Tool};

const SIZE: usize = 3;
const SECRET: &str = "side-by-side-benchmark";

/// Starts etcd with the flags that `docs/cluster.md` gives, and waits for its quorum.
pub fn start_etcd(rig: &Rig) -> Result<Vec<Server>> {
    let mut peer_urls = Vec::new();
    let mut named_urls = Vec::new();
    for name in 0..SIZE {
        let url = format!("http://{}", free_address()?);
        named_urls.push(format!("{name}={url}"));
        peer_urls.push(url);
    }
    let mut members = Vec::new();
    for (name, peer_url) in peer_urls.iter().enumerate() {
        // On SIGTERM a leader would wait to hand over to members that are ending with it.
        let launch = Launch {
            stop_signal: Signal::KILL,
            ..Launch::on(&rig.all_cpus)
        };
        members.push(Server::start(rig, launch, |address, folder| {
            let client_url = format!("http://{address}");
            let mut command = Command::new(Tool::ETCD.path()?);
            // etcd also takes settings, and proxies, from its environment.
            command.env_clear();
            command.arg("--name").arg(name.to_string());
            command.arg("--data-dir").arg(folder.join("data"));
            command.args(["--initial-cluster", &named_urls.join(",")]);
            command.args(["--listen-client-urls", &client_url]);
            command.args(["--advertise-client-urls", &client_url]);
            command.args(["--listen-peer-urls", peer_url]);
            command.args(["--initial-advertise-peer-urls", peer_url]);
            command.args(["--pre-vote", "--snapshot-count", "1000"]);
            Ok(command)
        })?);
    }
    for member in &mut members {
        member.wait_for("/health")?;
    }
    Ok(members)
}

/// The fields are dropped in this order, so no standby takes over, and no host outlives its directory.
pub struct Hosts {
    pub standbys: Vec<Server>,
    pub primary: Server,
    _founder_root: TempDir,
}

impl Hosts {
    /// Founds a cluster on `members`, and waits until every host serves.
    pub fn start(rig: &Rig, members: &[Server]) -> Result<Self> {
        let urls = Vec::from_iter(
            members
                .iter()
                .map(|member| format!("http://{}", member.address)),
        );
        let urls = urls.join(",");
        let shared = [
            ("CHAT_ETCD", urls.as_str()),
            ("CHAT_CLUSTER_SECRET", SECRET),
        ];
        let founder_root = TempDir::new_in(rig.scratch())?;
        let root = founder_root.path().join("data");

        let mut init = chat::command(
            rig,
            &Setup {
                settings: &shared,
                ..Setup::default()
            },
        );
        let output = init
            .env("CHAT_ROOT", &root)
            .args(["cluster", "init"])
            .output()?;
        ensure!(
            output.status.success(),
            "cluster init failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );

        let start_host = |root, ready_path| -> Result<Server> {
            let peer_address = free_address()?.to_string();
            let settings = [&shared[..], &[("CHAT_PEER_LISTEN", &peer_address)]].concat();
            let mut host = chat::start(
                rig,
                &Setup {
                    settings: &settings,
                    root,
                    ..Setup::default()
                },
            )?;
            host.wait_for(ready_path)?;
            Ok(host)
        };
        let primary = start_host(Some(&root), "/primaryz")?;
        let standbys = (1..SIZE)
            .map(|_| start_host(None, "/readyz"))
            .collect::<Result<_>>()?;
        Ok(Self {
            standbys,
            primary,
            _founder_root: founder_root,
        })
    }

    /// Confines the host that is to be measured to the server's CPU, and lets the others use any.
    pub fn pin_for(&self, rig: &Rig, measured: &Server) -> Result<()> {
        for host in self.standbys.iter().chain([&self.primary]) {
            let cpus = if host.pid == measured.pid {
                rig.server_cpus(1)
            } else {
                &rig.all_cpus
            };
            process::pin_threads(host.require_pid()?, cpus)?;
        }
        Ok(())
    }
}
