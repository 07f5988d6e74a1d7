//! The operator's commands. The command line sends one over a Unix socket in the data directory. In
//! the server each runs on a thread of its own, from which it makes calls on the cores.

mod backup;
mod bans;
mod calls;
mod command;
mod conditions;
mod erase;
mod find;
mod inventory;
mod keeping;
mod listing;
mod removal;
mod saved;
mod session;
mod socket;
mod standing;
mod tokens;
mod top;
mod values;

use std::sync::Mutex;

pub use command::AdminCommand;
pub use session::{Hold, hold, run};
pub use socket::start;

use self::command::AdminReply;
use self::keeping::Mark;
use self::socket::AdminOutput;
use crate::protocol::{Name, NoteId};
use crate::server::Hub;
use crate::shard::SetRule;
use crate::storage::journal::RuleKind;

struct Admin {
    hub: &'static Hub,
    /// This is held from the check of a token's name until the change is made.
    token_changes: Mutex<()>,
    /// This is held while an erasure rewrites rings. A full disk has space for one at a time.
    rewrites: Mutex<()>,
}

impl Admin {
    /// Returns the last line to print. A listing prints through `output`, and returns none.
    fn perform(&self, command: AdminCommand, output: AdminOutput<'_>) -> anyhow::Result<String> {
        use AdminCommand as Command;
        self.check_standing(&command)?;
        match command {
            Command::Redact { room, seq } => self.redact(room, seq),
            Command::Purge { room } => self.purge(room),
            Command::DeleteNote { ns, key } => self.delete_note(NoteId { ns, key }),
            Command::PurgeNs { ns } => self.purge_namespace(ns, output),
            Command::Find(find) => self.find(&find, output),
            Command::Rooms(layout) => self.list_rooms(layout, output),
            Command::Namespaces(layout) => self.list_namespaces(layout, output),
            Command::Pin(new) => self.mark(Mark::Pin, new.target, new.force),
            Command::Unpin { target } => self.unmark(Mark::Pin, target),
            Command::Pins(layout) => self.list_marks(Mark::Pin, layout, output),
            Command::Freeze(new) => self.mark(Mark::Freeze, new.target, new.force),
            Command::Thaw { target } => self.unmark(Mark::Freeze, target),
            Command::Freezes(layout) => self.list_marks(Mark::Freeze, layout, output),
            Command::Top { count, layout } => output.list(layout, self.busiest_clients(count)),
            Command::Ban { target, duration } => self.ban(target, duration),
            Command::Unban { target } => self.unban(&target),
            Command::Bans(layout) => output.list(layout, self.bans_in_force()),
            Command::Token(command) => self.token(command, output),
        }
    }

    /// Makes a rule, or lifts it if there are no `terms`. Every core follows it once this returns.
    fn set_rule(&self, kind: RuleKind, subject: &str, terms: Option<String>) -> anyhow::Result<()> {
        let rule = SetRule {
            kind,
            subject: subject.to_owned(),
            terms,
        };
        self.call(&Name::SERVER, rule)
    }
}

/// What the log shows for a room. An unlisted name is a secret.
fn loggable(room: &Name) -> &str {
    if room.is_listed() {
        room.as_str()
    } else {
        "(unlisted)"
    }
}

/// Returns, for example, "1 room" or "2 rooms".
fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}
