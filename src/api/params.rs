//! The parameters of a request's query, as the table lists them for its operation.
//!
//! Cursors, `limit`, `wait` and `format` are advice, and are never refused. Any other parameter is
//! refused if it is malformed. Of a repeated parameter the last counts.

use std::borrow::Cow;
use std::time::Duration;

use super::body::Body;
use super::table::parameters::{AFTER, BEFORE, FORMAT, SINCE, WAIT};
use super::table::{Kind, Operation, Parameter, Place};
use crate::config::Settings;
use crate::config::limits::QUERY_PARAMETERS_MAX;
use crate::http::Query;
use crate::protocol::Refusal;
use crate::shard::{Cursor, Format};

/// Agents add these to any URL, to get past a cache or to say where they came from.
const ALWAYS_KNOWN: [&str; 2] = ["n", "ref"];

/// A parsed query. It is large, so a handler that can be held drops it before the first `await`.
pub(super) struct Params<'a> {
    query: Query<'a>,
    listed: &'static [&'static Parameter],
    /// The value of each of `listed`, at the same index.
    values: [Option<Cow<'a, str>>; QUERY_PARAMETERS_MAX],
    /// Whether the query holds a parameter that the operation does not list.
    pub has_unknown: bool,
}

impl<'a> Params<'a> {
    pub fn parse(operation: &Operation, query: Query<'a>) -> Self {
        let mut params = Self {
            query,
            listed: operation.query,
            values: [const { None }; QUERY_PARAMETERS_MAX],
            has_unknown: false,
        };
        for (name, value) in query.pairs() {
            match operation.query.iter().position(|known| known.name == name) {
                Some(index) => params.values[index] = Some(value),
                None => params.has_unknown |= !ALWAYS_KNOWN.contains(&&*name),
            }
        }
        params
    }

    pub fn get(&self, parameter: &Parameter) -> Option<&str> {
        let index = self.listed.iter().position(|listed| *listed == parameter);
        let index = index.expect("a handler reads only what the table lists for its operation");
        self.values[index].as_deref()
    }

    /// A [`Kind::Search`], or nothing. One in another encoding is refused, since it would find nothing.
    pub fn search(&self, parameter: &Parameter) -> Result<&str, Refusal> {
        let text = self.get(parameter).unwrap_or_default();
        if text.contains(char::REPLACEMENT_CHARACTER) && !self.query.is_utf8() {
            let problem = "it is not UTF-8. Percent-encode its UTF-8 bytes, such as %C3%A9 for é.";
            return Err(Refusal::bad_field(parameter.name, problem));
        }
        Ok(text)
    }

    pub fn number(&self, parameter: &Parameter) -> Option<u64> {
        parse_number(self.get(parameter)?)
    }

    /// The size of the page, within the parameter's range.
    pub fn limit(&self, parameter: &Parameter) -> usize {
        let Kind::Limit { default, max, .. } = parameter.kind else {
            panic!("{} is not a limit", parameter.name);
        };
        match self.number(parameter) {
            Some(limit) => limit.clamp(1, max as u64) as usize,
            None => default,
        }
    }

