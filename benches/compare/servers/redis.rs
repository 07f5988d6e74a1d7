//! Redis, which syncs its log before it answers a write.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Launch, Server};
use crate::load::pool::{Pool, Protocol};
use crate::load::resp;
use crate::rig::{Rig, Tool};

pub fn start(rig: &Rig) -> Result<Server> {
    start_on(rig, None)
}

/// `root` is a data directory to use in place of an empty one.
pub fn start_on(rig: &Rig, root: Option<&Path>) -> Result<Server> {
    let launch = Launch {
        protocol: Protocol::Resp,
        ..Launch::on(rig.server_cpus(1))
    };
    let mut server = Server::start(rig, launch, |address, folder| {
        let mut command = Command::new(Tool::REDIS.path()?);
        command.arg("--bind").arg(address.ip().to_string());
        command.arg("--port").arg(address.port().to_string());
        command.arg("--dir").arg(root.unwrap_or(folder));
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        command.args(["--save", ""]);
        // The log has every write, and a stop would otherwise be refused during the first rewrite.
        command.args(["--shutdown-on-sigterm", "nosave force"]);
        Ok(command)
    })?;
    // Redis listens while it reads its log, and refuses every command meanwhile.
    server.wait_until(|address| {
        let ping = [resp::command(&["PING"])];
        Pool::speaking(Protocol::Resp, address, 1)?.replay(ping.iter())
    })?;
    Ok(server)
}
