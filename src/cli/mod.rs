//! The command line.

mod client;
mod cluster;
mod data;

use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use serde_json::Value;

use crate::admin::{self, AdminCommand};
use crate::config::limits::{RESTORE_SKIP_DEFAULT, RESTORE_SKIP_MAX};
use crate::config::{Settings, Visibility};
use crate::{import, server};

const SETTINGS_HELP: &str = "With no command it serves. Settings come from CHAT_* environment variables, such as \
    CHAT_LISTEN (127.0.0.1:8080) and CHAT_ROOT (./data); `check-config` lists them all. The commands from say to mcp \
    are clients, set by TECHNOCORE_URL, TECHNOCORE_TOKEN, TECHNOCORE_NICK and TECHNOCORE_SIGNING_KEY.";

#[derive(Parser)]
#[command(version, about, after_help = SETTINGS_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Client(client::Command),
    /// Speak MCP over stdio, for the instance at TECHNOCORE_URL
    Mcp,
    /// Find, remove, pin and freeze content, and see and ban clients, on the running server
    #[command(subcommand)]
    Admin(AdminCommand),
    /// Read the Python server's data directory into a new one at CHAT_ROOT
    Import { dir: PathBuf },
    /// Copy CHAT_ROOT into a new directory, whether or not the server is running
    Backup {
        dir: PathBuf,
        /// Copy a cluster's member even if it is stopped or cut off, and may lack the latest writes
        #[arg(long)]
        stale: bool,
    },
    /// Check a backup, and fill an empty CHAT_ROOT from it so that no follower misses a message
    Restore {
        backup: PathBuf,
        /// Seqs and revs move up to the clock; one that is past it already moves on by this much
        #[arg(long, default_value_t = RESTORE_SKIP_DEFAULT)]
        #[arg(value_parser = clap::value_parser!(u64).range(..=RESTORE_SKIP_MAX))]
        skip: u64,
    },
    /// Name any damage in CHAT_ROOT, with the server stopped
    Verify {
        /// Keep what is readable, and set the rest aside so that the server starts
        #[arg(long)]
        repair: bool,
    },
    /// Found, inspect or leave a cluster of hosts on etcd
    #[command(subcommand)]
    Cluster(cluster::ClusterAct),
    /// Print the effective settings, with secrets masked
    CheckConfig,
    /// Exit 0 if the server at CHAT_LISTEN answers
    Health {
        /// Also require that it can store writes
        #[arg(long)]
        ready: bool,
    },
}

/// A failure is one line on stderr.
pub fn main() -> ExitCode {
    let (cause, code) = match Arguments::try_parse() {
        Ok(arguments) => match run(arguments.command) {
            Ok(code) => return code,
            Err(error) => (format!("{error:#}"), ExitCode::FAILURE),
        },
        Err(error)
            if !error.use_stderr()
                || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => {
            let text = error.to_string();
            let cause = text
                .split("\n\n")
                .next()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            // To a coding tool, a hook's exit 2 is a veto, which would never let its agent stop.
            let is_hook = std::env::args_os().any(|argument| argument == "--hook");
            let code = if is_hook { 1 } else { 2 };
            (format!("{cause}; see --help"), ExitCode::from(code))
        }
    };
    eprintln!(
        "technocore-chat: {}",
        cause.split_whitespace().collect::<Vec<_>>().join(" ")
    );
    code
}

fn run(command: Option<Command>) -> anyhow::Result<ExitCode> {
    let settings = Settings::from_environment;
    match command {
        None => server::run(admin::start),
        Some(Command::Mcp) => crate::mcp::stdio::run(),
        Some(Command::Client(command)) => return Ok(client::main(command)),
        Some(Command::Admin(command)) => admin::run(&settings()?.root, &command),
        Some(Command::Import { dir }) => import::import(&settings()?, &dir, data::TERMINAL),
        Some(Command::Backup { dir, stale }) => data::backup(&settings()?.root, &dir, stale),
        Some(Command::Restore { backup, skip }) => data::restore(&settings()?.root, &backup, skip),
        Some(Command::Verify { repair }) => data::verify(&settings()?.root, repair),
        Some(Command::Cluster(act)) => cluster::run(settings()?, act),
        Some(Command::CheckConfig) => check_config(&settings()?),
        Some(Command::Health { ready }) => health(settings()?.listen, ready),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn check_config(settings: &Settings) -> anyhow::Result<()> {
    for warning in &settings.warnings {
        eprintln!("warning: {warning}");
    }
    let audience = settings.audience.name();
    eprintln!(
        "note: the audience is {audience}, because {}",
        settings.audience_reason
    );
    for setting in &settings.described {
        let value = match (&setting.value, setting.visibility) {
            (Value::Null, _) => String::new(),
            (_, Visibility::Secret(_)) => "********".into(),
            (Value::Bool(flag), _) => u8::from(*flag).to_string(),
            (Value::String(text), _) => text.clone(),
            (number, _) => number.to_string(),
        };
        writeln!(std::io::stdout(), "{}={value}", setting.variable)?;
    }
    Ok(())
}

fn health(mut address: SocketAddr, ready: bool) -> anyhow::Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let url = format!(
        "http://{address}/{}",
        if ready { "readyz" } else { "healthz" }
    );
    let agent = ureq::Agent::config_builder()
        .proxy(None)
        .timeout_global(Some(Duration::from_secs(3)))
        .build();
    agent.new_agent().get(&url).call().map(drop).context(url)
}
