//! A filtered read: finding the messages of a room that match a text or an author.
//!
//! A few new messages are searched on the core, which is the usual case for a long poll. Anything
//! more is searched by a reader thread.

use std::ops::Range;
use std::sync::Arc;

use super::Read;
use crate::config::limits::{RECORD_BYTES_MAX, SEARCH_BYTES_MAX, SEARCH_ON_CORE_BYTES_MAX};
use crate::coordinator::Budget;
use crate::protocol::{Direction, Filter, Line, Record, Selection, Seq};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::loads::Fetch;
use crate::shard::page::exported_bytes;
use crate::shard::view::{Snapshot, View};
use crate::shard::{Call, Cursor, Outcome, Page, PageKind, Position, Subject};
use crate::storage::ring::RingReader;
use crate::storage::{self, Reader};

pub struct Search {
    read: Read,
    filter: Filter,
    /// The search stops after this many bytes of records.
    search_bytes_max: usize,
    /// The seqs in which this call, as a long poll, has so far found no match.
    searched_before: Range<Seq>,
}

#[derive(Debug)]
pub struct Matches {
    /// The matching messages. The position's cursor is the request's, lowered to the head.
    pub page: Arc<Page>,
    /// The seqs that were searched, which may be none.
    pub searched: Range<Seq>,
    /// The size of their records.
    pub searched_bytes: usize,
    /// Whether messages beyond those, in the direction of the search, are still unsearched.
    pub has_more: bool,
    /// As [`Filter::is_search`].
    pub is_search: bool,
    /// Whether a scope hides some of the room's messages, which then must not even be counted.
    pub is_scoped: bool,
}

impl Search {
    /// A `Since` cursor acts as `After`, so that following the cursor skips no match.
    pub fn new(mut read: Read, filter: Filter) -> Self {
        if let Cursor::Since(seq) = read.cursor {
            read.cursor = Cursor::After(seq);
        }
        Self {
            read,
            filter,
            search_bytes_max: SEARCH_BYTES_MAX,
            searched_before: 0..0,
        }
    }

    /// Leaves this search its share of what one request may search, as one of `count`.
    pub fn one_of(self, count: usize) -> Self {
        Self {
            search_bytes_max: SEARCH_BYTES_MAX / count,
            ..self
        }
    }
}

impl Call for Search {
    type Reply = Matches;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.read.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Matches>> {
        let client = view.client;
        let mut room = view.committed_room(&self.read.room)?;
        let position = room.position.with_cursor(self.read.cursor);
        let mut selection = position.select(usize::MAX, SEARCH_ON_CORE_BYTES_MAX);
        let mut first_seq = selection.seqs.start;
        // A forgotten name starts afresh, and what was searched of it before then counts no more.
        if !self.searched_before.is_empty() && self.searched_before.end <= selection.seqs.end {
            first_seq = self.searched_before.start;
            selection.seqs.start = selection.seqs.start.max(self.searched_before.end);
        }
        let mut scan = RunningSearch {
            read: self.read,
            filter: self.filter.clone(),
            position,
            seqs: first_seq..selection.seqs.end,
            direction: selection.direction,
            budget: room.budget.clone(),
            client,
            matches: Vec::new(),
            matched_bytes: 0,
            searched_bytes: 0,
            search_bytes_max: self.search_bytes_max,
            stopped_at: None,
            scratch: Vec::new(),
        };

        let cached = room.cached_lines(&selection);
        if cached.lines.len() as Seq == selection.seqs.end.saturating_sub(selection.seqs.start) {
            scan.search_lines(cached.lines);
            return Ok(scan.finish()?.into());
        }
        // The snapshot goes one record past what may be searched, so that the scan stops itself.
        selection.bytes_max = self.search_bytes_max + 2 * RECORD_BYTES_MAX;
        let snapshot = room.snapshot(&selection);
        let ring = snapshot.ring;
        let fetch = Fetch::new(move |reader| {
            scan.search_snapshot(&snapshot, &selection, reader)?;
            Ok(scan.finish())
        });
        Ok(CallAnswer::FromDisk(fetch.of_ring(self.read.room, &ring)))
    }

