//! A team's job on a server with no setting: six workers share 40 tasks that have needs and
//! overlapping files. One worker dies while it holds a task, and the server crashes once.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{Metric, Samples};
use crate::load::fetch;
use crate::load::pool::{self, Pool, Reply};
use crate::rig::Rig;
use crate::servers::chat::{self, Setup};

const WORKERS: usize = 6;
const TASKS: usize = 40;
const FILES: usize = 24;
const WORK_TIME: Duration = Duration::from_millis(100);
/// A hold outlasts a reservation, so that a worker can wait for a dead one's files.
const HOLD_SECONDS: u64 = 5;
const RESERVATION_SECONDS: u64 = 2;
/// The first worker dies on this one of its tasks.
const FATAL_TASK: usize = 2;
const JOB_TIME_MAX: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// What has really happened, by which the workers' use of the server is checked.
#[derive(Default)]
struct Record {
    address: Option<SocketAddr>,
    /// How often each task has been worked through.
    finished: BTreeMap<String, usize>,
    files_in_use: BTreeSet<String>,
    requests: usize,
    reply_bytes: usize,
}

struct Job {
    record: Mutex<Record>,
    started: Instant,
}

pub fn run(rig: &Rig) -> Result<Samples> {
    let folder = TempDir::new_in(rig.scratch())?;
    let root = folder.path().join("data");
    let setup = Setup {
        root: Some(&root),
        has_no_settings: true,
        ..Setup::default()
    };
    let first = chat::start(rig, &setup)?;
    for number in 0..TASKS {
        let value = task_value(number).replace(' ', "%20").replace('/', "%2F");
        fetch(
            first.address,
            &format!("/kv/board/t{number:02}/set/{value}"),
        )?;
    }
    let job = &Job {
        record: Mutex::default(),
        started: Instant::now(),
    };
    job.record().address = Some(first.address);

    let second = scope(|scope| {
        let workers =
            Vec::from_iter((0..WORKERS).map(|number| scope.spawn(move || job.work(number))));
        while job.record().finished.len() < TASKS / 2 && job.started.elapsed() < JOB_TIME_MAX {
            sleep(Duration::from_millis(5));
        }
        job.record().address = None;
        let pid = Pid::from_raw(first.require_pid()? as i32).context("no process has id 0")?;
        kill_process(pid, Signal::KILL)?;
        drop(first);
        let second = chat::start(rig, &setup)?;
        job.record().address = Some(second.address);
        for worker in workers {
            worker.join().expect("it does not panic")?;
        }
        anyhow::Ok(second)
    })?;

    let board = fetch(second.address, "/kv/board?values=1")?;
    let record = job.record();
    ensure!(
        board.matches("| done").count() == TASKS
            && record.finished.values().copied().eq([1; TASKS]),
        "not every task was finished once: {:?}",
        record.finished
    );
    let a_task = |total: usize| total as f64 / TASKS as f64;
    Ok(vec![
        (Metric::RequestsPerTask, a_task(record.requests).into()),
        (Metric::ReplyBytesPerTask, a_task(record.reply_bytes).into()),
    ])
}

/// Two tasks in three need an earlier one, and each file is in three or four tasks.
fn task_value(number: usize) -> String {
    let mut value = "todo".to_owned();
    if number >= 8 && !number.is_multiple_of(3) {
        value += &format!(" needs:t{:02}", number - 8);
    }
    let [one, other] = [number, 7 * number + 5].map(|file| file % FILES);
    format!("{value} files:src/m{one}.rs,src/m{other}.rs mend the parser")
}

/// The items of the word that starts with `mark`.
fn listed<'a>(text: &'a str, mark: &str) -> Vec<&'a str> {
    let list = text
        .split_whitespace()
        .find_map(|word| word.strip_prefix(mark));
    list.map_or(Vec::new(), |list| list.split(',').collect())
}

fn line_after<'a>(text: &'a str, opening: &str) -> Result<&'a str> {
    let line = text.lines().find_map(|line| line.strip_prefix(opening));
    line.with_context(|| format!("no line starts with {opening:?} in: {text}"))
}

impl Job {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no holder panics")
    }

    /// Takes and finishes tasks until none is left, by the URLs that the replies give.
    fn work(&self, number: usize) -> Result<()> {
        let nick = format!("w{number}");
        let mut taken = 0;
        loop {
            let reply = self.get(&format!("/take/board/{nick}?ttl={HOLD_SECONDS}&wait=10"))?;
            reply.ensure_ok()?;
            let text = reply.body();
            if text.starts_with("# no task  held 0  blocked 0") {
                return Ok(());
            }
            let Ok(heading) = line_after(&text, "# task board/") else {
                continue;
            };
            let task = heading.split(' ').next().unwrap_or_default();
            let files = listed(&text, "files:");
            self.reserve(&nick, &files)?;
            taken += 1;
            if number == 0 && taken == FATAL_TASK {
                return Ok(());
            }
            self.carry_out(task, &listed(&text, "needs:"), &files)?;
            let finished = self.get(line_after(&text, "done: ")?)?;
            // A write whose reply the crash has lost is refused when it is sent again.
            if !finished.body().ends_with("\ndone\n") {
                finished.ensure_ok()?;
            }
            self.get(&format!("/kv/files/{nick}/delete"))?.ensure_ok()?;
        }
    }

    fn reserve(&self, nick: &str, files: &[&str]) -> Result<()> {
        let paths = files.join("%20").replace('/', "%2F");
        loop {
            let reply = self.get(&format!(
                "/kv/files/{nick}/set/{paths}?if_free=1&ttl={RESERVATION_SECONDS}"
            ))?;
            if reply.status != 409 {
                return reply.ensure_ok();
            }
            let rival = line_after(&reply.body(), "next: ")?.to_owned();
            self.get(&format!("{rival}&wait=10"))?.ensure_ok()?;
        }
    }

    fn carry_out(&self, task: &str, needs: &[&str], files: &[&str]) -> Result<()> {
        let mut record = self.record();
        for need in needs {
            ensure!(
                record.finished.contains_key(*need),
                "{task} came before {need}"
            );
        }
        for file in files {
            ensure!(
                record.files_in_use.insert((*file).to_owned()),
                "two workers had {file}"
            );
        }
        drop(record);
        sleep(WORK_TIME);
        let mut record = self.record();
        record
            .files_in_use
            .retain(|file| !files.contains(&file.as_str()));
        *record.finished.entry(task.to_owned()).or_default() += 1;
        Ok(())
    }

    /// Sends the request until it is answered. Every attempt counts.
    fn get(&self, path: &str) -> Result<Reply> {
        while self.started.elapsed() < JOB_TIME_MAX {
            let address = self.record().address;
            self.record().requests += 1;
            if let Some(Ok(reply)) = address.map(|address| exchange(address, path)) {
                self.record().reply_bytes += reply.body().len();
                return Ok(reply);
            }
            sleep(RETRY_PAUSE);
        }
        bail!("the job was not done within {JOB_TIME_MAX:?}")
    }
}

fn exchange(address: SocketAddr, path: &str) -> Result<Reply> {
    let mut connection = Pool::open(address, 1)?;
    connection.send(0, &pool::get(path))?;
    loop {
        connection.receive_due()?;
        if let Some(reply) = connection.take_reply(0)? {
            return Ok(reply);
        }
    }
}
