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

/// An IPv4 address or an IPv6 /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ClientId(IpAddr);

impl From<IpAddr> for ClientId {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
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
    /// Reads and writes asked for, refused ones too. Halved each minute, so that it shows who is busy now.
    recent_requests: AtomicU64,
    seen_at_nanos: AtomicU64,
    forgotten: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaiterCap {
    PerClient,
    Total,
}

/// Frees itself when dropped, however the wait ends.
pub struct WaiterSlot<'a>(&'a Client, &'a Caps);

impl Drop for WaiterSlot<'_> {
    fn drop(&mut self) {
        self.0.waiters.release(1);
        self.1.waiters.release(1);
    }
}

impl Client {
    pub fn new(waiters_max: u64) -> Self {
        let (reads, writes, rooms, recent_requests, seen_at_nanos, forgotten) = Default::default();
        Self {
            reads,
            writes,
            rooms,
            waiters: Quota::new(waiters_max),
            recent_requests,
            seen_at_nanos,
            forgotten,
        }
    }

    pub fn record_request(&self, now: Duration) {
        self.recent_requests.fetch_add(1, Relaxed);
        self.seen_at_nanos.store(now.as_nanos() as u64, Relaxed);
    }

    /// A core that holds a forgotten client asks the table again, so that all cores spend from the same buckets.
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
        Ok(WaiterSlot(self, caps))
    }

    /// Whether forgetting it would change nothing.
    fn is_like_new(&self, now: Duration) -> bool {
        self.waiters.used() == 0
            && [&self.reads, &self.writes, &self.rooms]
                .iter()
                .all(|bucket| bucket.is_full(now))
    }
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

    /// Never refuses.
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

    /// Called once a minute. Forgets the clients that have gone quiet and have full buckets.
    pub fn age(&mut self, now: Duration) {
        for client in self.clients.values() {
            client
                .recent_requests
                .fetch_sub(client.recent_requests.load(Relaxed).div_ceil(2), Relaxed);
        }
        let quiet_since = now.saturating_sub(Duration::from_secs(60)).as_nanos() as u64;
        self.forget(|client| {
            client.is_like_new(now) && client.seen_at_nanos.load(Relaxed) < quiet_since
        });
        self.clients.shrink_to_fit();
    }

    /// The busiest first, each with its recent requests and held polls.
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
        let rank = |client: &Client| {
            (
                !client.is_like_new(now),
                client.waiters.used() > 0,
                client.seen_at_nanos.load(Relaxed),
            )
        };
        let mut ranks: Vec<_> = self.clients.values().map(|client| rank(client)).collect();
        let last_to_go = *ranks.select_nth_unstable(self.clients_max / 8).1;
        self.forget(|client| rank(client) <= last_to_go);
    }

    fn forget(&mut self, goes: impl Fn(&Client) -> bool) {
        for (_, client) in self.clients.extract_if(|_, client| goes(client)) {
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
