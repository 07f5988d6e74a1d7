//! Reading, waiting on and exporting one room.

use std::time::Duration;

use super::dispatch::{Handled, Output};

use super::route::parse_name;
use super::spent::{Bucket, Spent};
use super::table::operations::READ_ROOM;
use super::table::parameters::LIMIT;
use super::view::WaitNote;
use super::{Backend, Exchange, Stream};
use crate::config::limits::PAGE_BYTES_MAX;
use crate::http::{JSON, Method, Response};
use crate::protocol::Refusal;
use crate::shard::{Cursor, Format, OpenExport, Page, Read};

const NDJSON: &str = "application/x-ndjson; charset=utf-8";

/// What a request to read a room asks for.
struct RoomQuery {
    read: Read,
    /// How long to hold the reply while there is nothing after the cursor.
    wait: Option<Duration>,
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn read_room(&self, room: &[u8]) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let RoomQuery { read, wait } = self.parse_room_query(room)?;
        let has_cursor = matches!(read.cursor, Cursor::Since(_) | Cursor::After(_));
        let (view, mut wait_note) = match wait {
            Some(duration) if has_cursor && !duration.is_zero() => {
                Box::pin(self.long_poll(&spent.client, &read.room, read, duration)).await?
            }
            _ => (self.call_owner(&read.room, read).await?, WaitNote::None),
        };
        if view.count > 0 {
            wait_note = WaitNote::None;
        }
        let response = self.room_response(&view, read.format, wait_note, &spent);
        let cache = self.shared_cache(&spent, wait.is_some());
        Ok(response.with_cache(cache).into())
    }

    fn parse_room_query(&self, room: &[u8]) -> Result<RoomQuery, Refusal> {
        let params = self.params(&READ_ROOM);
        let read = Read {
            room: parse_name(room, "room")?,
            cursor: params.cursor(),
            limit: params.limit(&LIMIT),
            bytes_max: PAGE_BYTES_MAX,
            format: params.format(),
        };
        let wait = params.wait(self.settings());
        Ok(RoomQuery { read, wait })
    }

    fn room_response(
        &self,
        view: &Page,
        format: Format,
        wait_note: WaitNote,
        spent: &Spent,
    ) -> Response {
        let mut out = view.buffer();
        match format {
            Format::Json => {
                view.open_json(&mut out);
                wait_note.close_json(&mut out);
                Response::ok(JSON, out)
            }
            Format::Text => {
                view.write_text(&mut out);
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
