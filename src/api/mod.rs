//! The routes: a request in, a response out.
//!
//! [`table`] declares the routes and their parameters, [`route`] matches a path to one, and
//! [`answer`] runs its handler. Whatever needs a thread or a socket is behind [`Backend`].

mod access;
pub mod admission;
mod body;
mod buffers;
mod cluster;
mod cors;
mod dispatch;
pub mod documents;
mod events;
mod exchange;
mod keys;
mod listing;
mod listing_view;
mod messages;
pub mod metrics;
mod name_page;
mod notes;
mod params;
mod parts;
mod polls;
mod room_view;
mod rooms;
pub mod route;
mod service;
mod spent;
mod stats;
mod stream;
pub mod table;
mod text;
mod units;
mod values;
mod view;
mod view_options;
mod visitor;
mod watch;

use std::future::Future;
use std::time::Duration;

pub use buffers::Held;
pub use dispatch::{Answer, Mount, Output, Subreply, answer};
pub use exchange::Exchange;
pub use parts::{Parts, Template};
pub use service::{Service, Survey};
pub use stats::sample;
pub use stream::Stream;
pub use visitor::{Credential, Visitor, check_token, forwarded_address};

use crate::protocol::Now;
use crate::shard::{Call, Outcome};

/// The reply to a call that is under way. Dropping it abandons the reply, and ends a wait.
pub trait PendingReply<T>: Future<Output = Outcome<T>> + Unpin {
    /// Makes a long poll reply now, with whatever it finds.
    fn end_wait(&mut self);
}

/// The server, as one caller on one core sees it.
pub trait Backend {
    type Reply<T: Send + 'static>: PendingReply<T>;

    fn service(&self) -> &Service;
    fn core(&self) -> usize;
    /// Sends at once, so that several calls can be under way before any is awaited.
    fn call<C: Call>(&self, core: usize, call: C, now: Now) -> Self::Reply<C::Reply>;
    /// Like `call`, but the reply comes only once it has something new, or its wait is ended.
    fn wait<C: Call>(&self, core: usize, call: C, now: Now) -> Self::Reply<C::Reply>;
    /// Gives true after `duration` or at a stop, and false if the connection ends before that.
    fn hold(&self, duration: Duration) -> impl Future<Output = bool>;
    /// In a cluster, gives true once this host has every write that was answered before the call, and
    /// false if that cannot be confirmed in time.
    fn pass_barrier(&self) -> impl Future<Output = bool>;
    /// Waits until this core has time to check a signature.
    fn let_cheap_requests_pass(&self) -> impl Future<Output = ()>;
    fn survey(&self) -> impl Future<Output = Survey>;
}
