//! Who a client is, what it has left to spend, and what it holds.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::bucket::{Rate, RateBucket};
use super::pace::UnpaidPace;
use super::{Caps, Grant, Quota};
use crate::config::Settings;
use crate::protocol::Name;

/// These bits of an IPv6 address name its /64, which one subscriber usually has whole.
const IPV6_PREFIX_MASK: u128 = u128::MAX << 64;

/// An IPv4 address or an IPv6 /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(IpAddr);

impl From<IpAddr> for ClientId {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & IPV6_PREFIX_MASK).into(),
            address => address,
        })
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0, if self.0.is_ipv6() { "/64" } else { "" })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub read: Rate,
    pub write: Rate,
    pub rooms: Rate,
}

impl Rates {
    pub fn new(settings: &Settings) -> Self {
        Self::of(
            settings.rate_read,
            settings.rate_write,
            settings.rate_rooms_per_day,
        )
    }

    pub(super) fn of(reads_a_minute: u64, writes_a_minute: u64, rooms_a_day: u64) -> Self {
        let minute = Duration::from_secs(60);
        let day = Duration::from_secs(86_400);
        Self {
            read: Rate::new(reads_a_minute, minute),
            write: Rate::new(writes_a_minute, minute),
            rooms: Rate::new(rooms_a_day, day),
        }
    }
}

/// Whoever has budgets of their own: an address, or one of the operator's tokens.
#[derive(Debug)]
pub struct Client {
    /// A token has a grant, and rates of its own.
    token: Option<Box<(Arc<Grant>, Rates)>>,
    pub reads: RateBucket,
    pub writes: RateBucket,
    pub rooms: RateBucket,
    pub pace: UnpaidPace,
    waiters: Quota,
    /// The client holds this much of the buffer budget.
    pub(super) buffer_bytes: AtomicUsize,
    connections: AtomicUsize,
    /// This counts every request, free and refused ones too. It is halved each minute, so that it
    /// shows who is busy now.
    recent_requests: AtomicU64,
    pub(super) seen_at_nanos: AtomicU64,
    pub(super) forgotten: AtomicBool,
}

/// Counts one open connection towards a client, until it is dropped.
pub struct ConnectionSlot(Arc<Client>);

impl ConnectionSlot {
    pub fn new(client: Arc<Client>) -> Self {
        client.connections.fetch_add(1, Relaxed);
        Self(client)
    }

    pub fn client(&self) -> &Client {
        &self.0
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaiterCap {
    PerClient,
    /// A token has this many slots.
    PerToken(u32),
    Total,
}

/// The right to hold one long poll. It is given back when dropped, however the wait ends.
pub struct WaiterSlot<'a> {
    client: &'a Client,
    caps: &'a Caps,
}

impl Drop for WaiterSlot<'_> {
    fn drop(&mut self) {
        self.client.release_waiter_slot(self.caps);
    }
}

impl Client {
    pub fn new(waiters_max: u64) -> Self {
        Self {
            token: None,
            reads: RateBucket::default(),
            writes: RateBucket::default(),
            rooms: RateBucket::default(),
            pace: UnpaidPace::default(),
            waiters: Quota::new(waiters_max),
            buffer_bytes: AtomicUsize::new(0),
            connections: AtomicUsize::new(0),
            recent_requests: AtomicU64::new(0),
            seen_at_nanos: AtomicU64::new(0),
            forgotten: AtomicBool::new(false),
        }
    }

    pub(super) fn of_token(grant: Arc<Grant>, rates: Rates, waiters_max: u64) -> Self {
        Self {
            token: Some(Box::new((grant, rates))),
            ..Self::new(waiters_max)
        }
    }

    /// What the client's token allows now, if it has one.
    pub fn grant(&self) -> Option<&Grant> {
        self.token.as_deref().map(|(grant, _)| grant.current())
    }

    pub fn token_name(&self) -> Option<&Name> {
        self.grant().map(|grant| &grant.name)
    }

    /// Returns the client's own rates, or else `usual`.
    pub fn rates<'a>(&'a self, usual: &'a Rates) -> &'a Rates {
        self.token.as_deref().map_or(usual, |(_, rates)| rates)
    }

    /// Whether the client's token has been removed or narrowed, or has expired.
    pub fn is_revoked(&self) -> bool {
        self.grant().is_some_and(|grant| grant.lapse().is_some())
    }

    pub fn recent_requests(&self) -> u64 {
        self.recent_requests.load(Relaxed)
    }

    /// Halves the count of recent requests. The coordinator calls this once a minute.
    pub fn age(&self) {
        // Subtracting keeps the requests that a core counts in the meantime.
        let half = self.recent_requests().div_ceil(2);
        self.recent_requests.fetch_sub(half, Relaxed);
    }

    pub fn waiters(&self) -> &Quota {
        &self.waiters
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Relaxed)
    }

    pub fn record_request(&self, now: Duration) {
        self.recent_requests.fetch_add(1, Relaxed);
        self.seen_at_nanos.store(now.as_nanos() as u64, Relaxed);
    }

    /// A core that holds a forgotten client asks the table again, so that all cores spend from the
    /// same buckets.
    pub fn is_forgotten(&self) -> bool {
        self.forgotten.load(Relaxed)
    }

    /// Returns whether this is still the table's record for some address.
    pub fn stands_for_an_address(&self) -> bool {
        self.token.is_none() && !self.is_forgotten()
    }

    pub fn take_waiter_slot<'a>(&'a self, caps: &'a Caps) -> Result<WaiterSlot<'a>, WaiterCap> {
        self.reserve_waiter_slot(caps)?;
        Ok(WaiterSlot { client: self, caps })
    }

    /// Takes a slot for a holder that outlives its request, and that must release the slot itself.
    pub fn reserve_waiter_slot(&self, caps: &Caps) -> Result<(), WaiterCap> {
        if !self.waiters.reserve(1) {
            return Err(match self.token {
                Some(_) => WaiterCap::PerToken(self.waiters.max.try_into().unwrap_or(u32::MAX)),
                None => WaiterCap::PerClient,
            });
        }
        if !caps.waiters.reserve(1) {
            self.waiters.release(1);
            return Err(WaiterCap::Total);
        }
        Ok(())
    }

    pub fn release_waiter_slot(&self, caps: &Caps) {
        self.waiters.release(1);
        caps.waiters.release(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(address: &str) -> ClientId {
        address.parse::<IpAddr>().unwrap().into()
    }

    #[test]
    fn a_client_is_an_address_or_a_prefix() {
        assert_eq!(id("::ffff:192.0.2.1"), id("192.0.2.1"));
        assert_eq!(id("2001:db8::1"), id("2001:db8::ffff:2"));
        assert_ne!(id("2001:db8::1"), id("2001:db8:0:1::1"));
    }
}
