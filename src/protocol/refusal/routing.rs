//! The refusals of a request for its framing or its route.

use super::{Kind, Refusal};
use crate::config::limits::*;

impl Refusal {
    pub fn bad_request(cause: &str) -> Self {
        Self::new(Kind::BadRequest, format_args!(" {cause}."))
    }

    pub fn unknown_coding() -> Self {
        Self::new(
            Kind::UnknownCoding,
            " the only transfer coding here is chunked. Send the body uncompressed.",
        )
    }

    pub fn uri_too_long() -> Self {
        let rest = format_args!(
            " a request line holds {REQUEST_LINE_BYTES_MAX} bytes. Send less text, or POST it."
        );
        Self::new(Kind::UriTooLong, rest)
    }

    pub fn headers_too_large() -> Self {
        let rest = format_args!(
            " send at most {HEADERS_MAX} headers, and {HEADER_BYTES_MAX} bytes of them."
        );
        Self::new(Kind::HeadersTooLarge, rest)
    }

    pub fn body_too_large(bytes_max: usize) -> Self {
        let rest =
            format_args!(" a body holds {bytes_max} bytes. Split the text over several writes.");
        Self::new(Kind::BodyTooLarge, rest)
    }

    pub fn timeout() -> Self {
        let head = HEAD_TIMEOUT.as_secs();
        let body = BODY_TIMEOUT.as_secs();
        Self::new(
            Kind::Timeout,
            format_args!(" send a request's head within {head}s, and its body within {body}s."),
        )
    }

    pub fn no_route() -> Self {
        Self::new(Kind::NoRoute, include_str!("routes.txt").trim_end())
    }

    pub fn wrong_method(allowed: &str) -> Self {
        Self::new(
            Kind::WrongMethod,
            format_args!(" this path takes {allowed}. /llms.txt describes each route."),
        )
    }

    pub fn no_oauth() -> Self {
        Self::not_configured(
            "this server has no OAuth. Give your MCP client the token: put /t/<token> before /mcp in \
             its URL, or set its header Authorization: Bearer <token>.",
        )
    }

    pub fn not_configured(cause: &str) -> Self {
        Self::new(Kind::NotConfigured, format_args!(" {cause}"))
    }
}
