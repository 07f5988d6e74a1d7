//! One host, its clients and the model. The model is shown all that goes in and out of the host.

mod audit;
mod clients;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::protocol::Timestamp;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::storage::journal::{BatchNumber, Entry};
use technocore_chat::storage::{self, RingUpdate};

use crate::checks;
use crate::disk::{FakeDisk, Fault};
use crate::host::{CoreStep, Host, Report};
use crate::model::{Change, Model, Tick};
use crate::operation::Answer;
use crate::request::Request;

pub const START: Timestamp = Timestamp(1_800_000_000_000_000);
pub const ROUNDS_MAX: usize = 10_000;

pub static DEFAULTS: LazyLock<Settings> = LazyLock::new(|| {
    Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "2")]).unwrap()
});

pub struct World {
    pub host: Host,
    /// The host's disk.
    pub disk: Arc<FakeDisk>,
    pub model: Model,
    /// How often each notable thing has happened, to show that a run reached it.
    pub events: BTreeMap<String, u64>,
    /// The answer to each request that has had one. The model has checked them all.
    pub answers: BTreeMap<Tick, Answer>,
    pub is_traced: bool,
    /// A test has changed stored bytes, so reads may be refused.
    pub is_damaged: bool,
    pending: BTreeMap<Tick, Request>,
    /// When each core's open batch was last seen to be empty.
    batches_opened: BTreeMap<usize, Tick>,
    /// Whether a crash may have lost answered writes, which only `CHAT_FSYNC=0` allows.
    has_lost: bool,
}

impl World {
    pub fn new(settings: Settings, rng: Rng) -> Self {
        let host = Host::new(settings.clone(), START, rng);
        Self {
            disk: host.disk.clone(),
            host,
            model: Model::new(settings.into(), START),
            events: BTreeMap::new(),
            answers: BTreeMap::new(),
            is_traced: false,
            is_damaged: false,
            pending: BTreeMap::new(),
            batches_opened: BTreeMap::new(),
            has_lost: false,
        }
    }

    pub fn pass_time(&mut self, time: Duration) {
        self.host.now.steady += time;
        self.step_clock(time.as_micros() as i64);
    }

    /// Steps the wall clock forward or back, while no time passes.
    pub fn step_clock(&mut self, micros: i64) {
        self.host.now.wall.0 += micros;
        self.model.set_clock(self.host.now.wall);
        self.trace(format_args!("the time is {:?}", self.host.now));
    }

    /// Returns whether there was anything to do.
    pub fn step(&mut self, core: usize, step: CoreStep) -> bool {
        let has_worked = self.host.step(core, step);
        if has_worked {
            self.trace(format_args!("core {core}: {step:?}"));
        }
        if has_worked || step == CoreStep::Maintain {
            self.take_reports(core);
        }
        has_worked
    }

    /// Runs every thread but the checkpoint thread until none has anything left to do.
    pub fn run_until_quiet(&mut self) {
        for _ in 0..ROUNDS_MAX {
            let mut has_worked = false;
            for core in 0..self.host.cores() {
                for step in CoreStep::ROUND {
                    has_worked |= self.step(core, step);
                }
                has_worked |= self.host.process.cores[core].shard.has_output();
            }
            if !has_worked || self.host.is_down() {
                return;
            }
        }
        panic!("the server never comes to rest");
    }

    /// Runs those threads before and after `time` passes.
    pub fn run_for(&mut self, time: Duration) {
        self.run_until_quiet();
        self.pass_time(time);
        self.run_until_quiet();
    }

    pub fn step_checkpoints(&mut self) {
        self.trace(format_args!("the checkpoint thread steps"));
        self.host.step_checkpoints();
        self.take_reports(0);
    }

    /// Makes a checkpoint now. The cleaning up and the scans are later steps.
    pub fn checkpoint(&mut self) {
        self.host.hurry_checkpoint();
        self.step_checkpoints();
    }

