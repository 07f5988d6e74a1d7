//! A shard's part of `/rooms`: its listed rooms as they are committed, in either order.

use std::cmp::Reverse;
use std::ops::{Bound, Range};

use super::{Room, Rooms};
use crate::config::limits::ROOM_NAMES_SEARCHED_MAX;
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

/// What a search by a part of the name found.
#[derive(Default)]
pub struct FoundRooms {
    pub rooms: Vec<Outline>,
    /// The last name that was looked at, if the search's bound stopped it there.
    pub stopped_after: Option<Name>,
}

impl Outline {
    /// A room whose creation is not committed has none.
    pub(super) fn of(name: &Name, room: &Room, committed: BatchNumber) -> Option<Self> {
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

    /// Looks at a bounded number of names, however few of them hold `part`.
    pub fn matching(
        &self,
        names: &Range<String>,
        part: &str,
        count: usize,
        committed: BatchNumber,
    ) -> FoundRooms {
        let from_start = (Bound::Included(names.start.as_str()), Bound::Unbounded);
        let mut found = FoundRooms::default();
        for (index, name) in self.listed_names.range::<str, _>(from_start).enumerate() {
            if name.as_str() >= names.end.as_str() || found.rooms.len() == count {
                break;
            }
            if name.as_str().contains(part) {
                found
                    .rooms
                    .extend(Outline::of(name, &self.live.listed[name], committed));
            }
            if index + 1 == ROOM_NAMES_SEARCHED_MAX {
                found.stopped_after = Some(*name);
                break;
            }
        }
        found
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
