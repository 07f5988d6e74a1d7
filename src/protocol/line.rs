//! A record rendered once in both of its forms, and the rule that picks a page from a run of them.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::{Name, Record, Seq, Timestamp};

static AUTHOR_HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[derive(Clone, Debug)]
pub struct Line {
    pub seq: Seq,
    pub at: Timestamp,
    /// This hash of the author tells authors apart in the engagement figures.
    pub author: u64,
    json_end: u32,
    text_end: u32,
    /// The JSON object, the text line, and the name of an unexpected token if there is one.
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

    /// Appends the text form to `json`, which holds the JSON form, and copies both into a line.
    fn finish(record: &Record<'_>, at: Timestamp, json: &mut Vec<u8>) -> Self {
        let json_end = json.len() as u32;
        record.write_text(json);
        let text_end = json.len() as u32;
        if let Some(token) = record.unexpected_token() {
            json.extend_from_slice(token.as_bytes());
        }
        Self {
            seq: record.seq,
            at,
            author: AUTHOR_HASHER.hash_one(&record.from),
            json_end,
            text_end,
            forms: json[..].into(),
        }
    }

    /// Returns the JSON object, with no newline.
    pub fn json(&self) -> &[u8] {
        &self.forms[..self.json_end as usize]
    }

    /// Returns the line of the text view, with its newline.
    pub fn text(&self) -> &[u8] {
        &self.forms[self.json_end as usize..self.text_end as usize]
    }

    /// As [`Record::unexpected_token`].
    pub fn unexpected_token(&self) -> Option<Name> {
        // A page asks each of its lines, and nearly all have none.
        if self.forms.len() == self.text_end as usize {
            return None;
        }
        Name::parse(&self.forms[self.text_end as usize..])
    }

    /// Returns the size that rings and pages count, which is the JSON object and a newline.
    pub fn exported_bytes(&self) -> usize {
        self.json_end as usize + 1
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
    /// Takes the sizes of records, from the chosen end inwards. Returns how many records the page
    /// holds, and whether it is full, that is, whether `count` or `bytes_max` ended it.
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
