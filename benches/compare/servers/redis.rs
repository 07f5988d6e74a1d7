//! Redis with `appendfsync always`, loaded by its own redis-benchmark.

use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::Server;
use crate::load::work::{NICK, NOTES, ROOMS, Texts};
use crate::load::{CONNECTIONS, Count, Meter};
use crate::process::Process;
use crate::results::Sample;
use crate::rig::{Rig, Tool};

/// Creates the keys under the names that redis-benchmark gives them, so that every measured `SET` overwrites.
const CREATE_KEYS: &str =
    "for i = 0, ARGV[1] - 1 do redis.call('SET', string.format('note:%012d', i), ARGV[2]) end";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Xadd,
    Set,
}

pub fn measure(rig: &Rig, operation: Operation) -> Result<Sample> {
    let server = Server::start(rig, 1, |address, folder| {
        let mut command = Command::new(Tool::REDIS.path()?);
        command
            .args([
                "--bind",
                &address.ip().to_string(),
                "--port",
                &address.port().to_string(),
                "--dir",
            ])
            .arg(folder);
        command.args([
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--save",
            "",
        ]);
        // The data is thrown away, and a stop would otherwise be refused during the first rewrite.
        command.args(["--shutdown-on-sigterm", "nosave force"]);
        Ok(command)
    })?;
    server.run(|server| {
        let text = Texts::new().plain(0);
        let (keys, words) = match operation {
            Operation::Xadd => (
                ROOMS,
                vec![
                    "XADD",
                    "room:__rand_int__",
                    "*",
                    "from",
                    NICK,
                    "text",
                    &text,
                ],
            ),
            Operation::Set => {
                ask(
                    server.address,
                    &["EVAL", CREATE_KEYS, "0", &NOTES.to_string(), &text],
                )?;
                (NOTES, vec!["SET", "note:__rand_int__", &text])
            }
        };
        let mut load = client(Tool::REDIS_BENCHMARK, server.address)?;
        load.args([
            "-q",
            "-c",
            &CONNECTIONS.to_string(),
            "-r",
            &keys.to_string(),
            "-n",
            "2000000000",
        ])
        .args(words);
        load.stdout(Stdio::null());
        Meter::start(server)?.finish(run_for(rig, server.address, &mut load)?)
    })
}

/// redis-benchmark takes a count and no duration, so Redis's own counter is read at both ends of the time.
fn run_for(rig: &Rig, address: SocketAddr, load: &mut Command) -> Result<Count> {
    let mut load = Process::spawn(load, &[rig.load_cpu], Signal::TERM)?;
    sleep(Duration::from_millis(50));
    let before = statistic(address, "total_commands_processed")?;
    let started = Instant::now();
    sleep(Duration::from_secs(rig.options.sustained_seconds()));
    let requests = statistic(address, "total_commands_processed")? - before;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(load.exit_status().is_none(), "redis-benchmark ended early");
    let errors = statistic(address, "total_error_replies")?;
    ensure!(
        errors == 0,
        "Redis answered {errors} commands with an error"
    );
    Ok(Count { requests, seconds })
}

fn statistic(address: SocketAddr, name: &str) -> Result<u64> {
    let info = ask(address, &["INFO", "stats"])?;
    let value = info
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    Ok(value
        .with_context(|| format!("Redis reports no {name}"))?
        .parse()?)
}

fn ask(address: SocketAddr, words: &[&str]) -> Result<String> {
    let output = client(Tool::REDIS_CLI, address)?
        .arg("-e")
        .args(words)
        .output()?;
    ensure!(
        output.status.success(),
        "redis-cli: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

fn client(tool: Tool, address: SocketAddr) -> Result<Command> {
    let mut command = Command::new(tool.path()?);
    command.args([
        "-h",
        &address.ip().to_string(),
        "-p",
        &address.port().to_string(),
    ]);
    Ok(command)
}
