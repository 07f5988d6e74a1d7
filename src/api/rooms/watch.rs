//! `/watch`: many rooms and namespaces in one request, for one read and one waiter slot.

use super::events;
use super::keep::Kept;
use super::options::ViewOptions;
use super::view::RoomView;
use crate::api::admission::Pass;
use crate::api::output::{Handled, render};
use crate::api::waits::wait_for_any;
use crate::api::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX};
use crate::protocol::reply::{
    Destination, Hint, NamespacePosition, NoteState, Rendered, WaitOutcome, WatchPage,
};
use crate::protocol::request::{Form, Watch, WatchItem, WatchList, WatchedNamespace, WatchedRoom};
use crate::protocol::{Name, NoteId, Refusal, Seq};
use crate::shard::{Call, Cursor, NoteChanges, Read, Search, WatchNotes};

/// What a watch has found, in the order of its lists.
struct Findings {
    views: Vec<RoomView>,
    changes: Vec<NoteChanges>,
    keep_refusal: Option<Refusal>,
    waited: Option<WaitOutcome>,
}

impl Findings {
    fn is_quiet(&self) -> bool {
        self.views.iter().all(RoomView::is_quiet) && !self.changes.iter().any(|it| it.has_news)
    }
}

pub async fn watch(
    exchange: &mut Exchange<'_, impl Backend>,
    mut request: Watch<'_>,
    pass: Pass,
) -> Handled {
    if request.names_nothing() && request.keep.0.is_none() {
        return Err(Refusal::bad_field("r", WatchedRoom::rule()));
    }
    let mut options = ViewOptions::new(
        request.format,
        request.search.filter()?,
        request.signers.as_deref(),
    )?;
    let kept = match request.keep.0 {
        Some(id) => Some(Box::new(
            Box::pin(Kept::resume(exchange, id, &mut request)).await?,
        )),
        None => None,
    };
    if request
        .r
        .0
        .iter()
        .any(|watched| watched.room == Name::EVENTS)
    {
        options.keep_to_scope(exchange);
    }
    if request.format == Form::Sse {
        return Box::pin(events::open(exchange, request, options.filter)).await;
    }
    let mut findings = match &options.filter {
        None => read_or_wait(exchange, &pass, &request, &options, kept, |read| read).await?,
        Some(filter) => {
            let search = |read| Search::new(read, filter.clone()).one_of(request.r.0.len());
            Box::pin(read_or_wait(
                exchange, &pass, &request, &options, kept, search,
            ))
            .await?
        }
    };

    let waited = findings.waited.take();
    let mut reply = pass.reply(page(exchange, &request, &options, &findings));
    reply.wait_held = waited;
    let bytes = findings
        .views
        .iter()
        .map(|view| view.page.records.len())
        .sum();
    Ok(render(&reply, options.form, exchange.style, bytes).into())
}

fn page<'a>(
    exchange: &Exchange<'_, impl Backend>,
    request: &Watch<'_>,
    options: &ViewOptions,
    findings: &'a Findings,
) -> WatchPage<Rendered<'a>, NoteState<'a>> {
    let mut pages = Vec::with_capacity(findings.views.len());
    let mut rooms = WatchList(Vec::new());
    for (view, watched) in findings.views.iter().zip(&request.r.0) {
        let mut page = view.reply(options);
        view.add_paging_footers(
            watched.after.map_or(Cursor::None, Cursor::After),
            &mut page.footers,
        );
        rooms.0.push(WatchedRoom {
            room: page.room,
            after: Some(page.last_seq),
        });
        pages.push(page);
    }

    let mut namespaces = WatchList(Vec::new());
    let mut notes = Vec::new();
    let mut resets = Vec::new();
    let mut positions = Vec::new();
    for changes in &findings.changes {
        let ns = changes.ns;
        namespaces.0.push(WatchedNamespace {
            ns,
            after: Some(changes.cursor),
        });
        for (key, note) in &changes.notes {
            notes.push(NoteState::new(
                NoteId { ns, key: *key },
                note.as_ref(),
                exchange.now.wall,
            ));
        }
        resets.extend(changes.is_reset.then_some(ns));
        positions.push(NamespacePosition {
            ns,
            cursor: changes.cursor,
            more: changes.cursor < changes.head,
        });
    }

    let next = Hint::from(Destination::Watch)
        .names("r", rooms.if_any())
        .names("kv", namespaces.if_any())
        .names("keep", request.keep.0);
    let has_namespaces = !findings.changes.is_empty();
    WatchPage {
        rooms: pages,
        notes: has_namespaces.then_some(notes),
        resets: has_namespaces.then_some(resets),
        namespaces: positions,
        next: options.carry_on(next),
        keep_refused: findings
            .keep_refusal
            .as_ref()
            .map(|it| it.problem(exchange.style)),
    }
}

