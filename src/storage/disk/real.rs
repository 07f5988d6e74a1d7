//! `Disk`, on the real file system.

use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::sync::Arc;
use std::{fs, io};

use rusqlite::{Connection, OpenFlags};

use super::directory::is_ours;
use super::file::{RealFile, about};
use super::{
    ASIDE_DIRECTORY, BALLAST_FILE, CATALOG_FILE, DataDirectory, Disk, File, JOURNAL_DIRECTORY,
    Mode, VolumeSpace, aside_name, ballast,
};
use crate::protocol::Timestamp;

impl DataDirectory {
    pub(super) fn open_file(&self, path: &str, mode: Mode) -> io::Result<fs::File> {
        let is_core = |name: &str| name.starts_with("core-");
        debug_assert!(
            !std::thread::current().name().is_some_and(is_core),
            "a core waits for the disk"
        );
        fs::File::options()
            .read(true)
            .write(mode == Mode::Write)
            .append(mode == Mode::Append)
            .create(mode != Mode::Read)
            .mode(0o600)
            .open(self.root().join(path))
            .map_err(about(path))
    }

    pub(in crate::storage) fn create_directory(&self, path: &str) -> io::Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.root().join(path))
            .map_err(about(path))
    }

    /// Syncs what is at `path`, and everything below it.
    fn sync_tree(&self, path: &str) -> io::Result<()> {
        let kind = fs::symlink_metadata(self.root().join(path)).map_err(about(path))?;
        if kind.is_dir() {
            for name in self.list(path)? {
                self.sync_tree(&format!("{path}/{name}"))?;
            }
        } else if !kind.is_file() {
            return Ok(());
        }
        match self.open_file(path, Mode::Read) {
            // This process has not written to a file that it cannot open.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
            file => file?.sync_all().map_err(about(path)),
        }
    }

    /// Does what `syncfs` would, with one `fsync` for each file.
    fn sync_each_file(&self) -> io::Result<()> {
        for name in self.list("")? {
            if is_ours(&name) {
                self.sync_tree(&name)?;
            }
        }
        // The data directory may be new, and so may any of its parents. One that cannot be opened
        // or synced was not made by this process.
        self.handle.sync_all()?;
        for parent in self.root().canonicalize()?.ancestors().skip(1) {
            let _ = fs::File::open(parent).and_then(|parent| parent.sync_all());
        }
        Ok(())
    }
}

impl Disk for DataDirectory {
    fn open(&self, path: &str, mode: Mode) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(RealFile {
            file: self.open_file(path, mode)?,
            path: path.to_owned(),
        }))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(self.root().join(directory)).map_err(about(directory))? {
            let name = entry.map_err(about(directory))?.file_name();
            names.push(name.to_string_lossy().into_owned());
        }
        Ok(names)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match fs::remove_file(self.root().join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.map_err(about(path)),
        }
    }

    fn set_aside(&self, path: &str) -> io::Result<()> {
        self.create_directory(ASIDE_DIRECTORY)?;
        let mut target = self.root().join(ASIDE_DIRECTORY).join(aside_name(path));
        if target.exists() {
            target.add_extension(Timestamp::now().0.to_string());
        }
        fs::rename(self.root().join(path), target).map_err(about(path))?;
        self.sync_directory(ASIDE_DIRECTORY)?;
        self.handle.sync_all()
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        let outcome = match &self.journals {
            Some(journals) if directory == JOURNAL_DIRECTORY => journals.sync_all(),
            _ => self.open_file(directory, Mode::Read)?.sync_all(),
        };
        outcome.map_err(about(directory))
    }

    fn sync_volume(&self) -> io::Result<()> {
        if self.has_sound_syncfs {
            rustix::fs::syncfs(&self.handle).map_err(about(""))
        } else {
            self.sync_each_file()
        }
    }

    fn syncs_volume_at_once(&self) -> bool {
        self.has_sound_syncfs
    }

    /// This never creates the file, since a missing catalog is damage and not an empty service.
    ///
    /// `unix-excl` keeps the catalog to this process, and the log's index in memory. SQLite would
    /// otherwise map the index from a file, and a full disk would then end the process with SIGBUS.
    fn open_catalog(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Connection::open_with_flags_and_vfs(self.root().join(CATALOG_FILE), flags, c"unix-excl")
    }

    fn space(&self) -> io::Result<VolumeSpace> {
        let ballast_bytes = match fs::metadata(self.root().join(BALLAST_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            found => ballast::size(&found.map_err(about(BALLAST_FILE))?),
        };
        let volume = rustix::fs::fstatvfs(&self.handle)?;
        Ok(VolumeSpace {
            volume_bytes: volume.f_blocks * volume.f_frsize,
            free_bytes: self.free_bytes()?,
            ballast_bytes,
        })
    }

    fn hold_ballast(&self, bytes: u64) -> io::Result<()> {
        let file = self.open_file(BALLAST_FILE, Mode::Write)?;
        ballast::resize(&file, bytes).map_err(about(BALLAST_FILE))
    }

    fn release_ballast(&self) {
        // ext4 hands freed blocks out again only after its own journal has committed.
        let outcome = self
            .remove(BALLAST_FILE)
            .and_then(|()| self.handle.sync_all());
        if let Err(error) = outcome {
            tracing::warn!(%error, "cannot release the ballast");
        }
    }
}
