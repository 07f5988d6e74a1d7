//! A shard's part of `/rooms`: its listed rooms as they are committed, in either order.

use std::cmp::Reverse;
use std::ops::{Bound, Range};

use super::{Room, Rooms};
use crate::protocol::{Line, Name, Seq, Timestamp};
use crate::storage::journal::BatchNumber;

/// What a listing can say of a room without the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline {
    pub room: Name,
    pub head: Seq,
    pub bytes: u64,
    pub written_at: Timestamp,
}

impl Outline {
    /// A room whose creation is not committed has none.
    fn of(name: &Name, room: &Room, committed: BatchNumber) -> Option<Self> {
        let progress = room.progress_at(committed)?;
        Some(Self {
            room: *name,
            head: progress.head,
            bytes: room.bytes - room.bytes_after(progress.head),
            written_at: progress.written_at,
        })
    }
}

/// The newest messages of a room, which engagement is measured over.
#[derive(Debug, Default)]
pub struct Window {
    pub messages: usize,
    /// The length of the newest run by one author.
    pub unanswered: usize,
    /// A hash of each author, once.
    pub authors: Vec<u64>,
}

impl Window {
    pub(in crate::shard) fn of<'a>(lines: impl DoubleEndedIterator<Item = &'a Line>) -> Self {
        let mut authors: Vec<_> = lines.rev().map(|line| line.author).collect();
        let messages = authors.len();
        let newest_run = authors.iter().take_while(|author| **author == authors[0]);
        let unanswered = newest_run.count();
        authors.sort_unstable();
        authors.dedup();
        authors.shrink_to_fit();
        Self {
            messages,
            unanswered,
            authors,
        }
    }
}

impl Rooms {
    pub fn recent(&self, count: usize, committed: BatchNumber) -> Vec<Outline> {
        let mut outlines = Vec::new();
        let mut settled = 0;
        for (name, room) in self.live.listed.iter().rev() {
            if settled == count {
                break;
            }
            let Some(outline) = Outline::of(name, room, committed) else {
                continue;
            };
            // A write in flight has moved its room to the front, where it may not belong yet.
            settled += usize::from(outline.head == room.head);
            outlines.push(outline);
        }
        outlines.sort_by_key(|outline| Reverse(outline.written_at));
        outlines.truncate(count);
        outlines
    }

    pub fn by_name(
        &self,
        names: &Range<String>,
        count: usize,
        committed: BatchNumber,
    ) -> Vec<Outline> {
        let from_start = (Bound::Included(names.start.as_str()), Bound::Unbounded);
        self.listed_names
            .range::<str, _>(from_start)
            .take_while(|name| name.as_str() < names.end.as_str())
            .filter_map(|name| Outline::of(name, &self.live.listed[name], committed))
            .take(count)
            .collect()
    }
}
