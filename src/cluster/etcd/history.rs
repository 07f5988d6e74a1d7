//! Noticing that etcd has gone back in time, as it does when it is restored from a snapshot.
//!
//! Only a host that has applied a lost record can tell. It leaves a mark on the head, which stops
//! the hosts that cannot: they would take over, and give out the lost records' seqs again.

use anyhow::{Result, ensure};
use etcd_client::{Compare, CompareOp, Txn, TxnOp};
use serde::{Deserialize, Serialize};

use super::log::decode_record;
use super::{CHARTER_KEY, Charter, Etcd, HEAD_KEY, found, from_json, to_json};
use crate::cluster::LogHead;
use crate::cluster::hosts::LogLoss;
use crate::storage::journal::LogPosition;

/// The value of the `head` key. Every claim and append compares its bytes, so a mark fails them all.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredHead {
    #[serde(flatten)]
    pub head: LogHead,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loss: Option<LogLoss>,
}

impl Etcd {
    /// Checks that the log of `cluster` passes through the position that `host` has `applied`, and
    /// halts the cluster if it does not. Returns the loss for which it is halted, whoever found it.
    pub fn check_history(
        &mut self,
        cluster: &str,
        host: &str,
        applied: LogPosition,
    ) -> Result<Option<LogLoss>> {
        let txn = Txn::new().and_then([
            TxnOp::get(self.keys.of(CHARTER_KEY), None),
            TxnOp::get(self.keys.of(HEAD_KEY), None),
            TxnOp::get(self.keys.of_record(applied.index + 1), None),
        ]);
        let response = self.connection.call(async |client| client.txn(txn).await)?;
        let [charter, head, next_record] = found(&response)?;
        let ([charter], [head]) = (&charter[..], &head[..]) else {
            return Ok(None);
        };
        if from_json::<Charter>(charter)?.id != cluster {
            return Ok(None);
        }
        let mut stored: StoredHead = from_json(head)?;
        if stored.loss.is_some() {
            return Ok(stored.loss);
        }

        let (evidence, logged) = match next_record.first() {
            Some(next) => (next, decode_record(next)?.follows),
            None if stored.head.position.index <= applied.index => (head, stored.head.position),
            // The log has been trimmed past that position, so nothing is left to compare.
            None => return Ok(None),
        };
        if logged == applied {
            return Ok(None);
        }

        stored.loss = Some(LogLoss {
            host: host.to_owned(),
            record: applied.index,
        });
        // Older versions of etcd can answer a read from the past, but never pass a write's compare on it.
        let still_stands =
            Compare::mod_revision(evidence.key(), CompareOp::Equal, evidence.mod_revision());
        let mark = TxnOp::put(self.keys.of(HEAD_KEY), to_json(&stored), None);
        let txn = Txn::new().when([still_stands]).and_then([mark]);
        let marked = self.connection.call(async |client| client.txn(txn).await)?;
        ensure!(marked.succeeded(), "the log changed while it was checked");
        Ok(stored.loss)
    }
}
