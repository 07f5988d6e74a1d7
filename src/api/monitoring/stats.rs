//! `/stats`: the operator's figures. They hold no name of any room, namespace or nick.

use serde_json::{Map, Value, json};

use crate::api::rooms::Listing;
use crate::api::{Backend, Exchange, Handled};
use crate::config::limits::{MESSAGE_CHARS_MAX, NOTE_CHARS_MAX, PAGE_MESSAGES_DEFAULT};
use crate::http::Response;
use crate::protocol::{Now, Refusal};
use crate::shard::RoomOrder;

/// The five groups of figures that the history keeps.
pub async fn sample(backend: &impl Backend, now: Now) -> Result<Map<String, Value>, Refusal> {
    let settings = &backend.service().shared.settings;
    let listing = Listing::gather(backend, RoomOrder::Recent, PAGE_MESSAGES_DEFAULT, now).await?;
    let census = listing.census;
    let rooms = json!({
        "total": census.listed + census.unlisted,
        "listed": census.listed,
        "unlisted": census.unlisted,
        "open": census.open,
        "mailbox": census.mailbox,
        "ownable": census.ownable,
        "ephemeral": census.ephemeral,
        "capacity": settings.max_rooms,
    });
    let bytes = json!({
        "rooms": census.listed_bytes + census.unlisted_bytes,
        "notes": listing.tally.note_bytes,
        "rooms_capacity": settings.max_total_room_bytes,
    });
    let groups = [
        ("rooms", rooms),
        ("bytes", bytes),
        ("notes", json!(listing.notes(settings))),
        ("counters", json!(listing.tally.counters)),
        ("engagement", json!(listing.engagement())),
    ];
    Ok(groups
        .into_iter()
        .map(|(name, figures)| (name.to_owned(), figures))
        .collect())
}

pub(in crate::api) async fn serve(exchange: &Exchange<'_, impl Backend>) -> Handled {
    let service = exchange.backend.service();
    let settings = exchange.settings();
    let mut stats = sample(exchange.backend, exchange.now).await?;
    let survey = exchange.backend.survey().await;
    let requests = json!({
        "read": service.total(|core| &core.reads),
        "write": service.total(|core| &core.writes),
        "create": service.total(|core| &core.creations),
        "rate_limited": service.total(|core| &core.rate_limited),
        "duplicate": service.total(|core| &core.duplicates),
        "uptime_seconds": exchange.now.steady.saturating_sub(service.started).as_secs(),
        "scope": "per_worker",
        "workers": 1,
    });
    let limits = json!({
        "message_chars": MESSAGE_CHARS_MAX,
        "note_chars": NOTE_CHARS_MAX,
        "room_bytes": settings.room_ring_bytes,
        "read_per_min": settings.rate_read,
        "write_per_min": settings.rate_write,
        "new_rooms_per_day": settings.rate_rooms_per_day,
        "room_bytes_total": settings.max_total_room_bytes,
    });
    let identity = json!({
        "client_ip_header": settings.client_ip_header,
        "distinct_identities": survey.clients,
        "proxied_requests_ignored": service.total(|core| &core.proxied_ignored),
    });
    let groups = [
        ("history", json!(*survey.history)),
        ("requests", requests),
        ("capacity_limits", limits),
        ("client_identity", identity),
    ];
    stats.extend(groups.map(|(name, figures)| (name.to_owned(), figures)));
    Ok(Response::json(&stats).into())
}
