//! The file system as storage needs it, behind a trait so that tests can give it a faulty twin.

mod ballast;
mod directory;
mod file;
mod real;
mod volume;

use std::io;
use std::ops::Range;
use std::sync::Arc;

pub use directory::{Contents, DataDirectory};
pub use file::is_fault_of_one_file;

pub const FORMAT_VERSION: u32 = 3;

pub const FORMAT_FILE: &str = "FORMAT";
pub const JOURNAL_DIRECTORY: &str = "journal";
pub const ROOMS_DIRECTORY: &str = "rooms";
/// Holds the rings of the small rooms.
pub const SLAB_FILE: &str = "rooms/slab";
pub const CATALOG_FILE: &str = "catalog.db";
/// SQLite's write-ahead log.
pub const CATALOG_LOG_FILE: &str = "catalog.db-wal";
pub const UNFINISHED_FILE: &str = "UNFINISHED";
pub const SOCKET_FILE: &str = "admin.sock";
/// Says which cluster the directory belongs to. A single node's has none.
pub const MEMBERSHIP_FILE: &str = "CLUSTER";
/// Says how far a member has got in its cluster's log.
pub const APPLIED_FILE: &str = "CLUSTER.applied";
/// Where a member receives a copy from another host.
pub const INCOMING_DIRECTORY: &str = "incoming";
const BALLAST_FILE: &str = "ballast";
/// Where a repair works.
pub const STAGE_DIRECTORY: &str = "repair";
/// Where damaged files are set aside.
pub const ASIDE_DIRECTORY: &str = "damaged";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Read,
    /// Opens with `O_APPEND`, and creates the file if it is missing.
    Append,
    /// Creates the file if it is missing, and keeps what it holds.
    Write,
}

#[derive(Clone, Copy, Debug)]
pub struct VolumeSpace {
    pub volume_bytes: u64,
    pub free_bytes: u64,
    pub ballast_bytes: u64,
}

/// Paths are relative to the data directory.
///
/// A new or removed name is durable only once its directory is synced.
pub trait Disk: Send + Sync {
    fn open(&self, path: &str, mode: Mode) -> io::Result<Arc<dyn File>>;
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;
    /// A file that is already gone is no error.
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Moves a file that cannot be used into `ASIDE_DIRECTORY`, durably.
    fn set_aside(&self, path: &str) -> io::Result<()>;
    fn sync_directory(&self, directory: &str) -> io::Result<()>;
    /// Syncs every file and directory.
    fn sync_volume(&self) -> io::Result<()>;
    /// Whether `sync_volume` is one call. Otherwise it visits every file, changed or not.
    fn syncs_volume_at_once(&self) -> bool;
    fn open_catalog(&self) -> rusqlite::Result<rusqlite::Connection>;
    fn space(&self) -> io::Result<VolumeSpace>;
    /// Makes the ballast this large. An attempt that fails keeps what it got.
    fn hold_ballast(&self, bytes: u64) -> io::Result<()>;
    fn release_ballast(&self);
}

/// An open file stays readable after it is removed.
pub trait File: Send + Sync + std::fmt::Debug {
    fn size(&self) -> io::Result<u64>;
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes sure that the file can grow through this range, without changing its size.
    fn reserve(&self, offset: u64, bytes: u64) -> io::Result<()>;
    /// Makes these bytes read as zeros and frees their blocks, without changing the file's size. Some
    /// file systems fail with `Unsupported`.
    fn punch_hole(&self, offsets: Range<u64>) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the next read come from the device. After a failed sync, the page cache holds bytes
    /// that the device does not.
    fn drop_cached_pages(&self) -> io::Result<()>;
}

/// The name under which `set_aside` and a repair keep the file that was at `path`.
pub fn aside_name(path: &str) -> String {
    path.replace('/', "-")
}
