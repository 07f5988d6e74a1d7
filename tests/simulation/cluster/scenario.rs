//! One seed of a cluster: random requests to any host, steps of threads, and faults of hosts and of the network.

use std::time::Duration;

use fastrand::Rng;
use technocore_chat::config::limits::{LEASE_RENEWAL_INTERVAL, LEASE_TIME};
use technocore_chat::protocol::Timestamp;

use super::audit::audit;
use super::{Cluster, Health, Safeguard};
use crate::disk::Fault;
use crate::host::CoreStep;
use crate::model::{HOSTS_MAX, Model};
use crate::operation::Operation;
use crate::scenario::settings;
use crate::workload::Workload;

const ACTIONS_A_SEED: usize = 300;
const SECOND: i64 = 1_000_000;

type Action = fn(&mut Scenario);

/// Each with its usual weight, which a seed scales.
const ACTIONS: [(u32, Action); 27] = [
    (50, |s| {
        s.write(|workload, _, _| {
            let room = workload.room();
            workload.post(room)
        })
    }),
    (16, Scenario::resend),
    (26, |s| s.write(Workload::set_note)),
    (6, |s| s.write(Workload::delete_note)),
    (40, |s| s.write(Workload::coordinate)),
    (12, |s| {
        s.write(|workload, model, _| workload.set_ownership(model))
    }),
    (12, |s| {
        s.write(|workload, model, _| workload.moderate(model))
    }),
    (2, |s| s.write(|workload, _, _| workload.set_rule())),
    (70, Scenario::read),
    (12, Scenario::wait_or_give_up),
    (60, Scenario::step_core),
    (40, Scenario::step_log_thread),
    (20, |s| s.run_host(false)),
    (30, |s| s.run_host(true)),
    (12, |s| s.cluster.run_until_quiet()),
    (20, Scenario::deliver),
    (10, Scenario::time_out),
    (3, Scenario::overtake_append),
    (20, Scenario::checkpoint),
    (6, Scenario::trim),
    (10, Scenario::move_clock),
    (3, Scenario::fail_over),
    (2, Scenario::restart_any),
    (1, Scenario::wipe),
    (2, Scenario::harm_disk),
    (2, Scenario::harm_host),
    (6, Scenario::mend),
];

struct Scenario {
    cluster: Cluster,
    workload: Workload,
    /// Past this size, the log is no longer kept for a host that is behind.
    log_bytes_max: u64,
    rng: Rng,
}

/// Panics at the first broken promise.
pub(super) fn run(seed: u64, omitted: Option<Safeguard>, is_traced: bool) -> Cluster {
    let mut rng = Rng::with_seed(seed);
    let mut cores = [1, 2, 3, 4];
    rng.shuffle(&mut cores);
    let cores = &cores[..rng.usize(2..=HOSTS_MAX)];
    let mut cluster = Cluster::new(settings(&mut rng, None), cores, &mut rng);
    cluster.log.omitted = omitted;
    cluster.is_traced = is_traced;
    cluster.run_until_quiet();

    let scale = |(weight, action): (u32, Action)| {
        std::iter::repeat_n(action, (weight << rng.u8(..3)) as usize)
    };
    let actions: Vec<_> = ACTIONS.into_iter().flat_map(scale).collect();
    let mut scenario = Scenario {
        cluster,
        workload: Workload::new(rng.fork()),
        log_bytes_max: [0, 1000, u64::MAX][rng.usize(..3)],
        rng,
    };
    for _ in 0..ACTIONS_A_SEED {
        scenario.pick(&actions)(&mut scenario);
        scenario.restart_ended_hosts();
    }
    scenario.mend_and_audit();
    scenario.cluster
}

impl Scenario {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn any_host(&mut self) -> usize {
        self.rng.usize(self.cluster.hosts())
    }

    fn write(&mut self, make: fn(&mut Workload, &Model, Timestamp) -> Operation) {
        let write = make(
            &mut self.workload,
            &self.cluster.model,
            self.cluster.now.wall,
        );
        self.send_write(write);
    }

    fn resend(&mut self) {
        if let Some(write) = self.workload.resend() {
            self.send_write(write);
        }
    }

