//! Interprets a complete head: the request line, and the headers that decide the framing.
//!
//! httparse checks only the syntax of the headers. Every rule about their meaning is checked here.

use std::ops::Range;

use super::{CRLF, Method, Notable};
use crate::config::limits::HEADERS_MAX;
use crate::protocol::Refusal;

/// Proxies commonly name the client in one of these headers.
const PROXY_HEADERS: [&str; 4] = [
    "cf-connecting-ip",
    "x-forwarded-for",
    "x-real-ip",
    "true-client-ip",
];

/// A browser says in these headers why it sends a request, and for which page.
const BROWSER_HEADERS: [&str; 4] = ["origin", "purpose", "sec-fetch-site", "sec-purpose"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BodyLength {
    Exactly(usize),
    Chunked,
}

/// A parsed head. It holds positions and not slices, because the connection's buffer may be
/// reallocated while the body arrives.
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
    pub notable: Notable,
}

impl Head {
    /// `line` is the request line without its CRLF; `end` is just past the head's empty line.
    pub fn parse(buffer: &[u8], line: Range<usize>, end: usize) -> Result<Self, Refusal> {
        let header_lines = line.end + CRLF.len()..end;
        let RequestLine {
            method,
            target,
            http_1_0,
        } = RequestLine::parse(&buffer[line])?;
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
        // RFC 9112 §3.2: HTTP/1.1 requires a Host, and no version allows two.
        if fields.hosts > 1 || (fields.hosts == 0 && !http_1_0) {
            return Err(Refusal::bad_request("send exactly one Host header"));
        }
        // RFC 9112 §3.2: a Host whose value is invalid is refused too.
        if !is_valid_host(fields.host) {
            return Err(Refusal::bad_request(
                "the Host header must be a host and an optional port, with no user or path",
            ));
        }
        let (authority, target) = split_absolute_form(target);
        Ok(Self {
            method,
            target: position_in(buffer, target),
            host: position_in(buffer, authority.unwrap_or(fields.host)),
            header_lines,
            body: fields.body_length(http_1_0)?,
            http_1_0,
            keep_alive: !fields.close && (fields.keep_alive || !http_1_0),
            // RFC 9110 §10.1.1: the expectation is ignored on HTTP/1.0.
            expects_continue: fields.expects_continue && !http_1_0,
            notable: fields.notable,
        })
    }
}

/// Returns where `part`, which is empty or a slice of `buffer`, lies in it.
fn position_in(buffer: &[u8], part: &[u8]) -> Range<usize> {
    if part.is_empty() {
        return 0..0;
    }
    debug_assert!(buffer.as_ptr_range().contains(&part.as_ptr()));
    let start = part.as_ptr().addr() - buffer.as_ptr().addr();
    start..start + part.len()
}

struct RequestLine<'a> {
    method: Method,
    target: &'a [u8],
    http_1_0: bool,
}

impl<'a> RequestLine<'a> {
    /// httparse cannot do this for us, because it refuses a target that is not UTF-8.
    fn parse(line: &'a [u8]) -> Result<Self, Refusal> {
        let malformed = || {
            Refusal::bad_request(
                "start with `<method> <path> HTTP/1.1`; TLS and HTTP/2 are not spoken here",
            )
        };
        let first_space = memchr::memchr(b' ', line).ok_or_else(malformed)?;
        let last_space = memchr::memrchr(b' ', line).ok_or_else(malformed)?;
        let target_start = first_space + 1;
        if target_start >= last_space {
            return Err(malformed());
        }
        let target = &line[target_start..last_space];
        let http_1_0 = match &line[last_space + 1..] {
            b"HTTP/1.0" => true,
            // RFC 9110 §2.5: a later minor version is served as the highest one that is known.
            [b'H', b'T', b'T', b'P', b'/', b'1', b'.', b'1'..=b'9'] => false,
            _ => return Err(malformed()),
        };
        let method = match &line[..first_space] {
            b"GET" => Method::Get,
            b"HEAD" => Method::Head,
            b"POST" => Method::Post,
            b"PUT" => Method::Put,
            b"OPTIONS" => Method::Options,
            other if !other.is_empty() && other.iter().all(u8::is_ascii_graphic) => Method::Other,
            _ => return Err(malformed()),
        };
        if has_space_or_control(target) {
            return Err(Refusal::bad_request(
                "the URL holds a raw space or control character; write a space as %20",
            ));
        }
        Ok(Self {
            method,
            target,
            http_1_0,
        })
    }
}