    /// Makes a checkpoint, and runs every thread until all that follows from it is done.
    pub fn run_background_work(&mut self) {
        self.run_until_quiet();
        self.checkpoint();
        for _ in 0..ROUNDS_MAX {
            if self.host.checkpoints_rest() {
                return self.run_until_quiet();
            }
            self.step_checkpoints();
            if self.host.has_mail() {
                self.run_until_quiet();
            }
        }
        panic!("the scans never end");
    }

    /// Ends the process, wherever it is, and starts another. It may be called again after an error.
    pub fn restart(
        &mut self,
        power_cut: bool,
        cores: usize,
        fault: Option<(Fault, u32)>,
    ) -> storage::Result<()> {
        self.trace(format_args!(
            "restart on {cores} cores; power cut: {power_cut}; fault: {fault:?}"
        ));
        self.count(if power_cut { "power cut" } else { "kill" });
        let survivors = self.host.restart(power_cut, cores, fault)?;

        let may_lose = std::mem::take(&mut self.disk.volume().lossy) && !self.model.settings.fsync;
        let unanswered: Vec<_> = std::mem::take(&mut self.pending)
            .into_iter()
            .map(|(sent, pending)| (pending.operation, sent))
            .collect();
        let survived = |name: &_| survivors.last_batch(name);
        for change in self.model.restarted(&unanswered, survived, may_lose) {
            self.count(if change.is_reap() {
                "reap undone by a crash"
            } else {
                "write undone by a crash"
            });
        }
        self.has_lost |= may_lose;
        checks::check_caps(&self.model, &self.host, self.has_lost);
        Ok(())
    }

    pub fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            eprintln!("{event}");
        }
    }

    /// Shows the model what has happened in the last step, which was one of `core`'s.
    fn take_reports(&mut self, core: usize) {
        checks::note_causes(&mut self.model, &self.host, core);
        if self.is_damaged {
            self.model.excuse(Kind::CannotRead);
        }
        for report in std::mem::take(&mut self.host.reports) {
            match report {
                Report::Journalled { batch, entries } => self.journalled(core, batch, &entries),
                Report::Answered { core, ticket } => self.receive(core, ticket.serial),
                Report::Saved {
                    core,
                    rooms,
                    through,
                } => self.saved(core, &rooms, through),
                Report::Absorbed { core, through } => {
                    let is_concerned = |name: &_| self.host.owner(name) == core;
                    self.model.absorbed(through, is_concerned);
                }
                Report::Passed(_) => unreachable!("a single node has no barrier"),
                Report::LoadFailed => self.model.excuse(Kind::CannotRead),
                Report::Reached(event) => self.count(event),
            }
        }
        if !self.host.process.cores[core].shard.has_output() {
            self.batches_opened.insert(core, self.model.tick);
        }
    }

    fn journalled(&mut self, core: usize, batch: BatchNumber, mut entries: &[u8]) {
        let opened = self.batches_opened.get(&core).copied().unwrap_or(0);
        while !entries.is_empty() {
            let entry;
            (entry, entries) = Entry::decode(entries).expect("a batch holds whole entries");
            let change = Change::of(&entry);
            self.trace(format_args!("  batch {batch}: {change:?}"));
            match change {
                Change::RemoveMessages(_) => self.count("messages removed"),
                Change::ForgetName => self.count("name forgotten"),
                Change::ForgetNonce(..) => self.count("nonce forgotten"),
                Change::DeleteNote(..) if change.is_reap() => self.count("note reaped"),
                _ => {}
            }
            self.model.journalled(entry.home(), change, batch, opened);
        }
        self.model.batch_closed();
    }

    fn saved(&mut self, core: usize, rooms: &[RingUpdate], through: BatchNumber) {
        self.trace(format_args!("  saved core {core} through {through}"));
        let leeway = checks::leeway(&self.model, &self.host);
        let is_concerned = |name: &_| self.host.owner(name) == core;
        self.model
            .checkpointed(rooms, through, is_concerned, leeway);
        for update in rooms {
            if update.redacted {
                self.count("redaction");
            } else if update.trimmed {
                self.count("compaction");
            }
        }
    }

    fn count(&mut self, event: &str) {
        match self.events.get_mut(event) {
            Some(count) => *count += 1,
            None => _ = self.events.insert(event.to_owned(), 1),
        }
    }
}
