//! Rings: one room's records as JSON lines, in a file of its own or in a slot of the slab. A page is
//! found by bisection, so a ring needs no index.

use std::io;
use std::ops::Range;

use super::disk::{Disk, File, ROOMS_DIRECTORY, SLAB_FILE};
use super::lines::{LineReader, RingSource};
use super::slab::{self, Slot};
use super::{Error, Result};
use crate::config::limits::{
    RECORD_BYTES_MAX, RING_PROBE_BYTES, SEARCH_CHUNK_BYTES, TYPICAL_RECORD_BYTES,
};
use crate::protocol::{Direction, Line, Name, Record, Selection, Seq};

/// What the catalog says of a ring. Bytes past `bytes` are an unfinished checkpoint's, and mean nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ring {
    /// The id, which is new each time that the ring is written anew. It is zero until the first time.
    pub file: u64,
    /// Where the ring lies in the slab. Without this it has a file of its own.
    pub slot: Option<Slot>,
    pub bytes: u64,
    /// CRC-32 of those bytes.
    pub checksum: u32,
    pub first_seq: Seq,
    pub last_seq: Seq,
}

/// The first seq of a room that any host of a cluster may show, given `Settings::cluster_reach`.
///
/// A restore or a repair skips seqs, so before `born_seq` a difference of seqs is no count of messages.
/// All of those are within reach until the reach has been spent on later ones.
pub fn first_seq_in_reach(born_seq: Seq, head: Seq, reach: u64) -> Seq {
    match head.saturating_sub(reach) {
        first if first > born_seq => first,
        _ => 0,
    }
}

impl Ring {
    /// The first seq whose nonce is still refused, in a room that runs from `born_seq` to `head`.
    pub fn first_guarded_seq(&self, born_seq: Seq, head: Seq, cluster_reach: Option<u64>) -> Seq {
        match cluster_reach {
            Some(reach) => first_seq_in_reach(born_seq, head, reach).min(self.first_seq),
            None => self.first_seq,
        }
    }

    /// The ring of a room whose first message, `seq`, is not saved yet.
    pub fn empty(seq: Seq) -> Self {
        Self {
            first_seq: seq,
            last_seq: seq.saturating_sub(1),
            ..Self::default()
        }
    }

    /// Counts in the bytes that have been written after the ring's end.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytes);
        self.checksum = hasher.finalize();
    }

    /// The ring's own file, or the one that it would have outside the slab.
    pub fn path(&self, room: &Name) -> String {
        format!("{ROOMS_DIRECTORY}/{room}.{}.jsonl", self.file)
    }

    pub fn parse_file_name(file_name: &str) -> Option<(Name, u64)> {
        let (room, file) = file_name.strip_suffix(".jsonl")?.split_once('.')?;
        Some((Name::parse(room.as_bytes())?, file.parse().ok()?))
    }

    /// Says where the ring is, for the operator.
    pub fn place(&self, room: &Name) -> String {
        match self.slot {
            Some(_) => format!("{SLAB_FILE}, the slot of {room}"),
            None => self.path(room),
        }
    }

    fn mean_record_bytes(&self) -> u64 {
        self.bytes / (self.last_seq.saturating_sub(self.first_seq) + 1)
    }

    pub(super) fn damage(&self, what: impl std::fmt::Display) -> Error {
        let place = match self.slot {
            Some(_) => &format!("{SLAB_FILE}, ring"),
            None => "ring file",
        };
        Error::Damage(format!("{place} {}: {what}", self.file))
    }
}

#[derive(Clone, Debug)]
pub struct RingReader {
    ring: Ring,
    source: RingSource,
}

impl RingReader {
    pub fn open(disk: &dyn Disk, room: &Name, ring: Ring) -> Result<Self> {
        Self::new(ring, RingSource::open(disk, room, &ring))
    }

    /// As `open` for a ring that has a slot, with a slab that is open already.
    pub fn in_slab(slab: &dyn File, room: &Name, ring: Ring) -> Result<Self> {
        let records = slab::read_records(slab, room, &ring);
        Self::new(ring, records.map(RingSource::from))
    }

