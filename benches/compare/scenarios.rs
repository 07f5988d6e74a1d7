//! The table's rows: which figure is set against which, and the target for their ratio.

use anyhow::{Result, ensure};

use crate::load::work::Work;
use crate::options::Options;
use crate::results::Target;
use crate::servers::redis::Operation;
use crate::trials::size::Scale;
use crate::trials::{Metric, Trial, Variant};

const BASELINE_GROUP: &str = "baseline";

/// One number that a trial gives.
#[derive(Clone, Copy)]
pub struct Figure {
    pub label: &'static str,
    pub trial: Trial,
    pub metric: Metric,
}

pub struct Scenario {
    pub group: &'static str,
    pub name: &'static str,
    pub title: &'static str,
    pub ours: Figure,
    /// The best of these is the ratio's other side. With none, the target is for the figure itself.
    pub baselines: Vec<Figure>,
    pub target: Option<Target>,
}

impl Scenario {
    fn new(
        group: &'static str,
        name: &'static str,
        title: &'static str,
        trial: Trial,
        metric: Metric,
    ) -> Self {
        let ours = Figure {
            label: "technocore-chat",
            trial,
            metric,
        };
        Self {
            group,
            name,
            title,
            ours,
            baselines: Vec::new(),
            target: None,
        }
    }

    fn against(mut self, label: &'static str, trial: Trial) -> Self {
        self.baselines.push(Figure {
            label,
            trial,
            metric: self.ours.metric,
        });
        self
    }

    fn target(self, target: Target) -> Self {
        Self {
            target: Some(target),
            ..self
        }
    }

