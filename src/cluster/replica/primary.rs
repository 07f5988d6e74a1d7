//! The primary's part: joining batches into a record, and appending it.

use std::sync::Arc;
use std::time::Duration;

use super::{LocalLog, ReplicaFailure, ReplicaOutput, Round};
use crate::cluster::{Change, Epoch, LogCondition, LogHead, LogOutcome, LogRecord, Transaction};
use crate::config::limits::LOG_RECORD_BYTES_MAX;
use crate::storage::journal::Batch;

/// An append that has been sent, and has had no answer.
struct Append {
    record: Arc<LogRecord>,
    /// The head that the log has once the record is in it.
    head: LogHead,
    batches: Vec<(usize, Batch)>,
    first_sent_at: Duration,
}

pub(super) struct Appender {
    epoch: Epoch,
    head: LogHead,
    append: Option<Append>,
}

impl Appender {
    pub fn new(epoch: Epoch, head: LogHead) -> Self {
        Self {
            epoch,
            head,
            append: None,
        }
    }

    pub fn unknown_since(&self) -> Option<Duration> {
        self.append.as_ref().map(|append| append.first_sent_at)
    }

    /// An append with no answer is sent again, unchanged. A read cannot settle it, since it can land
    /// after the read has shown it absent.
    pub fn next_transaction(
        &mut self,
        local: &mut LocalLog,
        has_barriers: bool,
        now: Duration,
    ) -> Option<Transaction> {
        if self.append.is_none() && !local.batches.is_empty() {
            self.append = Some(self.join_batches(local, now));
        }
        let Some(append) = &self.append else {
            return has_barriers.then(|| Transaction {
                conditions: Vec::new(),
                change: Change::ReadAfter(self.head.position.index),
            });
        };
        Some(Transaction {
            // The epoch fences a primary that was deposed. The head makes a late copy do nothing.
            conditions: vec![
                LogCondition::EpochIs(self.epoch),
                LogCondition::HeadIs(self.head),
            ],
            change: Change::Append {
                record: append.record.clone(),
                head: append.head,
            },
        })
    }

    fn join_batches(&self, local: &mut LocalLog, now: Duration) -> Append {
        let mut entries = Vec::new();
        let mut batches = Vec::new();
        while let Some((core, batch)) = local.batches.pop_front_if(|(_, next)| {
            entries.is_empty() || entries.len() + next.entries.len() <= LOG_RECORD_BYTES_MAX
        }) {
            entries.extend_from_slice(&batch.entries);
            batches.push((core, batch));
        }
        let follows = self.head.position;
        assert_eq!(follows, local.position, "one append is in flight at a time");
        let head = LogHead {
            position: follows.after(&entries),
            epoch: self.epoch,
        };
        local.shared.standing.set_log_end(head.position);
        Append {
            record: Arc::new(LogRecord { follows, entries }),
            head,
            batches,
            first_sent_at: now,
        }
    }

    pub fn receive(
        &mut self,
        local: &mut LocalLog,
        outcome: LogOutcome,
        round: Round,
        send: &mut impl FnMut(ReplicaOutput),
    ) -> Result<(), ReplicaFailure> {
        let expected = self.append.as_ref().map_or(self.head, |append| append.head);
        // A compare that failed with the head at this record shows that an earlier copy has landed.
        if let LogOutcome::Found(state) = outcome {
            let epoch = state.primary.map(|primary| primary.epoch);
            if epoch != Some(self.epoch) {
                return Err(ReplicaFailure::Deposed);
            }
            if state.head != Some(expected) {
                return Err(ReplicaFailure::OtherHistory);
            }
        }
        if let Some(append) = self.append.take() {
            local.store(append.batches, append.head.position, send)?;
            self.head = append.head;
        }
        local.answer(round, send);
        Ok(())
    }
}
