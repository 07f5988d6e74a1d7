//! Reading, searching, waiting on and exporting one room.

use std::time::Duration;

use super::dispatch::{Handled, Output};
use super::room_view::RoomView;
use super::route::parse_name;
use super::spent::{Bucket, Spent};
use super::table::operations::READ_ROOM;
use super::table::parameters::LIMIT;
use super::view::WaitNote;
use super::view_options::ViewOptions;
use super::{Backend, Exchange, Stream};
use crate::config::limits::PAGE_BYTES_MAX;
use crate::http::{JSON, Method, Response};
use crate::protocol::{Filter, Refusal};
use crate::shard::{Cursor, Format, OpenExport, Read, Search};

const NDJSON: &str = "application/x-ndjson; charset=utf-8";

/// What a request to read a room asks for.
struct RoomQuery {
    read: Read,
    options: ViewOptions,
    wait: Option<Duration>,
}

impl RoomQuery {
    /// How long to hold the reply while there is nothing after the cursor.
    fn hold(&self) -> Option<Duration> {
        let follows = matches!(self.read.cursor, Cursor::Since(_) | Cursor::After(_));
        self.wait.filter(|duration| follows && !duration.is_zero())
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn read_room(&self, room: &[u8]) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let query = self.parse_room_query(room)?;
        let room = &query.read.room;
        let (view, wait_note) = match (&query.options.filter, query.hold()) {
            (None, None) => (
                self.call_owner(room, query.read).await?.into(),
                WaitNote::None,
            ),
            (None, Some(duration)) => {
                let poll = Box::pin(self.long_poll(&spent.client, room, query.read, duration));
                let (page, wait_note) = poll.await?;
                (page.into(), wait_note)
            }
            (Some(filter), _) => Box::pin(self.search_room(&query, filter, &spent)).await?,
        };
        let response = self.room_response(&view, &query, wait_note, &spent);
        let cache = self.shared_cache(&spent, query.wait.is_some());
        Ok(response.with_cache(cache).into())
    }

    async fn search_room(
        &self,
        query: &RoomQuery,
        filter: &Filter,
        spent: &Spent,
    ) -> Result<(RoomView, WaitNote), Refusal> {
        let room = &query.read.room;
        let search = Search::new(query.read, filter.clone());
        let (matches, wait_note) = match query.hold() {
            Some(duration) => {
                self.long_poll(&spent.client, room, search, duration)
                    .await?
            }
            None => (self.call_owner(room, search).await?, WaitNote::None),
        };
        Ok((matches.into(), wait_note))
    }

    fn parse_room_query(&self, room: &[u8]) -> Result<RoomQuery, Refusal> {
        let room = parse_name(room, "room")?;
        let params = self.params(&READ_ROOM);
        let options = ViewOptions::of_read(&params, params.format())?;
        let read = Read {
            room,
            cursor: params.cursor(),
            limit: params.limit(&LIMIT),
            bytes_max: PAGE_BYTES_MAX,
            format: options.page_format(),
        };
        let wait = params.wait(self.settings());
        Ok(RoomQuery {
            read,
            options,
            wait,
        })
    }

    fn room_response(
        &self,
        view: &RoomView,
        query: &RoomQuery,
        wait_note: WaitNote,
        spent: &Spent,
    ) -> Response {
        let wait_note = if view.is_quiet() {
            wait_note
        } else {
            WaitNote::None
        };
        let mut out = view.buffer();
        match query.options.format {
            Format::Json => {
                view.open_json(&mut out);
                spent.write_json_field(&mut out);
                wait_note.close_json(&mut out);
                Response::ok(JSON, out)
            }
            Format::Text => {
                view.write_text(&query.options, &mut out);
                view.write_searched_footer("", &mut out);
                view.write_search_back_footer(&query.options, query.read.limit, &mut out);
                view.write_paging_footers(query.read.cursor, &mut out);
                wait_note.write_footer(self.settings(), &mut out);
                spent.write_footer(&mut out);
                Response::text(out)
            }
        }
    }

    pub(super) async fn export(&self, room: &[u8]) -> Handled {
        self.spend(Bucket::Read).await?;
        let room = parse_name(room, "room")?;
        let checks_file = self.request.method != Method::Head;
        let export = self
            .call_owner(&room, OpenExport { room, checks_file })
            .await?;
        let response =
            Response::ok(NDJSON, Vec::new()).with_header("X-Room-Generation", export.generation);
        Ok(Output::streamed(response, Stream::Export(*export)))
    }
}
