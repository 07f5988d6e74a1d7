//! From a request to its answer: which handler runs, and what is done with what it made.

use std::future::Future;
use std::sync::atomic::Ordering::Relaxed;

use super::route::Route;
use super::table::Endpoint;
use super::{Backend, Exchange, Held, Parts, Service, Stream, Visitor, cors};
use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::http::{Method, Request, Response};
use crate::protocol::refusal::Kind;
use crate::protocol::{Now, Refusal};

/// Routes that a module above this one serves. The server names those modules in [`answer`].
pub trait Mount {
    fn serve(
        exchange: &Exchange<'_, impl Backend>,
        endpoint: Endpoint,
    ) -> impl Future<Output = Output>;
}

/// What a handler made.
pub struct Output {
    pub response: Response,
    /// The rest of the body, after `response.body`.
    pub stream: Option<Box<Stream>>,
    /// Whether a write was stored. If so, the reply must not become a 503, which says that none was.
    pub has_stored: bool,
}

impl Output {
    /// The reply to a write that was stored.
    pub fn stored(response: Response) -> Self {
        Self {
            has_stored: true,
            ..response.into()
        }
    }

    /// A reply whose body is a fixed document, which needs nothing from the buffer budget.
    pub fn fixed(mut response: Response, body: Parts) -> Self {
        if body.size() > SMALL_REPLY_BYTES_MAX {
            return Self::streamed(response, Stream::Parts(body));
        }
        response.body = body.into_bytes();
        response.into()
    }

    /// A reply whose body goes on in `stream`.
    pub fn streamed(response: Response, stream: Stream) -> Self {
        Self {
            stream: Some(Box::new(stream)),
            ..response.into()
        }
    }
}

impl From<Response> for Output {
    fn from(response: Response) -> Self {
        Self {
            response,
            stream: None,
            has_stored: false,
        }
    }
}

pub(super) type Handled = Result<Output, Refusal>;

/// A reply that is ready to send, and what the server records of its request.
pub struct Answer {
    pub response: Response,
    /// The rest of the body, after `response.body`.
    pub stream: Option<Box<Stream>>,
    /// The body's share of the buffer budget, to be kept until the body is sent.
    pub held: Held,
    pub endpoint: Endpoint,
}

impl Answer {
    /// The answer to a request that was refused before it got as far as a route.
    pub fn unrouted(refusal: Refusal, fragment: &Request<'_>, service: &Service) -> Self {
        let response = cors::decorate_unread(refusal.into(), fragment, &service.shared.settings);
        Self {
            response,
            stream: None,
            held: Held::default(),
            endpoint: Endpoint::Unknown,
        }
    }
}

/// The whole reply to a request that a mounted module made on its client's behalf.
pub struct Subreply {
    pub status: u16,
    pub text: String,
    /// As in [`Output`].
    pub has_stored: bool,
    /// The text's share of the buffer budget, to be kept for as long as the text is.
    pub held: Held,
}

/// Answers one request, with `Mcp` serving MCP's routes and `Page` serving `/humans`.
///
/// This is not an `async fn`, because that would keep its arguments, beside what is made of them,
/// for as long as a poll is held.
pub fn answer<'a, Mcp: Mount, Page: Mount>(
    backend: &'a impl Backend,
    request: &'a Request<'a>,
    visitor: &'a Visitor,
    now: Now,
) -> impl Future<Output = Answer> {
    let exchange = Exchange::new(backend, request, visitor, now);
    let route = Route::of(request, exchange.settings());
    async move {
        let endpoint = route.endpoint();
        if let Err(refusal) = exchange.check_access(&route) {
            return exchange.finish(Err(refusal), endpoint);
        }
        let handled = match endpoint {
            _ if !endpoint.allows(exchange.request.method) => exchange.turn_away(endpoint),
            Endpoint::Mcp | Endpoint::McpCard => {
                Ok(Box::pin(Mcp::serve(&exchange, endpoint)).await)
            }
            Endpoint::Humans => Ok(Box::pin(Page::serve(&exchange, endpoint)).await),
            _ => exchange.dispatch(&route).await,
        };
        exchange.finish(handled, endpoint)
    }
}

fn all_is_well() -> Output {
    Response::text("ok\n").into()
}

