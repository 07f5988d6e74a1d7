//! One client's request in progress: who is asking, what it has spent, and which handler runs.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::future::{Future, poll_fn};
use std::io::Write;
use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use super::route::{Endpoint, Route};
use super::service::CoreState;
use super::view::WaitNote;
use super::{Backend, Mount, Stream, cors};
use crate::config::Settings;
use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::coordinator::{Client, Reservation, WaiterCap};
use crate::http::{Cache, Method, Request, Response, decode_path};
use crate::protocol::refusal::{Kind, refill_rate};
use crate::protocol::{Did, Name, Now, Refusal};
use crate::shard::{self, Outcome, Shared};

pub(super) type Handled = Result<Response, Refusal>;

pub struct Exchange<'a, B> {
    pub(super) backend: &'a B,
    pub request: &'a Request<'a>,
    pub(super) address: IpAddr,
    /// Read when the request arrived, and again after each wait.
    now: Cell<Now>,
    /// Once set, the reply must not become a 503.
    pub(super) stored: Cell<bool>,
    stream: Cell<Option<Box<Stream>>>,
    /// For the replies of subrequests, which the caller keeps until it has answered.
    reservations: RefCell<Vec<Reservation>>,
}

struct Absent;

impl Mount for Absent {
    async fn serve(_: &Exchange<'_, impl Backend>, _: Endpoint) -> Response {
        Refusal::no_route().into()
    }
}

/// A token that has been spent.
pub(super) struct Spent {
    pub client: Arc<Client>,
    bucket: &'static str,
    left: u64,
    max: u64,
}

impl Spent {
    pub fn is_running_low(&self) -> bool {
        4 * self.left <= self.max
    }

    pub fn write_footer(&self, out: &mut Vec<u8>) {
        if self.is_running_low() {
            let Self {
                bucket, left, max, ..
            } = self;
            let rate = refill_rate(*max, 60);
            let _ = writeln!(
                out,
                "# budget: {left} of {max} {bucket}s left this minute (refills at {rate})"
            );
        }
    }
}

/// How a long poll ended.
pub(super) enum Waited {
    Woken(Outcome),
    Quiet,
    CutShort,
    NotHeld(WaiterCap),
}

impl Waited {
    /// What to say if the reply is empty.
    pub fn note(&self) -> WaitNote {
        match self {
            Self::Woken(_) | Self::Quiet => WaitNote::Held,
            Self::CutShort => WaitNote::CutShort,
            Self::NotHeld(cap) => WaitNote::NotHeld(*cap),
        }
    }
}

pub(super) fn name(segment: &[u8], what: &str) -> Result<Name, Refusal> {
    Name::parse(segment)
        .or_else(|| Name::parse(decode_path(segment).as_bytes()))
        .ok_or_else(|| Refusal::bad_name(what))
}

/// The last item of the header's last line: the one that the nearest proxy wrote, and a client cannot.
fn forwarded_address(request: &Request<'_>, header: &str) -> Option<IpAddr> {
    let item = request
        .headers(header)
        .last()?
        .rsplit(|byte| *byte == b',')
        .next()?;
    let item = std::str::from_utf8(item).ok()?.trim();
    item.parse().ok().or_else(|| {
        item.parse::<SocketAddr>()
            .ok()
            .map(|with_port| with_port.ip())
    })
}

impl<'a, B: Backend> Exchange<'a, B> {
    pub(super) fn new(backend: &'a B, request: &'a Request<'a>, peer: IpAddr, now: Now) -> Self {
        let header = backend
            .service()
            .shared
            .settings
            .client_ip_header
            .as_deref();
        let address = header
            .and_then(|header| forwarded_address(request, header))
            .unwrap_or(peer)
            .to_canonical();
        let (stored, stream, reservations) = Default::default();
        let exchange = Self {
            backend,
            request,
            address,
            now: now.into(),
            stored,
            stream,
            reservations,
        };
        if request.proxied && header.is_none() {
            exchange.counters().proxied_ignored.fetch_add(1, Relaxed);
        }
        exchange
    }

