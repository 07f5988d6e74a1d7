//! Redis, which syncs its log before it answers a write.

use std::process::Command;

use anyhow::Result;

use super::{Launch, Server};
use crate::load::pool::Protocol;
use crate::rig::{Rig, Tool};

pub fn start(rig: &Rig) -> Result<Server> {
    let launch = Launch {
        protocol: Protocol::Resp,
        ..Launch::on(rig.server_cpus(1))
    };
    Server::start(rig, launch, |address, folder| {
        let mut command = Command::new(Tool::REDIS.path()?);
        command.arg("--bind").arg(address.ip().to_string());
        command.arg("--port").arg(address.port().to_string());
        command.arg("--dir").arg(folder);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        command.args(["--save", ""]);
        // The data is thrown away, and a stop would otherwise be refused during the first rewrite.
        command.args(["--shutdown-on-sigterm", "nosave force"]);
        Ok(command)
    })
}
