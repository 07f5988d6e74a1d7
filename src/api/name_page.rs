//! Paging by name, which the listings of rooms and of keys share.

use std::ops::Range;

use super::params::Params;
use super::table::Parameter;
use super::table::parameters::{AFTER_NAME, PREFIX};
use crate::protocol::Name;
use crate::shard::Format;

/// The page of a listing that a request asks for.
pub(super) struct NamePage {
    after: Option<String>,
    prefix: Option<String>,
    pub limit: usize,
    pub format: Format,
}

impl NamePage {
    pub fn new(params: &Params<'_>, limit: &Parameter) -> Self {
        Self {
            after: params.get(&AFTER_NAME).map(str::to_owned),
            prefix: params.get(&PREFIX).map(str::to_owned),
            limit: params.limit(limit),
            format: params.format(),
        }
    }

    /// Whether the request gave `after` or `prefix`, even an empty one.
    pub fn is_ranged(&self) -> bool {
        self.after.is_some() || self.prefix.is_some()
    }

    pub fn range(&self) -> Range<String> {
        name_range(self.after.as_deref(), self.prefix.as_deref().unwrap_or(""))
    }

    /// The URL of the page after the one that ends with `last`.
    pub fn next_url(&self, path: &str, last: Name) -> String {
        let mut url = format!("{path}?after={last}");
        // A prefix that matched a name holds nothing that needs encoding.
        if let Some(prefix) = &self.prefix
            && !prefix.is_empty()
        {
            url += &format!("&prefix={prefix}");
        }
        url += &format!("&limit={}", self.limit);
        if self.format == Format::Json {
            url += "&format=json";
        }
        url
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
