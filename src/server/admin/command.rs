//! What goes over the admin socket: one command in, and replies out, each as one line of JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Find, Mark};
use crate::coordinator::{BanTarget, Budgets, Target};
use crate::protocol::{Name, Namespace, NoteId, Seq};

#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Redact {
        room: Name,
        seq: Seq,
    },
    Purge {
        room: Name,
    },
    DeleteNote(NoteId),
    Top {
        count: usize,
        json: bool,
    },
    Ban {
        target: BanTarget,
        duration: Option<Duration>,
    },
    AddToken {
        name: Name,
        budgets: Budgets,
    },
    RemoveToken {
        name: Name,
    },
    Tokens {
        json: bool,
    },
    /// Pins or freezes a target. Without `force`, the target must exist.
    Mark {
        mark: Mark,
        target: Target,
        force: bool,
    },
    Unmark {
        mark: Mark,
        target: Target,
    },
    Pins {
        json: bool,
    },
    Freezes {
        json: bool,
    },
    Find(Find),
    Rooms {
        json: bool,
    },
    Namespaces {
        json: bool,
    },
    PurgeNamespace {
        ns: Namespace,
    },
    Unban {
        target: BanTarget,
    },
    Bans {
        json: bool,
    },
}

/// What a backup sends in place of a command.
#[derive(Debug, Serialize, Deserialize)]
pub enum BackupRequest {
    /// The server checkpoints, and then keeps its files for the backup. The same line ends each step.
    Hold,
    /// The same, though a cluster's member may lack the latest writes.
    HoldStale,
}

/// A command is answered by any number of pieces of output, and then by `Ok` or `Err`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// This goes to standard output as it is.
    Print(String),
    /// This line goes to standard error, so that it does not spoil a listing.
    Remark(String),
    /// The command has succeeded. This is its last line of output, unless it is empty.
    Ok(String),
    /// The command has failed for this reason.
    Err(String),
}
