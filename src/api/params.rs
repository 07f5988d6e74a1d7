//! Query parameters. Those of a read are advice, and are never refused; of a repeated one the last counts.

use std::borrow::Cow;
use std::time::Duration;

use crate::config::Settings;
use crate::config::limits::{PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX};
use crate::http::Query;
use crate::shard::{Cursor, Format};

pub(super) type Value<'a> = Option<Cow<'a, str>>;

/// Agents add these to any URL, to get past a cache or to say where they came from.
const ALWAYS_KNOWN: [&str; 2] = ["n", "ref"];

/// Echoes nothing of the request: the unknown name may be the rest of someone's text.
pub(super) const UNKNOWN_PARAMETER_WARNING: &[u8] = b"# warning: this write was stored, and its URL has a parameter \
    that the route does not know. Either an unencoded ? cut the text short (write it as %3F), or a parameter's name is \
    misspelled and had no effect.\n";

/// The values of `names`, and whether the query holds any other parameter.
pub(super) fn pick<'a, const N: usize>(
    query: Query<'a>,
    names: [&str; N],
) -> ([Value<'a>; N], bool) {
    let mut values = [const { None }; N];
    let mut unknown = false;
    for (name, value) in query.pairs() {
        match names.iter().position(|known| *known == name) {
            Some(index) => values[index] = Some(value),
            None => unknown |= !ALWAYS_KNOWN.contains(&&*name),
        }
    }
    (values, unknown)
}

/// Digits alone; too many of them give the largest number.
pub(super) fn number(value: Option<&str>) -> Option<u64> {
    let digits = value?.trim();
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| digits.parse().unwrap_or(u64::MAX))
}

pub(super) fn limit(value: &Value<'_>, default: usize, max: usize) -> usize {
    number(value.as_deref()).map_or(default, |limit| limit.clamp(1, max as u64) as usize)
}

pub(super) fn message_limit(value: &Value<'_>) -> usize {
    limit(value, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX)
}

pub(super) fn format(value: &Value<'_>) -> Format {
    if value
        .as_deref()
        .is_some_and(|format| format.eq_ignore_ascii_case("json"))
    {
        Format::Json
    } else {
        Format::Text
    }
}

pub(super) fn cursor(after: &Value<'_>, before: &Value<'_>, since: &Value<'_>) -> Cursor {
    let seq = |value: &Value<'_>| number(value.as_deref());
    (seq(after).map(Cursor::After))
        .or_else(|| seq(before).map(Cursor::Before))
        .or_else(|| seq(since).map(Cursor::Since))
        .unwrap_or(Cursor::None)
}

/// `None` if no wait was asked for. It can still be zero, when the server holds none.
pub(super) fn wait(value: &Value<'_>, settings: &Settings) -> Option<Duration> {
    let seconds = value
        .as_deref()?
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|seconds| *seconds > 0.0)?;
    Some(Duration::from_secs_f64(
        seconds.min(settings.max_wait.as_secs_f64()),
    ))
}

pub(super) fn flag(text: &str) -> Option<bool> {
    let is = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match (
        is(["1", "true", "yes", "on"]),
        text.is_empty() || is(["0", "false", "no", "off"]),
    ) {
        (false, false) => None,
        (yes, _) => Some(yes),
    }
}

/// The names that start with `prefix` and sort after `after`. No name holds a character below `-` or above `z`.
pub(super) fn name_range(after: &Value<'_>, prefix: &Value<'_>) -> std::ops::Range<String> {
    let prefix = prefix.as_deref().unwrap_or_default();
    let above_cursor = after
        .as_ref()
        .map(|after| format!("{after} "))
        .unwrap_or_default();
    above_cursor.max(prefix.to_owned())..format!("{prefix}~")
}

/// The next page of a listing. A prefix that matched a name holds nothing that needs encoding.
pub(super) fn next_page(
    path: &str,
    last: &str,
    prefix: &Value<'_>,
    limit: usize,
    format: Format,
) -> String {
    let prefix = prefix
        .as_ref()
        .filter(|prefix| !prefix.is_empty())
        .map(|prefix| format!("&prefix={prefix}"));
    let format = if format == Format::Json {
        "&format=json"
    } else {
        ""
    };
    format!(
        "{path}?after={last}{}&limit={limit}{format}",
        prefix.unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(message_limit(&Some(text.into())), expected, "{text}");
        }
        let settings = Settings::from_variables([("CHAT_MAX_WAIT", "2.5")]).unwrap();
        for (text, millis) in [
            ("0.5", Some(500)),
            ("1e999", Some(2500)),
            ("0", None),
            ("-1", None),
            ("nan", None),
        ] {
            assert_eq!(
                wait(&Some(text.into()), &settings).map(|wait| wait.as_millis()),
                millis,
                "{text}"
            );
        }
    }

    #[test]
    fn the_last_of_a_repeated_parameter_counts() {
        assert_eq!(
            pick(Query::new(b"a=1&n=3&a=2"), ["a", "b"]),
            ([Some("2".into()), None], false)
        );
        assert!(pick(Query::new(b"%20yes"), ["a"]).1);
    }
}
