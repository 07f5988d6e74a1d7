//! The operator's commands. They come over a Unix socket in the data directory, and each runs on a
//! thread of its own, from which it makes calls on the cores and waits for them.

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
mod socket;
mod standing;
mod terminal;
mod tokens;
mod top;

use std::sync::{Mutex, RwLock};

pub use command::{BackupRequest, Command, Reply};
pub use conditions::Conditions;
pub use find::Find;
pub use keeping::Mark;
pub use socket::at_socket;
pub(super) use socket::start;

use self::socket::Output;
use super::hub::Hub;
use crate::protocol::Name;
use crate::shard::SetRule;
use crate::storage::journal::RuleKind;

pub(super) struct Admin {
    hub: &'static Hub,
    /// Backups share this lock. A scrub takes it whole, since it deletes files that they copy.
    files: RwLock<()>,
    /// This is held from the check of a token's name until the change is made.
    token_changes: Mutex<()>,
}

impl Admin {
    /// Returns the last line to print. A listing prints through `output`, and returns none.
    fn perform(&self, command: Command, output: Output<'_>) -> anyhow::Result<String> {
        self.check_standing(&command)?;
        match command {
            Command::Redact { room, seq } => self.redact(room, seq),
            Command::Purge { room } => self.purge(room),
            Command::DeleteNote(id) => self.delete_note(id),
            Command::Top { count, json } => output.list(json, self.busiest_clients(count)),
            Command::Ban { target, duration } => self.ban(target, duration),
            Command::AddToken { name, budgets } => self.add_token(name, budgets),
            Command::RemoveToken { name } => self.remove_token(name),
            Command::Tokens { json } => output.list(json, self.tokens()),
            Command::Mark {
                mark,
                target,
                force,
            } => self.mark(mark, target, force),
            Command::Unmark { mark, target } => self.unmark(mark, target),
            Command::Pins { json } => output.list(json, self.pins()),
            Command::Freezes { json } => output.list(json, self.freezes()),
            Command::Find(find) => self.find(&find, output),
            Command::Rooms { json } => self.list_rooms(json, output),
            Command::Namespaces { json } => self.list_namespaces(json, output),
            Command::PurgeNamespace { ns } => self.purge_namespace(ns, output),
            Command::Unban { target } => self.unban(&target),
            Command::Bans { json } => output.list(json, self.bans_in_force()),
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
