//! Deletes what checkpoints have made needless, and scrubs erased bytes from the disk.

use std::io;

use super::Checkpointer;
use crate::protocol::Name;
use crate::storage::Result;
use crate::storage::catalog::{Ledger, Scrub};
use crate::storage::disk::{JOURNAL_DIRECTORY, Mode, ROOMS_DIRECTORY};
use crate::storage::journal::{SegmentFile, StreamId, list_streams};
use crate::storage::recovery::orphans;
use crate::storage::ring::Ring;
use crate::storage::slab::{self, SlabWriter};

impl Checkpointer {
    /// Deletes replaced rings and applied segments. A crash before this leaves them for the next start.
    ///
    /// A file that cannot be deleted is logged once, tried again each time, and stops nothing else.
    pub fn delete_obsolete(&mut self) -> Result<()> {
        let backups = &self.backups;
        let is_needless = |(_, ring): &mut (Name, Ring)| !backups.need_ring(ring);
        let needless = self.obsolete.extract_if(.., is_needless).collect();
        self.delete_rings(needless);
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
        let rooms = self.catalog.rooms()?;
        for (name, ring) in orphans(&*self.disk, &rooms)? {
            self.disk.remove(&ring.path(&name))?;
        }
        slab::scrub(&*self.disk, &rooms)?;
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
            self.obsolete.push((name, ring));
            // The start has logged it already.
            self.undeletable.insert(ring.path(&name));
        }
    }

    /// A file that cannot be deleted is obsolete from then on. A slot is free even if it cannot be
    /// wiped, since a scrub wipes every free one.
    pub(super) fn delete_rings(&mut self, rings: Vec<(Name, Ring)>) {
        let (slots, files): (Vec<_>, _) =
            rings.into_iter().partition(|(_, ring)| ring.slot.is_some());
        for (name, ring) in files {
            if !self.try_to_delete(&ring.path(&name)) {
                self.obsolete.push((name, ring));
            }
        }
        let mut slab = SlabWriter::new(&*self.disk, &mut self.free_slots);
        let mut wiped = Ok(());
        for (name, ring) in slots {
            wiped = slab.release(&name, &ring).and(wiped);
        }
        if let Err(error) = wiped {
            tracing::warn!(%error, "cannot wipe a free slot");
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
