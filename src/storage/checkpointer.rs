//! The one writer of ring files and the catalog: it checkpoints the journals and deletes what that makes needless.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::catalog::{Catalog, Ledger, Scrub};
use super::checkpoint::{Changes, RingBounds, RingUpdate, RingWriter, write_changes};
use super::disk::{Disk, JOURNAL_DIRECTORY, Mode, ROOMS_DIRECTORY};
use super::journal::{BatchNumber, JournalStatus, Mark, Segment, Stream, StreamId, list_streams};
use super::{Result, remove_orphans};
use crate::config::Settings;

use crate::protocol::Timestamp;

/// What the cores must learn of a checkpoint, before `Checkpointer::delete_obsolete` takes away files that they name.
#[derive(Debug)]
pub struct Saved {
    pub rooms: Vec<RingUpdate>,
    /// For each core, the last batch that is now saved.
    pub through: Vec<BatchNumber>,
}

pub struct Checkpointer {
    disk: Arc<dyn Disk>,
    settings: Arc<Settings>,
    journal_status: Arc<JournalStatus>,
    catalog: Catalog,
    /// As last committed.
    ledger: Ledger,
    /// Rises through failed checkpoints too, since one whose commit failed may yet turn out to be durable.
    last_file: u64,
    /// Earlier runs' streams that the first checkpoint takes, each with its end.
    inherited: Option<Vec<(StreamId, u64)>>,
    /// The marks' pinned memory at the last checkpoint.
    unpinned_bytes: u64,
    /// Files that a commit of unknown outcome names. The next commit makes them obsolete.
    doubtful: Vec<String>,
    obsolete: Vec<String>,
}

