//! Reads under a token with a scope, on a server that needs a token.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::rate;
use crate::load::pool::{self, Pool};
use crate::load::work::{PAGE_MESSAGES, PAGES, READ_ROOMS, Requests, Spread, Texts, Verb};
use crate::load::{CONNECTIONS, fetch, fetch_number};
use crate::process::cpu_seconds;
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

/// The reader's rooms match only the last pattern. An expiry makes each request read the clock.
const SCOPE: &str = "--write blue-* --write shared --read all-* --read bench-page-* --for 1d";

/// A round is longer than the pause between two checkpoints.
const SAVING_ROUND: Duration = Duration::from_secs(4);
const SAVING_ROUNDS_MAX: usize = 60;
const IDLE_CPU_SECONDS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TokenWork {
    PlainRead,
    ScopedRead,
    /// The server holds only the token's own rooms.
    ListAlone,
    /// It also holds as many rooms of others as `--rooms` says.
    ListAmongOthers,
}

pub fn reads(rig: &Rig, work: TokenWork, name: &str) -> Result<Sample> {
    let folder = TempDir::new_in(rig.scratch())?;
    let root = folder.path().join("data");
    let setup = Setup {
        root: Some(&root),
        settings: &[("CHAT_REQUIRE_TOKEN", "1")],
        ..Setup::default()
    };
    chat::start(rig, &setup)?.run(|server| {
        let address = server.address;
        // The port accepts connections before the server takes commands, but answers only after.
        fetch(address, "/healthz")?;
        // The writer has the name of the messages' nick, so that no page has a footer.
        let plain = add_token(rig, &root, "bench", "")?;
        let scoped = add_token(rig, &root, "scoped", SCOPE)?;
        fill(address, &plain, PAGES, PAGE_MESSAGES)?;
        if work == TokenWork::ListAmongOthers {
            // Half of them have a class prefix, since those are looked up in an index of their own.
            for family in ["bench-other", "d-bench-other"] {
                let others = Spread::new(Verb::Say, family, rig.options.rooms / 2);
                fill(address, &plain, others, 1)?;
            }
        }
        wait_until_saved(server.require_pid()?)?;
        let listed = fetch_number(address, &format!("{scoped}/rooms?format=json"), "/total")?;
        ensure!(
            listed == READ_ROOMS as u64,
            "the token lists {listed} rooms"
        );

        let path = match work {
            TokenWork::PlainRead => plain + &PAGES.path(0, ""),
            TokenWork::ScopedRead => scoped + &PAGES.path(0, ""),
            TokenWork::ListAlone | TokenWork::ListAmongOthers => scoped + "/rooms",
        };
        let seconds = rig.options.short_seconds();
        rate::measure(rig, server, &Requests::Same(path), seconds, Some(name))
    })
}

/// The checkpoint shares the server's CPU, and goes on saving the rooms long after they were written.
fn wait_until_saved(pid: u32) -> Result<()> {
    for _ in 0..SAVING_ROUNDS_MAX {
        let before = cpu_seconds(pid)?;
        sleep(SAVING_ROUND);
        if cpu_seconds(pid)? - before < IDLE_CPU_SECONDS {
            return Ok(());
        }
    }
    bail!("the server did not come to rest")
}

/// Returns the token as a path's prefix.
fn add_token(rig: &Rig, root: &Path, name: &str, options: &str) -> Result<String> {
    let mut command = Command::new(&rig.options.server_bin);
    command.env_clear().env("CHAT_ROOT", root);
    command.args(["admin", "token", "add", name]);
    let output = command.args(options.split_whitespace()).output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let token = printed.split_whitespace().last();
    let token = token.with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    Ok(format!("/t/{token}"))
}

/// Writes to each of `rooms` `times` times.
fn fill(address: SocketAddr, prefix: &str, rooms: Spread, times: usize) -> Result<()> {
    let writes = Spread {
        verb: Verb::SayWithAck,
        ..rooms
    };
    let texts = Texts::new();
    let write = |serial| {
        pool::get(&format!(
            "{prefix}{}",
            writes.path(serial, &texts.encoded(serial))
        ))
    };
    Pool::open(address, 8 * CONNECTIONS)?.replay((0..rooms.count * times).map(write))?;
    Ok(())
}
