//! The one memory budget for large request and reply buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::limits::{
    BUFFER_BUDGET_BYTES, BUFFER_BUDGET_READS_BYTES, BUFFER_BUDGET_REQUESTS_BYTES,
    SMALL_REPLY_BYTES_MAX,
};
use crate::protocol::Refusal;

/// A handle to the count of reserved bytes, which all cores share.
#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<AtomicUsize>);

/// A share of the budget, which is given back when it is dropped. The default one holds nothing.
#[derive(Debug, Default)]
pub struct Reservation {
    budget: Option<Budget>,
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
