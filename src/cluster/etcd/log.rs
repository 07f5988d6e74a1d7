//! A replica's transactions, in etcd's terms.

use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::{Compare, CompareOp, GetOptions, KeyValue, PutOptions, Txn, TxnOp};

use super::history::StoredHead;
use super::lease::PrimaryClaim;
use super::{Candidate, Etcd, HEAD_KEY, PRIMARY_KEY, found, from_json, to_json};
use crate::cluster::{
    Change, LogCondition, LogOutcome, LogReading, LogRecord, Primary, Transaction,
};
use crate::config::limits::{
    ETCD_HEDGE_DELAY, ETCD_REPLY_BYTES_MAX, ETCD_WATCH_SILENCE_MAX, LOG_RECORD_BYTES_MAX,
    RECORDS_A_READ_MAX,
};
use crate::protocol::Now;

pub(super) fn decode_record(pair: &KeyValue) -> Result<LogRecord> {
    postcard::from_bytes(pair.value()).context("cannot understand a record of the log")
}

/// How many records to ask for, after a read for `asked` has brought `got` of them in `bytes`.
///
/// A slow read of few bytes says that etcd is slow, and not the link. Asking for less would then
/// leave the standby behind for good.
fn next_read_size(asked: u64, got: u64, bytes: usize, took: Duration) -> u64 {
    if took >= ETCD_HEDGE_DELAY && bytes > LOG_RECORD_BYTES_MAX {
        return 1;
    }
    // Twice as much would still arrive long before a second member is asked for it.
    let has_time_to_spare = took < ETCD_HEDGE_DELAY / 4;
    if got == asked && (has_time_to_spare || 2 * bytes <= LOG_RECORD_BYTES_MAX) {
        return (2 * asked).min(RECORDS_A_READ_MAX);
    }
    asked
}

impl Etcd {
    pub fn execute(&mut self, transaction: &Transaction, us: &Candidate) -> Result<LogOutcome> {
        let conditions = transaction.conditions.iter();
        let compares: Vec<_> = conditions
            .map(|condition| self.compare(condition))
            .collect();
        // Without `serializable`, etcd's reads are linearizable.
        let mut reads = vec![
            TxnOp::get(self.keys.of(PRIMARY_KEY), None),
            TxnOp::get(self.keys.of(HEAD_KEY), None),
        ];
        let txn = Txn::new().when(compares);
        let txn = match &transaction.change {
            Change::ReadAfter(index) => {
                reads.push(self.read_records(index + 1, self.records_a_read));
                txn.and_then(reads)
            }
            change => {
                reads.push(self.read_records(0, 1));
                txn.and_then(self.writes(change, us)?).or_else(reads)
            }
        };
        let started = Now::steady();
        let response = self.connection.call(async |client| {
            let keys = client.kv_client();
            let mut keys = keys.max_decoding_message_size(ETCD_REPLY_BYTES_MAX);
            keys.txn(txn).await
        });
        let took = Now::steady() - started;
        if response.is_err() {
            // The link may be too slow to bring that many records in time.
            self.records_a_read = 1;
        }
        let response = response?;
        if response.succeeded() && !matches!(transaction.change, Change::ReadAfter(_)) {
            return Ok(LogOutcome::Changed);
        }

        let [primary, head, stored_records] = found(&response)?;
        let got = stored_records.len() as u64;
        let bytes = stored_records.iter().map(|pair| pair.value().len()).sum();
        self.records_a_read = next_read_size(self.records_a_read, got, bytes, took);

        let head: Option<StoredHead> = head.first().map(from_json).transpose()?;
        let head = head.filter(|stored| stored.loss.is_none());
        let mut state = LogReading {
            primary: None,
            head: head.map(|stored| stored.head),
            records: Vec::new(),
        };
        if let Some(pair) = primary.first() {
            state.primary = Some(Primary {
                epoch: pair.create_revision() as u64,
                is_us: from_json::<PrimaryClaim>(pair)? == us.claim,
            });
        }
        for pair in &stored_records {
            state.records.push(decode_record(pair)?);
        }
        Ok(LogOutcome::Found(state))
    }

    /// Calls `on_change` whenever the head or the primary changes, until all has been quiet for a while.
    ///
    /// A member can fall silent without closing the stream, so each quiet spell ends the watch.
    pub fn watch(&mut self, mut on_change: impl FnMut() -> bool) -> Result<()> {
        let head = self.keys.of(HEAD_KEY);
        let primary = self.keys.of(PRIMARY_KEY);
        let mut changes = self.connection.call(async |client| {
            let mut changes = client.watch(head, None).await?;
            changes.watch(primary, None).await?;
            Ok(changes)
        })?;
        self.connection.runtime.block_on(async {
            while let Ok(Ok(Some(_))) =
                tokio::time::timeout(ETCD_WATCH_SILENCE_MAX, changes.message()).await
                && on_change()
            {}
        });
        Ok(())
    }

    fn compare(&self, condition: &LogCondition) -> Compare {
        // A key that does not exist has 0 as the revision of its creation.
        let primary_created_at = |revision| {
            Compare::create_revision(self.keys.of(PRIMARY_KEY), CompareOp::Equal, revision)
        };
        match condition {
            LogCondition::EpochIs(epoch) => primary_created_at(*epoch as i64),
            LogCondition::NoPrimary => primary_created_at(0),
            LogCondition::HeadIs(head) => {
                Compare::value(self.keys.of(HEAD_KEY), CompareOp::Equal, to_json(head))
            }
        }
    }

    /// No record has the index 0, so a read of that one alone finds nothing.
    fn read_records(&self, first: u64, count: u64) -> TxnOp {
        let range = GetOptions::new().with_range(self.keys.of_record(first + count));
        TxnOp::get(self.keys.of_record(first), Some(range))
    }

    fn writes(&self, change: &Change, us: &Candidate) -> Result<Vec<TxnOp>> {
        Ok(match change {
            Change::ReadAfter(_) => Vec::new(),
            Change::Append { record, head } => {
                let key = self.keys.of_record(head.position.index);
                vec![
                    TxnOp::put(key, postcard::to_stdvec(&**record)?, None),
                    TxnOp::put(self.keys.of(HEAD_KEY), to_json(head), None),
                ]
            }
            Change::Claim => {
                let leased = PutOptions::new().with_lease(us.lease());
                let key = self.keys.of(PRIMARY_KEY);
                vec![TxnOp::put(key, to_json(&us.claim), Some(leased))]
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_shrinks_for_a_slow_link_and_not_for_a_slow_etcd() {
        for (asked, got, kib, millis, next) in [
            (16, 16, 4096, 1700, 1),
            (1, 1, 256, 100, 2),
            (4, 4, 1024, 400, 4),
            (16, 16, 4096, 10, 16),
            (16, 3, 1, 1700, 16),
            (1, 1, 1, 1700, 2),
            (2, 0, 0, 1, 2),
        ] {
            let took = Duration::from_millis(millis);
            let found = next_read_size(asked, got, kib * 1024, took);
            assert_eq!(found, next, "{got} of {asked}, {kib} KiB, {millis} ms");
        }
    }
}
