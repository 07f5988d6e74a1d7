//! The bounded table of the clients that are known by their address.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashMap;

use super::{Client, ClientId};
use crate::config::limits::QUIET_CLIENT_LIFETIME;

impl Client {
    /// Returns whether forgetting this client would change nothing.
    fn is_like_new(&self, now: Duration) -> bool {
        self.waiters().used() == 0
            && self.connections() == 0
            && self.reads.is_full(now)
            && self.writes.is_full(now)
            && self.rooms.is_full(now)
    }

    fn eviction_rank(&self, now: Duration) -> EvictionRank {
        EvictionRank {
            has_spent: !self.is_like_new(now),
            is_waiting: self.waiters().used() > 0,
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

    /// Counts the clients that have read or written. A health check or a scrape makes no user.
    pub fn size(&self) -> usize {
        let is_user =
            |client: &&Arc<Client>| !client.reads.is_unused() || !client.writes.is_unused();
        self.clients.values().filter(is_user).count()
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
            client.age();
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
            (*id, client.recent_requests(), client.waiters().used())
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
    use std::net::IpAddr;

    use super::*;
    use crate::coordinator::Rate;

    fn id(address: &str) -> ClientId {
        address.parse::<IpAddr>().unwrap().into()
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
        assert_eq!(table.clients.len(), 3);
    }
}
