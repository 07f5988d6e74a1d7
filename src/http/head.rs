//! Gives a complete head its meaning. httparse checks the headers' syntax, and none of what follows here.

use std::ops::Range;

use super::Method;
use crate::config::limits::{BODY_BYTES_MAX, HEADERS_MAX};
use crate::protocol::Refusal;

const PROXY_HEADERS: [&str; 4] = [
    "cf-connecting-ip",
    "x-forwarded-for",
    "x-real-ip",
    "true-client-ip",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BodyLength {
    Exactly(usize),
    Chunked,
}

/// Positions in the connection's buffer, which may move while the body arrives.
#[derive(Debug)]
pub(super) struct Head {
    pub method: Method,
    pub target: Range<usize>,
    pub host: Range<usize>,
    pub header_lines: Range<usize>,
    pub body: BodyLength,
    pub http_1_0: bool,
    pub keep_alive: bool,
    pub expects_continue: bool,
    pub proxied: bool,
}

impl Head {
    /// `line` is the request line without its CRLF; `end` is just past the head's empty line.
    pub fn parse(buffer: &[u8], line: Range<usize>, end: usize) -> Result<Self, Refusal> {
        let header_lines = line.end + 2..end;
        let (method, target, http_1_0) = request_line(&buffer[line])?;
        let mut slots = [httparse::EMPTY_HEADER; HEADERS_MAX];
        let Ok(httparse::Status::Complete((_, headers))) =
            httparse::parse_headers(&buffer[header_lines.clone()], &mut slots)
        else {
            return Err(Refusal::bad_request(
                "a header is malformed; write each as `Name: value` on one line",
            ));
        };
        let mut fields = Fields::default();
        for header in headers {
            fields.read(header.name, header.value)?;
        }
        // RFC 9112 §3.2
        if fields.hosts > 1 || (fields.hosts == 0 && !http_1_0) {
            return Err(Refusal::bad_request("send exactly one Host header"));
        }
        let (authority, target) = split_absolute_form(target);
        let position = |part: &[u8]| {
            let start = if part.is_empty() {
                0
            } else {
                part.as_ptr().addr() - buffer.as_ptr().addr()
            };
            start..start + part.len()
        };
        Ok(Self {
            method,
            target: position(target),
            host: position(authority.unwrap_or(fields.host)),
            header_lines,
            body: fields.body_length(http_1_0)?,
            http_1_0,
            keep_alive: !fields.close && (fields.keep_alive || !http_1_0),
            // RFC 9110 §10.1.1: the expectation is ignored on HTTP/1.0.
            expects_continue: fields.expects_continue && !http_1_0,
            proxied: fields.proxied,
        })
    }
}

/// Not left to httparse, which refuses a target that is not UTF-8.
fn request_line(line: &[u8]) -> Result<(Method, &[u8], bool), Refusal> {
    let malformed = || {
        Refusal::bad_request(
            "start with `<method> <path> HTTP/1.1`; TLS and HTTP/2 are not spoken here",
        )
    };
    let (first, last) = memchr::memchr(b' ', line)
        .zip(memchr::memrchr(b' ', line))
        .ok_or_else(malformed)?;
    let target = line
        .get(first + 1..last)
        .filter(|target| !target.is_empty())
        .ok_or_else(malformed)?;
    let http_1_0 = match &line[last + 1..] {
        b"HTTP/1.1" => false,
        b"HTTP/1.0" => true,
        _ => return Err(malformed()),
    };
    let method = match &line[..first] {
        b"GET" => Method::Get,
        b"HEAD" => Method::Head,
        b"POST" => Method::Post,
        b"OPTIONS" => Method::Options,
        other if !other.is_empty() && other.iter().all(u8::is_ascii_graphic) => Method::Other,
        _ => return Err(malformed()),
    };
    if target.iter().fold(false, |found, byte| {
        found | (*byte <= b' ') | (*byte == 0x7f)
    }) {
        return Err(Refusal::bad_request(
            "the URL holds a raw space or control character; write a space as %20",
        ));
    }
    Ok((method, target, http_1_0))
}

/// RFC 9112 §3.2.2
fn split_absolute_form(target: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let after = |scheme: &[u8]| {
        target
            .split_at_checked(scheme.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
            .map(|(_, r)| r)
    };
    match after(b"http://").or_else(|| after(b"https://")) {
        Some(rest) => {
            let (authority, path) =
                rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len()));
            (Some(authority), path)
        }
        None => (None, target),
    }
}

#[derive(Default)]
struct Fields<'a> {
    host: &'a [u8],
    hosts: usize,
    content_length: Option<u64>,
    codings: usize,
    ends_chunked: bool,
    close: bool,
    keep_alive: bool,
    expects_continue: bool,
    proxied: bool,
}

impl<'a> Fields<'a> {
    fn read(&mut self, name: &str, value: &'a [u8]) -> Result<(), Refusal> {
        let items = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if is("host") {
            self.host = value;
            self.hosts = self.hosts + 1;
        } else if is("content-length") {
            // RFC 9112 §6.3 (5): a repeated length is valid only if every copy is the same.
            for item in items {
                let length = digits(item)
                    .filter(|length| self.content_length.is_none_or(|first| first == *length));
                self.content_length =
                    Some(length.ok_or_else(|| {
                        Refusal::bad_request("send one Content-Length, in digits")
                    })?);
            }
        } else if is("transfer-encoding") {
            for coding in items {
                self.codings = self.codings + 1;
                self.ends_chunked = coding.eq_ignore_ascii_case(b"chunked");
            }
        } else if is("connection") {
            for option in items {
                self.close |= option.eq_ignore_ascii_case(b"close");
                self.keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
            }
        } else if is("expect") {
            self.expects_continue |= value.eq_ignore_ascii_case(b"100-continue");
        } else {
            self.proxied |= PROXY_HEADERS.into_iter().any(is);
        }
        Ok(())
    }

    fn body_length(&self, http_1_0: bool) -> Result<BodyLength, Refusal> {
        match (self.codings, self.content_length.unwrap_or(0)) {
            (0, length) if length > BODY_BYTES_MAX as u64 => Err(Refusal::body_too_large()),
            (0, length) => Ok(BodyLength::Exactly(length as usize)),
            // RFC 9112 §6.1 and §6.3 (3): a proxy might have framed either of these differently.
            _ if http_1_0 => Err(Refusal::bad_request(
                "HTTP/1.0 has no Transfer-Encoding; send Content-Length",
            )),
            _ if self.content_length.is_some() => Err(Refusal::bad_request(
                "send Content-Length or Transfer-Encoding, not both",
            )),
            (1, _) if self.ends_chunked => Ok(BodyLength::Chunked),
            // RFC 9112 §6.1
            _ => Err(Refusal::unknown_coding()),
        }
    }
}

/// Saturates, so that an enormous length is too large and not malformed.
fn digits(text: &[u8]) -> Option<u64> {
    (!text.is_empty() && text.iter().all(u8::is_ascii_digit)).then(|| {
        text.iter().fold(0u64, |sum, digit| {
            sum.saturating_mul(10)
                .saturating_add(u64::from(digit - b'0'))
        })
    })
}
