//! The HTTP API: a request in, a response out.
//!
//! [`routes`] decodes a request into its operation's type, [`admission`] decides whether it may run,
//! a handler in [`rooms`] or [`notes`] runs it, and [`output`] makes the response. [`dispatch`] joins
//! those steps. Whatever needs a thread or a socket is behind [`Backend`].

pub mod admission;
mod dispatch;
pub mod documents;
mod exchange;
pub mod monitoring;
mod name_page;
mod notes;
mod output;
mod rooms;
pub mod routes;
mod service;
mod waits;
mod whoami;

use std::future::Future;
use std::time::Duration;

pub use admission::{Credential, Visitor};
pub use dispatch::{Mount, ToolOutput, answer, run_for_tool};
pub use exchange::Exchange;
pub use output::{Answer, Handled, Held, Output, Parts, Stream, Template};
pub use service::{Service, Survey};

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
    /// Waits until this core has time for costly work, such as the check of a signature.
    fn let_cheap_requests_pass(&self) -> impl Future<Output = ()>;
    fn survey(&self) -> impl Future<Output = Survey>;
}
