//! Brings ring files up to date: an append where the ring has space, and otherwise a new file.
//!
//! A file that cannot be read or written costs its own room only. The checkpoint still saves that
//! room's new records, since their journal is about to be deleted.

use std::sync::Arc;

use super::Attrition;
use super::changes::RoomChange;
use super::rewrite::{Rewrite, RingBounds};
use crate::config::limits::FILES_SYNCED_SINGLY_MAX;
use crate::protocol::Name;
use crate::storage::Result;
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::{Disk, File, Mode, ROOMS_DIRECTORY};
use crate::storage::lines::LineWriter;
use crate::storage::ring::Ring;

/// A room as a checkpoint leaves it.
#[derive(Clone, Copy, Debug)]
pub struct RingUpdate {
    pub room: StoredRoom,
    /// Older records were dropped.
    pub trimmed: bool,
    /// Records changed, so copies in memory are stale.
    pub redacted: bool,
    /// The older records cannot be read, so the file could only be appended to.
    pub damaged: bool,
}

pub struct RingWriter<'a> {
    disk: &'a dyn Disk,
    pub(super) bounds: RingBounds,
    /// How much trims may still write. A ring that cannot be trimmed now is trimmed at a later write.
    pub trim_bytes_left: u64,
    last_file: u64,
    unsynced: Vec<Arc<dyn File>>,
    /// So many files were written that the whole volume will be synced.
    syncs_volume: bool,
    has_new_names: bool,
    /// Files that only this checkpoint names.
    pub created: Vec<String>,
    /// Files that the catalog names until this checkpoint commits.
    pub replaced: Vec<String>,
    /// The trims that it has made.
    pub attrition: Attrition,
}

/// Gives a file a second chance, so that one passing error does not mark its room as damaged.
fn twice<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(error) if error.is_fault_of_one_file() => attempt(),
        outcome => outcome,
    }
}

impl<'a> RingWriter<'a> {
    /// New files get ids above `last_file`.
    pub fn new(disk: &'a dyn Disk, bounds: RingBounds, last_file: u64) -> Self {
        Self {
            disk,
            bounds,
            trim_bytes_left: u64::MAX,
            last_file,
            unsynced: Vec::new(),
            syncs_volume: false,
            has_new_names: false,
            created: Vec::new(),
            replaced: Vec::new(),
            attrition: Attrition::default(),
        }
    }

    /// Returns `None` if the change leaves no room.
    pub fn update(
        &mut self,
        name: Name,
        mut stored: Option<StoredRoom>,
        change: &RoomChange<'_>,
    ) -> Result<Option<RingUpdate>> {
        if let Some(removed) = stored.take_if(|_| change.removed) {
            self.replaced.push(removed.ring.path(&name));
        }
        let room = match stored {
            Some(room) => room,
            None if change.records.is_empty() => return Ok(None),
            None => StoredRoom {
                name,
                generation: change.generation,
                born_seq: change.first_seq,
                written_at: change.written_at,
                ring: Ring::empty(change.first_seq),
            },
        };
        assert!(
            change.records.is_empty() || change.first_seq > room.ring.last_seq,
            "a seq was given out twice"
        );
        let mut update = if self.takes_trim(&room.ring, change) || change.erases_records(&room.ring)
        {
            self.rewrite_or_append(room, change)?
        } else {
            self.append_or_rewrite(room, change)?
        };
        if !change.records.is_empty() {
            update.room.written_at = change.written_at;
            update.room.ring.last_seq = change.last_seq;
        }
        self.bound_open_files()?;
        Ok(Some(update))
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.syncs_volume {
            return Ok(self.disk.sync_volume()?);
        }
        self.sync_files()?;
        if self.has_new_names {
            self.disk.sync_directory(ROOMS_DIRECTORY)?;
        }
        Ok(())
    }

    pub fn last_file(&self) -> u64 {
        self.last_file
    }

    /// Returns the created files. It closes every file, so that deleting them frees their space.
    pub fn abandon(self) -> Vec<String> {
        self.created
    }

    /// Whether the change makes the ring overflow, and there is space for the half that a trim keeps.
    fn takes_trim(&mut self, ring: &Ring, change: &RoomChange<'_>) -> bool {
        let Some(ring_bytes) = self.bounds.overflowed(ring, change) else {
            return false;
        };
        // To append instead would take as much as the change.
        let extra_bytes = (ring_bytes / 2).saturating_sub(change.added_bytes());
        let has_space = extra_bytes <= self.trim_bytes_left;
        if has_space {
            self.trim_bytes_left -= extra_bytes;
        }
        has_space
    }

