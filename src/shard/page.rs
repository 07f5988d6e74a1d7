//! A page of a room: which messages it holds, and those messages rendered.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::config::limits::{KEPT_PAGE_MESSAGES_MIN, RECORD_BYTES_MAX};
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

/// With a [`Position`], this decides the records of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PageShape {
    pub limit: usize,
    pub bytes_max: usize,
    pub format: Format,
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

    /// The reply to the write of `line`, made from the full page that ends just before it. That is
    /// one copy, where `render` would gather lines that have left the CPU's cache.
    pub(super) fn followed_by(
        &self,
        line: &Line,
        format: Format,
        reservation: Reservation,
    ) -> Self {
        let (first_seq, _) = self.first_and_last.expect("the page is full");
        let (first_record, separator): (_, &[u8]) = match format {
            Format::Text => (memchr::memchr(b'\n', &self.records), b""),
            Format::Json => (self.json_records().next().map(<[u8]>::len), b","),
        };
        let kept = &self.records[first_record.expect("the page is full") + 1..];
        let records = [kept, separator, format.form_of(line)].concat();

        let mut unexpected_tokens = self.unexpected_tokens.clone();
        unexpected_tokens.retain(|(seq, _)| *seq != first_seq);
        if format == Format::Text {
            unexpected_tokens.extend(line.unexpected_token().map(|token| (line.seq, token)));
        }
        Self {
            position: Position {
                head: line.seq,
                ..self.position
            },
            kind: PageKind::Stored,
            count: self.count,
            first_and_last: Some((first_seq + 1, line.seq)),
            last_at: line.at,
            last_record_offset: kept.len() + separator.len(),
            records,
            unexpected_tokens,
            is_exhaustive: false,
            reservation,
        }
    }

    /// Whether the page is the `count` messages up to its head, with no hole in their seqs.
    pub(super) fn is_unbroken_run_of(&self, count: usize) -> bool {
        let head = self.position.head;
        self.count == count && self.first_and_last == Some((head + 1 - count as Seq, head))
    }

    pub(super) fn memory_bytes(&self) -> usize {
        let tokens_bytes = self.unexpected_tokens.capacity() * size_of::<(Seq, Name)>();
        size_of::<Self>() + self.records.capacity() + tokens_bytes
    }

    /// A short page is soon made again, and a large one would go on holding its reservation.
    pub(super) fn is_worth_keeping(&self) -> bool {
        self.count >= KEPT_PAGE_MESSAGES_MIN && self.reservation.bytes() == 0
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Author, Record, SweptText};

    #[test]
    fn a_page_that_is_moved_on_is_the_one_that_would_be_rendered() {
        let alice = Name::constant("alice");
        let author = Author::Nick(alice);
        let line = |seq: Seq| {
            let text = format!(r#"{} ,{{"seq":"#, "é".repeat(seq as usize));
            let text = SweptText::message(text.into()).unwrap();
            let at = Timestamp(seq.cast_signed());
            let mut record = Record::new(seq, at, &author, &text);
            record.by = [None, Some(alice), Some(Name::SERVER)][seq as usize % 3];
            Line::render(&record, at, &mut Vec::new())
        };
        let lines = Vec::from_iter((1..20).map(line));
        for format in [Format::Text, Format::Json] {
            let render = |lines: &[Line]| {
                let position = Position {
                    room: alice,
                    generation: 1,
                    head: lines[lines.len() - 1].seq,
                    oldest: Some(1),
                    cursor: Cursor::None,
                };
                let unpaid = Reservation::default();
                Page::render(position, PageKind::Stored, lines.iter(), format, unpaid)
            };
            let mut page = render(&lines[..5]);
            for window in lines.windows(5).skip(1) {
                assert!(page.is_unbroken_run_of(5));
                page = page.followed_by(&window[4], format, Reservation::default());
                assert_eq!(format!("{page:?}"), format!("{:?}", render(window)));
            }
            let with_hole = [&lines[..2], &lines[3..6]].concat();
            assert!(!render(&with_hole).is_unbroken_run_of(5));
        }
    }
}
