//! A response, and its bytes on the wire.

use std::io::Write;

use jiff::fmt::rfc2822::DateTimePrinter;

use crate::protocol::refusal::Kind;
use crate::protocol::{Refusal, Timestamp, push_number};

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const JSON: &str = "application/json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    NoStore,
    /// A shared read, which a proxy may keep for this many seconds. Zero is `no-store`.
    Edge(u64),
    /// A document, likewise.
    Static(u64),
}

/// The request headers that a response depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vary {
    pub accept: bool,
    pub host: bool,
    pub origin: bool,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub cache: Cache,
    pub vary: Vary,
    /// Whether search engines may index it. Only documents may.
    pub indexable: bool,
    /// Ends the connection, and with it whatever was pipelined behind.
    pub closes: bool,
    pub body: Vec<u8>,
    extra_headers: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
    /// A stream of unknown length to an HTTP/1.0 client.
    UntilClose,
}

/// What the connection, and not the route, decides about a response.
#[derive(Clone, Copy, Debug)]
pub struct Envelope<'a> {
    pub date: &'a str,
    pub framing: Framing,
    pub keep_alive: bool,
    pub http_1_0: bool,
}

impl Response {
    /// A 200 that is neither cached nor indexed.
    pub fn ok(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let cache = Cache::NoStore;
        let vary = Vary::default();
        let extra_headers = String::new();
        Self {
            status: 200,
            content_type,
            cache,
            vary,
            indexable: false,
            closes: false,
            body: body.into(),
            extra_headers,
        }
    }

    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::ok(TEXT, body)
    }

    /// One compact line and a newline.
    pub fn json(value: &impl serde::Serialize) -> Self {
        let mut body = serde_json::to_vec(value).expect("replies have string keys");
        body.push(b'\n');
        Self::ok(JSON, body)
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// Control characters are left out of the value, so that no caller can start a second header.
    pub fn with_header(mut self, name: &'static str, value: impl std::fmt::Display) -> Self {
        let value = value.to_string().replace(char::is_control, "");
        self.extra_headers.extend([name, ": ", &value, "\r\n"]);
        self
    }

    pub fn write_head(&self, envelope: Envelope<'_>, out: &mut Vec<u8>) {
        let mut push = |parts: &[&str]| {
            parts
                .iter()
                .for_each(|part| out.extend_from_slice(part.as_bytes()))
        };
        push(&[
            "HTTP/1.1 ",
            itoa::Buffer::new().format(self.status),
            " ",
            reason(self.status),
        ]);
        push(&[
            "\r\nDate: ",
            envelope.date,
            "\r\nContent-Type: ",
            self.content_type,
        ]);
        push(&[
            "\r\nX-Content-Type-Options: nosniff\r\n",
            &self.extra_headers,
        ]);
        if !self.indexable {
            push(&["X-Robots-Tag: noindex\r\n"]);
        }
        match (envelope.keep_alive, envelope.http_1_0) {
            (false, _) => push(&["Connection: close\r\n"]),
            (true, true) => push(&["Connection: keep-alive\r\n"]),
            (true, false) => {}
        }
        if self.vary != Vary::default() {
            let names = [
                (self.vary.accept, "Accept"),
                (self.vary.host, "Host"),
                (self.vary.origin, "Origin"),
            ];
            let names: Vec<_> = names
                .into_iter()
                .filter_map(|(varies, name)| varies.then_some(name))
                .collect();
            push(&["Vary: ", &names.join(", "), "\r\n"]);
        }
        match envelope.framing {
            // RFC 9110 §8.6
            _ if self.status == 204 => {}
            Framing::Length(length) => push(&[
                "Content-Length: ",
                itoa::Buffer::new().format(length),
                "\r\n",
            ]),
            Framing::Chunked => push(&["Transfer-Encoding: chunked\r\n"]),
            Framing::UntilClose => {}
        }
        self.write_cache_control(out);
        out.extend_from_slice(b"\r\n\r\n");
    }

    fn write_cache_control(&self, out: &mut Vec<u8>) {
        let (fresh_seconds, stale_seconds) = match (self.status, self.cache) {
            (200, Cache::Edge(seconds @ 1..)) => (seconds, 5 * seconds),
            (200, Cache::Static(seconds @ 1..)) => (seconds, 60),
            _ => return out.extend_from_slice(b"Cache-Control: no-store"),
        };
        out.extend_from_slice(b"Cache-Control: public, max-age=0, s-maxage=");
        push_number(out, fresh_seconds);
        out.extend_from_slice(b", stale-while-revalidate=");
        push_number(out, stale_seconds);
    }
}

impl From<Refusal> for Response {
    fn from(refusal: Refusal) -> Self {
        let status = refusal.kind().status();
        let retry_after = refusal.retry_after_seconds();
        let response = Self {
            status,
            closes: refusal.kind() == Kind::Busy,
            ..Self::text(refusal.into_body())
        };
        match retry_after {
            Some(seconds) => response.with_header("Retry-After", seconds),
            None => response,
        }
    }
}

/// An empty chunk ends the body.
pub fn write_chunk(data: &[u8], out: &mut Vec<u8>) {
    write!(out, "{:x}\r\n", data.len()).expect("writing to memory cannot fail");
    out.extend_from_slice(data);
    out.extend_from_slice(b"\r\n");
}

pub fn http_date(time: Timestamp) -> String {
    DateTimePrinter::new()
        .timestamp_to_rfc9110_string(&time.to_jiff())
        .unwrap_or_default()
}

fn reason(status: u16) -> &'static str {
    match status {
        200 => "OK",
        202 => "Accepted",
        204 => "No Content",
        400 => "Bad Request",
        403 => "Forbidden",
        404 => "Not Found",
        405 => "Method Not Allowed",
        406 => "Not Acceptable",
        408 => "Request Timeout",
        409 => "Conflict",
        413 => "Content Too Large",
        414 => "URI Too Long",
        415 => "Unsupported Media Type",
        422 => "Unprocessable Content",
        429 => "Too Many Requests",
        431 => "Request Header Fields Too Large",
        501 => "Not Implemented",
        503 => "Service Unavailable",
        _ => "",
    }
}
