//! What the kernel and the file system under a data directory can be relied on for.

use std::{fs, io};

use rustix::io::Errno;

use super::file::allocate;

/// The first kernel whose `syncfs` reports every error. It hid those of writing data before 5.8,
/// and those of the file system's own commit before 5.17.
const SYNCFS_KERNEL_MIN: (u32, u32) = (5, 17);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileSystem {
    /// ext3 has the same magic number.
    Ext4,
    Xfs,
    Tmpfs,
    Btrfs,
    Zfs,
    Nfs,
    Fuse,
    Other,
}

impl FileSystem {
    pub fn of(file: &fs::File) -> io::Result<Self> {
        // The numbers are those of statfs(2), and OpenZFS's own.
        Ok(match rustix::fs::fstatfs(file)?.f_type as u32 {
            0xEF53 => Self::Ext4,
            0x5846_5342 => Self::Xfs,
            0x0102_1994 => Self::Tmpfs,
            0x9123_683E => Self::Btrfs,
            0x2FC1_2FC1 => Self::Zfs,
            0x6969 => Self::Nfs,
            0x6573_5546 => Self::Fuse,
            _ => Self::Other,
        })
    }

    /// Whether `syncfs` does all that an `fsync` of each file would. FUSE, for one, takes the call
    /// and passes nothing on.
    pub fn has_sound_syncfs(self, kernel_release: &str) -> bool {
        let is_local = matches!(self, Self::Ext4 | Self::Xfs | Self::Tmpfs | Self::Btrfs);
        is_local && kernel_version(kernel_release).is_some_and(|found| found >= SYNCFS_KERNEL_MIN)
    }

    /// Whether a write into reserved space is sure to succeed. `file` must be open for writing, and
    /// hold at least a byte.
    pub fn keeps_reservations(self, file: &fs::File) -> bool {
        // The first two copy a block to change it. The other two answer for a disk that is not theirs.
        let is_known_not_to = matches!(self, Self::Btrfs | Self::Zfs | Self::Nfs | Self::Fuse);
        !is_known_not_to && allocate(file, 0, 1) != Err(Errno::OPNOTSUPP)
    }
}

pub(super) fn kernel_release() -> String {
    let system = rustix::system::uname();
    system.release().to_string_lossy().into_owned()
}

fn kernel_version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let major = numbers.next()?.parse().ok()?;
    let minor = numbers.next()?.parse().ok()?;
    Some((major, minor))
}

/// A volume that reports no size, as some virtual ones do, is taken to have space.
pub(super) fn free_bytes(file: &fs::File) -> io::Result<u64> {
    let volume = rustix::fs::fstatvfs(file)?;
    if volume.f_blocks == 0 {
        return Ok(u64::MAX);
    }
    Ok(volume.f_bavail * volume.f_frsize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syncfs_is_used_only_where_it_is_known_to_be_sound() {
        for (file_system, kernel, is_sound) in [
            (FileSystem::Ext4, "6.1.0-18-amd64", true),
            (FileSystem::Xfs, "5.17-rc8", true),
            (FileSystem::Ext4, "5.15.0-91-generic", false),
            (FileSystem::Ext4, "4.19.0", false),
            (FileSystem::Ext4, "unknown", false),
            (FileSystem::Fuse, "6.1.0", false),
            (FileSystem::Other, "6.1.0", false),
        ] {
            let found = file_system.has_sound_syncfs(kernel);
            assert_eq!(found, is_sound, "{file_system:?} on {kernel}");
        }
    }
}
