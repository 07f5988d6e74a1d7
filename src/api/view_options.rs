//! What a request asks of a room's view beyond its cursor: the form, and the filter.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::params::Params;
use super::table::parameters::{AUTHOR, SEARCH, SIGNERS};
use crate::protocol::{Filter, Refusal};
use crate::shard::Format;

const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// Spells `&q=<text>` for a URL.
pub(super) fn search_parameter(text: &str) -> String {
    format!("&q={}", utf8_percent_encode(text, QUERY_ESCAPES))
}

pub(super) struct ViewOptions {
    pub format: Format,
    /// Whether a text view shows each signer's whole DID.
    pub shows_whole_dids: bool,
    pub filter: Option<Filter>,
}

impl ViewOptions {
    /// The view that a write answers with takes no filter.
    pub fn unfiltered(params: &Params<'_>, format: Format) -> Result<Self, Refusal> {
        let shows_whole_dids = match params.get(&SIGNERS) {
            None | Some("") => false,
            Some(word) if word.eq_ignore_ascii_case("full") => format == Format::Text,
            Some(_) => {
                return Err(Refusal::bad_field(
                    SIGNERS.name,
                    "send signers=full, or leave it out.",
                ));
            }
        };
        Ok(Self {
            format,
            shows_whole_dids,
            filter: None,
        })
    }

    pub fn of_read(params: &Params<'_>, format: Format) -> Result<Self, Refusal> {
        let text = params.search(&SEARCH)?;
        let author = params.get(&AUTHOR).unwrap_or_default();
        let filter = Filter::parse(text, author)?;
        Ok(Self {
            filter,
            ..Self::unfiltered(params, format)?
        })
    }

    /// The form to ask a shard for. It keeps text lines only with the short form of a signer, so
    /// lines with whole DIDs are made from its JSON.
    pub fn page_format(&self) -> Format {
        if self.shows_whole_dids {
            Format::Json
        } else {
            self.format
        }
    }

    /// The parameters that carry these options on to the next request, each after an `&`.
    pub fn query(&self) -> String {
        let mut query = String::new();
        if let Some(text) = self.filter.as_ref().and_then(Filter::text) {
            query += &search_parameter(text);
        }
        // Neither a nick nor a DID holds anything that needs encoding.
        if let Some(author) = self.filter.as_ref().and_then(Filter::author) {
            query += &format!("&from={author}");
        }
        if self.shows_whole_dids {
            query += "&signers=full";
        }
        query
    }
}
