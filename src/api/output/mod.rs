//! From what a handler made to the response that is sent.

mod buffers;
pub(super) mod cors;
mod parts;
mod stream;

use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

pub use buffers::Held;
pub(super) use buffers::hold;
pub use parts::{Parts, Template};
pub use stream::{Announcements, Stream};

use super::routes::Endpoint;
use super::{Backend, Credential, Exchange, Service, rooms};
use crate::config::limits::SMALL_REPLY_BYTES_MAX;
use crate::http::{Cache, HEAD_BYTES_TYPICAL, JSON, Request, Response};
use crate::protocol::refusal::{Kind, PROBLEM_JSON};
use crate::protocol::reply::{TextView, write_json};
use crate::protocol::request::Form;
use crate::protocol::{Refusal, Style};

/// A reply's own lines fit in this, so that its buffer is allocated once.
const FRAME_BYTES: usize = 512;

/// What a handler made.
pub struct Output {
    pub response: Response,
    /// The rest of the body, after `response.body`.
    pub stream: Option<Box<Stream>>,
    /// Whether a write was stored. If so, the reply must not become a 503, which says that none was.
    pub has_stored: bool,
}

pub type Handled = Result<Output, Refusal>;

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

/// A reply that is ready to send, and what the server records of its request.
pub struct Answer {
    pub response: Response,
    /// The rest of the body, after `response.body`.
    pub stream: Option<Box<Stream>>,
    /// The body's share of the buffer budget, to be kept until the body is sent.
    pub held: Held,
    pub endpoint: Endpoint,
    /// Whether the request has spent from a bucket.
    pub has_paid: bool,
}

impl Answer {
    /// The answer to a request that was refused before it got as far as a route.
    pub fn unrouted(refusal: Refusal, fragment: &Request<'_>, service: &Service) -> Self {
        let response = refusal_response(refusal, fragment, Style::Urls);
        Self {
            response: cors::decorate_unread(response, fragment, &service.shared.settings),
            stream: None,
            held: Held::default(),
            endpoint: Endpoint::Unknown,
            has_paid: false,
        }
    }
}

/// Renders a reply whose messages or notes take about `item_bytes`.
pub(super) fn render(
    reply: &(impl Serialize + TextView),
    form: Form,
    style: Style,
    item_bytes: usize,
) -> Response {
    let mut body = Vec::with_capacity(item_bytes + FRAME_BYTES + HEAD_BYTES_TYPICAL);
    if form == Form::Json {
        write_json(reply, &mut body);
        body.push(b'\n');
        return Response::ok(JSON, body);
    }
    reply.write_text(style, &mut body);
    Response::text(body)
}

/// Reserves memory for what the handler made, and adds the headers that every reply gets.
pub(super) fn finish(
    exchange: &Exchange<'_, impl Backend>,
    handled: Handled,
    endpoint: Endpoint,
) -> Answer {
    let checked = handled.and_then(|output| {
        // The token can be removed while its long poll is held.
        if !output.has_stored {
            exchange.check_not_revoked()?;
        }
        Ok(output)
    });
    let mut output = checked.unwrap_or_else(|refusal| refuse(exchange, refusal).into());
    let held = buffers::hold_for_sending(exchange, &mut output).unwrap_or_else(|refusal| {
        output = refuse(exchange, refusal).into();
        Held::default()
    });

    // No cache may keep what needed a token, what was asked for under one, or hints for tools.
    let settings = exchange.settings();
    if settings.require_token
        || exchange.visitor.credential == Credential::Valid
        || exchange.style == Style::Tools
    {
        output.response.cache = Cache::NoStore;
        output.response.indexable = false;
    }
    Answer {
        response: cors::decorate(output.response, exchange.request, settings),
        stream: output.stream,
        held,
        endpoint,
        has_paid: exchange.has_paid,
    }
}

pub(super) fn refuse(exchange: &Exchange<'_, impl Backend>, refusal: Refusal) -> Response {
    count(exchange, &refusal);
    let request = exchange.request;
    rooms::refusal_as_event(&refusal, request)
        .unwrap_or_else(|| refusal_response(refusal, request, exchange.style))
}

/// Counts a refusal for `/stats` and `/metrics`.
pub(super) fn count(exchange: &Exchange<'_, impl Backend>, refusal: &Refusal) {
    match refusal.kind() {
        Kind::RateLimited | Kind::CreationLimited | Kind::TooManyGuesses => {
            exchange.counters().rate_limited.fetch_add(1, Relaxed);
        }
        Kind::Duplicate => {
            exchange.counters().duplicates.fetch_add(1, Relaxed);
        }
        Kind::CannotRead => exchange.backend.service().metrics.read_failures.inc(),
        _ => {}
    }
}

fn refusal_response(refusal: Refusal, request: &Request<'_>, style: Style) -> Response {
    let mut response = if request.header_lists("accept", PROBLEM_JSON) {
        let mut body = Vec::new();
        write_json(&refusal.problem(style), &mut body);
        body.push(b'\n');
        Response::ok(PROBLEM_JSON, body)
    } else {
        Response::text(refusal.text(style))
    };
    response.status = refusal.kind().status();
    response.closes = refusal.kind() == Kind::Busy;
    // RFC 9110 §15.5.2: a 401 names the scheme that would be accepted.
    if response.status == 401 {
        return response.with_header("WWW-Authenticate", "Bearer");
    }
    match refusal.facts().retry_after {
        Some(seconds) => response.with_header("Retry-After", seconds),
        None => response,
    }
}