    fn rewrite_or_append(
        &mut self,
        room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        match twice(|| Rewrite::plan(self.disk, &room.name, room.ring, change, self.bounds)) {
            Ok(rewrite) => self.replace(room, &rewrite, change),
            // A new file would give the damage a good checksum.
            Err(error) if error.is_fault_of_one_file() => {
                tracing::error!(%error, "a room's file cannot be read, so it cannot be compacted");
                self.append_to_damaged(room, change)
            }
            Err(error) => Err(error),
        }
    }

    fn append_or_rewrite(
        &mut self,
        room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        match self.append(room, change) {
            Err(error) if room.ring.file != 0 && error.is_fault_of_one_file() => {
                tracing::warn!(%error, "a room's file cannot be appended to, so it is written anew");
                self.rewrite_or_append(room, change)
            }
            outcome => outcome,
        }
    }

    /// If the file cannot be written either, it is set aside and a new one takes the new records.
    /// They keep their offsets, so a repair can join the two files if the old one comes back.
    fn append_to_damaged(
        &mut self,
        room: StoredRoom,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        let mut update = match twice(|| self.append(room, change)) {
            Err(error) if room.ring.file != 0 && error.is_fault_of_one_file() => {
                self.disk.set_aside(&room.ring.path(&room.name))?;
                tracing::error!(
                    %error,
                    "a room's file cannot be used, and was moved to damaged/; make it readable, \
                     stop the server and run `technocore-chat verify --repair`"
                );
                self.append(room, change)?
            }
            outcome => outcome?,
        };
        update.damaged = true;
        Ok(update)
    }

    fn append(&mut self, mut room: StoredRoom, change: &RoomChange<'_>) -> Result<RingUpdate> {
        let was_whole = self.write(&mut room, |file| {
            for json in &change.records {
                file.push(json)?;
                file.push(b"\n")?;
            }
            Ok(())
        })?;
        Ok(RingUpdate {
            room,
            trimmed: false,
            redacted: false,
            damaged: !was_whole,
        })
    }

    fn replace(
        &mut self,
        mut room: StoredRoom,
        rewrite: &Rewrite<'_>,
        change: &RoomChange<'_>,
    ) -> Result<RingUpdate> {
        let before = room.ring;
        if before.file != 0 {
            self.replaced.push(before.path(&room.name));
        }
        room.ring = Ring {
            first_seq: rewrite.first_seq,
            last_seq: before.last_seq,
            ..Ring::default()
        };
        self.write(&mut room, |file| rewrite.copy_to(file))?;
        self.attrition.trims += u64::from(rewrite.trimmed_bytes > 0);
        self.attrition.trimmed_bytes += rewrite.trimmed_bytes;
        Ok(RingUpdate {
            room,
            trimmed: rewrite.first_seq > before.first_seq,
            redacted: change.erases_records(&before),
            damaged: false,
        })
    }

    /// Writes at the ring's recorded length, over whatever a failed checkpoint left there. Returns
    /// whether the file reached that length before.
    fn write(
        &mut self,
        room: &mut StoredRoom,
        push_lines: impl FnOnce(&mut LineWriter<'_>) -> Result<()>,
    ) -> Result<bool> {
        let ring = &mut room.ring;
        if ring.file == 0 {
            self.last_file += 1;
            ring.file = self.last_file;
            self.created.push(ring.path(&room.name));
            self.has_new_names = true;
        }
        let file = self.disk.open(&ring.path(&room.name), Mode::Write)?;
        let size = file.size()?;
        let was_whole = size >= ring.bytes;
        if !was_whole {
            // The file may have been missing. The newline keeps the next record apart from the hole.
            self.has_new_names = true;
            file.write_all_at(b"\n", ring.bytes - 1)?;
        }
        let mut lines = LineWriter::new(&*file, ring);
        push_lines(&mut lines)?;
        lines.flush()?;
        if size > ring.bytes {
            file.truncate(ring.bytes)?;
        }
        if !self.syncs_volume {
            self.unsynced.push(file);
        }
        Ok(was_whole)
    }

    /// Past a few files, one sync of the volume costs less than a sync of each, where it can be had.
    fn bound_open_files(&mut self) -> Result<()> {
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

    fn sync_files(&mut self) -> Result<()> {
        for file in self.unsynced.drain(..) {
            file.sync()?;
        }
        Ok(())
    }
}
