//! The routes: a request in, a response out. Whatever needs a thread or a socket is behind `Backend`.

mod body;
mod cors;
pub mod documents;
mod exchange;

mod keys;
mod listing;

pub mod metrics;
mod notes;
mod params;
mod rooms;
pub mod route;
mod service;
mod stats;
mod stream;
mod view;
mod watch;

use std::future::Future;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

pub use crate::protocol::mend_json;
pub use exchange::Exchange;
pub use service::{Service, Survey};
pub use stats::sample;
pub use stream::Stream;

use self::route::{Endpoint, Route};
use crate::coordinator::{Client, ClientId, Reservation};
use crate::http::{Request, Response};
use crate::protocol::{Now, Refusal};
use crate::shard::{self, Outcome};

/// The server, as one caller on one core sees it.
pub trait Backend {
    /// Dropping it abandons the reply, and ends a `Wait`.
    type Call: Future<Output = Outcome> + Unpin;

    fn service(&self) -> &Service;
    fn core(&self) -> usize;
    /// Sends at once, so that several calls can be under way before any is awaited.
    fn call(&self, core: usize, request: shard::Request, now: Now) -> Self::Call;
    fn client(&self, id: ClientId) -> impl Future<Output = Arc<Client>>;
    /// Gives true after `duration` or at a stop, and false if the connection is ending before that.
    fn hold(&self, duration: Duration) -> impl Future<Output = bool>;
    fn survey(&self) -> impl Future<Output = Survey>;
}

/// Routes that a module above this one serves. The server names each module when it calls [`answer`].
pub trait Mount {
    fn serve(
        exchange: &Exchange<'_, impl Backend>,
        endpoint: Endpoint,
    ) -> impl Future<Output = Response>;
}

pub struct Answer {
    pub response: Response,
    /// The rest of the body, after `response.body`.
    pub stream: Option<Box<Stream>>,
    /// To be kept until the body is sent.
    pub reservation: Reservation,
    pub endpoint: Endpoint,
    pub client: IpAddr,
}

/// Not an `async fn`, which would keep its arguments beside what is made of them for as long as a poll is held.
pub fn answer<'a, Mcp: Mount, Page: Mount>(
    backend: &'a impl Backend,
    request: &'a Request<'a>,
    peer: IpAddr,
    now: Now,
) -> impl Future<Output = Answer> {
    let exchange = Exchange::new(backend, request, peer, now);
    let route = Route::of(request, &backend.service().shared.settings);
    async move {
        let mut response = exchange
            .dispatch::<Mcp, Page>(&route, request)
            .await
            .unwrap_or_else(|refusal| exchange.refuse(refusal));
        let mut stream = exchange.take_stream();
        let mut reservation = Reservation::default();
        match exchange.reserve_reply(response.body.len()) {
            Ok(granted) => reservation = granted,
            Err(refusal) => (response, stream) = (refusal.into(), None),
        }
        let response = cors::decorate(response, request, exchange.settings());
        Answer {
            response,
            stream,
            reservation,
            endpoint: route.endpoint(),
            client: exchange.address,
        }
    }
}

impl Answer {
    /// For a request that never got as far as a route.
    pub fn unrouted(
        refusal: Refusal,
        fragment: &Request<'_>,
        service: &Service,
        peer: IpAddr,
    ) -> Self {
        let response = cors::decorate_unread(refusal.into(), fragment, &service.shared.settings);
        Self {
            response,
            stream: None,
            reservation: Reservation::default(),
            endpoint: Endpoint::Unknown,
            client: peer,
        }
    }
}