impl<B: Backend> Exchange<'_, B> {
    async fn dispatch(&self, route: &Route<'_>) -> Handled {
        if !self.is_authoritative() {
            return Box::pin(self.dispatch_on_standby(route)).await;
        }
        self.run_handler(route).await
    }

    /// The rare handlers are boxed, so that every connection's task need not be as large as the
    /// largest of them.
    pub(super) async fn run_handler(&self, route: &Route<'_>) -> Handled {
        let is_post = self.request.method == Method::Post;
        match route {
            Route::Room { room } if !is_post => self.read_room(room).await,
            Route::Room { room }
            | Route::Say { room, .. }
            | Route::SayBody { room, .. }
            | Route::SaySigned { room, .. } => self.write_room(room, route).await,
            Route::Note { ns, key } if !is_post => self.read_note(ns, key).await,
            Route::Note { ns, key } | Route::Set { ns, key, .. } | Route::SetBody { ns, key } => {
                self.write_note(ns, key, route).await
            }
            Route::Delete { ns, key, .. } => Box::pin(self.delete_note(ns, key, route)).await,
            Route::Export { room } => Box::pin(self.export(room)).await,
            Route::Namespace { ns } => Box::pin(self.list_keys(ns)).await,
            Route::Document(document) => {
                let documents = &self.backend.service().documents;
                Ok(documents.serve(*document, self.request))
            }
            Route::Fixed(Endpoint::Rooms) => Box::pin(self.list_rooms()).await,
            Route::Fixed(Endpoint::Watch) => Box::pin(self.watch()).await,
            Route::Fixed(Endpoint::Stats) => Box::pin(self.stats()).await,
            Route::Fixed(Endpoint::Metrics) => Box::pin(self.metrics()).await,
            Route::Fixed(Endpoint::Healthz) => Ok(all_is_well()),
            Route::Fixed(Endpoint::Readyz) => self.check_ready().map(|()| all_is_well()),
            Route::Fixed(Endpoint::Primaryz) => self.check_primary().map(|()| all_is_well()),
            Route::Fixed(_) => Err(Refusal::no_route()),
        }
    }

    /// Answers a request for which the table has no operation.
    fn turn_away(&self, endpoint: Endpoint) -> Handled {
        if let Some(response) = cors::preflight(self.request, self.settings()) {
            return Ok(response.into());
        }
        if endpoint == Endpoint::Unknown {
            return Err(Refusal::no_route());
        }
        let allow = endpoint.allow();
        let response = Response::from(Refusal::wrong_method(&allow));
        Ok(response.with_header("Allow", allow).into())
    }

    /// Reserves memory for what the handler made, and adds the headers that every reply gets.
    fn finish(&self, handled: Handled, endpoint: Endpoint) -> Answer {
        let mut output = match handled {
            Ok(output) if output.has_stored => output,
            // The token can be removed while its long poll is held.
            Ok(output) => match self.check_not_revoked() {
                Ok(()) => output,
                Err(refusal) => self.refuse(refusal).into(),
            },
            Err(refusal) => self.refuse(refusal).into(),
        };
        let held = match self.hold_for_sending(&mut output) {
            Ok(held) => held,
            Err(refusal) => {
                output = Response::from(refusal).into();
                Held::default()
            }
        };
        self.keep_private(&mut output.response);
        Answer {
            response: cors::decorate(output.response, self.request, self.settings()),
            stream: output.stream,
            held,
            endpoint,
        }
    }

    /// Runs a request through the API's own routes, as the same client.
    pub async fn subrequest(&self, method: Method, target: &str, body: &[u8]) -> Subreply {
        let request = self.request.derive(method, target.as_bytes(), body);
        let exchange = self.with_request(&request);
        match Box::pin(exchange.run_to_end()).await {
            Ok(reply) => reply,
            Err(refusal) => {
                let response = self.refuse(refusal);
                Subreply {
                    status: response.status,
                    text: String::from_utf8_lossy(&response.body).into_owned(),
                    has_stored: false,
                    held: Held::default(),
                }
            }
        }
    }

    /// Runs the handler, and gathers a streamed body whole.
    async fn run_to_end(&self) -> Result<Subreply, Refusal> {
        self.check_not_revoked()?;
        let route = Route::of(self.request, self.settings());
        let mut output = if route.endpoint().allows(self.request.method) {
            self.dispatch(&route).await?
        } else {
            self.turn_away(route.endpoint())?
        };
        let mut held = self.hold(&output)?;
        if let Some(mut stream) = output.stream.take() {
            while stream.next(self.backend, &mut output.response.body).await? {
                drop(held);
                held = self.hold(&output)?;
            }
        }
        Ok(Subreply {
            status: output.response.status,
            text: String::from_utf8_lossy(&output.response.body).into_owned(),
            has_stored: output.has_stored,
            held,
        })
    }

    /// Counts a refusal for `/stats` and `/metrics`, and makes its response.
    fn refuse(&self, refusal: Refusal) -> Response {
        match refusal.kind() {
            Kind::RateLimited | Kind::CreationLimited | Kind::TooManyGuesses => {
                self.counters().rate_limited.fetch_add(1, Relaxed);
            }
            Kind::Duplicate => {
                self.counters().duplicates.fetch_add(1, Relaxed);
            }
            Kind::CannotRead => self.backend.service().metrics.read_failures.inc(),
            _ => {}
        }
        refusal.into()
    }
}
