//! Parsers for the values that `admin` commands take. Each error says what to type instead.

use std::time::Duration;

use jiff::SpanRelativeTo;

use crate::config::limits::ADMIN_DURATION_MAX;
use crate::protocol::{Name, Namespace};

pub fn name(text: &str) -> Result<Name, &'static str> {
    Name::parse(text.as_bytes())
        .ok_or("a name is 1 to 48 of a-z 0-9 _ -, with no /r/ or /kv/ before it")
}

pub fn namespace(text: &str) -> Result<Namespace, &'static str> {
    Namespace::parse(text.as_bytes())
        .ok_or("a namespace is a did:key or 1 to 48 of a-z 0-9 _ -, with no /kv/ before it")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    match signed.and_then(Duration::try_from) {
        Ok(duration) if !duration.is_zero() && duration <= ADMIN_DURATION_MAX => Ok(duration),
        _ => Err("give a time such as 90s, 1h or 7d"),
    }
}
