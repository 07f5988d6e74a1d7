//! Reading, waiting on and exporting one room.

use std::sync::Arc;
use std::time::Duration;

use super::dispatch::{Handled, Output};
use super::exchange::Waited;
use super::route::parse_name;
use super::spent::{Bucket, Spent};
use super::table::operations::READ_ROOM;
use super::table::parameters::LIMIT;
use super::view::WaitNote;
use super::{Backend, Exchange, Stream};
use crate::config::limits::PAGE_BYTES_MAX;
use crate::http::{JSON, Response};
use crate::protocol::Refusal;
use crate::shard::{self, Cursor, Format, Outcome, Page, Read, Reply};

const NDJSON: &str = "application/x-ndjson; charset=utf-8";

pub(super) fn page(outcome: Outcome) -> Result<Arc<Page>, Refusal> {
    match outcome? {
        Reply::Page(page) => Ok(page),
        other => unreachable!("a read was answered with {other:?}"),
    }
}

/// What a request to read a room asks for.
struct RoomQuery {
    read: Read,
    /// How long to hold the reply while there is nothing after the cursor.
    wait: Option<Duration>,
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn read_room(&self, room: &[u8]) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let RoomQuery { mut read, wait } = self.parse_room_query(room)?;
        let mut view = page(
            self.call_owner(&read.room, shard::Request::Read(read))
                .await,
        )?;
        let mut wait_note = WaitNote::None;
        if let Some(duration) = wait
            && !duration.is_zero()
            && view.count == 0
            && matches!(read.cursor, Cursor::Since(_) | Cursor::After(_))
        {
            // The owner lowers a cursor that is above the room's head, and the wait starts there.
            read.cursor = view.position.cursor;
            drop(view);
            let reads = std::slice::from_ref(&read);
            let waited = Box::pin(self.wait(&spent.client, reads, duration)).await;
            wait_note = waited.note();
            view = page(match waited {
                Waited::Woken(outcome) => outcome,
                _ => {
                    self.call_owner(&read.room, shard::Request::Read(read))
                        .await
                }
            })?;
            if view.count > 0 {
                wait_note = WaitNote::None;
            }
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
        let Reply::Export(export) = self.call_owner(&room, shard::Request::Export(room)).await?
        else {
            unreachable!("an export is answered with one")
        };
        let response =
            Response::ok(NDJSON, Vec::new()).with_header("X-Room-Generation", export.generation);
        Ok(Output::streamed(response, Stream::Export(*export)))
    }
}
