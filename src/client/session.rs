//! The requests of one command. Nobody is there to try again, so a session does that by itself.

use std::io::BufReader;
use std::thread::sleep;

use serde_json::Value;

use super::environment::Identity;
use super::instance::Instance;
use super::retries::{Retries, last_nonce_in};
use super::{Event, Failure};
use crate::config::limits::CLIENT_RETRY_PAUSE_MIN;
use crate::mcp::tools::Tool;
use crate::mcp::{ApiCall, did_of};

/// Whether a write may be sent again after a try that may have been stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Safe,
    Unsafe,
}

pub struct Session {
    instance: Instance,
    identity: Identity,
    /// This tells the user why the command is pausing.
    notify: fn(&str),
}

impl Session {
    pub fn from_environment(notify: fn(&str)) -> anyhow::Result<Self> {
        Ok(Self {
            instance: Instance::from_environment()?,
            identity: Identity::from_environment()?,
            notify,
        })
    }

    /// Returns the DID of the session's key, if it has one.
    pub fn did(&self) -> Option<String> {
        self.identity.key.as_ref().map(did_of)
    }

    pub fn has(&self, extension: &str) -> Result<bool, Failure> {
        self.persist(Retries::bounded(), || self.instance.has(extension))
    }

    /// Fails if the instance would not understand the call.
    pub fn check(&self, call: &ApiCall) -> Result<(), Failure> {
        self.persist(Retries::bounded(), || self.instance.lacking(call).map(drop))
    }

    pub fn read(&self, call: &ApiCall) -> Result<String, Failure> {
        self.check(call)?;
        self.persist(Retries::bounded(), || self.instance.send(call))
    }

    /// Sends a long poll, and goes on through an outage of any length.
    pub fn wait(&self, call: &ApiCall) -> Result<String, Failure> {
        self.check(call)?;
        self.persist(Retries::endless(), || self.instance.send(call))
    }

    /// Makes the write that a tool stands for, and signs each try anew.
    pub fn write(&self, tool: &Tool, arguments: Value, repeat: Repeat) -> Result<String, Failure> {
        let arguments = rmcp::model::object(arguments);
        let request = |nonce| tool.request(arguments.clone(), &self.identity.caller(nonce));
        // This opens the connection too, so that little time passes between signing and sending.
        self.check(&request(0)?)?;

        let mut retries = Retries::bounded();
        let mut unsettled = None;
        loop {
            let failure = match self.instance.send(&request(retries.nonce())?) {
                Ok(text) => return Ok(text),
                Err(failure) => failure,
            };
            let may_go_on = repeat == Repeat::Safe || !failure.may_be_stored();
            if !may_go_on || !self.pause(&mut retries, &failure) {
                // A later refusal does not show that an earlier try was not stored.
                return Err(unsettled.unwrap_or(failure));
            }
            if failure.may_be_stored() {
                unsettled = Some(failure);
            }
        }
    }

    /// Passes each event to `handle`, until that fails or the instance refuses. `request` makes the
    /// call for a list of cursors, so a stream that ends is opened again from where it had got to.
    pub fn follow(
        &self,
        mut cursors: String,
        request: impl Fn(&str) -> ApiCall,
        mut handle: impl FnMut(&Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.check(&request(&cursors))?;
        loop {
            let call = request(&cursors);
            let stream = self.persist(Retries::endless(), || self.instance.open_stream(&call))?;
            let mut stream = BufReader::new(stream);
            while let Some(event) = Event::read(&mut stream) {
                handle(&event)?;
                if let Some(id) = event.id {
                    cursors = id;
                }
            }
            sleep(CLIENT_RETRY_PAUSE_MIN);
        }
    }

    fn persist<T>(
        &self,
        mut retries: Retries,
        request: impl Fn() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            match request() {
                Err(failure) if self.pause(&mut retries, &failure) => {}
                outcome => return outcome,
            }
        }
    }

    /// Sleeps until the next try is due, or returns false if there is to be none.
    fn pause(&self, retries: &mut Retries, failure: &Failure) -> bool {
        let Some(pause) = retries.pause_after(failure) else {
            return false;
        };
        let text = failure.to_string();
        // Losing a race for a nonce is routine, and over in moments.
        if last_nonce_in(&text).is_none() {
            let cause = text
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches('.');
            (self.notify)(&format!(
                "{cause}; trying again in {:.1}s",
                pause.as_secs_f64()
            ));
        }
        sleep(pause);
        true
    }
}
