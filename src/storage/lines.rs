//! Reads and writes whole rings a piece at a time, so that no room is ever held in memory.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use super::disk::{Disk, File, Mode};
use super::ring::Ring;
use super::slab;
use crate::config::limits::RING_CHUNK_BYTES;
use crate::protocol::Name;

/// A ring's bytes. They stay readable whatever a checkpoint does next.
#[derive(Clone, Debug)]
pub enum RingSource {
    File(Arc<dyn File>),
    /// A copy of the records, since the slot may be reused.
    Slot(Arc<Vec<u8>>),
}

impl From<Vec<u8>> for RingSource {
    fn from(records: Vec<u8>) -> Self {
        Self::Slot(records.into())
    }
}

impl RingSource {
    pub fn open(disk: &dyn Disk, room: &Name, ring: &Ring) -> io::Result<Self> {
        if ring.slot.is_none() {
            return Self::of_file(disk, &ring.path(room));
        }
        let slab = slab::open(disk)?.ok_or(io::ErrorKind::NotFound)?;
        slab::read_records(&*slab, room, ring).map(Self::from)
    }

    pub fn of_file(disk: &dyn Disk, path: &str) -> io::Result<Self> {
        disk.open(path, Mode::Read).map(Self::File)
    }

    pub fn size(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => file.size(),
            Self::Slot(records) => Ok(records.len() as u64),
        }
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::File(file) => file.read_exact_at(buffer, offset),
            Self::Slot(records) => {
                let mut rest = records.get(offset as usize..).unwrap_or_default();
                rest.read_exact(buffer)
            }
        }
    }

    /// The lines in as much of `offsets` as there is.
    pub fn lines(&self, offsets: Range<u64>) -> io::Result<LineReader> {
        let end = offsets.end.min(self.size()?);
        Ok(LineReader::new(self.clone(), offsets.start.min(end)..end))
    }
}

pub struct LineReader {
    source: RingSource,
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// How much of `buffer` has been given out.
    taken_bytes: usize,
    hasher: crc32fast::Hasher,
}

impl LineReader {
    pub fn new(source: RingSource, offsets: Range<u64>) -> Self {
        Self {
            source,
            unread: offsets,
            buffer: Vec::new(),
            taken_bytes: 0,
            hasher: crc32fast::Hasher::new(),
        }
    }

    /// Returns the next line, with its newline if it has one. A line that is longer than a chunk,
    /// which only damage makes, may come in pieces.
    pub fn next_line(&mut self) -> io::Result<Option<&[u8]>> {
        let find_newline = |this: &Self| memchr::memchr(b'\n', &this.buffer[this.taken_bytes..]);
        let mut newline = find_newline(self);
        if newline.is_none() {
            self.read_chunk()?;
            newline = find_newline(self);
        }
        let rest = &self.buffer[self.taken_bytes..];
        let line = newline.map_or(rest, |newline| &rest[..=newline]);
        self.taken_bytes += line.len();
        Ok((!line.is_empty()).then_some(line))
    }

    /// The CRC-32 of all the lines, once the last has been read.
    pub fn checksum(&self) -> u32 {
        self.hasher.clone().finalize()
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.taken_bytes));
        let kept_bytes = self.buffer.len();
        let chunk_bytes = (self.unread.end - self.unread.start).min(RING_CHUNK_BYTES as u64);
        if chunk_bytes > 0 {
            self.buffer.resize(kept_bytes + chunk_bytes as usize, 0);
            let chunk = &mut self.buffer[kept_bytes..];
            self.source.read_exact_at(chunk, self.unread.start)?;
            self.hasher.update(chunk);
            self.unread.start += chunk_bytes;
        }
        Ok(())
    }
}

/// Writes at a ring's recorded length, and keeps that length and the checksum up to date.
pub struct LineWriter<'a> {
    file: &'a dyn File,
    ring: &'a mut Ring,
    buffer: Vec<u8>,
}

impl<'a> LineWriter<'a> {
    pub fn new(file: &'a dyn File, ring: &'a mut Ring) -> Self {
        let buffer = Vec::new();
        Self { file, ring, buffer }
    }

    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= RING_CHUNK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// This must follow the last `push`.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.buffer, self.ring.bytes)?;
        self.ring.extend(&self.buffer);
        self.buffer.clear();
        Ok(())
    }
}