    /// Whether the parameter's value is `word`, in any case.
    pub fn is(&self, parameter: &Parameter, word: &str) -> bool {
        let value = self.get(parameter);
        value.is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn format(&self) -> Format {
        if self.is(&FORMAT, "json") {
            Format::Json
        } else {
            Format::Text
        }
    }

    pub fn cursor(&self) -> Cursor {
        if let Some(seq) = self.number(&AFTER) {
            Cursor::After(seq)
        } else if let Some(seq) = self.number(&BEFORE) {
            Cursor::Before(seq)
        } else if let Some(seq) = self.number(&SINCE) {
            Cursor::Since(seq)
        } else {
            Cursor::None
        }
    }

    /// Gives `None` if no wait was asked for. A wait is zero on a server that holds no polls.
    pub fn wait(&self, settings: &Settings) -> Option<Duration> {
        let asked: f64 = self.get(&WAIT)?.trim().parse().ok()?;
        if asked.is_nan() || asked <= 0.0 {
            return None;
        }
        let seconds = asked.min(settings.max_wait.as_secs_f64());
        Some(Duration::from_secs_f64(seconds))
    }

    /// A string that may come in the query or in the body.
    pub fn text<'s>(
        &'s self,
        parameter: &Parameter,
        body: &'s Body,
    ) -> Result<Option<&'s str>, Refusal> {
        either(parameter, self.get(parameter), body.optional(parameter)?)
    }

    /// A whole number that may come in the query or, if the parameter allows it, in the body.
    pub fn exact<'s>(
        &'s self,
        parameter: &Parameter,
        body: &'s Body,
    ) -> Result<Option<Exact<'s>>, Refusal> {
        let in_query = self.get(parameter).map(Cow::Borrowed);
        let Some(digits) = either(parameter, in_query, body.digits(parameter))? else {
            return Ok(None);
        };
        match digits.parse() {
            Ok(value) if !digits.starts_with('+') => Ok(Some(Exact { value, digits })),
            _ => Err(Refusal::bad_field(
                parameter.name,
                "send a whole number, as digits alone.",
            )),
        }
    }

    /// A [`Kind::Flag`] that may come in the query or in the body. It is false if it is in neither.
    pub fn flag(&self, parameter: &Parameter, body: &Body) -> Result<bool, Refusal> {
        let check = |given: Option<Flag>| match given {
            None => Ok(None),
            Some(Flag::Yes) => Ok(Some(true)),
            Some(Flag::No) => Ok(Some(false)),
            Some(Flag::Unclear) => Err(Refusal::bad_field(
                parameter.name,
                "send 1 or 0 (also true, yes, on; false, no, off).",
            )),
        };
        let in_query = check(self.get(parameter).map(Flag::parse))?;
        let in_body = check(body.flag(parameter))?;
        Ok(either(parameter, in_query, in_body)?.unwrap_or(false))
    }

    /// A [`Kind::Switch`]. It only shapes the reply, so the query wins and nothing is refused.
    pub fn switch(&self, parameter: &Parameter, body: &Body) -> bool {
        match self.get(parameter) {
            Some(text) => Flag::parse(text) == Flag::Yes,
            None => body.flag(parameter) == Some(Flag::Yes),
        }
    }
}

/// A number, and the digits that were sent for it, which a signature may cover.
pub(super) struct Exact<'a> {
    pub value: u64,
    pub digits: Cow<'a, str>,
}

/// Refuses a query and a body that differ, since picking one of them would be a guess.
fn either<T: PartialEq>(
    parameter: &Parameter,
    query: Option<T>,
    body: Option<T>,
) -> Result<Option<T>, Refusal> {
    debug_assert!(body.is_none() || parameter.place == Place::QueryOrBody);
    match (query, body) {
        (Some(query), Some(body)) if query != body => Err(Refusal::bad_field(
            parameter.name,
            "the query and the body give different values. Send it in one place.",
        )),
        (query, body) => Ok(query.or(body)),
    }
}

/// Takes digits alone. Too many of them give the largest number.
pub(super) fn parse_number(text: &str) -> Option<u64> {
    let digits = text.trim();
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(digits.parse().unwrap_or(u64::MAX))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flag {
    Yes,
    No,
    Unclear,
}

impl Flag {
    pub fn parse(text: &str) -> Self {
        let is_among = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        if is_among(&["1", "true", "yes", "on"]) {
            Self::Yes
        } else if is_among(&["", "0", "false", "no", "off"]) {
            Self::No
        } else {
            Self::Unclear
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::table::operations::READ_ROOM;
    use crate::api::table::parameters::LIMIT;

    fn parse(query: &str) -> Params<'_> {
        Params::parse(&READ_ROOM, Query::new(query.as_bytes()))
    }

    #[test]
    fn junk_is_never_refused() {
        for (text, expected) in [
            ("7", 7),
            ("0", 1),
            ("999", 200),
            (&"9".repeat(30), 200),
            ("-1", 50),
            ("²", 50),
            ("", 50),
        ] {
            let limit = parse(&format!("limit={text}")).limit(&LIMIT);
            assert_eq!(limit, expected, "{text}");
        }
        let settings = Settings::from_variables([("CHAT_MAX_WAIT", "2.5")]).unwrap();
        for (text, millis) in [
            ("0.5", Some(500)),
            ("1e999", Some(2500)),
            ("0", None),
            ("-1", None),
            ("nan", None),
        ] {
            let wait = parse(&format!("wait={text}")).wait(&settings);
            assert_eq!(wait, millis.map(Duration::from_millis), "{text}");
        }
    }

    #[test]
    fn the_last_of_a_repeated_parameter_counts() {
        let params = parse("after=1&n=3&after=2");
        assert_eq!(params.get(&AFTER), Some("2"));
        assert_eq!(params.get(&BEFORE), None);
        assert!(!params.has_unknown);
        assert!(parse("%20yes").has_unknown);
    }
}
