//! The one writer of rings and the catalog: it checkpoints the journals and deletes what that makes needless.

mod backups;
mod ballast;
mod cleanup;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashSet;

pub use self::backups::Backup;
use self::backups::Backups;
use super::catalog::{Catalog, Ledger, Scrub};
use super::checkpoint::{
    Attrition, Changes, CheckpointPace, RingBounds, RingUpdate, RingWriter, write_changes,
};
use super::disk::Disk;
use super::journal::{
    BatchNumber, JournalMark, JournalStatus, LogPosition, StreamId, Stretch, list_streams,
};
use super::ring::Ring;
use super::slab::FreeSlots;
use super::{Protection, Result};
use crate::config::Settings;
use crate::protocol::{Name, Timestamp};

/// What the cores must learn of a checkpoint, before `Checkpointer::delete_obsolete` takes away rings that they name.
#[derive(Debug)]
pub struct Saved {
    pub rooms: Vec<RingUpdate>,
    /// For each core, the last batch that is now saved.
    pub through: Vec<BatchNumber>,
}

pub struct Checkpointer {
    /// Whether checkpoints rest between pieces of their work. That suits one that nobody waits for.
    pub is_paced: bool,
    /// What checkpoints have saved of reaps and trims. Whoever reports them takes them out.
    pub attrition: Attrition,
    disk: Arc<dyn Disk>,
    settings: Arc<Settings>,
    journal_status: Arc<JournalStatus>,
    catalog: Catalog,
    /// The ledger as it was last committed.
    ledger: Ledger,
    /// The highest id given to a ring. It rises through failed checkpoints too, since
    /// one whose commit failed may yet turn out to be durable.
    last_file: u64,
    free_slots: FreeSlots,
    /// Earlier runs' streams that the first checkpoint takes, each with its end.
    inherited: Option<Vec<(StreamId, u64)>>,
    /// The marks' pinned memory at the last checkpoint.
    unpinned_bytes: u64,
    /// Rings that a commit of unknown outcome names. The next commit makes them obsolete.
    doubtful: Vec<(Name, Ring)>,
    /// Rings that the catalog no longer names.
    obsolete: Vec<(Name, Ring)>,
    /// Files whose deletion has failed and been logged.
    undeletable: AHashSet<String>,
    backups: Backups,
    /// Whether the last checkpoint failed.
    has_failed: bool,
    /// No ring is larger than this.
    largest_ring_bytes: u64,
    /// The size that the ballast had, while it is released.
    lent_bytes: u64,
}

impl Checkpointer {
    pub(super) fn new(
        disk: Arc<dyn Disk>,
        settings: Arc<Settings>,
        journal_status: Arc<JournalStatus>,
        catalog: Catalog,
        ledger: Ledger,
        free_slots: FreeSlots,
        inherited: Vec<(StreamId, u64)>,
    ) -> Self {
        journal_status.set_saved_log(ledger.log);
        // No write is taken until the space has been reviewed.
        journal_status.failing.store(true, Relaxed);
        let mut checkpointer = Self {
            is_paced: false,
            attrition: Attrition::default(),
            disk,
            settings,
            journal_status,
            catalog,
            last_file: ledger.last_file,
            free_slots,
            ledger,
            inherited: Some(inherited),
            unpinned_bytes: 0,
            doubtful: Vec::new(),
            obsolete: Vec::new(),
            undeletable: AHashSet::new(),
            backups: Backups::default(),
            has_failed: false,
            largest_ring_bytes: 0,
            lent_bytes: 0,
        };
        let lacking_bytes = checkpointer.review_space();
        if lacking_bytes > 0 {
            tracing::error!(
                lacking_bytes,
                "the volume is too small for this data; until it has more space, writes get 503 \
                 and an erasure may fail"
            );
        }
        checkpointer
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn free_slots(&self) -> &FreeSlots {
        &self.free_slots
    }

    /// Fails if the settings would open the data, or delete it sooner, by a default. Otherwise it
    /// records them. This must come before the first checkpoint, which trims rings.
    pub fn keep_protection(&mut self) -> Result<()> {
        let protection = Some(Protection::of(&self.settings));
        if self.ledger.protection == protection {
            return Ok(());
        }
        if let Some(last) = self.ledger.protection {
            last.check(&self.settings, self.ledger.remembered)?;
        }
        self.ledger.protection = protection;
        let outcome = self.with_ballast(|this| this.catalog.put_ledger(&this.ledger));
        self.review_space();
        match outcome {
            // Reads are served on a full disk. The first checkpoint writes the ledger again.
            Err(error) if error.is_disk_full() => Ok(()),
            outcome => outcome,
        }
    }

    /// Saves everything that is committed now. After an error nothing has changed, and it can be called again.
    pub fn checkpoint(&mut self, now: Timestamp) -> Result<Option<Saved>> {
        // The start has left its commits in the log, until the journals have their space.
        if self.inherited.is_some() && self.catalog.log_hold().is_none() {
            self.catalog.release_log()?;
        }
        let saved = self.with_ballast(|this| {
            let saved = this.save(now);
            this.has_failed = saved.is_err();
            saved
        });
        self.review_space();
        saved
    }

    /// The ledger as it was last committed.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    fn save(&mut self, now: Timestamp) -> Result<Option<Saved>> {
        let (marks, log) = self.journal_status.checkpoint_target();
        let log = log.unwrap_or(self.ledger.log);
        let status = self.journal_status.clone();
        let pace = if self.is_paced {
            CheckpointPace::with_rests(&status)
        } else {
            CheckpointPace::flat_out()
        };
        let streams = self.read_unsaved(&marks, &pace)?;
        if streams.is_empty() && self.inherited.is_none() {
            return Ok(None);
        }
        let mut changes = Changes::default();
        let mut saved_bytes = 0;
        for (stream, end) in &streams {
            saved_bytes += stream.bytes.len() as u64;
            stream.for_each_entry(*end, |entry| {
                pace.rest_if_due();
                changes.add(entry);
                Ok(())
            })?;
        }
        let rooms = self.apply(&changes, &marks, log, now, &pace)?;
        self.inherited = None;

        let pinned_bytes: u64 = marks.iter().map(|mark| mark.pinned_bytes).sum();
        let newly_unpinned = pinned_bytes - self.unpinned_bytes;
        self.unpinned_bytes = pinned_bytes;
        status.set_saved_log(log);
        status.lag_bytes.fetch_sub(saved_bytes, Relaxed);
        status.pinned_bytes.fetch_sub(newly_unpinned, Relaxed);
        let through = marks.iter().map(|mark| mark.batch).collect();
        Ok(Some(Saved { rooms, through }))
    }

