//! From the page that a shard has made to the reply that shows it. The records arrive rendered.

use std::ops::Range;
use std::sync::Arc;

use super::options::ViewOptions;
use crate::config::limits::PAGE_MESSAGES_DEFAULT;
use crate::protocol::reply::{Destination, Footer, Hint, Rendered, RoomPage};
use crate::protocol::{Name, Record, Seq};
use crate::shard::{Cursor, Matches, Page};

pub(super) struct RoomView {
    pub page: Arc<Page>,
    /// The request's cursor, lowered to the head.
    cursor: Cursor,
    /// This is there if the read had a filter.
    pub search: Option<SearchExtent>,
}

/// How far a search got.
pub(super) struct SearchExtent {
    seqs: Range<Seq>,
    pub bytes: usize,
    /// Whether messages beyond `seqs`, in the direction of the search, are still unsearched.
    has_more: bool,
    /// These two are as in [`Matches`].
    is_search: bool,
    is_scoped: bool,
}

impl From<Arc<Page>> for RoomView {
    fn from(page: Arc<Page>) -> Self {
        Self {
            cursor: page.position.cursor,
            page,
            search: None,
        }
    }
}

impl From<Matches> for RoomView {
    fn from(matches: Matches) -> Self {
        let search = SearchExtent {
            seqs: matches.searched,
            bytes: matches.searched_bytes,
            has_more: matches.has_more,
            is_search: matches.is_search,
            is_scoped: matches.is_scoped,
        };
        Self {
            search: Some(search),
            ..matches.page.into()
        }
    }
}

impl SearchExtent {
    fn first_and_last(&self) -> Option<(Seq, Seq)> {
        (!self.seqs.is_empty()).then(|| (self.seqs.start, self.seqs.end - 1))
    }
}

impl RoomView {
    pub fn room(&self) -> Name {
        self.page.position.room
    }

    fn first_seq(&self) -> Option<Seq> {
        self.page.first_and_last.map(|(first, _)| first)
    }

    /// The cursor for the next read.
    pub fn last_seq(&self) -> Seq {
        let searched = self.search.as_ref().and_then(SearchExtent::first_and_last);
        match (searched.or(self.page.first_and_last), self.cursor) {
            (Some((_, last)), _) | (None, Cursor::Since(last)) => last,
            (None, Cursor::After(_)) => self.page.position.head,
            (None, Cursor::None | Cursor::Before(_)) => 0,
        }
    }

    /// Whether the view has no message, and only a new one could change that.
    pub fn is_quiet(&self) -> bool {
        self.page.count == 0 && !self.search.as_ref().is_some_and(|search| search.has_more)
    }

    /// The seqs above an `after` cursor that are no longer retained, as the first and the last.
    pub fn gap(&self) -> Option<(Seq, Seq)> {
        let Cursor::After(after) = self.cursor else {
            return None;
        };
        let oldest = self.oldest_or_next();
        (after + 1 < oldest).then(|| (after + 1, oldest - 1))
    }

    fn oldest_or_next(&self) -> Seq {
        let position = &self.page.position;
        position.oldest.unwrap_or(position.head + 1)
    }

    /// Makes this view also stand for a quiet one, from whose end it was read.
    pub fn extend_back(&mut self, quiet: &Self) {
        self.cursor = quiet.cursor;
        let earlier = quiet.search.as_ref().and_then(SearchExtent::first_and_last);
        if let (Some(search), Some((first, _))) = (&mut self.search, earlier) {
            search.seqs.start = search.seqs.start.min(first);
        }
    }

    /// The page with no hints, and no footers about paging.
    pub fn reply(&self, options: &ViewOptions) -> RoomPage<Rendered<'_>> {
        let position = &self.page.position;
        RoomPage {
            room: position.room,
            count: self.page.count,
            first_seq: self.first_seq(),
            last_seq: self.last_seq(),
            generation: position.generation,
            messages: self.messages(options),
            oldest_seq: position.oldest,
            head_seq: position.head,
            searched: self
                .search
                .as_ref()
                .filter(|search| search.is_search)
                .map(SearchExtent::first_and_last),
            next: None,
            footers: self.token_footers(options),
        }
    }

    fn token_footers(&self, options: &ViewOptions) -> Vec<Footer> {
        let footer = |(seq, token)| Footer::By { seq, token };
        if !options.shows_whole_dids {
            return self
                .page
                .unexpected_tokens
                .iter()
                .copied()
                .map(footer)
                .collect();
        }
        let records = self.page.json_records().filter_map(Record::parse);
        let tokens = records.filter_map(|record| Some((record.seq, record.unexpected_token()?)));
        tokens.map(footer).collect()
    }

    fn messages(&self, options: &ViewOptions) -> Rendered<'_> {
        if !options.shows_whole_dids {
            return Rendered(self.page.records[..].into());
        }
        let mut lines = Vec::with_capacity(self.page.records.len());
        for json in self.page.json_records() {
            let record = Record::parse(json).expect("a page holds only records");
            record.write_text_with_whole_did(&mut lines);
        }
        Rendered(lines.into())
    }

    /// The read that goes on from this page's end.
    pub fn next(&self, options: &ViewOptions) -> Hint {
        let skips_nothing = matches!(self.cursor, Cursor::After(_)) || self.search.is_some();
        let cursor = if skips_nothing { "after" } else { "since" };
        options.carry_on(Hint::from(Destination::Room(self.room())).number(cursor, self.last_seq()))
    }

    /// Goes on with a search for the newest matches, while older ones may be left.
    pub fn search_back(&self, options: &ViewOptions, limit: usize) -> Option<Footer> {
        let search = self.search.as_ref()?;
        if !search.has_more || matches!(self.cursor, Cursor::After(_)) {
            return None;
        }
        let mut hint =
            Hint::from(Destination::History(self.room())).number("before", search.seqs.start);
        if limit != PAGE_MESSAGES_DEFAULT {
            hint = hint.number("limit", limit as u64);
        }
        Some(Footer::SearchBack(options.carry_on(hint)))
    }

    /// Adds what the reader has not seen to `footers`. `asked` is the cursor as it was sent.
    pub fn add_paging_footers(&self, asked: Cursor, footers: &mut Vec<Footer>) {
        match self.cursor {
            Cursor::After(after) => {
                let count = self.page.position.head - self.last_seq();
                if count > 0 && !self.page.is_exhaustive {
                    let is_scoped = self.search.as_ref().is_some_and(|search| search.is_scoped);
                    let count = (!is_scoped).then_some(count);
                    footers.push(Footer::More { count });
                }
                if let Some((first, last)) = self.gap() {
                    footers.push(Footer::Gap { first, last });
                }
                if matches!(asked, Cursor::After(seq) | Cursor::Since(seq) if seq > after) {
                    footers.push(Footer::Reset { head: after });
                }
            }
            Cursor::Since(since) => {
                let first_wanted = self.oldest_or_next().max(since + 1);
                let count = self.first_seq().unwrap_or(0).saturating_sub(first_wanted);
                if count > 0 && !self.page.is_exhaustive {
                    let read = Hint::from(Destination::Room(self.room())).number("after", since);
                    footers.push(Footer::Skipped { count, read });
                }
            }
            Cursor::None | Cursor::Before(_) => {}
        }
    }
}
