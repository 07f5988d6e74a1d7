//! Percent-decoding of paths and queries. A malformed escape stays as typed, and invalid UTF-8
//! becomes U+FFFD.

use std::borrow::Cow;

use percent_encoding::percent_decode;

pub fn decode_path(encoded: &[u8]) -> Cow<'_, str> {
    percent_decode(encoded).decode_utf8_lossy()
}

/// In a query, unlike a path, a plus sign stands for a space.
fn decode_query(encoded: &[u8]) -> Cow<'_, str> {
    if !encoded.contains(&b'+') {
        return decode_path(encoded);
    }
    let spaced: Vec<u8> = encoded
        .iter()
        .map(|byte| if *byte == b'+' { b' ' } else { *byte })
        .collect();
    decode_path(&spaced).into_owned().into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query<'a>(&'a [u8]);

impl<'a> Query<'a> {
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(encoded)
    }

    /// Returns whether decoding replaces nothing.
    pub fn is_utf8(self) -> bool {
        percent_decode(self.0).decode_utf8().is_ok()
    }

    /// Yields the decoded names and values, in order. A name without `=` has an empty value.
    pub fn pairs(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)> {
        self.0
            .split(|byte| *byte == b'&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| {
                let mut halves = pair.splitn(2, |byte| *byte == b'=');
                let name = halves.next().unwrap_or_default();
                let value = halves.next().unwrap_or_default();
                (decode_query(name), decode_query(value))
            })
    }
}
