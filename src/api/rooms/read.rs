//! Reading, searching, waiting on and exporting one room.

use super::options::ViewOptions;
use super::shared_cache;
use super::view::RoomView;
use crate::api::admission::Pass;
use crate::api::dispatch::Handler;
use crate::api::output::{Announcements, Handled, Output, Stream, render};
use crate::api::waits::long_poll;
use crate::api::{Backend, Exchange};
use crate::config::limits::{
    HELD_POLL_BYTES_MAX, PAGE_BYTES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX,
};
use crate::http::{Method, Response};
use crate::protocol::request::{ExportRoom, ReadRoom};
use crate::protocol::{Name, Refusal};
use crate::shard::{Cursor, OpenExport, Read, Search};

const NDJSON: &str = "application/x-ndjson; charset=utf-8";

/// This is not an `async fn`, because that would keep the whole request for as long as a poll is held.
pub fn read<'f>(
    exchange: &'f mut Exchange<'_, impl Backend>,
    request: &ReadRoom<'_>,
    pass: Pass,
) -> Result<Handler<'f>, Refusal> {
    let mut options = ViewOptions::new(
        request.format,
        request.search.filter()?,
        request.signers.as_deref(),
    )?;
    if request.room == Name::EVENTS {
        options.keep_to_scope(exchange);
    }
    let read = Read {
        room: request.room,
        cursor: cursor_of(request),
        limit: request
            .limit
            .limit(PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX),
        bytes_max: PAGE_BYTES_MAX,
        format: options.page_format(),
    };
    let wait = request.wait;

    let handler = async move {
        let mut hold = None;
        if let Cursor::Since(seq) | Cursor::After(seq) = read.cursor {
            hold = wait.within(exchange.settings().max_wait);
            // A cursor that is past a stale head came from a host that has more, and must not be lowered.
            if pass.is_stale {
                let find_head = Read { limit: 1, ..read };
                let page = Box::pin(exchange.call_owner(&read.room, find_head)).await?;
                if seq > page.position.head {
                    return Err(Refusal::out_of_touch());
                }
            }
        }
        let (view, waited) = match &options.filter {
            None => {
                let (page, waited) =
                    long_poll(exchange, Some(&pass), read.room, read, hold).await?;
                (RoomView::from(page), waited)
            }
            Some(filter) => {
                let search = Search::new(read, filter.clone());
                let (matches, waited) =
                    Box::pin(long_poll(exchange, Some(&pass), read.room, search, hold)).await?;
                (RoomView::from(matches), waited)
            }
        };

        let mut page = view.reply(&options);
        page.next = Some(view.next(&options));
        page.footers.extend(view.search_back(&options, read.limit));
        view.add_paging_footers(read.cursor, &mut page.footers);
        let cache = shared_cache(exchange, &pass, wait);
        let mut reply = pass.reply(page);
        reply.wait_held = waited.filter(|_| view.is_quiet());
        let response = render(
            &reply,
            options.form,
            exchange.style,
            view.page.records.len(),
        );
        Ok(response.with_cache(cache).into())
    };
    debug_assert!(size_of_val(&handler) <= HELD_POLL_BYTES_MAX);
    Ok(Box::pin(handler))
}

fn cursor_of(request: &ReadRoom<'_>) -> Cursor {
    match (request.after.0, request.before.0, request.since.0) {
        (Some(seq), _, _) => Cursor::After(seq),
        (None, Some(seq), _) => Cursor::Before(seq),
        (None, None, Some(seq)) => Cursor::Since(seq),
        (None, None, None) => Cursor::None,
    }
}

pub async fn export(exchange: &mut Exchange<'_, impl Backend>, request: ExportRoom<'_>) -> Handled {
    let room = request.room;
    if let Some(filter) = request.search.filter()? {
        let field = match (filter.text(), filter.author()) {
            (Some(_), _) => "q",
            (_, Some(_)) => "from",
            _ => "for",
        };
        let problem = format_args!(
            "an export has no filter. Search with /r/{room}?after=0&{field}=…, and follow next:."
        );
        return Err(Refusal::bad_field(field, problem));
    }
    let checks_file = exchange.request.method != Method::Head;
    let export = exchange
        .call_owner(&room, OpenExport { room, checks_file })
        .await?;
    let response =
        Response::ok(NDJSON, Vec::new()).with_header("X-Room-Generation", export.generation);
    let stream = match exchange.listing_scope().filter(|_| room == Name::EVENTS) {
        Some(scope) => Stream::Announcements(Announcements::new(*export, scope.clone())),
        None => Stream::Export(*export),
    };
    Ok(Output::streamed(response, stream))
}
