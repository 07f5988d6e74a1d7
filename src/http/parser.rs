//! Finds where a request ends in a growing buffer, looking at each byte once.

use std::ops::Range;

use super::chunked::Decoder;
use super::head::{BodyLength, Head};
use super::request::{TOKEN_PREFIX, split_target, split_token_prefix};
use super::{CRLF, Method, Notable, Query, Request};
use crate::config::limits::{
    BODY_BYTES_MAX, HEADER_BYTES_MAX, HEADERS_MAX, REQUEST_LINE_BYTES_MAX,
};
use crate::protocol::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseStatus {
    NeedsHead,
    /// `send_continue` is true once, when the client is waiting for `100 Continue`.
    NeedsBody {
        send_continue: bool,
    },
    Complete,
}

/// Reads one request after another from a connection's buffer. Its positions index that buffer.
///
/// After a refusal the framing is lost, and the connection must close.
#[derive(Debug, Default)]
pub struct Parser {
    /// Where this request begins; what lies before it has been answered.
    start: usize,
    /// The search for the next line break goes on from here.
    scanned: usize,
    /// The line of the head that is being read begins here.
    line_start: usize,
    request_line: Option<Range<usize>>,
    /// This counts the header lines that have arrived.
    headers: usize,
    head: Option<Head>,
    /// The decoder is boxed because few requests need one, and every connection has a parser.
    chunks: Option<Box<Decoder>>,
}

impl Parser {
    /// Reads as far as `buffer` goes. Call it again whenever the buffer has grown.
    ///
    /// A request that may write a note can have a body of `note_body_bytes_max`.
    pub fn advance(
        &mut self,
        buffer: &mut Vec<u8>,
        note_body_bytes_max: usize,
    ) -> Result<ParseStatus, Refusal> {
        if self.head.is_none() {
            let Some(line) = self.find_end_of_head(buffer)? else {
                // Dropping what has been answered moves every position, so the rest is scanned
                // again.
                if self.start > 0 {
                    buffer.drain(..self.start);
                    *self = Self::default();
                    return self.advance(buffer, note_body_bytes_max);
                }
                return Ok(ParseStatus::NeedsHead);
            };
            let head = Head::parse(buffer, line, self.scanned)?;
            if let BodyLength::Exactly(length) = head.body
                && length > BODY_BYTES_MAX
            {
                let bytes_max = body_bytes_max(&head, buffer, note_body_bytes_max);
                if length > bytes_max {
                    return Err(Refusal::body_too_large(bytes_max));
                }
            }
            self.head = Some(head);
        }
        let head = self.head.as_mut().expect("just parsed");
        let body_start = head.header_lines.end;
        let complete = match head.body {
            BodyLength::Exactly(length) => buffer.len() - body_start >= length,
            BodyLength::Chunked => {
                let bytes_max = body_bytes_max(head, buffer, note_body_bytes_max);
                let decoder = self.chunks.get_or_insert_default();
                // Dropping the framing as it is read keeps a flood of tiny chunks from growing the
                // buffer.
                let used = decoder.feed(&buffer[body_start..], bytes_max)?;
                buffer.drain(body_start..body_start + used);
                decoder.is_done()
            }
        };
        if complete {
            return Ok(ParseStatus::Complete);
        }
        let send_continue = std::mem::take(&mut head.expects_continue);
        Ok(ParseStatus::NeedsBody { send_continue })
    }

    /// Returns the request that `advance` has just called complete.
    pub fn request<'a>(&'a self, buffer: &'a [u8]) -> Request<'a> {
        let head = self.head.as_ref().expect("a complete request");
        let body = match &self.chunks {
            Some(decoder) => &decoder.body,
            None => &buffer[head.header_lines.end..self.end()],
        };
        Self::assemble(head, buffer, body)
    }

