//! Everything on disk: journals, rings and the catalog, and the tools that work on them.
//!
//! docs/storage.md gives the format and why it is safe. All calls here block, so no core makes one.

// A new kind of entry must not compile until every match has decided what to do with it.
#![deny(clippy::wildcard_enum_match_arm)]

pub mod backup;
pub mod catalog;
mod checkpoint;
mod checkpointer;
pub mod destination;
pub mod disk;
mod format;
pub mod headroom;
mod heads;
pub mod journal;
mod lines;
pub mod member;
mod migrate;
mod protection;
mod reader;
mod recovery;
mod repair;
mod report;
mod restore;
pub mod ring;
pub mod slab;
pub mod stand_in;
mod verify;

use std::{fmt, io};

pub use checkpoint::{Attrition, RingStore, RingUpdate};
pub use checkpointer::{Backup, Checkpointer, Saved};
pub use protection::Protection;
pub use reader::{KeyRange, Reader};
pub use recovery::{Recovered, recover, remove_orphans};
pub use repair::repair;
pub use report::Report;
pub use restore::{skip_ahead, suspend_tokens};
pub use verify::{Verdict, verify};

/// An error never holds the name of a room or a note, so that it can be logged.
#[derive(Debug)]
pub enum Error {
    Io(io::Error),
    Catalog(rusqlite::Error),
    /// Stored bytes are not what was written. The text says where.
    Damage(String),
    /// The settings would open the data or delete it by a default. The text says what to set.
    Unprotected(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Io(error) => matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            ),
            Self::Catalog(error) => {
                error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull)
            }
            Self::Damage(_) | Self::Unprotected(_) => false,
        }
    }

    /// Whether the trouble lies with one file, so that work on the others can go on.
    pub fn is_fault_of_one_file(&self) -> bool {
        match self {
            Self::Io(error) => disk::is_fault_of_one_file(error),
            Self::Catalog(_) | Self::Unprotected(_) => false,
            Self::Damage(_) => true,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        // SQLite knows ENOSPC for a full disk, but reports a spent quota as any other failed write.
        // That write has set this thread's errno.
        let cause = io::Error::last_os_error();
        let code = error
            .sqlite_error()
            .map(|failure| failure.extended_code.get());
        if code == Some(rusqlite::ffi::SQLITE_IOERR_WRITE)
            && cause.kind() == io::ErrorKind::QuotaExceeded
        {
            let named = format!("{}: {cause}", disk::CATALOG_FILE);
            return Self::Io(io::Error::new(cause.kind(), named));
        }
        Self::Catalog(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Catalog(error) => write!(f, "{}: {error}", disk::CATALOG_FILE),
            Self::Unprotected(advice) => f.write_str(advice),
            Self::Damage(place) => write!(
                f,
                "damage in {place}; stop the server and run `technocore-chat verify`"
            ),
        }
    }
}

impl std::error::Error for Error {}
