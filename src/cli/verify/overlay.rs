//! Lets the server's own storage code run on a damaged directory without harming what is there.

use std::io;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::log;
use crate::storage::disk::{CATALOG_FILE, DataDirectory, Disk, File, Mode, ROOMS_DIRECTORY};

/// Deletes nothing, and never writes to the data directory's own catalog or journals.
pub struct Overlay {
    data: DataDirectory,
    /// Holds a catalog and journals that take the place of the directory's own.
    stage: Option<DataDirectory>,
}

impl Overlay {
    pub fn read_only(root: &Path) -> io::Result<Self> {
        Ok(Self {
            data: DataDirectory::beside_server(root)?,
            stage: None,
        })
    }

    /// Ring files are still the directory's own. A checkpoint only adds files, and bytes past a recorded length.
    pub fn staged(root: &Path, stage: DataDirectory) -> io::Result<Self> {
        Ok(Self {
            stage: Some(stage),
            ..Self::read_only(root)?
        })
    }

    fn holder(&self, path: &str) -> &DataDirectory {
        self.stage
            .as_ref()
            .filter(|_| !path.starts_with(ROOMS_DIRECTORY))
            .unwrap_or(&self.data)
    }
}

impl Disk for Overlay {
    fn open(&self, path: &str, mode: Mode) -> io::Result<Arc<dyn File>> {
        self.holder(path).open(
            path,
            if self.stage.is_some() {
                mode
            } else {
                Mode::Read
            },
        )
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        self.holder(directory).list(directory)
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        self.holder(directory).sync_directory(directory)
    }

    fn sync_volume(&self) -> io::Result<()> {
        self.data.sync_volume()
    }

    /// An ordinary read-only connection still creates the log, and rewrites its index. One that has the file to itself
    /// keeps the index in memory, and the directory's lock stands in for SQLite's.
    fn open_catalog(&self) -> rusqlite::Result<Connection> {
        if let Some(stage) = &self.stage {
            return stage.open_catalog();
        }
        let path = self.data.root().join(CATALOG_FILE);
        let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let option = if self.data.root().join(log::FILE).exists() {
            "vfs=unix-none"
        } else {
            "immutable=1"
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{path}?{option}"), flags)?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        Ok(connection)
    }

    fn hold_ballast(&self) -> io::Result<()> {
        Ok(())
    }

    fn release_ballast(&self) {}
}
