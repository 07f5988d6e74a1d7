//! The ballast: a file that holds space back, because it takes space to free space on a full disk.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::{fs, io};

use super::file::reserve;
use crate::config::limits::{BALLAST_BYTES_MAX, BALLAST_VOLUME_SHARE};

const CHUNK_BYTES: usize = 1 << 20;

pub(super) fn size_on_volume_of(file: &fs::File) -> io::Result<u64> {
    let volume = rustix::fs::fstatvfs(file)?;
    let volume_bytes = volume.f_blocks * volume.f_frsize;
    Ok((volume_bytes / BALLAST_VOLUME_SHARE).clamp(1, BALLAST_BYTES_MAX))
}

/// A reservation shows in the file's blocks. Written bytes show in its length, which is up to date
/// sooner on some file systems.
pub(super) fn holds(ballast: &fs::Metadata, bytes: u64) -> bool {
    ballast.blocks() * 512 >= bytes || ballast.len() >= bytes
}

pub(super) fn fill(ballast: &fs::File, bytes: u64) -> io::Result<()> {
    reserve(ballast, 0, bytes)?;
    if holds(&ballast.metadata()?, bytes) {
        return Ok(());
    }
    // This file system reserves nothing, so real bytes must do. Zeros would be compressed away.
    let mut chunk = vec![0; CHUNK_BYTES];
    for offset in (0..bytes).step_by(chunk.len()) {
        getrandom::fill(&mut chunk).map_err(|error| io::Error::other(error.to_string()))?;
        let length = chunk.len().min((bytes - offset) as usize);
        ballast.write_all_at(&chunk[..length], offset)?;
    }
    ballast.sync_data()
}
