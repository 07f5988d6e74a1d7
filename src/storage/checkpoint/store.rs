//! Writes rings to their files and slots, syncs them, and notes which are new and which are replaced.

use std::io;
use std::sync::Arc;

use crate::config::limits::FILES_SYNCED_SINGLY_MAX;
use crate::protocol::Name;
use crate::storage::disk::{Disk, File, Mode, ROOMS_DIRECTORY};
use crate::storage::lines::LineWriter;
use crate::storage::ring::{Ring, RingReader};
use crate::storage::slab::{self, FreeSlots, SlabWriter};
use crate::storage::{Error, Result};

/// Takes the next bytes of a ring.
pub type PushBytes<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// What a checkpoint has done to the set of rings.
#[derive(Default)]
pub struct Turnover {
    /// The highest id that has been given out.
    pub last_file: u64,
    /// Rings that only this checkpoint names.
    pub created: Vec<(Name, Ring)>,
    /// Rings that the catalog names until this checkpoint commits.
    pub replaced: Vec<(Name, Ring)>,
}

pub struct RingStore<'a> {
    pub(super) disk: &'a dyn Disk,
    slab: SlabWriter<'a>,
    /// A larger ring gets a file of its own.
    small_bytes_max: u64,
    unsynced: Vec<Arc<dyn File>>,
    /// So many files were written that the whole volume will be synced.
    syncs_volume: bool,
    has_new_names: bool,
    pub turnover: Turnover,
}

impl<'a> RingStore<'a> {
    /// New rings get ids above `last_file`.
    pub fn new(
        disk: &'a dyn Disk,
        free_slots: &'a mut FreeSlots,
        small_bytes_max: u64,
        last_file: u64,
    ) -> Self {
        Self {
            disk,
            slab: SlabWriter::new(disk, free_slots),
            small_bytes_max,
            unsynced: Vec::new(),
            syncs_volume: false,
            has_new_names: false,
            turnover: Turnover {
                last_file,
                ..Turnover::default()
            },
        }
    }

    /// Writes a ring of `bytes` with a new id: to a slot if it is small, and otherwise to a file.
    /// Only the seqs of `ring` stay as they are.
    pub fn create(
        &mut self,
        room: &Name,
        ring: &mut Ring,
        bytes: u64,
        copy_to: impl FnOnce(PushBytes<'_>) -> Result<()>,
    ) -> Result<()> {
        self.renumber(ring);
        ring.bytes = bytes;
        if bytes <= self.small_bytes_max {
            self.slab.allocate(room, ring);
        }
        self.turnover.created.push((*room, *ring));
        if ring.slot.is_none() {
            ring.bytes = 0;
            ring.checksum = 0;
            self.has_new_names = true;
            return self.append_to_file(room, ring, copy_to).map(drop);
        }
        let records = collect(bytes, copy_to)?;
        ring.checksum = crc32fast::hash(&records);
        Ok(self.slab.fill(room, ring, &records)?)
    }

    /// Adds `bytes` to a ring in the slab, and moves it if it outgrows its slot.
    pub fn append_to_slot(
        &mut self,
        room: &Name,
        ring: &mut Ring,
        bytes: u64,
        copy_to: impl FnOnce(PushBytes<'_>) -> Result<()>,
    ) -> Result<()> {
        let before = *ring;
        // A write that followed a damaged row could land in another room's slot.
        let old = RingReader::in_slab(self.slab.file()?, room, before)?;
        let after = Ring {
            bytes: before.bytes + bytes,
            ..before
        };
        if slab::slot_bytes(room, &after) == slab::slot_bytes(room, &before) {
            return Ok(self.slab.append(room, ring, &collect(bytes, copy_to)?)?);
        }
        self.turnover.replaced.push((*room, before));
        self.create(room, ring, after.bytes, |push| {
            push(&old.read(0..before.bytes)?)?;
            copy_to(push)
        })
    }

    /// Writes at the ring's recorded length, over whatever a failed checkpoint left there. Returns
    /// whether the file reached that length before.
    pub fn append_to_file(
        &mut self,
        room: &Name,
        ring: &mut Ring,
        copy_to: impl FnOnce(PushBytes<'_>) -> Result<()>,
    ) -> Result<bool> {
        let file = self.disk.open(&ring.path(room), Mode::Write)?;
        let size = file.size()?;
        let was_whole = size >= ring.bytes;
        if !was_whole {
            // The file may have been missing. The newline keeps the next record apart from the hole.
            self.has_new_names = true;
            file.write_all_at(b"\n", ring.bytes - 1)?;
        }
        let mut lines = LineWriter::new(&*file, ring);
        copy_to(&mut |bytes| lines.push(bytes))?;
        lines.flush()?;
        if size > ring.bytes {
            file.truncate(ring.bytes)?;
        }
        if !self.syncs_volume {
            self.unsynced.push(file);
        }
        Ok(was_whole)
    }

    /// Copies what is left of a damaged slot to a file, where the ring can grow and keep its damage.
    /// The slot is not freed, since it may be another room's.
    pub fn move_damaged_to_file(&mut self, room: &Name, ring: &mut Ring) -> Result<()> {
        let records = match slab::read_records(self.slab.file()?, room, ring) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            records => records?,
        };
        self.renumber(ring);
        self.turnover.created.push((*room, *ring));
        self.has_new_names = true;
        let file = self.disk.open(&ring.path(room), Mode::Write)?;
        Ok(file.write_all_at(&records, 0)?)
    }

    /// Notes that the catalog will no longer name a ring.
    pub fn retire(&mut self, room: &Name, ring: Ring) -> Result<()> {
        if ring.slot.is_some() {
            match RingReader::in_slab(self.slab.file()?, room, ring) {
                // The damage may be in the row, and the slot may be another room's.
                Err(Error::Damage(_)) => return Ok(()),
                outcome => drop(outcome?),
            }
        }
        if ring.file != 0 {
            self.turnover.replaced.push((*room, ring));
        }
        Ok(())
    }

    /// Past a few files, one sync of the volume costs less than a sync of each, where it can be had.
    pub fn bound_open_files(&mut self) -> Result<()> {
        if self.unsynced.len() <= FILES_SYNCED_SINGLY_MAX {
            return Ok(());
        }
        if self.disk.syncs_volume_at_once() {
            self.syncs_volume = true;
            self.unsynced.clear();
            return Ok(());
        }
        self.sync_files()
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.syncs_volume {
            return Ok(self.disk.sync_volume()?);
        }
        if let Some(slab) = self.slab.take_unsynced() {
            // This checkpoint may have made the slab, or one that failed before it synced the name.
            self.has_new_names = true;
            self.unsynced.push(slab);
        }
        self.sync_files()?;
        if self.has_new_names {
            self.disk.sync_directory(ROOMS_DIRECTORY)?;
        }
        Ok(())
    }

    /// Closes every file, so that deleting them frees their space.
    pub fn finish(self) -> Turnover {
        self.turnover
    }

    fn renumber(&mut self, ring: &mut Ring) {
        self.turnover.last_file += 1;
        ring.file = self.turnover.last_file;
        ring.slot = None;
    }

    fn sync_files(&mut self) -> Result<()> {
        for file in self.unsynced.drain(..) {
            file.sync()?;
        }
        Ok(())
    }
}

fn collect(bytes: u64, copy_to: impl FnOnce(PushBytes<'_>) -> Result<()>) -> Result<Vec<u8>> {
    let mut records = Vec::with_capacity(bytes as usize);
    copy_to(&mut |bytes| {
        records.extend_from_slice(bytes);
        Ok(())
    })?;
    Ok(records)
}
