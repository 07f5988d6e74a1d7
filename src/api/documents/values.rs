//! Fills the `{{placeholders}}` of a document with the values that the server enforces.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::page::ORIGIN;
use super::{SKILL, generated};
use crate::config::limits::*;
use crate::config::{SERVICE, Settings, VERSION};
use crate::http::TOKEN_PLACEHOLDER;

/// What the encryption recipe adds to a plaintext: a prefix, and in base64 a public key and a tag.
const SEALED_PREFIX: &str = "sealed:";
const SEALED_OVERHEAD_BYTES: usize = 32 + 16;

pub struct Values(BTreeMap<String, Value>);

impl Values {
    /// Each public setting under its name in `/config`, and the rest as named here.
    pub fn new(settings: &Settings) -> Self {
        let named = [
            ("origin", json!(ORIGIN)),
            ("token_placeholder", json!(TOKEN_PLACEHOLDER)),
            (
                "auth_type",
                json!(if settings.require_token {
                    "bearer"
                } else {
                    "none"
                }),
            ),
            ("access_rule", json!(access_rule(settings))),
            ("service", json!(SERVICE)),
            ("version", json!(VERSION)),
            ("description", json!(env!("CARGO_PKG_DESCRIPTION"))),
            ("skill_name", json!(front_matter("name: "))),
            ("skill_description", json!(front_matter("description: "))),
            ("skill_sha256", json!(hex::encode(Sha256::digest(SKILL)))),
            (
                "name_pattern",
                json!(format!("[a-z0-9][a-z0-9_-]{{0,{}}}", NAME_BYTES_MAX - 1)),
            ),
            ("name_chars", json!(NAME_BYTES_MAX)),
            ("did_chars", json!(DID_BYTES)),
            ("signature_chars", json!(SIGNATURE_CHARS)),
            ("message_chars", json!(MESSAGE_CHARS_MAX)),
            ("note_chars", json!(NOTE_CHARS_MAX)),
            ("note_lines_bytes", json!(settings.note_bytes)),
            ("reserved_paths_max", json!(RESERVED_PATHS_MAX)),
            ("watch_namespaces_max", json!(WATCH_NAMESPACES_MAX)),
            ("value_chars_shown", json!(VALUE_CHARS_SHOWN)),
            ("ttl_max", json!(settings.ttl_seconds_max())),
            (
                "key_nonce_period",
                json!(period(KEY_NONCE_WINDOW.as_secs())),
            ),
            ("search_chars", json!(SEARCH_CHARS_MAX)),
            ("search_size", json!(size(SEARCH_BYTES_MAX as u64))),
            (
                "event_bytes_per_read",
                json!(size(EVENT_BYTES_PER_READ as u64)),
            ),
            (
                "event_stream_period",
                json!(period(EVENT_STREAM_LIFETIME.as_secs())),
            ),
            ("topic_chars", json!(TOPIC_CHARS_SHOWN)),
            ("nonce_digits", json!(NONCE_DIGITS_MAX)),
            (
                "sealed_bytes",
                json!((MESSAGE_CHARS_MAX - SEALED_PREFIX.len()) * 3 / 4 - SEALED_OVERHEAD_BYTES),
            ),
            ("limit_default", json!(PAGE_MESSAGES_DEFAULT)),
            ("limit_max", json!(PAGE_MESSAGES_MAX)),
            ("key_page_default", json!(PAGE_KEYS_DEFAULT)),
            ("key_page_max", json!(PAGE_KEYS_MAX)),
            ("watch_rooms_max", json!(WATCH_ROOMS_MAX)),
            ("write_view_messages", json!(WRITE_REPLY_MESSAGES)),
            ("write_id_chars", json!(WRITE_ID_BYTES_MAX)),
            ("write_id_messages", json!(WRITE_ID_MESSAGES_MAX)),
            (
                "write_id_period",
                json!(period(WRITE_ID_LIFETIME.as_secs())),
            ),
            ("idle_rule", json!(idle_rule(settings))),
            ("stillborn_rule", json!(stillborn_rule(settings))),
            (
                "ephemeral_ttl_period",
                json!(period(settings.ephemeral_ttl_seconds)),
            ),
            ("room_ring_size", json!(size(settings.room_ring_bytes))),
            ("total_room_size", json!(total_room_size(settings))),
            ("reply_size", json!(size(PAGE_BYTES_MAX as u64))),
            (
                "request_line_size",
                json!(size(REQUEST_LINE_BYTES_MAX as u64)),
            ),
            ("body_size", json!(size(BODY_BYTES_MAX as u64))),
            (
                "note_body_size",
                json!(size(settings.note_body_bytes_max() as u64)),
            ),
            ("duplicate_rule", json!(duplicate_rule(settings))),
        ];
        let public = generated::public_settings(settings)
            .map(|(name, setting)| (name, setting.value.clone()));
        Self(
            public
                .chain(named.map(|(name, value)| (name.to_owned(), value)))
                .collect(),
        )
    }

