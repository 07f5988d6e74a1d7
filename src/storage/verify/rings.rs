//! Checks one ring file against its row, and picks what can be kept of a damaged one.

use std::path::Path;
use std::{fs, io};

use rustix::io::Errno;

use crate::protocol::{Record, Seq};
use crate::storage::catalog::StoredRoom;
use crate::storage::ring::Ring;

#[derive(Default)]
pub struct Damage {
    pub symptom: &'static str,
    /// Whole records in order, each on its line.
    pub kept: Vec<u8>,
    /// Whether `kept` is all that was written.
    pub is_complete: bool,
    /// The highest seq that the file shows, whether or not it can be trusted.
    pub highest_seq: Seq,
}

pub fn check(root: &Path, room: &StoredRoom) -> io::Result<Option<Damage>> {
    let path = room.ring.path(&room.name);
    let symptom = match fs::read(root.join(&path)) {
        Ok(file) => return Ok(check_bytes(&file, &room.ring)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "it is missing",
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => "it is a directory",
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => "the disk cannot read it",
        // A wrong owner or mode harms no byte, so a repair must not set the file aside for it.
        Err(error) => return Err(io::Error::new(error.kind(), format!("{path}: {error}"))),
    };
    Ok(Some(Damage {
        symptom,
        ..Damage::default()
    }))
}

fn check_bytes(file: &[u8], ring: &Ring) -> Option<Damage> {
    let is_in_ring = |seq: &Seq| (ring.first_seq..=ring.last_seq).contains(seq);
    let is_short = (file.len() as u64) < ring.bytes;
    // Bytes past the recorded length are an unfinished checkpoint's.
    let valid = file.get(..ring.bytes as usize).unwrap_or(file);

    if !is_short && crc32fast::hash(valid) == ring.checksum {
        let ends = [lines(valid).next(), lines(valid).next_back()];
        let mut ends = ends.into_iter().flatten();
        if ends.all(|line| seq_of(line).is_some_and(|seq| is_in_ring(&seq))) {
            return None;
        }
        return Some(Damage {
            symptom: "its seqs are not those that the catalog records",
            kept: valid.to_vec(),
            is_complete: true,
            highest_seq: highest_seq(file),
        });
    }

    // The checksum covers the whole file. If no line shows the damage, any record may be the wrong one.
    let mut damage_shows = is_short;
    let mut seqs = Vec::new();
    let mut kept = Vec::new();
    for line in lines(valid) {
        match seq_of(line) {
            Some(seq) => {
                seqs.push(seq);
                kept.extend_from_slice(line);
            }
            None => damage_shows = true,
        }
    }
    let seqs_fit = seqs.is_sorted_by(|a, b| a < b) && seqs.iter().all(is_in_ring);
    if !damage_shows || !seqs_fit {
        kept.clear();
    }
    let symptom = if is_short {
        "it is cut short"
    } else {
        "its checksum is wrong"
    };
    Some(Damage {
        symptom,
        kept,
        is_complete: false,
        highest_seq: highest_seq(file),
    })
}

/// Each line has its newline, if the file gives it one.
pub fn lines(file: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    file.split_inclusive(|byte| *byte == b'\n')
}

/// Returns the seq of a line that is exactly as the server writes one.
pub fn seq_of(line: &[u8]) -> Option<Seq> {
    let record = Record::parse(line)?;
    let mut canonical = Vec::with_capacity(line.len());
    record.write_json(&mut canonical);
    (line.strip_suffix(b"\n")? == canonical).then_some(record.seq)
}

/// A seq that the catalog could not store is left out.
pub fn highest_seq(file: &[u8]) -> Seq {
    lines(file)
        .filter_map(seq_of)
        .filter(|seq| i64::try_from(*seq).is_ok())
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seqs that are kept of a ring of 4, 5 and 7, or `None` if it is found whole.
    fn kept_after(harm: impl FnOnce(&mut Vec<u8>)) -> Option<Vec<Seq>> {
        let line =
            |seq| format!("{{\"seq\":{seq},\"ts\":\"T\",\"from\":\"a\",\"text\":\"hello\"}}\n");
        let mut file = [4, 5, 7].map(line).concat().into_bytes();
        let ring = Ring {
            file: 1,
            bytes: file.len() as u64,
            checksum: crc32fast::hash(&file),
            first_seq: 4,
            last_seq: 9,
        };
        harm(&mut file);
        let damage = check_bytes(&file, &ring)?;
        Some(lines(&damage.kept).filter_map(seq_of).collect())
    }

    #[test]
    fn only_what_can_be_trusted_is_kept() {
        assert_eq!(kept_after(|file| file.extend(b"{\"seq\":10")), None);
        assert_eq!(kept_after(|file| file[50..60].fill(0)), Some(vec![4, 7]));
        assert_eq!(kept_after(|file| file.truncate(100)), Some(vec![4, 5]));
        assert_eq!(kept_after(|file| file[38] ^= 1), Some(vec![]));
    }

    #[test]
    fn a_ring_whose_messages_were_all_removed_is_whole() {
        assert!(check_bytes(b"", &Ring::empty(8)).is_none());
    }
}
