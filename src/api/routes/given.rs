//! Gathers the parameters of an HTTP request from its path, its query and its body.

use std::borrow::Cow;

use percent_encoding::percent_decode;
use serde_json::{Map, Value};

use super::{Body, Path, Route};
use crate::http::{Method, Request};
use crate::protocol::request::{Access, Given, SetNote, Source};
use crate::protocol::{Refusal, looks_like_utf_16, mend_json};

impl Route {
    /// Whether the route takes the parameter from its query. What a write stores, and who writes it,
    /// never come from there.
    pub fn takes_in_query(&self, name: &str) -> bool {
        let is_content = matches!(name, "from" | "text" | "value" | "did" | "sig" | "nonce");
        let is_written = is_content && self.access() == Access::Write;
        !is_path_only(name) && !is_written
    }

    /// Whether the route takes the parameter from a JSON body.
    pub fn takes_in_body(&self, name: &str) -> bool {
        let shapes_the_view = matches!(name, "format" | "signers");
        matches!(self.body, Body::Json | Body::OptionalJson)
            && !is_path_only(name)
            && !shapes_the_view
    }

    pub fn given<'a>(&self, path: &Path<'a>, request: &Request<'a>) -> Given<'a> {
        let mut given = Given::default();
        for (name, segment) in path.parameters() {
            given.add(Source::Direct, *name, decode_segment(segment));
        }
        for (name, value) in request.query.pairs() {
            let source = if self.takes_in_query(&name) {
                Source::Query
            } else {
                Source::Stray
            };
            given.add(source, name, value);
        }
        if let Err(refusal) = self.add_body(request, &mut given) {
            given.refuse_body(refusal);
        }
        given
    }

    fn add_body<'a>(&self, request: &Request<'a>, given: &mut Given<'a>) -> Result<(), Refusal> {
        match self.body {
            Body::None => {}
            Body::OptionalJson if request.body.is_empty() => {}
            Body::Json | Body::OptionalJson => {
                let fields = parse_object(request.body)?.into_iter();
                for (name, value) in fields.filter(|(name, _)| self.takes_in_body(name)) {
                    given.add_json(name, value);
                }
            }
            // The body of a GET means nothing (RFC 9110 §9.3.1).
            Body::Text(name) if request.method == Method::Get => {
                given.add(Source::Direct, name, &b""[..])
            }
            Body::Text(name) => {
                let text = parse_text(request.body)?;
                if name == "value" {
                    SetNote::refuse_request_as_value(text)?;
                }
                given.add(Source::Direct, name, request.body);
            }
        }
        Ok(())
    }
}

/// The library's own conversion grows its buffer twice, which showed in the profile of a write.
fn decode_segment(segment: &[u8]) -> Cow<'_, [u8]> {
    if !segment.contains(&b'%') {
        return segment.into();
    }
    let mut decoded = Vec::with_capacity(segment.len());
    decoded.extend(percent_decode(segment));
    decoded.into()
}

fn is_path_only(name: &str) -> bool {
    matches!(name, "room" | "nick" | "ns" | "key")
}

fn parse_text(body: &[u8]) -> Result<&str, Refusal> {
    if looks_like_utf_16(body) {
        return Err(Refusal::utf_16("body"));
    }
    str::from_utf8(body).map_err(|error| Refusal::body_not_utf8(error.valid_up_to()))
}

fn parse_object(body: &[u8]) -> Result<Map<String, Value>, Refusal> {
    match serde_json::from_slice(&mend_json(body)) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Refusal::not_json("it is JSON, but not an object")),
        Err(_) if body.is_empty() => Err(Refusal::not_json("it is empty")),
        Err(_) if str::from_utf8(body).is_err() => Err(Refusal::not_json("it is not UTF-8")),
        Err(error) => Err(Refusal::not_json(error)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (json, text) in [
            (r#"{"text":"\ud83d\ude00"}"#, "😀"),
            (r#"{"text":"a\uD83D"}"#, "a\0"),
            (r#"{"text":"\ude00\ud83d\ud83d\ude00"}"#, "\0\0😀"),
            (r#"{"text":"\\ud83d"}"#, r"\ud83d"),
            ("\u{feff}{\"text\":\"x\"}", "x"),
        ] {
            assert_eq!(parse_object(json.as_bytes()).unwrap()["text"], text);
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
            let refusal = parse_object(bytes).unwrap_err().into_body();
            assert!(
                refusal.starts_with("400 body must be JSON") && refusal.contains(cause),
                "{cause}"
            );
        }
    }
}
