//! Deletes the files that checkpoints have made needless, and scrubs erased bytes from the disk.

use std::io;

use super::Checkpointer;
use crate::protocol::Name;
use crate::storage::Result;
use crate::storage::catalog::{Ledger, Scrub};
use crate::storage::disk::{JOURNAL_DIRECTORY, Mode, ROOMS_DIRECTORY};
use crate::storage::journal::{SegmentFile, StreamId, list_streams};
use crate::storage::recovery::orphans;
use crate::storage::ring::Ring;

impl Checkpointer {
    /// Deletes replaced ring files and applied segments. A crash before this leaves them for the next start.
    ///
    /// A file that cannot be deleted is logged once, tried again each time, and stops nothing else.
    pub fn delete_obsolete(&mut self) -> Result<()> {
        for path in std::mem::take(&mut self.obsolete) {
            let file = Ring::file_of_path(&path).expect("only ring files become obsolete");
            if self.backups.need_ring_file(file) || !self.try_to_delete(&path) {
                self.obsolete.push(path);
            }
        }
        // A backup of a running server copies no journal.
        for segment in self.applied_segments()? {
            self.try_to_delete(&segment.path());
        }
        if let Err(error) = self.with_ballast(|this| this.bound_log()) {
            tracing::warn!(%error, "cannot empty the catalog's log");
        }
        self.review_space();
        Ok(())
    }

    /// Makes sure that what was erased and checkpointed is in no file, going at least as far as `level`.
    ///
    /// Each journal must have left the segment that held the erased bytes.
    pub fn scrub(&mut self, level: Scrub) -> Result<()> {
        self.with_ballast(|this| this.try_to_scrub(level))?;
        self.review_space();
        Ok(())
    }

    fn try_to_scrub(&mut self, level: Scrub) -> Result<()> {
        if self.has_backups() {
            return Err(io::Error::other("a backup is copying the files").into());
        }
        // Here a file that stays is a failure, since it may hold the erased bytes.
        for segment in self.applied_segments()? {
            self.disk.remove(&segment.path())?;
        }
        for (name, ring) in orphans(&*self.disk, &self.catalog.rooms()?)? {
            self.disk.remove(&ring.path(&name))?;
        }
        self.disk.sync_directory(ROOMS_DIRECTORY)?;
        self.disk.sync_directory(JOURNAL_DIRECTORY)?;
        if level.max(self.ledger.scrub_owed) == Scrub::Catalog {
            self.catalog.erase_deleted_rows()?;
        }
        if self.ledger.scrub_owed != Scrub::Nothing {
            let ledger = Ledger {
                scrub_owed: Scrub::Nothing,
                ..self.ledger.clone()
            };
            self.catalog.put_ledger(&ledger)?;
            self.ledger = ledger;
        }
        Ok(())
    }

    /// Takes over the ring files that a start could not delete.
    pub(in crate::storage) fn delete_later(&mut self, orphans: Vec<(Name, Ring)>) {
        for (name, ring) in orphans {
            // A new file must not get the name of one that is to be deleted.
            self.last_file = self.last_file.max(ring.file);
            self.obsolete.push(ring.path(&name));
            // The start has logged it already.
            self.undeletable.insert(ring.path(&name));
        }
    }

    /// Returns whether the file is gone.
    fn try_to_delete(&mut self, path: &str) -> bool {
        let Err(error) = self.disk.remove(path) else {
            self.undeletable.remove(path);
            return true;
        };
        if self.undeletable.insert(path.to_owned()) {
            tracing::warn!(%error, "cannot delete an obsolete file");
        }
        false
    }

    fn applied_segments(&self) -> Result<Vec<SegmentFile>> {
        let mut applied = Vec::new();
        for (id, mut segments) in list_streams(&*self.disk)? {
            let first_needed = self.first_needed_start(id, &segments)?;
            segments.retain(|segment| segment.start < first_needed);
            applied.append(&mut segments);
        }
        Ok(applied)
    }

    /// The segment that holds the applied position stays, and so does every later one.
    fn first_needed_start(&self, id: StreamId, segments: &[SegmentFile]) -> Result<u64> {
        let Some(applied) = self.ledger.applied_position(id) else {
            return Ok(u64::MAX);
        };
        if id.run == self.journal_status.run
            && let Some(mark) = self.journal_status.marks().get(id.core)
            && mark.segment_start <= applied
        {
            return Ok(mark.segment_start);
        }
        // An empty file that a failed turn has left behind starts no segment.
        for segment in segments.iter().rev() {
            if segment.start <= applied && self.disk.open(&segment.path(), Mode::Read)?.size()? > 0
            {
                return Ok(segment.start);
            }
        }
        Ok(0)
    }
}
