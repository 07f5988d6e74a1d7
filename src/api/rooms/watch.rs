//! `/watch`: many rooms in one request, for one read and one waiter slot.

use std::time::Duration;

use super::events;
use super::options::ViewOptions;
use super::view::RoomView;
use crate::api::admission::Pass;
use crate::api::output::{Handled, render};
use crate::api::waits::wait_for_any;
use crate::api::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX};
use crate::protocol::reply::{Destination, Hint, WaitOutcome, WatchPage};
use crate::protocol::request::{Form, Watch, Watched, WatchedRooms};
use crate::protocol::{Refusal, Seq};
use crate::shard::{Call, Cursor, Read, Search};

pub async fn watch(
    exchange: &mut Exchange<'_, impl Backend>,
    request: Watch<'_>,
    pass: Pass,
) -> Handled {
    let options = ViewOptions::new(
        request.format,
        request.search.filter()?,
        request.signers.as_deref(),
    )?;
    if request.format == Form::Sse {
        return Box::pin(events::open(exchange, request, options.filter)).await;
    }
    let rooms = &request.r.0;
    // Each room gets an equal share of the reply's bytes.
    let to_read = |watched: &Watched| Read {
        room: watched.room,
        // The room's owner lowers a cursor that is above the head.
        cursor: Cursor::After(watched.after.unwrap_or(Seq::MAX)),
        limit: request
            .limit
            .limit(PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX),
        bytes_max: PAGE_BYTES_MAX / rooms.len(),
        format: options.page_format(),
    };
    let reads = rooms.iter().map(to_read).collect();
    let hold = request.wait.within(exchange.settings().max_wait);
    let (views, waited) = match &options.filter {
        None => read_or_wait(exchange, &pass, reads, hold, |read| read).await?,
        Some(filter) => {
            let search = |read| Search::new(read, filter.clone()).one_of(rooms.len());
            Box::pin(read_or_wait(exchange, &pass, reads, hold, search)).await?
        }
    };

    let mut pages = Vec::with_capacity(views.len());
    let mut cursors = Vec::with_capacity(views.len());
    for (view, watched) in views.iter().zip(rooms) {
        let mut page = view.reply(&options);
        view.add_paging_footers(
            watched.after.map_or(Cursor::None, Cursor::After),
            &mut page.footers,
        );
        cursors.push(Watched {
            room: page.room,
            after: Some(page.last_seq),
        });
        pages.push(page);
    }
    let next =
        options.carry_on(Hint::from(Destination::Watch).names("r", Some(WatchedRooms(cursors))));
    let mut reply = pass.reply(WatchPage { rooms: pages, next });
    reply.wait_held = waited;
    let bytes = views.iter().map(|view| view.page.records.len()).sum();
    Ok(render(&reply, options.form, exchange.style, bytes).into())
}

/// Reads every room, and if all are quiet waits for one and reads them again. `to_call` makes a
/// read into the call that answers it, which is a search if there is a filter.
async fn read_or_wait<C: Call<Reply: Into<RoomView>>>(
    exchange: &mut Exchange<'_, impl Backend>,
    pass: &Pass,
    mut reads: Vec<Read>,
    hold: Option<Duration>,
    to_call: impl Fn(Read) -> C,
) -> Result<(Vec<RoomView>, Option<WaitOutcome>), Refusal> {
    let first_views = read_fairly(exchange, &reads, &to_call).await?;
    let Some(duration) = hold.filter(|_| first_views.iter().all(RoomView::is_quiet)) else {
        return Ok((first_views, None));
    };
    for (read, view) in reads.iter_mut().zip(&first_views) {
        read.cursor = Cursor::After(view.last_seq());
    }
    // The waits only say when to read again, so they ask for as little as they can.
    let alarms = reads
        .iter()
        .map(|read| (read.room, to_call(Read { limit: 1, ..*read })));
    let waited = wait_for_any(exchange, pass, alarms, duration).await?;

    let mut views = read_fairly(exchange, &reads, &to_call).await?;
    for (view, first_view) in views.iter_mut().zip(&first_views) {
        view.extend_back(first_view);
    }
    let is_quiet = views.iter().all(RoomView::is_quiet);
    Ok((views, is_quiet.then_some(waited)))
}

/// Each room gets an equal share of the reply. The rooms that filled their share are then read
/// again, and divide what the others left. A search is too costly to run twice.
async fn read_fairly<C: Call<Reply: Into<RoomView>>>(
    exchange: &Exchange<'_, impl Backend>,
    reads: &[Read],
    to_call: &impl Fn(Read) -> C,
) -> Result<Vec<RoomView>, Refusal> {
    let mut views = read_all(exchange, reads.iter().copied(), to_call).await?;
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
    let longer_views = read_all(exchange, longer_reads, to_call).await?;
    for (index, view) in cut_indexes.into_iter().zip(longer_views) {
        views[index] = view;
    }
    Ok(views)
}

/// Sends every read before it awaits any.
pub(super) async fn read_all<C: Call<Reply: Into<RoomView>>>(
    exchange: &Exchange<'_, impl Backend>,
    reads: impl Iterator<Item = Read>,
    to_call: &impl Fn(Read) -> C,
) -> Result<Vec<RoomView>, Refusal> {
    let replies: Vec<_> = reads
        .map(|read| exchange.call_owner(&read.room, to_call(read)))
        .collect();
    let mut views = Vec::with_capacity(replies.len());
    for reply in replies {
        views.push(reply.await?.into());
    }
    Ok(views)
}
