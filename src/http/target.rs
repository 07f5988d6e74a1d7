//! Percent-decoding of paths and queries. A malformed escape stays as typed, and invalid UTF-8
//! becomes U+FFFD.

use std::borrow::Cow;

use percent_encoding::percent_decode;

pub fn decode_path(encoded: &[u8]) -> Cow<'_, str> {
    percent_decode(encoded).decode_utf8_lossy()
}

/// In a query, unlike a path, a plus sign stands for a space.
fn decode_query(encoded: &[u8]) -> Cow<'_, [u8]> {
    if !encoded.contains(&b'+') {
        return percent_decode(encoded).into();
    }
    let spaced: Vec<u8> = encoded
        .iter()
        .map(|byte| if *byte == b'+' { b' ' } else { *byte })
        .collect();
    percent_decode(&spaced).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query<'a>(&'a [u8]);

impl<'a> Query<'a> {
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(encoded)
    }

    /// Yields the decoded names and values, in order. A name without `=` has an empty value. A
    /// value stays bytes, so that its reader can tell whether it was UTF-8.
    pub fn pairs(self) -> impl Iterator<Item = (Cow<'a, str>, Cow<'a, [u8]>)> {
        self.0
            .split(|byte| *byte == b'&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| {
                let mut halves = pair.splitn(2, |byte| *byte == b'=');
                let name = halves.next().unwrap_or_default();
                let value = halves.next().unwrap_or_default();
                let name = match decode_query(name) {
                    Cow::Borrowed(name) => String::from_utf8_lossy(name),
                    Cow::Owned(name) => String::from_utf8_lossy(&name).into_owned().into(),
                };
                (name, decode_query(value))
            })
    }
}
