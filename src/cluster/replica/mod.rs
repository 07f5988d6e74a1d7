//! One host's copy of the log. It stands between the shards and their journals.
//!
//! As the primary, it appends the shards' batches to the log, and lets the journals have them only
//! afterwards. As a standby, it reads the log and hands each shard its share. Either way the journals
//! never hold what the log lacks.
//!
//! Like a worker, it starts no thread and reads no clock. Its driver calls [`Replica::step`], sends
//! the transaction that this returns, and passes the outcome to [`Replica::receive`] before the next
//! step. Times are on the boot clock.

mod primary;
mod standby;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use self::primary::Appender;
use self::standby::Follower;
use super::{LogOutcome, Transaction};
use crate::shard::{Event, Responder, Shared, Ticket};
use crate::storage::journal::{Batch, JournalStatus, LogPosition};
use crate::workers::{JournalJob, JournalOutput, JournalWorker};

/// What a replica has for other threads. Each must be passed on in order, before the step goes on.
pub enum ReplicaOutput {
    ToShard(usize, Event),
    /// This core's journal has put this out.
    FromJournal(usize, JournalOutput),
    /// The caller of a barrier must get this ticket back.
    Answered(Ticket),
}

/// Why the process must exit. Nothing is ever rolled back, so only a new start can go on from here.
#[derive(Debug)]
pub enum ReplicaFailure {
    Journal(io::Error),
    /// Memory holds writes that the log may never have.
    Deposed,
    /// The records that this host needs next have been trimmed away.
    LeftBehind,
    /// The log is not the one that this host has followed so far.
    OtherHistory,
    UnknownEntry,
}

impl fmt::Display for ReplicaFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Journal(error) => return write!(f, "the journal failed: {error}"),
            Self::Deposed => "this host is no longer the primary; a restart makes it a standby",
            Self::LeftBehind => "the log has moved on without this host; a restart copies it anew",
            Self::OtherHistory => {
                "etcd does not hold the log that this host has followed; has it lost data?"
            }
            Self::UnknownEntry => {
                "the log holds an entry that this version does not know; upgrade it"
            }
        })
    }
}

enum ReplicaRole {
    Standby(Follower),
    Primary(Appender),
}

/// The barriers that one transaction speaks for: all that were asked before it was sent.
struct Round {
    sent_at: Duration,
    barriers: Vec<Responder<()>>,
}

/// What both roles work on.
struct LocalLog {
    shared: Arc<Shared>,
    journals: Vec<JournalWorker>,
    journal_status: Arc<JournalStatus>,
    /// For each core, whether its last grant said that the disk is full.
    full_disks: Vec<bool>,
    /// The batches that the shards have closed and no journal has, each with its core.
    batches: VecDeque<(usize, Batch)>,
    /// The journals hold the log up to here.
    position: LogPosition,
}

pub struct Replica {
    local: LocalLog,
    role: ReplicaRole,
    /// The barriers that no transaction under way speaks for.
    barriers: Vec<Responder<()>>,
    /// This is present between a `step` that returns a transaction and the `receive` for it.
    sent: Option<Round>,
}

impl Replica {
    /// Every host starts as a standby, from its checkpoint. Its journals must have been discarded.
    pub fn new(
        shared: Arc<Shared>,
        journals: Vec<JournalWorker>,
        journal_status: Arc<JournalStatus>,
    ) -> Self {
        let position = journal_status.saved_log();
        journal_status.cut_at(position);
        shared.standing.set_applied(position.index);
        let local = LocalLog {
            shared,
            full_disks: vec![false; journals.len()],
            journals,
            journal_status,
            batches: VecDeque::new(),
            position,
        };
        Self {
            local,
            role: ReplicaRole::Standby(Follower::default()),
            barriers: Vec::new(),
            sent: None,
        }
    }

    /// Takes what a single node would give to this core's journal thread.
    pub fn accept(&mut self, core: usize, job: JournalJob) {
        match job {
            JournalJob::Commit(batch) => self.local.batches.push_back((core, batch)),
            job => self.local.journals[core].accept(job),
        }
    }

    /// Answers once every shard has been sent all that the log held at some moment after this call.
    /// With no word from the log, there is no answer.
    pub fn ask_barrier(&mut self, responder: Responder<()>) {
        self.barriers.push(responder);
    }

    /// Answers the waiting barriers if the primary vouches that this host has the whole log, which
    /// costs far less than a read from etcd. Call this before `step`, which sees to any that are left.
    pub fn ask_primary(
        &mut self,
        now: Duration,
        vouches_for: impl FnOnce(LogPosition) -> bool,
        send: &mut impl FnMut(ReplicaOutput),
    ) {
        let ReplicaRole::Standby(follower) = &mut self.role else {
            return;
        };
        if self.barriers.is_empty() || !follower.may_ask_primary(&self.local, now) {
            return;
        }
        if !vouches_for(self.local.position) {
            return follower.read_soon();
        }
        for barrier in self.barriers.drain(..) {
            send(ReplicaOutput::Answered(barrier.fill(())));
        }
    }

