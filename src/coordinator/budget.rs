//! The one memory budget for large request and reply buffers, and each client's share of it.
//!
//! A client may hold no more than remains free. So one client alone gets half of the budget, a
//! second gets half of the rest, and a newcomer always finds some.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Client;
use crate::config::limits::{
    BUFFER_BUDGET_BYTES, BUFFER_BUDGET_READS_BYTES, BUFFER_BUDGET_REQUESTS_BYTES, PAGE_ACCOUNTS,
    SMALL_REPLY_BYTES_MAX,
};
use crate::protocol::Refusal;

/// A handle to the counts of reserved bytes, which all cores share.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<Counts>);

#[derive(Debug)]
struct Counts {
    total: AtomicUsize,
    /// This is the part of the total that requests hold.
    requests: AtomicUsize,
    /// These are the parts that pages hold on their way from a shard to a connection. A shard knows
    /// a client only by a number, so clients are spread over these accounts by that number.
    pages: Vec<AtomicUsize>,
}

/// Which of the counts holds a reservation, besides the total.
#[derive(Clone, Copy, Debug, Default)]
enum Account {
    #[default]
    TotalOnly,
    Requests,
    Pages(u16),
}

/// A part of the budget, which is given back when it is dropped. The default one holds nothing.
#[derive(Debug, Default)]
pub struct Reservation {
    budget: Option<Budget>,
    account: Account,
    bytes: u32,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            total: AtomicUsize::new(0),
            requests: AtomicUsize::new(0),
            pages: (0..PAGE_ACCOUNTS).map(|_| AtomicUsize::new(0)).collect(),
        }
    }
}

impl Counts {
    fn of(&self, account: Account) -> Option<&AtomicUsize> {
        match account {
            Account::TotalOnly => None,
            Account::Requests => Some(&self.requests),
            Account::Pages(index) => Some(&self.pages[usize::from(index)]),
        }
    }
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
        let mut reservation = self.reserve(bytes)?;
        if reservation.count_in(Account::Requests) > BUFFER_BUDGET_REQUESTS_BYTES {
            return Err(Refusal::busy());
        }
        Ok(reservation)
    }

    /// Reserves a page that a shard renders for the client with this number. A page is held only
    /// until its connection runs, but one client can ask for a hundred at once.
    pub fn reserve_page(&self, client: u64, bytes: usize) -> Result<Reservation, Refusal> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            return Ok(Reservation::default());
        }
        let mut reservation = self.reserve(bytes)?;
        let held = reservation.count_in(Account::Pages((client % u64::from(PAGE_ACCOUNTS)) as u16));
        check_share(held, bytes, self.free_bytes())?;
        Ok(reservation)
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
        let free = BUFFER_BUDGET_REQUESTS_BYTES.saturating_sub(self.0.requests.load(Relaxed));
        Share::take(client, bytes, free.min(self.free_bytes()))
    }

    /// Counts the reserved `bytes` of a reply against `client`, if its share has room for them.
    pub fn share_reply(&self, client: &Arc<Client>, bytes: usize) -> Result<Share, Refusal> {
        Share::take(client, bytes, self.free_bytes())
    }

    pub fn could_reserve(&self, bytes: usize) -> bool {
        bytes <= self.free_bytes()
    }

    pub fn used_bytes(&self) -> usize {
        self.0.total.load(Relaxed)
    }

    /// Returns what is free for anything but the reply to a write.
    fn free_bytes(&self) -> usize {
        BUFFER_BUDGET_READS_BYTES.saturating_sub(self.used_bytes())
    }

    fn take(&self, bytes: usize, limit: usize) -> Result<Reservation, Refusal> {
        let add_within_limit = |used: usize| {
            let total = used + bytes;
            if total <= limit { Some(total) } else { None }
        };
        if self
            .0
            .total
            .fetch_update(Relaxed, Relaxed, add_within_limit)
            .is_err()
        {
            return Err(Refusal::busy());
        }
        Ok(Reservation {
            budget: Some(self.clone()),
            account: Account::TotalOnly,
            bytes: bytes
                .try_into()
                .expect("no buffer is larger than the budget"),
        })
    }
}

/// Refuses a client that would hold more than is `free`, now that it has taken `bytes` more. Its
/// only buffer is never refused here, since the budget has already granted it.
fn check_share(held: usize, bytes: usize, free: usize) -> Result<(), Refusal> {
    if held > bytes && held > free {
        return Err(Refusal::busy());
    }
    Ok(())
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }

    /// Adds the reservation to an account, and returns how much that account now holds.
    fn count_in(&mut self, account: Account) -> usize {
        self.account = account;
        let count = self.budget.as_ref().and_then(|budget| budget.0.of(account));
        let count = count.expect("the reservation has just been granted");
        count.fetch_add(self.bytes(), Relaxed) + self.bytes()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Some(Budget(counts)) = &self.budget else {
            return;
        };
        counts.total.fetch_sub(self.bytes(), Relaxed);
        if let Some(count) = counts.of(self.account) {
            count.fetch_sub(self.bytes(), Relaxed);
        }
    }
}

impl Share {
    fn take(client: &Arc<Client>, bytes: usize, free: usize) -> Result<Self, Refusal> {
        let share = Self::overdraw(client, bytes);
        check_share(client.buffer_bytes.load(Relaxed), bytes, free)?;
        Ok(share)
    }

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
            let reservation = budget.reserve(MIB).ok()?;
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

    #[test]
    fn a_client_with_its_share_of_replies_and_of_pages_leaves_room_for_any_request() {
        let budget = Budget::default();
        let _replies = take_all(&budget);
        let pages = Vec::from_iter(std::iter::from_fn(|| budget.reserve_page(1, MIB).ok()));
        assert_eq!(pages.len(), 12);
        assert!(budget.reserve_page(2, MIB).is_ok());
        assert!(budget.reserve_request(MIB).is_ok());
    }

    #[test]
    fn requests_cannot_take_what_reads_need() {
        let budget = Budget::default();
        let requests = Vec::from_iter(std::iter::from_fn(|| budget.reserve_request(MIB).ok()));
        assert_eq!(requests.len() * MIB, BUFFER_BUDGET_REQUESTS_BYTES);
        assert!(budget.reserve(MIB).is_ok());
    }
}
