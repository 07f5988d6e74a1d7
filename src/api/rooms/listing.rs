//! `/rooms`: each core names its first rooms, and the owners of those that make the page summarize them.

use std::sync::Arc;

use ahash::AHashSet;

use super::shared_cache;
use crate::api::admission::Pass;
use crate::api::name_page::NamePage;
use crate::api::output::{Handled, render};
use crate::api::{Backend, Exchange};
use crate::config::Settings;
use crate::config::limits::{
    ENGAGEMENT_MESSAGES_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX, SEARCH_CHARS_MAX,
    TOPIC_CHARS_SHOWN,
};
use crate::protocol::reply::{
    Destination, Engagement, NoteTotals, RoomList, RoomRow, Untrusted, shorten,
};
use crate::protocol::request::ListRooms;
use crate::protocol::{Filter, Name, Now, Refusal, Scope, Timestamp};
use crate::shard::{
    self, Census, Details, ListRoomsWithin, Outline, RoomOrder, ScopeCursor, Summarize, Totals,
};
use crate::storage::catalog::Tally;

/// The whole server's totals, and one page of its listed rooms.
pub struct Listing {
    pub census: Census,
    pub tally: Tally,
    pub rooms: Vec<(Outline, Details)>,
    /// The name after which the next page starts, if one follows.
    continues_after: Option<Name>,
}

/// To four decimals. No messages give no figure, which is not a figure of zero.
fn per_message(count: usize, messages: usize) -> Option<f64> {
    (messages > 0).then(|| (count as f64 / messages as f64 * 1e4).round_ties_even() / 1e4)
}

impl Listing {
    pub async fn gather(
        backend: &impl Backend,
        order: RoomOrder,
        limit: usize,
        now: Now,
    ) -> Result<Self, Refusal> {
        let shared = &backend.service().shared;
        // Asking for one room more than the page holds shows whether another page follows.
        let ask = |core| {
            backend.call(
                core,
                shard::ListRooms {
                    order: order.clone(),
                    count: limit + 1,
                },
                now,
            )
        };
        let mut totals = Totals::default();
        let mut outlines = Vec::new();
        let mut stops = Vec::new();
        for reply in (0..shared.settings.cores).map(ask).collect::<Vec<_>>() {
            let list = reply.await?;
            totals.add(&list.totals);
            outlines.extend(list.rooms);
            stops.extend(list.stopped_after);
        }
        order.sort(&mut outlines);
        // A search is complete only as far as the core that stopped first has looked.
        let stopped_after = stops.into_iter().min();
        if let Some(last) = stopped_after {
            outlines.retain(|outline| outline.room <= last);
        }
        let mut listing = Self::of_page(backend, outlines, limit, now).await;
        listing.census = totals.census;
        listing.tally = totals.tally;
        listing.continues_after = listing.continues_after.or(stopped_after);
        Ok(listing)
    }

    /// As `gather`, for the rooms that `scope` may read. Only the listed rooms have totals.
    async fn gather_within(
        scope: &Arc<Scope>,
        backend: &impl Backend,
        order: RoomOrder,
        limit: usize,
        now: Now,
    ) -> Result<Self, Refusal> {
        let cores = 0..backend.service().shared.settings.cores;
        let mut walks: Vec<_> = cores.map(|core| (core, ScopeCursor::default())).collect();
        let mut census = Census::default();
        let mut outlines = Vec::new();
        while !walks.is_empty() {
            let ask = |(core, from)| {
                let scope = scope.clone();
                (
                    core,
                    backend.call(core, ListRoomsWithin { scope, from }, now),
                )
            };
            for (core, reply) in std::mem::take(&mut walks)
                .into_iter()
                .map(ask)
                .collect::<Vec<_>>()
            {
                let (found, next) = reply.await?;
                census.listed += found.len() as u64;
                census.listed_bytes += found.iter().map(|outline| outline.bytes).sum::<u64>();
                outlines.extend(
                    found
                        .into_iter()
                        .filter(|outline| order.admits(&outline.room)),
                );
                order.sort(&mut outlines);
                outlines.truncate(limit + 1);
                if let Some(next) = next {
                    walks.push((core, next));
                    backend.let_cheap_requests_pass().await;
                }
            }
        }
        let listing = Self::of_page(backend, outlines, limit, now).await;
        Ok(Self { census, ..listing })
    }

