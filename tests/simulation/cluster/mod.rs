//! Several hosts, the fake log between them, their clients and one model of them all.

mod audit;
mod clients;
mod log;
mod network;
mod restarts;
mod scenario;
mod seeds;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use technocore_chat::cluster::hosts::HostReport;
use technocore_chat::config::{ClusterSettings, Settings};
use technocore_chat::coordinator::Standing;
use technocore_chat::protocol::Now;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::storage::journal::BatchNumber;

use self::log::{Candidate, Log};
use self::network::Network;
use crate::checks;
use crate::host::{CoreStep, Host, Report};
use crate::model::{Model, Tick, Unanswered};
use crate::operation::Operation;
use crate::request::Request;
use crate::world::{ROUNDS_MAX, START};

/// What a test can take out, to show that its absence is noticed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Safeguard {
    EpochCompare,
    HeadCompare,
    ReadBarrier,
    /// The primary's look at its lease and at the log's end, before it vouches for a standby.
    PrimarysCheck,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Health {
    Sound,
    /// It runs, and nothing passes between it and the log.
    CutOff,
    /// None of its threads runs.
    Paused,
}

struct Member {
    host: Host,
    health: Health,
    candidate: Candidate,
    /// The number of the letter whose answer the log thread waits for.
    awaited: Option<u64>,
    /// What it has last told the log of itself.
    report: HostReport,
    requests: BTreeMap<Tick, Request>,
    /// The reads that wait for a barrier, each with whether it is a long poll.
    at_barrier: BTreeMap<Tick, (Operation, bool)>,
    /// The index of the log that was saved along with a core's batches up to some number.
    saved_indexes: BTreeMap<(usize, BatchNumber), u64>,
    /// When it was last seen to have no entry that the log lacks.
    idle_at: Tick,
    /// Its disk has been emptied, and it has not fetched a copy yet.
    is_wiped: bool,
}

impl Member {
    fn standing(&self) -> &Standing {
        &self.host.process.shared.standing
    }

    fn runs(&self) -> bool {
        self.health != Health::Paused && !self.host.is_down()
    }

    fn reaches_log(&self) -> bool {
        self.health == Health::Sound && !self.host.is_down()
    }
}

struct Cluster {
    members: Vec<Member>,
    log: Log,
    network: Network,
    model: Model,
    /// The hosts share their clocks.
    now: Now,
    unanswered: Vec<Unanswered>,
    /// How often each notable thing has happened, to show that a run reached it.
    events: BTreeMap<&'static str, u64>,
    is_traced: bool,
}

impl Cluster {
    /// Starts one host for each number of `cores`.
    fn new(mut settings: Settings, cores: &[usize], rng: &mut Rng) -> Self {
        settings.cluster = Some(ClusterSettings::default());
        let members = cores.iter().enumerate().map(|(host, &cores)| Member {
            host: Host::new(
                Settings {
                    cores,
                    ..settings.clone()
                },
                START,
                rng.fork(),
            ),
            health: Health::Sound,
            candidate: Candidate {
                host,
                run: 0,
                lease: None,
            },
            awaited: None,
            report: HostReport::default(),
            requests: BTreeMap::new(),
            at_barrier: BTreeMap::new(),
            saved_indexes: BTreeMap::new(),
            idle_at: 0,
            is_wiped: false,
        });
        let members: Vec<_> = members.collect();
        Self {
            now: members[0].host.now,
            members,
            log: Log::default(),
            network: Network::default(),
            model: Model::new(settings.into(), START),
            unanswered: Vec::new(),
            events: BTreeMap::new(),
            is_traced: false,
        }
    }

    fn hosts(&self) -> std::ops::Range<usize> {
        0..self.members.len()
    }

    /// The hosts that take themselves for the primary. All but one are mistaken.
    fn primaries(&self) -> Vec<usize> {
        let is_primary = |host: &usize| !self.members[*host].standing().is_standby();
        self.hosts().filter(is_primary).collect()
    }

