//! The requests of one command. Nobody is there to try again, so a session does that by itself.

use std::io::BufReader;
use std::thread::sleep;

use super::retries::Retries;
use super::{Event, Failure, Identity, Instance};
use crate::config::limits::CLIENT_RETRY_PAUSE_MIN;
use crate::protocol::Style;
use crate::protocol::request::{OperationRequest, Request, Signer, Watch, WatchList};

/// Whether a write may be sent again after a try that may have been stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    Safe,
    Unsafe,
}

pub struct Session {
    instance: Instance,
    pub identity: Identity,
    /// A caller that must be quick sets this, and gets each failure at once.
    pub tries_once: bool,
    /// This tells the user why the command is pausing.
    notify: fn(&str),
}

impl Session {
    pub fn from_environment(notify: fn(&str)) -> anyhow::Result<Self> {
        Ok(Self {
            instance: Instance::from_environment()?,
            identity: Identity::from_environment()?,
            tries_once: false,
            notify,
        })
    }

    /// Takes the token's name in place of a nick that was made up, if the instance goes by that.
    pub fn adopt_token_name(&mut self, outlasts_outages: bool) -> Result<(), Failure> {
        if !self.identity.is_anonymous {
            return Ok(());
        }
        let retries = if outlasts_outages {
            Retries::endless()
        } else {
            Retries::bounded()
        };
        if let Some(nick) = self.persist(retries, || self.instance.token_nick())? {
            self.identity.nick = nick;
            self.identity.is_anonymous = false;
        }
        Ok(())
    }

    pub fn has(&self, extension: &str) -> Result<bool, Failure> {
        let extensions = self.persist(Retries::bounded(), || self.instance.extensions())?;
        Ok(extensions.contains(extension))
    }

    /// Fails if the instance would not understand the request.
    pub fn check(&self, request: &Request<'_>) -> Result<(), Failure> {
        self.persist(Retries::bounded(), || self.instance.check(request))
    }

    pub fn read<'a, C: OperationRequest<'a>>(&self, call: C) -> Result<C::Reply, Failure> {
        let request = call.into();
        self.persist(Retries::bounded(), || self.instance.json(&request))
    }

    /// Returns the reply in the form that the request names, and not parsed.
    pub fn read_text<'a>(&self, call: impl OperationRequest<'a>) -> Result<String, Failure> {
        let request = call.into();
        self.persist(Retries::bounded(), || {
            self.instance.text(&request, Style::Urls)
        })
    }

    /// Sends a long poll, and goes on through an outage of any length.
    pub fn wait<'a, C: OperationRequest<'a>>(&self, call: C) -> Result<C::Reply, Failure> {
        let request = call.into();
        self.check(&request)?;
        self.persist(Retries::endless(), || self.instance.json(&request))
    }

    /// With a `key`, each try is signed anew.
    pub fn write<'a, C: OperationRequest<'a>>(
        &self,
        call: C,
        key: Option<&Signer>,
        repeat: Repeat,
    ) -> Result<C::Reply, Failure> {
        let mut request = call.into();
        self.check(&request)?;

        let mut retries = Retries::bounded();
        let mut unsettled = None;
        loop {
            if let Some(key) = key {
                let nonce = retries.nonce().to_string();
                request.sign(&nonce, |covered| Ok(key.sign(&nonce, &covered)))?;
            }
            let failure = match self.instance.json(&request) {
                Ok(reply) => return Ok(reply),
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

    /// Passes each event to `handle`, until that fails or the instance refuses. A stream that ends
    /// is opened again from where it had got to.
    pub fn follow(
        &self,
        mut watch: Watch<'_>,
        mut handle: impl FnMut(&Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.check(&watch.clone().into())?;
        loop {
            let request = watch.clone().into();
            let stream =
                self.persist(Retries::endless(), || self.instance.open_stream(&request))?;
            let mut stream = BufReader::new(stream);
            while let Some(event) = Event::read(&mut stream) {
                handle(&event)?;
                if let Some(id) = event.id {
                    watch.r = WatchList::parse(&id).ok_or(Failure::Foreign)?;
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
        let Some(pause) = retries.pause_after(failure).filter(|_| !self.tries_once) else {
            return false;
        };
        // Losing a race for a nonce is routine, and over in moments.
        if failure.last_nonce().is_none() {
            let text = failure.to_string();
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