    fn send_write(&mut self, write: Operation) {
        let Some(host) = self.rng.choice(self.cluster.primaries()) else {
            // A client tries again a little later.
            return self.pass_time(LEASE_RENEWAL_INTERVAL);
        };
        self.cluster.send(host, write, false);
    }

    fn read(&mut self) {
        let host = self.any_host();
        let read = self.workload.read(&self.cluster.model);
        self.cluster.send(host, read, false);
    }

    fn wait_or_give_up(&mut self) {
        let host = self.any_host();
        if self.rng.u8(..6) == 0 {
            return self.cluster.end_waits(host);
        }
        let wait = self.workload.wait(&self.cluster.model);
        self.cluster.send(host, wait, true);
    }

    /// Takes a few steps of one round, so that loads and shares are left under way.
    fn step_core(&mut self) {
        let host = self.any_host();
        let core = self.rng.usize(..self.cluster.members[host].host.cores());
        for _ in 0..self.rng.usize(1..6) {
            let step = match self.rng.u8(..60) {
                0 => CoreStep::FailLoad,
                1 => CoreStep::StartSegment,
                _ => self.pick(&CoreStep::ROUND),
            };
            self.cluster.step(host, core, step);
        }
    }

    fn step_log_thread(&mut self) {
        let host = self.any_host();
        self.cluster.step_replica(host);
        if self.rng.bool() {
            self.cluster.finish_transaction(host);
            self.cluster.step_replica(host);
        }
    }

    /// Sometimes the host's readers lag, so that the log is applied beside their loads.
    fn run_host(&mut self, reaches_log: bool) {
        let host = self.any_host();
        self.cluster.members[host].host.hung.readers = self.rng.u8(..4) == 0;
        self.cluster.run_host(host, reaches_log);
        self.cluster.members[host].host.hung.readers = false;
    }

    /// Any letter lands, however old, or is lost. It may stay on its way, to land again.
    fn deliver(&mut self) {
        let letters = &mut self.cluster.network.letters;
        let Some(place) = self.rng.choice(0..letters.len()) else {
            return;
        };
        let letter = letters[place].clone();
        if self.cluster.members[letter.sender.host].health == Health::CutOff {
            return;
        }
        if self.rng.u8(..3) > 0 {
            letters.remove(place);
        }
        if self.rng.u8(..8) > 0 {
            self.cluster.land(&letter);
        }
    }

    fn time_out(&mut self) {
        if self.rng.bool() {
            self.cluster.lose_answers();
        }
        let host = self.any_host();
        self.cluster.answer_or_time_out(host);
    }

    /// The primary gives up on an append and sends it again, so that the first copy is left on its way.
    fn overtake_append(&mut self) {
        let Some(claimant) = self.cluster.log.claimant(self.cluster.now.steady) else {
            return;
        };
        let host = claimant.host;
        self.start_append(host);
        self.cluster.answer_or_time_out(host);
        self.cluster.run_host(host, true);
    }

    fn start_append(&mut self, host: usize) {
        let room = self.workload.room();
        self.cluster.send(host, self.workload.post(room), false);
        self.cluster.run_host(host, false);
    }

    fn checkpoint(&mut self) {
        let host = self.any_host();
        self.cluster.step_checkpoints(host, self.rng.u8(..4) > 0);
        for _ in 0..self.pick(&[0, 1, 1, 10]) {
            self.cluster.step_checkpoints(host, false);
        }
    }

    fn trim(&mut self) {
        for host in self.cluster.hosts() {
            if self.rng.u8(..4) > 0 {
                self.cluster.report_and_trim(host, self.log_bytes_max);
            }
        }
    }

    fn move_clock(&mut self) {
        let step_micros = match self.rng.u8(..20) {
            0 => 91 * 86_400 * SECOND,
            1 => -self.rng.i64(1..1000 * SECOND),
            2..=6 => self.pick(&[50, 100, 400, 600]) * SECOND,
            7..=12 => self.rng.i64(1..60 * SECOND),
            _ => return self.pass_time(LEASE_RENEWAL_INTERVAL),
        };
        self.cluster.move_clock(Duration::ZERO, step_micros);
    }

    fn pass_time(&mut self, time: Duration) {
        self.pass_time_for_leases(time);
        self.run_standbys();
    }