    /// Summarizes the first `limit` of `outlines`, and leaves the totals at zero.
    async fn of_page(
        backend: &impl Backend,
        mut outlines: Vec<Outline>,
        limit: usize,
        now: Now,
    ) -> Self {
        let mut continues_after = None;
        if outlines.len() > limit {
            outlines.truncate(limit);
            continues_after = outlines.last().map(|outline| outline.room);
        }
        let shared = &backend.service().shared;
        let summarize = |outline: &Outline| {
            backend.call(shared.owner(&outline.room), Summarize(outline.room), now)
        };
        let replies: Vec<_> = outlines.iter().map(summarize).collect();
        let mut rooms = Vec::with_capacity(outlines.len());
        for (outline, reply) in outlines.into_iter().zip(replies) {
            // One room's unreadable topic or messages must not take the whole listing away.
            rooms.push((outline, reply.await.unwrap_or_default()));
        }
        Self {
            census: Census::default(),
            tally: Tally::default(),
            rooms,
            continues_after,
        }
    }

    pub fn engagement(&self) -> Engagement {
        let windows = || self.rooms.iter().map(|(_, details)| &details.window);
        let messages = windows().map(|window| window.messages).sum();
        let authors: AHashSet<_> = windows().flat_map(|window| &window.authors).collect();
        Engagement {
            window_cap: ENGAGEMENT_MESSAGES_MAX,
            windowed_messages: messages,
            zero_response_share: per_message(
                windows().map(|window| window.unanswered).sum(),
                messages,
            ),
            nick_diversity: per_message(authors.len(), messages),
            windowed_note_to_message_ratio: per_message(self.tally.notes as usize, messages),
        }
    }

    pub fn notes(&self, settings: &Settings) -> NoteTotals {
        NoteTotals {
            total: self.tally.notes as u64,
            bytes: self.tally.note_bytes as u64,
            capacity: settings.max_notes_total,
            capacity_per_namespace: settings.max_notes_per_ns,
        }
    }

    fn rows(&self, now: Timestamp) -> Vec<RoomRow> {
        let mut rows = Vec::with_capacity(self.rooms.len());
        for (outline, details) in &self.rooms {
            let window = &details.window;
            let topic = details.topic.as_deref();
            rows.push(RoomRow {
                room: outline.room,
                last_seq: outline.head,
                bytes: outline.bytes,
                idle_seconds: now.seconds_since(outline.written_at),
                topic: topic.map(|topic| shorten(topic, TOPIC_CHARS_SHOWN)),
                window: window.messages,
                zero_response_share: per_message(window.unanswered, window.messages),
                nick_diversity: per_message(window.authors.len(), window.messages),
            });
        }
        rows
    }
}

pub async fn list(
    exchange: &mut Exchange<'_, impl Backend>,
    request: ListRooms<'_>,
    pass: Pass,
) -> Handled {
    let settings = exchange.settings();
    let page = NamePage {
        after: request.after.as_deref(),
        prefix: request.prefix.as_deref(),
        limit: request
            .limit
            .limit(PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX),
        form: request.format,
    };
    let part = name_part(&request)?;
    let order = match &part {
        Some(part) => RoomOrder::Matching(page.range(), part.clone()),
        None if page.is_ranged() => RoomOrder::Names(page.range()),
        None => RoomOrder::Recent,
    };
    let is_by_name = !matches!(order, RoomOrder::Recent);
    let scope = exchange.listing_scope();
    let Exchange { backend, now, .. } = *exchange;
    let listing = match scope {
        None => Listing::gather(backend, order, page.limit, now).await?,
        Some(scope) => Listing::gather_within(scope, backend, order, page.limit, now).await?,
    };
    // Notes are counted only for the whole server, so a scoped token gets no figure of them.
    let mut engagement = listing.engagement();
    if scope.is_some() {
        engagement.windowed_note_to_message_ratio = None;
    }

    let next = |last| {
        page.next(Destination::Rooms, last)
            .text("q", part.as_deref())
    };
    let list = RoomList {
        rooms: listing.rows(exchange.now.wall),
        total: listing.census.listed,
        capacity: settings.max_rooms,
        bytes: listing.census.listed_bytes,
        bytes_capacity: settings.max_total_room_bytes,
        engagement,
        notes: scope.is_none().then(|| listing.notes(settings)),
        untrusted: Untrusted::default(),
        next: is_by_name.then(|| listing.continues_after.map(next)),
    };
    let cache = shared_cache(exchange, &pass, request.wait);
    Ok(render(&pass.reply(list), page.form, exchange.style, 0)
        .with_cache(cache)
        .into())
}

/// Takes `q`, which is compared as in a search. An empty one is absent.
fn name_part(request: &ListRooms<'_>) -> Result<Option<String>, Refusal> {
    let part = request
        .q
        .as_ref()
        .map(|text| text.unmended("q"))
        .transpose()?;
    let part = part.unwrap_or_default().trim();
    if part.chars().count() > SEARCH_CHARS_MAX {
        let problem = format_args!("search for {SEARCH_CHARS_MAX} characters at most.");
        return Err(Refusal::bad_field("q", problem));
    }
    Ok((!part.is_empty()).then(|| Filter::fold(part)))
}
