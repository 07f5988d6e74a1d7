//! Finds out whose request has arrived, and makes it wait if that client has had its share of the
//! core.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::Connection;
use super::socket::Closed;
use crate::api::admission::{check_token, forwarded_address};
use crate::api::{Answer, Backend, Credential, Visitor};
use crate::config::limits::{UNPAID_HANDLER_TIME_MAX, UNPAID_KIB_TIME, UNPAID_REQUEST_TIME};
use crate::coordinator::{Client, Rate};
use crate::protocol::Now;
use crate::server::connections::Phase;

impl Connection {
    /// Makes `visitor` the sender of the request that is arriving. Most connections carry one
    /// client's requests, and need no lookup after the first.
    pub(super) async fn identify(&mut self) {
        let address = self.client_address();
        let (mut credential, mut token_client) = self.check_token();
        let is_refused = matches!(
            credential,
            Credential::WrongPrefix | Credential::WrongBearer | Credential::Lapsed(_)
        );
        if is_refused && !self.caller.service().is_authoritative() {
            (credential, token_client) = Box::pin(self.check_token_once_current()).await;
        }
        let last = self.visitor.as_ref().filter(|last| last.address == address);
        let last = last.map(|last| &last.client);
        match token_client {
            Some(client) if last.is_some_and(|last| Arc::ptr_eq(last, &client)) => {}
            Some(client) => self.set_visitor(address, client),
            None if last.is_some_and(|last| last.stands_for_an_address()) => {}
            None => Box::pin(self.look_up(address)).await,
        }
        let visitor = self.visitor.as_mut().expect("every arm leaves a visitor");
        visitor.credential = credential;
    }

    fn check_token(&self) -> (Credential, Option<Arc<Client>>) {
        if self.parser.may_carry_token(&self.input)
            && let Some(head) = self.parser.head(&self.input)
        {
            return check_token(&head, self.caller.service(), self.caller.core.index);
        }
        (Credential::Absent, None)
    }

    /// A standby may not have heard yet of a token that the primary has just given out, extended or
    /// resumed.
    async fn check_token_once_current(&mut self) -> (Credential, Option<Arc<Client>>) {
        self.socket.turn.end();
        if self.caller.pass_barrier().await {
            return self.check_token();
        }
        (Credential::Unconfirmed, None)
    }

    /// Behind a proxy, nothing tells who the client is until a request's head has arrived.
    pub(super) fn can_identify(&self) -> bool {
        self.settings().client_ip_header.is_none() || self.parser.head(&self.input).is_some()
    }

    fn client_address(&self) -> IpAddr {
        let Some(header) = &self.settings().client_ip_header else {
            return self.peer;
        };
        let head = self.parser.head(&self.input);
        let head = head.unwrap_or_else(|| self.parser.fragment(&self.input));
        let forwarded = forwarded_address(&head, header);
        forwarded.map_or(self.peer, |address| address.to_canonical())
    }

    async fn look_up(&mut self, address: IpAddr) {
        // Waiting for the coordinator is no part of the connection's turn.
        self.socket.turn.end();
        let client = self.caller.look_up(address.into()).await;
        self.set_visitor(address, client);
    }

    fn set_visitor(&mut self, address: IpAddr, client: Arc<Client>) {
        self.caller.act_for(&client);
        self.visitor = Some(Visitor::new(address, client));
    }

    pub(super) fn visitor(&self) -> &Visitor {
        let visitor = self.visitor.as_ref();
        visitor.expect("a request's sender is identified before the request is answered")
    }

    fn read_rate(&self) -> Rate {
        let usual = &self.caller.service().shared.rates;
        self.visitor().client.rates(usual).read
    }

    /// Counts a request towards its client. `handler_time` and `bytes` are what it cost, which
    /// matters if it spent no token.
    pub(super) fn count_request(&self, answer: &Answer, handler_time: Duration, bytes: usize) {
        let visitor = self.visitor();
        visitor.client.record_request(self.now);
        if answer.has_paid {
            return;
        }
        let kib = (bytes / 1024) as u32;
        let work =
            UNPAID_REQUEST_TIME + handler_time.min(UNPAID_HANDLER_TIME_MAX) + UNPAID_KIB_TIME * kib;
        let reads = self.read_rate();
        visitor.client.pace.charge(work, reads, self.now);
    }

    /// Waits while the client is too far ahead of its allowance. A stop ends the wait.
    pub(super) async fn keep_pace(&mut self) -> Result<(), Closed> {
        let reads = self.read_rate();
        let now = Now::steady();
        let Some(pause) = self.visitor().client.pace.pause(reads, now) else {
            return Ok(());
        };
        self.now = now;
        self.flush().await?;
        self.socket.turn.end();
        let connections = &self.caller.core.connections;
        let control = &self.caller.control;
        control.enter(Phase::Paused, now);
        let mut sleep = pin!(monoio::time::sleep(pause));
        poll_fn(|context| {
            if connections.is_stopping() || control.is_evicted() {
                return Poll::Ready(());
            }
            sleep.as_mut().poll(context)
        })
        .await;
        Ok(())
    }
}
