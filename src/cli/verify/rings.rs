//! Checks one ring file against its row, and picks what can be kept of a damaged one.

use std::path::Path;
use std::{fs, io};

use rustix::io::Errno;

use super::mend;
use crate::protocol::{Record, Seq};
use crate::storage::catalog::StoredRoom;
use crate::storage::ring::Ring;

pub struct Damage {
    pub symptom: &'static str,
    /// Whole records in order, each on its line.
    pub kept: Vec<u8>,
    /// `kept` is all that was written.
    pub complete: bool,
    /// The highest that the file shows, whether or not it can be trusted.
    pub highest_seq: Seq,
}

pub fn check(root: &Path, room: &StoredRoom) -> io::Result<Option<Damage>> {
    let lost = |symptom| {
        Ok(Some(Damage {
            symptom,
            kept: Vec::new(),
            complete: false,
            highest_seq: 0,
        }))
    };
    match fs::read(root.join(room.ring.path(&room.name))) {
        Ok(file) => Ok(check_bytes(file, &room.ring)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => lost("it is missing"),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {
            lost("the disk cannot read it")
        }
        Err(error) => Err(error),
    }
}

fn check_bytes(mut file: Vec<u8>, ring: &Ring) -> Option<Damage> {
    let in_ring = |seq: &Seq| (ring.first_seq..=ring.last_seq).contains(seq);
    let rising = |seqs: &[Seq]| seqs.is_sorted_by(|a, b| a < b) && seqs.iter().all(in_ring);

    // Bytes past the recorded length are an unfinished checkpoint's.
    let valid = file.get(..ring.bytes as usize);
    if let Some(valid) = valid.filter(|valid| crc32fast::hash(valid) == ring.checksum) {
        let ends = [lines(valid).next(), lines(valid).next_back()];
        if ends
            .iter()
            .all(|line| line.and_then(seq_of).is_some_and(|seq| in_ring(&seq)))
        {
            return None;
        }
        let symptom = "its seqs are not those that the catalog records";
        return Some(Damage {
            symptom,
            kept: valid.to_vec(),
            complete: true,
            highest_seq: highest_seq(&file),
        });
    }
    let short = valid.is_none();
    let symptom = if short {
        "it is cut short"
    } else {
        "its checksum is wrong"
    };
    if let Some(mut mended) = valid.map(<[u8]>::to_vec)
        && mend::restore(&mut mended, ring.checksum)
        && lines(&mended)
            .map(seq_of)
            .collect::<Option<Vec<_>>>()
            .is_some_and(|seqs| rising(&seqs))
    {
        return Some(Damage {
            symptom,
            kept: mended,
            complete: true,
            highest_seq: 0,
        });
    }

    // The checksum is the whole file's. Only damage that shows can be cut out: otherwise any record may be the one.
    let highest_seq = highest_seq(&file);
    file.truncate(ring.bytes as usize);
    let (seqs, whole): (Vec<_>, Vec<_>) = lines(&file)
        .filter_map(|line| Some((seq_of(line)?, line)))
        .unzip();
    let shows = short || whole.len() < lines(&file).count();
    let kept = if shows && rising(&seqs) {
        whole.concat()
    } else {
        Vec::new()
    };
    Some(Damage {
        symptom,
        kept,
        complete: false,
        highest_seq,
    })
}

/// Each with its newline, if it has one.
pub fn lines(file: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    file.split_inclusive(|byte| *byte == b'\n')
}

/// Only for a line that is exactly as the server writes one.
pub fn seq_of(line: &[u8]) -> Option<Seq> {
    let record = Record::parse(line)?;
    let mut canonical = Vec::with_capacity(line.len());
    record.write_json(&mut canonical);
    (line.strip_suffix(b"\n")? == canonical).then_some(record.seq)
}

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

    fn kept_after(harm: impl FnOnce(&mut Vec<u8>)) -> Option<(Vec<Seq>, bool)> {
        let line =
            |seq| format!("{{\"seq\":{seq},\"ts\":\"T\",\"from\":\"a\",\"text\":\"hello\"}}\n");
        let mut file = (4..=6).map(line).collect::<String>().into_bytes();
        let ring = Ring {
            file: 1,
            bytes: file.len() as u64,
            checksum: crc32fast::hash(&file),
            first_seq: 4,
            last_seq: 6,
        };
        harm(&mut file);
        check_bytes(file, &ring).map(|damage| {
            (
                lines(&damage.kept).filter_map(seq_of).collect(),
                damage.complete,
            )
        })
    }

    #[test]
    fn only_what_can_be_trusted_is_kept() {
        assert_eq!(kept_after(|file| file.extend(b"{\"seq\":7")), None);
        assert_eq!(
            kept_after(|file| file[38] ^= 1),
            Some((vec![4, 5, 6], true))
        );
        assert_eq!(
            kept_after(|file| file[50..60].fill(0)),
            Some((vec![4, 6], false))
        );
        assert_eq!(
            kept_after(|file| file.truncate(100)),
            Some((vec![4, 5], false))
        );
        assert_eq!(
            kept_after(|file| file[38..41].fill(b'x')),
            Some((vec![], false))
        );
    }
}
