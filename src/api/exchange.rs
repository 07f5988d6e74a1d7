//! One client's request in progress: who is asking, and how its handler reaches the shards.

use std::borrow::Cow;
use std::cell::Cell;

use std::sync::atomic::Ordering::Relaxed;

use super::params::Params;
use super::route::Route;
use super::service::CoreState;
use super::table::Operation;

use super::{Backend, Visitor};
use crate::config::Settings;

use crate::http::Request;
use crate::protocol::{Did, Name, Now, Refusal};
use crate::shard::{Call, Sender, Shared, Traced};

/// What every handler works with. Each handler is a method of this type, in the file of its route.
pub struct Exchange<'a, B> {
    pub(super) backend: &'a B,
    pub request: &'a Request<'a>,
    pub(super) visitor: &'a Visitor,
    /// The clock is read when the request arrives, and again after each wait.
    now: Cell<Now>,
}

impl<'a, B: Backend> Exchange<'a, B> {
    pub(super) fn new(
        backend: &'a B,
        request: &'a Request<'a>,
        visitor: &'a Visitor,
        now: Now,
    ) -> Self {
        let exchange = Self {
            backend,
            request,
            visitor,
            now: Cell::new(now),
        };
        if request.notable.proxy && exchange.settings().client_ip_header.is_none() {
            exchange.counters().proxied_ignored.fetch_add(1, Relaxed);
        }
        exchange
    }

    /// Starts another request of the same client.
    pub(super) fn with_request<'r>(&'r self, request: &'r Request<'r>) -> Exchange<'r, B> {
        Exchange {
            backend: self.backend,
            request,
            visitor: self.visitor,
            now: Cell::new(Now::read()),
        }
    }

    pub fn settings(&self) -> &'a Settings {
        &self.shared().settings
    }

    /// The scheme and host at which the client reached this server, if they are known.
    pub fn origin(&self) -> Option<Cow<'a, str>> {
        self.request.origin(self.settings())
    }

    pub(super) fn params(&self, operation: &Operation) -> Params<'a> {
        Params::parse(operation, self.request.query)
    }

    /// The operation that this request runs, for a handler that serves several.
    pub(super) fn operation(&self, route: &Route<'_>) -> &'static Operation {
        let operation = route.endpoint().operation(self.request.method);
        operation.expect("the method is checked before a handler runs")
    }

    pub(super) fn shared(&self) -> &'a Shared {
        &self.backend.service().shared
    }

    pub(super) fn counters(&self) -> &CoreState {
        &self.backend.service().cores[self.backend.core()]
    }

    pub(super) fn now(&self) -> Now {
        self.now.get()
    }

    pub(super) fn read_clock(&self) {
        self.now.set(Now::read());
    }

    pub(super) fn call_owner<C: Call>(&self, name: &Name, call: C) -> B::Reply<C::Reply> {
        self.backend
            .call(self.shared().owner(name), call, self.now())
    }

    /// Sends a call that stores a message or a note, so that the operator can find out who sent it.
    pub(super) fn call_traced<C: Call>(&self, name: &Name, write: C) -> B::Reply<C::Reply> {
        let sender = Sender::new(self.visitor.address, self.visitor.client.token_name());
        self.call_owner(name, Traced { write, sender })
    }

    pub(super) fn check_ban(&self, did: Option<&Did>) -> Result<(), Refusal> {
        let service = self.backend.service();
        let banned = self
            .visitor
            .is_banned(service, self.backend.core(), did, self.now().wall);
        if banned {
            Err(Refusal::banned())
        } else {
            Ok(())
        }
    }
}
