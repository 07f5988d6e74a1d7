//! Keeps the ballast at the size that `headroom` asks for, and lends it to work that frees space.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use super::Checkpointer;
use crate::config::limits::{BALLAST_STEP_BYTES, DISK_BLOCK_BYTES, JOURNAL_SPARE_BYTES};
use crate::storage::{Error, Result, headroom};

impl Checkpointer {
    /// Runs `work`. If that finds the disk full, it runs again in the ballast's space.
    pub(super) fn with_ballast<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match work(self) {
            Err(error) if error.is_disk_full() => {
                self.release_ballast(error);
                let outcome = work(self);
                self.review_space();
                outcome
            }
            outcome => outcome,
        }
    }

    /// Frees the ballast until the next `review_space`. Clients' writes are refused meanwhile, so
    /// that they do not take its space.
    pub fn release_ballast(&mut self, error: impl Display) {
        tracing::warn!(%error, "the disk is full, so the ballast is released");
        self.journal_status.failing.store(true, Relaxed);
        let before = self.disk.space();
        self.lent_bytes += before.map_or(0, |space| space.ballast_bytes);
        self.disk.release_ballast();
        if let Ok(space) = self.disk.space() {
            self.journal_status
                .free_bytes
                .store(space.free_bytes, Relaxed);
        }
    }

    /// Resizes the ballast, and tells the journals whether clients may write, and how much.
    /// Returns how many bytes must be freed before they may.
    pub(super) fn review_space(&mut self) -> u64 {
        let outcome = self.resize_ballast();
        let has_space = matches!(outcome, Ok(0));
        self.journal_status
            .failing
            .store(self.has_failed || !has_space, Relaxed);
        outcome.unwrap_or(0)
    }

    /// Returns how many bytes the volume lacks.
    fn resize_ballast(&mut self) -> Result<u64> {
        let status = &self.journal_status;
        // Finding the largest ring reads every room's row, so it is done only when it matters.
        if status.failing.load(Relaxed)
            && let Ok(bytes) = self.catalog.largest_ring_bytes()
        {
            self.largest_ring_bytes = bytes;
        }
        let mut space = self.disk.space()?;
        let wanted_bytes =
            headroom::ballast_bytes(&space, self.catalog.live_bytes()?, self.largest_ring_bytes);

        // A ballast that cannot be whole still holds all that it can, since another program would
        // take the rest. What was lent comes back first, and then the journals are left their spare.
        let available_bytes = space.free_bytes.saturating_add(space.ballast_bytes);
        let journals_bytes = 2 * JOURNAL_SPARE_BYTES * self.settings.cores as u64;
        let lent_bytes = std::mem::take(&mut self.lent_bytes).min(available_bytes);
        let possible_bytes = available_bytes
            .saturating_sub(journals_bytes)
            .max(lent_bytes);
        let bytes = wanted_bytes.min(possible_bytes - possible_bytes % DISK_BLOCK_BYTES);

        let excess_bytes_max = wanted_bytes.min(space.free_bytes).max(BALLAST_STEP_BYTES);
        if space.ballast_bytes < bytes || space.ballast_bytes >= wanted_bytes + excess_bytes_max {
            match self.disk.hold_ballast(bytes).map_err(Error::from) {
                Err(error) if error.is_disk_full() => {}
                outcome => outcome?,
            }
            space = self.disk.space()?;
        }
        status.free_bytes.store(space.free_bytes, Relaxed);
        let free_bytes_min = status.headroom().free_bytes_min();
        Ok(wanted_bytes.saturating_sub(space.ballast_bytes)
            + free_bytes_min.saturating_sub(space.free_bytes))
    }
}
