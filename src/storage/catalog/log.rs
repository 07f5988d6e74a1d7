//! SQLite's write-ahead log: keeping it short, and holding it still while a backup copies the catalog.
//!
//! A commit goes into the log, and SQLite then moves it into the database file. While the log is
//! *held*, nothing is moved. The database file then does not change and the log only grows, so
//! another process can copy both without a lock. A lock would leave the log's size to that process.

use std::io;

use super::Catalog;
use crate::config::limits::{CATALOG_LOCK_WAIT, CATALOG_READERS_WAIT};
use crate::storage::Result;

/// The sizes of the log's header and of each frame's, from SQLite's file format.
const LOG_HEADER_BYTES: u64 = 32;
const FRAME_HEADER_BYTES: u64 = 24;

/// One stretch of time for which the log is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LogHold(u64);

#[derive(Clone, Copy, Default)]
pub(super) struct HoldState {
    last_hold: LogHold,
    is_held: bool,
}

impl Catalog {
    /// The length of the part of the log that holds commits.
    pub fn log_bytes(&self) -> Result<u64> {
        let sql = "PRAGMA wal_checkpoint(NOOP)";
        let frames: i64 = self.connection.query_row(sql, [], |row| row.get("log"))?;
        let page_bytes: u64 = self
            .connection
            .pragma_query_value(None, "page_size", |row| row.get(0))?;
        // A catalog that has no log reports -1.
        Ok(match u64::try_from(frames) {
            Ok(0) | Err(_) => 0,
            Ok(frames) => LOG_HEADER_BYTES + frames * (FRAME_HEADER_BYTES + page_bytes),
        })
    }

    /// Moves the log into the database file, and cuts it to nothing. This ends any hold.
    ///
    /// SQLite starts the log afresh by itself only at a moment when nobody reads it. This waits for
    /// the present readers, and sends later ones to the database file.
    pub fn empty_log(&self) -> Result<()> {
        self.release_log()?;
        self.connection.busy_timeout(CATALOG_READERS_WAIT)?;
        let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
        let is_busy = self.connection.query_row(sql, [], |row| row.get("busy"));
        self.connection.busy_timeout(CATALOG_LOCK_WAIT)?;
        if is_busy? {
            return Err(io::Error::other("a long read keeps the catalog's log in use").into());
        }
        Ok(())
    }

    pub fn empty_log_above(&self, bytes_max: u64) -> Result<()> {
        if self.log_bytes()? > bytes_max {
            self.empty_log()?;
        }
        Ok(())
    }

    /// Holds the log, or joins the present hold.
    pub fn hold_log(&self) -> Result<LogHold> {
        if let Some(hold) = self.log_hold() {
            return Ok(hold);
        }
        // SQLite would write over a log that it has wholly moved, so the log must start empty. On a
        // full disk it cannot be moved, and is just as safe.
        match self.empty_log() {
            Err(error) if error.is_disk_full() => {}
            other => other?,
        }
        self.stop_moving_log()?;
        let hold = LogHold(self.log.get().last_hold.0 + 1);
        self.log.set(HoldState {
            last_hold: hold,
            is_held: true,
        });
        Ok(hold)
    }

    /// Leaves commits in the log until `release_log`.
    pub fn stop_moving_log(&self) -> Result<()> {
        Ok(self
            .connection
            .execute_batch("PRAGMA wal_autocheckpoint = 0")?)
    }

    pub fn log_hold(&self) -> Option<LogHold> {
        let state = self.log.get();
        state.is_held.then_some(state.last_hold)
    }

    pub fn release_log(&self) -> Result<()> {
        self.log.set(HoldState {
            is_held: false,
            ..self.log.get()
        });
        // SQLite takes damage in its log for a torn commit and drops it silently, so each commit
        // is moved at once.
        Ok(self
            .connection
            .execute_batch("PRAGMA wal_autocheckpoint = 1")?)
    }
}
