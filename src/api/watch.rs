//! `/watch`: many rooms in one request, for one read and one waiter slot.

use std::io::Write;
use std::time::Duration;

use super::dispatch::Handled;
use super::params::parse_number;
use super::room_view::RoomView;
use super::spent::{Bucket, Spent};
use super::table::operations::WATCH_ROOMS;
use super::table::parameters::{LIMIT, WATCH_FORMAT, WATCHED};
use super::view::{WaitNote, push_all};
use super::view_options::ViewOptions;
use super::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, WATCH_ROOMS_MAX};
use crate::http::{JSON, Response};
use crate::protocol::{BANNER, Name, Refusal, Seq};
use crate::shard::{Call, Cursor, Format, Read, Search};

/// A room in the list of a watch. Without a cursor it is followed from its head.
#[derive(Clone, Copy)]
pub(super) struct Watched {
    pub room: Name,
    pub after: Option<Seq>,
}

/// What a request to `/watch` asks for.
struct WatchQuery {
    rooms: Vec<Watched>,
    limit: usize,
    options: ViewOptions,
    wait: Option<Duration>,
    is_stream: bool,
}

/// Parses a list such as `jobs:12,lobby`. A cursor that is no number counts as absent.
pub(super) fn parse_watched(list: &str) -> Option<Vec<Watched>> {
    let mut rooms: Vec<Watched> = Vec::new();
    for item in list.split(',').map(str::trim) {
        let (room, seq) = item.split_once(':').unwrap_or((item, ""));
        let room = Name::parse(room.as_bytes())?;
        if rooms.len() == WATCH_ROOMS_MAX || rooms.iter().any(|earlier| earlier.room == room) {
            return None;
        }
        rooms.push(Watched {
            room,
            after: parse_number(seq),
        });
    }
    Some(rooms)
}

impl WatchQuery {
    /// One read for each room, with an equal share of the reply's bytes.
    fn reads(&self) -> Vec<Read> {
        let read = |watched: &Watched| Read {
            room: watched.room,
            // The room's owner lowers a cursor that is above the head.
            cursor: Cursor::After(watched.after.unwrap_or(Seq::MAX)),
            limit: self.limit,
            bytes_max: PAGE_BYTES_MAX / self.rooms.len(),
            format: self.options.page_format(),
        };
        self.rooms.iter().map(read).collect()
    }

    /// The URL that goes on watching from the end of each view.
    fn next_url(&self, views: &[RoomView]) -> String {
        let mut cursors = Vec::with_capacity(views.len());
        for view in views {
            cursors.push(format!("{}:{}", view.room(), view.last_seq()));
        }
        format!("/watch?r={}{}", cursors.join(","), self.options.query())
    }

    fn write_text(&self, views: &[RoomView], out: &mut Vec<u8>) {
        let rooms = views.len();
        let messages: usize = views.iter().map(|view| view.page.count).sum();
        let _ = writeln!(out, "# watch  rooms {rooms}  messages {messages}");
        push_all(out, [BANNER, "\n\n"]);
        for view in views {
            for line in view
                .text_lines(&self.options)
                .split_inclusive(|byte| *byte == b'\n')
            {
                push_all(out, ["/r/", view.room().as_str(), " "]);
                out.extend_from_slice(line);
            }
        }
        if messages == 0 {
            push_all(out, ["(no new messages)\n"]);
        }
        push_all(out, ["\nnext: ", &self.next_url(views), "\n"]);
        for (view, watched) in views.iter().zip(&self.rooms) {
            if view.search.is_some() {
                view.write_searched_footer(&format!(" of /r/{}", view.room()), out);
            }
            view.write_paging_footers(watched.after.map_or(Cursor::None, Cursor::After), out);
        }
    }

