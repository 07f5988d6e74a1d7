//! The slab: one file that holds the rings of all small rooms, each in a slot.
//!
//! A file for each would cost a disk block, an `open` for each read, and an inode to sync for each
//! write. A slot is treated as a ring file is: it is only appended to, and any other change moves the
//! ring to a new place with a new id.

mod free;
mod writer;

use std::io;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;

pub use free::FreeSlots;
pub use writer::{SlabWriter, scrub};

use super::disk::{Disk, File, Mode, SLAB_FILE, is_fault_of_one_file};
use super::ring::Ring;
use crate::config::limits::{DISK_BLOCK_BYTES, SLOT_BYTES_MAX, SLOT_BYTES_MIN};
use crate::protocol::Name;

/// Where a slot starts, counted from 1 in units of the smallest slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(pub NonZeroU32);

impl Slot {
    fn at(offset: u64) -> Option<Self> {
        let number = u32::try_from(offset / SLOT_BYTES_MIN + 1).ok()?;
        NonZeroU32::new(number).map(Self)
    }

    fn offset(self) -> u64 {
        u64::from(self.0.get() - 1) * SLOT_BYTES_MIN
    }
}

/// The first line of a slot. With it, a damaged row or a slot that has been reused can never show
/// one room's records as another's.
fn label(room: &Name, file: u64) -> String {
    format!("{room}.{file}\n")
}

fn parse_label(bytes: &[u8]) -> Option<(Name, u64)> {
    let line = &bytes[..memchr::memchr(b'\n', bytes)?];
    let (room, file) = str::from_utf8(line).ok()?.split_once('.')?;
    Some((Name::parse(room.as_bytes())?, file.parse().ok()?))
}

/// What the label and the records take together.
fn used_bytes(room: &Name, ring: &Ring) -> u64 {
    let digits = ring.file.checked_ilog10().unwrap_or(0) + 1;
    let label_bytes = room.as_str().len() as u64 + u64::from(digits) + 2;
    ring.bytes.saturating_add(label_bytes)
}

/// The size of the slot that a ring needs, if any is large enough.
pub fn slot_bytes(room: &Name, ring: &Ring) -> Option<u64> {
    let used_bytes = used_bytes(room, ring).max(SLOT_BYTES_MIN);
    (used_bytes <= SLOT_BYTES_MAX).then(|| used_bytes.next_power_of_two())
}

/// The whole of a ring's slot, if it has one.
fn slot_offsets(room: &Name, ring: &Ring) -> Option<Range<u64>> {
    let start = ring.slot?.offset();
    Some(start..start + slot_bytes(room, ring)?)
}

/// The part of a ring's slot that is in use, if it has one.
pub fn used_offsets(room: &Name, ring: &Ring) -> Option<Range<u64>> {
    let start = slot_offsets(room, ring)?.start;
    Some(start..start + used_bytes(room, ring))
}

/// Returns `None` if there is no slab, as in a directory that has never had a small room.
pub fn open(disk: &dyn Disk) -> io::Result<Option<Arc<dyn File>>> {
    match disk.open(SLAB_FILE, Mode::Read) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        slab => slab.map(Some),
    }
}

/// Reads as much of `offsets` as the slab has.
pub fn read_bytes(slab: &dyn File, offsets: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (offsets.end - offsets.start) as usize];
    match slab.read_exact_at(&mut bytes, offsets.start) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            bytes.truncate(slab.size()?.saturating_sub(offsets.start) as usize);
            slab.read_exact_at(&mut bytes, offsets.start)?;
        }
        outcome => outcome?,
    }
    Ok(bytes)
}

/// As `read_bytes` from the start of a block, with `0xFF` for each block that the disk cannot read.
/// No slot holds that byte, so a scrub writes over such a block if it is free, which mends it.
fn read_around_bad_blocks(slab: &dyn File, offsets: Range<u64>) -> io::Result<Vec<u8>> {
    match read_bytes(slab, offsets.clone()) {
        Err(error) if is_fault_of_one_file(&error) => {}
        outcome => return outcome,
    }
    let end = offsets.end.min(slab.size()?);
    let mut bytes = vec![0; end.saturating_sub(offsets.start) as usize];
    let blocks = bytes.chunks_mut(DISK_BLOCK_BYTES as usize);
    for (block, offset) in blocks.zip(offsets.step_by(DISK_BLOCK_BYTES as usize)) {
        if slab.read_exact_at(block, offset).is_err() {
            block.fill(0xFF);
        }
    }
    Ok(bytes)
}

