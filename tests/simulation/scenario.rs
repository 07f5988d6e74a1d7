//! One seed: random settings, then random requests, steps of threads, faults and restarts.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::Settings;
use technocore_chat::protocol::{Name, RoomNote, Timestamp};
use technocore_chat::storage::Error;

use crate::disk::{Fault, SyncSite};
use crate::host::{CoreStep, Route};
use crate::model::Model;
use crate::operation::Operation;
use crate::workload::Workload;
use crate::world::{DEFAULTS, World};

const ACTIONS_A_SEED: usize = 200;
const SECOND: i64 = 1_000_000;

type Action = fn(&mut Scenario);

/// Each with its usual weight. A seed scales every weight, so that it starves some threads and floods others.
const ACTIONS: [(u32, Action); 28] = [
    (50, Scenario::post),
    (16, Scenario::resend),
    (50, |s| s.request(|workload, model, _| workload.read(model))),
    (26, |s| s.request(Workload::set_note)),
    (6, |s| s.request(Workload::delete_note)),
    (40, |s| s.request(Workload::coordinate)),
    (16, |s| {
        s.request(|workload, model, _| workload.set_ownership(model))
    }),
    (14, |s| {
        s.request(|workload, model, _| workload.moderate(model))
    }),
    (3, |s| s.request(|workload, _, _| workload.set_rule())),
    (12, Scenario::wait_or_give_up),
    (100, |s| s.step(&CoreStep::ROUND)),
    (30, |s| s.step_in_order(&CoreStep::ROUND[..4])),
    (20, |s| s.step_in_order(&CoreStep::ROUND[3..])),
    (16, |s| s.world.run_until_quiet()),
    (5, |s| s.step(&[CoreStep::StartSegment, CoreStep::FailLoad])),
    (16, |s| s.world.checkpoint()),
    (10, |s| s.world.step_checkpoints()),
    (8, Scenario::scan),
    (3, |s| s.world.run_background_work()),
    (1, Scenario::inject_fault_in_scan),
    (14, Scenario::move_clock),
    (6, Scenario::inject_fault),
    (2, Scenario::fill_or_mend_disk),
    (1, Scenario::restart),
    (1, Scenario::cut_power_after_a_turn),
    (1, Scenario::crash_twice),
    (1, |s| s.world.audit()),
    (1, |s| s.world.scrub()),
];

struct Scenario {
    world: World,
    workload: Workload,
    rng: Rng,
}

/// Panics at the first broken promise.
pub fn run(seed: u64, omitted: Option<SyncSite>, is_traced: bool) -> World {
    let mut rng = Rng::with_seed(seed);
    let flood = [Flood::ManyRooms, Flood::ManyRooms, Flood::ManyMessages]
        .get(rng.usize(..32))
        .copied();
    let mut world = World::new(settings(&mut rng, flood), rng.fork());
    world.disk.volume().omitted = omitted;
    world.disk.volume().has_syncfs = rng.u8(..4) > 0;
    world.is_traced = is_traced;
    let scale = |(weight, action): (u32, Action)| {
        std::iter::repeat_n(action, (weight << rng.u8(..3)) as usize)
    };
    let actions: Vec<_> = ACTIONS.into_iter().flat_map(scale).collect();
    let flood_at = rng.usize(..ACTIONS_A_SEED / 2);

    let mut scenario = Scenario {
        world,
        workload: Workload::new(rng.fork()),
        rng,
    };
    for count in 0..ACTIONS_A_SEED {
        match flood.filter(|_| count == flood_at) {
            Some(flood) => scenario.flood(flood),
            None => scenario.pick(&actions)(&mut scenario),
        }
        if scenario.world.host.is_down() {
            scenario.restart();
        }
    }
    scenario.restart();
    scenario.world.audit();
    scenario.world.check_recovery_of_space();
    scenario.world
}

/// What takes more requests than a seed would otherwise send.
#[derive(Clone, Copy, PartialEq)]
pub enum Flood {
    /// A checkpoint with so many files that it syncs the volume.
    ManyRooms,
    /// Pages that lie too deep to be cached.
    ManyMessages,
}

