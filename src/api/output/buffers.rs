//! Pays for the memory that a reply holds while its client takes it.
//!
//! The client decides how long that is, so the memory counts against that client's share as well
//! as against the budget.

use super::{Output, Parts, Stream};
use crate::api::{Backend, Exchange};
use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::coordinator::{Reservation, Share};
use crate::protocol::Refusal;

/// Memory that has been paid for. It is given back when this is dropped.
#[derive(Default)]
pub struct Held {
    /// This is boxed, since few replies have one and every connection has space for a `Held`.
    _payment: Option<Box<(Reservation, Share)>>,
}

impl Held {
    fn new(reservation: Reservation, share: Share) -> Self {
        Self {
            _payment: Some(Box::new((reservation, share))),
        }
    }
}

/// Pays for a reply that is about to be sent. A large body is moved to where other replies can
/// share it.
pub(super) fn hold_for_sending(
    exchange: &Exchange<'_, impl Backend>,
    output: &mut Output,
) -> Result<Held, Refusal> {
    let is_large = output.response.body.len() > SMALL_REPLY_BYTES_MAX;
    if !is_large || output.has_stored || output.stream.is_some() {
        return hold(exchange, output);
    }
    check_ban(exchange)?;
    let body = std::mem::take(&mut output.response.body);
    let budget = &exchange.shared().budget;
    let body = exchange
        .counters()
        .bodies
        .hold(body, budget, &exchange.visitor.client)?;
    output.stream = Some(Box::new(Stream::Parts(Parts::from(body))));
    Ok(Held::default())
}

/// Pays for a reply where it is. The reply to a stored write is never refused.
pub(in crate::api) fn hold(
    exchange: &Exchange<'_, impl Backend>,
    output: &Output,
) -> Result<Held, Refusal> {
    let mut body_bytes = output.response.body.len();
    if body_bytes <= SMALL_REPLY_BYTES_MAX {
        body_bytes = 0;
    }
    // A stream has reserved its own buffers, but has not counted them against a client.
    let stream_bytes = output.stream.as_deref().map_or(0, Stream::reserved_bytes);
    let bytes = body_bytes + stream_bytes;
    if bytes == 0 {
        return Ok(Held::default());
    }
    let budget = &exchange.shared().budget;
    let client = &exchange.visitor.client;
    if output.has_stored {
        let share = Share::overdraw(client, bytes);
        return Ok(Held::new(budget.overdraw(body_bytes), share));
    }
    check_ban(exchange)?;
    let reservation = budget.reserve(body_bytes)?;
    Ok(Held::new(reservation, budget.share_reply(client, bytes)?))
}

fn check_ban(exchange: &Exchange<'_, impl Backend>) -> Result<(), Refusal> {
    if exchange.is_banned(None) {
        return Err(Refusal::banned_from_buffers());
    }
    Ok(())
}
