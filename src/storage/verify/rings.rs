//! Checks one ring against its row, and picks what can be kept of a damaged one.

use std::io;
use std::ops::Range;

use crate::protocol::{Record, Seq};
use crate::storage::catalog::StoredRoom;
use crate::storage::disk::{Disk, is_fault_of_one_file};
use crate::storage::lines::{LineReader, RingSource};
use crate::storage::ring::Ring;

/// What a repair can keep of a damaged ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trusted {
    Nothing,
    /// The lines that are exactly as the server writes them.
    ReadableLines,
    Everything,
}

pub struct Damage {
    pub symptom: &'static str,
    pub trusted: Trusted,
}

pub fn check(disk: &dyn Disk, room: &StoredRoom) -> io::Result<Option<Damage>> {
    let source = RingSource::open(disk, &room.name, &room.ring);
    let symptom = match source.and_then(|source| check_bytes(&source, &room.ring)) {
        Ok(damage) => return Ok(damage),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "it is missing",
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => "it is a directory",
        // A wrong owner or mode harms no byte, so a repair must not set the file aside for it.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
        Err(error) if is_fault_of_one_file(&error) => "the disk cannot read it",
        Err(error) => return Err(error),
    };
    let trusted = Trusted::Nothing;
    Ok(Some(Damage { symptom, trusted }))
}

fn check_bytes(source: &RingSource, ring: &Ring) -> io::Result<Option<Damage>> {
    let is_in_ring = |seq: Seq| (ring.first_seq..=ring.last_seq).contains(&seq);
    let is_short = source.size()? < ring.bytes;

    // Bytes past the recorded length are an unfinished checkpoint's.
    let mut lines = source.lines(0..ring.bytes)?;
    let mut ends_fit = true;
    let mut offset = 0;
    while let Some(line) = lines.next_line()? {
        if offset == 0 || offset + line.len() as u64 == ring.bytes {
            ends_fit &= seq_of(line).is_some_and(is_in_ring);
        }
        offset += line.len() as u64;
    }
    if !is_short && lines.checksum() == ring.checksum {
        return Ok((!ends_fit).then_some(Damage {
            symptom: "its seqs are not those that the catalog records",
            trusted: Trusted::Everything,
        }));
    }

    // The checksum covers the whole ring. If no line shows the damage, any record may be the wrong one.
    let mut damage_shows = is_short;
    let mut seqs_fit = true;
    let mut previous = None;
    let mut lines = source.lines(0..ring.bytes)?;
    while let Some(line) = lines.next_line()? {
        match seq_of(line) {
            Some(seq) => seqs_fit &= is_in_ring(seq) && previous.replace(seq) < Some(seq),
            None => damage_shows = true,
        }
    }
    let symptom = if is_short {
        "it is cut short"
    } else {
        "its checksum is wrong"
    };
    let trusted = if damage_shows && seqs_fit {
        Trusted::ReadableLines
    } else {
        Trusted::Nothing
    };
    Ok(Some(Damage { symptom, trusted }))
}

/// Reads as much of `offsets` as the file has.
pub fn read_lines(disk: &dyn Disk, path: &str, offsets: Range<u64>) -> io::Result<LineReader> {
    RingSource::of_file(disk, path)?.lines(offsets)
}

/// Returns the seq of a line that is exactly as the server writes one.
pub fn seq_of(line: &[u8]) -> Option<Seq> {
    let record = Record::parse(line)?;
    let mut canonical = Vec::with_capacity(line.len());
    record.write_json(&mut canonical);
    (line.strip_suffix(b"\n")? == canonical).then_some(record.seq)
}

/// The highest seq that can be read in a file, whether or not it can be trusted. A seq that the
/// catalog could not store is left out.
pub fn highest_seq(disk: &dyn Disk, path: &str) -> Seq {
    let mut highest = 0;
    if let Ok(mut lines) = read_lines(disk, path, 0..u64::MAX) {
        while let Ok(Some(line)) = lines.next_line() {
            let seq = seq_of(line).filter(|seq| i64::try_from(*seq).is_ok());
            highest = highest.max(seq.unwrap_or(0));
        }
    }
    highest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns what is trusted of a ring of `seqs`, or `None` if it is found whole.
    fn trusted_after(seqs: &[Seq], harm: impl FnOnce(&mut Vec<u8>)) -> Option<Trusted> {
        let line =
            |seq| format!("{{\"seq\":{seq},\"ts\":\"T\",\"from\":\"a\",\"text\":\"hello\"}}\n");
        let mut file = String::from_iter(seqs.iter().map(line)).into_bytes();
        let ring = Ring {
            file: 1,
            slot: None,
            bytes: file.len() as u64,
            checksum: crc32fast::hash(&file),
            first_seq: 4,
            last_seq: 9,
        };
        harm(&mut file);
        Some(check_bytes(&file.into(), &ring).unwrap()?.trusted)
    }

    #[test]
    fn only_what_can_be_trusted_is_kept() {
        let seqs = &[4, 5, 7];
        let readable = Some(Trusted::ReadableLines);
        assert_eq!(
            trusted_after(seqs, |file| file.extend(b"{\"seq\":10")),
            None
        );
        assert_eq!(trusted_after(seqs, |file| file[50..60].fill(0)), readable);
        assert_eq!(trusted_after(seqs, |file| file.truncate(100)), readable);
        assert_eq!(
            trusted_after(seqs, |file| file[38] ^= 1),
            Some(Trusted::Nothing)
        );
        assert_eq!(trusted_after(&[4, 10], |_| {}), Some(Trusted::Everything));
    }

    #[test]
    fn a_ring_whose_messages_were_all_removed_is_whole() {
        assert_eq!(trusted_after(&[], |_| {}), None);
    }
}
