//! Reads streams back from their segment files, and tells a torn end from damage.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Entry;
use super::frame::Frame;
use crate::config::limits::JOURNAL_READ_BYTES;
use crate::storage::disk::{Disk, JOURNAL_DIRECTORY, Mode};
use crate::storage::{Error, Result};

/// Streams sort in the order in which they are replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId {
    pub run: u64,
    pub core: usize,
}

impl StreamId {
    pub fn damage(self, position: u64) -> Error {
        Error::Damage(format!(
            "journal {}-{} at offset {position}",
            self.run, self.core
        ))
    }
}

/// A file that holds its stream from position `start` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentFile {
    pub stream: StreamId,
    pub start: u64,
}

impl SegmentFile {
    pub fn path(&self) -> String {
        format!(
            "{JOURNAL_DIRECTORY}/{}-{}-{}",
            self.stream.run, self.stream.core, self.start
        )
    }

    fn parse(file_name: &str) -> Option<Self> {
        let [run, core, start] = file_name.split('-').collect::<Vec<_>>()[..] else {
            return None;
        };
        let stream = StreamId {
            run: run.parse().ok()?,
            core: core.parse().ok()?,
        };
        Some(Self {
            stream,
            start: start.parse().ok()?,
        })
    }
}

/// Every stream that has a file, with its segments in order.
pub fn list_streams(disk: &dyn Disk) -> Result<BTreeMap<StreamId, Vec<SegmentFile>>> {
    let mut streams = BTreeMap::<_, Vec<SegmentFile>>::new();
    for segment in disk
        .list(JOURNAL_DIRECTORY)?
        .iter()
        .filter_map(|name| SegmentFile::parse(name))
    {
        streams.entry(segment.stream).or_default().push(segment);
    }
    for segments in streams.values_mut() {
        segments.sort_by_key(|segment| segment.start);
    }
    Ok(streams)
}

/// A stretch of one stream, in memory.
#[derive(Debug)]
pub struct Stretch {
    pub id: StreamId,
    pub start: u64,
    /// Zeros stand in for whatever no file holds.
    pub bytes: Vec<u8>,
}

impl Stretch {
    /// Reads `positions`, or as much of it as the files reach.
    pub fn read(
        disk: &dyn Disk,
        id: StreamId,
        segments: &[SegmentFile],
        positions: Range<u64>,
    ) -> Result<Self> {
        Self::read_in_pieces(disk, id, segments, positions, || {})
    }

    /// As `read`, and calls `between_pieces` often, so that a checkpoint can rest.
    pub fn read_in_pieces(
        disk: &dyn Disk,
        id: StreamId,
        segments: &[SegmentFile],
        positions: Range<u64>,
        between_pieces: impl Fn(),
    ) -> Result<Self> {
        let mut stream = Self {
            id,
            start: positions.start,
            bytes: Vec::new(),
        };
        for segment in segments
            .iter()
            .filter(|segment| segment.start < positions.end)
        {
            let file = disk.open(&segment.path(), Mode::Read)?;
            let from = positions.start.max(segment.start);
            let to = positions.end.min(segment.start + file.size()?);
            if from >= to {
                continue;
            }
            let needed_bytes = (to - positions.start) as usize;
            stream
                .bytes
                .reserve_exact(needed_bytes.saturating_sub(stream.bytes.len()));
            for start in (from..to).step_by(JOURNAL_READ_BYTES) {
                between_pieces();
                let end = to.min(start + JOURNAL_READ_BYTES as u64);
                let within = (start - positions.start) as usize..(end - positions.start) as usize;
                stream.bytes.resize(stream.bytes.len().max(within.end), 0);
                file.read_exact_at(&mut stream.bytes[within], start - segment.start)?;
            }
        }
        Ok(stream)
    }

    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// The unbroken run of whole frames at the start, each with its position.
    pub fn frames(&self) -> impl Iterator<Item = (u64, Frame<'_>)> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let position = self.start + offset as u64;
            let frame = Frame::decode(&self.bytes[offset..], position)?;
            offset += frame.size();
            Some((position, frame))
        })
    }

    /// Drops what a crash tore, and returns its size. Unsynced pages land in any order, so a bad frame is damage only
    /// if a later one says that it had been synced.
    pub fn cut_torn_end(&mut self) -> Result<usize> {
        let whole_bytes: usize = self.frames().map(|(_, frame)| frame.size()).sum();
        let cut = self.start + whole_bytes as u64;
        if Frame::search(&self.bytes[whole_bytes..], cut).any(|(_, later)| later.synced > cut) {
            return Err(self.id.damage(cut));
        }
        Ok(self.bytes.drain(whole_bytes..).len())
    }

    /// Calls `visit` with each entry. Anything but whole frames of valid entries, up to `end`, is damage.
    pub fn for_each_entry<'a>(
        &'a self,
        end: u64,
        mut visit: impl FnMut(Entry<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut reached = self.start;
        for (position, frame) in self.frames() {
            let mut rest = frame.payload;
            while !rest.is_empty() {
                let entry;
                (entry, rest) = Entry::decode(rest).ok_or_else(|| self.id.damage(position))?;
                visit(entry)?;
            }
            reached = position + frame.size() as u64;
        }
        if reached == end {
            Ok(())
        } else {
            Err(self.id.damage(reached))
        }
    }
}