/// Reads as much of a ring's records as the slab has, unchecked. It fails with `NotFound` if the
/// slot does not have the ring's label.
pub fn read_records(slab: &dyn File, room: &Name, ring: &Ring) -> io::Result<Vec<u8>> {
    let offsets = used_offsets(room, ring).ok_or(io::ErrorKind::NotFound)?;
    let mut bytes = read_bytes(slab, offsets)?;
    let label = label(room, ring.file);
    if !bytes.starts_with(label.as_bytes()) {
        return Err(io::ErrorKind::NotFound.into());
    }
    bytes.drain(..label.len());
    Ok(bytes)
}

/// Shows `visit` the room, the id and the records of each slot that has a label.
///
/// This asks no catalog, so a slot is taken to end where its lines do.
pub fn for_each_labelled(
    slab: &dyn File,
    mut visit: impl FnMut(Name, u64, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    // No slot crosses a multiple of the largest size.
    for start in (0..slab.size()?).step_by(SLOT_BYTES_MAX as usize) {
        let bytes = read_around_bad_blocks(slab, start..start + SLOT_BYTES_MAX)?;
        for offset in (0..bytes.len()).step_by(SLOT_BYTES_MIN as usize) {
            let Some((room, file)) = parse_label(&bytes[offset..]) else {
                continue;
            };
            let mut lines = bytes[offset..].split_inclusive(|byte| *byte == b'\n');
            lines.next();
            let records: Vec<_> = lines.take_while(|line| line.starts_with(b"{")).collect();
            visit(room, file, &records.concat())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;

    use super::*;

    /// Three blocks, each with a slot. The second cannot be read.
    #[derive(Debug)]
    struct BadSector;

    impl File for BadSector {
        fn size(&self) -> io::Result<u64> {
            Ok(3 * DISK_BLOCK_BYTES)
        }

        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
            if offset < 2 * DISK_BLOCK_BYTES && offset + buffer.len() as u64 > DISK_BLOCK_BYTES {
                return Err(Errno::IO.into());
            }
            let slot = format!("room.{}\n{{}}\n", offset / DISK_BLOCK_BYTES);
            buffer[..slot.len()].copy_from_slice(slot.as_bytes());
            Ok(())
        }

        fn write_all_at(&self, _: &[u8], _: u64) -> io::Result<()> {
            unreachable!()
        }
        fn append(&self, _: &[u8]) -> io::Result<()> {
            unreachable!()
        }
        fn truncate(&self, _: u64) -> io::Result<()> {
            unreachable!()
        }
        fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
            unreachable!()
        }
        fn punch_hole(&self, _: Range<u64>) -> io::Result<()> {
            unreachable!()
        }
        fn sync(&self) -> io::Result<()> {
            unreachable!()
        }
        fn drop_cached_pages(&self) -> io::Result<()> {
            unreachable!()
        }
    }

    #[test]
    fn a_bad_sector_hides_only_the_slots_of_its_block() {
        let mut found = Vec::new();
        let note_slot = |_, file, records: &[u8]| {
            found.push((file, records.to_vec()));
            Ok(())
        };
        for_each_labelled(&BadSector, note_slot).unwrap();
        assert_eq!(found, [0, 2].map(|file| (file, b"{}\n".to_vec())));
    }

    #[test]
    fn a_slot_is_the_least_power_of_two_that_holds_the_label_and_the_records() {
        let room = Name::constant("lobby");
        for file in [1, 9, 10, u64::MAX] {
            let label_bytes = label(&room, file).len() as u64;
            let slot_for = |used_bytes: u64| {
                let ring = Ring {
                    file,
                    bytes: used_bytes - label_bytes,
                    ..Ring::default()
                };
                slot_bytes(&room, &ring)
            };
            assert_eq!(slot_for(label_bytes), Some(256));
            assert_eq!(slot_for(256), Some(256));
            assert_eq!(slot_for(257), Some(512));
            assert_eq!(slot_for(SLOT_BYTES_MAX), Some(SLOT_BYTES_MAX));
            assert_eq!(slot_for(SLOT_BYTES_MAX + 1), None);
        }
    }
}