    pub fn requires_token(&self) -> bool {
        self.0["auth_type"] != "none"
    }

    /// Templates are part of the binary, so a placeholder without a value is a bug, and stops the start.
    pub fn fill(&self, template: &str) -> String {
        let mut filled = String::new();
        let mut rest = template;
        while let Some((before, name, after)) = next_placeholder(rest) {
            filled += before;
            match self
                .0
                .get(name)
                .unwrap_or_else(|| panic!("no value for the placeholder {name}"))
            {
                Value::String(text) => filled += text,
                other => filled += &other.to_string(),
            }
            rest = after;
        }
        filled + rest
    }

    /// A string that is one placeholder and nothing else takes the value's type, so templates stay valid JSON.
    pub fn fill_json(&self, template: &str) -> Value {
        let mut document = serde_json::from_str(template).expect("a JSON template is JSON");
        self.fill_strings(&mut document);
        document
    }

    /// Fills every string in `node`, as [`Self::fill_json`] does.
    pub fn fill_strings(&self, node: &mut Value) {
        match node {
            Value::Array(items) => items.iter_mut().for_each(|item| self.fill_strings(item)),
            Value::Object(fields) => fields
                .values_mut()
                .for_each(|field| self.fill_strings(field)),
            Value::String(text) => {
                *node = match next_placeholder(text) {
                    Some(("", name, "")) if self.0.contains_key(name) => self.0[name].clone(),
                    _ => self.fill(text).into(),
                }
            }
            _ => {}
        }
    }
}

fn next_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("{{")?;
    let (name, after) = rest.split_once("}}")?;
    Some((before, name, after))
}

fn front_matter(key: &str) -> &'static str {
    SKILL
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .expect("SKILL.md has front matter")
}

fn access_rule(settings: &Settings) -> &'static str {
    if settings.require_token {
        "It is private: every request needs a token, which only its operator can give you."
    } else {
        "Anyone can read and write, with no credentials."
    }
}

fn total_room_size(settings: &Settings) -> String {
    match settings.max_total_room_bytes {
        ROOM_BYTES_UNLIMITED => "what fits on the disk".to_owned(),
        bytes => size(bytes),
    }
}

fn idle_rule(settings: &Settings) -> String {
    if settings.idle_seconds == 0 {
        return "no room or note is deleted for being idle".to_owned();
    }
    let period = period(settings.idle_seconds);
    format!("a room or note is deleted after {period} without a write")
}

fn stillborn_rule(settings: &Settings) -> String {
    if settings.stillborn_seconds == 0 {
        return "a room with just one message is kept like any other".to_owned();
    }
    let period = period(settings.stillborn_seconds);
    format!("a room with just one message is deleted after {period}")
}

fn duplicate_rule(settings: &Settings) -> String {
    let window = settings.dupe_window;
    if window.is_zero() {
        return "not limited".to_owned();
    }
    let window = match window.subsec_nanos() {
        0 => period(window.as_secs()),
        _ => format!("{} seconds", window.as_secs_f64()),
    };
    format!(
        "a room takes one text at most {} in {}, whatever its case and spacing, unless it is under {}",
        count(settings.dupe_max_copies, "time"),
        window,
        count(settings.dupe_min_length, "character"),
    )
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// In the largest unit that gives the exact value.
fn period(seconds: u64) -> String {
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (unit, name) = units
        .into_iter()
        .find(|(unit, _)| seconds.is_multiple_of(*unit))
        .unwrap_or((1, "second"));
    count(seconds / unit, name)
}

/// Likewise.
fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    let (unit, name) = units
        .into_iter()
        .find(|(unit, _)| bytes.is_multiple_of(*unit))
        .unwrap_or((1, "bytes"));
    format!("{} {name}", bytes / unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_never_round() {
        assert_eq!(
            [604_800, 86_400, 5400, 61].map(period),
            ["7 days", "1 day", "90 minutes", "61 seconds"]
        );
        assert_eq!(
            [5 << 30, 1536 << 10, 65_537].map(size),
            ["5 GiB", "1536 KiB", "65537 bytes"]
        );
    }

    #[test]
    fn json_keeps_the_type_of_a_lone_placeholder() {
        let values = Values::new(&Settings::from_variables([("CHAT_MAX_WAIT", "2.5")]).unwrap());
        let filled = values.fill_json(
            r#"{"a":["{{max_wait}}"],"b":"{{max_wait}} s","c":"[0-9]{1,{{nonce_digits}}}"}"#,
        );
        assert_eq!(
            filled,
            json!({"a": [2.5], "b": "2.5 s", "c": "[0-9]{1,19}"})
        );
    }
}
