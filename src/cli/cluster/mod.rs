//! The `cluster` commands.

#[cfg(feature = "cluster")]
mod membership;
#[cfg(feature = "cluster")]
mod status;

use clap::Subcommand;

use crate::config::Settings;

#[derive(Subcommand)]
pub enum ClusterAct {
    /// Make the data in CHAT_ROOT the first member's, with its server stopped
    Init,
    /// Show each host's role, and how far it is behind
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Make the data in CHAT_ROOT a single node's again, with its server stopped
    Leave,
    /// Stop keeping the log for a host that is gone for good
    Forget {
        /// The host's name or id, as `cluster status` shows it
        host: String,
    },
    /// Make this host's values the cluster's, for the settings that all hosts must agree on
    Configure,
}

#[cfg(feature = "cluster")]
pub fn run(settings: Settings, act: ClusterAct) -> anyhow::Result<()> {
    use std::io::Write;

    let lines = match act {
        ClusterAct::Init => membership::init(settings),
        ClusterAct::Status { json } => status::status(&settings, json),
        ClusterAct::Leave => membership::leave(&settings),
        ClusterAct::Forget { host } => membership::forget(&settings, &host),
        ClusterAct::Configure => membership::configure(&settings),
    };
    Ok(writeln!(std::io::stdout(), "{}", lines?)?)
}

#[cfg(not(feature = "cluster"))]
pub fn run(_: Settings, _: ClusterAct) -> anyhow::Result<()> {
    anyhow::bail!(
        "this binary has no cluster support; install protoc and build it with \
         `cargo build --release --features cluster`"
    )
}
