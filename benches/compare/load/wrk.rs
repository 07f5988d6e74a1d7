//! wrk, the load for the rates of reads, and for the steps at size.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::work::{Requests, Texts};
use super::{CONNECTIONS, Count, REPLY_TIME_MAX, fetch};
use crate::rig::{Rig, Tool};
use crate::servers::Server;

const SCRIPT: &str = include_str!("requests.lua");

/// The last line that the script prints.
#[derive(Deserialize)]
struct Summary {
    requests: u64,
    microseconds: f64,
    refusals: u64,
    socket_errors: u64,
}

pub fn run(rig: &Rig, server: &Server, requests: &Requests, seconds: u64) -> Result<Count> {
    let script = rig.scratch().join("requests.lua");
    fs::write(&script, SCRIPT)?;
    let mut command = Command::new(Tool::WRK.path()?);
    command.args([
        "--threads",
        "1",
        "--connections",
        &CONNECTIONS.to_string(),
        "--duration",
        &seconds.to_string(),
    ]);
    command
        .args([
            "--timeout",
            &REPLY_TIME_MAX.as_secs().to_string(),
            "--script",
        ])
        .arg(script);
    match requests {
        Requests::Same(path) => command.arg(format!("http://{}{path}", server.address)),
        Requests::Spread(spread) => {
            command.args([
                format!("http://{}/", server.address),
                "--".into(),
                spread.lua_format(&Texts::new()),
            ]);
            command.args(
                [
                    spread.count,
                    spread.namespaces(),
                    fastrand::usize(..1 << 30),
                ]
                .map(|n| n.to_string()),
            )
        }
    };
    let output = command.output()?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    let summary: Summary = serde_json::from_str(stdout.lines().last().unwrap_or_default())
        .with_context(|| {
            format!(
                "wrk failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )
        })?;

    // wrk counts statuses from 400 up and keeps no body. One more request shows any other status, or the reason.
    fetch(server.address, &requests.example())?;
    let Summary {
        requests,
        microseconds,
        refusals,
        socket_errors,
    } = summary;
    ensure!(
        refusals + socket_errors == 0,
        "{refusals} refusals and {socket_errors} socket errors in {requests} requests"
    );
    Ok(Count {
        requests,
        seconds: microseconds / 1e6,
    })
}