    fn finds_nothing_new(&mut self, matches: &Matches) -> bool {
        let is_following = matches!(self.read.cursor, Cursor::After(_));
        let is_quiet = is_following && matches.page.count == 0 && !matches.has_more;
        if is_quiet {
            self.read.cursor = matches.page.position.cursor;
            self.searched_before = matches.searched.clone();
        }
        is_quiet
    }
}

/// One search under way, from one end of `seqs` towards the other.
struct RunningSearch {
    read: Read,
    filter: Filter,
    position: Position,
    seqs: Range<Seq>,
    direction: Direction,
    budget: Budget,
    client: u64,
    /// The matches in the order in which they were found.
    matches: Vec<Line>,
    matched_bytes: usize,
    search_bytes_max: usize,
    searched_bytes: usize,
    /// The first record that was not searched, once a limit has ended the search.
    stopped_at: Option<Seq>,
    scratch: Vec<u8>,
}

impl RunningSearch {
    fn search_snapshot(
        &mut self,
        snapshot: &Snapshot,
        selection: &Selection,
        reader: &Reader,
    ) -> storage::Result<()> {
        let Snapshot {
            room,
            ring,
            unsaved,
        } = snapshot;
        if self.direction == Direction::Newest {
            self.search_lines(unsaved.iter());
        }
        if self.stopped_at.is_none() && ring.file != 0 && selection.seqs.start <= ring.last_seq {
            self.search_file(&reader.ring(room, *ring)?, &selection.seqs)?;
        }
        if self.direction == Direction::Oldest {
            self.search_lines(unsaved.iter());
        }
        Ok(())
    }

    fn search_lines<'a>(&mut self, mut lines: impl DoubleEndedIterator<Item = &'a Line>) {
        while self.stopped_at.is_none() {
            let next = match self.direction {
                Direction::Oldest => lines.next(),
                Direction::Newest => lines.next_back(),
            };
            let Some(line) = next else {
                return;
            };
            let is_readable = self.search_record(line.json());
            assert!(is_readable, "a line in memory is a record");
        }
    }

    fn search_file(&mut self, file: &RingReader, seqs: &Range<Seq>) -> storage::Result<()> {
        let offsets = file.offset_of(seqs.start)?..file.offset_of(seqs.end)?;
        file.visit_records(offsets, self.direction, |json| {
            self.search_record(json)
                .then_some(self.stopped_at.is_none())
        })
    }

    /// Takes the record if it matches, or stops at it. Returns false if it cannot be parsed.
    fn search_record(&mut self, json: &[u8]) -> bool {
        self.searched_bytes += json.len() + 1;
        let is_within_bytes = self.searched_bytes <= self.search_bytes_max;
        // A full page passes over hidden messages too. To stop at one would tell that it is there.
        let scope = self.filter.scope_in(&self.read.room);
        if is_within_bytes && scope.is_some_and(|scope| !scope.reads_announcement(json)) {
            return true;
        }
        let may_search = is_within_bytes && self.matches.len() < self.read.limit;
        if may_search && !self.filter.matches_json(json, &mut self.scratch) {
            return true;
        }
        self.matched_bytes += json.len() + 1;
        let fits = self.matches.is_empty() || self.matched_bytes <= self.read.bytes_max;
        if !may_search || !fits {
            self.stopped_at = Record::parse(json).map(|record| record.seq);
            return self.stopped_at.is_some();
        }
        let Some(line) = Line::parse(json, &mut self.scratch) else {
            return false;
        };
        self.matches.push(line);
        true
    }

    fn finish(mut self) -> Outcome<Matches> {
        let mut searched = self.seqs;
        match (self.direction, self.stopped_at) {
            (Direction::Oldest, Some(seq)) => searched.end = seq,
            (Direction::Newest, Some(seq)) => searched.start = seq + 1,
            (_, None) => {}
        }
        if self.direction == Direction::Newest {
            self.matches.reverse();
        }
        let reservation = self
            .budget
            .reserve_page(self.client, exported_bytes(self.matches.iter()))?;
        let lines = self.matches.iter();
        Ok(Matches {
            page: Page::render(
                self.position,
                PageKind::Read,
                lines,
                self.read.format,
                reservation,
            )
            .into(),
            searched,
            searched_bytes: self.searched_bytes,
            has_more: self.stopped_at.is_some(),
            is_search: self.filter.is_search(),
            is_scoped: self.filter.scope_in(&self.read.room).is_some(),
        })
    }
}