/// The rooms get equal shares of a page's bytes, and so do the namespaces.
fn plan_reads(request: &Watch<'_>, options: &ViewOptions) -> (Vec<Read>, Vec<WatchNotes>) {
    let limit = request
        .limit
        .limit(PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX);
    let to_read = |watched: &WatchedRoom| Read {
        room: watched.room,
        // The room's owner lowers a cursor that is above the head.
        cursor: Cursor::After(watched.after.unwrap_or(Seq::MAX)),
        limit,
        bytes_max: PAGE_BYTES_MAX / request.r.0.len(),
        format: options.page_format(),
    };
    let to_watch = |watched: &WatchedNamespace| WatchNotes {
        ns: watched.ns,
        after: watched.after,
        limit,
        bytes_max: PAGE_BYTES_MAX / request.kv.0.len(),
        wakes_on_renewal: false,
    };
    let reads = request.r.0.iter().map(to_read).collect();
    (reads, request.kv.0.iter().map(to_watch).collect())
}

/// Reads everything, and if all is quiet waits for news and reads it again. `to_call` makes a
/// read into the call that answers it, which is a search if there is a filter.
async fn read_or_wait<C: Call<Reply: Into<RoomView>>>(
    exchange: &mut Exchange<'_, impl Backend>,
    pass: &Pass,
    request: &Watch<'_>,
    options: &ViewOptions,
    kept: Option<Box<Kept>>,
    to_call: impl Fn(Read) -> C,
) -> Result<Findings, Refusal> {
    let (mut reads, mut watches) = plan_reads(request, options);
    let mut findings = Findings {
        views: read_fairly(exchange, &reads, &to_call).await?,
        changes: read_changes(exchange, watches.iter().copied()).await?,
        keep_refusal: None,
        waited: None,
    };
    if let Some(kept) = kept {
        let saving = kept.save(exchange, request, &findings.views, &findings.changes);
        findings.keep_refusal = Box::pin(saving).await.err();
    }
    let hold = request.wait.within(exchange.settings().max_wait);
    let Some(duration) = hold.filter(|_| findings.is_quiet()) else {
        return Ok(findings);
    };

    for (read, view) in reads.iter_mut().zip(&findings.views) {
        read.cursor = Cursor::After(view.last_seq());
    }
    // Renewals that were found are read again after the wait, so their values need not stay.
    for (watch, changes) in watches
        .iter_mut()
        .zip(std::mem::take(&mut findings.changes))
    {
        watch.after.get_or_insert(changes.cursor);
    }
    // The waits only say when to read again, so they ask for as little as they can.
    let room_alarms = reads
        .iter()
        .map(|read| (read.room, to_call(Read { limit: 1, ..*read })));
    let note_alarms = watches
        .iter()
        .map(|watch| WatchNotes { limit: 0, ..*watch });
    let waited = wait_for_any(exchange, pass, room_alarms, note_alarms, duration).await?;

    let mut views = read_fairly(exchange, &reads, &to_call).await?;
    for (view, first_view) in views.iter_mut().zip(&findings.views) {
        view.extend_back(first_view);
    }
    findings.views = views;
    findings.changes = read_changes(exchange, watches.into_iter()).await?;
    findings.waited = findings.is_quiet().then_some(waited);
    Ok(findings)
}

/// Sends every call before it awaits any.
pub(super) async fn read_changes(
    exchange: &Exchange<'_, impl Backend>,
    watches: impl Iterator<Item = WatchNotes>,
) -> Result<Vec<NoteChanges>, Refusal> {
    let replies: Vec<_> = watches
        .map(|watch| exchange.call_owner(&watch.ns.home(), watch))
        .collect();
    let mut changes = Vec::with_capacity(replies.len());
    for reply in replies {
        changes.push(reply.await?);
    }
    Ok(changes)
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
