//! Pays for the memory that a reply holds while its client takes it.
//!
//! The client decides how long that is, so the memory counts against that client's share as well
//! as against the budget.

use super::{Backend, Exchange, Output, Parts, Stream};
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

impl<B: Backend> Exchange<'_, B> {
    /// Pays for a reply that is about to be sent. A large body is moved to where other replies can
    /// share it.
    pub(super) fn hold_for_sending(&self, output: &mut Output) -> Result<Held, Refusal> {
        let is_large = output.response.body.len() > SMALL_REPLY_BYTES_MAX;
        if !is_large || output.has_stored || output.stream.is_some() {
            return self.hold(output);
        }
        self.check_ban_on_buffers()?;
        let body = std::mem::take(&mut output.response.body);
        let budget = &self.shared().budget;
        let body = self
            .counters()
            .bodies
            .hold(body, budget, &self.visitor.client)?;
        output.stream = Some(Box::new(Stream::Parts(Parts::from(body))));
        Ok(Held::default())
    }

    /// Pays for a reply where it is. The reply to a stored write is never refused.
    pub(super) fn hold(&self, output: &Output) -> Result<Held, Refusal> {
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
        let budget = &self.shared().budget;
        let client = &self.visitor.client;
        if output.has_stored {
            let share = Share::overdraw(client, bytes);
            return Ok(Held::new(budget.overdraw(body_bytes), share));
        }
        self.check_ban_on_buffers()?;
        let reservation = budget.reserve(body_bytes)?;
        Ok(Held::new(reservation, budget.share_reply(client, bytes)?))
    }

    fn check_ban_on_buffers(&self) -> Result<(), Refusal> {
        self.check_ban(None)
            .map_err(|_| Refusal::banned_from_buffers())
    }
}