    pub fn figures(&self) -> impl Iterator<Item = &Figure> {
        [&self.ours].into_iter().chain(&self.baselines)
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial> {
        self.figures().map(|figure| figure.trial)
    }

    /// Whether it works on a server that the benchmark neither starts nor configures.
    fn suits_running_server(&self, options: &Options) -> bool {
        let needs_pid = self.ours.metric == Metric::MemoryPerWaiter;
        self.trials()
            .all(|trial| trial.has_default_settings() || trial.is_peer())
            && (options.pid.is_some() || !needs_pid)
    }
}

pub fn select(options: &Options) -> Result<Vec<Scenario>> {
    let mut scenarios = all();
    let is_named =
        |scenario: &Scenario, word: &String| scenario.name == word || scenario.group == word;
    for word in &options.scenarios {
        let known = scenarios.iter().any(|scenario| is_named(scenario, word));
        ensure!(
            known,
            "no scenario or group is called {word}: --list names them"
        );
    }
    if options.baseline.is_none() && options.report.is_empty() {
        scenarios.retain(|scenario| scenario.group != BASELINE_GROUP);
    }
    if options.url.is_some() {
        scenarios.retain(|scenario| scenario.suits_running_server(options));
    }
    for word in &options.scenarios {
        let possible = scenarios.iter().any(|scenario| is_named(scenario, word));
        ensure!(
            possible,
            "{word} cannot run with these options: the baseline rows need --baseline, and with \
             --url a row cannot start the server itself, and (for memory) needs --pid"
        );
    }
    if !options.scenarios.is_empty() {
        scenarios.retain(|scenario| {
            options
                .scenarios
                .iter()
                .any(|word| is_named(scenario, word))
        });
    }
    Ok(scenarios)
}

pub fn all() -> Vec<Scenario> {
    [
        reads(),
        writes(),
        wake(),
        teamwork(),
        flood(),
        against_baseline(),
        against_itself(),
        size(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn chat(work: Work) -> Trial {
    Trial::Chat(work, Variant::Default)
}

fn reads() -> Vec<Scenario> {
    let read = |name, title, work| {
        Scenario::new("reads", name, title, chat(work), Metric::Rate)
            .against(
                "nginx, sendfile off",
                Trial::Nginx {
                    work,
                    sendfile: false,
                },
            )
            .against(
                "nginx, sendfile on",
                Trial::Nginx {
                    work,
                    sendfile: true,
                },
            )
            .target(Target::Aim {
                goal: 1.0,
                least: 0.95,
            })
    };
    vec![
        read("read-text", "Read 50 messages, text", Work::ReadText),
        read("read-json", "Read 50 messages, JSON", Work::ReadJson),
        read("read-poll", "Poll with nothing new", Work::ReadPoll),
        read("read-note", "Read a note", Work::ReadNote),
    ]
}

fn writes() -> Vec<Scenario> {
    let write = |name, title, work| Scenario::new("writes", name, title, chat(work), Metric::Rate);
    vec![
        write(
            "write-rooms",
            "Durable writes, 1,000 rooms",
            Work::WriteRooms,
        )
        .against("Redis XADD", Trial::Redis(Operation::Xadd))
        .target(Target::AtLeast(1.0)),
        write("write-ack", "Durable writes, short replies", Work::WriteAck)
            .against("Redis XADD", Trial::Redis(Operation::Xadd))
            .target(Target::AtLeast(1.2)),
        write(
            "write-one-room",
            "Durable writes, one room",
            Work::WriteOneRoom,
        )
        .against("1,000 rooms", chat(Work::WriteRooms))
        .target(Target::AtLeast(1.0)),
        write("write-notes", "Durable note overwrites", Work::WriteNotes)
            .against("Redis SET", Trial::Redis(Operation::Set))
            .target(Target::AtLeast(0.7)),
        Scenario::new(
            "signed",
            "write-signed",
            "Signed writes, a new key each",
            Trial::Signed,
            Metric::Rate,
        )
        .against("verify_strict alone", Trial::Verify)
        .target(Target::AtLeast(0.65)),
    ]
}

fn wake() -> Vec<Scenario> {
    vec![
        Scenario::new(
            "wake",
            "wake-time",
            "One write wakes every long poll",
            Trial::Wake,
            Metric::WakeTime,
        )
        .against("Nchan", Trial::Nchan)
        .target(Target::AtLeast(1.0)),
        Scenario::new(
            "wake",
            "wake-memory",
            "Resident memory a waiter",
            Trial::Wake,
            Metric::MemoryPerWaiter,
        )
        .target(Target::AtMost(4.0)),
    ]
}

fn teamwork() -> Vec<Scenario> {
    let row = |name, title, trial, metric| Scenario::new("teamwork", name, title, trial, metric);
    vec![
        row(
            "search",
            "Search a full ring",
            Trial::Search,
            Metric::SearchTime,
        )
        .against("grep -ciF", Trial::Grep)
        .target(Target::AtMost(3.0)),
        row(
            "stream-time",
            "One write reaches every stream",
            Trial::Streams,
            Metric::WakeTime,
        )
        .against("Nchan EventSource", Trial::NchanStreams)
        .target(Target::AtLeast(1.0)),
        row(
            "stream-memory",
            "Resident memory a stream",
            Trial::Streams,
            Metric::MemoryPerWaiter,
        )
        .target(Target::AtMost(4.0)),
        row(
            "leases",
            "Reads while leases expire",
            Trial::Leases { expiring: true },
            Metric::Rate,
        )
        .against("leases that stay", Trial::Leases { expiring: false })
        .target(Target::AtLeast(0.9)),
    ]
}

fn flood() -> Vec<Scenario> {
    let row = |name, title, metric| Scenario::new("flood", name, title, Trial::Flood, metric);
    vec![
        row(
            "flood-time",
            "Remove 10,000 messages from 1,000 rooms",
            Metric::RemovalTime,
        )
        .target(Target::AtMost(10_000.0)),
        row(
            "flood-wait",
            "A bystander's longest wait meanwhile",
            Metric::LongestWait,
        ),
    ]
}

/// These rows share the server's runs with the rows above, so each ratio comes from the same rounds.
fn against_baseline() -> Vec<Scenario> {
    let no_slower = Target::Aim {
        goal: 1.0,
        least: 0.95,
    };
    let rate = |name, title, work| {
        Scenario::new(BASELINE_GROUP, name, title, chat(work), Metric::Rate)
            .against("baseline", Trial::Chat(work, Variant::Baseline))
            .target(no_slower)
    };
    let wake = |name, title, metric| {
        Scenario::new(BASELINE_GROUP, name, title, Trial::Wake, metric)
            .against("baseline", Trial::BaselineWake)
    };
    vec![
        rate(
            "baseline-read-text",
            "Read 50 messages, text",
            Work::ReadText,
        ),
        rate(
            "baseline-read-json",
            "Read 50 messages, JSON",
            Work::ReadJson,
        ),
        rate(
            "baseline-read-poll",
            "Poll with nothing new",
            Work::ReadPoll,
        ),
        rate("baseline-read-note", "Read a note", Work::ReadNote),
        rate(
            "baseline-write-rooms",
            "Durable writes, 1,000 rooms",
            Work::WriteRooms,
        ),
        rate(
            "baseline-write-ack",
            "Durable writes, short replies",
            Work::WriteAck,
        ),
        rate(
            "baseline-write-notes",
            "Durable note overwrites",
            Work::WriteNotes,
        ),
        wake(
            "baseline-wake-time",
            "One write wakes every long poll",
            Metric::WakeTime,
        )
        .target(no_slower),
        wake(
            "baseline-wake-memory",
            "Resident memory a waiter",
            Metric::MemoryPerWaiter,
        ),
    ]
}

fn against_itself() -> Vec<Scenario> {
    let driver = |name, title, work| {
        Scenario::new("drivers", name, title, chat(work), Metric::Rate)
            .against("epoll", Trial::Chat(work, Variant::Epoll))
            .target(Target::AtLeast(1.0))
    };
    let cores = |name, title, work| {
        Scenario::new(
            "cores",
            name,
            title,
            Trial::Chat(work, Variant::TwoCores),
            Metric::CpuPerRequest,
        )
        .against("one core", chat(work))
        .target(Target::AtMost(1.25))
    };
    vec![
        driver("driver-reads", "Reads on io_uring", Work::ReadText),
        driver("driver-writes", "Writes on io_uring", Work::WriteRooms),
        cores("cores-reads", "CPU a read with two cores", Work::ReadRooms),
        cores(
            "cores-writes",
            "CPU a write with two cores",
            Work::WriteRooms,
        ),
        Scenario::new(
            "tail",
            "tail-p99",
            "p99 of reads on a busy server",
            Trial::Tail { busy: true },
            Metric::P99,
        )
        .against("reads alone", Trial::Tail { busy: false })
        .target(Target::AtMost(3.0)),
    ]
}

fn size() -> Vec<Scenario> {
    let full =
        |name, title, metric| Scenario::new("size", name, title, Trial::Size(Scale::Full), metric);
    let scaled = |name, title, metric| {
        full(name, title, metric).against("a tenth the size", Trial::Size(Scale::Tenth))
    };
    let hot =
        |name, title, work| scaled(name, title, Metric::RateOf(work)).target(Target::AtLeast(0.8));
    vec![
        hot("size-read", "Read 50 messages, at size", Work::ReadText),
        hot("size-note", "Read a note, at size", Work::ReadNote),
        hot(
            "size-write",
            "Writes to 1,000 rooms, at size",
            Work::WriteRooms,
        ),
        hot("size-rooms", "List the rooms, at size", Work::ListRooms),
        scaled("size-restart", "Restart, at size", Metric::RestartTime)
            .target(Target::AtMost(10.0)),
        full(
            "size-memory",
            "Peak resident memory, at size",
            Metric::PeakMemory,
        )
        .target(Target::AtMost(512.0)),
        full(
            "size-cold-room-reads",
            "Reads over all rooms",
            Metric::RateOf(Work::ReadAnyRoom),
        ),
        full(
            "size-cold-note-reads",
            "Reads over all notes",
            Metric::RateOf(Work::ReadAnyNote),
        ),
        full(
            "size-cold-room-writes",
            "Writes over all rooms",
            Metric::RateOf(Work::WriteAnyRoom),
        ),
        full(
            "size-cold-note-writes",
            "Writes over all notes",
            Metric::RateOf(Work::WriteAnyNote),
        ),
        full(
            "size-mix",
            "Half reads, half writes, most messages signed",
            Metric::MixRate,
        ),
    ]
}
