//! A standby's part: reading the log, applying it one record at a time, and taking over.

use std::collections::VecDeque;
use std::time::Duration;

use super::primary::Appender;
use super::{Failure, Host, Output, Round};
use crate::cluster::{Change, Condition, Head, LogState, Primary, Record, Transaction};
use crate::config::limits::{AILING_CLAIM_DELAY, LOG_POLL_INTERVAL};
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
    head: Head,
    primary: Option<Primary>,
    /// The records that have been read, and that no shard has yet.
    records: VecDeque<Record>,
    applying: Option<Applying>,
    /// The rounds that wait for the log to be applied up to an index, oldest first.
    rounds: VecDeque<(u64, Round)>,
    read_due_at: Duration,
    /// When a read first found no primary.
    vacant_since: Option<Duration>,
    /// A claim is sent only on the word of a read that no other transaction has followed.
    has_fresh_read: bool,
}

impl Follower {
    pub fn read_soon(&mut self) {
        self.read_due_at = Duration::ZERO;
    }

    /// Applies what it can. Returns the primary's part once this host has won and has caught up.
    ///
    /// A record's shares go out only after the grants of the one before. So a shard sees each removal
    /// committed before the write that follows it, as the primary's shard did.
    pub fn apply(
        &mut self,
        host: &mut Host,
        send: &mut impl FnMut(Output),
    ) -> Result<Option<Appender>, Failure> {
        let is_back = |applying: &mut Applying| applying.shares == host.batches.len();
        if let Some(applying) = self.applying.take_if(is_back) {
            let batches = host.batches.drain(..).collect();
            host.store(batches, applying.position, send)?;
        }
        let applied = host.position.index;
        while let Some((_, round)) = self.rounds.pop_front_if(|(index, _)| *index <= applied) {
            host.answer(round, send);
        }
        if self.applying.is_none()
            && let Some(record) = self.records.pop_front()
        {
            self.applying = Some(share_out(host, &record, send)?);
        }

        let Some(primary) = self.primary.filter(|primary| primary.is_us) else {
            return Ok(None);
        };
        if host.position != self.head.position {
            return Ok(None);
        }
        for core in 0..host.journals.len() {
            send(Output::ToShard(core, Event::Promote));
        }
        Ok(Some(Appender::new(primary.epoch, self.head)))
    }

    pub fn next_transaction(
        &mut self,
        host: &Host,
        has_barriers: bool,
        now: Duration,
    ) -> Option<Transaction> {
        if self.applying.is_some() {
            return None;
        }
        let is_behind = host.position.index < self.head.position.index;
        if !is_behind && self.may_claim(host, now) {
            self.has_fresh_read = false;
            return Some(Transaction {
                conditions: vec![Condition::NoPrimary, Condition::HeadIs(self.head)],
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
            change: Change::ReadAfter(host.position.index),
        })
    }

    fn may_claim(&self, host: &Host, now: Duration) -> bool {
        let Some(vacant_since) = self.vacant_since.filter(|_| self.has_fresh_read) else {
            return false;
        };
        let is_ailing = host.full_disks.contains(&true);
        !is_ailing || now >= vacant_since + AILING_CLAIM_DELAY
    }

    /// Takes the state that a read has found, or that a claim has when its compare failed.
    pub fn receive(&mut self, host: &Host, state: LogState, round: Round) -> Result<(), Failure> {
        let head = state.head.ok_or(Failure::OtherHistory)?;
        let position = host.position;
        if head.position.index <= position.index && head.position != position {
            return Err(Failure::OtherHistory);
        }
        // Only a read brings records.
        let first_follows = state.records.first().map(|record| record.follows.index);
        if self.has_fresh_read && head.position != position && first_follows != Some(position.index)
        {
            return Err(Failure::LeftBehind);
        }
        self.head = head;
        self.primary = state.primary;
        self.vacant_since = match state.primary {
            Some(_) => None,
            None => self.vacant_since.or(Some(round.sent_at)),
        };
        self.records = state.records.into();
        self.rounds.push_back((head.position.index, round));
        Ok(())
    }
}

/// Sends each shard the entries of `record` that it owns.
fn share_out(
    host: &Host,
    record: &Record,
    send: &mut impl FnMut(Output),
) -> Result<Applying, Failure> {
    if record.follows != host.position {
        return Err(Failure::OtherHistory);
    }
    let position = host.position.after(&record.entries);
    let mut shares = vec![Vec::new(); host.journals.len()];
    let mut rest = record.entries.as_slice();
    while !rest.is_empty() {
        let (entry, after) = Entry::decode(rest).ok_or(Failure::UnknownEntry)?;
        if Scrub::owed_by(&entry) != Scrub::Nothing {
            host.shared.standing.record_erasure(position.index);
        }
        let encoded = &rest[..rest.len() - after.len()];
        shares[host.shared.owner(&entry.home())].extend_from_slice(encoded);
        rest = after;
    }
    let mut applying = Applying {
        position,
        shares: 0,
    };
    for (core, share) in shares.into_iter().enumerate() {
        if !share.is_empty() {
            applying.shares += 1;
            send(Output::ToShard(core, Event::Follow(share)));
        }
    }
    Ok(applying)
}
