//! `admin`: its subcommands, each of which becomes one command to the running server.

mod find;
mod session;
mod token;
mod values;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::bail;
use clap::{Args, Subcommand};

pub use session::{Hold, hold};

use self::session::Session;
use self::values::{duration, name, namespace};
use crate::coordinator::{BanTarget, Target};
use crate::protocol::{Name, Namespace, NoteId, Seq};
use crate::server::admin::{Command, Mark};

#[derive(Subcommand)]
pub enum Act {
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
    Find(find::FindArguments),
    /// List every room with its size, unlisted ones too
    Rooms(Format),
    /// List every namespace with its size
    Namespaces(Format),
    /// Exempt r/<room>, kv/<ns> or kv/<ns>/<key> from reaping
    Pin(NewMark),
    /// Lift a pin
    Unpin { target: Target },
    /// List the pins
    Pins(Format),
    /// Refuse writes to r/<room>, kv/<ns> or kv/<ns>/<key>, or refuse new-rooms
    Freeze(NewMark),
    /// Lift a freeze
    Thaw { target: Target },
    /// List the freezes
    Freezes(Format),
    /// Show the busiest clients
    Top {
        /// How many to show
        #[arg(long, default_value_t = 20)]
        count: usize,
        #[command(flatten)]
        format: Format,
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
    Bans(Format),
    /// Give out tokens, each of which is a client with budgets of its own
    #[command(subcommand)]
    Token(token::TokenAct),
}

/// What `pin` and `freeze` take.
#[derive(Args)]
pub struct NewMark {
    target: Target,
    /// Take a name under which nothing is stored yet
    #[arg(long)]
    force: bool,
}

/// The option that every listing takes.
#[derive(Args)]
pub struct Format {
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

impl From<Act> for Command {
    fn from(act: Act) -> Self {
        match act {
            Act::Redact { room, seq } => Self::Redact { room, seq },
            Act::Purge { room } => Self::Purge { room },
            Act::DeleteNote { ns, key } => Self::DeleteNote(NoteId { ns, key }),
            Act::PurgeNs { ns } => Self::PurgeNamespace { ns },
            Act::Find(arguments) => Self::Find(arguments.into()),
            Act::Rooms(Format { json }) => Self::Rooms { json },
            Act::Namespaces(Format { json }) => Self::Namespaces { json },
            Act::Pin(NewMark { target, force }) => Self::Mark {
                mark: Mark::Pin,
                target,
                force,
            },
            Act::Unpin { target } => Self::Unmark {
                mark: Mark::Pin,
                target,
            },
            Act::Pins(Format { json }) => Self::Pins { json },
            Act::Freeze(NewMark { target, force }) => Self::Mark {
                mark: Mark::Freeze,
                target,
                force,
            },
            Act::Thaw { target } => Self::Unmark {
                mark: Mark::Freeze,
                target,
            },
            Act::Freezes(Format { json }) => Self::Freezes { json },
            Act::Top { count, format } => Self::Top {
                count,
                json: format.json,
            },
            Act::Ban { target, duration } => Self::Ban { target, duration },
            Act::Token(act) => act.into(),
            Act::Unban { target } => Self::Unban { target },
            Act::Bans(Format { json }) => Self::Bans { json },
        }
    }
}

pub fn run(root: &Path, act: Act) -> anyhow::Result<()> {
    let Some(mut session) = Session::connect(root)? else {
        bail!(
            "no server is running on {}; start it, or set CHAT_ROOT",
            root.display()
        );
    };
    let last_line = session.exchange(&Command::from(act))?;
    if !last_line.is_empty() {
        writeln!(io::stdout(), "{last_line}")?;
    }
    Ok(())
}
