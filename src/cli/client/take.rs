//! `take`: the next task of a board, printed or carried out.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Args;

use super::child::{code_of_signal, command_of};
use super::lease::{Lease, is_conflict};
use super::{NOTHING_THERE, output, parse_namespace};
use crate::client::{Failure, Repeat, Session, with_random_suffix};
use crate::config::limits::{
    CLIENT_BOARD_POLL_SECONDS, CLIENT_POLL_SECONDS, CLIENT_POLL_SPACING_MIN,
};
use crate::protocol::coordination::{TaskState, hold_key};
use crate::protocol::reply::{Assignment, NoteState, TextView};
use crate::protocol::request::{self, OperationRequest, SetNote, StrictNumber, Text, Wait};
use crate::protocol::{BANNER, Name, Namespace, NoteId, Style};

#[derive(Args)]
pub struct Take {
    #[arg(value_name = "NS", value_parser = parse_namespace)]
    ns: Namespace,
    /// Wait for a task, or until the last held or blocked one is done
    #[arg(long)]
    wait: bool,
    /// Like --wait, but exit 4 at once on a board with no task left
    #[arg(long, conflicts_with = "wait")]
    drain: bool,
    /// Only tasks whose keys start with this
    #[arg(long)]
    prefix: Option<String>,
    /// How long the hold lasts without a renewal [default: 300]
    #[arg(long, value_name = "SECONDS")]
    ttl: Option<u64>,
    /// Print the task as one line of JSON
    #[arg(long, conflicts_with = "command")]
    json: bool,
    /// A program to run, with the task's text on its standard input
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Take {
    pub fn run(self, session: &'static Session) -> anyhow::Result<ExitCode> {
        // A nick gets the task that it holds again, so two commands under one would do the same task.
        let holder = match self.command[..] {
            [] => session.identity.nick,
            _ => with_random_suffix(&session.identity.nick),
        };
        let (assignment, asked_at) = self.ask(session, &holder)?;
        let Some(task) = &assignment.task else {
            let words = output::line_of(|out| assignment.write_text(Style::Urls, out));
            output::notify(&words.replace("# ", ""));
            return Ok(NOTHING_THERE.into());
        };
        let key = hold_key(&task.key).ok_or(Failure::Foreign)?;
        let hold = Lease {
            session,
            note: NoteId { ns: task.ns, key },
            holder,
            ttl: Duration::from_secs(task.expires_in_seconds.ok_or(Failure::Foreign)?),
        };
        if !self.command.is_empty() {
            return self.carry_out(task, hold, asked_at);
        }
        if self.json {
            output::print_json(task)?;
        } else {
            print_task(task, &hold)?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns the last reply, and when its request was sent. A take is safe to repeat.
    fn ask(
        &self,
        session: &Session,
        holder: &Name,
    ) -> Result<(Assignment<'static>, Instant), Failure> {
        let mut take = request::Take::with(&[("ns", self.ns.as_str()), ("nick", holder.as_str())])?;
        take.ttl = self.ttl.map(StrictNumber::from);
        take.prefix = self.prefix.as_deref().map(Text::from);
        let mut asked_at = Instant::now();
        let mut assignment = session.write(take.clone(), None, Repeat::Safe)?.content;
        if !self.wait && !self.drain {
            return Ok((assignment, asked_at));
        }

        let mut has_begun = self.drain;
        loop {
            let has_tasks = assignment.held + assignment.blocked > 0;
            if assignment.task.is_some() || (has_begun && !has_tasks) {
                return Ok((assignment, asked_at));
            }
            has_begun |= has_tasks;
            // The board may be finished before the next request arrives, which would then wait in full.
            take.wait = Wait(Some(match has_begun {
                true => CLIENT_BOARD_POLL_SECONDS,
                false => CLIENT_POLL_SECONDS,
            }));
            asked_at = Instant::now();
            let reply = session.wait(take.clone())?;
            if reply.wait_held.is_some() {
                std::thread::sleep(CLIENT_POLL_SPACING_MIN.saturating_sub(asked_at.elapsed()));
            }
            assignment = reply.content;
        }
    }

    fn carry_out(
        &self,
        task: &NoteState<'_>,
        hold: Lease,
        asked_at: Instant,
    ) -> anyhow::Result<ExitCode> {
        let name = format!("{}/{}", task.ns, task.key);
        let text = task.value.as_deref().ok_or(Failure::Foreign)?;
        let mut command = command_of(&self.command);
        command.env("TECHNOCORE_TASK", &name);
        let ending = hold.run(asked_at, command, Some(text.into()))?;

        // A command that is asked to end may exit 0 with its work half done.
        if let Some(signal) = ending.interruption {
            hold.release();
            return Ok(code_of_signal(signal).into());
        }
        if !ending.status.success() {
            hold.release();
            bail!(
                "{name} is not done, since its command ended with {}",
                ending.status
            );
        }
        let outcome = mark_done(hold.session, task, text);
        hold.release();
        outcome
            .with_context(|| format!("the command succeeded, but {name} is not marked as done"))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Changes only the first word, so that the board still says what was done.
fn mark_done(session: &Session, task: &NoteState<'_>, text: &str) -> Result<(), Failure> {
    let value = TaskState::finished(text).ok_or(Failure::Foreign)?;
    let mut set = SetNote::with(&[
        ("ns", task.ns.as_str()),
        ("key", task.key.as_str()),
        ("value", &value),
    ])?;
    set.lines = true;
    set.conditions.if_rev = Some(task.rev.into());
    match session.write(set, None, Repeat::Safe) {
        Ok(_) => Ok(()),
        // The command may have written a result of its own, or an earlier try may have been stored.
        Err(failure)
            if (is_conflict(&failure) || failure.may_be_stored()) && is_done(session, task) =>
        {
            Ok(())
        }
        Err(failure) => Err(failure),
    }
}

fn is_done(session: &Session, task: &NoteState<'_>) -> bool {
    let read = request::ReadNote::with(&[
        ("ns", task.ns.as_str()),
        ("key", task.key.as_str()),
        ("rev", "0"),
    ]);
    let note = read
        .map_err(Failure::from)
        .and_then(|read| session.read(read));
    let value = note.ok().and_then(|note| note.content.value);
    value.is_some_and(|value| TaskState::of(&value) == Some(TaskState::Done))
}

/// The server's text, with commands in place of its URLs.
fn print_task(task: &NoteState<'_>, hold: &Lease) -> std::io::Result<()> {
    let NoteState { ns, key, rev, .. } = task;
    let Lease { note, holder, .. } = hold;
    let ttl = hold.ttl.as_secs();
    let lines = task.value.iter().flat_map(|text| text.lines());
    let lines: String = lines.map(|line| format!("| {line}\n")).collect();
    output::print_lines(&format!(
        "# task {ns}/{key}  rev {rev}  expires in {ttl}s\n{BANNER}\n\n{lines}\n\
         done: technocore-chat set {ns}/{key} done --if-rev {rev}\n\
         renew: technocore-chat set {note} {holder} --if {holder} --ttl {ttl}\n\
         release: technocore-chat delete {note} --if {holder}"
    ))
}
