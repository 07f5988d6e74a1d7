//! The routes: a request in, a response out.
//!
//! [`table`] declares the routes and their parameters, [`route`] matches a path to one, and
//! [`answer`] runs its handler. Whatever needs a thread or a socket is behind [`Backend`].

mod body;
mod buffers;
mod cors;
mod dispatch;
pub mod documents;
mod exchange;
mod keys;
mod listing;
mod messages;
pub mod metrics;
mod name_page;
mod notes;
mod params;
mod parts;
mod rooms;
pub mod route;
mod service;
mod spent;
mod stats;
mod stream;
pub mod table;
mod view;
mod visitor;
mod watch;

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

pub use buffers::Held;
pub use dispatch::{Answer, Mount, Output, Subreply, answer};
pub use exchange::Exchange;
pub use parts::{Parts, Template};
pub use service::{Service, Survey};
pub use stats::sample;
pub use stream::Stream;
pub use visitor::{Visitor, forwarded_address};

use crate::coordinator::{Client, ClientId};
use crate::protocol::Now;
use crate::shard::{self, Outcome};

/// The server, as one caller on one core sees it.
pub trait Backend {
    /// A call under way. Dropping it abandons the reply, and ends a `Wait`.
    type Call: Future<Output = Outcome> + Unpin;

    fn service(&self) -> &Service;
    fn core(&self) -> usize;
    /// Sends at once, so that several calls can be under way before any is awaited.
    fn call(&self, core: usize, request: shard::Request, now: Now) -> Self::Call;
    fn client(&self, id: ClientId) -> impl Future<Output = Arc<Client>>;
    /// Gives true after `duration` or at a stop, and false if the connection ends before that.
    fn hold(&self, duration: Duration) -> impl Future<Output = bool>;
    fn survey(&self) -> impl Future<Output = Survey>;
}
