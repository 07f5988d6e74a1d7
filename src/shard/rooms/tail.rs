//! The newest records of a room, in memory: all that are unsaved, and as many saved ones as its
//! readers ask for.

use std::collections::VecDeque;
use std::collections::vec_deque::Iter;
use std::ops::Range;

use crate::config::limits::{PAGE_BYTES_MAX, PAGE_MESSAGES_MAX, WRITE_REPLY_MESSAGES};
use crate::protocol::{Direction, Line, Selection, Seq, Timestamp};

/// What the allocator and the reference count add to a line.
const LINE_OVERHEAD_BYTES: usize = 40;

/// How much of a ring's end one load brings.
#[derive(Clone, Copy, Default)]
pub struct TailSize {
    pub count: usize,
    pub bytes_max: usize,
}

/// What the tail has of a selection.
pub struct Selected<'a> {
    pub lines: Iter<'a, Line>,
    /// If not, the rest is in the ring.
    pub is_complete: bool,
}

impl Selected<'_> {
    pub fn nothing() -> Self {
        Self {
            lines: Iter::default(),
            is_complete: true,
        }
    }
}

/// Where the messages of an ephemeral room that have not expired begin.
pub enum Unexpired {
    From(Seq),
    None,
    /// The tail does not reach back far enough to tell.
    MayBeOlder,
}

pub struct RoomTail {
    lines: VecDeque<Line>,
    /// Every record from this seq on is here.
    from: Seq,
    heap_bytes: usize,
    /// How far back from the head requests have reached, and so how many saved lines a trim keeps.
    wanted: usize,
    /// The size of the last load. Asking again for no more than this would bring nothing.
    loaded: TailSize,
}

impl RoomTail {
    pub fn starting_at(from: Seq) -> Self {
        Self {
            lines: VecDeque::new(),
            from,
            heap_bytes: 0,
            wanted: WRITE_REPLY_MESSAGES,
            loaded: TailSize::default(),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.heap_bytes
            + self.lines.len() * LINE_OVERHEAD_BYTES
            + self.lines.capacity() * size_of::<Line>()
    }

    pub fn push(&mut self, line: Line) {
        self.heap_bytes += line.heap_bytes();
        self.lines.push_back(line);
    }

    pub fn select(&self, selection: &Selection) -> Selected<'_> {
        let start = self.index_of(selection.seqs.start);
        let end = self.index_of(selection.seqs.end).max(start);
        let reaches_start = self.from <= selection.seqs.start || selection.seqs.is_empty();
        let (taken, is_full) = self.take(selection, start..end);
        match selection.direction {
            Direction::Oldest => Selected {
                lines: self.lines.range(start..start + taken),
                is_complete: reaches_start,
            },
            Direction::Newest => Selected {
                lines: self.lines.range(end - taken..end),
                is_complete: reaches_start || is_full,
            },
        }
    }

    /// As [`Selection::take`], for the lines at these places.
    fn take(&self, selection: &Selection, places: Range<usize>) -> (usize, bool) {
        // The whole of most tails would fit in one page, and then no line need be looked at.
        if self.heap_bytes <= selection.bytes_max {
            let taken = places.len().min(selection.count);
            return (taken, taken == selection.count);
        }
        let sizes = self.lines.range(places).map(Line::exported_bytes);
        match selection.direction {
            Direction::Oldest => selection.take(sizes),
            Direction::Newest => selection.take(sizes.rev()),
        }
    }