    fn new(ring: Ring, source: io::Result<RingSource>) -> Result<Self> {
        let source = match source {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(ring.damage("it is missing"));
            }
            source => source?,
        };
        let reader = Self { ring, source };
        // A slot has been read whole, so the check costs little.
        if let RingSource::Slot(records) = &reader.source {
            reader.expect_checksum(crc32fast::hash(records))?;
        }
        Ok(reader)
    }

    pub fn size(&self) -> u64 {
        self.ring.bytes
    }

    /// Reading the whole file checks its checksum.
    pub fn read(&self, offsets: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (offsets.end - offsets.start) as usize];
        let outcome = self.source.read_exact_at(&mut bytes, offsets.start);
        outcome.map_err(|error| self.explain(error))?;
        if offsets == (0..self.ring.bytes) {
            self.expect_checksum(crc32fast::hash(&bytes))?;
        }
        Ok(bytes)
    }

    /// Checks the checksum in bounded memory.
    pub fn check(&self) -> Result<()> {
        self.for_each_line(0, |_| Ok(true)).map(drop)
    }

    /// Shows each line from `offset` on to `visit`, with its newline, until that returns false.
    /// Returns whether it reached the end. A pass over the whole file checks its checksum.
    pub fn for_each_line<E: From<Error>>(
        &self,
        offset: u64,
        mut visit: impl FnMut(&[u8]) -> std::result::Result<bool, E>,
    ) -> std::result::Result<bool, E> {
        let mut lines = LineReader::new(self.source.clone(), offset..self.ring.bytes);
        while let Some(line) = lines.next_line().map_err(|error| self.explain(error))? {
            if !visit(line)? {
                return Ok(false);
            }
        }
        if offset == 0 {
            self.expect_checksum(lines.checksum())?;
        }
        Ok(true)
    }

    /// The selected records, oldest first. One that crosses `bytes_max` is included, to show that the page is full.
    pub fn select(&self, selection: &Selection) -> Result<Vec<Line>> {
        let Selection {
            seqs,
            direction,
            count,
            bytes_max,
        } = selection;
        let anchor = self.offset_of(if *direction == Direction::Oldest {
            seqs.start
        } else {
            seqs.end
        })?;
        // A window that is too small is read again, so the first is sized by this ring's records.
        let window_bytes_max = (bytes_max + 2 * RECORD_BYTES_MAX) as u64;
        let record_bytes = (self.ring.mean_record_bytes() * 5 / 4).max(TYPICAL_RECORD_BYTES);
        let mut window_bytes = ((*count as u64 + 1) * record_bytes).min(window_bytes_max);
        loop {
            let (offsets, exhausted) = match direction {
                Direction::Oldest => (
                    anchor..self.ring.bytes.min(anchor + window_bytes),
                    anchor + window_bytes >= self.ring.bytes,
                ),
                Direction::Newest => (
                    anchor.saturating_sub(window_bytes)..anchor,
                    window_bytes >= anchor,
                ),
            };
            let window = self.read(offsets.clone())?;
            let mut lines = whole_lines(&window, *direction == Direction::Oldest || exhausted);
            if *direction == Direction::Newest {
                lines.reverse();
            }
            let (taken, full) = selection.take(lines.iter().map(|line| line.len() + 1));
            if full || exhausted {
                lines.truncate((taken + 1).min(*count));
                let mut lines = self.parse(lines, *direction, offsets.start)?;
                lines.retain(|line| seqs.contains(&line.seq));
                return Ok(lines);
            }
            if window_bytes == window_bytes_max {
                return Err(self.bad_record(offsets.start));
            }
            window_bytes = (window_bytes * 2).min(window_bytes_max);
        }
    }

    /// Shows each record within `offsets` to `visit`, from one end, until that returns `Some(false)`.
    /// It returns `None` for a record that is unreadable. The offsets are those of whole records.
    pub fn visit_records(
        &self,
        mut offsets: Range<u64>,
        direction: Direction,
        mut visit: impl FnMut(&[u8]) -> Option<bool>,
    ) -> Result<()> {
        while !offsets.is_empty() {
            let chunk_bytes = SEARCH_CHUNK_BYTES.min(offsets.end - offsets.start);
            let chunk_start = match direction {
                Direction::Oldest => offsets.start,
                Direction::Newest => offsets.end - chunk_bytes,
            };
            let chunk = self.read(chunk_start..chunk_start + chunk_bytes)?;
            let mut lines = whole_lines(&chunk, chunk_start == offsets.start);
            let lines_bytes: u64 = lines.iter().map(|line| line.len() as u64 + 1).sum();
            if lines.is_empty() {
                return Err(self.bad_record(chunk_start));
            }
            match direction {
                Direction::Oldest => offsets.start += lines_bytes,
                Direction::Newest => {
                    offsets.end -= lines_bytes;
                    lines.reverse();
                }
            }
            for line in lines {
                if !visit(line).ok_or_else(|| self.bad_record(chunk_start))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Where the first record numbered `seq` or higher starts.
    pub fn offset_of(&self, seq: Seq) -> Result<u64> {
        match seq {
            _ if seq <= self.ring.first_seq => Ok(0),
            _ if seq > self.ring.last_seq => Ok(self.ring.bytes),
            _ => Ok(self.bisect(|record| record.seq >= seq)?.0),
        }
    }

    /// The offset and seq of the first record that is `reached`, which must hold for every later one too.
    pub fn bisect(&self, reached: impl Fn(&Record<'_>) -> bool) -> Result<(u64, Seq)> {
        let mut found = (self.ring.bytes, self.ring.last_seq + 1);
        // Every record that starts before `low` falls short, and the first that starts at or after `high` is `found`.
        let mut low = 0;
        let mut high = self.ring.bytes;
        while low < high {
            let middle = low + (high - low) / 2;
            let Some((start, line)) = self.line_from(middle)?.filter(|(start, _)| *start < high)
            else {
                high = middle;
                continue;
            };
            let record = Record::parse(&line).ok_or_else(|| self.bad_record(start))?;
            if reached(&record) {
                found = (start, record.seq);
                high = middle;
            } else {
                low = start + line.len() as u64 + 1;
            }
        }
        Ok(found)
    }

    /// The first line that starts at or after `offset`.
    fn line_from(&self, offset: u64) -> Result<Option<(u64, Vec<u8>)>> {
        let from = offset.saturating_sub(1);
        for bytes in [RING_PROBE_BYTES, 2 * RECORD_BYTES_MAX as u64] {
            let window = self.read(from..self.ring.bytes.min(from + bytes))?;
            if let Some(line) = whole_lines(&window, offset == 0).first() {
                return Ok(Some((
                    from + (line.as_ptr().addr() - window.as_ptr().addr()) as u64,
                    line.to_vec(),
                )));
            }
            if from + bytes >= self.ring.bytes && window.ends_with(b"\n") {
                return Ok(None);
            }
        }
        Err(self.bad_record(offset))
    }

    fn parse(&self, mut lines: Vec<&[u8]>, direction: Direction, offset: u64) -> Result<Vec<Line>> {
        if direction == Direction::Newest {
            lines.reverse();
        }
        let scratch = &mut Vec::new();
        let lines: Option<Vec<_>> = lines
            .into_iter()
            .map(|json| Line::parse(json, scratch))
            .collect();
        let in_ring = |line: &Line| (self.ring.first_seq..=self.ring.last_seq).contains(&line.seq);
        let in_order = |lines: &Vec<Line>| {
            lines.is_sorted_by(|a, b| a.seq < b.seq) && lines.iter().all(in_ring)
        };
        lines
            .filter(in_order)
            .ok_or_else(|| self.bad_record(offset))
    }

    fn explain(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::UnexpectedEof {
            return self.ring.damage("it is cut short");
        }
        error.into()
    }

    fn expect_checksum(&self, found: u32) -> Result<()> {
        if found == self.ring.checksum {
            Ok(())
        } else {
            Err(self.ring.damage("its checksum is wrong"))
        }
    }

    fn bad_record(&self, offset: u64) -> Error {
        self.ring.damage(format_args!(
            "a record at or after offset {offset} is unreadable"
        ))
    }
}

/// The lines that end inside `window`, without their newlines. The first counts only if the window starts with it.
fn whole_lines(window: &[u8], starts_a_line: bool) -> Vec<&[u8]> {
    let mut start = 0;
    let lines = memchr::memchr_iter(b'\n', window)
        .map(|end| &window[std::mem::replace(&mut start, end + 1)..end]);
    lines.skip(usize::from(!starts_a_line)).collect()
}
