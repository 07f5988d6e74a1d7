//! Works out the content of a ring that is written anew, to trim it or to erase records.
//!
//! A ring can be far larger than the memory that is to spare, so the old file is read in passes: to
//! check and measure it, to find the first record that stays, and to copy the rest.

use ahash::AHashSet;

use super::changes::RoomChange;
use super::store::PushBytes;
use crate::config::Settings;
use crate::config::limits::SLOT_BYTES_MAX;
use crate::protocol::{Name, Record, Seq, Timestamp};
use crate::storage::Result;
use crate::storage::disk::Disk;
use crate::storage::ring::{Ring, RingReader};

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
    /// As in `Settings::small_ring_bytes_max`.
    pub(super) small_bytes_max: u64,
}

impl RingBounds {
    pub const NONE: Self = Self {
        bytes: u64::MAX,
        squeezed_bytes: u64::MAX,
        expired_before: Timestamp::MIN,
        cluster_reach: None,
        small_bytes_max: SLOT_BYTES_MAX,
    };

    pub fn of(settings: &Settings, now: Timestamp) -> Self {
        Self {
            bytes: settings.room_ring_bytes,
            squeezed_bytes: settings.squeezed_ring_bytes(),
            expired_before: now.minus_seconds(settings.ephemeral_ttl_seconds),
            cluster_reach: settings.cluster_reach(),
            small_bytes_max: settings.small_ring_bytes_max,
        }
    }

    /// Returns the size that `change` makes the ring overflow, if it does.
    pub(super) fn overflowed(&self, ring: &Ring, change: &RoomChange<'_>) -> Option<u64> {
        let bytes_max = if change.squeezed {
            self.squeezed_bytes
        } else {
            self.bytes
        };
        (ring.bytes + change.added_bytes() > bytes_max).then_some(bytes_max)
    }
}

/// A room's old file and new records, with the change's erasures made.
struct Content<'a> {
    /// This is `None` if no record of the old file can stay.
    old: Option<RingReader>,
    records: &'a [&'a [u8]],
    redactions: &'a [Seq],
    removed: AHashSet<Seq>,
    dropped_before: Seq,
}

