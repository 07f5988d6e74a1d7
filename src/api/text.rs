//! The text of a write, wherever the request carries it, and the warnings about what became of it.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::view::push_all;
use crate::http::{Method, Request, decode_path};
use crate::protocol::{Losses, Refusal};

/// A message's text or a note's value, before the sweep.
pub(super) struct RawText<'a> {
    pub text: Cow<'a, str>,
    /// Whether bytes that are not UTF-8 were replaced to make it.
    pub was_mended: bool,
}

impl<'a> RawText<'a> {
    pub fn in_field(text: &'a str) -> Self {
        Self {
            text: text.into(),
            was_mended: false,
        }
    }

    pub fn in_path(encoded: &'a [u8]) -> Self {
        match percent_decode(encoded).decode_utf8() {
            Ok(text) => Self {
                text,
                was_mended: false,
            },
            Err(_) => Self {
                text: decode_path(encoded),
                was_mended: true,
            },
        }
    }

    pub fn in_body(request: &Request<'a>) -> Result<Self, Refusal> {
        // The body of a GET means nothing (RFC 9110 §9.3.1).
        let body = if request.method == Method::Post {
            request.body
        } else {
            b""
        };
        match str::from_utf8(body) {
            Ok(text) => Ok(Self::in_field(text)),
            Err(error) => Err(Refusal::body_not_utf8(error.valid_up_to())),
        }
    }
}

/// The signs that a stored write is not what its caller meant.
#[derive(Clone, Copy, Default)]
pub(super) struct Warnings {
    pub has_unknown_parameter: bool,
    pub was_mended: bool,
    pub losses: Losses,
}

impl Warnings {
    /// No warning echoes the request, since even a parameter's name may be part of someone's text.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut warn = |words| push_all(out, ["# warning: ", words, "\n"]);
        if self.has_unknown_parameter {
            warn(
                "this write was stored, and its URL has a parameter that the route does not know. \
                 Either an unencoded ? cut the text short (write it as %3F), or a parameter's name \
                 is misspelled and had no effect.",
            );
        }
        if self.losses.line_break {
            warn(
                "a line break was lost. A message or a topic is always one line; any other note \
                 keeps LF and CR if it is written with lines=1.",
            );
        }
        if self.losses.joiner {
            warn("a joiner (U+200C or U+200D) became a space, which can split a word or an emoji.");
        }
        if self.was_mended {
            warn("bytes that are not UTF-8 became U+FFFD. Percent-encode text as UTF-8.");
        }
    }
}