/// Far under the floors that an operator gets, so that a few requests reach every limit.
pub fn settings(rng: &mut Rng, flood: Option<Flood>) -> Settings {
    let mut pick = |choices: &[u64]| choices[rng.usize(..choices.len())];
    Settings {
        cores: pick(&[1, 2, 3]) as usize,
        fsync: pick(&[0, 1, 1, 1]) == 1,
        cache_bytes: pick(&[0, 0, 4000, 1 << 20]),
        max_rooms: if flood.is_some() {
            30
        } else {
            pick(&[1, 2, 3, 30])
        },
        max_notes_per_ns: pick(&[1, 2, 3, 30]),
        max_notes_total: pick(&[3, 6, 100]),
        room_ring_bytes: if flood.is_some() {
            pick(&[50_000, 1 << 20])
        } else {
            pick(&[500, 1500, 6000])
        },
        small_ring_bytes_max: match flood {
            Some(Flood::ManyRooms) => pick(&[0, 0, 200]),
            _ => pick(&[0, 400, 1200, DEFAULTS.small_ring_bytes_max]),
        },
        max_total_room_bytes: pick(&[
            2000,
            DEFAULTS.max_total_room_bytes,
            DEFAULTS.max_total_room_bytes,
        ]),
        idle_seconds: pick(&[400, 2000]),
        stillborn_seconds: pick(&[100, 1000]),
        ephemeral_ttl_seconds: pick(&[50, 700]),
        ..DEFAULTS.clone()
    }
}

impl Scenario {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn post(&mut self) {
        let room = self.workload.room();
        let post = self.workload.post(room);
        self.send(post);
    }

    fn resend(&mut self) {
        if let Some(write) = self.workload.resend() {
            self.send(write);
        }
    }

    fn request(&mut self, make: fn(&mut Workload, &Model, Timestamp) -> Operation) {
        let now = self.world.host.now.wall;
        let operation = make(&mut self.workload, &self.world.model, now);
        self.send(operation);
    }

    fn send(&mut self, operation: Operation) {
        let route = self.route();
        self.world.send_by(operation, route, false);
    }

    fn route(&mut self) -> Route {
        match self.rng.u8(..8) {
            0 => Route::Queue,
            _ => Route::SameCore,
        }
    }

    fn start_segment(&mut self) {
        let journal = CoreStep::Journal;
        self.step_in_order(&[CoreStep::StartSegment, journal, journal, journal]);
    }

    fn step(&mut self, choices: &[CoreStep]) {
        let step = self.pick(choices);
        self.step_in_order(&[step]);
    }

    fn step_in_order(&mut self, steps: &[CoreStep]) {
        let core = self.rng.usize(..self.world.host.cores());
        for step in steps.iter() {
            self.world.step(core, *step);
        }
    }

    fn wait_or_give_up(&mut self) {
        match self.rng.choice(self.world.waits()) {
            Some(sent) if self.rng.u8(..3) == 0 => self.world.end_wait(sent),
            _ => {
                let wait = self.workload.wait(&self.world.model);
                let route = self.route();
                self.world.send_by(wait, route, true);
            }
        }
    }

    /// Steps the checkpoint thread about as often as its scans need.
    fn scan(&mut self) {
        for _ in 0..self.rng.usize(4..12) {
            self.world.step_checkpoints();
        }
    }

    fn move_clock(&mut self) {
        let micros = match self.rng.u8(..40) {
            0 | 1 => 91 * 86_400 * SECOND,
            2..=4 => -self.rng.i64(1..1000 * SECOND),
            // Whole periods land exactly on the edges.
            5..=14 => self.pick(&[50, 100, 400, 600]) * SECOND,
            15..=19 => self.pick(&[SECOND / 2, SECOND, 4 * SECOND]),
            _ => self.rng.i64(1..60 * SECOND),
        };
        // Time that passes makes the disk slow for whatever is under way. A step of the clock does not.
        if micros > 0 && self.rng.u8(..3) == 0 {
            self.world.pass_time(Duration::from_micros(micros as u64));
        } else {
            self.world.step_clock(micros);
        }
    }

    fn fault(&mut self, calls_max: u32) -> (Fault, u32) {
        (
            self.pick(&[Fault::Error, Fault::Crash]),
            self.rng.u32(..calls_max),
        )
    }

