//! What the checkpointer holds back while backups copy the directory, and the bounds on that.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::Checkpointer;
use crate::config::limits::{CATALOG_LOG_BYTES_MAX, CATALOG_LOG_HELD_BYTES_MAX};
use crate::storage::Result;
use crate::storage::catalog::LogHold;
use crate::storage::ring::Ring;

/// A backup in progress. It copies the data as it was when the backup began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backup {
    id: u64,
    /// How much of the catalog's log the copy needs.
    pub log_bytes: u64,
    log_hold: LogHold,
    /// The copy needs no ring with a higher id.
    last_file: u64,
}

#[derive(Default)]
pub(super) struct Backups {
    last_id: u64,
    running: Vec<Backup>,
    /// The ids of those that have not copied the catalog yet.
    copying_catalog: Vec<u64>,
}

impl Backups {
    pub fn need_ring(&self, ring: &Ring) -> bool {
        self.running
            .iter()
            .any(|backup| ring.file <= backup.last_file)
    }
}

impl Checkpointer {
    /// Keeps the catalog's files and the rings that it names as they are, until `end_backup`.
    pub fn begin_backup(&mut self) -> Result<Backup> {
        let log_hold = self.catalog.hold_log()?;
        self.backups.last_id += 1;
        let backup = Backup {
            id: self.backups.last_id,
            log_bytes: self.catalog.log_bytes()?,
            log_hold,
            last_file: self.last_file,
        };
        self.backups.running.push(backup);
        self.backups.copying_catalog.push(backup.id);
        Ok(backup)
    }

    /// Lets the catalog's files change again. It fails if they have had to change already, since
    /// the backup's copy of them is then worthless.
    pub fn confirm_catalog_copied(&mut self, backup: Backup) -> Result<()> {
        let was_held = self.catalog.log_hold() == Some(backup.log_hold);
        self.backups.copying_catalog.retain(|id| *id != backup.id);
        if self.backups.copying_catalog.is_empty() {
            self.catalog.release_log()?;
        }
        if !was_held {
            let cause = "the server could not wait any longer for the catalog to be copied";
            return Err(io::Error::other(cause).into());
        }
        Ok(())
    }

    /// This must be called however the backup has ended.
    pub fn end_backup(&mut self, backup: Backup) {
        // A backup that stopped early has no use for the verdict.
        let _ = self.confirm_catalog_copied(backup);
        self.backups.running.retain(|other| *other != backup);
    }

    pub fn has_backups(&self) -> bool {
        !self.backups.running.is_empty()
    }

    /// Empties the catalog's log if it has outgrown its bound, even at the cost of a stalled backup.
    pub(super) fn bound_log(&self) -> Result<()> {
        let status = &self.journal_status;
        let bytes_max = match self.catalog.log_hold() {
            Some(_) => CATALOG_LOG_HELD_BYTES_MAX,
            // The log's file keeps its space, which a disk that is full or nearly so needs back.
            None if status.failing.load(Relaxed) => 0,
            None => CATALOG_LOG_BYTES_MAX.min(status.headroom().unsaved_bytes_max()),
        };
        self.catalog.empty_log_above(bytes_max)
    }
}
