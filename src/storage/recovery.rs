//! A start: find what the last checkpoint saved, and what the journals hold beyond it.
//!
//! Nothing here needs free space, so a server starts on a full disk.

use std::sync::Arc;

use ahash::AHashSet;

use super::catalog::{Catalog, StoredRoom};
use super::disk::{Disk, JOURNAL_DIRECTORY, Mode, ROOMS_DIRECTORY};
use super::journal::{JournalStatus, Stream, list_streams};
use super::ring::Ring;
use super::{Checkpointer, Result};
use crate::config::Settings;

pub struct Recovered {
    /// Its first checkpoint saves `streams`.
    pub checkpointer: Checkpointer,
    pub journal_status: Arc<JournalStatus>,
    /// The rooms as last saved.
    pub rooms: Vec<StoredRoom>,

    /// What happened since, in order, and whole.
    pub streams: Vec<Stream>,
}

pub fn recover(disk: Arc<dyn Disk>, settings: Arc<Settings>) -> Result<Recovered> {
    let open =
        || Catalog::open_for_writing(&*disk).and_then(|catalog| Ok((catalog.ledger()?, catalog)));
    // SQLite rebuilds its index of the log at each start, which takes a few blocks.
    let (ledger, catalog) = open().or_else(|_| {
        disk.release_ballast();
        open()
    })?;
    let rooms = catalog.rooms()?;

    // What is replayed becomes visible, so it must be durable first: a killed process leaves unsynced frames.
    disk.sync_directory(JOURNAL_DIRECTORY)?;
    let mut last_run = ledger.run;
    let mut streams = Vec::new();
    for (id, segments) in list_streams(&*disk)? {
        last_run = last_run.max(id.run);
        let Some(applied) = ledger.applied_position(id) else {
            continue;
        };
        // The catalog is older than the files, or a segment is lost. Going on would delete rings as orphans.
        if segments[0].start > applied {
            return Err(id.damage(applied));
        }
        for segment in &segments {
            let file = disk.open(&segment.path(), Mode::Read)?;
            file.sync()?;
            file.drop_cached_pages()?;
        }
        let mut stream = Stream::read(&*disk, id, &segments, applied..u64::MAX)?;
        if let dropped_bytes @ 1.. = stream.cut_torn_end()? {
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
    remove_orphans(&*disk, &rooms)?;

    let lag_bytes = streams.iter().map(|stream| stream.bytes.len() as u64).sum();
    let journal_status = Arc::new(JournalStatus::new(last_run + 1, settings.cores, lag_bytes));

    let inherited = streams
        .iter()
        .map(|stream| (stream.id, stream.end()))
        .collect();
    let checkpointer = Checkpointer::new(
        disk,
        settings,
        journal_status.clone(),
        catalog,
        ledger,
        inherited,
    );
    Ok(Recovered {
        checkpointer,
        journal_status,
        rooms,
        streams,
    })
}

/// Deletes the ring files that `rooms` does not name: a checkpoint's leavings.
pub fn remove_orphans(disk: &dyn Disk, rooms: &[StoredRoom]) -> Result<()> {
    let named: AHashSet<_> = rooms
        .iter()
        .map(|room| (&room.name, room.ring.file))
        .collect();
    for file_name in disk.list(ROOMS_DIRECTORY)? {
        let Some((name, file)) = Ring::parse_file_name(&file_name) else {
            continue;
        };
        if !named.contains(&(&name, file)) {
            disk.remove(&format!("{ROOMS_DIRECTORY}/{file_name}"))?;
        }
    }
    Ok(())
}
