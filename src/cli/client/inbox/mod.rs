//! `inbox`: what is new for one nick, printed, handed to a coding tool, or fed to a command.

mod exec;
mod hook;
mod mailbox;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::Args;

use self::mailbox::Mailbox;
use super::{NOTHING_THERE, output, parse_namespace, parse_note, parse_room};
use crate::client::{Failure, Session};
use crate::config::limits::{CLIENT_WAIT_SECONDS_MAX, WATCH_ROOMS_MAX};
use crate::protocol::coordination::Cursors;
use crate::protocol::request::{Keep, OperationRequest, Watch, WatchedNamespace, WatchedRoom};
use crate::protocol::{BANNER, Name, Namespace, NoteId};

#[derive(Args)]
pub struct Inbox {
    #[arg(value_name = "ROOM", required_unless_present = "kv", num_args = 1..=WATCH_ROOMS_MAX, value_parser = parse_room)]
    rooms: Vec<Name>,
    /// Also show the notes that have changed in this namespace
    #[arg(long, value_name = "NS", value_delimiter = ',', value_parser = parse_namespace)]
    kv: Vec<Namespace>,
    /// Every message by others, and not only those with @<nick> or @all
    #[arg(long)]
    all: bool,
    /// Wait this long if there is nothing new
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 0,
        conflicts_with = "exec"
    )]
    #[arg(value_parser = clap::value_parser!(u64).range(..=CLIENT_WAIT_SECONDS_MAX as u64))]
    wait: u64,
    /// The note that keeps the cursors [default: cursors/<nick>]
    #[arg(long, value_name = "NS/KEY", value_parser = parse_note)]
    keep: Option<NoteId>,
    /// Act as a coding tool's hook, for the event on standard input
    #[arg(long, conflicts_with = "exec")]
    hook: bool,
    /// With --exec, go on to the next message after this many failures [default: never]
    #[arg(long, value_name = "N", requires = "exec", value_parser = clap::value_parser!(u32).range(1..))]
    tries: Option<u32>,
    /// Follow, and run the rest of the line for each message, with its JSON on standard input
    #[arg(long, value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true)]
    exec: Vec<OsString>,
}

impl Inbox {
    pub fn run(self, session: &'static mut Session) -> anyhow::Result<ExitCode> {
        let wait = Duration::from_secs(self.wait);
        if self.hook {
            session.tries_once = true;
            return hook::run(self, session, wait);
        }
        session.adopt_token_name(!self.exec.is_empty())?;
        let mailbox = self.mailbox(session)?;
        if self.exec.is_empty() {
            print(&mailbox, wait)
        } else {
            exec::run(&mailbox, &self.exec, self.tries)
        }
    }

    fn mailbox(&self, session: &'static Session) -> anyhow::Result<Mailbox> {
        let nick = session.identity.nick;
        ensure!(
            !session.identity.is_anonymous || (self.all && self.keep.is_some()),
            "an inbox belongs to a nick, so set TECHNOCORE_NICK. Without one it needs --all and --keep"
        );
        let mut watch = Watch::with(&[]).map_err(Failure::from)?;
        for &room in without_repeats(&self.rooms) {
            watch.r.0.push(WatchedRoom { room, after: None });
        }
        for &ns in without_repeats(&self.kv) {
            watch.kv.0.push(WatchedNamespace { ns, after: None });
        }
        let own_note = NoteId {
            ns: Namespace::constant("cursors"),
            key: nick,
        };
        watch.keep = Keep(Some(self.keep.unwrap_or(own_note)));
        watch.search.addressee = (!self.all).then(|| nick.to_string().into());
        Ok(Mailbox {
            session,
            watch,
            outlasts_outages: !self.exec.is_empty(),
        })
    }
}

fn without_repeats<T: PartialEq>(items: &[T]) -> impl Iterator<Item = &T> {
    let firsts = items.iter().enumerate();
    firsts.filter_map(|(index, item)| (!items[..index].contains(item)).then_some(item))
}

/// The cursors are kept only once all before them has been printed.
fn print(mailbox: &Mailbox, wait: Duration) -> anyhow::Result<ExitCode> {
    let mut mail = mailbox.next(Cursors::default(), wait)?;
    let has_news = !mail.items.is_empty();
    if has_news {
        output::print_lines(&format!("{BANNER}\n"))?;
    }
    loop {
        for item in &mail.items {
            output::print_line(&item.line())?;
        }
        if !mail.has_more {
            break;
        }
        mail = mailbox.next(mail.end, Duration::ZERO)?;
    }
    mailbox.keep(&mail.end)?;
    Ok(if has_news {
        ExitCode::SUCCESS
    } else {
        NOTHING_THERE.into()
    })
}
