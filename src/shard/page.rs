//! A page of a room: which messages it holds, and those messages rendered.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::config::limits::RECORD_BYTES_MAX;
use crate::coordinator::Reservation;
use crate::protocol::{Direction, Line, Name, Selection, Seq, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Text,
    Json,
}

impl Format {
    fn form_of(self, line: &Line) -> &[u8] {
        match self {
            Self::Text => line.text(),
            Self::Json => line.json(),
        }
    }
}

/// Which of a room's messages a read asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cursor {
    /// The newest messages.
    None,
    /// The newest above this seq.
    Since(Seq),
    /// The oldest above this seq.
    After(Seq),
    /// The newest below this seq.
    Before(Seq),
}

/// Where a room stood when a page was taken from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub room: Name,
    pub generation: u64,
    /// The last seq that was given out.
    pub head: Seq,
    /// The seq of the oldest readable message.
    pub oldest: Option<Seq>,
    /// The request's cursor, lowered to the head.
    pub cursor: Cursor,
}

impl Position {
    pub(super) fn with_cursor(self, cursor: Cursor) -> Self {
        let cursor = match cursor {
            Cursor::Since(seq) => Cursor::Since(seq.min(self.head)),
            Cursor::After(seq) => Cursor::After(seq.min(self.head)),
            other => other,
        };
        Self { cursor, ..self }
    }

    /// The messages that the cursor asks for, within these limits.
    pub(super) fn select(&self, count: usize, bytes_max: usize) -> Selection {
        let end = self.head + 1;
        let start = self.oldest.unwrap_or(end);
        let (seqs, direction) = match self.cursor {
            Cursor::None => (start..end, Direction::Newest),
            Cursor::Since(seq) => (start.max(seq + 1)..end, Direction::Newest),
            Cursor::After(seq) => (start.max(seq + 1)..end, Direction::Oldest),
            Cursor::Before(seq) => (start..end.min(seq), Direction::Newest),
        };
        Selection {
            seqs,
            direction,
            count,
            bytes_max,
        }
    }
}

/// What a page answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Read,
    Stored,
    /// A write that also created the room.
    Created,
    /// A retry of a write that was stored before.
    AlreadyStored,
}

#[derive(Debug)]
pub struct Page {
    pub position: Position,
    pub kind: PageKind,
    pub count: usize,
    pub first_and_last: Option<(Seq, Seq)>,
    /// When the last message was written.
    pub last_at: Timestamp,
    /// Text lines, or JSON objects with commas between them.
    pub records: Vec<u8>,
    /// Where the last record starts in `records`.
    pub last_record_offset: usize,
    /// On a page of text: each message whose line does not show which token wrote it, with that token.
    pub unexpected_tokens: Vec<(Seq, Name)>,
    /// Whether the page is known to hold all that its cursor asks for. Seqs alone cannot tell,
    /// since an erasure leaves holes in them.
    pub is_exhaustive: bool,
    pub reservation: Reservation,
}

pub(super) fn exported_bytes<'a>(lines: impl Iterator<Item = &'a Line>) -> usize {
    lines.map(Line::exported_bytes).sum()
}

impl Page {
    /// The records of a page in JSON, one by one.
    ///
    /// They are told apart by how each starts. No text can hold that, since JSON escapes its quotes.
    pub fn json_records(&self) -> impl Iterator<Item = &[u8]> {
        static BOUNDARY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#",{"seq":"#));
        let mut rest = &self.records[..];
        (1..=self.count).map(move |number| {
            if number == self.count {
                return rest;
            }
            let comma = BOUNDARY.find(rest).expect("another record follows");
            let record = &rest[..comma];
            rest = &rest[comma + 1..];
            record
        })
    }

    pub(super) fn render<'a>(
        position: Position,
        kind: PageKind,
        lines: impl ExactSizeIterator<Item = &'a Line> + DoubleEndedIterator + Clone,
        format: Format,
        reservation: Reservation,
    ) -> Self {
        let count = lines.len();
        let first = lines.clone().next();
        let last = lines.clone().next_back();
        if kind != PageKind::Read {
            prefetch(lines.clone().map(|line| format.form_of(line)));
        }
        let mut unexpected_tokens = Vec::new();
        let records = join(lines, format, &mut unexpected_tokens);
        let last_bytes = last.map_or(0, |line| format.form_of(line).len());
        Self {
            position,
            kind,
            count,
            first_and_last: first.zip(last).map(|(first, last)| (first.seq, last.seq)),
            last_at: last.map_or(Timestamp::MIN, |line| line.at),
            last_record_offset: records.len() - last_bytes,
            records,
            unexpected_tokens,
            is_exhaustive: false,
            reservation,
        }
    }

    /// Notes that the page holds the `bytes` of messages that were found for `selection`.
    pub(super) fn of_selection(mut self, selection: &Selection, bytes: usize) -> Self {
        let has_space = bytes + RECORD_BYTES_MAX < selection.bytes_max;
        self.is_exhaustive = has_space && self.count < selection.count;
        self
    }
}

fn join<'a>(
    lines: impl Iterator<Item = &'a Line> + Clone,
    format: Format,
    unexpected_tokens: &mut Vec<(Seq, Name)>,
) -> Vec<u8> {
    let mut records = Vec::with_capacity(exported_bytes(lines.clone()));
    match format {
        Format::Text => {
            for line in lines {
                records.extend_from_slice(line.text());
                if let Some(token) = line.unexpected_token() {
                    unexpected_tokens.push((line.seq, token));
                }
            }
        }
        Format::Json => {
            for line in lines {
                records.extend_from_slice(line.json());
                records.push(b',');
            }
            records.pop();
        }
    }
    records
}

/// Touches each form, to bring it into the CPU's cache.
///
/// The earlier lines in a write's reply have mostly left that cache. These loads overlap, whereas
/// the copies that follow would each wait in turn.
fn prefetch<'a>(forms: impl Iterator<Item = &'a [u8]>) {
    let mut sum = 0;
    for form in forms {
        sum ^= form[0] ^ form[form.len() / 2] ^ form[form.len() - 1];
    }
    std::hint::black_box(sum);
}