    /// Lets `time` pass, and steps the wall clock by `step_micros` besides.
    fn move_clock(&mut self, time: Duration, step_micros: i64) {
        self.now.steady += time;
        self.now.wall.0 += time.as_micros() as i64 + step_micros;
        for member in &mut self.members {
            member.host.now = self.now;
        }
        self.model.set_clock(self.now.wall);
        self.trace(format_args!("the time is {:?}", self.now));
    }

    /// Returns whether there was anything to do.
    fn step(&mut self, host: usize, core: usize, step: CoreStep) -> bool {
        let member = &mut self.members[host];
        let has_worked = member.runs() && member.host.step(core, step);
        if has_worked {
            self.trace(format_args!("host {host}, core {core}: {step:?}"));
        }
        if has_worked || step == CoreStep::Maintain {
            self.take_reports(host, core);
        }
        has_worked
    }

    fn step_checkpoints(&mut self, host: usize, is_hurried: bool) {
        if !self.members[host].runs() {
            return;
        }
        if is_hurried {
            self.members[host].host.hurry_checkpoint();
        }
        self.members[host].host.step_checkpoints();
        self.take_reports(host, 0);
    }

    /// Runs a host's threads, but for its checkpoint thread, until none has anything left to do.
    /// Returns whether any had.
    fn run_host(&mut self, host: usize, reaches_log: bool) -> bool {
        // A claim with no lease is an error, and would be sent again without end.
        if reaches_log && self.members[host].standing().is_standby() {
            self.renew_lease(host);
        }
        for round in 0..ROUNDS_MAX {
            let mut has_worked = self.step_replica(host);
            has_worked |= reaches_log && self.finish_transaction(host);
            for core in 0..self.members[host].host.cores() {
                for step in CoreStep::ROUND {
                    has_worked |= self.step(host, core, step);
                }
                has_worked |= self.members[host].host.process.cores[core]
                    .shard
                    .has_output();
            }
            if !has_worked || !self.members[host].runs() {
                return round > 0;
            }
        }
        panic!("host {host} never comes to rest");
    }

    /// Runs all hosts until none has anything left to do. No time passes, so no lease runs out.
    fn run_until_quiet(&mut self) {
        for _ in 0..ROUNDS_MAX {
            let mut has_worked = false;
            for host in self.hosts() {
                self.renew_lease(host);
                has_worked |= self.run_host(host, true);
            }
            if !has_worked {
                return;
            }
        }
        panic!("the cluster never comes to rest");
    }

    /// Shows the model what has happened in the host's last step, which was one of `core`'s.
    fn take_reports(&mut self, host: usize, core: usize) {
        self.model.host = host;
        checks::note_causes(&mut self.model, &self.members[host].host, core);
        for report in std::mem::take(&mut self.members[host].host.reports) {
            let member = &mut self.members[host];
            match report {
                // The model hears of a batch only if it lands in the log.
                Report::Journalled { .. } => {}
                Report::Answered { core, ticket } => self.receive(host, core, ticket.serial),
                Report::Passed(ticket) => self.pass_barrier(host, ticket.serial),
                Report::Saved {
                    core,
                    rooms,
                    through,
                } => {
                    let index = member.host.process.journal_status.saved_log().index;
                    member.saved_indexes.insert((core, through), index);
                    let leeway = checks::leeway(&self.model, &member.host);
                    let is_concerned = |name: &_| member.host.owner(name) == core;
                    self.model.checkpointed(&rooms, index, is_concerned, leeway);
                    self.trace(format_args!(
                        "host {host}, core {core}: saved through record {index}"
                    ));
                }
                Report::Absorbed { core, through } => {
                    let index = member.saved_indexes[&(core, through)];
                    self.model
                        .absorbed(index, |name| member.host.owner(name) == core);
                }
                Report::LoadFailed => self.model.excuse(Kind::CannotRead),
                Report::Reached(event) => self.count(event),
            }
        }
        let member = &mut self.members[host];
        if member.host.process.cores.iter().all(|core| core.is_idle()) {
            member.idle_at = self.model.tick;
        }
    }

    fn count(&mut self, event: &'static str) {
        self.trace(format_args!("  {event}"));
        *self.events.entry(event).or_default() += 1;
    }

    fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.is_traced {
            eprintln!("{event}");
        }
    }
}
