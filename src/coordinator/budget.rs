//! The one memory budget for large request and reply buffers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::limits::{BUFFER_BUDGET_BYTES, SMALL_REPLY_BYTES_MAX};
use crate::protocol::Refusal;

/// The last quarter is kept for the replies of writes, so that readers who never read cannot stop a write.
const SHARED_BYTES: usize = BUFFER_BUDGET_BYTES / 4 * 3;
/// Requests stop sooner, so that uploads which stall cannot stop a large read.
const REQUEST_BYTES: usize = BUFFER_BUDGET_BYTES / 2;

#[derive(Clone, Debug, Default)]
pub struct Budget(Arc<AtomicUsize>);

/// Gives its bytes back when dropped. The default one holds none.
#[derive(Debug, Default)]
pub struct Reservation(Option<(Budget, usize)>);

impl Budget {
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Refusal> {
        self.take(bytes, SHARED_BYTES)
    }

    pub fn reserve_request(&self, bytes: usize) -> Result<Reservation, Refusal> {
        self.take(bytes, REQUEST_BYTES)
    }

    pub fn reserve_reply(&self, bytes: usize) -> Result<Reservation, Refusal> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            Ok(Reservation::default())
        } else {
            self.reserve(bytes)
        }
    }

    /// To be taken before the write is stored.
    pub fn reserve_write_reply(&self, bytes: usize) -> Result<Reservation, Refusal> {
        if bytes <= SMALL_REPLY_BYTES_MAX {
            Ok(Reservation::default())
        } else {
            self.take(bytes, BUFFER_BUDGET_BYTES)
        }
    }

    /// For a reply that must be sent whatever the budget says, because a 503 would deny a stored write.
    pub fn overdraw(&self, bytes: usize) -> Reservation {
        self.take(bytes, usize::MAX).unwrap_or_default()
    }

    pub fn could_reserve(&self, bytes: usize) -> bool {
        self.used_bytes() + bytes <= SHARED_BYTES
    }

    pub fn used_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    fn take(&self, bytes: usize, limit: usize) -> Result<Reservation, Refusal> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |used| {
            Some(used + bytes).filter(|sum| *sum <= limit)
        });
        taken
            .map(|_| Reservation(Some((self.clone(), bytes))))
            .map_err(|_| Refusal::busy())
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, bytes)| *bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((budget, bytes)) = &self.0 {
            budget.0.fetch_sub(*bytes, Relaxed);
        }
    }
}
