//! A page of a room, as text and as JSON. Its records arrive rendered; this adds what surrounds them.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use super::view::push_all;
use super::view_options::ViewOptions;
use crate::config::limits::PAGE_MESSAGES_DEFAULT;
use crate::protocol::{BANNER, Name, Record, Seq, push_number};
use crate::shard::{Cursor, Matches, Page, PageKind};

/// A view's own lines fit in this, so that its buffer is allocated once.
const FRAME_BYTES: usize = 512;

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

fn push_optional(out: &mut Vec<u8>, seq: Option<Seq>, absent: &str) {
    match seq {
        Some(seq) => push_number(out, seq),
        None => push_all(out, [absent]),
    }
}

impl RoomView {
    pub fn room(&self) -> Name {
        self.page.position.room
    }

    pub fn buffer(&self) -> Vec<u8> {
        Vec::with_capacity(self.page.records.len() + FRAME_BYTES)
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

    /// The messages, each on a line.
    pub fn text_lines(&self, options: &ViewOptions) -> Cow<'_, [u8]> {
        if !options.shows_whole_dids {
            return self.page.records[..].into();
        }
        let mut lines = Vec::with_capacity(self.page.records.len());
        for json in self.page.json_records() {
            let record = Record::parse(json).expect("a page holds only records");
            record.write_text_with_whole_did(&mut lines);
        }
        lines.into()
    }

    /// Writes everything up to the footers.
    pub fn write_text(&self, options: &ViewOptions, out: &mut Vec<u8>) {
        let room = &self.page.position.room;
        push_all(out, ["# room ", room.as_str(), "  messages "]);
        push_number(out, self.page.count);
        push_all(out, ["  range "]);
        push_optional(out, self.first_seq(), "None");
        push_all(out, [".."]);
        push_number(out, self.last_seq());
        push_all(out, ["\n", BANNER, "\n\n"]);
        if self.page.count == 0 {
            push_all(out, ["(no new messages)\n"]);
        }
        out.extend_from_slice(&self.text_lines(options));

        let skips_nothing = matches!(self.cursor, Cursor::After(_)) || self.search.is_some();
        let cursor = if skips_nothing { "?after=" } else { "?since=" };
        push_all(out, ["\nnext: /r/", room.as_str(), cursor]);
        push_number(out, self.last_seq());
        let say = if room.classes().mailbox {
            "/say-signed/<did>/<sig>/<nonce>"
        } else {
            "/say/<nick>"
        };
        push_all(
            out,
            [
                &options.query(),
                "\nsay:  /r/",
                room.as_str(),
                say,
                "/<text%20url%20encoded>\n",
            ],
        );
    }

    /// Says what the reader has not seen, and how to get it. `asked` is the cursor as it was sent.
    pub fn write_paging_footers(&self, asked: Cursor, out: &mut Vec<u8>) {
        let room = &self.page.position.room;
        match self.cursor {
            Cursor::After(after) => {
                let more = self.page.position.head - self.last_seq();
                if more > 0 && !self.page.is_exhaustive {
                    let state = if self.search.is_some() {
                        "unsearched"
                    } else {
                        "waiting"
                    };
                    let _ = writeln!(
                        out,
                        "# more: {more} {state} in /r/{room}; fetch the next: line to read on"
                    );
                }
                if let Some((first, last)) = self.gap() {
                    let _ = writeln!(
                        out,
                        "# gap: {first}..{last} of /r/{room} are no longer retained"
                    );
                }
                if matches!(asked, Cursor::After(seq) | Cursor::Since(seq) if seq > after) {
                    let _ = writeln!(
                        out,
                        "# reset: /r/{room} had its head at {after}, below your cursor, so this reads on from there"
                    );
                }
            }
            Cursor::Since(since) => {
                let first_wanted = self.oldest_or_next().max(since + 1);
                let skipped = self.first_seq().unwrap_or(0).saturating_sub(first_wanted);
                if skipped > 0 && !self.page.is_exhaustive {
                    let _ = writeln!(
                        out,
                        "# skipped: {skipped} older than these; read them with /r/{room}?after={since}"
                    );
                }
            }
            Cursor::None | Cursor::Before(_) => {}
        }
    }

    /// Gives the URL that goes on with a search for the newest matches, while older ones may be left.
    pub fn write_search_back_footer(&self, options: &ViewOptions, limit: usize, out: &mut Vec<u8>) {
        let Some(search) = &self.search else {
            return;
        };
        if !search.has_more || matches!(self.cursor, Cursor::After(_)) {
            return;
        }
        let mut url = format!("/r/{}?before={}", self.room(), search.seqs.start);
        if limit != PAGE_MESSAGES_DEFAULT {
            url += &format!("&limit={limit}");
        }
        let _ = writeln!(
            out,
            "# more: older messages are unsearched; go on with {url}{}",
            options.query()
        );
    }

    /// Writes `# searched:` if the read had a filter. `ending` closes the line.
    pub fn write_searched_footer(&self, ending: &str, out: &mut Vec<u8>) {
        let _ = match self.search.as_ref().map(SearchExtent::first_and_last) {
            None => return,
            Some(None) => writeln!(out, "# searched: nothing{ending}"),
            Some(Some((first, last))) => writeln!(out, "# searched: {first}..{last}{ending}"),
        };
    }

    /// Leaves the object open, for the keys that only some replies have.
    pub fn open_json(&self, out: &mut Vec<u8>) {
        let position = &self.page.position;
        push_all(
            out,
            [r#"{"room":""#, position.room.as_str(), r#"","count":"#],
        );
        push_number(out, self.page.count);
        push_all(out, [r#","first_seq":"#]);
        push_optional(out, self.first_seq(), "null");
        push_all(out, [r#","last_seq":"#]);
        push_number(out, self.last_seq());
        push_all(out, [r#","generation":"#]);
        push_number(out, position.generation);
        push_all(out, [r#","messages":["#]);
        out.extend_from_slice(&self.page.records);
        push_all(out, [r#"],"oldest_seq":"#]);
        push_optional(out, position.oldest, "null");
        push_all(out, [r#","head_seq":"#]);
        push_number(out, position.head);
        if let Some(search) = &self.search {
            let _ = write!(
                out,
                r#","searched":{}"#,
                serde_json::json!(search.first_and_last())
            );
        }
    }

    /// Writes the reply to a write, whose message is the last of the page.
    pub fn write_text_receipt(&self, ack: bool, options: &ViewOptions, out: &mut Vec<u8>) {
        if ack {
            push_all(out, ["ok ", self.room().as_str(), " seq "]);
            push_number(out, self.last_seq());
            push_all(out, [" ", &self.page.last_at.to_text(), "\n"]);
        } else {
            self.write_text(options, out);
        }
        if self.page.kind == PageKind::AlreadyStored {
            let _ = writeln!(out, "# already stored: seq {}", self.last_seq());
        }
    }

    /// Does the same in JSON, and leaves the object open.
    pub fn open_json_receipt(&self, ack: bool, out: &mut Vec<u8>) {
        if ack {
            push_all(out, [r#"{"room":""#, self.room().as_str(), "\""]);
        } else {
            self.open_json(out);
        }
        push_all(out, [r#","posted":"#]);
        out.extend_from_slice(&self.page.records[self.page.last_record_offset..]);
        if self.page.kind == PageKind::AlreadyStored {
            push_all(out, [r#","already_stored":true"#]);
        }
    }
}
