//! Opens a data directory: its locks, its format stamp, and the layout of a new one.

use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, OpenFlags};

use super::volume::{FileSystem, free_bytes, kernel_release};
use super::{
    ASIDE_DIRECTORY, BALLAST_FILE, CATALOG_FILE, CATALOG_LOG_FILE, Disk, FORMAT_FILE,
    FORMAT_VERSION, INCOMING_DIRECTORY, JOURNAL_DIRECTORY, MEMBERSHIP_FILE, Mode, ROOMS_DIRECTORY,
    SOCKET_FILE, STAGE_DIRECTORY, UNFINISHED_FILE,
};
use crate::storage::catalog::Catalog;

/// The `FORMAT` file has this name until the rest of a new directory is in place.
const FORMAT_DRAFT_FILE: &str = "FORMAT.new";

/// What the caller expects to find in the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Our data, or nothing yet. This is how a server opens it.
    Any,
    /// Our data.
    Existing,
    /// Our data, which the operator has named as a backup.
    Backup,
    /// Nothing. The directory is marked unfinished, and opens again only after `mark_finished`.
    New,
}

/// Holds the directory's locks for as long as it lives.
#[derive(Debug)]
pub struct DataDirectory {
    root: PathBuf,
    pub(super) handle: fs::File,
    /// The `FORMAT` file. It is locked too, since on NFS a directory's lock is seen by one host only.
    stamp: Option<fs::File>,
    /// This stays open, because a failed sync of it ends the process, and a lack of descriptors must not.
    pub(super) journals: Option<fs::File>,
    pub(super) has_sound_syncfs: bool,
}

pub(super) fn is_ours(name: &str) -> bool {
    let names = [
        FORMAT_FILE,
        UNFINISHED_FILE,
        BALLAST_FILE,
        SOCKET_FILE,
        JOURNAL_DIRECTORY,
        ROOMS_DIRECTORY,
        STAGE_DIRECTORY,
        ASIDE_DIRECTORY,
        INCOMING_DIRECTORY,
    ];
    name.starts_with(CATALOG_FILE) || name.starts_with(MEMBERSHIP_FILE) || names.contains(&name)
}

fn explain_lock(outcome: Result<(), fs::TryLockError>) -> anyhow::Result<()> {
    match outcome {
        Ok(()) => Ok(()),
        Err(fs::TryLockError::WouldBlock) => {
            bail!("in use by another technocore-chat; stop that one first")
        }
        Err(fs::TryLockError::Error(error)) => Err(error).context("cannot lock it"),
    }
}

impl DataDirectory {
    pub fn open(root: &Path, contents: Contents) -> anyhow::Result<Self> {
        Self::lock_and_check(root, contents)
            .with_context(|| format!("data directory {}", root.display()))
    }

