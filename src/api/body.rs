//! POST bodies: one JSON object, whatever the `Content-Type` says.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::params::Flag;
use super::table::parameters::{DID, NONCE, SIG};
use super::table::{self, Operation, Parameter};
use crate::http::Request;
use crate::protocol::{Credentials, Refusal, mend_json};

/// The fields of a write's body. One without a JSON body has `None`, which costs nothing to make.
pub(super) struct Body(Option<Map<String, Value>>);

impl Body {
    pub const NONE: Self = Self(None);

    /// Parses the request's body if the operation takes one in JSON.
    pub fn of(request: &Request<'_>, operation: &Operation) -> Result<Self, Refusal> {
        match &operation.body {
            table::Body::Json(object) if object.is_required || !request.body.is_empty() => {
                Self::parse(request.body)
            }
            _ => Ok(Self::NONE),
        }
    }

    fn parse(bytes: &[u8]) -> Result<Self, Refusal> {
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

    pub fn required(&self, parameter: &Parameter) -> Result<&str, Refusal> {
        let name = parameter.name;
        match self.field(parameter) {
            Some(value) => as_string(parameter, value),
            None => Err(Refusal::bad_field(
                name,
                format_args!("required. Add \"{name}\" to the JSON object."),
            )),
        }
    }

    /// Takes `null` as absent, since that is how many clients leave a field out.
    pub fn optional(&self, parameter: &Parameter) -> Result<Option<&str>, Refusal> {
        match self.field(parameter) {
            None | Some(Value::Null) => Ok(None),
            Some(value) => as_string(parameter, value).map(Some),
        }
    }

    /// A field that should be a number, as text. The caller checks that it is one.
    pub fn digits(&self, parameter: &Parameter) -> Option<Cow<'_, str>> {
        match self.field(parameter)? {
            Value::Null => None,
            Value::String(text) => Some(text.into()),
            // A program that computes a number may spell it 60.0, which to JSON is the same as 60.
            Value::Number(number) if number.is_f64() => Some(number.as_f64()?.to_string().into()),
            other => Some(other.to_string().into()),
        }
    }

    pub fn flag(&self, parameter: &Parameter) -> Option<Flag> {
        match self.field(parameter)? {
            Value::Null => None,
            Value::Bool(true) => Some(Flag::Yes),
            Value::Bool(false) => Some(Flag::No),
            Value::String(text) => Some(Flag::parse(text)),
            Value::Number(number) => Some(Flag::parse(&number.to_string())),
            Value::Array(_) | Value::Object(_) => Some(Flag::Unclear),
        }
    }

    /// A write is signed if its `did` is not blank.
    pub fn credentials(&self) -> Result<Option<Credentials>, Refusal> {
        let did = self.optional(&DID)?.unwrap_or_default().trim();
        if did.is_empty() {
            return Ok(None);
        }
        let signature = self.required(&SIG)?;
        let nonce: Cow<'_, str> = match self.field(&NONCE) {
            Some(Value::Number(number)) if !number.is_f64() => number.to_string().into(),
            // The parser makes a float of an integer that is too long.
            Some(Value::Number(number)) if number.as_f64() >= Some(u64::MAX as f64) => {
                return Err(Refusal::bad_nonce());
            }
            _ => self.required(&NONCE)?.into(),
        };
        Credentials::parse(did, signature, &nonce).map(Some)
    }

    fn field(&self, parameter: &Parameter) -> Option<&Value> {
        self.0.as_ref()?.get(parameter.name)
    }
}

fn as_string<'a>(parameter: &Parameter, value: &'a Value) -> Result<&'a str, Refusal> {
    let text = value.as_str();
    text.ok_or_else(|| Refusal::bad_field(parameter.name, "must be a string"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::table::parameters::TEXT;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (json, text) in [
            (r#"{"text":"\ud83d\ude00"}"#, "😀"),
            (r#"{"text":"a\uD83D"}"#, "a\0"),
            (r#"{"text":"\ude00\ud83d\ud83d\ude00"}"#, "\0\0😀"),
            (r#"{"text":"\\ud83d"}"#, r"\ud83d"),
            ("\u{feff}{\"text\":\"x\"}", "x"),
        ] {
            assert_eq!(
                Body::parse(json.as_bytes()).unwrap().required(&TEXT),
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