/// This does not stop at the first match, which lets the compiler test many bytes at once.
fn has_space_or_control(target: &[u8]) -> bool {
    const DELETE: u8 = 0x7f;
    target.iter().fold(false, |found, byte| {
        found | (*byte <= b' ') | (*byte == DELETE)
    })
}

/// Splits a target such as `http://host/path` into its authority and the rest (RFC 9112 §3.2.2).
/// An ordinary target has no authority, and is returned whole.
fn split_absolute_form(target: &[u8]) -> (Option<&[u8]>, &[u8]) {
    for scheme in ["http://", "https://"] {
        if let Some((start, rest)) = target.split_at_checked(scheme.len())
            && start.eq_ignore_ascii_case(scheme.as_bytes())
        {
            let authority_end = memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len());
            let (authority, path) = rest.split_at(authority_end);
            return (Some(authority), path);
        }
    }
    (None, target)
}

/// Returns whether `value` has only what RFC 3986 §3.2.2 allows in a host and its port. It may be
/// empty.
fn is_valid_host(value: &[u8]) -> bool {
    value.iter().all(|byte| {
        matches!(byte,
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' | b'%'
            | b'!' | b'$' | b'&'..=b',' | b';' | b'=' | b':' | b'[' | b']')
    })
}

/// What the headers that have been read so far say.
#[derive(Default)]
struct Fields<'a> {
    host: &'a [u8],
    /// This counts the `Host` lines.
    hosts: usize,
    content_length: Option<u64>,
    /// This counts the transfer codings, over all `Transfer-Encoding` lines.
    codings: usize,
    ends_chunked: bool,
    close: bool,
    keep_alive: bool,
    expects_continue: bool,
    notable: Notable,
}

impl<'a> Fields<'a> {
    fn read(&mut self, name: &str, value: &'a [u8]) -> Result<(), Refusal> {
        let items = value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii);
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        if is("host") {
            self.host = value;
            self.hosts += 1;
        } else if is("content-length") {
            for item in items {
                self.read_content_length(item)?;
            }
        } else if is("transfer-encoding") {
            for coding in items {
                self.codings += 1;
                self.ends_chunked = coding.eq_ignore_ascii_case(b"chunked");
            }
        } else if is("connection") {
            for option in items {
                self.close |= option.eq_ignore_ascii_case(b"close");
                self.keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
            }
        } else if is("expect") {
            self.expects_continue |= value.eq_ignore_ascii_case(b"100-continue");
        } else if is("authorization") {
            self.notable.authorization = true;
        } else {
            self.notable.proxy |= PROXY_HEADERS.into_iter().any(is);
            self.notable.browser |= BROWSER_HEADERS.into_iter().any(is);
            self.notable.prefer |= is("prefer");
        }
        Ok(())
    }

    /// RFC 9112 §6.3 (5): a repeated length is valid only if every copy is the same.
    fn read_content_length(&mut self, text: &[u8]) -> Result<(), Refusal> {
        let malformed = || Refusal::bad_request("send one Content-Length, in digits");
        let length = parse_length(text).ok_or_else(malformed)?;
        if self.content_length.is_some_and(|first| first != length) {
            return Err(malformed());
        }
        self.content_length = Some(length);
        Ok(())
    }

    fn body_length(&self, http_1_0: bool) -> Result<BodyLength, Refusal> {
        if self.codings == 0 {
            let length = self.content_length.unwrap_or(0);
            return Ok(BodyLength::Exactly(
                usize::try_from(length).unwrap_or(usize::MAX),
            ));
        }
        // RFC 9112 §6.1 and §6.3 (3): a proxy might have framed either of these two differently.
        if http_1_0 {
            return Err(Refusal::bad_request(
                "HTTP/1.0 has no Transfer-Encoding; send Content-Length",
            ));
        }
        if self.content_length.is_some() {
            return Err(Refusal::bad_request(
                "send Content-Length or Transfer-Encoding, not both",
            ));
        }
        // RFC 9112 §6.3 (4): unless chunked is the last coding, the body has no known end.
        if !self.ends_chunked {
            return Err(Refusal::bad_request(
                "the last Transfer-Encoding must be chunked; or send Content-Length",
            ));
        }
        // RFC 9112 §6.1: a coding that the server does not know is answered with 501.
        if self.codings > 1 {
            return Err(Refusal::unknown_coding());
        }
        Ok(BodyLength::Chunked)
    }
}

/// The result saturates, so that an enormous length is too large rather than malformed.
fn parse_length(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    let mut length: u64 = 0;
    for byte in text {
        let digit = char::from(*byte).to_digit(10)?;
        length = length.saturating_mul(10).saturating_add(digit.into());
    }
    Some(length)
}
