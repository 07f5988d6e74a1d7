//! Reading a page of a room, from the tail in memory or from the ring.

use std::sync::Arc;

use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::coordinator::{Budget, Reservation};
use crate::protocol::{Direction, Line, Name, Refusal, Selection};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::loads::Fetch;
use crate::shard::page::{PageShape, exported_bytes};
use crate::shard::view::{Snapshot, View, VisibleRoom};
use crate::shard::{Call, Cursor, Format, Outcome, Page, PageKind, Position, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    pub room: Name,
    pub cursor: Cursor,
    pub limit: usize,
    pub bytes_max: usize,
    pub format: Format,
}

impl Call for Read {
    type Reply = Arc<Page>;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Arc<Page>>> {
        if let Some(page) = view.shared_page(self) {
            return Ok(page.into());
        }
        let client = view.client;
        let room = view.committed_room(&self.room)?;
        let answer = self.page(room, PageKind::Read, client)?;
        if let CallAnswer::Ready(page) = &answer {
            view.share_page(self, page);
        }
        Ok(answer)
    }

    /// The poll goes on from the page's cursor, which has been lowered to the head.
    fn finds_nothing_new(&mut self, page: &Arc<Page>) -> bool {
        let is_quiet =
            page.count == 0 && matches!(self.cursor, Cursor::Since(_) | Cursor::After(_));
        if is_quiet {
            self.cursor = page.position.cursor;
        }
        is_quiet
    }
}

impl Read {
    fn shape(&self) -> PageShape {
        PageShape {
            limit: self.limit,
            bytes_max: self.bytes_max,
            format: self.format,
        }
    }

    pub(super) fn page(
        &self,
        mut room: VisibleRoom<'_>,
        kind: PageKind,
        client: u64,
    ) -> Planned<CallAnswer<Arc<Page>>> {
        if let Some(page) = room.kept_page(self.shape(), self.cursor)
            && page.kind == kind
        {
            return Ok(page.into());
        }
        let budget = room.budget;
        let position = room.position.with_cursor(self.cursor);
        let selection = position.select(self.limit, self.bytes_max);
        let selected = room.lines(&selection)?;
        if selected.is_complete {
            let bytes = exported_bytes(selected.lines.clone());
            let reservation = reserve(budget, kind, client, bytes)?;
            let position = skip_holes(position, selected.lines.len());
            let page = Page::render(position, kind, selected.lines, self.format, reservation);
            let page = Arc::new(page.of_selection(&selection, bytes));
            room.keep_page(self.shape(), &page);
            return Ok(page.into());
        }
        let deep_page = DeepPage {
            position,
            kind,
            format: self.format,
            must_be_small: kind == PageKind::Read && !budget.could_reserve(self.bytes_max),
            budget: budget.clone(),
            client,
        };
        let snapshot = room.snapshot(&selection);
        Ok(CallAnswer::FromDisk(deep_page.fetch(snapshot, selection)))
    }
}

/// An import, a repair or an erasure can leave the newest seqs with no record. The cursor of an empty
/// page moves past them, so that the next read does not look for them again.
fn skip_holes(mut position: Position, count: usize) -> Position {
    if count == 0
        && position.oldest.is_some()
        && let Cursor::Since(seq) | Cursor::After(seq) = &mut position.cursor
    {
        *seq = position.head;
    }
    position
}

fn reserve(
    budget: &Budget,
    kind: PageKind,
    client: u64,
    bytes: usize,
) -> Result<Reservation, Refusal> {
    match kind {
        PageKind::Read => budget.reserve_page(client, bytes),
        _ => budget.reserve_write_reply(bytes),
    }
}

/// A page that reaches further back than the tail.
struct DeepPage {
    position: Position,
    kind: PageKind,
    format: Format,
    /// The buffer budget is spent, so no more is read than shows whether the page needs any of it.
    must_be_small: bool,
    budget: Budget,
    client: u64,
}

impl DeepPage {
    fn fetch(self, snapshot: Snapshot, selection: Selection) -> Fetch<Arc<Page>> {
        let Snapshot {
            room,
            ring,
            unsaved,
        } = snapshot;
        let fetch = Fetch::new(move |reader| {
            let mut saved = selection.clone();
            if self.must_be_small {
                saved.bytes_max = saved.bytes_max.min(SMALL_REPLY_BYTES_MAX);
            }
            let mut lines = reader.ring(&room, ring)?.select(&saved)?;
            lines.extend(unsaved);
            Ok(self.render(&lines, &selection))
        });
        fetch.of_ring(room, &ring)
    }

    fn render(self, lines: &[Line], selection: &Selection) -> Outcome<Arc<Page>> {
        let sizes = lines.iter().map(Line::exported_bytes);
        let lines = match selection.direction {
            Direction::Oldest => {
                let (taken, _) = selection.take(sizes);
                &lines[..taken]
            }
            Direction::Newest => {
                let (taken, _) = selection.take(sizes.rev());
                &lines[lines.len() - taken..]
            }
        };
        let bytes = exported_bytes(lines.iter());
        if self.must_be_small && bytes > SMALL_REPLY_BYTES_MAX {
            return Err(Refusal::busy());
        }
        let reservation = reserve(&self.budget, self.kind, self.client, bytes)?;
        let position = skip_holes(self.position, lines.len());
        let page = Page::render(position, self.kind, lines.iter(), self.format, reservation);
        Ok(Arc::new(page.of_selection(selection, bytes)))
    }
}