    /// Aims at one piece of work, and at any of the calls that it makes. What misses strikes whatever comes next.
    fn inject_fault(&mut self) {
        let (calls_max, work): (u32, Action) = self.pick(&[
            (2, |s| s.step_in_order(&CoreStep::ROUND[..2])),
            (2, |s| s.step_in_order(&CoreStep::ROUND[..2])),
            (4, Self::start_segment),
            (24, |s| s.world.checkpoint()),
            (24, |s| s.world.checkpoint()),
            (4, |s| s.world.step_checkpoints()),
        ]);
        let fault = self.fault(calls_max);
        self.world.trace(format_args!("armed {fault:?}"));
        self.world.disk.volume().armed = Some(fault);
        work(self);
    }

    /// A scan writes only when it puts off a note that has been used since it was first written.
    fn inject_fault_in_scan(&mut self) {
        let id = RoomNote::Topic.id(self.workload.room());
        let half_idle = self.world.model.settings.idle_seconds as i64 * SECOND / 2;
        for value in ["first", "second"] {
            self.world.send(Operation::set(id, value, None));
            self.world.run_until_quiet();
            self.world.checkpoint();
            self.world.step_clock(half_idle);
        }
        self.world.step_checkpoints();
        let fault = self.fault(1);
        self.world.disk.volume().armed = Some(fault);
        self.scan();
    }

    fn fill_or_mend_disk(&mut self) {
        let free_bytes = self.pick(&[
            None,
            None,
            None,
            Some(0),
            Some(0),
            Some(1000),
            Some(300_000),
        ]);
        self.world.trace(format_args!("free bytes: {free_bytes:?}"));
        let mut volume = self.world.disk.volume();
        match free_bytes {
            Some(bytes) => volume.fill(bytes),
            None => volume.heal(),
        }
    }

    /// Leaves writes on both sides of a journal's turn to a new segment, and no checkpoint.
    fn cut_power_after_a_turn(&mut self) {
        let room = self.workload.room();
        for _ in 0..2 {
            self.world
                .step(self.world.host.owner(&room), CoreStep::StartSegment);
            self.world.run_until_quiet();
            self.world.send(self.workload.post(room));
            self.world.run_until_quiet();
        }
        self.restart_after(true);
    }

    /// A commit ends the process, the next one shows what it has found, and then the power fails.
    fn crash_twice(&mut self) {
        self.world.run_until_quiet();
        self.post();
        let fault = self.fault(2);
        self.world.disk.volume().armed = Some(fault);
        self.world.run_until_quiet();
        self.restart_after(false);
        for room in self.workload.rooms.clone() {
            self.world.send(Operation::newest(room));
        }
        self.world.run_until_quiet();
        self.restart_after(true);
    }

    fn restart(&mut self) {
        let power_cut = self.rng.bool();
        self.restart_after(power_cut);
    }

    fn restart_after(&mut self, mut power_cut: bool) {
        loop {
            let fault = (self.rng.u8(..3) == 0).then(|| self.fault(16));
            let faults = self.world.disk.volume().struck.len();
            match self.world.restart(power_cut, self.rng.usize(1..=4), fault) {
                Ok(()) => return,
                Err(error) => {
                    let was_injected = self.world.disk.volume().struck.len() > faults;
                    assert!(
                        was_injected && !matches!(error, Error::Damage(_)),
                        "the server does not start: {error}"
                    );
                    power_cut = self.rng.bool();
                }
            }
        }
    }

    fn flood(&mut self, flood: Flood) {
        let deep = self.workload.room();
        for count in 0..if flood == Flood::ManyRooms { 20 } else { 260 } {
            let spread = Name::constant(&format!("room-{count}"));
            let post = self.workload.post(if flood == Flood::ManyRooms {
                spread
            } else {
                deep
            });
            self.world.send(post);
            if count % 20 == 19 {
                self.world.run_until_quiet();
            }
        }
        if flood == Flood::ManyRooms && self.rng.u8(..4) > 0 {
            self.world.checkpoint();
            self.restart_after(true);
        }
    }
}
