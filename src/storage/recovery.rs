//! A start: find what the last checkpoint saved, and what the journals hold beyond it.
//!
//! Only a migration needs free space, so a server starts on a full disk.

use std::sync::Arc;

use ahash::AHashSet;

use super::catalog::{Catalog, Ledger, StoredRoom};
use super::checkpoint::Changes;
use super::disk::{Disk, JOURNAL_DIRECTORY, Mode, ROOMS_DIRECTORY};
use super::format::DataFormat;
use super::headroom::Headroom;
use super::heads::Heads;
use super::journal::{JournalStatus, Stretch, list_streams};
use super::migrate::migrate;
use super::ring::Ring;
use super::slab::FreeSlots;
use super::{Checkpointer, Result};
use crate::config::Settings;
use crate::protocol::Name;

pub struct Recovered {
    /// Its first checkpoint saves `streams`.
    pub checkpointer: Checkpointer,
    pub journal_status: Arc<JournalStatus>,
    /// The rooms as they were last saved.
    pub rooms: Vec<StoredRoom>,
    /// What happened since, in order, and in whole frames.
    pub streams: Vec<Stretch>,
}

pub fn recover(disk: Arc<dyn Disk>, settings: Arc<Settings>) -> Result<Recovered> {
    if is_short_of_space(&*disk, &settings)
        && let Err(error) = free_old_reserves(&*disk)
    {
        tracing::warn!(%error, "cannot free what the old journals had reserved");
    }
    // SQLite may have to create its log, which takes space.
    let catalog = open_catalog(&*disk).or_else(|_| {
        disk.release_ballast();
        open_catalog(&*disk)
    })?;
    // A log that a full disk has kept from being moved would take all that the journals are about to need.
    catalog.stop_moving_log()?;
    migrate(&*disk, &catalog)?;
    let ledger = catalog.ledger()?;
    let rooms = catalog.rooms()?;
    let Unapplied { streams, last_run } = read_unapplied(&*disk, &ledger)?;
    let undeleted = remove_orphans(&*disk, &rooms)?;
    let free_slots = FreeSlots::beside(&*disk, &rooms)?;

    let lag_bytes = streams.iter().map(|stream| stream.bytes.len() as u64).sum();
    let mut journal_status = JournalStatus::new(last_run + 1, settings.cores, lag_bytes);
    journal_status.is_in_cluster = settings.cluster.is_some();
    let journal_status = Arc::new(journal_status);
    let inherited = streams
        .iter()
        .map(|stream| (stream.id, stream.end()))
        .collect();
    let mut checkpointer = Checkpointer::new(
        disk,
        settings,
        journal_status.clone(),
        catalog,
        ledger,
        free_slots,
        inherited,
    );
    checkpointer.delete_later(undeleted);
    Ok(Recovered {
        checkpointer,
        journal_status,
        rooms,
        streams,
    })
}

fn is_short_of_space(disk: &dyn Disk, settings: &Settings) -> bool {
    disk.space().is_ok_and(|space| {
        let headroom = Headroom {
            free_bytes: space.free_bytes,
            cores: settings.cores as u64,
        };
        space.free_bytes < headroom.free_bytes_min()
    })
}

/// Hands the space that earlier runs reserved past their segments' ends on to this run's journals.
/// Those segments go only after a checkpoint, which a full disk may not allow.
fn free_old_reserves(disk: &dyn Disk) -> Result<()> {
    for segment in list_streams(disk)?.values().flatten() {
        let file = disk.open(&segment.path(), Mode::Write)?;
        file.truncate(file.size()?)?;
    }
    // ext4 hands freed blocks out again only after its own journal has committed.
    Ok(disk.sync_directory(JOURNAL_DIRECTORY)?)
}

fn open_catalog(disk: &dyn Disk) -> Result<Catalog> {
    let catalog = Catalog::open_for_writing(disk)?;
    // SQLite touches its files only at the first read.
    DataFormat::of(&catalog)?;
    Ok(catalog)
}

/// What the journals hold beyond the ledger's positions.
pub(super) struct Unapplied {
    pub streams: Vec<Stretch>,
    /// The highest run that the ledger or any file names.
    pub last_run: u64,
}

impl Unapplied {
    /// Folds all the entries, which must continue `catalog`, into their net changes.
    pub fn fold(&self, catalog: &Catalog, format: DataFormat) -> Result<Changes<'_>> {
        let mut changes = Changes::default();
        let mut heads = Heads::new(catalog);
        for stream in &self.streams {
            for (position, frame) in stream.frames() {
                let damage = || stream.id.damage(position);
                for entry in format.entries(frame.payload).ok_or_else(damage)? {
                    if !heads.advance(&entry)? {
                        return Err(damage());
                    }
                    changes.add(entry);
                }
            }
        }
        Ok(changes)
    }
}

pub(super) fn read_unapplied(disk: &dyn Disk, ledger: &Ledger) -> Result<Unapplied> {
    // A killed process leaves unsynced frames. What is replayed becomes visible, so it is synced first.
    disk.sync_directory(JOURNAL_DIRECTORY)?;
    let mut last_run = ledger.run;
    let mut streams = Vec::new();
    for (id, segments) in list_streams(disk)? {
        last_run = last_run.max(id.run);
        let Some(applied) = ledger.applied_position(id) else {
            continue;
        };
        // The catalog is older than the files, or a segment is lost. To go on would delete good
        // ring files as orphans.
        if segments[0].start > applied {
            return Err(id.damage(applied));
        }
        for segment in &segments {
            let file = disk.open(&segment.path(), Mode::Read)?;
            file.sync()?;
            file.drop_cached_pages()?;
        }
        let mut stream = Stretch::read(disk, id, &segments, applied..u64::MAX)?;
        let dropped_bytes = stream.cut_torn_end()?;
        if dropped_bytes > 0 {
            let journal = format!("{}-{}", id.run, id.core);
            let offset = stream.end();
            tracing::warn!(
                journal,
                offset,
                dropped_bytes,
                "dropped the torn end of a journal"
            );
        }
        streams.push(stream);
    }
    Ok(Unapplied { streams, last_run })
}

/// Deletes the ring files that `rooms` does not name, which an interrupted checkpoint leaves behind.
/// Returns those that cannot be deleted.
pub fn remove_orphans(disk: &dyn Disk, rooms: &[StoredRoom]) -> Result<Vec<(Name, Ring)>> {
    let mut undeleted = Vec::new();
    for (name, ring) in orphans(disk, rooms)? {
        if let Err(error) = disk.remove(&ring.path(&name)) {
            tracing::warn!(%error, "cannot delete an obsolete file");
            undeleted.push((name, ring));
        }
    }
    Ok(undeleted)
}

/// Lists the ring files that `rooms` does not name. Only the `file` of each `Ring` is known.
pub(super) fn orphans(disk: &dyn Disk, rooms: &[StoredRoom]) -> Result<Vec<(Name, Ring)>> {
    let named: AHashSet<_> = rooms
        .iter()
        .filter(|room| room.ring.slot.is_none())
        .map(|room| (&room.name, room.ring.file))
        .collect();
    let mut orphans = Vec::new();
    for file_name in disk.list(ROOMS_DIRECTORY)? {
        if let Some((name, file)) = Ring::parse_file_name(&file_name)
            && !named.contains(&(&name, file))
        {
            let ring = Ring {
                file,
                ..Ring::default()
            };
            orphans.push((name, ring));
        }
    }
    Ok(orphans)
}
