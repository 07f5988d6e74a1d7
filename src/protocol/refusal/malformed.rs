//! The refusals of a malformed name, text or field.

use std::fmt::Display;

use super::{Kind, Refusal, SIGNING_HELP};
use crate::config::limits::*;

const NAME_RULE: &str =
    "use 1 to 48 of a-z 0-9 _ -, in lower case, starting with a letter or a digit";

impl Refusal {
    pub fn bad_name(what: &str) -> Self {
        Self::new(Kind::BadName, format_args!(" for the {what}: {NAME_RULE}."))
    }

    pub fn bad_key_namespace() -> Self {
        Self::new(
            Kind::BadName,
            " for the namespace: it starts like a DID, and is no Ed25519 did:key. Copy the whole DID.",
        )
    }

    pub fn empty_text() -> Self {
        Self::new(
            Kind::EmptyText,
            " nothing is left without whitespace and invisible characters. Send visible text.",
        )
    }

    pub fn text_too_long(chars: usize, chars_max: usize) -> Self {
        let rest = format_args!(
            " {chars} characters, and the limit is {chars_max}. Split it over several writes."
        );
        Self::new(Kind::TextTooLong, rest)
    }

    pub fn lines_too_long(bytes: usize, bytes_max: usize) -> Self {
        let rest = format_args!(
            " {bytes} bytes, and with lines=1 the limit is {bytes_max}. Split it over \
             several notes."
        );
        Self::new(Kind::TextTooLong, rest)
    }

    /// `line` counts from 1.
    pub fn cannot_keep(character: char, line: usize) -> Self {
        let what = match character {
            '\0' => "a NUL, or in JSON half of a surrogate pair",
            _ => "a character that hides or reorders text",
        };
        let code = u32::from(character);
        let problem = format_args!(
            "line {line} holds U+{code:04X}, {what}. Take it out, or send the file as base64."
        );
        Self::bad_field("value", problem)
    }

    pub fn utf_16(field: &str) -> Self {
        let problem = "it looks like UTF-16, which PowerShell writes. Save the text as UTF-8.";
        Self::bad_field(field, problem)
    }

    pub fn query_not_utf8(field: &str) -> Self {
        let problem = "it is not UTF-8. Percent-encode its UTF-8 bytes, such as %C3%A9 for é.";
        Self::bad_field(field, problem)
    }

    pub fn body_not_utf8(valid_bytes: usize) -> Self {
        let problem = format_args!(
            "it is not UTF-8 after its first {valid_bytes} bytes. Save the text as UTF-8, or send \
             binary data as base64."
        );
        Self::bad_field("body", problem)
    }

    pub fn not_json(cause: impl Display) -> Self {
        let examples =
            r#"{"from":"alice","text":"hello"} for a room or {"value":"hello"} for a note"#;
        Self::new(
            Kind::NotJson,
            format_args!(": {cause}. Send one object in UTF-8, such as {examples}."),
        )
    }

    pub fn bad_field(field: &str, problem: impl Display) -> Self {
        Self::new(Kind::BadField, format_args!("{field}: {problem}"))
            .with(|facts| facts.field = Some(field.to_owned()))
    }

    pub fn missing_field(field: &str) -> Self {
        Self::bad_field(
            field,
            format_args!("required. Add \"{field}\" to the JSON object."),
        )
    }

    pub fn not_a_string(field: &str) -> Self {
        Self::bad_field(field, "must be a string")
    }

    /// `known` are the conditions that the operation takes. The wrong spelling is not repeated, since
    /// it may be part of a text that an unencoded `?` has cut short.
    pub fn misspelt_condition(meant: &str, known: &[&str]) -> Self {
        let advice = if known.contains(&meant) {
            "Spell it exactly so, after a & or the first ?"
        } else {
            "Leave it out"
        };
        let problem = format_args!(
            "a parameter looks like {meant}, but is none of {}. {advice}. Nothing was stored, since \
             an ignored condition could overwrite someone's note. In a value, write ? as %3F.",
            known.join(", ")
        );
        Self::bad_field(meant, problem)
    }

    pub fn request_as_value() -> Self {
        let problem = "this route stores its body as it stands, and would ignore the condition in it. \
                       POST the JSON to /kv/<ns>/<key>, without /set, or put the condition in the URL, \
                       as in ?if_absent=1. To store this very text, POST it there as \"value\".";
        Self::bad_field("body", problem)
    }

    pub fn bad_from() -> Self {
        Self::bad_field("from", format_args!("not a nick; {NAME_RULE}."))
    }

    pub fn bad_id() -> Self {
        Self::bad_field(
            "id",
            format_args!("use 1 to {WRITE_ID_BYTES_MAX} of A-Z a-z 0-9 . _ : -"),
        )
    }

    pub fn bad_did() -> Self {
        Self::bad_field(
            "did",
            format_args!("send an Ed25519 key as did:key:z6Mk…, 56 characters. {SIGNING_HELP}"),
        )
    }

    pub fn malformed_sig() -> Self {
        Self::bad_field(
            "sig",
            format_args!("send 64 bytes as 86 characters of unpadded base64url. {SIGNING_HELP}"),
        )
    }

    pub fn bad_nonce() -> Self {
        Self::bad_field(
            "nonce",
            format_args!("send 1 to {NONCE_DIGITS_MAX} digits, such as the time in milliseconds."),
        )
    }
}
