//! The log, as etcd keeps it: transactions that are atomic, and leases that run out.

use std::collections::BTreeMap;
use std::time::Duration;

use technocore_chat::cluster::{
    Change, Epoch, LogCondition, LogHead, LogOutcome, LogReading, LogRecord, Primary, Transaction,
};
use technocore_chat::config::limits::LEASE_TIME;
use technocore_chat::storage::journal::LogPosition;

use super::Safeguard;

/// Fewer than etcd is asked for, so that catching up takes several reads.
const RECORDS_A_READ: usize = 3;

/// One process of one host, with the lease that it has or last had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Candidate {
    pub host: usize,
    /// Counts the host's starts.
    pub run: u64,
    pub lease: Option<usize>,
}

impl Candidate {
    fn is_same_process(self, other: Self) -> bool {
        (self.host, self.run) == (other.host, other.run)
    }
}

#[derive(Default)]
pub struct Log {
    pub head: LogHead,
    /// The log has been trimmed up to here.
    pub start: LogPosition,
    pub omitted: Option<Safeguard>,
    records: BTreeMap<u64, LogRecord>,
    claim: Option<(Epoch, Candidate)>,
    last_epoch: Epoch,
    /// When each lease ends.
    leases: Vec<Duration>,
}

impl Log {
    /// Returns `None` for an error, after which nothing has changed.
    pub fn execute(
        &mut self,
        transaction: &Transaction,
        sender: Candidate,
        now: Duration,
    ) -> Option<LogOutcome> {
        let claim = self.claim(now);
        let holds = |condition: &LogCondition| match *condition {
            LogCondition::EpochIs(epoch) => {
                self.omitted == Some(Safeguard::EpochCompare)
                    || claim.is_some_and(|(current, _)| current == epoch)
            }
            LogCondition::HeadIs(head) => {
                self.omitted == Some(Safeguard::HeadCompare) || self.head == head
            }
            LogCondition::NoPrimary => claim.is_none(),
        };
        let mut records = Vec::new();
        match &transaction.change {
            _ if !transaction.conditions.iter().all(holds) => {}
            Change::ReadAfter(index) => {
                let wanted = self
                    .records
                    .range(index + 1..=index + RECORDS_A_READ as u64);
                records.extend(wanted.map(|(_, record)| record.clone()));
            }
            Change::Append { record, head } => {
                self.records
                    .insert(head.position.index, LogRecord::clone(record));
                self.head = *head;
                return Some(LogOutcome::Changed);
            }
            Change::Claim if self.is_alive(sender, now) => {
                self.last_epoch += 1;
                self.claim = Some((self.last_epoch, sender));
                return Some(LogOutcome::Changed);
            }
            Change::Claim => return None,
        }
        let primary = claim.map(|(epoch, claimant)| Primary {
            epoch,
            is_us: claimant.is_same_process(sender),
        });
        Some(LogOutcome::Found(LogReading {
            primary,
            head: Some(self.head),
            records,
        }))
    }

    /// Renews the lease, or grants a new one. Returns whether the process is the primary.
    pub fn renew(&mut self, candidate: &mut Candidate, now: Duration) -> bool {
        match candidate.lease {
            Some(lease) if self.is_alive(*candidate, now) => self.leases[lease] = now + LEASE_TIME,
            _ => {
                candidate.lease = Some(self.leases.len());
                self.leases.push(now + LEASE_TIME);
            }
        }
        self.claimant(now) == Some(*candidate)
    }

    pub fn revoke(&mut self, candidate: Candidate) {
        if let Some(lease) = candidate.lease {
            self.leases[lease] = Duration::ZERO;
        }
    }

    pub fn is_alive(&self, candidate: Candidate, now: Duration) -> bool {
        candidate
            .lease
            .is_some_and(|lease| now < self.leases[lease])
    }

    pub fn claimant(&self, now: Duration) -> Option<Candidate> {
        self.claim(now).map(|(_, claimant)| claimant)
    }

    pub fn trim(&mut self, through: LogPosition) {
        self.records.retain(|index, _| *index > through.index);
        self.start = through;
    }

    /// A claim goes with its lease.
    fn claim(&self, now: Duration) -> Option<(Epoch, Candidate)> {
        self.claim
            .filter(|(_, claimant)| self.is_alive(*claimant, now))
    }
}
