//! A lease that is renewed for as long as a command runs.
//!
//! A lease is counted in quarters, from the moment at which its last write was sent. After one
//! quarter it is renewed. If no renewal has been answered when a grace of up to one quarter is
//! left, the command is stopped, so that it has ended before anyone else can have the lease.

use std::fmt;
use std::process::Command;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::child::{Ending, Stop, Supervisor};
use super::output;
use crate::client::{Failure, Repeat, Session};
use crate::config::limits::{CLIENT_RETRY_PAUSE_MIN, CLIENT_STOP_GRACE_MAX};
use crate::protocol::refusal::Kind;
use crate::protocol::request::{DeleteNote, OperationRequest, SetNote};
use crate::protocol::{Name, NoteId, Refusal};

#[derive(Clone, Copy)]
pub struct Lease {
    pub session: &'static Session,
    pub note: NoteId,
    /// The note's value. No other process has the same, even with the same nick.
    pub holder: Name,
    pub ttl: Duration,
}

#[derive(Debug)]
pub struct LeaseLost(NoteId, &'static str);

impl fmt::Display for LeaseLost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the lease {} {}", self.0, self.1)
    }
}

impl std::error::Error for LeaseLost {}

impl Lease {
    /// The write that takes or renews the lease, before it is given its condition.
    pub fn write(&self) -> Result<SetNote<'_>, Refusal> {
        let mut set = SetNote::with(&[
            ("ns", self.note.ns.as_str()),
            ("key", self.note.key.as_str()),
            ("value", self.holder.as_str()),
        ])?;
        set.ttl = Some(self.ttl.as_secs().into());
        Ok(set)
    }

    /// Runs the command under the lease, whose request was sent at `asked_at`. If this fails, no
    /// command is running, and the lease is released or will soon run out.
    pub fn run(
        self,
        mut asked_at: Instant,
        command: Command,
        input: Option<Vec<u8>>,
    ) -> anyhow::Result<Ending> {
        // After a long wait, nothing tells how much of the lease is left.
        if asked_at.elapsed() > self.quarter() {
            asked_at = self.renew().map_err(|failure| self.loss(failure))?;
        }
        let (sender, renewals) = mpsc::channel();
        thread::spawn(move || self.keep_renewing(asked_at, sender));

        let grace = self.quarter().min(CLIENT_STOP_GRACE_MAX);
        let mut renewed_at = asked_at;
        let check = move || {
            for renewal in renewals.try_iter() {
                renewed_at = renewal.map_err(|cause| Stop { cause, grace })?;
            }
            let left = self.ttl.saturating_sub(renewed_at.elapsed());
            if left > grace {
                return Ok(());
            }
            let cause = LeaseLost(self.note, "could not be renewed in time").into();
            Err(Stop { cause, grace: left })
        };
        let ending = Supervisor::new()?.run(command, input, check);
        if ending.as_ref().is_err_and(|error| !error.is::<LeaseLost>()) {
            self.release();
        }
        ending
    }

    /// A failure only makes the next holder wait, so it changes no exit status.
    pub fn release(&self) {
        match self.delete() {
            Ok(()) => {}
            // It is no longer ours, perhaps through an earlier try of this very deletion.
            Err(failure) if is_conflict(&failure) => {}
            Err(failure) => output::notify(&format!(
                "the lease {} is not released, and ends within {}s: {failure}",
                self.note,
                self.ttl.as_secs()
            )),
        }
    }

    fn delete(&self) -> Result<(), Failure> {
        let deletion = DeleteNote::with(&[
            ("ns", self.note.ns.as_str()),
            ("key", self.note.key.as_str()),
            ("if", self.holder.as_str()),
        ])?;
        self.session.write(deletion, None, Repeat::Safe).map(drop)
    }

    fn quarter(&self) -> Duration {
        self.ttl / 4
    }

    /// Returns when the renewal was sent. Its condition keeps it from undoing a release.
    fn renew(&self) -> Result<Instant, Failure> {
        let sent_at = Instant::now();
        let mut renewal = self.write()?;
        renewal.conditions.holds = Some(self.holder.as_str().into());
        self.session.write(renewal, None, Repeat::Safe)?;
        Ok(sent_at)
    }

    /// This has a thread of its own, since a request can hang for longer than the lease lasts.
    fn keep_renewing(&self, mut renewed_at: Instant, renewals: Sender<anyhow::Result<Instant>>) {
        loop {
            sleep(self.quarter().saturating_sub(renewed_at.elapsed()));
            match self.renew() {
                Ok(sent_at) => renewed_at = sent_at,
                Err(failure) if failure.is_outage() => sleep(CLIENT_RETRY_PAUSE_MIN),
                Err(failure) => return drop(renewals.send(Err(self.loss(failure)))),
            }
            if renewals.send(Ok(renewed_at)).is_err() {
                return;
            }
        }
    }

    fn loss(&self, failure: Failure) -> anyhow::Error {
        if is_conflict(&failure) {
            return LeaseLost(self.note, "has run out, or was taken away").into();
        }
        anyhow::Error::from(failure).context(LeaseLost(self.note, "could not be renewed"))
    }
}

pub fn is_conflict(failure: &Failure) -> bool {
    failure
        .problem()
        .is_some_and(|problem| problem.is(Kind::Conflict))
}