    /// Like `select`, but asks for a load if the selection reaches `head` and is not all here.
    ///
    /// The load is no larger than the selection, so a request never reads more than it can use.
    pub fn select_or_load(
        &mut self,
        selection: &Selection,
        head: Seq,
    ) -> Result<Selected<'_>, TailSize> {
        let Selection { seqs, count, .. } = selection;
        let first = match selection.direction {
            Direction::Oldest => seqs.start,
            Direction::Newest => seqs.start.max(seqs.end.saturating_sub(*count as Seq)),
        };
        let depth = (head + 1).saturating_sub(first) as usize;
        if depth <= PAGE_MESSAGES_MAX {
            self.wanted = self.wanted.max(depth);
        }
        let selected = self.select(selection);
        let reaches_head = seqs.end > head && depth <= *count;
        let was_loaded = depth <= self.loaded.count && selection.bytes_max <= self.loaded.bytes_max;
        if selected.is_complete || !reaches_head || was_loaded {
            return Ok(selected);
        }
        Err(TailSize {
            count: depth,
            bytes_max: selection.bytes_max,
        })
    }

    /// Takes in a load of `selection`, unless a trim has left a gap between that and the lines here.
    pub fn prepend(&mut self, saved: Vec<Line>, selection: &Selection) {
        if self.from > selection.seqs.end {
            return;
        }
        let (_, is_full) = selection.take(saved.iter().rev().map(Line::exported_bytes));
        let loaded_from = match saved.first() {
            Some(first) if is_full => first.seq,
            _ => selection.seqs.start,
        };
        for line in saved.into_iter().rev() {
            if line.seq < self.from {
                self.heap_bytes += line.heap_bytes();
                self.lines.push_front(line);
            }
        }
        self.from = self.from.min(loaded_from);
        self.loaded = TailSize {
            count: selection.count,
            bytes_max: selection.bytes_max,
        };
        // This tail may be newer than the one that asked, and a trim must keep what was loaded.
        self.wanted = self.wanted.max(selection.count);
    }

    pub fn bytes_after(&self, seq: Seq) -> u64 {
        let later = self.lines.range(self.index_of(seq + 1)..);
        later.map(|line| line.exported_bytes() as u64).sum()
    }

    /// Finds the first record from seq `from` on that is not older than `cutoff`. It bisects, since
    /// times never fall within an ephemeral room.
    pub fn first_unexpired(&self, from: Seq, cutoff: Timestamp) -> Unexpired {
        let index = self
            .lines
            .partition_point(|line| line.seq < from || line.at < cutoff);
        if index == 0 && self.from > from {
            return Unexpired::MayBeOlder;
        }
        match self.lines.get(index) {
            Some(line) => Unexpired::From(line.seq),
            None => Unexpired::None,
        }
    }

    /// Frees up to `lines_max` saved lines that are not wanted, and returns how many.
    pub fn trim(&mut self, saved_through: Seq, lines_max: usize) -> usize {
        let saved = self.index_of(saved_through + 1);
        let wanted = Selection {
            seqs: self.from..saved_through + 1,
            direction: Direction::Newest,
            count: self.wanted,
            bytes_max: PAGE_BYTES_MAX,
        };
        // A page that is cut by its size is known to be full only from the first line that does
        // not fit, so that line is kept too.
        let kept = self.select(&wanted).lines.len() + 1;
        let freed = saved.saturating_sub(kept).min(lines_max);
        self.drop_oldest(freed);
        let is_oversized = self.lines.capacity() > 4 * self.lines.len().max(PAGE_MESSAGES_MAX);
        if is_oversized && freed < lines_max {
            self.lines.shrink_to(2 * self.lines.len());
        }
        freed
    }

    pub fn drop_saved(&mut self, saved_through: Seq) {
        self.drop_oldest(self.index_of(saved_through + 1));
        self.loaded = TailSize::default();
    }

    fn drop_oldest(&mut self, count: usize) {
        for line in self.lines.drain(..count) {
            self.heap_bytes -= line.heap_bytes();
            self.from = line.seq + 1;
        }
    }

    /// The place of the first line numbered `seq` or higher.
    fn index_of(&self, seq: Seq) -> usize {
        let (Some(first), Some(last)) = (self.lines.front(), self.lines.back()) else {
            return 0;
        };
        // Only an import, a repair or an erasure leaves holes in the seqs.
        let len = self.lines.len() as Seq;
        let has_holes = last.seq - first.seq + 1 != len;
        if has_holes {
            return self.lines.partition_point(|line| line.seq < seq);
        }
        seq.saturating_sub(first.seq).min(len) as usize
    }
}
