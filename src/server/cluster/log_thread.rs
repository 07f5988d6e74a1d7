//! The log thread. It steps the replica, and carries its transactions to etcd one at a time.

use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Select, Sender, TryRecvError, never};

use super::{Member, Outage};
use crate::cluster::etcd::Etcd;
use crate::cluster::{Change, LogOutcome, Replica, ReplicaFailure, ReplicaOutput, Transaction};
use crate::config::limits::{ETCD_RETRY_PAUSE, LOG_POLL_INTERVAL, UNKNOWN_WRITE_WAIT_MAX};
use crate::protocol::{Name, Now, Timestamp};
use crate::server::exit_for_restart;
use crate::server::hub::{Hub, Message};
use crate::server::journal_threads::{self, Journals};
use crate::shard::{Event, Responder};
use crate::storage::journal::Throttle;
use crate::storage::member::ProgressFile;
use crate::workers::JournalJob;

pub(super) struct LogThread {
    hub: &'static Hub,
    member: &'static Member,
    replica: Replica,
    etcd: Etcd,
    outage: Outage,
    throttle: Throttle,
    /// One for each core.
    jobs: Vec<Receiver<JournalJob>>,
    barriers: Receiver<Responder<()>>,
    hints: Receiver<()>,
    /// Tells the tenure thread to look at once.
    promotion: Sender<()>,
    progress_file: ProgressFile,
}

impl LogThread {
    pub fn new(
        hub: &'static Hub,
        member: &'static Member,
        journals: Journals,
        hints: Receiver<()>,
        promotion: Sender<()>,
    ) -> anyhow::Result<Self> {
        let shared = hub.service.shared.clone();
        Ok(Self {
            hub,
            member,
            replica: Replica::new(shared, journals.workers, hub.journal_status.clone()),
            etcd: member.etcd()?,
            outage: Outage::of("the log"),
            throttle: Throttle::default(),
            jobs: journals.jobs,
            barriers: journals.barriers,
            hints,
            promotion,
            progress_file: ProgressFile::open(&*hub.directory)?,
        })
    }

    pub fn run(mut self) {
        loop {
            match self.turn() {
                Ok(()) => {}
                // A host that is stopping has given up its lease, and ends with a last checkpoint.
                Err(ReplicaFailure::Deposed) if self.is_stopping() => {}
                Err(ReplicaFailure::OtherHistory) => self
                    .member
                    .exit_for_other_history(&mut self.etcd, self.replica.position()),
                Err(failure) => exit_for_restart(failure),
            }
        }
    }

    fn is_stopping(&self) -> bool {
        self.hub.service.shared.standing.is_stopping()
    }

    fn turn(&mut self) -> Result<(), ReplicaFailure> {
        self.take_input();
        self.replica.ask_primary(
            Now::since_boot(),
            |position| self.member.link.vouches_for(position),
            &mut |output| pass_on(self.hub, &self.promotion, output),
        );
        let Some(transaction) =
            self.use_disk(|replica, mut send| replica.step(Now::since_boot(), &mut send))?
        else {
            self.await_input();
            return Ok(());
        };
        let outcome = self.execute(&transaction);
        if outcome.is_none() {
            self.abandon_unknown_writes();
        }
        self.use_disk(|replica, mut send| replica.receive(outcome, &mut send))?;
        if matches!(transaction.change, Change::Append { .. }) {
            let status = &self.hub.journal_status;
            std::thread::sleep(self.throttle.pause(status, Now::steady()));
        }
        Ok(())
    }

    fn execute(&mut self, transaction: &Transaction) -> Option<LogOutcome> {
        if self.is_stopping() && matches!(transaction.change, Change::Claim) {
            std::thread::sleep(ETCD_RETRY_PAUSE);
            return None;
        }
        let started = Now::steady();
        let outcome = self.etcd.execute(transaction, &self.member.us);
        if matches!(transaction.change, Change::Append { .. }) {
            let took = Now::steady() - started;
            let metrics = &self.hub.service.metrics;
            metrics.commit_seconds.observe(took.as_secs_f64());
        }
        self.outage.observe(outcome)
    }

