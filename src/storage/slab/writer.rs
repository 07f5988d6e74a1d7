//! Every change to the slab: filling a slot, appending to it, and wiping what is no longer needed.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::{FreeSlots, label, read_around_bad_blocks, slot_bytes, slot_offsets, used_offsets};
use crate::config::limits::{DISK_BLOCK_BYTES, RING_CHUNK_BYTES};
use crate::protocol::Name;
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::{Disk, File, Mode, SLAB_FILE};
use crate::storage::ring::Ring;

pub struct SlabWriter<'a> {
    disk: &'a dyn Disk,
    free: &'a mut FreeSlots,
    /// This is opened at its first use.
    file: Option<Arc<dyn File>>,
}

impl<'a> SlabWriter<'a> {
    pub fn new(disk: &'a dyn Disk, free: &'a mut FreeSlots) -> Self {
        let file = None;
        Self { disk, free, file }
    }

    /// Gives `ring` a slot for its `bytes`, unless it is too large for one or the slab is full.
    pub fn allocate(&mut self, room: &Name, ring: &mut Ring) {
        ring.slot = slot_bytes(room, ring).and_then(|bytes| self.free.take(bytes));
    }

    /// Writes the label and all the records of a ring that has just been given its slot.
    pub fn fill(&mut self, room: &Name, ring: &Ring, records: &[u8]) -> io::Result<()> {
        assert_eq!(
            records.len() as u64,
            ring.bytes,
            "the slot was sized for them"
        );
        let offsets = used_offsets(room, ring).expect("the ring has a slot");
        let bytes = [label(room, ring.file).as_bytes(), records].concat();
        self.file()?.write_all_at(&bytes, offsets.start)
    }

    /// Writes `records` after the ring's. The caller has made sure that they fit in its slot.
    pub fn append(&mut self, room: &Name, ring: &mut Ring, records: &[u8]) -> io::Result<()> {
        let offsets = used_offsets(room, ring).expect("the ring has a slot");
        self.file()?.write_all_at(records, offsets.end)?;
        ring.extend(records);
        Ok(())
    }

    /// Makes a slot free, and wipes it. A block that no slot uses any more goes back to the volume.
    pub fn release(&mut self, room: &Name, ring: &Ring) -> io::Result<()> {
        let slot = slot_offsets(room, ring).expect("the ring has a slot");
        let free_bytes = self.free.give_back(slot.clone());
        let file = self.file()?;
        if free_bytes < DISK_BLOCK_BYTES {
            return write_zeros(file, slot);
        }
        let start = slot.start - slot.start % DISK_BLOCK_BYTES;
        let blocks = start..slot.end.next_multiple_of(DISK_BLOCK_BYTES);
        match file.punch_hole(blocks) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => write_zeros(file, slot),
            outcome => outcome,
        }
    }

    /// The slab, which is created if it is missing.
    pub fn file(&mut self) -> io::Result<&dyn File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.disk.open(SLAB_FILE, Mode::Write)?,
        };
        Ok(&**self.file.insert(file))
    }

    /// Returns the slab for the caller to sync, if it has been used. Its name may be new too.
    pub fn take_unsynced(&mut self) -> Option<Arc<dyn File>> {
        self.file.take()
    }
}

/// Wipes all that is not in use by `rooms`, durably. A crash, a failed write or a copy of a slab
/// that was in use can leave records there.
pub fn scrub(disk: &dyn Disk, rooms: &[StoredRoom]) -> io::Result<()> {
    if super::open(disk)?.is_none() {
        return Ok(());
    }
    let file = &*disk.open(SLAB_FILE, Mode::Write)?;
    // After a failed sync the page cache can show zeros where the disk has records.
    file.sync()?;
    file.drop_cached_pages()?;

    let rooms = rooms.iter();
    let used = rooms.filter_map(|room| used_offsets(&room.name, &room.ring));
    let mut used: Vec<_> = used.collect();
    used.sort_unstable_by_key(|offsets| offsets.start);
    let mut used = used.into_iter().peekable();
    for start in (0..file.size()?).step_by(RING_CHUNK_BYTES) {
        let end = start + RING_CHUNK_BYTES as u64;
        let mut unused = read_around_bad_blocks(file, start..end)?;
        while let Some(offsets) = used.next_if(|offsets| offsets.start < end) {
            let within = |offset: u64| unused.len().min((offset - start) as usize);
            let within = within(offsets.start)..within(offsets.end);
            unused[within].fill(0);
        }
        wipe_nonzero(file, start, &unused)?;
    }
    file.sync()
}

fn write_zeros(file: &dyn File, offsets: Range<u64>) -> io::Result<()> {
    let zeros = vec![0; (offsets.end - offsets.start) as usize];
    file.write_all_at(&zeros, offsets.start)
}

/// Writes zeros over each run of other bytes in `bytes`, which lie at `offset`.
fn wipe_nonzero(file: &dyn File, mut offset: u64, bytes: &[u8]) -> io::Result<()> {
    for run in bytes.chunk_by(|a, b| (*a == 0) == (*b == 0)) {
        let end = offset + run.len() as u64;
        if run[0] != 0 {
            write_zeros(file, offset..end)?;
        }
        offset = end;
    }
    Ok(())
}
