//! What a request asks of a room's view beyond its cursor: the form, and the filter.

use crate::api::{Backend, Exchange};
use crate::protocol::reply::Hint;
use crate::protocol::request::Form;
use crate::protocol::{Filter, Refusal};
use crate::shard::Format;

pub(super) struct ViewOptions {
    pub form: Form,
    /// Whether a text view shows each signer's whole DID.
    pub shows_whole_dids: bool,
    pub filter: Option<Filter>,
}

impl ViewOptions {
    pub fn new(form: Form, filter: Option<Filter>, signers: Option<&str>) -> Result<Self, Refusal> {
        let shows_whole_dids = match signers {
            None | Some("") => false,
            Some(word) if word.eq_ignore_ascii_case("full") => form != Form::Json,
            Some(_) => {
                return Err(Refusal::bad_field(
                    "signers",
                    "send signers=full, or leave it out.",
                ));
            }
        };
        Ok(Self {
            form,
            shows_whole_dids,
            filter,
        })
    }

    /// A request that reads the events room must call this, so that it shows only what is in scope.
    pub fn keep_to_scope(&mut self, exchange: &Exchange<'_, impl Backend>) {
        if let Some(scope) = exchange.listing_scope() {
            self.filter = Some(Filter::within(scope.clone(), self.filter.take()));
        }
    }

    /// The form to ask a shard for. It keeps text lines only with the short form of a signer, so
    /// lines with whole DIDs are made from its JSON.
    pub fn page_format(&self) -> Format {
        if self.shows_whole_dids || self.form == Form::Json {
            Format::Json
        } else {
            Format::Text
        }
    }

    /// Carries these options on to the request that `hint` stands for.
    pub fn carry_on(&self, mut hint: Hint) -> Hint {
        if let Some(filter) = &self.filter {
            hint = hint
                .text("q", filter.text())
                .names("from", filter.author())
                .names("for", filter.addressee());
        }
        hint.names("signers", self.shows_whole_dids.then_some("full"))
    }
}