    /// Runs a method of the replica, where the upkeep thread can see if the disk hangs under it.
    fn use_disk<T>(
        &mut self,
        method: impl FnOnce(&mut Replica, &mut dyn FnMut(ReplicaOutput)) -> Result<T, ReplicaFailure>,
    ) -> Result<T, ReplicaFailure> {
        let stepping_since = &self.member.stepping_since_millis;
        stepping_since.store(Now::steady().as_millis() as u64, Relaxed);
        let hub = self.hub;
        let promotion = &self.promotion;
        let outcome = method(&mut self.replica, &mut |output| {
            pass_on(hub, promotion, output)
        });
        self.note_progress();
        stepping_since.store(0, Relaxed);
        outcome
    }

    fn note_progress(&mut self) {
        let now = Now::since_boot();
        let current_at = self.hub.service.shared.standing.current_at(now);
        let unix_seconds = |then| {
            let wall = Timestamp::now().minus_seconds(now.saturating_sub(then).as_secs());
            wall.seconds_since(Timestamp(0))
        };
        // The file is only a guide, and the next step tries again.
        let _ = self
            .progress_file
            .note_applied(self.replica.position(), current_at.map(unix_seconds));
    }

    fn take_input(&mut self) {
        for (core, jobs) in self.jobs.iter().enumerate() {
            for job in jobs.try_iter() {
                self.replica.accept(core, job);
            }
        }
        for responder in self.barriers.try_iter() {
            self.replica.ask_barrier(responder);
        }
        match self.hints.try_recv() {
            Ok(()) => self.replica.notice_change(),
            // The watch has ended, and a closed channel would always count as ready.
            Err(TryRecvError::Disconnected) => self.hints = never(),
            Err(TryRecvError::Empty) => {}
        }
    }

    fn await_input(&self) {
        let mut select = Select::new();
        for jobs in &self.jobs {
            select.recv(jobs);
        }
        select.recv(&self.barriers);
        select.recv(&self.hints);
        let _ = select.ready_timeout(LOG_POLL_INTERVAL);
    }

    /// A write that may or may not be stored can get no status. Its client must retry, as after a crash.
    fn abandon_unknown_writes(&self) {
        let since = self.replica.unknown_since();
        if since.is_some_and(|since| since + UNKNOWN_WRITE_WAIT_MAX <= Now::since_boot()) {
            for core in 0..self.jobs.len() {
                self.hub.run_on(core, |core| {
                    core.connections.abort_running_for(UNKNOWN_WRITE_WAIT_MAX);
                });
            }
        }
    }
}

fn pass_on(hub: &'static Hub, promotion: &Sender<()>, output: ReplicaOutput) {
    match output {
        ReplicaOutput::ToShard(core, event) => {
            let is_promotion = matches!(event, Event::Promote);
            hub.core_queues[core].post([Message::Shard(event)]);
            if is_promotion && core == 0 {
                tracing::info!("this host is now the primary");
                let _ = promotion.try_send(());
            }
        }
        ReplicaOutput::FromJournal(core, output) => journal_threads::pass_on(hub, core, output),
        // One core publishes tokens and other rules to all. The answer goes by way of that core, so
        // that whoever passes the barrier sees the rules that came before it.
        ReplicaOutput::Answered(ticket) => {
            let rules_core = hub.service.shared.owner(&Name::SERVER);
            hub.run_on(rules_core, move |core| core.notify(ticket));
        }
    }
}

/// The watch thread. The primary makes every change itself, so it needs no watch.
pub(super) fn watch(hub: &Hub, mut etcd: Etcd, hint: &Sender<()>) {
    let standing = &hub.service.shared.standing;
    while standing.is_standby() {
        // The log thread meets the same errors, and logs them.
        let _ = etcd.watch(|| {
            let _ = hint.try_send(());
            standing.is_standby()
        });
    }
}
