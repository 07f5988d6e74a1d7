//! One client's request in progress: who is asking, and how its handler reaches the shards.

use std::borrow::Cow;
use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::params::Params;
use super::route::Route;
use super::service::CoreState;
use super::table::Operation;
use super::view::WaitNote;
use super::{Backend, Visitor};
use crate::config::Settings;
use crate::coordinator::{Client, WaiterCap};
use crate::http::Request;
use crate::protocol::{Did, Name, Now, Refusal};
use crate::shard::{self, Outcome, Shared};

/// What every handler works with. Each handler is a method of this type, in the file of its route.
pub struct Exchange<'a, B> {
    pub(super) backend: &'a B,
    pub request: &'a Request<'a>,
    pub(super) visitor: &'a Visitor,
    /// The clock is read when the request arrives, and again after each wait.
    now: Cell<Now>,
}

/// How a long poll ended.
pub(super) enum Waited {
    Woken(Outcome),
    Quiet,
    CutShort,
    NotHeld(WaiterCap),
}

impl Waited {
    /// What the reply says of the wait, if it has no messages.
    pub fn note(&self) -> WaitNote {
        match self {
            Self::Woken(_) | Self::Quiet => WaitNote::Held,
            Self::CutShort => WaitNote::CutShort,
            Self::NotHeld(cap) => WaitNote::NotHeld(*cap),
        }
    }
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
        if request.proxied && exchange.settings().client_ip_header.is_none() {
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

    pub(super) fn call_owner(&self, name: &Name, request: shard::Request) -> B::Call {
        self.backend
            .call(self.shared().owner(name), request, self.now())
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

    /// Holds one waiter slot until any of `reads` has something. However this ends, the wait on
    /// every room ends with it.
    pub(super) async fn wait(
        &self,
        client: &Client,
        reads: &[shard::Read],
        duration: Duration,
    ) -> Waited {
        let _slot = match client.take_waiter_slot(&self.shared().caps) {
            Ok(slot) => slot,
            Err(cap) => return Waited::NotHeld(cap),
        };
        let mut calls: Vec<_> = reads
            .iter()
            .map(|read| self.call_owner(&read.room, shard::Request::Wait(*read)))
            .collect();
        let mut hold = pin!(self.backend.hold(duration));
        let waited = poll_fn(|context| {
            match calls
                .iter_mut()
                .map(|call| Pin::new(call).poll(context))
                .find(Poll::is_ready)
            {
                Some(ready) => ready.map(Waited::Woken),
                None => hold.as_mut().poll(context).map(|held| {
                    if held {
                        Waited::Quiet
                    } else {
                        Waited::CutShort
                    }
                }),
            }
        });
        let waited = waited.await;
        self.now.set(Now::read());
        waited
    }
}
