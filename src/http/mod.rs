//! HTTP/1.1 framing: bytes in, requests out; responses in, bytes out. No I/O.

mod chunked;
mod head;
mod parser;
mod request;
mod response;
mod target;

pub use parser::{ParseStatus, Parser};
pub use request::{Method, Request};
pub use response::{Cache, Envelope, Framing, JSON, Response, TEXT, Vary, http_date, write_chunk};
pub use target::{Query, decode_path};

#[cfg(test)]
mod tests;