    /// Opens the directory for reading beside a running server, which has checked it and holds its locks.
    pub fn beside_server(root: &Path) -> io::Result<Self> {
        let handle = fs::File::open(root)?;
        let has_sound_syncfs = FileSystem::of(&handle)?.has_sound_syncfs(&kernel_release());
        Ok(Self {
            root: root.to_owned(),
            handle,
            stamp: None,
            journals: None,
            has_sound_syncfs,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn free_bytes(&self) -> io::Result<u64> {
        free_bytes(&self.handle)
    }

    /// Makes everything written so far durable, and then lets the directory be opened.
    pub fn mark_finished(&self) -> io::Result<()> {
        self.sync_volume()?;
        self.remove(UNFINISHED_FILE)?;
        self.handle.sync_all()
    }

    /// Refuses another user's directory. That user's server could not open what root writes there.
    pub fn check_owner(&self) -> anyhow::Result<()> {
        let owner = fs::metadata(self.root.join(FORMAT_FILE))?.uid();
        ensure!(
            owner == rustix::process::geteuid().as_raw(),
            "its files belong to uid {owner}; run this as that user"
        );
        Ok(())
    }

    /// Opens the catalog so that none of its files changes. The directory's lock stands in for SQLite's.
    ///
    /// An ordinary read-only connection still creates the log, and an index of it. One that has the
    /// file to itself keeps the index in memory.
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

    fn lock_and_check(root: &Path, contents: Contents) -> anyhow::Result<Self> {
        if matches!(contents, Contents::Any | Contents::New) {
            fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(root)?;
        }
        let mut directory = Self::beside_server(root)?;
        explain_lock(directory.handle.try_lock())?;
        ensure!(
            !root.join(UNFINISHED_FILE).try_exists()?,
            "holds an import, a backup or a restore that was interrupted; \
             empty it and run that command again"
        );
        let stamp = match (root.join(FORMAT_FILE).try_exists()?, contents) {
            (true, Contents::New) => bail!("already holds data; name a new or empty directory"),
            (true, _) => directory.check_existing()?,
            (false, _) if directory.has_lost_its_stamp()? => bail!(
                "has lost its FORMAT file; restore it, or write {FORMAT_VERSION} to it if this \
                 version or an earlier one made the data"
            ),
            (false, Contents::Backup) => bail!("holds no technocore-chat data; name a backup"),
            (false, Contents::Existing) => bail!("holds no technocore-chat data; set CHAT_ROOT"),
            (false, _) => directory.lay_out(contents)?,
        };
        if contents == Contents::Any && !FileSystem::of(&stamp)?.keeps_reservations(&stamp) {
            tracing::warn!(
                "this file system cannot reserve space, so if it fills up the server may exit \
                 instead of refusing writes; no answered write is lost either way"
            );
        }
        directory.stamp = Some(stamp);
        directory.journals = Some(directory.open_file(JOURNAL_DIRECTORY, Mode::Read)?);
        // A volume that an orchestrator mounts may belong to someone else. The files in it are still private.
        if let Err(error) = directory.make_private() {
            tracing::warn!(%error, "cannot make the data directory private");
        }
        // A VACUUM copies every note, and a container may have no other volume that is writable. The
        // setting is the whole process's, and only a directory that cannot be written to refuses it.
        let temporary = root.to_string_lossy();
        let _ =
            Connection::open_in_memory()?.pragma_update(None, "temp_store_directory", temporary);
        Ok(directory)
    }

    /// A directory that is shared with other programs, such as `/tmp`, keeps its mode.
    fn make_private(&self) -> anyhow::Result<()> {
        if self.handle.metadata()?.mode() & 0o077 == 0 {
            return Ok(());
        }
        let names = self.list("")?;
        ensure!(
            names
                .iter()
                .all(|name| is_ours(name) || name == "lost+found"),
            "it holds other programs' files too"
        );
        let private = fs::Permissions::from_mode(0o700);
        Ok(self.handle.set_permissions(private)?)
    }

    /// Returns the `FORMAT` file, locked.
    fn check_existing(&self) -> anyhow::Result<fs::File> {
        let stamp = self.lock_stamp()?;
        let version: u32 = io::read_to_string(&stamp)?
            .trim()
            .parse()
            .context("its FORMAT file holds no version")?;
        ensure!(
            version <= FORMAT_VERSION,
            "has format {version}, and this binary knows {FORMAT_VERSION}; upgrade it"
        );
        // A process that is killed inside a commit leaves it visible but not durable. Journals are
        // deleted on that commit's word, so it is synced first.
        match self.open(CATALOG_LOG_FILE, Mode::Read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            log => log?.sync()?,
        }
        // Tools such as git and some archivers drop empty directories.
        self.create_subdirectories()?;
        self.handle.sync_all()?;
        Ok(stamp)
    }

    /// NFS gives an exclusive lock only on a file that is open for writing. Whoever cannot write, as
    /// on a read-only snapshot, takes a shared lock, which still keeps a server out.
    fn lock_stamp(&self) -> anyhow::Result<fs::File> {
        if let Ok(stamp) = self.open_file(FORMAT_FILE, Mode::Write) {
            explain_lock(stamp.try_lock())?;
            return Ok(stamp);
        }
        let stamp = self.open_file(FORMAT_FILE, Mode::Read)?;
        explain_lock(stamp.try_lock_shared())?;
        Ok(stamp)
    }

    fn has_lost_its_stamp(&self) -> io::Result<bool> {
        let is_used = |name| self.list(name).is_ok_and(|names| !names.is_empty());
        let has_catalog = self.root.join(CATALOG_FILE).try_exists()?;
        Ok(has_catalog && (is_used(ROOMS_DIRECTORY) || is_used(JOURNAL_DIRECTORY)))
    }

    /// Returns the `FORMAT` file, locked. It gets its name last, so after a crash this simply runs again.
    fn lay_out(&self, contents: Contents) -> anyhow::Result<fs::File> {
        for name in [ROOMS_DIRECTORY, JOURNAL_DIRECTORY, "notes"] {
            ensure!(
                !self.root.join(name).try_exists()? || self.list(name)?.is_empty(),
                "holds {name}/ but no FORMAT file; if it is the Python server's, copy it into a \
                 new directory with `technocore-chat import`"
            );
        }
        let stamp = self.open_file(FORMAT_DRAFT_FILE, Mode::Write)?;
        explain_lock(stamp.try_lock())?;
        ensure!(
            !self.root.join(FORMAT_FILE).try_exists()?,
            "another host has just begun to use it"
        );
        if contents == Contents::New {
            self.open(UNFINISHED_FILE, Mode::Write)?;
            self.handle.sync_all()?;
        }
        self.create_subdirectories()?;
        self.open(CATALOG_FILE, Mode::Write)?;
        Catalog::open(self)?.create_tables()?;
        stamp.write_all_at(format!("{FORMAT_VERSION}\n").as_bytes(), 0)?;
        stamp.sync_data()?;
        self.handle.sync_all()?;
        fs::rename(
            self.root.join(FORMAT_DRAFT_FILE),
            self.root.join(FORMAT_FILE),
        )?;
        // This also covers the new directory's own entry in its parents.
        self.sync_volume()?;
        Ok(stamp)
    }

    fn create_subdirectories(&self) -> io::Result<()> {
        self.create_directory(ROOMS_DIRECTORY)?;
        self.create_directory(JOURNAL_DIRECTORY)
    }
}
