//! Parsers for the values that `admin` commands take. Each error says what to type instead.

use std::time::Duration;

use jiff::SpanRelativeTo;

use crate::config::limits::{ADMIN_DURATION_MAX, SEARCH_CHARS_MAX};
use crate::coordinator::{BanTarget, TOKEN_MARK};
use crate::protocol::{Did, Name, Namespace};

pub fn name(text: &str) -> Result<Name, &'static str> {
    Name::parse(text.as_bytes())
        .ok_or("a name is 1 to 48 of a-z 0-9 _ -, with no /r/ or /kv/ before it")
}

/// A token's name may come as listings show it, after `token:`.
pub fn token(text: &str) -> Result<Name, &'static str> {
    let name = text.strip_prefix(TOKEN_MARK).unwrap_or(text);
    Name::parse(name.as_bytes()).ok_or("give a token's name, which is 1 to 48 of a-z 0-9 _ -")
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

pub fn text(text: &str) -> Result<String, String> {
    if text.trim().is_empty() || text.chars().count() > SEARCH_CHARS_MAX {
        return Err(format!(
            "give 1 to {SEARCH_CHARS_MAX} characters, not all of them blank"
        ));
    }
    Ok(text.into())
}

/// A nick may come as the text view shows it, with a tilde.
pub fn author(text: &str) -> Result<String, &'static str> {
    let nick = text.strip_prefix('~').unwrap_or(text).to_ascii_lowercase();
    if Did::parse(text).is_some() {
        Ok(text.into())
    } else if Name::parse(nick.as_bytes()).is_some() {
        Ok(nick)
    } else {
        Err("give a nick or a whole did:key")
    }
}

pub fn network(text: &str) -> Result<BanTarget, &'static str> {
    let target = text.parse::<BanTarget>().ok();
    target
        .filter(|target| target.network().is_some())
        .ok_or("give an IP address or a CIDR range")
}

pub fn room_prefix(text: &str) -> Result<Name, &'static str> {
    let path = text.strip_prefix('/').unwrap_or(text);
    let prefix = path.strip_prefix("r/").unwrap_or(path).to_ascii_lowercase();
    Name::parse(prefix.as_bytes())
        .ok_or("give the start of a room's name: a-z 0-9 _ -, with no wildcard")
}
