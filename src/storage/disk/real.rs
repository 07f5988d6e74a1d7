//! The data directory on the real file system: its layout, lock and format stamp.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};
use rustix::fs::{Advice, FallocateFlags};

use super::{
    CATALOG_FILE, CATALOG_LOG_FILE, Disk, FORMAT_FILE, File, JOURNAL_DIRECTORY, Mode,
    ROOMS_DIRECTORY, UNFINISHED_FILE,
};
use crate::config::limits::BALLAST_BYTES_MAX;
use crate::storage::catalog::Catalog;

pub const FORMAT_VERSION: u32 = 2;
const BALLAST_FILE: &str = "ballast";
pub const SOCKET_FILE: &str = "admin.sock";
/// Where a repair works, and where it leaves the damaged files.
pub const STAGE_DIRECTORY: &str = "repair";
pub const ASIDE_DIRECTORY: &str = "damaged";

/// What the caller expects to find in the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Our data, or nothing yet.
    Any,
    /// Our data.
    Existing,
    /// Our data, which is only read and may be on a volume that is mounted read-only.
    Backup,
    /// Nothing. The directory is marked unfinished, and opens again only after `mark_finished`.
    New,
}

/// Holds the directory's lock for as long as it lives.
#[derive(Debug)]
pub struct DataDirectory {
    root: PathBuf,
    handle: fs::File,
    /// Kept open, because a failed sync of it ends the process, and running out of descriptors must not.
    journals: OnceLock<fs::File>,
}

impl DataDirectory {
    pub fn open(root: &Path, contents: Contents) -> anyhow::Result<Self> {
        Self::lock_and_check(root, contents)
            .with_context(|| format!("data directory {}", root.display()))
    }

