//! All that a replica asks of the cluster's log: one kind of transaction, which etcd makes atomic.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::storage::journal::LogPosition;

/// Names one host's time as the primary. A later one has a higher number.
pub type Epoch = u64;

/// Where the log ends, and in which epoch its last record was appended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogHead {
    #[serde(flatten)]
    pub position: LogPosition,
    pub epoch: Epoch,
}

/// The entries of one or more batches. It names no core, so hosts may have different numbers of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogRecord {
    /// Where the log ended before this record.
    pub follows: LogPosition,
    #[serde(with = "serde_bytes")]
    pub entries: Vec<u8>,
}

/// If all `conditions` hold, `change` is made. Otherwise the log's state is read.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub conditions: Vec<LogCondition>,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogCondition {
    /// There is a primary, and this is its epoch.
    EpochIs(Epoch),
    NoPrimary,
    HeadIs(LogHead),
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Nothing changes. The state is read, with the first few records above this index.
    ReadAfter(u64),
    Append {
        record: Arc<LogRecord>,
        head: LogHead,
    },
    /// The sender becomes the primary in a new epoch, for as long as its lease lasts.
    Claim,
}

/// The answer to a transaction. One that gets none may have been made, and may still be made later.
#[derive(Clone, Debug)]
pub enum LogOutcome {
    Changed,
    Found(LogReading),
}

/// The log at one moment between the sending of a transaction and its answer.
#[derive(Clone, Debug)]
pub struct LogReading {
    pub primary: Option<Primary>,
    /// An etcd that has lost its data, or is marked as having lost some, has no head.
    pub head: Option<LogHead>,
    /// These are in order. Those that have been trimmed away are missing.
    pub records: Vec<LogRecord>,
}

#[derive(Clone, Copy, Debug)]
pub struct Primary {
    pub epoch: Epoch,
    /// Whether the claim came from this very process.
    pub is_us: bool,
}
