//! The types of parameters. Each says how it is read, and what OpenAPI says of it.
//!
//! | A parameter that is | Has the type |
//! |---|---|
//! | A name, or a string | `Name`, or [`Text`] |
//! | A number that changes what is stored, so that junk is refused | `Option<`[`StrictNumber`]`>` |
//! | A number that only shapes the reply, so that junk is ignored | [`LenientNumber`] |
//! | A flag of the first kind, or of the second | `bool`, or [`LenientFlag`] |
//! | A group of parameters | A struct, with `#[schemars(flatten)]` and without serde's `flatten` |
//!
//! Rust's own number types are not among them, since a signature covers a number as it was spelt.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::decode::parse_flag;
use super::schema::schema;
use crate::config::limits::REV_MAX;
use crate::protocol::Refusal;

/// A string, borrowed from the request where it can be.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Text<'a> {
    text: Cow<'a, str>,
    /// Whether bytes that are not UTF-8 were replaced to make it.
    #[serde(skip)]
    pub was_mended: bool,
}

schema!(Text<'_>, {"type": "string"});

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self {
            text: text.into(),
            was_mended: false,
        }
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self {
            text: text.into(),
            was_mended: false,
        }
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Text<'_> {
    /// Returns the text, unless it was in another encoding than UTF-8.
    pub fn unmended(&self, field: &str) -> Result<&str, Refusal> {
        if self.was_mended {
            return Err(Refusal::query_not_utf8(field));
        }
        Ok(self)
    }

    fn mend(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes).into_owned();
        Self {
            text: text.into(),
            was_mended: true,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
        Ok(str::from_utf8(bytes).map_or_else(|_| Text::mend(bytes), Text::from))
    }

    fn visit_byte_buf<E>(self, bytes: Vec<u8>) -> Result<Text<'de>, E> {
        Ok(String::from_utf8(bytes).map_or_else(|error| Text::mend(error.as_bytes()), Text::from))
    }
}

/// A number as it was spelt, in a URL or in JSON.
struct Digits<'a>(Text<'a>);

impl<'de> Deserialize<'de> for Digits<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_u64(TextVisitor).map(Self)
    }
}

/// A whole number that only advises, so that junk counts as absent and is never refused.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LenientNumber(pub Option<u64>);

schema!(LenientNumber, {"type": "integer", "minimum": 0, "x-optional": true});

impl LenientNumber {
    /// Takes digits alone. Too many of them give the largest number.
    pub fn parse(text: &str) -> Self {
        let digits = text.trim();
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        Self(is_number.then(|| digits.parse().unwrap_or(u64::MAX)))
    }

    /// The size of a page, brought within its range.
    pub fn limit(self, default: usize, max: usize) -> usize {
        self.0
            .map_or(default, |limit| limit.clamp(1, max as u64) as usize)
    }
}

impl<'de> Deserialize<'de> for LenientNumber {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = Option::<Digits>::deserialize(deserializer)?;
        Ok(digits.map_or(Self(None), |Digits(text)| Self::parse(&text)))
    }
}

/// The seconds for which a reply may be held. Junk counts as absent, and so does zero.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Wait(pub Option<f64>);

schema!(Wait, {"type": "number", "minimum": 0, "maximum": "{{max_wait}}", "x-optional": true});

impl Wait {
    /// Gives `None` if no wait was asked for, or if `longest` allows none.
    pub fn within(self, longest: Duration) -> Option<Duration> {
        let seconds = self.0?.min(longest.as_secs_f64());
        (seconds > 0.0).then(|| Duration::from_secs_f64(seconds))
    }
}

impl<'de> Deserialize<'de> for Wait {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = Option::<Digits>::deserialize(deserializer)?;
        let seconds = digits.and_then(|Digits(text)| text.trim().parse().ok());
        Ok(Self(seconds.filter(|seconds| *seconds > 0.0)))
    }
}

/// The form of a reply. One that the operation does not have counts as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Text,
    Json,
    Raw,
    Sse,
}

schema!(Form, {"type": "string", "enum": ["json"], "x-optional": true});

impl Form {
    const NAMED: [(Self, &str); 3] = [(Self::Json, "json"), (Self::Raw, "raw"), (Self::Sse, "sse")];
}

impl Serialize for Form {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let named = Self::NAMED.iter().find(|(form, _)| form == self);
        named.map(|(_, name)| name).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<Text>::deserialize(deserializer)?.unwrap_or_default();
        let named = Self::NAMED
            .iter()
            .find(|(_, name)| name.eq_ignore_ascii_case(&text));
        Ok(named.map_or(Self::Text, |(form, _)| *form))
    }
}

/// A whole number that is refused if it is malformed. It displays as it was sent, leading zeros
/// included, since a signature may cover it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StrictNumber {
    pub value: u64,
    digits: usize,
}

schema!(StrictNumber, {"type": "integer", "minimum": 0, "maximum": REV_MAX});

impl From<u64> for StrictNumber {
    fn from(value: u64) -> Self {
        Self { value, digits: 0 }
    }
}

impl fmt::Display for StrictNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A formatter's own padding panics at a width that a stranger can send.
        let value = self.value.to_string();
        write!(
            f,
            "{}{value}",
            "0".repeat(self.digits.saturating_sub(value.len()))
        )
    }
}

impl Serialize for StrictNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StrictNumber {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Digits(text) = Digits::deserialize(deserializer)?;
        match text.parse() {
            Ok(value) if !text.starts_with('+') => Ok(Self {
                value,
                digits: text.len(),
            }),
            _ => Err(Error::custom("send a whole number, as digits alone.")),
        }
    }
}

/// A flag that only shapes the reply, so that anything but yes is no.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct LenientFlag(pub bool);

schema!(LenientFlag, {"type": "boolean"});

impl<'de> Deserialize<'de> for LenientFlag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let flag = deserializer.deserialize_any(FlagVisitor);
        Ok(Self(flag.unwrap_or(false)))
    }
}

struct FlagVisitor;

impl Visitor<'_> for FlagVisitor {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a flag")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<bool, E> {
        Ok(flag)
    }

    fn visit_u64<E>(self, number: u64) -> Result<bool, E> {
        Ok(number == 1)
    }

    fn visit_str<E>(self, word: &str) -> Result<bool, E> {
        Ok(parse_flag(word.as_bytes()) == Some(true))
    }
}

/// A string that counts only beside certain others, and so is checked only if it is used. It is
/// boxed because it is mostly absent, and every request is moved several times.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Unchecked(pub Option<Box<Value>>);

schema!(Unchecked, {"type": "string", "x-optional": true});

impl From<&str> for Unchecked {
    fn from(text: &str) -> Self {
        Self(Some(Box::new(text.into())))
    }
}

impl Unchecked {
    pub fn required(&self, field: &str) -> Result<&str, Refusal> {
        match self.0.as_deref() {
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err(Refusal::not_a_string(field)),
            None => Err(Refusal::missing_field(field)),
        }
    }
}

impl<'de> Deserialize<'de> for Unchecked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::deserialize(deserializer).ok()))
    }
}
