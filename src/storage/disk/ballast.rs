//! The ballast: a file that holds space back, because it takes space to free space on a full disk.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::{fs, io};

use rustix::io::Errno;

use super::file::allocate;
use crate::config::limits::BALLAST_STEP_BYTES;

/// A reservation shows in the file's blocks. Written bytes show in its length, which is up to date
/// sooner on some file systems.
pub(super) fn size(ballast: &fs::Metadata) -> u64 {
    ballast.len().max(ballast.blocks() * 512)
}

pub(super) fn resize(ballast: &fs::File, bytes: u64) -> io::Result<()> {
    let before = ballast.metadata()?;
    if size(&before) > bytes {
        // This also frees all that is reserved past the file's end.
        ballast.set_len(before.len().min(bytes))?;
        ballast.sync_all()?;
    }
    match allocate(ballast, 0, bytes) {
        Ok(()) | Err(Errno::OPNOTSUPP) => {}
        Err(error) => return Err(error.into()),
    }
    let after = ballast.metadata()?;
    if size(&after) >= bytes {
        return Ok(());
    }
    // This file system reserves nothing, so real bytes must do. Zeros would be compressed away.
    let mut chunk = vec![0; BALLAST_STEP_BYTES as usize];
    for offset in (after.len()..bytes).step_by(chunk.len()) {
        getrandom::fill(&mut chunk).map_err(|error| io::Error::other(error.to_string()))?;
        let length = chunk.len().min((bytes - offset) as usize);
        ballast.write_all_at(&chunk[..length], offset)?;
    }
    ballast.sync_data()
}