    pub fn settings(&self) -> &'a Settings {
        &self.shared().settings
    }

    pub fn origin(&self) -> Option<Cow<'a, str>> {
        self.request.origin(self.settings())
    }

    /// Runs a request through the routes as the same client, and returns its status and whole body.
    pub async fn subrequest(&self, method: Method, target: &str, body: &[u8]) -> (u16, String) {
        let request = self.request.derive(method, target.as_bytes(), body);
        let stored_before = self.stored.replace(false);
        self.now.set(Now::read());
        let handled = Box::pin(async {
            let mut response = self
                .dispatch::<Absent, Absent>(&Route::of(&request, self.settings()), &request)
                .await?;
            let mut reservation = self.reserve_reply(response.body.len())?;
            if let Some(mut stream) = self.take_stream() {
                while stream.next(self.backend, &mut response.body).await? {
                    drop(reservation);
                    reservation = self.reserve_reply(response.body.len())?;
                }
            }
            self.reservations.borrow_mut().push(reservation);
            Ok::<_, Refusal>(response)
        });
        let response = handled.await.unwrap_or_else(|refusal| self.refuse(refusal));
        self.stored.set(self.stored.get() || stored_before);
        (
            response.status,
            String::from_utf8_lossy(&response.body).into_owned(),
        )
    }

    /// The rare routes are boxed, so that every connection's task need not be as large as the largest of them.
    pub(super) async fn dispatch<Mcp: Mount, Page: Mount>(
        &self,
        route: &Route<'_>,
        request: &Request<'_>,
    ) -> Handled {
        if let Some(response) = cors::preflight(request, self.settings()) {
            return Ok(response);
        }
        let endpoint = route.endpoint();
        let posted = request.method == Method::Post;
        if endpoint != Endpoint::Unknown && !endpoint.allows(request.method) {
            return Ok(Response::from(Refusal::wrong_method(endpoint.allow()))
                .with_header("Allow", endpoint.allow()));
        }
        match *route {
            Route::Room { room } if !posted => self.read_room(room, request).await,
            Route::Room { .. } | Route::Say { .. } | Route::SaySigned { .. } => {
                self.write_room(route, request).await
            }
            Route::Note { ns, key } if !posted => self.read_note(ns, key, request).await,
            Route::Note { .. } | Route::Set { .. } => self.write_note(route, request).await,
            Route::Export { room } => Box::pin(self.export(room)).await,
            Route::Namespace { ns } => Box::pin(self.list_keys(ns, request)).await,
            Route::Document(document) => {
                Ok(self.backend.service().documents.serve(document, request))
            }
            Route::Fixed(Endpoint::Rooms) => Box::pin(self.list_rooms(request)).await,
            Route::Fixed(Endpoint::Watch) => Box::pin(self.watch(request)).await,
            Route::Fixed(Endpoint::Mcp | Endpoint::McpCard) => {
                Ok(Box::pin(Mcp::serve(self, endpoint)).await)
            }
            Route::Fixed(Endpoint::Humans) => Ok(Box::pin(Page::serve(self, endpoint)).await),
            Route::Fixed(Endpoint::Stats) => Box::pin(self.stats()).await,
            Route::Fixed(Endpoint::Metrics) => Box::pin(self.metrics()).await,
            Route::Fixed(Endpoint::Readyz) if !self.backend.service().can_store(self.now()) => {
                Err(Refusal::cannot_store())
            }
            Route::Fixed(Endpoint::Healthz | Endpoint::Readyz) => Ok(Response::text("ok\n")),
            Route::Fixed(_) => Err(Refusal::no_route()),
        }
    }

    pub(super) fn refuse(&self, refusal: Refusal) -> Response {
        match refusal.kind() {
            Kind::RateLimited | Kind::CreationLimited => {
                _ = self.counters().rate_limited.fetch_add(1, Relaxed)
            }
            Kind::Duplicate => _ = self.counters().duplicates.fetch_add(1, Relaxed),
            Kind::CannotRead => self.backend.service().metrics.read_failures.inc(),
            _ => {}
        }
        refusal.into()
    }

    pub(super) fn shared(&self) -> &'a Shared {
        &self.backend.service().shared
    }

    pub(super) fn counters(&self) -> &CoreState {
        &self.backend.service().cores[self.backend.core()]
    }

    pub(super) fn now(&self) -> Now {
        self.now.get()
    }

    pub(super) fn call_owner(&self, name: &Name, request: shard::Request) -> B::Call {
        self.backend
            .call(self.shared().owner(name), request, self.now())
    }

    pub(super) async fn spend_read(&self) -> Result<Spent, Refusal> {
        self.spend(false).await
    }

    pub(super) async fn spend_write(&self) -> Result<Spent, Refusal> {
        self.spend(true).await
    }

    async fn spend(&self, write: bool) -> Result<Spent, Refusal> {
        let client = self.backend.client(self.address.into()).await;
        let rates = &self.shared().rates;
        let counters = self.counters();
        let now = self.now().steady;
        let (bucket, tokens, rate, counter) = match write {
            false => ("read", &client.reads, rates.read, &counters.reads),
            true => ("write", &client.writes, rates.write, &counters.writes),
        };
        counter.fetch_add(1, Relaxed);
        client.record_request(now);
        let left = tokens
            .spend(rate, now)
            .map_err(|wait| Refusal::rate_limited(bucket, rate.tokens, wait))?;
        Ok(Spent {
            client,
            bucket,
            left,
            max: rate.tokens,
        })
    }

    pub(super) fn check_ban(&self, did: Option<&Did>) -> Result<(), Refusal> {
        let service = self.backend.service();
        let banned = service.with_bans(self.backend.core(), |bans| {
            bans.cover(self.address, did, self.now().wall)
        });
        if banned {
            Err(Refusal::banned())
        } else {
            Ok(())
        }
    }

    /// Holds one waiter slot until any of `reads` has something. However it ends, every wait ends with it.
    pub(super) async fn wait(
        &self,
        client: &Client,
        reads: &[shard::Read],
        duration: Duration,
    ) -> Waited {
        let _slot = match client.take_waiter_slot(&self.shared().caps) {
            Ok(slot) => slot,
            Err(cap) => return Waited::NotHeld(cap),
        };
        let mut calls: Vec<_> = reads
            .iter()
            .map(|read| self.call_owner(&read.room, shard::Request::Wait(*read)))
            .collect();
        let mut hold = pin!(self.backend.hold(duration));
        let waited = poll_fn(|context| {
            match calls
                .iter_mut()
                .map(|call| Pin::new(call).poll(context))
                .find(Poll::is_ready)
            {
                Some(ready) => ready.map(Waited::Woken),
                None => hold.as_mut().poll(context).map(|held| {
                    if held {
                        Waited::Quiet
                    } else {
                        Waited::CutShort
                    }
                }),
            }
        });
        let waited = waited.await;
        self.now.set(Now::read());
        waited
    }

    /// A read that any client would be given alike may be kept by a proxy for a moment.
    pub(super) fn shared_cache(&self, spent: &Spent, waits: bool) -> Cache {
        if waits || spent.is_running_low() {
            Cache::NoStore
        } else {
            Cache::Edge(self.settings().edge_cache_seconds)
        }
    }

    pub(super) fn continue_with(&self, stream: Stream) {
        self.stream.set(Some(Box::new(stream)));
    }

    pub(super) fn take_stream(&self) -> Option<Box<Stream>> {
        self.stream.take()
    }

    pub(super) fn reserve_reply(&self, bytes: usize) -> Result<Reservation, Refusal> {
        let budget = &self.shared().budget;
        if bytes > SMALL_REPLY_BYTES_MAX && self.stored.get() {
            Ok(budget.overdraw(bytes))
        } else {
            budget.reserve_reply(bytes)
        }
    }
}