    /// Leaves the object open, for the keys that only some replies have.
    fn open_json(&self, views: &[RoomView], out: &mut Vec<u8>) {
        push_all(out, [r#"{"rooms":["#]);
        for (index, view) in views.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            view.open_json(out);
            out.push(b'}');
        }
        push_all(out, [r#"],"next":""#, &self.next_url(views), "\""]);
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn watch(&self) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let query = self.parse_watch_query()?;
        if query.is_stream {
            return self
                .open_events(query.rooms, query.options.filter, spent)
                .await;
        }
        let (views, wait_note) = match &query.options.filter {
            None => self.read_or_wait(&query, &spent, |read| read).await?,
            Some(filter) => {
                let search = |read| Search::new(read, filter.clone()).one_of(query.rooms.len());
                Box::pin(self.read_or_wait(&query, &spent, search)).await?
            }
        };

        let mut out = Vec::new();
        if query.options.format == Format::Json {
            query.open_json(&views, &mut out);
            spent.write_json_field(&mut out);
            wait_note.close_json(&mut out);
            return Ok(Response::ok(JSON, out).into());
        }
        query.write_text(&views, &mut out);
        wait_note.write_footer(self.settings(), &mut out);
        spent.write_footer(&mut out);
        Ok(Response::text(out).into())
    }

    fn parse_watch_query(&self) -> Result<WatchQuery, Refusal> {
        let params = self.params(&WATCH_ROOMS);
        let Some(rooms) = params.get(&WATCHED).and_then(parse_watched) else {
            let rule = format_args!(
                "list 1 to {WATCH_ROOMS_MAX} different room names, as in /watch?r=jobs:12,lobby:40"
            );
            return Err(Refusal::bad_field(WATCHED.name, rule));
        };
        let format = if params.is(&WATCH_FORMAT, "json") {
            Format::Json
        } else {
            Format::Text
        };
        Ok(WatchQuery {
            rooms,
            limit: params.limit(&LIMIT),
            options: ViewOptions::of_read(&params, format)?,
            wait: params.wait(self.settings()),
            is_stream: params.is(&WATCH_FORMAT, "sse"),
        })
    }

    /// Reads every room, and if all are quiet waits for one and reads them again. `to_call` makes a
    /// read into the call that answers it, which is a search if there is a filter.
    async fn read_or_wait<C>(
        &self,
        query: &WatchQuery,
        spent: &Spent,
        to_call: impl Fn(Read) -> C,
    ) -> Result<(Vec<RoomView>, WaitNote), Refusal>
    where
        C: Call<Reply: Into<RoomView>>,
    {
        let mut reads = query.reads();
        let first_views = self.read_fairly(&reads, &to_call).await?;
        let duration = query.wait.unwrap_or_default();
        if duration.is_zero() || !first_views.iter().all(RoomView::is_quiet) {
            return Ok((first_views, WaitNote::None));
        }
        for (read, view) in reads.iter_mut().zip(&first_views) {
            read.cursor = Cursor::After(view.last_seq());
        }
        // The waits only say when to read again, so they ask for as little as they can.
        let alarms = reads
            .iter()
            .map(|read| (read.room, to_call(Read { limit: 1, ..*read })));
        let wait_note = self.wait_for_any(&spent.client, alarms, duration).await;

        let mut views = self.read_fairly(&reads, &to_call).await?;
        for (view, first_view) in views.iter_mut().zip(&first_views) {
            view.extend_back(first_view);
        }
        let is_quiet = views.iter().all(RoomView::is_quiet);
        Ok((views, if is_quiet { wait_note } else { WaitNote::None }))
    }

    /// Each room gets an equal share of the reply. The rooms that filled their share are then read
    /// again, and divide what the others left. A search is too costly to run twice.
    async fn read_fairly<C>(
        &self,
        reads: &[Read],
        to_call: &impl Fn(Read) -> C,
    ) -> Result<Vec<RoomView>, Refusal>
    where
        C: Call<Reply: Into<RoomView>>,
    {
        let mut views = self.read_all(reads.iter().copied(), to_call).await?;
        let mut cut_indexes = Vec::new();
        let mut bytes_left = PAGE_BYTES_MAX;
        for (index, view) in views.iter().enumerate() {
            let page = &view.page;
            let is_cut = page.count < reads[index].limit && view.last_seq() < page.position.head;
            if is_cut && view.search.is_none() {
                cut_indexes.push(index);
            } else {
                bytes_left = bytes_left.saturating_sub(page.records.len());
            }
        }
        if cut_indexes.is_empty() || cut_indexes.len() == views.len() {
            return Ok(views);
        }
        let bytes_max = bytes_left / cut_indexes.len();
        let longer_reads = cut_indexes.iter().map(|index| Read {
            bytes_max,
            ..reads[*index]
        });
        let longer_views = self.read_all(longer_reads, to_call).await?;
        for (index, view) in cut_indexes.into_iter().zip(longer_views) {
            views[index] = view;
        }
        Ok(views)
    }

    /// Sends every read before it awaits any.
    pub(super) async fn read_all<C>(
        &self,
        reads: impl Iterator<Item = Read>,
        to_call: &impl Fn(Read) -> C,
    ) -> Result<Vec<RoomView>, Refusal>
    where
        C: Call<Reply: Into<RoomView>>,
    {
        let replies: Vec<_> = reads
            .map(|read| self.call_owner(&read.room, to_call(read)))
            .collect();
        let mut views = Vec::with_capacity(replies.len());
        for reply in replies {
            views.push(reply.await?.into());
        }
        Ok(views)
    }
}
