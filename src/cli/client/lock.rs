//! `lock`: runs a command while nobody else holds a note.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::child::command_of;
use super::get::wait_for_change;
use super::lease::{Lease, is_conflict};
use super::{output, parse_note};
use crate::client::{Failure, Repeat, Session, with_random_suffix};
use crate::config::limits::CLIENT_LOCK_SECONDS_DEFAULT;
use crate::protocol::NoteId;
use crate::protocol::request::{OperationRequest, ReadNote};

#[derive(Args)]
pub struct Lock {
    #[arg(value_name = "NS/KEY", value_parser = parse_note)]
    note: NoteId,
    /// How long the lease outlasts this process, or an outage of the server
    #[arg(long, value_name = "SECONDS", default_value_t = CLIENT_LOCK_SECONDS_DEFAULT)]
    ttl: u64,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub fn run(self, session: &'static Session) -> anyhow::Result<ExitCode> {
        let lease = Lease {
            session,
            note: self.note,
            holder: with_random_suffix(&session.identity.nick),
            ttl: Duration::from_secs(self.ttl),
        };
        let asked_at = acquire(&lease)?;
        let ending = lease.run(asked_at, command_of(&self.command), None)?;
        lease.release();
        Ok(ending.code().into())
    }
}

/// Returns when the write that took the lease was sent.
fn acquire(lease: &Lease) -> Result<Instant, Failure> {
    let mut claim = lease.write()?;
    claim.conditions.if_absent = true;
    loop {
        let sent_at = Instant::now();
        let failure = match lease.session.write(claim.clone(), None, Repeat::Safe) {
            Ok(_) => return Ok(sent_at),
            Err(failure) => failure,
        };
        if !is_conflict(&failure) && !failure.may_be_stored() {
            return Err(failure);
        }
        // A try whose reply was lost may have won, and only the note can tell.
        if wait_for_turn(lease)? {
            return Ok(sent_at);
        }
    }
}

/// Waits until there is no note, and returns false. Returns true if the lease is ours already.
fn wait_for_turn(lease: &Lease) -> Result<bool, Failure> {
    let NoteId { ns, key } = &lease.note;
    let read = ReadNote::with(&[("ns", ns.as_str()), ("key", key.as_str()), ("rev", "0")])?;
    let mut note = lease.session.wait(read.clone())?.content;
    let mut announced = None;
    while let Some(holder) = note.value {
        if holder == lease.holder.as_str() {
            return Ok(true);
        }
        if announced.as_ref() != Some(&holder) {
            let remark = match note.expires_in_seconds {
                Some(_) => "",
                None => " and does not expire",
            };
            output::notify(&format!(
                "waiting for {}, which holds \"{holder:.64}\"{remark}",
                lease.note
            ));
            announced = Some(holder);
        }
        note = wait_for_change(lease.session, read.clone(), note.rev)?;
    }
    Ok(false)
}