    /// For reading beside a running server, which has checked the directory and holds its lock.
    pub fn beside_server(root: &Path) -> io::Result<Self> {
        Ok(Self {
            root: root.to_owned(),
            handle: fs::File::open(root)?,
            journals: OnceLock::new(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Makes everything written so far durable, and then lets the directory be opened.
    pub fn mark_finished(&self) -> io::Result<()> {
        self.sync_volume()?;
        self.remove(UNFINISHED_FILE)?;
        self.handle.sync_all()
    }

    /// Opens the catalog so that none of its files changes. The caller must hold the directory's lock.
    ///
    /// An ordinary read-only connection still creates the log, and rewrites its index. One that has
    /// the file to itself keeps the index in memory.
    pub fn open_catalog_unchanged(&self) -> crate::storage::Result<Catalog> {
        let path = self.root.join(CATALOG_FILE);
        let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let option = if self.root.join(CATALOG_LOG_FILE).exists() {
            "vfs=unix-none"
        } else {
            "immutable=1"
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(format!("file:{path}?{option}"), flags)?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
        Catalog::on(connection)
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        free_bytes(&self.handle)
    }

    fn lock_and_check(root: &Path, contents: Contents) -> anyhow::Result<Self> {
        if matches!(contents, Contents::Any | Contents::New) {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(root)?;
        }
        let directory = Self::beside_server(root)?;
        match directory.handle.try_lock() {
            Err(fs::TryLockError::WouldBlock) => {
                bail!("in use by another technocore-chat; stop that one first")
            }
            other => other?,
        }
        ensure!(
            !root.join(UNFINISHED_FILE).try_exists()?,
            "holds an import, a backup or a restore that was interrupted; empty it and run that command again"
        );
        match (fs::read_to_string(root.join(FORMAT_FILE)), contents) {
            (Ok(_), Contents::New) => bail!("already holds data; name a new or empty directory"),
            (Ok(stamp), _) => directory.check_existing(&stamp)?,
            (Err(error), _) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            (Err(_), _) if directory.has_lost_its_stamp()? => {
                bail!(
                    "has lost its FORMAT file; restore it, or write {FORMAT_VERSION} to it if this version made the data"
                )
            }
            (Err(_), Contents::Backup) => bail!("holds no technocore-chat data; name a backup"),
            (Err(_), Contents::Existing) => bail!("holds no technocore-chat data; set CHAT_ROOT"),
            (Err(_), _) => directory.lay_out(contents)?,
        }
        let _ = directory
            .journals
            .set(fs::File::open(root.join(JOURNAL_DIRECTORY))?);
        // A volume that an orchestrator mounts may belong to someone else; the files in it are still private.
        if let Err(error) = directory.make_private() {
            tracing::warn!(%error, "cannot make the data directory private");
        }
        // A VACUUM copies every note, which belongs on this volume; a container may have no other that is writable.
        // The setting is the whole process's, and only a directory that cannot be written to refuses it.
        let _ = Connection::open_in_memory()?.pragma_update(
            None,
            "temp_store_directory",
            root.to_string_lossy(),
        );
        Ok(directory)
    }

    /// A directory that is shared with other programs, such as `/tmp`, keeps its mode.
    fn make_private(&self) -> anyhow::Result<()> {
        let files = [FORMAT_FILE, UNFINISHED_FILE, BALLAST_FILE, SOCKET_FILE];
        let directories = [
            JOURNAL_DIRECTORY,
            ROOMS_DIRECTORY,
            STAGE_DIRECTORY,
            ASIDE_DIRECTORY,
            "lost+found",
        ];
        let is_ours = |name: &str| {
            name.starts_with(CATALOG_FILE) || files.contains(&name) || directories.contains(&name)
        };
        if self.handle.metadata()?.mode() & 0o077 != 0 {
            ensure!(
                self.list("")?.iter().all(|name| is_ours(name)),
                "it holds other programs' files too"
            );
            self.handle
                .set_permissions(fs::Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    /// What root writes into another user's directory, that user's server could not open.
    pub fn check_owner(&self) -> anyhow::Result<()> {
        let owner = fs::metadata(self.root.join(FORMAT_FILE))?.uid();
        ensure!(
            owner == rustix::process::geteuid().as_raw(),
            "its files belong to uid {owner}; run this as that user"
        );
        Ok(())
    }

    fn check_existing(&self, stamp: &str) -> anyhow::Result<()> {
        let version: u32 = stamp
            .trim()
            .parse()
            .context("its FORMAT file holds no version")?;
        ensure!(
            version <= FORMAT_VERSION,
            "has format {version}, and this binary knows {FORMAT_VERSION}; upgrade it"
        );
        // A process killed inside a commit leaves it visible but not durable, and journals are deleted on its word.
        match fs::File::open(self.root.join(CATALOG_LOG_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            log => log?.sync_data()?,
        }
        // Tools such as git and some archivers drop empty directories.
        self.create_subdirectories()?;
        Ok(self.handle.sync_all()?)
    }

    fn has_lost_its_stamp(&self) -> io::Result<bool> {
        let is_used = |name| self.list(name).is_ok_and(|names| !names.is_empty());
        Ok(self.root.join(CATALOG_FILE).try_exists()?
            && [ROOMS_DIRECTORY, JOURNAL_DIRECTORY]
                .into_iter()
                .any(is_used))
    }

    /// The stamp is written last, so a crash in here is simply begun again.
    fn lay_out(&self, contents: Contents) -> anyhow::Result<()> {
        for name in [ROOMS_DIRECTORY, JOURNAL_DIRECTORY, "notes"] {
            ensure!(
                !self.root.join(name).try_exists()? || self.list(name)?.is_empty(),
                "holds {name}/ but no FORMAT file; if it is the Python server's, copy it into a new directory with \
                 `technocore-chat import`"
            );
        }
        if contents == Contents::New {
            self.open(UNFINISHED_FILE, Mode::Write)?;
            self.handle.sync_all()?;
        }
        self.create_subdirectories()?;
        self.open(CATALOG_FILE, Mode::Write)?;
        Catalog::open(self)?.create_tables()?;
        let draft = self.open("FORMAT.new", Mode::Write)?;
        draft.write_all_at(format!("{FORMAT_VERSION}\n").as_bytes(), 0)?;
        draft.sync()?;
        self.handle.sync_all()?;
        fs::rename(self.root.join("FORMAT.new"), self.root.join(FORMAT_FILE))?;
        // This also covers the new directory's own entry in its parents.
        Ok(self.sync_volume()?)
    }

    fn create_subdirectories(&self) -> io::Result<()> {
        let create = |name| {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(self.root.join(name))
        };
        [ROOMS_DIRECTORY, JOURNAL_DIRECTORY]
            .into_iter()
            .try_for_each(create)
    }
}

impl Disk for DataDirectory {
    fn open(&self, path: &str, mode: Mode) -> io::Result<Arc<dyn File>> {
        let mut options = OpenOptions::new();
        options
            .read(true)
            .write(mode == Mode::Write)
            .append(mode == Mode::Append)
            .create(mode != Mode::Read);
        match options.mode(0o600).open(self.root.join(path)) {
            // The path itself may hold an unlisted name.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let advice = "every file in the data directory must belong to the server's user";
                Err(io::Error::new(error.kind(), format!("{error}: {advice}")))
            }
            file => Ok(Arc::new(file?)),
        }
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.root.join(directory))?;
        entries
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        match fs::remove_file(self.root.join(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        match self
            .journals
            .get()
            .filter(|_| directory == JOURNAL_DIRECTORY)
        {
            Some(journals) => journals.sync_all(),
            None => fs::File::open(self.root.join(directory))?.sync_all(),
        }
    }

    fn sync_volume(&self) -> io::Result<()> {
        Ok(rustix::fs::syncfs(&self.handle)?)
    }

    /// Never creates the file: a missing catalog is damage, not an empty service.
    fn open_catalog(&self) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        Connection::open_with_flags(self.root.join(CATALOG_FILE), flags)
    }

    fn hold_ballast(&self) -> io::Result<()> {
        let volume = rustix::fs::fstatvfs(&self.handle)?;
        let bytes = (volume.f_blocks * volume.f_frsize / 16).clamp(1, BALLAST_BYTES_MAX);
        if fs::metadata(self.root.join(BALLAST_FILE)).is_ok_and(|file| file.blocks() * 512 >= bytes)
        {
            return Ok(());
        }
        // A failed fallocate keeps what it got, which would take the last of the space.
        self.open(BALLAST_FILE, Mode::Write)?
            .reserve(0, bytes)
            .inspect_err(|_| self.release_ballast())
    }

    fn release_ballast(&self) {
        // ext4 hands freed blocks out again only after its own journal has committed.
        if let Err(error) = self
            .remove(BALLAST_FILE)
            .and_then(|()| self.handle.sync_all())
        {
            tracing::warn!(%error, "cannot release the ballast");
        }
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        FileExt::write_all_at(self, bytes, offset)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self).write_all(bytes)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn reserve(&self, offset: u64, bytes: u64) -> io::Result<()> {
        // Asking first keeps a doomed fallocate from taking the last blocks, and is all that can be done on a file
        // system that cannot reserve.
        if free_bytes(self)? < bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        match rustix::io::retry_on_intr(|| {
            rustix::fs::fallocate(self, FallocateFlags::KEEP_SIZE, offset, bytes)
        }) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            other => Ok(other?),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cached_pages(&self) -> io::Result<()> {
        Ok(rustix::fs::fadvise(self, 0, None, Advice::DontNeed)?)
    }
}

/// A volume that reports no size, as some virtual ones do, is taken to have space.
fn free_bytes(file: &fs::File) -> io::Result<u64> {
    let volume = rustix::fs::fstatvfs(file)?;
    Ok(if volume.f_blocks == 0 {
        u64::MAX
    } else {
        volume.f_bavail * volume.f_frsize
    })
}
