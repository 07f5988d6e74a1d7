//! HTTP/1.1 framing: bytes in, requests out; responses in, bytes out. No I/O.

mod chunked;
mod head;
mod parser;
mod request;
mod response;
mod target;

pub use parser::{ParseStatus, Parser};
pub use request::{Method, Notable, Request, TOKEN_PLACEHOLDER, split_port};
pub use response::{
    Cache, Envelope, Framing, HEAD_BYTES_TYPICAL, JSON, Response, TEXT, Vary, http_date,
    write_chunk,
};
pub use target::{Query, decode_path};

/// Every line of a head, and of a chunked body's framing, ends with these bytes.
const CRLF: &[u8] = b"\r\n";

#[cfg(test)]
mod tests;
