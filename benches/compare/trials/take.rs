//! `/take` on boards of 10,000 tasks, half of them done, and plain writes of the same tasks' notes.

use anyhow::{Result, ensure};

use crate::load::pool::{self, Pool};
use crate::load::work::Texts;
use crate::load::{CONNECTIONS, Meter, attach, fetch, fetch_number};
use crate::results::Sample;
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

const TASKS: usize = 10_000;
/// One board is emptied in a moment, so a run goes through this many for each of its seconds.
const BOARDS_A_SECOND: usize = 10;

pub fn rate(rig: &Rig, takes: bool, name: &str) -> Result<Sample> {
    chat::start(rig, &Setup::default())?.run(|server| {
        let address = server.address;
        let boards = 0..BOARDS_A_SECOND * rig.options.short_seconds() as usize;
        let texts = Texts::new();
        // Each open task needs the one before it, which is done.
        let write = |board: usize, task: usize| {
            let state = match task % 2 {
                0 => "done".to_owned(),
                _ => format!("todo%20needs:t{:05}", task - 1),
            };
            let text = texts.encoded(task);
            pool::get(&format!(
                "/kv/bench-board-{board}/t{task:05}/set/{state}%20{text}"
            ))
        };
        let mut pool = Pool::open(address, CONNECTIONS)?;
        for board in boards.clone() {
            pool.replay((0..TASKS).map(|task| write(board, task)))?;
            if takes {
                // A board's first take reads the whole board. No task has this prefix.
                fetch(
                    address,
                    &format!("/take/bench-board-{board}/first?prefix=none"),
                )?;
            }
        }

        let mut requests = Vec::new();
        for board in boards.clone() {
            requests.extend((1..TASKS).step_by(2).map(|task| match takes {
                true => pool::get(&format!("/take/bench-board-{board}/w{task}")),
                false => write(board, task),
            }));
        }
        let _attached = attach(rig, server, name)?;
        let rate = Meter::start(server)?.finish(pool.replay(requests.iter())?)?;
        for board in boards.filter(|_| takes) {
            let path = format!("/take/bench-board-{board}/last?format=json");
            let held = fetch_number(address, &path, "/held")?;
            ensure!(held as usize == TASKS / 2, "only {held} tasks were taken");
        }
        Ok(rate)
    })
}
