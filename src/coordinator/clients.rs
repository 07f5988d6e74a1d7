//! Who a client is, what it has left to spend, and what it holds.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::bucket::{Bucket, Rate};
use super::pace::Pace;
use super::{Caps, Quota};
use crate::config::Settings;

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
        let minute = Duration::from_secs(60);
        let day = Duration::from_secs(86_400);
        Self {
            read: Rate::new(settings.rate_read, minute),
            write: Rate::new(settings.rate_write, minute),
            rooms: Rate::new(settings.rate_rooms_per_day, day),
        }
    }
}

#[derive(Debug)]
pub struct Client {
    pub reads: Bucket,
    pub writes: Bucket,
    pub rooms: Bucket,
    pub pace: Pace,
    pub(super) waiters: Quota,
    /// The client holds this much of the buffer budget.
    pub(super) buffer_bytes: AtomicUsize,
    connections: AtomicUsize,
    /// This counts every request, free and refused ones too. It is halved each minute, so that it
    /// shows who is busy now.
    pub(super) recent_requests: AtomicU64,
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
    Total,
}

/// The right to hold one long poll. It is given back when dropped, however the wait ends.
pub struct WaiterSlot<'a> {
    client: &'a Client,
    caps: &'a Caps,
}

impl Drop for WaiterSlot<'_> {
    fn drop(&mut self) {
        self.client.waiters.release(1);
        self.caps.waiters.release(1);
    }
}

impl Client {
    pub fn new(waiters_max: u64) -> Self {
        Self {
            reads: Bucket::default(),
            writes: Bucket::default(),
            rooms: Bucket::default(),
            pace: Pace::default(),
            waiters: Quota::new(waiters_max),
            buffer_bytes: AtomicUsize::new(0),
            connections: AtomicUsize::new(0),
            recent_requests: AtomicU64::new(0),
            seen_at_nanos: AtomicU64::new(0),
            forgotten: AtomicBool::new(false),
        }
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

    pub fn take_waiter_slot<'a>(&'a self, caps: &'a Caps) -> Result<WaiterSlot<'a>, WaiterCap> {
        if !self.waiters.reserve(1) {
            return Err(WaiterCap::PerClient);
        }
        if !caps.waiters.reserve(1) {
            self.waiters.release(1);
            return Err(WaiterCap::Total);
        }
        Ok(WaiterSlot { client: self, caps })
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
