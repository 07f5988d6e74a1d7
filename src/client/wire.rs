//! A typed request as HTTP carries it.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value};

use crate::protocol::request::{Access, Operation, Request};

const QUERY_ESCAPES: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b':')
    .remove(b',');

pub struct Wire {
    /// The path and the query.
    pub target: String,
    /// A write is a POST of this JSON object. A read is a GET, and has none.
    pub body: Vec<u8>,
    /// How long the server is asked to hold its reply.
    pub wait_seconds: f64,
}

impl Wire {
    /// `format` takes the place of the request's own.
    pub fn new(request: &Request<'_>, format: Option<&str>) -> Self {
        let operation = request.operation();
        // A take has nothing to send, and so has only a route by GET.
        let is_write = operation.access() == Access::Write && operation != Operation::Take;
        let mut parameters = request.parameters();
        parameters.extend(format.map(|format| ("format".to_owned(), format.into())));
        let wait_seconds = parameters
            .get("wait")
            .and_then(Value::as_f64)
            .unwrap_or_default();

        let mut path = operation.path().to_owned();
        let mut query = String::new();
        let mut fields = Map::new();
        for (name, value) in parameters {
            let text = match &value {
                Value::String(text) => text.clone(),
                Value::Bool(_) => "1".to_owned(),
                number => number.to_string(),
            };
            let placeholder = format!("{{{name}}}");
            if path.contains(&placeholder) {
                // Only names go into a path, and they need no encoding.
                path = path.replace(&placeholder, &text);
            } else if is_write && name != "format" && name != "signers" {
                fields.insert(name, value);
            } else {
                let separator = if query.is_empty() { '?' } else { '&' };
                let _ = write!(
                    query,
                    "{separator}{name}={}",
                    utf8_percent_encode(&text, QUERY_ESCAPES)
                );
            }
        }
        let body = if is_write {
            Value::Object(fields).to_string().into()
        } else {
            Vec::new()
        };
        Self {
            target: path + &query,
            body,
            wait_seconds,
        }
    }
}
