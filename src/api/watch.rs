//! `/watch`: many rooms in one request, for one read and one waiter slot.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use super::dispatch::Handled;
use super::params::parse_number;

use super::spent::Bucket;
use super::table::operations::WATCH_ROOMS;
use super::table::parameters::{LIMIT, WATCHED};
use super::view::{WaitNote, push_all};
use super::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, WATCH_ROOMS_MAX};
use crate::http::{JSON, Response};
use crate::protocol::{BANNER, Name, Refusal, Seq};
use crate::shard::{Cursor, Format, Page, Read};

/// What a request to `/watch` asks for.
struct WatchQuery {
    /// One read for each room, with an equal share of the reply's bytes.
    reads: Vec<Read>,
    format: Format,
    wait: Option<Duration>,
}

fn bad_list() -> Refusal {
    let rule = format_args!(
        "list 1 to {WATCH_ROOMS_MAX} different room names, as in /watch?r=jobs:12,lobby:40"
    );
    Refusal::bad_field(WATCHED.name, rule)
}

fn is_quiet(pages: &[Arc<Page>]) -> bool {
    pages.iter().all(|page| page.count == 0)
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn watch(&self) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let WatchQuery {
            mut reads,
            format,
            wait,
        } = self.parse_watch_query()?;
        let mut pages = self.read_fairly(&reads).await?;
        let mut wait_note = WaitNote::None;
        if let Some(duration) = wait
            && !duration.is_zero()
            && is_quiet(&pages)
        {
            // The waits only say when to read again, so they ask for as little as they can.
            let mut alarms = Vec::with_capacity(reads.len());
            for (read, page) in reads.iter_mut().zip(&pages) {
                read.cursor = page.position.cursor;
                alarms.push((read.room, Read { limit: 1, ..*read }));
            }
            wait_note = self.wait_for_any(&spent.client, alarms, duration).await;
            pages = self.read_fairly(&reads).await?;
            if !is_quiet(&pages) {
                wait_note = WaitNote::None;
            }
        }

        let mut out = Vec::new();
        if format == Format::Json {
            open_json(&pages, &mut out);
            wait_note.close_json(&mut out);
            return Ok(Response::ok(JSON, out).into());
        }
        write_text(&pages, &mut out);
        wait_note.write_footer(self.settings(), &mut out);
        spent.write_footer(&mut out);
        Ok(Response::text(out).into())
    }

    fn parse_watch_query(&self) -> Result<WatchQuery, Refusal> {
        let params = self.params(&WATCH_ROOMS);
        let list = params.get(&WATCHED).ok_or_else(bad_list)?;
        let room_count = list.split(',').count();
        if room_count > WATCH_ROOMS_MAX {
            return Err(bad_list());
        }
        let limit = params.limit(&LIMIT);
        let format = params.format();
        let mut reads: Vec<Read> = Vec::with_capacity(room_count);
        for item in list.split(',').map(str::trim) {
            let (room, seq) = item.split_once(':').unwrap_or((item, ""));
            let room = Name::parse(room.as_bytes()).ok_or_else(bad_list)?;
            if reads.iter().any(|earlier| earlier.room == room) {
                return Err(bad_list());
            }
            // A room without a cursor gets one above any head, which its owner lowers to the head.
            let seq = parse_number(seq).unwrap_or(Seq::MAX);
            reads.push(Read {
                room,
                cursor: Cursor::After(seq),
                limit,
                bytes_max: PAGE_BYTES_MAX / room_count,
                format,
            });
        }
        let wait = params.wait(self.settings());
        Ok(WatchQuery {
            reads,
            format,
            wait,
        })
    }

    /// Each room gets an equal share of the reply. The rooms that filled their share are then read
    /// again, and divide what the others left.
    async fn read_fairly(&self, reads: &[Read]) -> Result<Vec<Arc<Page>>, Refusal> {
        let mut pages = self.read_all(reads.iter().copied()).await?;
        let mut cut_indexes = Vec::new();
        let mut bytes_left = PAGE_BYTES_MAX;
        for (index, page) in pages.iter().enumerate() {
            let is_cut = page.count < reads[index].limit && page.last_seq() < page.position.head;
            if is_cut {
                cut_indexes.push(index);
            } else {
                bytes_left = bytes_left.saturating_sub(page.records.len());
            }
        }
        if cut_indexes.is_empty() || cut_indexes.len() == pages.len() {
            return Ok(pages);
        }
        let bytes_max = bytes_left / cut_indexes.len();
        let longer_read = |index: &usize| Read {
            bytes_max,
            ..reads[*index]
        };
        let longer_pages = self.read_all(cut_indexes.iter().map(longer_read)).await?;
        for (index, page) in cut_indexes.into_iter().zip(longer_pages) {
            pages[index] = page;
        }
        Ok(pages)
    }

    /// Sends every read before it awaits any.
    async fn read_all(&self, reads: impl Iterator<Item = Read>) -> Result<Vec<Arc<Page>>, Refusal> {
        let calls: Vec<_> = reads
            .map(|read| self.call_owner(&read.room, read))
            .collect();
        let mut pages = Vec::with_capacity(calls.len());
        for call in calls {
            pages.push(call.await?);
        }
        Ok(pages)
    }
}

/// The URL that goes on watching from the end of each page.
fn next_url(pages: &[Arc<Page>]) -> String {
    let mut cursors = Vec::with_capacity(pages.len());
    for page in pages {
        cursors.push(format!("{}:{}", page.position.room, page.last_seq()));
    }
    format!("/watch?r={}", cursors.join(","))
}

fn write_text(pages: &[Arc<Page>], out: &mut Vec<u8>) {
    let rooms = pages.len();
    let messages: usize = pages.iter().map(|page| page.count).sum();
    let _ = writeln!(out, "# watch  rooms {rooms}  messages {messages}");
    push_all(out, [BANNER, "\n\n"]);
    for page in pages {
        for line in page.records.split_inclusive(|byte| *byte == b'\n') {
            push_all(out, ["/r/", page.position.room.as_str(), " "]);
            out.extend_from_slice(line);
        }
    }
    if messages == 0 {
        push_all(out, ["(no new messages)\n"]);
    }
    push_all(out, ["\nnext: ", &next_url(pages), "\n"]);
    for page in pages {
        page.write_paging_footers(out);
    }
}

/// Leaves the object open, for what the reply says of its wait.
fn open_json(pages: &[Arc<Page>], out: &mut Vec<u8>) {
    push_all(out, [r#"{"rooms":["#]);
    for (index, page) in pages.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        page.open_json(out);
        out.push(b'}');
    }
    push_all(out, [r#"],"next":""#, &next_url(pages), "\""]);
}
