//! Decodes chunked request bodies (RFC 9112 §7.1).
//!
//! httparse has a parser for chunk sizes, but it accepts lines that a proxy might read differently.

use super::CRLF;
use crate::config::limits::{CHUNK_LINE_BYTES_MAX, HEADER_BYTES_MAX};
use crate::protocol::Refusal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    Size,
    /// This many bytes of the current chunk are still to come.
    Data(usize),
    /// The CRLF that follows a chunk's bytes comes next.
    DataEnd,
    Trailer,
    Nothing,
}

#[derive(Debug, Default)]
pub(super) struct Decoder {
    pub body: Vec<u8>,
    expecting: Expecting,
    trailer_bytes: usize,
}

fn malformed() -> Refusal {
    Refusal::bad_request("a chunk is malformed; send its size in hex, CRLF, its bytes, CRLF")
}

impl Decoder {
    pub fn is_done(&self) -> bool {
        self.expecting == Expecting::Nothing
    }

    /// Returns how many bytes of `input` it has used.
    pub fn feed(&mut self, input: &[u8], bytes_max: usize) -> Result<usize, Refusal> {
        let mut rest = input;
        while !self.is_done() && !rest.is_empty() {
            if let Expecting::Data(missing) = self.expecting {
                let used = self.read_data(rest, missing);
                rest = &rest[used..];
            } else if let Some(line) = first_line(rest)? {
                self.read_line(line, bytes_max)?;
                rest = &rest[line.len() + CRLF.len()..];
            } else {
                break;
            }
        }
        Ok(input.len() - rest.len())
    }

    /// Copies as much of the current chunk as `input` holds, and returns how many bytes that was.
    fn read_data(&mut self, input: &[u8], missing: usize) -> usize {
        let used = missing.min(input.len());
        self.body.extend_from_slice(&input[..used]);
        self.expecting = if used == missing {
            Expecting::DataEnd
        } else {
            Expecting::Data(missing - used)
        };
        used
    }

    fn read_line(&mut self, line: &[u8], bytes_max: usize) -> Result<(), Refusal> {
        self.expecting = match (self.expecting, line) {
            (Expecting::Size, _) => match chunk_size(line).ok_or_else(malformed)? {
                0 => Expecting::Trailer,
                size if size > bytes_max - self.body.len() => {
                    return Err(Refusal::body_too_large(bytes_max));
                }
                size => Expecting::Data(size),
            },
            (Expecting::DataEnd, []) => Expecting::Size,
            (Expecting::Trailer, []) => Expecting::Nothing,
            (Expecting::Trailer, field) if is_field(field) => {
                self.trailer_bytes += field.len() + CRLF.len();
                if self.trailer_bytes > HEADER_BYTES_MAX {
                    return Err(Refusal::headers_too_large());
                }
                Expecting::Trailer
            }
            _ => return Err(malformed()),
        };
        Ok(())
    }
}

/// Returns the first line of `input` without its CRLF, or `None` if it has not all arrived.
fn first_line(input: &[u8]) -> Result<Option<&[u8]>, Refusal> {
    let searched = &input[..input.len().min(CHUNK_LINE_BYTES_MAX)];
    let Some(newline) = memchr::memchr(b'\n', searched) else {
        if input.len() >= CHUNK_LINE_BYTES_MAX {
            return Err(malformed());
        }
        return Ok(None);
    };
    let line = input[..newline].strip_suffix(b"\r").ok_or_else(malformed)?;
    let is_forbidden = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
    if line.iter().any(is_forbidden) {
        return Err(malformed());
    }
    Ok(Some(line))
}

/// Returns whether a line of the trailer has the form `name:value`.
fn is_field(line: &[u8]) -> bool {
    let Some(colon) = memchr::memchr(b':', line) else {
        return false;
    };
    let name = &line[..colon];
    !name.is_empty() && name.iter().all(u8::is_ascii_graphic)
}

/// Parses a size line, which is hex digits followed by nothing or by an extension.
fn chunk_size(line: &[u8]) -> Option<usize> {
    let digit_count = line
        .iter()
        .take_while(|byte| byte.is_ascii_hexdigit())
        .count();
    let (digits, rest) = line.split_at(digit_count);
    let ends_well = rest.is_empty() || rest.trim_ascii_start().starts_with(b";");
    if digits.is_empty() || !ends_well {
        return None;
    }
    let digits = std::str::from_utf8(digits).ok()?;
    // Only an overflow can fail here, and such a size is too large rather than malformed.
    Some(usize::from_str_radix(digits, 16).unwrap_or(usize::MAX))
}
