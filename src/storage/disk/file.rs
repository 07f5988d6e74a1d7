//! An open file on the real file system, and errors that say which file they are about.

use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{fmt, fs};

use rustix::fs::{Advice, FallocateFlags};
use rustix::io::Errno;

use super::volume::free_bytes;
use super::{File, ROOMS_DIRECTORY};

#[derive(Debug)]
struct FileError {
    /// The path, as `loggable` gives it.
    path: String,
    cause: io::Error,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause)?;
        if Errno::from_io_error(&self.cause) == Some(Errno::ACCESS) {
            f.write_str("; every file in the data directory must belong to the server's user")?;
        }
        Ok(())
    }
}

impl std::error::Error for FileError {}

/// Returns a function that adds `path` to an error, and keeps the error's kind.
pub(super) fn about<E: Into<io::Error>>(path: &str) -> impl FnOnce(E) -> io::Error {
    move |cause| {
        let cause = cause.into();
        let path = loggable(path);
        io::Error::new(cause.kind(), FileError { path, cause })
    }
}

/// A room's name may be a secret. Its file's id is unique, so a shell still finds the file by this.
fn loggable(path: &str) -> String {
    let in_rooms = path.strip_prefix(ROOMS_DIRECTORY);
    match in_rooms.and_then(|rest| rest.split_once('.')) {
        Some((_, id_and_suffix)) => format!("{ROOMS_DIRECTORY}/*.{id_and_suffix}"),
        None if path.is_empty() => "the data directory".to_owned(),
        None => path.to_owned(),
    }
}

/// Whether other files may well work. A lack of space, memory or descriptors is no such fault.
pub fn is_fault_of_one_file(error: &io::Error) -> bool {
    let named = error.get_ref().and_then(|inner| inner.downcast_ref());
    let cause = named.map_or(error, |named: &FileError| &named.cause);
    // ext4 and XFS report a damaged inode with the last two.
    let faults = [
        Errno::IO,
        Errno::ACCESS,
        Errno::PERM,
        Errno::ISDIR,
        Errno::LOOP,
        Errno::UCLEAN,
        Errno::BADMSG,
    ];
    Errno::from_io_error(cause).is_some_and(|errno| faults.contains(&errno))
}

pub(super) struct RealFile {
    pub file: fs::File,
    pub path: String,
}

impl fmt::Debug for RealFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&loggable(&self.path))
    }
}

impl File for RealFile {
    fn size(&self) -> io::Result<u64> {
        let metadata = self.file.metadata().map_err(about(&self.path))?;
        Ok(metadata.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let outcome = self.file.read_exact_at(buffer, offset);
        outcome.map_err(about(&self.path))
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let outcome = self.file.write_all_at(bytes, offset);
        outcome.map_err(about(&self.path))
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes).map_err(about(&self.path))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size).map_err(about(&self.path))
    }

    fn reserve(&self, offset: u64, bytes: u64) -> io::Result<()> {
        reserve(&self.file, offset, bytes).map_err(about(&self.path))
    }

    fn punch_hole(&self, offsets: Range<u64>) -> io::Result<()> {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let bytes = offsets.end - offsets.start;
        let punch = || rustix::fs::fallocate(&self.file, flags, offsets.start, bytes);
        rustix::io::retry_on_intr(punch).map_err(about(&self.path))
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data().map_err(about(&self.path))
    }

    fn drop_cached_pages(&self) -> io::Result<()> {
        let outcome = rustix::fs::fadvise(&self.file, 0, None, Advice::DontNeed);
        outcome.map_err(about(&self.path))
    }
}

pub(super) fn reserve(file: &fs::File, offset: u64, bytes: u64) -> io::Result<()> {
    // Asking first keeps a doomed `fallocate` from taking the last blocks. It is also all that can
    // be done on a file system that cannot reserve.
    if free_bytes(file)? < bytes {
        return Err(Errno::NOSPC.into());
    }
    match allocate(file, offset, bytes) {
        Err(Errno::OPNOTSUPP) => Ok(()),
        other => Ok(other?),
    }
}

pub(super) fn allocate(file: &fs::File, offset: u64, bytes: u64) -> rustix::io::Result<()> {
    rustix::io::retry_on_intr(|| {
        rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, bytes)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_names_its_file_but_never_its_room() {
        for (path, shown) in [
            ("rooms/p-secret.7.jsonl", "rooms/*.7.jsonl: "),
            ("journal/1-0-0", "journal/1-0-0: "),
            ("rooms", "rooms: "),
        ] {
            let error = about(path)(Errno::IO);
            assert!(error.to_string().starts_with(shown), "{error}");
            assert!(is_fault_of_one_file(&error));
        }
    }

    #[test]
    fn a_shortage_is_no_fault_of_the_file() {
        for errno in [Errno::NOSPC, Errno::DQUOT, Errno::MFILE, Errno::ROFS] {
            let error = about("rooms/lobby.7.jsonl")(errno);
            assert_eq!(error.kind(), io::Error::from(errno).kind());
            assert!(!is_fault_of_one_file(&error));
        }
    }
}
