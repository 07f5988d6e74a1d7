//! Brings ring files up to date: an append where the ring has space, and otherwise a new, shorter file.

use std::sync::Arc;

use ahash::AHashSet;

use super::changes::RoomChange;
use crate::config::Settings;
use crate::protocol::{Name, Record, Seq, Timestamp};
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::{Disk, File, Mode, ROOMS_DIRECTORY};
use crate::storage::ring::{Ring, RingReader};
use crate::storage::{Error, Result};

/// Past this many files, one sync of the volume costs less than a sync of each.
const FILES_SYNCED_SINGLY_MAX: usize = 16;

/// A room as a checkpoint leaves it.
#[derive(Clone, Copy, Debug)]
pub struct RingUpdate {
    pub room: StoredRoom,
    /// Older records were dropped.
    pub trimmed: bool,
    /// Records changed, so copies in memory are stale.
    pub redacted: bool,
    /// The file could only be appended to.
    pub damaged: bool,
}

/// What a ring is trimmed to.
#[derive(Clone, Copy)]
pub struct RingBounds {
    bytes: u64,
    /// The size of a ring while all rooms together are over their budget.
    squeezed_bytes: u64,
    /// A rewrite drops an ephemeral room's messages from before this time.
    expired_before: Timestamp,
}

impl RingBounds {
    pub const NONE: Self = Self {
        bytes: u64::MAX,
        squeezed_bytes: u64::MAX,
        expired_before: Timestamp::MIN,
    };

    pub fn of(settings: &Settings, now: Timestamp) -> Self {
        Self {
            bytes: settings.room_ring_bytes,
            squeezed_bytes: settings.squeezed_ring_bytes(),
            expired_before: now.minus_seconds(settings.ephemeral_ttl_seconds),
        }
    }
}

pub struct RingWriter<'a> {
    disk: &'a dyn Disk,
    bounds: RingBounds,
    last_file: u64,
    files_written: usize,
    unsynced: Vec<Arc<dyn File>>,
    content: Vec<u8>,
    /// Files that only this checkpoint names.
    pub created: Vec<String>,
    /// Files that the catalog names until this checkpoint commits.
    pub replaced: Vec<String>,
}

impl<'a> RingWriter<'a> {
    /// New files get ids above `last_file`.
    pub fn new(disk: &'a dyn Disk, bounds: RingBounds, last_file: u64) -> Self {
        Self {
            disk,
            bounds,
            last_file,
            files_written: 0,
            unsynced: Vec::new(),
            content: Vec::new(),
            created: Vec::new(),
            replaced: Vec::new(),
        }
    }

    /// Returns `None` if the change leaves no room.
    pub fn update(
        &mut self,
        name: Name,
        stored: Option<StoredRoom>,
        change: &RoomChange,
    ) -> Result<Option<RingUpdate>> {
        if change.removed {
            self.replaced
                .extend(stored.map(|room| room.ring.path(&name)));
        }
        let mut room = match stored.filter(|_| !change.removed) {
            Some(room) => room,
            None if change.records.is_empty() => return Ok(None),
            None => {
                let born_seq = change.first_seq;
                let ring = Ring::empty(change.first_seq);
                StoredRoom {
                    name,
                    generation: change.generation,
                    born_seq,
                    written_at: change.written_at,
                    ring,
                }
            }
        };
        let before = room.ring;
        if !change.records.is_empty() {
            room.written_at = change.written_at;
            room.ring.last_seq = change.last_seq;
        }
        let ring_bytes = if change.squeezed {
            self.bounds.squeezed_bytes
        } else {
            self.bounds.bytes
        };
        let added_bytes: u64 = change
            .records
            .iter()
            .map(|json| json.len() as u64 + 1)
            .sum();
        let overflows = before.bytes + added_bytes > ring_bytes;
        let redacted = change.erases_records();

        let mut damaged = false;
        if overflows || redacted {
            match self.rewritten(&name, before, change, overflows.then_some(ring_bytes)) {
                Ok(first_seq) => {
                    self.replaced
                        .extend((before.file != 0).then(|| before.path(&name)));
                    room.ring = Ring {
                        first_seq,
                        last_seq: room.ring.last_seq,
                        ..Ring::default()
                    };
                    self.write_content(&mut room)?;
                    return Ok(Some(RingUpdate {
                        room,
                        trimmed: first_seq > before.first_seq,
                        redacted,
                        damaged,
                    }));
                }
                // A new file would give the damage a good checksum; failing would stop every other room.
                Err(error @ Error::Damage(_)) => {
                    tracing::error!(%error, "a room cannot be compacted");
                    damaged = true;
                }
                Err(error) => return Err(error),
            }
        }
        self.content.clear();
        push_lines(&mut self.content, &change.records);
        self.write_content(&mut room)?;
        Ok(Some(RingUpdate {
            room,
            trimmed: false,
            redacted: false,
            damaged,
        }))
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.files_written > FILES_SYNCED_SINGLY_MAX {
            return Ok(self.disk.sync_volume()?);
        }
        for file in &self.unsynced {
            file.sync()?;
        }
        if !self.created.is_empty() {
            self.disk.sync_directory(ROOMS_DIRECTORY)?;
        }
        Ok(())
    }