    fn read_unsaved(
        &self,
        marks: &[JournalMark],
        pace: &CheckpointPace<'_>,
    ) -> Result<Vec<(Stretch, u64)>> {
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
                let rest = || pace.rest_if_due();
                let stream = Stretch::read_in_pieces(&*self.disk, id, segments, start..end, rest)?;
                streams.push((stream, end));
            }
        }
        Ok(streams)
    }

    /// Writes and syncs the rings, and then commits the rows that name them. The rings that
    /// this replaces are only noted here, since the cores may still be reading them.
    fn apply(
        &mut self,
        changes: &Changes<'_>,
        marks: &[JournalMark],
        log: LogPosition,
        now: Timestamp,
        pace: &CheckpointPace<'_>,
    ) -> Result<Vec<RingUpdate>> {
        let bounds = RingBounds::of(&self.settings, now);
        let mut writer = RingWriter::new(&*self.disk, &mut self.free_slots, bounds, self.last_file);
        // A trim writes its new file before the old one goes, and many rings can overflow at once.
        // An erasure cannot be put off as a trim can, so it has the ballast to itself.
        let space = self.disk.space()?;
        let erases = changes.scrub_owed != Scrub::Nothing;
        let ballast_bytes = if erases { 0 } else { space.ballast_bytes };
        writer.trim_bytes_left = space.free_bytes.saturating_add(ballast_bytes) / 2;
        let applied = marks.iter().map(|mark| mark.position).collect();
        let mut ledger = Ledger {
            run: self.journal_status.run,
            applied,
            log,
            ..self.ledger.clone()
        };
        let mut updates = Vec::new();
        let mut committing = false;
        let outcome = self.catalog.transaction(|| {
            updates = write_changes(&self.catalog, &mut writer, changes, &mut ledger, pace)?;
            committing = true;
            Ok(())
        });
        let turnover = writer.store.finish();
        self.last_file = turnover.last_file;
        match &outcome {
            Ok(()) => {
                self.ledger = ledger;
                self.attrition.add(&changes.attrition);
                self.attrition.add(&writer.attrition);
                self.obsolete.extend(turnover.replaced);
                self.obsolete.append(&mut self.doubtful);
            }
            Err(error) if committing && !error.is_disk_full() => {
                self.doubtful.extend(turnover.created)
            }
            Err(_) => self.delete_rings(turnover.created),
        }
        for update in &updates {
            self.largest_ring_bytes = self.largest_ring_bytes.max(update.room.ring.bytes);
        }
        outcome.map(|()| updates)
    }
}
