//! One core's journal: group commit, space reserved ahead, and the turn to a new segment.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::frame::{self, HEADER_BYTES};
use super::{JournalMark, JournalStatus, SegmentFile, StreamId};
use crate::config::limits::*;
use crate::storage::disk::{Disk, File, JOURNAL_DIRECTORY, Mode};

/// Counts one core's batches. Zero marks what has no unsaved change.
pub type BatchNumber = u64;

/// Stands for all that a start replays: durable already, and saved by the first checkpoint.
pub const REPLAYED_BATCH: BatchNumber = 1;

/// Encoded entries that become durable together or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    pub number: BatchNumber,
    pub entries: Vec<u8>,
    pub entry_count: usize,
    /// The memory of the rooms and notes that had no unsaved change before it.
    pub pinned_bytes: u64,
    /// Whether the core has kept it open for more writes already.
    pub was_kept_open: bool,
}

impl Batch {
    /// What it takes of a grant: its size if it got a frame to itself.
    pub fn cost(&self) -> u64 {
        (self.entries.len() + HEADER_BYTES) as u64
    }
}

/// What a journal tells its core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    pub committed: BatchNumber,
    /// The total cost of batches, since the start, for which there is space. It never falls.
    pub bytes: u64,
    /// Once the core's batches are committed and the checkpoint keeps up, it is granted this much ahead.
    pub assured_bytes: u64,
    /// Clients' writes get 503; what space is left goes to deletions.
    pub full: bool,
}

/// An error from any method is final: the process must exit, because nothing is ever rolled back.
pub struct Journal {
    disk: Arc<dyn Disk>,
    journal_status: Arc<JournalStatus>,
    id: StreamId,
    fsync: bool,
    file: Option<Arc<dyn File>>,
    mark: JournalMark,
    synced: u64,
    /// The position up to which the file has space.
    reserved: u64,
    spent_bytes: u64,
    granted_bytes: u64,
    frame: Vec<u8>,
}

impl Journal {
    pub fn new(
        disk: Arc<dyn Disk>,
        journal_status: Arc<JournalStatus>,
        core: usize,
        fsync: bool,
    ) -> Self {
        let id = StreamId {
            run: journal_status.run,
            core,
        };
        let mark = journal_status.marks()[core];

        Self {
            disk,
            journal_status,
            id,
            fsync,
            file: None,
            mark,
            synced: 0,
            reserved: 0,
            spent_bytes: 0,
            granted_bytes: 0,
            frame: Vec::new(),
        }
    }

    /// Writes the batches as one frame, with one write and one sync.
    pub fn commit(&mut self, batches: &[Batch]) -> io::Result<()> {
        let Some(last) = batches.last() else {
            return Ok(());
        };
        assert!(
            !self.fsync || self.synced == self.mark.position,
            "a journal was used again after its sync failed"
        );
        assert!(
            self.mark.batch <= batches[0].number && batches.is_sorted_by_key(|batch| batch.number),
            "batches came out of order"
        );
        self.frame.clear();
        self.frame.resize(HEADER_BYTES, 0);
        for batch in batches {
            self.frame.extend_from_slice(&batch.entries);
            self.spent_bytes += batch.cost();
        }
        assert!(
            self.spent_bytes <= self.granted_bytes,
            "a core wrote past its grant"
        );
        frame::seal(&mut self.frame, self.mark.position, self.synced);
        self.file
            .as_ref()
            .expect("a grant needs a file")
            .append(&self.frame)?;
        self.mark.position += self.frame.len() as u64;
        self.mark.batch = last.number;
        if self.fsync {
            self.sync()?;
        }
        self.journal_status
            .lag_bytes
            .fetch_add(self.frame.len() as u64, Relaxed);
        let pinned_bytes = batches.iter().map(|batch| batch.pinned_bytes).sum();
        self.journal_status
            .pinned_bytes
            .fetch_add(pinned_bytes, Relaxed);
        self.mark.pinned_bytes += pinned_bytes;
        self.publish();
        Ok(())
    }

    /// The last batch that is durable.
    pub fn committed(&self) -> BatchNumber {
        self.mark.batch
    }

    /// Whether the next `grant` may use the disk.
    pub fn needs_upkeep(&self) -> bool {
        self.needs_segment() || self.reserved - self.mark.position < self.reserve_bytes().start
    }

    fn needs_segment(&self) -> bool {
        let segment_bytes = self.journal_status.headroom().segment_bytes();
        self.file.is_none() || self.mark.position - self.mark.segment_start >= segment_bytes
    }

    /// While writes are taken, a reserve that falls below this range is topped up to its end.
    fn reserve_bytes(&self) -> Range<u64> {
        let bytes = if self.journal_status.is_in_cluster {
            JOURNAL_RESERVE_BYTES
        } else {
            self.journal_status.headroom().reserve_bytes()
        };
        (bytes / 2).max(JOURNAL_RESERVE_BYTES_MIN)..bytes
    }

