//! Keeping etcd small: deleting the records that the hosts have saved, and compacting its history.

use anyhow::{Context, Result, ensure};
use etcd_client::{
    Compare, CompareOp, DeleteOptions, Error, GetOptions, ResponseHeader, Txn, TxnOp,
};

use super::log::decode_record;
use super::{Etcd, START_KEY, to_json};
use crate::config::limits::{TRIM_BYTES_MAX, TRIM_RECORDS_MAX};
use crate::storage::journal::LogPosition;

/// How two of etcd's errors end, which its own clients also tell by their text.
const IS_COMPACTED: &str = "required revision has been compacted";
const IS_DENIED: &str = "permission denied";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    Done,
    /// With authentication on, newer versions of etcd let only the root role compact.
    Denied,
}

impl Etcd {
    /// Deletes the first few of the records from `start` up to `point`, and returns the new start.
    ///
    /// etcd serves nothing else while it deletes, so one transaction must not take many.
    pub fn trim(&mut self, start: LogPosition, point: LogPosition) -> Result<LogPosition> {
        assert!(start.index < point.index, "a trim deletes something");
        let mut end = point;
        if end.index - start.index > TRIM_RECORDS_MAX {
            end = self.position_of(start.index + TRIM_RECORDS_MAX)?;
        }
        while end.bytes - start.bytes > TRIM_BYTES_MAX && end.index - start.index > 1 {
            end = self.position_of(start.index.midpoint(end.index))?;
        }

        let key = self.keys.of(START_KEY);
        let is_unchanged = Compare::value(key.clone(), CompareOp::Equal, to_json(&start));
        let up_to_end = DeleteOptions::new().with_range(self.keys.of_record(end.index + 1));
        let txn = Txn::new().when([is_unchanged]).and_then([
            TxnOp::delete(self.keys.of_record(start.index + 1), Some(up_to_end)),
            TxnOp::put(key, to_json(&end), None),
        ]);
        let trimmed = self.connection.call(async |client| client.txn(txn).await)?;
        ensure!(trimmed.succeeded(), "another trim has come between");
        Ok(end)
    }

    /// Where the record of this index ends. The record after it must be in the log.
    fn position_of(&mut self, index: u64) -> Result<LogPosition> {
        let key = self.keys.of_record(index + 1);
        let read = self
            .connection
            .call(async |client| client.get(key, None).await)?;
        let next = read
            .kvs()
            .first()
            .context("another trim has come between")?;
        Ok(decode_record(next)?.follows)
    }

    /// The number that etcd has given to its latest change.
    pub fn revision(&mut self) -> Result<i64> {
        let key = self.keys.of(START_KEY);
        let read = self
            .connection
            .call(async |client| client.get(key, None).await)?;
        let revision = read.header().map(ResponseHeader::revision);
        revision.context("etcd left out a part of its answer")
    }

    /// Lets etcd reuse the space of all that was deleted or replaced before `revision`, under any prefix.
    pub fn compact(&mut self, revision: i64) -> Result<Compaction> {
        self.connection
            .call(async |client| match client.compact(revision, None).await {
                Ok(_) => Ok(Compaction::Done),
                Err(error) if says(&error, IS_COMPACTED) => Ok(Compaction::Done),
                Err(error) if says(&error, IS_DENIED) => Ok(Compaction::Denied),
                Err(error) => Err(error),
            })
    }

    /// Whether anyone, etcd itself included, has compacted past `revision`.
    pub fn is_compacted(&mut self, revision: i64) -> Result<bool> {
        let key = self.keys.of(START_KEY);
        let back_then = GetOptions::new().with_revision(revision);
        self.connection.call(
            async |client| match client.get(key, Some(back_then)).await {
                Ok(_) => Ok(false),
                Err(error) if says(&error, IS_COMPACTED) => Ok(true),
                Err(error) => Err(error),
            },
        )
    }
}

fn says(error: &Error, words: &str) -> bool {
    matches!(error, Error::GRpcStatus(status) if status.message().ends_with(words))
}
