//! SQLite's write-ahead log. SQLite takes a bad frame for a torn end, and drops every later commit without a word.
//!
//! The format is in section 4 of <https://www.sqlite.org/fileformat2.html>. All fields are big-endian.
//!
//! ```text
//! header: magic | version | page bytes | sequence | salt (8) | checksum (8)
//! frame:  page number | pages after a commit, else 0 | salt (8) | checksum (8) | page
//! ```

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::{fmt, fs, io};

pub const FILE: &str = "catalog.db-wal";

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
/// The last bit says whether checksums read their words as big-endian.
const MAGIC: u32 = 0x377F_0682;

#[derive(Debug, PartialEq, Eq)]
pub struct Damage {
    pub offset: usize,
    /// The log with checksums that let SQLite read past the damage, if that lies within one page. What the page holds
    /// is then up to the checks of the rows.
    pub resealed: Option<Vec<u8>>,
    /// Where the last version of each page lies in the log, for those that are sound.
    sound_pages: Option<BTreeMap<u32, Range<usize>>>,
}

impl Damage {
    /// Whether the database's own file has all that can be read of the log, and so, as a rule, the rest too.
    pub fn is_applied(&self, log: &[u8], database: &fs::File) -> bool {
        let is_in_database = |(number, within): (&u32, &Range<usize>)| {
            let mut page = vec![0; within.len()];
            let offset = u64::from(number.saturating_sub(1)) * within.len() as u64;
            database.read_exact_at(&mut page, offset).is_ok() && page == log[within.clone()]
        };
        self.sound_pages
            .as_ref()
            .is_some_and(|pages| pages.iter().all(is_in_database))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{FILE} at offset {}: a commit is damaged, or was torn by a power cut",
            self.offset
        )
    }
}

/// A missing log is an empty one.
pub fn read(root: &Path) -> io::Result<Vec<u8>> {
    match fs::read(root.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        log => log,
    }
}

/// Finds a commit that SQLite would pass over.
pub fn check(log: &[u8]) -> Option<Damage> {
    let (header, body) = log
        .split_at_checked(HEADER_BYTES)
        .filter(|(_, body)| !body.is_empty())?;
    let big_endian = word(header, 0) & 1 == 1;
    let page_bytes = word(header, 8) as usize;
    let well_formed = word(header, 0) & !1 == MAGIC && (512..=65536).contains(&page_bytes);
    if !well_formed || checksum([0; 8], &header[..24], big_endian) != header[24..] {
        return Some(Damage {
            offset: 0,
            resealed: None,
            sound_pages: None,
        });
    }
    let frame_bytes = FRAME_HEADER_BYTES + page_bytes;
    let seal = |before, frame: &[u8]| {
        checksum(
            checksum(before, &frame[..8], big_endian),
            &frame[FRAME_HEADER_BYTES..],
            big_endian,
        )
    };

    // The file is reused, so it ends in frames of earlier rounds, which have another salt.
    let mut before = eight(header, 24);
    let mut bad = Vec::new();
    let mut committed = 0;
    for (index, frame) in body.chunks_exact(frame_bytes).enumerate() {
        let salted = frame[8..16] == header[16..24];
        let sealed = seal(before, frame) == frame[16..24];
        if !(salted && sealed) {
            bad.push(index);
        }
        // Stale frames are sealed among themselves, but never follow on from a sound one.
        if word(frame, 4) != 0 && (salted || sealed && bad == [index]) {
            committed = index + 1;
        }
        before = eight(frame, 16);
    }
    bad.retain(|index| *index < committed);
    let first = *bad.first()?;
    let start_of = |index: usize| HEADER_BYTES + index * frame_bytes;
    let mut pages: BTreeMap<_, _> = (0..committed)
        .map(|index| (word(log, start_of(index)), index))
        .collect();
    pages.retain(|_, index| bad.binary_search(index).is_err());
    let page_of = |(number, index)| {
        (
            number,
            start_of(index) + FRAME_HEADER_BYTES..start_of(index + 1),
        )
    };
    let sound_pages = Some(pages.into_iter().map(page_of).collect());

    // A wrong checksum field also spoils the next frame, which starts from it.
    let mut resealed = log[..start_of(committed)].to_vec();
    let mut before = eight(header, 24);
    for frame in resealed[HEADER_BYTES..].chunks_exact_mut(frame_bytes) {
        before = seal(before, frame);
        frame[8..16].copy_from_slice(&header[16..24]);
        frame[16..24].copy_from_slice(&before);
    }
    let unchanged = |index| {
        resealed[start_of(index)..start_of(index + 1)] == log[start_of(index)..start_of(index + 1)]
    };
    let in_one_frame = bad == [first] || bad == [first, first + 1] && unchanged(first + 1);
    Some(Damage {
        offset: start_of(first),
        resealed: in_one_frame.then_some(resealed),
        sound_pages,
    })
}

fn checksum(before: [u8; 8], bytes: &[u8], big_endian: bool) -> [u8; 8] {
    let read = |pair, at| {
        if big_endian {
            word(pair, at)
        } else {
            word(pair, at).swap_bytes()
        }
    };
    let mut first = word(&before, 0);
    let mut second = word(&before, 4);
    for pair in bytes.chunks_exact(8) {
        first = first.wrapping_add(read(pair, 0)).wrapping_add(second);
        second = second.wrapping_add(read(pair, 4)).wrapping_add(first);
    }
    (u64::from(first) << 32 | u64::from(second)).to_be_bytes()
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(
        *bytes[at..]
            .first_chunk()
            .expect("the field is inside its header"),
    )
}

fn eight(bytes: &[u8], at: usize) -> [u8; 8] {
    *bytes[at..]
        .first_chunk()
        .expect("the field is inside its header")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A real log in its second round: `commits` sound ones of a page each, and then frames of the first round.
    fn log_of(commits: usize) -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        let database = rusqlite::Connection::open(directory.path().join("catalog.db")).unwrap();
        let insert = "INSERT INTO t VALUES (1);";
        database
            .execute_batch("PRAGMA page_size = 512; PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
            .unwrap();
        database
            .execute_batch(&format!(
                "{} PRAGMA wal_checkpoint(RESTART)",
                insert.repeat(6)
            ))
            .unwrap();
        database.execute_batch(&insert.repeat(commits)).unwrap();
        read(directory.path()).unwrap()
    }

    #[test]
    fn a_flip_is_found_in_every_byte_that_counts_and_in_no_other() {
        let log = log_of(3);
        let end = HEADER_BYTES + 3 * (FRAME_HEADER_BYTES + 512);
        assert!(log.len() > end);
        assert_eq!(check(&log), None);
        for offset in 0..log.len() {
            let mut flipped = log.clone();
            flipped[offset] ^= 0x10;
            let damage = check(&flipped);
            assert_eq!(damage.is_some(), offset < end, "offset {offset}");
            if (HEADER_BYTES..end).contains(&offset) {
                assert_eq!(
                    check(&damage.unwrap().resealed.unwrap()),
                    None,
                    "offset {offset}"
                );
            }
        }
    }

    #[test]
    fn damage_across_frames_is_not_resealed() {
        let mut log = log_of(3);
        log[400..900].fill(0xff);
        assert_eq!(
            check(&log).map(|damage| (damage.offset, damage.resealed)),
            Some((HEADER_BYTES, None))
        );
    }
}