    /// Takes less if it must, since one block is enough for a rule.
    fn reserve_spare(&mut self) {
        let mut bytes = self.journal_status.headroom().spare_bytes();
        while bytes >= DISK_BLOCK_BYTES && !self.reserve_ahead(bytes / 2..bytes) {
            bytes /= 2;
        }
    }

    /// Tops up the reserved space where it may, and says where the core stands.
    pub fn grant(&mut self) -> io::Result<Grant> {
        if self.needs_segment() {
            self.start_segment()?;
        }
        let status = &self.journal_status;
        let full = status.failing.load(Relaxed)
            || status.unsaved_bytes() > status.headroom().unsaved_bytes_max()
            || !self.reserve_ahead(self.reserve_bytes());
        if full {
            self.reserve_spare();
        }
        // Holding back the grant is what slows writers down to the checkpoint's pace. On a full disk
        // no checkpoint may come, so a new segment's space is granted all the same, for the operator.
        let is_new_segment = self.mark.position == self.mark.segment_start;
        if !self.journal_status.is_far_behind() || (full && is_new_segment) {
            self.granted_bytes = self
                .granted_bytes
                .max(self.spent_bytes + self.reserved - self.mark.position);
        }
        Ok(Grant {
            committed: self.mark.batch,
            bytes: self.granted_bytes,
            assured_bytes: self.reserve_bytes().start,
            full,
        })
    }

    /// Leaves the current segment, so that a checkpoint can delete it. False if the disk has no room for another.
    pub fn start_segment(&mut self) -> io::Result<bool> {
        if self.file.is_some() && self.mark.position == self.mark.segment_start {
            return Ok(true);
        }
        self.sync()?;
        let path = SegmentFile {
            stream: self.id,
            start: self.mark.position,
        }
        .path();
        let promised_bytes = (self.granted_bytes - self.spent_bytes).max(1);
        let created = self
            .disk
            .open(&path, Mode::Append)
            .and_then(|file| file.reserve(0, promised_bytes).map(|()| file));
        let Ok(file) = created else {
            // An empty segment holds no position, so one that stays behind is harmless.
            let _ = self.disk.remove(&path);
            return Ok(false);
        };
        self.disk.sync_directory(JOURNAL_DIRECTORY)?;
        self.file = Some(file);
        self.reserved = self.mark.position + promised_bytes;
        self.mark.segment_start = self.mark.position;
        self.publish();
        // The ballast may have been released for this turn, and is about to take its space back.
        self.reserve_spare();
        Ok(true)
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if let Some(file) = self
            .file
            .as_ref()
            .filter(|_| self.synced < self.mark.position)
        {
            file.sync()?;
            self.synced = self.mark.position;
        }
        Ok(())
    }

    /// Whether at least `bytes.start` is reserved, after reserving `bytes.end` if less was.
    fn reserve_ahead(&mut self, bytes: Range<u64>) -> bool {
        let Some(file) = &self.file else { return false };
        if self.reserved - self.mark.position >= bytes.start {
            return true;
        }
        let target = self.mark.position + bytes.end;
        let reserved = file
            .reserve(
                self.reserved - self.mark.segment_start,
                target - self.reserved,
            )
            .is_ok();
        if reserved {
            self.reserved = target;
        }
        reserved
    }

    fn publish(&self) {
        *self.journal_status.marks[self.id.core]
            .lock()
            .expect("no holder panics") = self.mark;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::protocol::{Name, Timestamp};
    use crate::storage::disk::{Contents, DataDirectory};
    use crate::storage::journal::Entry;
    use crate::storage::recover;

    #[test]
    fn few_bytes_that_pin_much_memory_hold_writers_back_until_a_checkpoint() {
        let root = tempfile::tempdir().unwrap();
        let disk = Arc::new(DataDirectory::open(root.path(), Contents::Any).unwrap());
        let settings = Settings::from_variables([("CHAT_CORES", "1")]).unwrap();
        let mut recovered = recover(disk.clone(), settings.into()).unwrap();
        let mut journal = Journal::new(disk, recovered.journal_status.clone(), 0, false);
        let granted = journal.grant().unwrap().bytes;

        let mut batch = Batch {
            number: 2,
            pinned_bytes: CHECKPOINT_PINNED_BYTES_MAX,
            ..Batch::default()
        };
        while batch.cost() < JOURNAL_RESERVE_BYTES * 2 / 3 {
            Entry::Redact {
                room: Name::EVENTS,
                seq: 1,
            }
            .encode(&mut batch.entries);
        }
        journal.commit(&[batch]).unwrap();
        assert!(recovered.journal_status.wants_checkpoint());
        assert_eq!(journal.grant().unwrap().bytes, granted);

        recovered.checkpointer.checkpoint(Timestamp(0)).unwrap();
        assert!(!recovered.journal_status.wants_checkpoint());
        assert!(journal.grant().unwrap().bytes > granted);
    }
}
