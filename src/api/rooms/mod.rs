//! The handlers of the operations on rooms.

mod events;
mod keep;
mod listing;
mod note_events;
mod options;
mod post;
mod read;
mod view;
mod watch;

pub use events::EventStream;
pub(super) use events::refusal_as_event;
pub(super) use listing::{Listing, list};
pub(super) use post::say;
pub(super) use read::{export, read};
pub(super) use watch::watch;

use super::admission::Pass;
use super::{Backend, Exchange};
use crate::http::Cache;
use crate::protocol::request::Wait;

/// A proxy may keep a read for a moment if any client would be given the same. That rules out a
/// long poll, a reply that shows its client's budget, and a stale one.
fn shared_cache(exchange: &Exchange<'_, impl Backend>, pass: &Pass, wait: Wait) -> Cache {
    if wait.0.is_some() || pass.budget.is_some() || pass.is_stale {
        return Cache::NoStore;
    }
    Cache::Edge(exchange.settings().edge_cache_seconds)
}
