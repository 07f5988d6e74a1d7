//! Copies a data directory into a new one, on which a server starts as it is.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};

use super::catalog::StoredRoom;
use super::disk::{
    CATALOG_FILE, CATALOG_LOG_FILE, DataDirectory, Disk, FORMAT_FILE, Mode, SLAB_FILE,
    is_fault_of_one_file,
};
use super::journal::list_streams;
use super::{Report, slab};

/// Fills a new directory from another one.
pub struct Copier<'a> {
    pub source: &'a DataDirectory,
    pub copy: &'a DataDirectory,
    pub report: Report,
}

impl Copier<'_> {
    /// Copies a directory on which no server runs.
    pub fn copy_all(&self) -> Result<()> {
        self.copy_catalog(u64::MAX)?;
        for segment in list_streams(self.source)?.values().flatten() {
            self.copy_file(&segment.path(), u64::MAX)?;
        }
        self.copy_rings()
    }

    /// Copies the catalog with the first `log_bytes` of its log. A server must be holding the log.
    pub fn copy_catalog(&self, log_bytes: u64) -> Result<()> {
        let _progress = self.report.progress("copying the catalog", None);
        // A new directory is laid out in the current format, but a copy keeps that of its source.
        for (name, bytes_max) in [
            (FORMAT_FILE, u64::MAX),
            (CATALOG_FILE, u64::MAX),
            (CATALOG_LOG_FILE, log_bytes),
        ] {
            self.copy.remove(name)?;
            self.copy_file(name, bytes_max)?;
        }
        Ok(())
    }

    /// Copies the rings that the copy's catalog names. A server must not delete them meanwhile.
    ///
    /// A ring is only appended to, so its recorded length gives the content that it had then.
    pub fn copy_rings(&self) -> Result<()> {
        let mut rooms = self.copy.open_catalog_unchanged()?.rooms()?;
        rooms.sort_by_key(|room| room.ring.slot);
        let progress = self.report.progress("copying rooms", Some(rooms.len()));
        let slabs = match slab::open(self.source)? {
            Some(slab) => Some((slab, self.copy.open(SLAB_FILE, Mode::Write)?)),
            None => None,
        };
        for StoredRoom { name, ring, .. } in rooms {
            progress.step();
            let outcome = match (slab::used_offsets(&name, &ring), &slabs) {
                (Some(offsets), Some((from, to))) => slab::read_bytes(&**from, offsets.clone())
                    .and_then(|bytes| to.write_all_at(&bytes, offsets.start)),
                _ => self.try_to_copy(&ring.path(&name), ring.bytes),
            };
            // One bad ring must not cost the others their copy. The check of the copy names it.
            match outcome {
                Err(error) if is_fault_of_one_file(&error) => {
                    self.copy.remove(&ring.path(&name))?;
                    let place = ring.place(&name);
                    self.report
                        .say(format_args!("cannot read {place}: {error}"))?;
                }
                outcome => outcome.with_context(|| format!("cannot copy {}", ring.place(&name)))?,
            }
        }
        Ok(())
    }

    fn copy_file(&self, path: &str, bytes_max: u64) -> Result<()> {
        let outcome = self.try_to_copy(path, bytes_max);
        outcome.with_context(|| format!("cannot copy {path}"))
    }

    /// A file that is missing stays missing, for the check of the copy to judge.
    fn try_to_copy(&self, path: &str, bytes_max: u64) -> io::Result<()> {
        let from = match File::open(self.source.root().join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            from => from?,
        };
        let mut to = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.copy.root().join(path))?;
        io::copy(&mut from.take(bytes_max), &mut to).map(drop)
    }
}
