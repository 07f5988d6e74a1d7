//! A record rendered once in both of its forms, and the rule that picks a page from a run of them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::{Record, Seq, Timestamp};

static AUTHOR_HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Debug)]
pub struct Line {
    pub seq: Seq,
    pub at: Timestamp,
    /// Tells authors apart, for engagement figures.
    pub author: u64,
    json_bytes: usize,
    /// The JSON object, then the text line.
    forms: Arc<[u8]>,
}

impl Line {
    /// `scratch` is overwritten; passing the same one again saves growing a buffer.
    pub fn render(record: &Record<'_>, at: Timestamp, scratch: &mut Vec<u8>) -> Self {
        scratch.clear();
        record.write_json(scratch);
        Self::finish(record, at, scratch)
    }

    pub fn parse(json: &[u8], scratch: &mut Vec<u8>) -> Option<Self> {
        let record = Record::parse(json)?;
        scratch.clear();
        scratch.extend_from_slice(json);
        Some(Self::finish(&record, record.time(), scratch))
    }

    fn finish(record: &Record<'_>, at: Timestamp, json: &mut Vec<u8>) -> Self {
        let json_bytes = json.len();
        record.write_text(json);
        Self {
            seq: record.seq,
            at,
            author: AUTHOR_HASHER.hash_one(&record.from),
            json_bytes,
            forms: json[..].into(),
        }
    }

    /// With no newline.
    pub fn json(&self) -> &[u8] {
        &self.forms[..self.json_bytes]
    }

    /// With its newline.
    pub fn text(&self) -> &[u8] {
        &self.forms[self.json_bytes..]
    }

    /// The size that rings and pages count.
    pub fn exported_bytes(&self) -> usize {
        self.json_bytes + 1
    }

    pub fn heap_bytes(&self) -> usize {
        self.forms.len()
    }
}

/// Which end of a range a page is taken from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Oldest,
    Newest,
}

/// Up to `count` records from one end of `seqs`, within `bytes_max`, and at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub seqs: Range<Seq>,
    pub direction: Direction,
    pub count: usize,
    pub bytes_max: usize,
}

impl Selection {
    /// Given the sizes of records from the chosen end inwards: how many to take, and whether a limit ended the page.
    pub fn take(&self, sizes: impl Iterator<Item = usize>) -> (usize, bool) {
        let mut taken = 0;
        let mut bytes = 0;
        for size in sizes.take(self.count) {
            bytes += size;
            if bytes > self.bytes_max && taken > 0 {
                return (taken, true);
            }
            taken += 1;
        }
        (taken, taken == self.count)
    }
}
