//! A standby's part: reading the log, applying it one record at a time, and taking over.

use std::collections::VecDeque;
use std::time::Duration;

use super::primary::Appender;
use super::{LocalLog, ReplicaFailure, ReplicaOutput, Round};
use crate::cluster::{Change, LogCondition, LogHead, LogReading, LogRecord, Primary, Transaction};
use crate::config::limits::{AILING_CLAIM_DELAY, LOG_POLL_INTERVAL, VOUCHING_TIME};
use crate::shard::Event;
use crate::storage::catalog::Scrub;
use crate::storage::journal::{Entry, LogPosition};

/// A record whose shares are with the shards.
struct Applying {
    position: LogPosition,
    /// Each share comes back as one batch.
    shares: usize,
}

#[derive(Default)]
pub(super) struct Follower {
    /// The head and the primary that the last read found.
    head: LogHead,
    primary: Option<Primary>,
    /// The records that have been read, and that no shard has yet.
    records: VecDeque<LogRecord>,
    applying: Option<Applying>,
    /// The rounds that wait for the log to be applied up to an index, oldest first.
    rounds: VecDeque<(u64, Round)>,
    read_due_at: Duration,
    /// Until then, the primary's word may stand in for a read.
    vouching_ends_at: Duration,
    /// When a read first found no primary.
    vacant_since: Option<Duration>,
    /// A claim is sent only on the word of a read that no other transaction has followed.
    has_fresh_read: bool,
}

impl Follower {
    pub fn read_soon(&mut self) {
        self.read_due_at = Duration::ZERO;
        self.vouching_ends_at = Duration::ZERO;
    }

    /// Whether a read has just found nothing new, so that the primary is likely to vouch. The time is
    /// short, so that a host which is cut off from etcd does not go on serving reads.
    pub fn may_ask_primary(&self, local: &LocalLog, now: Duration) -> bool {
        now < self.vouching_ends_at && local.position == self.head.position
    }

    /// Applies what it can. Returns the primary's part once this host has won and has caught up.
    ///
    /// A record's shares go out only after the grants of the one before. So a shard sees each removal
    /// committed before the write that follows it, as the primary's shard did.
    pub fn apply(
        &mut self,
        local: &mut LocalLog,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<Option<Appender>, ReplicaFailure> {
        let is_back = |applying: &mut Applying| applying.shares == local.batches.len();
        if let Some(applying) = self.applying.take_if(is_back) {
            let batches = local.batches.drain(..).collect();
            local.store(batches, applying.position, send)?;
        }
        let applied = local.position.index;
        while let Some((_, round)) = self.rounds.pop_front_if(|(index, _)| *index <= applied) {
            local.answer(round, send);
        }
        if self.applying.is_none()
            && let Some(record) = self.records.pop_front()
        {
            self.applying = Some(share_out(local, &record, send)?);
        }

        let Some(primary) = self.primary.filter(|primary| primary.is_us) else {
            return Ok(None);
        };
        if local.position != self.head.position {
            return Ok(None);
        }
        assert!(
            self.applying.is_none() && local.batches.is_empty(),
            "a standby has applied the whole log before it takes over"
        );
        local.shared.standing.set_log_end(self.head.position);
        for core in 0..local.journals.len() {
            send(ReplicaOutput::ToShard(core, Event::Promote));
        }
        Ok(Some(Appender::new(primary.epoch, self.head)))
    }

    pub fn next_transaction(
        &mut self,
        local: &LocalLog,
        has_barriers: bool,
        now: Duration,
    ) -> Option<Transaction> {
        if self.applying.is_some() {
            return None;
        }
        let is_behind = local.position.index < self.head.position.index;
        if !is_behind && self.may_claim(local, now) {
            self.has_fresh_read = false;
            return Some(Transaction {
                conditions: vec![LogCondition::NoPrimary, LogCondition::HeadIs(self.head)],
                change: Change::Claim,
            });
        }
        if !is_behind && !has_barriers && now < self.read_due_at {
            return None;
        }
        self.read_due_at = now + LOG_POLL_INTERVAL;
        self.has_fresh_read = true;
        Some(Transaction {
            conditions: Vec::new(),
            change: Change::ReadAfter(local.position.index),
        })
    }

    fn may_claim(&self, local: &LocalLog, now: Duration) -> bool {
        let Some(vacant_since) = self.vacant_since.filter(|_| self.has_fresh_read) else {
            return false;
        };
        let is_ailing = local.full_disks.contains(&true);
        !is_ailing || now >= vacant_since + AILING_CLAIM_DELAY
    }

    /// Takes the state that a read has found, or that a claim has when its compare failed.
    pub fn receive(
        &mut self,
        local: &LocalLog,
        state: LogReading,
        round: Round,
    ) -> Result<(), ReplicaFailure> {
        let head = state.head.ok_or(ReplicaFailure::OtherHistory)?;
        let position = local.position;
        if head.position.index <= position.index && head.position != position {
            return Err(ReplicaFailure::OtherHistory);
        }
        // Only a read brings records.
        let first_follows = state.records.first().map(|record| record.follows.index);
        if self.has_fresh_read && head.position != position && first_follows != Some(position.index)
        {
            return Err(ReplicaFailure::LeftBehind);
        }
        self.head = head;
        self.primary = state.primary;
        self.vacant_since = match state.primary {
            Some(_) => None,
            None => self.vacant_since.or(Some(round.sent_at)),
        };
        let is_quiet = head.position == position && state.primary.is_some();
        self.vouching_ends_at = if is_quiet {
            round.sent_at + VOUCHING_TIME
        } else {
            Duration::ZERO
        };
        self.records = state.records.into();
        self.rounds.push_back((head.position.index, round));
        Ok(())
    }
}

/// Sends each shard the entries of `record` that it owns.
fn share_out(
    local: &LocalLog,
    record: &LogRecord,
    send: &mut impl FnMut(ReplicaOutput),
) -> Result<Applying, ReplicaFailure> {
    if record.follows != local.position {
        return Err(ReplicaFailure::OtherHistory);
    }
    let position = local.position.after(&record.entries);
    let mut shares = vec![Vec::new(); local.journals.len()];
    let mut rest = record.entries.as_slice();
    while !rest.is_empty() {
        let (entry, after) = Entry::decode(rest).ok_or(ReplicaFailure::UnknownEntry)?;
        if Scrub::owed_by(&entry) != Scrub::Nothing {
            local.shared.standing.record_erasure(position.index);
        }
        let encoded = &rest[..rest.len() - after.len()];
        shares[local.shared.owner(&entry.home())].extend_from_slice(encoded);
        rest = after;
    }
    let mut applying = Applying {
        position,
        shares: 0,
    };
    for (core, share) in shares.into_iter().enumerate() {
        if !share.is_empty() {
            applying.shares += 1;
            send(ReplicaOutput::ToShard(core, Event::Follow(share)));
        }
    }
    Ok(applying)
}
