//! One client's request in progress: who is asking, and how its handler reaches the shards.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::service::CoreState;
use super::{Backend, Visitor};
use crate::config::Settings;
use crate::coordinator::{Grant, Rates};
use crate::http::Request;
use crate::protocol::{Name, Now, Refusal, Scope, Style};
use crate::shard::{Call, Sender, Shared, Traced};

/// What every handler works with.
pub struct Exchange<'a, B> {
    pub(super) backend: &'a B,
    pub request: &'a Request<'a>,
    pub(super) visitor: &'a Visitor,
    /// The clock is read when the request arrives, and again after each wait.
    pub(super) now: Now,
    pub(super) style: Style,
    /// Whether the request has spent from a bucket.
    pub(super) has_paid: bool,
}

impl<'a, B: Backend> Exchange<'a, B> {
    pub(super) fn new(
        backend: &'a B,
        request: &'a Request<'a>,
        visitor: &'a Visitor,
        now: Now,
    ) -> Self {
        // The stdio client of MCP asks for this, as RFC 7240 lets it.
        let wants_tools =
            request.notable.prefer && request.header_lists("prefer", Style::PREFER_TOOLS);
        let style = if wants_tools {
            Style::Tools
        } else {
            Style::Urls
        };
        let exchange = Self {
            backend,
            request,
            visitor,
            now,
            style,
            has_paid: false,
        };
        if request.notable.proxy && exchange.settings().client_ip_header.is_none() {
            exchange.counters().proxied_ignored.fetch_add(1, Relaxed);
        }
        exchange
    }

    pub fn settings(&self) -> &'a Settings {
        &self.shared().settings
    }

    pub(super) fn shared(&self) -> &'a Shared {
        &self.backend.service().shared
    }

    pub(super) fn counters(&self) -> &'a CoreState {
        &self.backend.service().cores[self.backend.core()]
    }

    pub(super) fn rates(&self) -> &'a Rates {
        self.visitor.client.rates(&self.shared().rates)
    }

    pub(super) fn read_clock(&mut self) {
        self.now = Now::read();
    }

    /// A signature is costly to check, so it waits behind the cheaper requests that are ready.
    pub(super) async fn await_signature_turn(&mut self) {
        self.backend.let_cheap_requests_pass().await;
        self.read_clock();
    }

    pub(super) fn call_owner<C: Call>(&self, name: &Name, call: C) -> B::Reply<C::Reply> {
        self.backend.call(self.shared().owner(name), call, self.now)
    }

    /// Every call that stores a message or a note must pass here, so that its sender is recorded.
    pub(super) fn traced<C: Call>(&self, write: C) -> Traced<C> {
        let sender = Sender::new(self.visitor.address, self.visitor.client.token_name());
        Traced { write, sender }
    }

    pub(super) fn call_traced<C: Call>(&self, name: &Name, write: C) -> B::Reply<C::Reply> {
        self.call_owner(name, self.traced(write))
    }

    pub(super) fn is_banned(&self, did: Option<&str>) -> bool {
        let service = self.backend.service();
        self.visitor
            .is_banned(service, self.backend.core(), did, self.now.wall)
    }

    pub(super) fn check_not_revoked(&self) -> Result<(), Refusal> {
        match self.visitor.client.grant().and_then(Grant::lapse) {
            Some(lapse) => Err(lapse.into()),
            None => Ok(()),
        }
    }

    /// The scope to which a list of rooms must keep, unless the visitor may read them all.
    pub(super) fn listing_scope(&self) -> Option<&'a Arc<Scope>> {
        let scope = self.visitor.client.grant()?.scope.as_ref();
        scope.filter(|scope| !scope.reads_everything())
    }

    /// The nick of a message that names none. An open server keeps its tokens' names to itself.
    pub fn default_nick(&self) -> Option<Name> {
        let token = self.visitor.client.token_name().copied();
        token.filter(|_| self.settings().require_token)
    }

    pub(super) fn is_authoritative(&self) -> bool {
        self.backend.service().is_authoritative()
    }

    /// Returns whether this host now has every write that was answered before the call.
    pub(super) async fn catch_up(&mut self) -> bool {
        let is_current = self.backend.pass_barrier().await;
        self.read_clock();
        is_current
    }
}
