//! `/rooms`: each core names its first rooms, and the owners of those that make the page summarize them.

use std::cmp::Reverse;
use std::io::Write;

use ahash::AHashSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::dispatch::Handled;
use super::name_page::NamePage;
use super::params::Params;
use super::spent::Bucket;
use super::table::operations::LIST_ROOMS;
use super::table::parameters::{LIMIT, NAME_PART};
use super::view_options::search_parameter;
use super::{Backend, Exchange};
use crate::config::Settings;
use crate::config::limits::{ENGAGEMENT_MESSAGES_MAX, SEARCH_CHARS_MAX};
use crate::http::{JSON, Response};
use crate::protocol::{Name, Now, Refusal};
use crate::shard::{Census, Details, Format, ListRooms, Outline, RoomOrder, Summarize, Totals};
use crate::storage::catalog::Tally;

/// The whole server's totals, and one page of its listed rooms.
pub(super) struct Listing {
    pub census: Census,
    pub tally: Tally,
    pub rooms: Vec<(Outline, Details)>,
    /// The name after which the next page starts, if one follows.
    continues_after: Option<Name>,
}

#[derive(Serialize)]
pub(super) struct Engagement {
    window_cap: usize,
    pub windowed_messages: usize,
    pub zero_response_share: Option<f64>,
    pub nick_diversity: Option<f64>,
    pub windowed_note_to_message_ratio: Option<f64>,
}

/// To four decimals. No messages give no figure, which is not a figure of zero.
pub(super) fn per_message(count: usize, messages: usize) -> Option<f64> {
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
                ListRooms {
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
        match order {
            RoomOrder::Recent => outlines.sort_by_key(|outline| Reverse(outline.written_at)),
            RoomOrder::Names(_) | RoomOrder::Matching(..) => {
                outlines.sort_by_key(|outline| outline.room)
            }
        }
        // A search is complete only as far as the core that stopped first has looked.
        let mut continues_after = stops.into_iter().min();
        if let Some(last) = continues_after {
            outlines.retain(|outline| outline.room <= last);
        }
        if outlines.len() > limit {
            outlines.truncate(limit);
            continues_after = outlines.last().map(|outline| outline.room);
        }

        let summarize = |outline: &Outline| {
            backend.call(shared.owner(&outline.room), Summarize(outline.room), now)
        };
        let replies: Vec<_> = outlines.iter().map(summarize).collect();
        let mut rooms = Vec::with_capacity(outlines.len());
        for (outline, reply) in outlines.into_iter().zip(replies) {
            // One room's unreadable topic or messages must not take the whole listing away.
            rooms.push((outline, reply.await.unwrap_or_default()));
        }
        Ok(Self {
            census: totals.census,
            tally: totals.tally,
            rooms,
            continues_after,
        })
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

    pub fn notes(&self, settings: &Settings) -> Value {
        json!({
            "total": self.tally.notes,
            "bytes": self.tally.note_bytes,
            "capacity": settings.max_notes_total,
            "capacity_per_namespace": settings.max_notes_per_ns,
        })
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn list_rooms(&self) -> Handled {
        let spent = self.spend(Bucket::Read).await?;
        let settings = self.settings();
        let params = self.params(&LIST_ROOMS);
        let page = NamePage::new(&params, &LIMIT);
        let part = parse_name_part(&params)?;
        let order = match &part {
            Some(part) => RoomOrder::Matching(page.range(), part.clone()),
            None if page.is_ranged() => RoomOrder::Names(page.range()),
            None => RoomOrder::Recent,
        };
        let is_by_name = !matches!(order, RoomOrder::Recent);
        let listing = Listing::gather(self.backend, order, page.limit, self.now()).await?;

        let mut next = None;
        if is_by_name && let Some(last) = listing.continues_after {
            let search = part.as_deref().map(search_parameter).unwrap_or_default();
            next = Some(page.next_url("/rooms", last) + &search);
        }
        let mut out = Vec::new();
        let response = if page.format == Format::Json {
            listing.open_json(settings, self.now().wall, &mut out);
            if is_by_name {
                let _ = write!(out, r#","next":{}"#, json!(next));
            }
            spent.write_json_field(&mut out);
            out.extend_from_slice(b"}\n");
            Response::ok(JSON, out)
        } else {
            let order = if is_by_name {
                "by name"
            } else {
                "newest first"
            };
            listing.write_text(settings, self.now().wall, order, &mut out);
            if let Some(next) = next {
                let _ = writeln!(out, "# next: {next}");
            }
            spent.write_footer(&mut out);
            Response::text(out)
        };
        let cache = self.shared_cache(&spent, params.wait(settings).is_some());
        Ok(response.with_cache(cache).into())
    }
}

/// Takes `q`, which is a part of a name in any case. An empty one is absent.
fn parse_name_part(params: &Params<'_>) -> Result<Option<String>, Refusal> {
    let part = params.search(&NAME_PART)?.trim();
    if part.chars().count() > SEARCH_CHARS_MAX {
        let problem = format_args!("search for {SEARCH_CHARS_MAX} characters at most.");
        return Err(Refusal::bad_field(NAME_PART.name, problem));
    }
    Ok((!part.is_empty()).then(|| part.to_ascii_lowercase()))
}
