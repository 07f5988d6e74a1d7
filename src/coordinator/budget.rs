//! The one memory budget for large request and reply buffers, and each client's share of it.
//!
//! A client may hold no more than remains free. So one client alone gets half of the budget, a
//! second gets half of the rest, and a newcomer always finds some.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Client;
use crate::config::limits::{
    BUFFER_BUDGET_BYTES, BUFFER_BUDGET_READS_BYTES, BUFFER_BUDGET_REQUESTS_BYTES,
    SMALL_REPLY_BYTES_MAX,
};
use crate::protocol::Refusal;

/// A handle to the count of reserved bytes, which all cores share.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<AtomicUsize>);

/// A part of the budget, which is given back when it is dropped. The default one holds nothing.
#[derive(Debug, Default)]
pub struct Reservation {
    budget: Option<Budget>,
    bytes: usize,
}

/// Reserved bytes that count against a client's share until this is dropped. Memory needs this
/// only if the client decides how long it is held.
#[derive(Debug)]
pub struct Share {
    client: Arc<Client>,
    bytes: usize,
}

impl Budget {
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Refusal> {
        self.take(bytes, BUFFER_BUDGET_READS_BYTES)
    }

    pub fn reserve_request(&self, bytes: usize) -> Result<Reservation, Refusal> {
        self.take(bytes, BUFFER_BUDGET_REQUESTS_BYTES)
    }

    pub fn reserve_reply(&self, bytes: usize) -> Result<Reservation, Refusal> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            Ok(Reservation::default())
        } else {
            self.reserve(bytes)
        }
    }

    /// Call this before the write is stored, while a refusal is still true.
    pub fn reserve_write_reply(&self, bytes: usize) -> Result<Reservation, Refusal> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            Ok(Reservation::default())
        } else {
            self.take(bytes, BUFFER_BUDGET_BYTES)
        }
    }

    /// Reserves memory for a reply that must be sent whatever the budget says, because a 503 would
    /// deny a stored write.
    pub fn overdraw(&self, bytes: usize) -> Reservation {
        self.take(bytes, usize::MAX).unwrap_or_default()
    }

    /// Counts the reserved `bytes` of a request against `client`, if its share has room for them.
    pub fn share_request(&self, client: &Arc<Client>, bytes: usize) -> Result<Share, Refusal> {
        self.share(client, bytes, BUFFER_BUDGET_REQUESTS_BYTES)
    }

    /// Counts the reserved `bytes` of a reply against `client`, if its share has room for them.
    pub fn share_reply(&self, client: &Arc<Client>, bytes: usize) -> Result<Share, Refusal> {
        self.share(client, bytes, BUFFER_BUDGET_READS_BYTES)
    }

    pub fn could_reserve(&self, bytes: usize) -> bool {
        self.used_bytes() + bytes <= BUFFER_BUDGET_READS_BYTES
    }

    pub fn used_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn take(&self, bytes: usize, limit: usize) -> Result<Reservation, Refusal> {
        let add_within_limit = |used: usize| {
            let total = used + bytes;
            if total <= limit { Some(total) } else { None }
        };
        if self
            .0
            .fetch_update(Relaxed, Relaxed, add_within_limit)
            .is_err()
        {
            return Err(Refusal::busy());
        }
        Ok(Reservation {
            budget: Some(self.clone()),
            bytes,
        })
    }

    fn share(&self, client: &Arc<Client>, bytes: usize, limit: usize) -> Result<Share, Refusal> {
        let share = Share::overdraw(client, bytes);
        let held = client.buffer_bytes.load(Relaxed);
        // A client's only buffer is never refused here, since the budget has already granted it.
        if held > bytes && held > limit.saturating_sub(self.used_bytes()) {
            return Err(Refusal::busy());
        }
        Ok(share)
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.0.fetch_sub(self.bytes, Relaxed);
        }
    }
}

impl Share {
    /// Counts `bytes` against `client` whether or not its share has room.
    pub fn overdraw(client: &Arc<Client>, bytes: usize) -> Self {
        client.buffer_bytes.fetch_add(bytes, Relaxed);
        Self {
            client: client.clone(),
            bytes,
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.client.buffer_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    /// Takes replies of 1 MiB for a new client until one is refused.
    fn take_all(budget: &Budget) -> Vec<(Reservation, Share)> {
        let client = Arc::new(Client::new(0));
        let take = || {
            let reservation = budget.reserve_reply(MIB).ok()?;
            Some((reservation, budget.share_reply(&client, MIB).ok()?))
        };
        std::iter::from_fn(take).collect()
    }

    #[test]
    fn each_greedy_client_leaves_half_of_what_it_found() {
        let budget = Budget::default();
        let held = [(); 4].map(|()| take_all(&budget));
        assert_eq!(held.each_ref().map(Vec::len), [24, 12, 6, 3]);
        drop(held);
        assert_eq!(budget.used_bytes(), 0);
    }
}
