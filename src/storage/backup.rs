//! Copies a data directory into a new one, on which a server starts as it is.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};

use super::Report;
use super::catalog::Catalog;
use super::disk::{
    CATALOG_FILE, CATALOG_INDEX_FILE, CATALOG_LOG_FILE, DataDirectory, Disk, FORMAT_FILE, Mode,
};
use super::journal::list_streams;

/// Fills the new directory `copy` from `source`, on which no server runs.
pub fn copy_stopped(source: &DataDirectory, copy: &DataDirectory, report: Report) -> Result<()> {
    let progress = report.progress("copying the catalog and the journals", None);
    take_format_of(source, copy)?;
    copy_file(source, copy, CATALOG_FILE, u64::MAX)?;
    copy_file(source, copy, CATALOG_LOG_FILE, u64::MAX)?;
    for segment in list_streams(source)?.values().flatten() {
        copy_file(source, copy, &segment.path(), u64::MAX)?;
    }
    drop(progress);
    copy_rings(source, copy, report)
}

/// Fills the new directory `copy` from `source`, whose server must delete no ring file meanwhile.
///
/// The copy has what the server has checkpointed, and so needs no journal.
pub fn copy_running(source: &DataDirectory, copy: &DataDirectory, report: Report) -> Result<()> {
    let progress = report.progress("copying the catalog", None);
    take_format_of(source, copy)?;
    // SQLite fills an empty file, which keeps the mode that it has.
    copy.open(CATALOG_FILE, Mode::Write)?;
    Catalog::open(source)?.snapshot_into(&copy.root().join(CATALOG_FILE))?;
    Catalog::open(copy)?.use_log()?;
    drop(progress);
    copy_rings(source, copy, report)
}

/// A new directory is laid out in the current format, but a copy keeps that of its source.
fn take_format_of(source: &DataDirectory, copy: &DataDirectory) -> Result<()> {
    for name in [
        FORMAT_FILE,
        CATALOG_FILE,
        CATALOG_LOG_FILE,
        CATALOG_INDEX_FILE,
    ] {
        copy.remove(name)?;
    }
    copy_file(source, copy, FORMAT_FILE, u64::MAX)
}

/// A ring file is only appended to, so the length that the catalog records gives its content then.
fn copy_rings(source: &DataDirectory, copy: &DataDirectory, report: Report) -> Result<()> {
    let rooms = Catalog::open(copy)?.rooms()?;
    let progress = report.progress("copying rooms", Some(rooms.len()));
    for room in rooms {
        copy_file(source, copy, &room.ring.path(&room.name), room.ring.bytes)?;
        progress.step();
    }
    Ok(())
}

/// A file that is missing stays missing, for the check of the copy to judge.
fn copy_file(
    source: &DataDirectory,
    copy: &DataDirectory,
    path: &str,
    bytes_max: u64,
) -> Result<()> {
    let context = || format!("cannot copy {path}");
    let from = match File::open(source.root().join(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        from => from.with_context(context)?,
    };
    let mut to = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(copy.root().join(path))
        .with_context(context)?;
    io::copy(&mut from.take(bytes_max), &mut to).with_context(context)?;
    Ok(())
}