    pub fn last_file(&self) -> u64 {
        self.last_file
    }

    /// Closes every file, so that deleting the created ones, which it returns, frees their space.
    pub fn abandon(self) -> Vec<String> {
        self.created
    }

    /// Leaves the room's whole new file in `content`, and returns its first seq.
    fn rewritten(
        &mut self,
        name: &Name,
        ring: Ring,
        change: &RoomChange,
        ring_bytes: Option<u64>,
    ) -> Result<Seq> {
        // When the new records alone fill the half that is kept, neither the old file nor the earliest of them is needed.
        let mut newer_bytes = 0;
        let overflowing = change.records.iter().rposition(|json| {
            newer_bytes += json.len() as u64 + 1;
            ring_bytes.is_some_and(|ring_bytes| newer_bytes > ring_bytes / 2)
        });
        self.content.clear();
        if overflowing.is_none() && ring.file != 0 {
            self.content = RingReader::open(self.disk, name, ring)?.read(0..ring.bytes)?;
        }
        push_lines(
            &mut self.content,
            &change.records[overflowing.unwrap_or(0)..],
        );
        if change.erases_records() {
            self.content = erase(&self.content, change);
        }
        if self.content.is_empty() {
            // Every record was removed, so the ring starts with the next message.
            return Ok(ring.last_seq.max(change.last_seq) + 1);
        }
        let mut start = ring_bytes.map_or(0, |ring_bytes| {
            start_of_kept_half(&self.content, ring_bytes as usize)
        });
        if name.classes().ephemeral {
            start += expired_bytes(&self.content[start..], self.bounds.expired_before);
        }
        self.content.drain(..start);
        let first = lines(&self.content).next().and_then(Record::parse);
        Ok(first
            .ok_or_else(|| {
                Error::Damage(format!("ring file {}: a record is unreadable", ring.file))
            })?
            .seq)
    }

    /// Writes at the recorded length, over whatever a failed checkpoint left there.
    fn write_content(&mut self, room: &mut StoredRoom) -> Result<()> {
        let ring = &mut room.ring;
        if ring.file == 0 {
            self.last_file += 1;
            ring.file = self.last_file;
            self.created.push(ring.path(&room.name));
        }
        let file = self.disk.open(&ring.path(&room.name), Mode::Write)?;
        file.write_all_at(&self.content, ring.bytes)?;
        ring.bytes += self.content.len() as u64;
        if file.size()? > ring.bytes {
            file.truncate(ring.bytes)?;
        }
        let mut hasher = crc32fast::Hasher::new_with_initial(ring.checksum);
        hasher.update(&self.content);
        ring.checksum = hasher.finalize();
        self.files_written += 1;
        if self.files_written <= FILES_SYNCED_SINGLY_MAX {
            self.unsynced.push(file);
        }
        Ok(())
    }
}

fn push_lines(content: &mut Vec<u8>, records: &[&[u8]]) {
    for json in records {
        content.extend_from_slice(json);
        content.push(b'\n');
    }
}

/// Each with its newline.
fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n')
}

/// Returns `content` with the change's redactions made, and without the messages that it removes.
fn erase(content: &[u8], change: &RoomChange) -> Vec<u8> {
    let removed: AHashSet<_> = change.removed_messages.iter().collect();
    let mut erased = Vec::with_capacity(content.len());
    for line in lines(content) {
        match Record::parse(line) {
            Some(record) if removed.contains(&record.seq) => {}
            Some(record) if change.redactions.contains(&record.seq) => {
                record.redact().write_json(&mut erased);
                erased.push(b'\n');
            }
            _ => erased.extend_from_slice(line),
        }
    }
    erased
}

/// The shortest run of newest records that fills half the ring; one fewer if that overfills it; never none.
fn start_of_kept_half(content: &[u8], ring_bytes: usize) -> usize {
    let half_from = content.len().saturating_sub(ring_bytes.div_ceil(2).max(1));
    let start = memchr::memrchr(b'\n', &content[..half_from]).map_or(0, |newline| newline + 1);
    let next = start + lines(&content[start..]).next().map_or(0, <[u8]>::len);
    if content.len() - start > ring_bytes && next < content.len() {
        next
    } else {
        start
    }
}

/// The newest record stays even when it has expired, so that the file shows the room's last seq.
fn expired_bytes(content: &[u8], cutoff: Timestamp) -> usize {
    let all_but_newest =
        memchr::memrchr(b'\n', &content[..content.len().saturating_sub(1)]).map_or(0, |at| at + 1);
    let expired = |line: &&[u8]| Record::parse(line).is_some_and(|record| record.time() < cutoff);
    lines(&content[..all_but_newest])
        .take_while(expired)
        .map(<[u8]>::len)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trim_keeps_at_least_half_and_always_the_newest() {
        let content = b"aaaaaaaaa\nbbb\nccc\n";
        for (ring_bytes, kept) in [
            (17, "bbb"),
            (16, "bbb"),
            (9, "bbb"),
            (8, "ccc"),
            (2, "ccc"),
            (0, "ccc"),
        ] {
            let start = start_of_kept_half(content, ring_bytes);
            assert_eq!(
                &content[start..start + 3],
                kept.as_bytes(),
                "ring of {ring_bytes}"
            );
        }
    }
}