impl Content<'_> {
    /// Shows each line from `start` on to `visit`, with its offset, until that returns false. Offsets
    /// count the old file and then the new records, as they are before any erasure.
    fn for_each_line(
        &self,
        start: u64,
        mut visit: impl FnMut(u64, &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let old_bytes = self.old.as_ref().map_or(0, RingReader::size);
        let mut next_offset = start.min(old_bytes);
        let mut redacted = Vec::new();
        let mut take = |line: &[u8]| {
            let offset = next_offset;
            next_offset += line.len() as u64;
            match self.erase(line, &mut redacted) {
                Some(line) if offset >= start => visit(offset, line),
                _ => Ok(true),
            }
        };
        if let Some(old) = &self.old
            && !old.for_each_line(start.min(old_bytes), &mut take)?
        {
            return Ok(());
        }
        let mut line = Vec::new();
        for json in self.records {
            line.clear();
            line.extend_from_slice(json);
            line.push(b'\n');
            if !take(&line)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns what becomes of a line, or `None` if it is removed.
    fn erase<'l>(&self, line: &'l [u8], redacted: &'l mut Vec<u8>) -> Option<&'l [u8]> {
        if self.redactions.is_empty() && self.removed.is_empty() && self.dropped_before == 0 {
            return Some(line);
        }
        match leading_seq(line) {
            Some(seq) if seq < self.dropped_before || self.removed.contains(&seq) => None,
            Some(seq)
                if self.redactions.contains(&seq)
                    && let Some(record) = Record::parse(line) =>
            {
                redacted.clear();
                record.redact().write_json(redacted);
                redacted.push(b'\n');
                Some(redacted)
            }
            _ => Some(line),
        }
    }
}

/// Every record starts with its seq, and reading only that is far quicker than parsing it all.
fn leading_seq(line: &[u8]) -> Option<Seq> {
    let rest = line.strip_prefix(br#"{"seq":"#)?;
    let digits = rest.split(|byte| *byte == b',').next()?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// A room's new file, which is its old one with a change made, trimmed to its bounds.
pub(super) struct Rewrite<'a> {
    content: Content<'a>,
    /// The offset in `content` of the first line that stays.
    start: u64,
    pub first_seq: Seq,
    /// The size of all that stays.
    pub bytes: u64,
    /// The size of the oldest records, which are dropped to keep to the bounds.
    pub trimmed_bytes: u64,
}

impl<'a> Rewrite<'a> {
    /// Reads all of the old file that matters, so any damage in it shows here.
    pub fn plan(
        disk: &dyn Disk,
        name: &Name,
        ring: Ring,
        change: &'a RoomChange<'_>,
        bounds: RingBounds,
    ) -> Result<Self> {
        let overflowed = bounds.overflowed(&ring, change);
        let mut content = Content {
            old: None,
            records: &change.records,
            redactions: &change.redactions,
            removed: change.removed_messages.iter().copied().collect(),
            dropped_before: change.dropped_before,
        };
        let mut trimmed_bytes = 0;
        if let Some(first_kept) =
            overflowed.and_then(|bytes| first_of_kept_half(content.records, bytes))
        {
            let (dropped, kept) = content.records.split_at(first_kept);
            content.records = kept;
            trimmed_bytes = ring.bytes + dropped.iter().map(|json| line_bytes(json)).sum::<u64>();
        } else if ring.file != 0 {
            content.old = Some(RingReader::open(disk, name, ring)?);
        }

        let mut left_bytes = 0;
        content.for_each_line(0, |_, line| {
            left_bytes += line.len() as u64;
            Ok(true)
        })?;

        // If every record is removed, the ring starts with the next message.
        let mut first_seq = ring.last_seq.max(change.last_seq) + 1;
        let mut start = u64::MAX;
        let is_ephemeral = name.classes().ephemeral;
        content.for_each_line(0, |offset, line| {
            let bytes = line.len() as u64;
            // The newest record always stays, so that the file shows the room's last seq.
            let is_newest = bytes == left_bytes;
            if is_newest
                || overflowed
                    .is_none_or(|ring_bytes| is_in_kept_half(bytes, left_bytes, ring_bytes))
            {
                let unreadable = || ring.damage("a record is unreadable");
                let record = Record::parse(line).ok_or_else(unreadable)?;
                let has_expired = is_ephemeral && record.time() < bounds.expired_before;
                if is_newest || !has_expired {
                    first_seq = record.seq;
                    start = offset;
                    return Ok(false);
                }
            }
            left_bytes -= bytes;
            trimmed_bytes += bytes;
            Ok(true)
        })?;
        Ok(Self {
            content,
            start,
            first_seq,
            bytes: left_bytes,
            trimmed_bytes,
        })
    }

    pub fn copy_to(&self, push: PushBytes<'_>) -> Result<()> {
        self.content.for_each_line(self.start, |_, line| {
            push(line)?;
            Ok(true)
        })
    }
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

/// A trim keeps the shortest run of newest records that fills half the ring, and never overfills it.
/// `left_bytes` is the size of this line and all later ones.
fn is_in_kept_half(line_bytes: u64, left_bytes: u64, ring_bytes: u64) -> bool {
    left_bytes - line_bytes < ring_bytes.div_ceil(2) && left_bytes <= ring_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trim_keeps_at_least_half_and_never_more_than_the_ring() {
        // Each line is given with its size, and that of the lines from it on.
        let lines = [("a", 10, 18), ("b", 4, 8), ("c", 4, 4)];
        for (ring_bytes, first_kept) in [(18, "a"), (17, "b"), (16, "b"), (9, "b"), (8, "c")] {
            let found = lines
                .iter()
                .find(|(_, bytes, left)| is_in_kept_half(*bytes, *left, ring_bytes));
            assert_eq!(found.unwrap().0, first_kept, "ring of {ring_bytes}");
        }
    }
}