    /// Returns the request without its body, as soon as its head has arrived.
    pub fn head<'a>(&self, buffer: &'a [u8]) -> Option<Request<'a>> {
        Some(Self::assemble(self.head.as_ref()?, buffer, &[]))
    }

    /// Returns false if the request carries no token, and costs less than looking for one.
    pub fn may_carry_token(&self, buffer: &[u8]) -> bool {
        self.head.as_ref().is_some_and(|head| {
            head.notable.authorization || buffer[head.target.clone()].starts_with(TOKEN_PREFIX)
        })
    }

    fn assemble<'a>(head: &Head, buffer: &'a [u8], body: &'a [u8]) -> Request<'a> {
        let (path, query) = split_target(&buffer[head.target.clone()]);
        let (prefix_token, path) = split_token_prefix(path);
        Request {
            method: head.method,
            path: if path.is_empty() { b"/" } else { path },
            prefix_token,
            query,
            body,
            http_1_0: head.http_1_0,
            keep_alive: head.keep_alive,
            notable: head.notable,
            host: &buffer[head.host.clone()],
            header_lines: &buffer[head.header_lines.clone()],
        }
    }

    /// Returns as much of a refused request as its reply depends on: whether it is a HEAD, and its
    /// whole header lines.
    pub fn fragment<'a>(&self, buffer: &'a [u8]) -> Request<'a> {
        let is_head = buffer
            .get(self.start..)
            .is_some_and(|request| request.trim_ascii_start().starts_with(b"HEAD "));
        let header_lines = self
            .request_line
            .as_ref()
            .and_then(|line| buffer.get(line.end + CRLF.len()..self.line_start));
        Request {
            method: if is_head { Method::Head } else { Method::Other },
            path: b"/",
            prefix_token: None,
            query: Query::new(&[]),
            body: &[],
            http_1_0: false,
            keep_alive: false,
            notable: Notable::default(),
            host: &[],
            header_lines: header_lines.unwrap_or_default(),
        }
    }

    /// Returns whether any of a request has arrived. Some clients send line breaks after a body,
    /// and those do not count.
    pub fn has_begun(&self, buffer: &[u8]) -> bool {
        self.request_line.is_some() || !matches!(&buffer[self.line_start..], b"" | b"\r")
    }

    /// Returns the size of the request, as far as it has arrived.
    pub fn bytes_received(&self, buffer: &[u8]) -> usize {
        let end = match self.head {
            Some(_) => self.end().min(buffer.len()),
            None => buffer.len(),
        };
        end.saturating_sub(self.start) + self.decoded_bytes()
    }

    /// Returns how much is pipelined behind the complete request.
    pub fn bytes_behind(&self, buffer: &[u8]) -> usize {
        buffer.len() - self.end()
    }

    /// Steps past the complete request, to whatever was pipelined behind it.
    pub fn finish(&mut self, buffer: &mut Vec<u8>) {
        let mut start = self.end();
        // Moving the rest only when it is the smaller part keeps a long pipeline linear, and the
        // buffer bounded.
        if start >= buffer.len() - start {
            buffer.drain(..start);
            start = 0;
        }
        *self = Self {
            start,
            scanned: start,
            line_start: start,
            ..Self::default()
        };
    }

    /// Returns the memory that a chunked body holds outside the buffer.
    pub fn decoded_bytes(&self) -> usize {
        self.chunks
            .as_ref()
            .map_or(0, |chunks| chunks.body.capacity())
    }

    /// Returns the position just past the complete request.
    fn end(&self) -> usize {
        let head = self.head.as_ref().expect("a complete request");
        match head.body {
            BodyLength::Exactly(length) => head.header_lines.end + length,
            // `advance` has moved a chunked body out of the buffer.
            BodyLength::Chunked => head.header_lines.end,
        }
    }

    /// Returns the request line once the empty line has arrived, and leaves `scanned` just past
    /// that.
    fn find_end_of_head(&mut self, buffer: &[u8]) -> Result<Option<Range<usize>>, Refusal> {
        while let Some(offset) = memchr::memchr(b'\n', &buffer[self.scanned..]) {
            let newline = self.scanned + offset;
            self.check_size(newline)?;
            // RFC 9112 §2.2 lets a recipient accept a bare LF; a proxy that did otherwise would see
            // other headers.
            if !buffer[self.line_start..newline].ends_with(b"\r") {
                return Err(Refusal::bad_request(
                    "end each line of the head with CRLF, not a bare LF",
                ));
            }
            let line = self.line_start..newline - 1;
            self.scanned = newline + 1;
            self.line_start = newline + 1;
            let Some(request_line) = &self.request_line else {
                // RFC 9112 §2.2: empty lines before a request are skipped.
                if !line.is_empty() {
                    self.request_line = Some(line);
                }
                continue;
            };
            if line.is_empty() {
                return Ok(Some(request_line.clone()));
            }
            if self.headers == HEADERS_MAX {
                return Err(Refusal::headers_too_large());
            }
            self.headers += 1;
        }
        self.scanned = buffer.len();
        self.check_size(buffer.len())?;
        Ok(None)
    }

    /// Refuses a head that has outgrown its limits. `newline` is the earliest position at which the
    /// current line can end; the CR before it does not count.
    fn check_size(&self, newline: usize) -> Result<(), Refusal> {
        match &self.request_line {
            None if newline - self.start > REQUEST_LINE_BYTES_MAX + 1 => {
                Err(Refusal::uri_too_long())
            }
            Some(line) if newline - (line.end + CRLF.len()) > HEADER_BYTES_MAX + 1 => {
                Err(Refusal::headers_too_large())
            }
            _ => Ok(()),
        }
    }
}

/// Notes are written under `/kv/`, and by MCP's tools.
fn body_bytes_max(head: &Head, buffer: &[u8], note_body_bytes_max: usize) -> usize {
    let path = Parser::assemble(head, buffer, &[]).path;
    if path.starts_with(b"/kv/") || path.starts_with(b"/mcp") {
        note_body_bytes_max
    } else {
        BODY_BYTES_MAX
    }
}
