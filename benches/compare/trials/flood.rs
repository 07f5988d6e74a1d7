//! The time that the operator's command takes to remove a flood, while a bystander is served.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::load::pool::{self, Pool};
use crate::load::work::{ROOMS, Spread, Verb};
use crate::load::{CONNECTIONS, attach, fetch};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

const FLOODED: Spread = Spread::new(Verb::SayWithAck, "bench-flood", ROOMS);
const FLOOD_MESSAGES: usize = 10_000;
/// Each room also holds this many messages that must stay, so that its file has to be rewritten.
const KEPT_A_ROOM: usize = 10;
const BYSTANDER_PAUSE: Duration = Duration::from_millis(2);

pub struct Removal {
    pub milliseconds: Sample,
    /// The bystander's slowest request.
    pub longest_wait_milliseconds: Sample,
}

pub fn remove(rig: &Rig, name: &str) -> Result<Removal> {
    let folder = TempDir::new_in(rig.scratch())?;
    let root = folder.path().join("data");
    let setup = Setup {
        root: Some(&root),
        ..Setup::default()
    };
    chat::start(rig, &setup)?.run(|server| {
        let address = server.address;
        FLOODED.populate(address, KEPT_A_ROOM)?;
        let junk = |serial| pool::get(&FLOODED.path(serial, &format!("Cheap%20Pills%20{serial}")));
        Pool::open(address, CONNECTIONS)?.replay((0..FLOOD_MESSAGES).map(junk))?;

        let mut command = Command::new(&rig.options.server_bin);
        command.args(["admin", "find", "--text", "cheap pills", "--remove"]);
        command.env_clear().env("CHAT_ROOT", &root);
        let _attached = attach(rig, server, name)?;
        let is_done = AtomicBool::new(false);
        let (output, took, longest_wait) = scope(|scope| {
            let bystander = scope.spawn(|| stand_by(address, &is_done));
            let started = Instant::now();
            let output = command.output();
            let took = started.elapsed();
            is_done.store(true, Relaxed);
            (output, took, bystander.join().expect("it does not panic"))
        });

        let output = output?;
        let summary = format!("removed {FLOOD_MESSAGES} messages in {ROOMS} rooms, and 0 notes\n");
        ensure!(
            output.status.success() && output.stdout.ends_with(summary.as_bytes()),
            "the command did not remove the flood: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        let export = fetch(
            address,
            &format!("/r/{}-{}/export", FLOODED.family, ROOMS - 1),
        )?;
        ensure!(
            export.lines().count() == KEPT_A_ROOM && !export.contains("Pills"),
            "a room does not hold just what had to stay"
        );
        Ok(Removal {
            milliseconds: (took.as_secs_f64() * 1e3).into(),
            longest_wait_milliseconds: (longest_wait?.as_secs_f64() * 1e3).into(),
        })
    })
}

/// Writes to a flooded room and reads another, in turn, and returns the longest wait. Any refusal is an error.
fn stand_by(address: SocketAddr, is_done: &AtomicBool) -> Result<Duration> {
    let mut connection = Pool::open(address, 1)?;
    let mut longest = Duration::ZERO;
    for serial in 0.. {
        let read = format!("/r/{}-{}", FLOODED.family, serial % ROOMS);
        for path in [FLOODED.path(0, &format!("hello{serial}")), read] {
            let started = Instant::now();
            connection.replay([pool::get(&path)].into_iter())?;
            longest = longest.max(started.elapsed());
        }
        if is_done.load(Relaxed) {
            break;
        }
        sleep(BYSTANDER_PAUSE);
    }
    Ok(longest)
}
