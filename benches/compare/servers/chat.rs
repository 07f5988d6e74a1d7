//! technocore-chat, with its default settings but for the limits that a single client would hit.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Launch, Server};
use crate::load::pool::Protocol;
use crate::rig::{Rig, Storage};

pub const STATS_TOKEN: &str = "side-by-side-benchmark";

const RAISED_LIMITS: [(&str, &str); 6] = [
    ("CHAT_RATE_READ", "1000000000"),
    ("CHAT_RATE_WRITE", "1000000000"),
    ("CHAT_RATE_ROOMS_PER_DAY", "1000000000"),
    ("CHAT_MAX_ROOMS", "1000000"),
    ("CHAT_MAX_WAITERS_TOTAL", "32768"),
    ("CHAT_MAX_WAITERS_PER_IP", "32768"),
];

#[derive(Default)]
pub struct Setup<'a> {
    /// Whether to start the program that `--baseline` names.
    pub baseline: bool,
    pub two_cores: bool,
    /// Whether to give it nothing but its cores, its address and its data directory.
    pub has_no_settings: bool,
    pub storage: Storage,
    pub settings: &'a [(&'a str, &'a str)],
    /// A data directory to use in place of an empty one.
    pub root: Option<&'a Path>,
}

/// A new server, or the one that `--url` names.
pub fn start(rig: &Rig, setup: &Setup) -> Result<Server> {
    if let Some(address) = rig.options.url
        && !setup.baseline
    {
        return Ok(Server {
            protocol: Protocol::Http,
            address,
            pid: rig.options.pid,
            owned: None,
        });
    }
    let cores = if setup.two_cores { 2 } else { 1 };
    let launch = Launch {
        storage: setup.storage,
        ..Launch::on(rig.server_cpus(cores))
    };
    let server = Server::start(rig, launch, |address, folder| {
        let mut command = command(rig, setup);
        command
            .env("CHAT_CORES", cores.to_string())
            .env("CHAT_LISTEN", address.to_string())
            .env("CHAT_ROOT", setup.root.unwrap_or(&folder.join("data")));
        Ok(command)
    })?;
    eprintln!("  server pid {}", server.require_pid()?);
    Ok(server)
}

/// The program with its settings, but with no address or data directory yet.
pub fn command(rig: &Rig, setup: &Setup) -> Command {
    let program = match &rig.options.baseline {
        Some(program) if setup.baseline => program,
        _ => &rig.options.server_bin,
    };
    let mut command = Command::new(program);
    // Settings left in the caller's shell would change the result without a trace in it.
    for (name, _) in
        env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CHAT_"))
    {
        command.env_remove(name);
    }
    if setup.has_no_settings {
        return command;
    }
    command
        .env("CHAT_AUDIENCE", "public")
        .envs(RAISED_LIMITS)
        .env("CHAT_STATS_TOKEN", STATS_TOKEN)
        .envs(rig.options.env.iter().cloned())
        .envs(setup.settings.iter().copied());
    command
}
