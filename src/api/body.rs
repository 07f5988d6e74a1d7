//! POST bodies: one JSON object, whatever the `Content-Type` says.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::params;
use crate::protocol::{Credentials, Refusal, mend_json};

/// A GET write has an empty one.
#[derive(Default)]
pub(super) struct Body(Option<Map<String, Value>>);

impl Body {
    pub fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
        match serde_json::from_slice(&mend_json(bytes)) {
            Ok(Value::Object(fields)) => Ok(Self(Some(fields))),
            Ok(_) => Err(Refusal::not_json("it is JSON, but not an object")),
            Err(_) if bytes.is_empty() => Err(Refusal::not_json("it is empty")),
            Err(_) if std::str::from_utf8(bytes).is_err() => {
                Err(Refusal::not_json("it is not UTF-8"))
            }
            Err(error) => Err(Refusal::not_json(error)),
        }
    }

    pub fn required(&self, field: &str) -> Result<&str, Refusal> {
        match self.0.as_ref().and_then(|fields| fields.get(field)) {
            None => Err(Refusal::bad_field(
                field,
                format_args!("required. Add \"{field}\" to the JSON object."),
            )),
            Some(value) => value.as_str().ok_or_else(|| not_a_string(field)),
        }
    }

    pub fn optional(&self, field: &str) -> Result<Option<&str>, Refusal> {
        self.present(field)
            .map(|value| value.as_str().ok_or_else(|| not_a_string(field)))
            .transpose()
    }

    /// The inner `None` is a value that is no flag.
    pub fn flag(&self, field: &str) -> Option<Option<bool>> {
        self.present(field).map(|value| match value {
            Value::Bool(flag) => Some(*flag),
            Value::String(text) => params::flag(text),
            Value::Number(number) => params::flag(&number.to_string()),
            _ => None,
        })
    }

    /// A write is signed if its `did` is not blank.
    pub fn credentials(&self) -> Result<Option<Credentials>, Refusal> {
        let Some(did) = self
            .optional("did")?
            .map(str::trim)
            .filter(|did| !did.is_empty())
        else {
            return Ok(None);
        };
        let signature = self.required("sig")?;
        let nonce: Cow<'_, str> = match self.present("nonce") {
            Some(Value::Number(number)) if !number.is_f64() => number.to_string().into(),
            // The parser makes a float of an integer that is too long.
            Some(Value::Number(number)) if number.as_f64() >= Some(u64::MAX as f64) => {
                return Err(Refusal::bad_nonce());
            }
            _ => self.required("nonce")?.into(),
        };
        Credentials::parse(did, signature, &nonce).map(Some)
    }

    /// `null` is how many clients leave a field out.
    fn present(&self, field: &str) -> Option<&Value> {
        self.0.as_ref()?.get(field).filter(|value| !value.is_null())
    }
}

fn not_a_string(field: &str) -> Refusal {
    Refusal::bad_field(field, "must be a string")
}

/// A parameter that may come in the query or the body. Picking one of two that differ would be a guess.
pub(super) fn either<T: PartialEq>(
    field: &str,
    query: Option<T>,
    body: Option<T>,
) -> Result<Option<T>, Refusal> {
    match (query, body) {
        (Some(query), Some(body)) if query != body => Err(Refusal::bad_field(
            field,
            "the query and the body give different values. Send it in one place.",
        )),
        (query, body) => Ok(query.or(body)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (json, text) in [
            (r#"{"t":"\ud83d\ude00"}"#, "😀"),
            (r#"{"t":"a\uD83D"}"#, "a\u{200b}"),
            (r#"{"t":"\ude00\ud83d\ud83d\ude00"}"#, "\u{200b}\u{200b}😀"),
            (r#"{"t":"\\ud83d"}"#, r"\ud83d"),
            ("\u{feff}{\"t\":\"x\"}", "x"),
        ] {
            assert_eq!(
                Body::parse(json.as_bytes()).unwrap().required("t"),
                Ok(text)
            );
        }
    }

    #[test]
    fn a_body_that_is_no_object_says_why() {
        for (bytes, cause) in [
            (&b""[..], "empty"),
            (b"[]", "not an object"),
            (b"{\"\xe9\":1}", "UTF-8"),
            (b"{\\", "line 1"),
        ] {
            let refusal = Body::parse(bytes).err().unwrap();
            assert!(
                refusal.body().starts_with("400 body must be JSON")
                    && refusal.body().contains(cause),
                "{cause}"
            );
        }
    }
}
