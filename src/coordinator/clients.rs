//! Who a client is, what it has left to spend, and the bounded table of all of them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ahash::AHashMap;

use super::bucket::{Bucket, Rate};
use super::{Caps, Quota};
use crate::config::Settings;
use crate::config::limits::QUIET_CLIENT_LIFETIME;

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
    waiters: Quota,
    /// This counts reads and writes, refused ones too. It is halved each minute, so that it shows
    /// who is busy now.
    recent_requests: AtomicU64,
    seen_at_nanos: AtomicU64,
    forgotten: AtomicBool,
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
            waiters: Quota::new(waiters_max),
            recent_requests: AtomicU64::new(0),
            seen_at_nanos: AtomicU64::new(0),
            forgotten: AtomicBool::new(false),
        }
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

    /// Returns whether forgetting this client would change nothing.
    fn is_like_new(&self, now: Duration) -> bool {
        self.waiters.used() == 0
            && self.reads.is_full(now)
            && self.writes.is_full(now)
            && self.rooms.is_full(now)
    }

    fn eviction_rank(&self, now: Duration) -> EvictionRank {
        EvictionRank {
            has_spent: !self.is_like_new(now),
            is_waiting: self.waiters.used() > 0,
            seen_at_nanos: self.seen_at_nanos.load(Relaxed),
        }
    }
}

/// A full table forgets the lowest ranks first. The fields are compared in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EvictionRank {
    has_spent: bool,
    is_waiting: bool,
    seen_at_nanos: u64,
}

pub struct ClientTable {
    clients: AHashMap<ClientId, Arc<Client>>,
    clients_max: usize,
    waiters_max: u64,
}

impl ClientTable {
    pub fn new(clients_max: usize, waiters_max: u64) -> Self {
        Self {
            clients: AHashMap::new(),
            clients_max,
            waiters_max,
        }
    }

    pub fn size(&self) -> usize {
        self.clients.len()
    }

    /// Finds or adds a client. A full table forgets other clients rather than refuse this one.
    pub fn admit(&mut self, id: ClientId, now: Duration) -> Arc<Client> {
        if self.clients.len() >= self.clients_max && !self.clients.contains_key(&id) {
            self.make_room(now);
        }
        let client = self
            .clients
            .entry(id)
            .or_insert_with(|| Arc::new(Client::new(self.waiters_max)));
        client.seen_at_nanos.store(now.as_nanos() as u64, Relaxed);
        client.clone()
    }

    /// Halves the counts of recent requests, and forgets the quiet clients whose buckets are full.
    /// The coordinator calls this once a minute.
    pub fn age(&mut self, now: Duration) {
        for client in self.clients.values() {
            // Subtracting keeps the requests that a core counts in the meantime.
            let half = client.recent_requests.load(Relaxed).div_ceil(2);
            client.recent_requests.fetch_sub(half, Relaxed);
        }
        let quiet_since = now.saturating_sub(QUIET_CLIENT_LIFETIME).as_nanos() as u64;
        self.forget(|client| {
            client.is_like_new(now) && client.seen_at_nanos.load(Relaxed) < quiet_since
        });
        self.clients.shrink_to_fit();
    }

    /// Returns the busiest clients first, each as its id, its recent requests and its held polls.
    pub fn busiest(&self, count: usize) -> Vec<(ClientId, u64, u64)> {
        let row = |(id, client): (&ClientId, &Arc<Client>)| {
            (
                *id,
                client.recent_requests.load(Relaxed),
                client.waiters.used(),
            )
        };
        let mut rows: Vec<_> = self.clients.iter().map(row).collect();
        rows.sort_unstable_by_key(|(_, requests, _)| std::cmp::Reverse(*requests));
        rows.truncate(count);
        rows
    }

    /// Forgets an eighth of the table at once, which keeps an admission cheap on average.
    fn make_room(&mut self, now: Duration) {
        let mut ranks: Vec<_> = self
            .clients
            .values()
            .map(|client| client.eviction_rank(now))
            .collect();
        let (_, last_to_go, _) = ranks.select_nth_unstable(self.clients_max / 8);
        self.forget(|client| client.eviction_rank(now) <= *last_to_go);
    }

    fn forget(&mut self, should_forget: impl Fn(&Client) -> bool) {
        for (_, client) in self.clients.extract_if(|_, client| should_forget(client)) {
            client.forgotten.store(true, Relaxed);
        }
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

    #[test]
    fn full_buckets_are_forgotten_first_and_then_the_least_recently_seen() {
        let mut table = ClientTable::new(3, 1);
        let rate = Rate::new(1, Duration::from_secs(60));
        let at = Duration::from_secs;
        let clients: Vec<_> = (1..=5)
            .map(|n| {
                let client = table.admit(id(&format!("192.0.2.{n}")), at(n));
                if n != 3 {
                    client.reads.spend(rate, at(n)).unwrap();
                }
                client
            })
            .collect();
        assert_eq!(
            clients.iter().map(|c| c.is_forgotten()).collect::<Vec<_>>(),
            [true, false, true, false, false]
        );
        assert_eq!(table.size(), 3);
    }
}
