//! `get`: one note.

use std::fmt;
use std::time::Instant;

use clap::Args;

use super::{output, parse_note};
use crate::client::{Failure, Session};
use crate::config::limits::{CLIENT_POLL_SECONDS, CLIENT_POLL_SPACING_MIN};
use crate::protocol::refusal::Kind;
use crate::protocol::reply::NoteState;
use crate::protocol::request::{Form, OperationRequest, ReadNote, Wait};
use crate::protocol::{NoteId, Rev};

#[derive(Args)]
pub struct Get {
    #[arg(value_name = "NS/KEY", value_parser = parse_note)]
    note: NoteId,
    /// Wait until the note exists
    #[arg(long)]
    wait: bool,
    /// Wait until the note's rev is not this one: for a write, a deletion or an expiry
    #[arg(long, value_name = "N", requires = "wait")]
    rev: Option<Rev>,
    /// Print the value with its rev, age and expiry, as one line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug)]
pub struct NoNote(NoteId);

impl fmt::Display for NoNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no note {}", self.0)
    }
}

impl std::error::Error for NoNote {}

impl Get {
    pub fn run(self, session: &Session) -> anyhow::Result<()> {
        let mut read = ReadNote::with(&[
            ("ns", self.note.ns.as_str()),
            ("key", self.note.key.as_str()),
        ])
        .map_err(Failure::from)?;
        if !self.wait && !self.json {
            read.format = Form::Raw;
            return match session.read_text(read) {
                Ok(value) => Ok(output::print_value(&value)?),
                // Any other 404 says that the URL is wrong.
                Err(Failure::Refused(problem)) if problem.is(Kind::NoNote) => {
                    Err(NoNote(self.note).into())
                }
                Err(failure) => Err(failure.into()),
            };
        }
        // An absent note has rev 0.
        let known_rev = self.rev.unwrap_or(0);
        read.rev = Some(known_rev.into());
        let note = if self.wait {
            wait_for_change(session, read, known_rev)?
        } else {
            session.read(read)?.content
        };
        let value = note.value.as_deref().ok_or(NoNote(self.note))?;
        if self.json {
            output::print_json(&note)?;
        } else {
            output::print_value(value)?;
        }
        Ok(())
    }
}

/// Returns the note once its rev is not `known_rev`.
pub(super) fn wait_for_change(
    session: &Session,
    mut read: ReadNote<'_>,
    known_rev: Rev,
) -> Result<NoteState<'static>, Failure> {
    read.rev = Some(known_rev.into());
    read.wait = Wait(Some(CLIENT_POLL_SECONDS));
    loop {
        let started = Instant::now();
        let note = session.wait(read.clone())?.content;
        if note.rev != known_rev {
            return Ok(note);
        }
        std::thread::sleep(CLIENT_POLL_SPACING_MIN.saturating_sub(started.elapsed()));
    }
}
