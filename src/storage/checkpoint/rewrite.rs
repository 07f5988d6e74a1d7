//! Works out the content of a ring file that is written anew, to trim it or to erase records.

use ahash::AHashSet;

use super::changes::RoomChange;
use crate::config::Settings;
use crate::protocol::{Name, Record, Seq, Timestamp};
use crate::storage::disk::Disk;
use crate::storage::ring::{Ring, RingReader};
use crate::storage::{Error, Result};

/// What a ring is trimmed to.
#[derive(Clone, Copy)]
pub struct RingBounds {
    bytes: u64,
    /// The size of a ring while all rooms together are over their budget.
    squeezed_bytes: u64,
    /// A rewrite drops an ephemeral room's messages from before this time.
    expired_before: Timestamp,
    /// As in `Settings::cluster_reach`.
    pub(super) cluster_reach: Option<u64>,
}

impl RingBounds {
    pub const NONE: Self = Self {
        bytes: u64::MAX,
        squeezed_bytes: u64::MAX,
        expired_before: Timestamp::MIN,
        cluster_reach: None,
    };

    pub fn of(settings: &Settings, now: Timestamp) -> Self {
        Self {
            bytes: settings.room_ring_bytes,
            squeezed_bytes: settings.squeezed_ring_bytes(),
            expired_before: now.minus_seconds(settings.ephemeral_ttl_seconds),
            cluster_reach: settings.cluster_reach(),
        }
    }

    /// Returns the size that `change` makes the ring overflow, if it does.
    pub(super) fn overflowed(&self, ring: &Ring, change: &RoomChange<'_>) -> Option<u64> {
        let bytes_max = if change.squeezed {
            self.squeezed_bytes
        } else {
            self.bytes
        };
        let added_bytes: u64 = change.records.iter().map(|json| line_bytes(json)).sum();
        (ring.bytes + added_bytes > bytes_max).then_some(bytes_max)
    }
}

pub(super) struct Rewritten {
    pub content: Vec<u8>,
    pub first_seq: Seq,
}

/// Returns the room's whole new file, which is `ring` with `change` made, trimmed to `bounds`.
pub(super) fn rewrite(
    disk: &dyn Disk,
    name: &Name,
    ring: Ring,
    change: &RoomChange<'_>,
    bounds: RingBounds,
) -> Result<Rewritten> {
    let overflowed = bounds.overflowed(&ring, change);
    let mut content = Vec::new();
    let mut records = &change.records[..];
    if let Some(first_kept) = overflowed.and_then(|bytes| first_of_kept_half(records, bytes)) {
        records = &records[first_kept..];
    } else if ring.file != 0 {
        content = RingReader::open(disk, name, ring)?.read(0..ring.bytes)?;
    }
    push_lines(&mut content, records);
    if change.erases_records() {
        content = erase(&content, change);
    }
    if content.is_empty() {
        // Every record was removed, so the ring starts with the next message.
        let first_seq = ring.last_seq.max(change.last_seq) + 1;
        return Ok(Rewritten { content, first_seq });
    }

    let mut start = overflowed.map_or(0, |bytes| start_of_kept_half(&content, bytes as usize));
    if name.classes().ephemeral {
        start += expired_bytes(&content[start..], bounds.expired_before);
    }
    content.drain(..start);
    let Some(first) = lines(&content).next().and_then(Record::parse) else {
        let place = format!("ring file {}: a record is unreadable", ring.file);
        return Err(Error::Damage(place));
    };
    let first_seq = first.seq;
    Ok(Rewritten { content, first_seq })
}

/// If the new records alone fill the half of the ring that is kept, returns the first that is
/// needed. The old file then need not be read.
fn first_of_kept_half(records: &[&[u8]], ring_bytes: u64) -> Option<usize> {
    let mut newer_bytes = 0;
    for (index, json) in records.iter().enumerate().rev() {
        newer_bytes += line_bytes(json);
        if newer_bytes > ring_bytes / 2 {
            return Some(index);
        }
    }
    None
}

fn line_bytes(json: &[u8]) -> u64 {
    json.len() as u64 + 1
}

pub(super) fn push_lines(content: &mut Vec<u8>, records: &[&[u8]]) {
    for json in records {
        content.extend_from_slice(json);
        content.push(b'\n');
    }
}

/// Each line has its newline.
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

/// Finds the shortest run of newest records that fills half the ring. If that run would overfill
/// the ring it loses its oldest record, but the newest record always stays.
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
