//! The newest records of a room, in memory: all that are unsaved, and as many saved ones as its readers ask for.

use std::collections::VecDeque;
use std::collections::vec_deque::Iter;

use crate::config::limits::{PAGE_BYTES_MAX, PAGE_MESSAGES_MAX, WRITE_REPLY_MESSAGES};
use crate::protocol::{Direction, Line, Name, Selection, Seq, Timestamp};
use crate::storage::Load;
use crate::storage::ring::Ring;

/// What the allocator and the reference count add to a line.
const LINE_OVERHEAD_BYTES: usize = 40;

pub(super) struct Tail {
    lines: VecDeque<Line>,
    /// Every record from this seq on is here.
    from: Seq,
    heap_bytes: usize,
    /// How far back from the head requests have reached, and so how many saved lines a trim keeps.
    wanted: usize,
    /// The most that a load has brought. Asking again for no more than this would bring nothing.
    loaded: usize,
}

impl Tail {
    pub fn starting_at(from: Seq) -> Self {
        Self {
            lines: VecDeque::new(),
            from,
            heap_bytes: 0,
            wanted: WRITE_REPLY_MESSAGES,
            loaded: 0,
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

    /// What is here of `selection`, and whether that is all of it.
    pub fn select(&self, selection: &Selection) -> (Iter<'_, Line>, bool) {
        let start = self.index_of(selection.seqs.start);
        let end = self.index_of(selection.seqs.end).max(start);
        let covered = self.from <= selection.seqs.start || selection.seqs.is_empty();
        let sizes = self.lines.range(start..end).map(Line::exported_bytes);
        match selection.direction {
            Direction::Oldest => (
                self.lines.range(start..start + selection.take(sizes).0),
                covered,
            ),
            Direction::Newest => {
                let (taken, full) = selection.take(sizes.rev());
                (self.lines.range(end - taken..end), covered || full)
            }
        }
    }

    /// Like `select`, but asks for a load if the selection is near `head` and one would complete it.
    pub fn select_or_load(
        &mut self,
        room: &Name,
        ring: &Ring,
        head: Seq,
        selection: &Selection,
    ) -> Result<(Iter<'_, Line>, bool), Box<Load>> {
        let first = match selection.direction {
            Direction::Oldest => selection.seqs.start,
            Direction::Newest => selection
                .seqs
                .start
                .max(selection.seqs.end.saturating_sub(selection.count as Seq)),
        };
        let count = (head + 1).saturating_sub(first) as usize;
        let near = count <= PAGE_MESSAGES_MAX;
        if near {
            self.wanted = self.wanted.max(count);
        }
        let (lines, complete) = self.select(selection);
        if complete || !near || count <= self.loaded {
            return Ok((lines, complete));
        }
        let seqs = ring.first_seq..ring.last_seq + 1;
        let count = self.wanted;
        let selection = Selection {
            seqs,
            direction: Direction::Newest,
            count,
            bytes_max: PAGE_BYTES_MAX,
        };
        Err(Load::Lines {
            room: *room,
            ring: *ring,
            selection,
        }
        .into())
    }

    /// Takes in what `select_or_load` asked for, unless a trim has left a gap between that and the lines here.
    pub fn prepend(&mut self, saved: Vec<Line>, selection: &Selection) {
        if self.from > selection.seqs.end {
            return;
        }
        let (_, full) = selection.take(saved.iter().rev().map(Line::exported_bytes));
        let from = saved
            .first()
            .filter(|_| full)
            .map_or(selection.seqs.start, |line| line.seq);
        for line in saved.into_iter().rev().filter(|line| line.seq < self.from) {
            self.heap_bytes += line.heap_bytes();
            self.lines.push_front(line);
        }
        self.from = self.from.min(from);
        self.loaded = self.loaded.max(selection.count);
        // The tail may be newer than the load, and a trim must keep what `loaded` promises.
        self.wanted = self.wanted.max(self.loaded);
    }

    pub fn lines_from(&self, seq: Seq) -> Iter<'_, Line> {
        self.lines.range(self.index_of(seq)..)
    }

    pub fn bytes_after(&self, seq: Seq) -> u64 {
        self.lines_from(seq + 1)
            .map(|line| line.exported_bytes() as u64)
            .sum()
    }

    /// The first record from `from` on that is not older than `cutoff`, if any. The outer `None` says that it may be
    /// older than the tail. Times never fall within an ephemeral room.
    pub fn first_unexpired(&self, from: Seq, cutoff: Timestamp) -> Option<Option<Seq>> {
        let index = self
            .lines
            .partition_point(|line| line.seq < from || line.at < cutoff);
        (self.from <= from || index > 0).then(|| self.lines.get(index).map(|line| line.seq))
    }

    /// Frees up to `lines_max` saved lines that are not wanted, and returns how many.
    pub fn trim(&mut self, saved_through: Seq, lines_max: usize) -> usize {
        let saved = self.index_of(saved_through + 1);
        let keep = Selection {
            seqs: 0..0,
            direction: Direction::Newest,
            count: self.wanted,
            bytes_max: PAGE_BYTES_MAX,
        };
        // One more shows a reader that its page is full.
        let kept = keep
            .take(self.lines.range(..saved).rev().map(Line::exported_bytes))
            .0
            + 1;
        let freed = saved.saturating_sub(kept).min(lines_max);
        self.drop_oldest(freed);
        if self.lines.capacity() > 4 * self.lines.len().max(PAGE_MESSAGES_MAX) && freed < lines_max
        {
            self.lines.shrink_to(2 * self.lines.len());
        }
        freed
    }

    pub fn drop_saved(&mut self, saved_through: Seq) {
        self.drop_oldest(self.index_of(saved_through + 1));
        self.loaded = 0;
    }

    fn drop_oldest(&mut self, count: usize) {
        for line in self.lines.drain(..count) {
            self.heap_bytes -= line.heap_bytes();
            self.from = line.seq + 1;
        }
    }

    /// The place of the first line numbered `seq` or higher. Only an import or a repair leaves holes in the numbers.
    fn index_of(&self, seq: Seq) -> usize {
        let (Some(first), Some(last)) = (self.lines.front(), self.lines.back()) else {
            return 0;
        };
        if last.seq - first.seq + 1 == self.lines.len() as Seq {
            return seq.saturating_sub(first.seq).min(self.lines.len() as Seq) as usize;
        }
        self.lines.partition_point(|line| line.seq < seq)
    }
}
