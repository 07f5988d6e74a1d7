//! `get`: one note.

use std::fmt;
use std::time::Instant;

use anyhow::Context;
use clap::Args;
use serde_json::Value;

use super::{output, parse_note};
use crate::client::{Failure, Session};
use crate::config::limits::{CLIENT_POLL_SECONDS, CLIENT_POLL_SPACING_MIN};
use crate::mcp::{ApiCall, Need};
use crate::protocol::{NoteId, Policy, Rev};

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
        let view = if self.wait {
            self.wait_for_change(session)?
        } else if self.json {
            parse_view(&session.read(&self.read_by_rev())?)?
        } else {
            return self.print_exact(session);
        };
        let value = view["value"].as_str().ok_or(NoNote(self.note))?;
        if self.json {
            output::print_json(&view)?;
        } else {
            output::print_value(value)?;
        }
        Ok(())
    }

    fn print_exact(&self, session: &Session) -> anyhow::Result<()> {
        let read = self.read().query("format", "raw").needing(Need::RAW_NOTE);
        match session.read(&read) {
            Ok(value) => Ok(output::print_value(&value)?),
            // Any other 404 says that the URL is wrong.
            Err(Failure::Refused { text, .. }) if text.starts_with("404 no note") => {
                Err(NoNote(self.note).into())
            }
            Err(failure) => Err(failure.into()),
        }
    }

    fn wait_for_change(&self, session: &Session) -> anyhow::Result<Value> {
        let poll = self.read_by_rev().held_for(CLIENT_POLL_SECONDS);
        loop {
            let started = Instant::now();
            let view = parse_view(&session.wait(&poll)?)?;
            if view["rev"] != self.known_rev() {
                return Ok(view);
            }
            std::thread::sleep(CLIENT_POLL_SPACING_MIN.saturating_sub(started.elapsed()));
        }
    }

    /// An absent note has rev 0.
    fn known_rev(&self) -> Rev {
        self.rev.unwrap_or(0)
    }

    fn read(&self) -> ApiCall {
        ApiCall::to(format!("/kv/{}", self.note))
            .needing_if(self.note.policy() == Policy::Key, Need::KEY_NOTES)
    }

    fn read_by_rev(&self) -> ApiCall {
        self.read()
            .query("rev", self.known_rev().to_string().as_str())
            .query("format", "json")
            .needing(Need::REV)
    }
}

fn parse_view(text: &str) -> anyhow::Result<Value> {
    let view = serde_json::from_str::<Value>(text).ok();
    let view = view.filter(|view| view["rev"].is_u64());
    view.context("the reply is not a note. Check TECHNOCORE_URL")
}
