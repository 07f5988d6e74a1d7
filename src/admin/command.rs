//! The commands. The command line parses one, and sends it over the socket as a line of JSON.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::find::Find;
use super::tokens::TokenCommand;
use super::values::{duration, name, namespace};
use crate::coordinator::{BanTarget, Target};
use crate::protocol::{Name, Namespace, Seq};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum AdminCommand {
    /// Replace one message's text, and erase the old text from disk
    Redact {
        #[arg(value_parser = name)]
        room: Name,
        seq: Seq,
    },
    /// Erase every message of a room; its seq goes on
    Purge {
        #[arg(value_parser = name)]
        room: Name,
    },
    /// Erase a note
    DeleteNote {
        #[arg(value_parser = namespace)]
        ns: Namespace,
        #[arg(value_parser = name)]
        key: Name,
    },
    /// Erase every note of a namespace
    PurgeNs {
        #[arg(value_parser = namespace)]
        ns: Namespace,
    },
    /// List the messages and notes that meet all conditions, and remove them or ban their writers
    Find(Find),
    /// List every room with its size, unlisted ones too
    Rooms(Layout),
    /// List every namespace with its size
    Namespaces(Layout),
    /// Exempt r/<room>, kv/<ns> or kv/<ns>/<key> from reaping
    Pin(NewMark),
    /// Lift a pin
    Unpin { target: Target },
    /// List the pins
    Pins(Layout),
    /// Refuse writes to r/<room>, kv/<ns> or kv/<ns>/<key>, or refuse new-rooms
    Freeze(NewMark),
    /// Lift a freeze
    Thaw { target: Target },
    /// List the freezes
    Freezes(Layout),
    /// Show the busiest clients
    Top {
        /// How many to show
        #[arg(long, default_value_t = 20)]
        count: usize,
        #[command(flatten)]
        layout: Layout,
    },
    /// Refuse writes from an address, a CIDR range, a DID or a token
    Ban {
        target: BanTarget,
        /// How long, such as 90s, 1h or 7d; until `unban` if left out
        #[arg(long = "for", value_parser = duration)]
        duration: Option<Duration>,
    },
    /// Lift a ban
    Unban { target: BanTarget },
    /// List the bans in force
    Bans(Layout),
    /// Give out tokens, each of which is a client with budgets and a scope of its own
    #[command(subcommand)]
    Token(TokenCommand),
}

/// What `pin` and `freeze` take.
#[derive(Args, Serialize, Deserialize)]
pub struct NewMark {
    pub(super) target: Target,
    /// Take a name under which nothing is stored yet
    #[arg(long)]
    pub(super) force: bool,
}

/// The option that every listing takes.
#[derive(Clone, Copy, Args, Serialize, Deserialize)]
pub struct Layout {
    /// Print one JSON array
    #[arg(long)]
    pub(super) json: bool,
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
pub enum AdminReply {
    /// This goes to standard output as it is.
    Print(String),
    /// This line goes to standard error, so that it does not spoil a listing.
    Remark(String),
    /// The command has succeeded. This is its last line of output, unless it is empty.
    Ok(String),
    /// The command has failed for this reason.
    Err(String),
}
