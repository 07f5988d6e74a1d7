//! Chunked request bodies (RFC 9112 §7.1), read strictly: httparse's chunk-size parser lets too much through.

use crate::config::limits::{BODY_BYTES_MAX, CHUNK_LINE_BYTES_MAX, HEADER_BYTES_MAX};
use crate::protocol::Refusal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expecting {
    #[default]
    Size,
    Data(usize),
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
    pub fn feed(&mut self, input: &[u8]) -> Result<usize, Refusal> {
        let mut rest = input;
        while !self.is_done() && !rest.is_empty() {
            if let Expecting::Data(missing) = self.expecting {
                let data;
                (data, rest) = rest.split_at(missing.min(rest.len()));
                self.body.extend_from_slice(data);
                self.expecting = if data.len() == missing {
                    Expecting::DataEnd
                } else {
                    Expecting::Data(missing - data.len())
                };
                continue;
            }
            let Some(end) = memchr::memchr(b'\n', &rest[..rest.len().min(CHUNK_LINE_BYTES_MAX)])
            else {
                if rest.len() >= CHUNK_LINE_BYTES_MAX {
                    return Err(malformed());
                }
                break;
            };
            let is_clean = |line: &&[u8]| {
                !line
                    .iter()
                    .any(|byte| byte.is_ascii_control() && *byte != b'\t')
            };
            self.read_line(
                rest[..end]
                    .strip_suffix(b"\r")
                    .filter(is_clean)
                    .ok_or_else(malformed)?,
            )?;
            rest = &rest[end + 1..];
        }
        Ok(input.len() - rest.len())
    }

    fn read_line(&mut self, line: &[u8]) -> Result<(), Refusal> {
        self.expecting = match (self.expecting, line) {
            (Expecting::Size, _) => match chunk_size(line).ok_or_else(malformed)? {
                0 => Expecting::Trailer,
                size if size > BODY_BYTES_MAX - self.body.len() => {
                    return Err(Refusal::body_too_large());
                }
                size => Expecting::Data(size),
            },
            (Expecting::DataEnd, []) => Expecting::Size,
            (Expecting::Trailer, []) => Expecting::Nothing,
            (Expecting::Trailer, field) if is_field(field) => {
                self.trailer_bytes += field.len() + 2;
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

fn is_field(line: &[u8]) -> bool {
    memchr::memchr(b':', line)
        .is_some_and(|colon| colon > 0 && line[..colon].iter().all(u8::is_ascii_graphic))
}

/// Hex digits, then nothing or an extension.
fn chunk_size(line: &[u8]) -> Option<usize> {
    let (digits, rest) = line.split_at(
        line.iter()
            .take_while(|byte| byte.is_ascii_hexdigit())
            .count(),
    );
    if digits.is_empty() || !(rest.is_empty() || rest.trim_ascii_start().starts_with(b";")) {
        return None;
    }
    Some(usize::from_str_radix(std::str::from_utf8(digits).ok()?, 16).unwrap_or(usize::MAX))
}
