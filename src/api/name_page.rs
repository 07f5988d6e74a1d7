//! Paging by name, which the listings of rooms and of keys share.

use std::ops::Range;

use crate::protocol::Name;
use crate::protocol::reply::{Destination, Hint};
use crate::protocol::request::Form;

/// The page of a listing that a request asks for.
pub(super) struct NamePage<'a> {
    pub after: Option<&'a str>,
    pub prefix: Option<&'a str>,
    pub limit: usize,
    pub form: Form,
}

impl NamePage<'_> {
    /// Whether the request gave `after` or `prefix`, even an empty one.
    pub fn is_ranged(&self) -> bool {
        self.after.is_some() || self.prefix.is_some()
    }

    pub fn range(&self) -> Range<String> {
        name_range(self.after, self.prefix.unwrap_or(""))
    }

    /// The hint that asks for the page after the one that ends with `last`.
    pub fn next(&self, listing: Destination, last: Name) -> Hint {
        Hint::from(listing)
            .names("after", Some(last))
            .names("prefix", self.prefix.filter(|prefix| !prefix.is_empty()))
            .number("limit", self.limit as u64)
            .names("format", (self.form == Form::Json).then_some("json"))
    }
}

/// The names that start with `prefix` and sort after `after`. Every character of a name sorts
/// above a space and below a tilde.
pub(super) fn name_range(after: Option<&str>, prefix: &str) -> Range<String> {
    let mut start = prefix.to_owned();
    if let Some(after) = after {
        start = start.max(format!("{after} "));
    }
    start..format!("{prefix}~")
}