    /// Each host that reaches the log renews its lease meanwhile. One that has lost it may not know yet.
    fn pass_time_for_leases(&mut self, time: Duration) {
        let half = time / 2;
        for _ in 0..2 {
            self.cluster.move_clock(half, 0);
            for host in self.cluster.hosts() {
                self.cluster.renew_lease(host);
            }
        }
    }

    fn run_standbys(&mut self) {
        for host in self.cluster.hosts() {
            if self.cluster.members[host].standing().is_standby() {
                self.cluster.run_host(host, true);
            }
        }
    }

    /// The primary is lost in one of four ways, mostly with an append under way.
    fn fail_over(&mut self) {
        let Some(claimant) = self.cluster.log.claimant(self.cluster.now.steady) else {
            return;
        };
        let host = claimant.host;
        self.start_append(host);
        match self.rng.u8(..4) {
            0 => self.restart(host),
            1 => self.cluster.members[host].health = Health::Paused,
            2 => self.cluster.members[host].health = Health::CutOff,
            _ => {
                // It stops, and gives up its lease.
                self.cluster.members[host].standing().stop();
                self.cluster
                    .log
                    .revoke(self.cluster.members[host].candidate);
                self.restart(host);
                return self.pass_time(LEASE_RENEWAL_INTERVAL);
            }
        }
        if self.rng.bool() {
            return self.pass_time(LEASE_TIME);
        }
        self.run_standbys();
        self.pass_time_for_leases(LEASE_TIME);
        self.send_rival_claims();
    }

    /// Each standby finds no primary and sends a claim, which stays on its way. Some give up on theirs.
    fn send_rival_claims(&mut self) {
        for host in self.cluster.hosts() {
            self.cluster.step_replica(host);
            self.cluster.finish_transaction(host);
            self.cluster.step_replica(host);
            if self.rng.bool() {
                self.cluster.answer_or_time_out(host);
            }
        }
        self.deliver();
    }

    fn wipe(&mut self) {
        let host = self.any_host();
        self.cluster.wipe(host);
    }

    fn harm_host(&mut self) {
        let host = self.any_host();
        self.cluster.members[host].health = self.pick(&[Health::CutOff, Health::Paused]);
    }

    fn harm_disk(&mut self) {
        let host = self.any_host();
        let fault = self.fault(24);
        let mut volume = self.cluster.members[host].host.disk.volume();
        match self.rng.u8(..4) {
            0 => volume.fill(0),
            _ => volume.armed = Some(fault),
        }
    }

    fn mend(&mut self) {
        for member in &mut self.cluster.members {
            member.health = Health::Sound;
            member.host.disk.volume().heal();
        }
    }

    fn fault(&mut self, calls_max: u32) -> (Fault, u32) {
        (
            self.pick(&[Fault::Error, Fault::Crash]),
            self.rng.u32(..calls_max),
        )
    }

    fn restart_any(&mut self) {
        let host = self.any_host();
        self.restart(host);
    }

    fn restart(&mut self, host: usize) {
        let fault = (self.rng.u8(..4) == 0).then(|| self.fault(16));
        self.cluster
            .restart(host, self.rng.bool(), self.rng.usize(1..=4), fault);
        self.cluster.renew_lease(host);
    }

    fn restart_ended_hosts(&mut self) {
        for host in self.cluster.hosts() {
            if self.cluster.members[host].host.is_down() {
                self.restart(host);
            }
        }
    }

    fn mend_and_audit(&mut self) {
        self.cluster.trace(format_args!("audit"));
        self.mend();
        for host in self.cluster.hosts() {
            self.cluster.step_checkpoints(host, true);
            self.cluster.step_checkpoints(host, false);
        }
        for letter in std::mem::take(&mut self.cluster.network.letters) {
            self.cluster.land(&letter);
        }
        // A deposed primary ends in the first round, and the claim of an ended one runs out in the
        // second. A host that needs a copy from it takes a third.
        for _ in 0..3 {
            self.pass_time(LEASE_TIME);
            self.cluster.run_until_quiet();
            self.restart_ended_hosts();
        }
        audit(&mut self.cluster);
    }
}
