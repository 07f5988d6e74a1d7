//! What goes over the admin socket: one command in, and replies out, each as one line of JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::coordinator::BanTarget;
use crate::coordinator::Budgets;
use crate::protocol::{Name, NoteId, Seq};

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
}

/// A command is answered by any number of pieces of output, and then by `Ok` or `Err`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// This goes to standard output as it is.
    Print(String),
    /// The command has succeeded. This is its last line of output, unless it is empty.
    Ok(String),
    /// The command has failed for this reason.
    Err(String),
}
