//! A response, and its bytes on the wire.

use std::io::Write;

use jiff::fmt::rfc2822::DateTimePrinter;

use super::Request;
use crate::config::Settings;
use crate::protocol::reply::push_all;
use crate::protocol::{Timestamp, push_number};

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const JSON: &str = "application/json";

/// Most heads fit in this. A body that has as much to spare is sent from its own buffer.
pub const HEAD_BYTES_TYPICAL: usize = 320;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cache {
    NoStore,
    /// A shared read, which a proxy may keep for this many seconds. Zero is `no-store`.
    Edge(u64),
    /// A document, which a proxy may keep for this many seconds. Zero is `no-store`.
    Static(u64),
}

/// The request headers that a response depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vary {
    pub accept: bool,
    pub host: bool,
    pub origin: bool,
    pub forwarded_proto: bool,
}

impl Vary {
    fn write_header(self, out: &mut Vec<u8>) {
        if self == Self::default() {
            return;
        }
        let mut names = Vec::new();
        if self.accept {
            names.push("Accept");
        }
        if self.host {
            names.push("Host");
        }
        if self.origin {
            names.push("Origin");
        }
        if self.forwarded_proto {
            names.push("X-Forwarded-Proto");
        }
        push_all(out, ["Vary: ", &names.join(", "), "\r\n"]);
    }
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

impl Framing {
    fn write_header(self, out: &mut Vec<u8>) {
        match self {
            Self::Length(length) => {
                out.extend_from_slice(b"Content-Length: ");
                push_number(out, length);
                out.extend_from_slice(b"\r\n");
            }
            Self::Chunked => out.extend_from_slice(b"Transfer-Encoding: chunked\r\n"),
            Self::UntilClose => {}
        }
    }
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
    /// Builds a 200 that is neither cached nor indexed.
    pub fn ok(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            content_type,
            cache: Cache::NoStore,
            vary: Vary::default(),
            indexable: false,
            closes: false,
            body: body.into(),
            extra_headers: String::new(),
        }
    }

    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::ok(TEXT, body)
    }

    /// Builds a 200 whose body is one compact line of JSON and a newline.
    pub fn json(value: &impl serde::Serialize) -> Self {
        let mut body = serde_json::to_vec(value).expect("replies have string keys");
        body.push(b'\n');
        Self::ok(JSON, body)
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Marks a document that holds URLs of this server, which may follow the request's headers.
    pub fn naming_origin(mut self, request: &Request<'_>, settings: &Settings) -> Self {
        self.indexable = true;
        self.vary.host = settings.public_url.is_none();
        self.vary.forwarded_proto = self.vary.host && request.is_forwarded_https();
        self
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

    pub fn has_header(&self, name: &str) -> bool {
        let mut lines = self.extra_headers.lines();
        lines.any(|line| line.split(':').next() == Some(name))
    }

    /// Appends the head and the body.
    pub fn write_whole(mut self, envelope: Envelope<'_>, out: &mut Vec<u8>) {
        let body_bytes = self.body.len();
        let spare_bytes = self.body.capacity() - body_bytes;
        if !out.is_empty() || spare_bytes < HEAD_BYTES_TYPICAL {
            out.reserve(HEAD_BYTES_TYPICAL + body_bytes);
            self.write_head(envelope, out);
            out.extend_from_slice(&self.body);
            return;
        }
        // The body's buffer is in the CPU's cache, and a new one of its size would not be.
        self.write_head(envelope, out);
        let head = &out[..];
        self.body.resize(body_bytes + head.len(), 0);
        self.body.copy_within(..body_bytes, head.len());
        self.body[..head.len()].copy_from_slice(head);
        *out = self.body;
    }

    pub fn write_head(&self, envelope: Envelope<'_>, out: &mut Vec<u8>) {
        out.reserve(HEAD_BYTES_TYPICAL);
        out.extend_from_slice(b"HTTP/1.1 ");
        push_number(out, self.status);
        push_all(out, [" ", reason(self.status), "\r\n"]);
        push_all(out, ["Date: ", envelope.date, "\r\n"]);
        push_all(out, ["Content-Type: ", self.content_type, "\r\n"]);
        out.extend_from_slice(b"X-Content-Type-Options: nosniff\r\n");
        out.extend_from_slice(self.extra_headers.as_bytes());
        if !self.indexable {
            out.extend_from_slice(b"X-Robots-Tag: noindex\r\n");
        }
        if !envelope.keep_alive {
            out.extend_from_slice(b"Connection: close\r\n");
        } else if envelope.http_1_0 {
            out.extend_from_slice(b"Connection: keep-alive\r\n");
        }
        self.vary.write_header(out);
        // RFC 9110 §8.6: a 204 has no body, and must not state a length.
        if self.status != 204 {
            envelope.framing.write_header(out);
        }
        self.write_cache_control(out);
        out.extend_from_slice(b"\r\n\r\n");
    }

    fn write_cache_control(&self, out: &mut Vec<u8>) {
        // Browsers honour `stale-while-revalidate`, so on a read it would hide the reader's own write.
        let (fresh_seconds, ending) = match (self.status, self.cache) {
            (200, Cache::Edge(seconds @ 1..)) => (seconds, ""),
            (200, Cache::Static(seconds @ 1..)) => (seconds, ", stale-while-revalidate=60"),
            _ => return out.extend_from_slice(b"Cache-Control: no-store"),
        };
        out.extend_from_slice(b"Cache-Control: public, max-age=0, s-maxage=");
        push_number(out, fresh_seconds);
        out.extend_from_slice(ending.as_bytes());
    }
}

/// Appends `data` as one chunk. An empty chunk ends the body.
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
        401 => "Unauthorized",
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_is_the_same_whichever_buffer_it_is_put_together_in() {
        let envelope = Envelope {
            date: "now",
            framing: Framing::Chunked,
            keep_alive: true,
            http_1_0: false,
        };
        for earlier in ["", "an earlier reply"] {
            for body in ["", "short", &"long ".repeat(999)] {
                for spare_bytes in [0, HEAD_BYTES_TYPICAL] {
                    for header in ["", &"x".repeat(2 * HEAD_BYTES_TYPICAL)] {
                        let mut response = Response::text(body).with_header("X-Test", header);
                        response.body.reserve_exact(spare_bytes);
                        let mut expected = Vec::from(earlier);
                        response.write_head(envelope, &mut expected);
                        expected.extend_from_slice(body.as_bytes());

                        let mut out = Vec::from(earlier);
                        response.write_whole(envelope, &mut out);
                        assert_eq!(out, expected);
                    }
                }
            }
        }
    }
}