    /// Takes a hint that the log's head or its primary has changed. A lost hint only costs time.
    pub fn notice_change(&mut self) {
        if let ReplicaRole::Standby(follower) = &mut self.role {
            follower.read_soon();
        }
    }

    /// The journals hold the log up to here.
    pub fn position(&self) -> LogPosition {
        self.local.position
    }

    /// When the append that is still unanswered was first sent.
    pub fn unknown_since(&self) -> Option<Duration> {
        match &self.role {
            ReplicaRole::Primary(appender) => appender.unknown_since(),
            ReplicaRole::Standby(_) => None,
        }
    }

    /// Does all that needs no word from the log, and returns the next transaction, if one is due.
    ///
    /// Call it after each job, barrier or hint, and at least once each `LOG_POLL_INTERVAL`.
    pub fn step(
        &mut self,
        now: Duration,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<Option<Transaction>, ReplicaFailure> {
        assert!(
            self.sent.is_none(),
            "one transaction is under way at a time"
        );
        self.local.step_journals(send)?;
        if let ReplicaRole::Standby(follower) = &mut self.role
            && let Some(appender) = follower.apply(&mut self.local, send)?
        {
            self.role = ReplicaRole::Primary(appender);
        }
        let has_barriers = !self.barriers.is_empty();
        let transaction = match &mut self.role {
            ReplicaRole::Standby(follower) => {
                follower.next_transaction(&self.local, has_barriers, now)
            }
            ReplicaRole::Primary(appender) => {
                appender.next_transaction(&mut self.local, has_barriers, now)
            }
        };
        if transaction.is_some() {
            self.sent = Some(Round {
                sent_at: now,
                barriers: std::mem::take(&mut self.barriers),
            });
        }
        Ok(transaction)
    }

    /// Takes the outcome of the last transaction, or `None` after an error or a timeout.
    pub fn receive(
        &mut self,
        outcome: Option<LogOutcome>,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<(), ReplicaFailure> {
        let round = self.sent.take().expect("a transaction is under way");
        let unanswered = match (&mut self.role, outcome) {
            (ReplicaRole::Standby(follower), Some(LogOutcome::Found(state))) => {
                return follower.receive(&self.local, state, round);
            }
            (ReplicaRole::Primary(appender), Some(outcome)) => {
                return appender.receive(&mut self.local, outcome, round, send);
            }
            // A standby learns how its claim has fared from its next read, whatever it was told.
            (ReplicaRole::Standby(follower), _) => {
                follower.read_soon();
                round.barriers
            }
            (ReplicaRole::Primary(_), None) => round.barriers,
        };
        self.barriers.extend(unanswered);
        Ok(())
    }
}

impl LocalLog {
    fn step_journals(
        &mut self,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<(), ReplicaFailure> {
        for (core, journal) in self.journals.iter_mut().enumerate() {
            while let Some(output) = journal.step().map_err(ReplicaFailure::Journal)? {
                if let JournalOutput::Granted(grant) = &output {
                    self.full_disks[core] = grant.full;
                }
                send(ReplicaOutput::FromJournal(core, output));
            }
        }
        Ok(())
    }

    /// Gives the journals the batches that make up the record which ends at `position`.
    fn store(
        &mut self,
        batches: Vec<(usize, Batch)>,
        position: LogPosition,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<(), ReplicaFailure> {
        assert_eq!(
            position.index,
            self.position.index + 1,
            "the journals skip no record"
        );
        for (core, batch) in batches {
            self.journals[core].accept(JournalJob::Commit(batch));
        }
        for (core, journal) in self.journals.iter_mut().enumerate() {
            if let Some(output) = journal.commit().map_err(ReplicaFailure::Journal)? {
                send(ReplicaOutput::FromJournal(core, output));
            }
        }
        // The cut comes before the grants, so that a checkpoint saves every write that is answered.
        self.position = position;
        self.journal_status.cut_at(position);
        self.shared.standing.set_applied(position.index);
        self.step_journals(send)
    }

    /// The grants for all that the round's transaction found must have been sent.
    fn answer(&self, round: Round, send: &mut impl FnMut(ReplicaOutput)) {
        self.shared.standing.record_touch(round.sent_at);
        for barrier in round.barriers {
            send(ReplicaOutput::Answered(barrier.fill(())));
        }
    }
}