impl Checkpointer {
    pub(super) fn new(
        disk: Arc<dyn Disk>,
        settings: Arc<Settings>,
        journal_status: Arc<JournalStatus>,
        catalog: Catalog,
        ledger: Ledger,
        inherited: Vec<(StreamId, u64)>,
    ) -> Self {
        let last_file = ledger.last_file;
        let inherited = Some(inherited);
        let checkpointer = Self {
            disk,
            settings,
            journal_status,
            catalog,
            ledger,
            last_file,
            inherited,
            unpinned_bytes: 0,
            doubtful: vec![],
            obsolete: vec![],
        };
        checkpointer
            .journal_status
            .failing
            .store(checkpointer.disk.hold_ballast().is_err(), Relaxed);
        checkpointer
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Saves everything that is committed now. After an error nothing has changed, and it can be called again.
    pub fn checkpoint(&mut self, now: Timestamp) -> Result<Option<Saved>> {
        let saved = self.save(now).or_else(|error| {
            if !error.is_disk_full() {
                return Err(error);
            }
            self.journal_status.failing.store(true, Relaxed);
            self.disk.release_ballast();
            self.save(now)
        });
        self.journal_status
            .failing
            .store(saved.is_err() || self.disk.hold_ballast().is_err(), Relaxed);
        saved
    }

    /// Deletes replaced ring files and applied segments. A crash before this leaves them for the next start.
    pub fn delete_obsolete(&mut self) -> Result<()> {
        while let Some(path) = self.obsolete.last() {
            self.disk.remove(path)?;
            self.obsolete.pop();
        }
        let marks = self.journal_status.marks();
        for (id, segments) in list_streams(&*self.disk)? {
            let spent_below = match (self.ledger.applied_position(id), marks.get(id.core)) {
                (None, _) => u64::MAX,
                // The segment that holds the applied position stays, and so does every later one. An empty file
                // from a failed turn starts no segment, which the mark tells.
                (Some(applied), Some(mark))
                    if id.run == self.journal_status.run && mark.segment_start <= applied =>
                {
                    mark.segment_start
                }
                (Some(applied), _) => self.last_start_within(&segments, applied)?,
            };
            let spent = segments
                .iter()
                .filter(|segment| segment.start < spent_below);
            for segment in spent {
                self.disk.remove(&segment.path())?;
            }
        }
        Ok(())
    }

    /// The ledger as it was last committed.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Makes sure that what was erased and checkpointed is in no file, going at least as far as `level`.
    ///
    /// Each journal must have left the segment that held the erased bytes.
    pub fn scrub(&mut self, level: Scrub) -> Result<()> {
        self.delete_obsolete()?;
        remove_orphans(&*self.disk, &self.catalog.rooms()?)?;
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

    /// The start of the last segment that holds anything and starts at or before `position`.
    fn last_start_within(&self, segments: &[Segment], position: u64) -> Result<u64> {
        for segment in segments
            .iter()
            .rev()
            .filter(|segment| segment.start <= position)
        {
            if self.disk.open(&segment.path(), Mode::Read)?.size()? > 0 {
                return Ok(segment.start);
            }
        }
        Ok(0)
    }

    fn save(&mut self, now: Timestamp) -> Result<Option<Saved>> {
        let marks = self.journal_status.marks();
        let streams = self.read_unsaved(&marks)?;
        if streams.is_empty() && self.inherited.is_none() {
            return Ok(None);
        }
        let mut changes = Changes::default();
        for (stream, end) in &streams {
            stream.for_each_entry(*end, |entry| {
                changes.add(entry);
                Ok(())
            })?;
        }
        let rooms = self.apply(&changes, &marks, now)?;
        self.inherited = None;
        self.journal_status.lag_bytes.fetch_sub(
            streams
                .iter()
                .map(|(stream, _)| stream.bytes.len() as u64)
                .sum(),
            Relaxed,
        );
        let unpinned_before = std::mem::replace(
            &mut self.unpinned_bytes,
            marks.iter().map(|mark| mark.pinned_bytes).sum(),
        );
        self.journal_status
            .pinned_bytes
            .fetch_sub(self.unpinned_bytes - unpinned_before, Relaxed);
        Ok(Some(Saved {
            rooms,
            through: marks.iter().map(|mark| mark.batch).collect(),
        }))
    }

    fn read_unsaved(&self, marks: &[Mark]) -> Result<Vec<(Stream, u64)>> {
        let run = self.journal_status.run;
        let live = marks
            .iter()
            .enumerate()
            .map(|(core, mark)| (StreamId { run, core }, mark.position));
        let on_disk = list_streams(&*self.disk)?;
        let mut streams = Vec::new();
        for (id, end) in self.inherited.iter().flatten().copied().chain(live) {
            if let Some(start) = self
                .ledger
                .applied_position(id)
                .filter(|start| *start < end)
            {
                let segments = on_disk.get(&id).map_or(&[][..], Vec::as_slice);
                streams.push((Stream::read(&*self.disk, id, segments, start..end)?, end));
            }
        }
        Ok(streams)
    }

    /// Writes and syncs the ring files, and then commits the rows that name them. The files that
    /// this replaces are only noted here, since the cores may still be reading them.
    fn apply(
        &mut self,
        changes: &Changes<'_>,
        marks: &[Mark],
        now: Timestamp,
    ) -> Result<Vec<RingUpdate>> {
        let bounds = RingBounds::of(&self.settings, now);
        let mut writer = RingWriter::new(&*self.disk, bounds, self.last_file);
        let applied = marks.iter().map(|mark| mark.position).collect();
        let mut ledger = Ledger {
            run: self.journal_status.run,
            applied,
            ..self.ledger.clone()
        };
        let mut updates = Vec::new();
        let mut committing = false;
        let outcome = self.catalog.transaction(|| {
            updates = write_changes(&self.catalog, &mut writer, changes, &mut ledger)?;
            committing = true;
            Ok(())
        });
        self.last_file = writer.last_file();
        match &outcome {
            Ok(()) => {
                self.ledger = ledger;
                self.obsolete
                    .extend(writer.replaced.into_iter().chain(self.doubtful.drain(..)));
            }
            Err(error) if committing && !error.is_disk_full() => {
                self.doubtful.extend(writer.created)
            }
            Err(_) => {
                let undeleted = writer
                    .abandon()
                    .into_iter()
                    .filter(|path| self.disk.remove(path).is_err());
                self.obsolete.extend(undeleted);
            }
        }
        outcome.map(|()| updates)
    }
}
