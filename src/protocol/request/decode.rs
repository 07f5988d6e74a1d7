//! From the parameters that a request carries, wherever it carries them, to the fields of its type.
//!
//! [`Given`] is a serde deserializer. It fills a struct's fields in their order, so the first
//! malformed one is the one that is refused. A field that is itself a struct is a group: its own
//! fields are parameters too.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, Expected, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::Value;

use crate::protocol::Refusal;
use crate::protocol::reply::Warning;

/// Agents add these to any URL, to get past a cache or to say where they came from.
const ALWAYS_KNOWN: [&str; 2] = ["n", "ref"];
/// Few requests have more parameters, so most need one allocation for them.
const PARAMETERS_TYPICAL: usize = 8;

/// Where a request carries a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In the path, as the whole body, or as a tool's argument.
    Direct,
    Query,
    /// In the query, under a name that the route does not take from there.
    Stray,
    JsonBody,
}

enum Datum<'a> {
    /// Percent-decoded, and perhaps not UTF-8.
    Bytes(Cow<'a, [u8]>),
    /// Any JSON but a string.
    Json(Box<Value>),
}

struct Entry<'a> {
    source: Source,
    name: Cow<'a, str>,
    /// A field takes this when it is filled.
    datum: Option<Datum<'a>>,
}

/// The parameters of one request.
pub struct Given<'a> {
    entries: Vec<Entry<'a>>,
    /// The [`mark`] of each entry's name. Most fields are absent, and this tells so with no search.
    marks: u64,
    /// This is why the body could not be read. A bad name in the path is refused before it.
    bad_body: Option<Refusal>,
    has_differing_repeat: bool,
}

impl Default for Given<'_> {
    fn default() -> Self {
        Self {
            entries: Vec::with_capacity(PARAMETERS_TYPICAL),
            marks: 0,
            bad_body: None,
            has_differing_repeat: false,
        }
    }
}

/// One bit that stands for a name. Names that share one cost only a search.
fn mark(name: &str) -> u64 {
    let first = name.bytes().next().unwrap_or(0);
    1 << ((usize::from(first) + 7 * name.len()) % 64)
}

impl<'a> Given<'a> {
    pub fn add(
        &mut self,
        source: Source,
        name: impl Into<Cow<'a, str>>,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) {
        self.push(source, name.into(), Datum::Bytes(bytes.into()));
    }

    pub fn add_json(&mut self, name: String, value: Value) {
        let datum = match value {
            Value::String(text) => Datum::Bytes(text.into_bytes().into()),
            other => Datum::Json(other.into()),
        };
        self.push(Source::JsonBody, name.into(), datum);
    }

    fn push(&mut self, source: Source, name: Cow<'a, str>, datum: Datum<'a>) {
        self.marks |= mark(&name);
        self.entries.push(Entry {
            source,
            name,
            datum: Some(datum),
        });
    }

    pub fn refuse_body(&mut self, refusal: Refusal) {
        self.bad_body = Some(refusal);
    }

    pub(super) fn decode<T: Deserialize<'a>>(&mut self) -> Result<T, Refusal> {
        let whole = Field {
            given: self,
            name: "",
        };
        let request = T::deserialize(whole).map_err(|fault| fault.refusal("request"))?;
        self.bad_body.take().map_or(Ok(request), Err)
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        let mut taken = self.entries.iter().filter(|it| it.source != Source::Stray);
        taken.any(|entry| names.contains(&&*entry.name))
    }

    /// The parameters that no field took, each with its value if that is text.
    pub(super) fn unknown(&self) -> impl Iterator<Item = (Source, &str, &[u8])> {
        self.entries
            .iter()
            .filter_map(|entry| match entry.datum.as_ref()? {
                Datum::Bytes(bytes) => Some((entry.source, &*entry.name, &bytes[..])),
                Datum::Json(_) => Some((entry.source, &*entry.name, &[][..])),
            })
    }

    pub(super) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        let mut in_url = self
            .unknown()
            .filter(|(source, ..)| *source != Source::JsonBody);
        if in_url.any(|(_, name, _)| !ALWAYS_KNOWN.contains(&name)) {
            warnings.push(Warning::UnknownParameter);
        }
        if self.has_differing_repeat {
            warnings.push(Warning::RepeatedParameter);
        }
        warnings
    }

    /// Takes the parameter's value from outside the JSON body, where the last counts, and from inside it.
    fn take(&mut self, name: &str) -> Result<[Option<Datum<'a>>; 2], Fault> {
        let mut outside = None;
        let mut in_body = None;
        for entry in self.entries.iter_mut().filter(|entry| entry.name == name) {
            match entry.source {
                Source::Direct => return Ok([entry.datum.take(), None]),
                Source::Query => {
                    if let (Some(Datum::Bytes(earlier)), Some(Datum::Bytes(later))) =
                        (&outside, &entry.datum)
                    {
                        self.has_differing_repeat |= earlier != later;
                    }
                    outside = entry.datum.take();
                }
                Source::JsonBody => in_body = entry.datum.take(),
                Source::Stray => {}
            }
        }
        match &self.bad_body {
            Some(refusal) => Err(Fault::Refused(refusal.clone())),
            None => Ok([outside, in_body]),
        }
    }
}

/// Reads the usual words for yes and no, in any case.
pub fn parse_flag(text: &[u8]) -> Option<bool> {
    let is_among = |words: &[&str]| {
        words
            .iter()
            .any(|word| word.as_bytes().eq_ignore_ascii_case(text))
    };
    if is_among(&["1", "true", "yes", "on"]) {
        return Some(true);
    }
    is_among(&["", "0", "false", "no", "off"]).then_some(false)
}

/// What is wrong with a value. It becomes a refusal once the parameter's name is known.
#[derive(Debug)]
enum Fault {
    Missing,
    NotAString,
    NotAName { starts_like_a_did: bool },
    Malformed(String),
    Refused(Refusal),
}

impl Fault {
    fn refusal(self, name: &str) -> Refusal {
        match self {
            Self::Missing => Refusal::missing_field(name),
            Self::NotAString => Refusal::not_a_string(name),
            Self::NotAName {
                starts_like_a_did: true,
            } if name == "ns" => Refusal::bad_key_namespace(),
            Self::NotAName { .. } if name == "ns" => Refusal::bad_name("namespace"),
            Self::NotAName { .. } => Refusal::bad_name(name),
            Self::Malformed(problem) => Refusal::bad_field(name, problem),
            Self::Refused(refusal) => refusal,
        }
    }
}

impl de::Error for Fault {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::Malformed(problem.to_string())
    }

    /// Among the types of fields, only names and namespaces report this.
    fn invalid_value(value: Unexpected<'_>, _: &dyn Expected) -> Self {
        let starts_like_a_did = matches!(value, Unexpected::Str(text) if text.starts_with("did:"));
        Self::NotAName { starts_like_a_did }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}

impl<'a> Datum<'a> {
    /// Many clients leave a field out by sending `null`.
    fn is_null(&self) -> bool {
        matches!(self, Self::Json(value) if value.is_null())
    }

    fn into_string(self) -> Result<Cow<'a, [u8]>, Fault> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Json(_) => Err(Fault::NotAString),
        }
    }

    /// Spells a number or a boolean as a URL would.
    fn into_text(self) -> Cow<'a, [u8]> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Json(value) => value.to_string().into_bytes().into(),
        }
    }

    fn into_digits(self) -> Cow<'a, [u8]> {
        match self {
            // A program that computes a number may spell it 60.0, which to JSON is the same as 60.
            Self::Json(value) if value.is_f64() => value
                .as_f64()
                .unwrap_or_default()
                .to_string()
                .into_bytes()
                .into(),
            other => other.into_text(),
        }
    }
}

/// The deserializer of one field.
struct Field<'g, 'a> {
    given: &'g mut Given<'a>,
    name: &'static str,
}

impl<'a> Field<'_, 'a> {
    /// If this is false, the parameter may be absent all the same.
    fn is_surely_absent(&self) -> bool {
        self.given.marks & mark(self.name) == 0 && self.given.bad_body.is_none()
    }

    fn agreed<T: PartialEq>(
        self,
        read: impl Fn(Datum<'a>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        if self.is_surely_absent() {
            return Ok(None);
        }
        let [outside, in_body] = self.given.take(self.name)?;
        agree(outside, in_body, read)
    }

    fn data(&self) -> impl Iterator<Item = &Datum<'a>> {
        let entries = self.given.entries.iter();
        let own = entries.filter(|entry| entry.name == self.name && entry.source != Source::Stray);
        own.filter_map(|entry| entry.datum.as_ref())
    }

    fn string(self) -> Result<Cow<'a, [u8]>, Fault> {
        let [outside, in_body] = self.given.take(self.name)?;
        let is_given = outside.is_some() || in_body.is_some();
        match agree(outside, in_body, Datum::into_string)? {
            Some(bytes) => Ok(bytes),
            None if is_given => Err(Fault::NotAString),
            None => Err(Fault::Missing),
        }
    }
}

/// Refuses a query and a body that differ, since picking one of them would be a guess.
fn agree<'a, T: PartialEq>(
    outside: Option<Datum<'a>>,
    in_body: Option<Datum<'a>>,
    read: impl Fn(Datum<'a>) -> Result<T, Fault>,
) -> Result<Option<T>, Fault> {
    let Some(in_body) = in_body.filter(|datum| !datum.is_null()) else {
        return outside.map(read).transpose();
    };
    let outside = outside.map(&read).transpose()?;
    let in_body = read(in_body)?;
    if outside.is_some_and(|outside| outside != in_body) {
        return Err(de::Error::custom(
            "the query and the body give different values. Send it in one place.",
        ));
    }
    Ok(Some(in_body))
}

fn visit_bytes<'a, V: Visitor<'a>>(bytes: Cow<'a, [u8]>, visitor: V) -> Result<V::Value, Fault> {
    match bytes {
        Cow::Borrowed(bytes) => visitor.visit_borrowed_bytes(bytes),
        Cow::Owned(bytes) => visitor.visit_byte_buf(bytes),
    }
}

/// The strict check comes first because it is the quicker one.
fn visit_str<'a, V: Visitor<'a>>(bytes: &[u8], visitor: V) -> Result<V::Value, Fault> {
    match str::from_utf8(bytes) {
        Ok(text) => visitor.visit_str(text),
        Err(_) => visitor.visit_str(&String::from_utf8_lossy(bytes)),
    }
}

impl<'a> Deserializer<'a> for Field<'_, 'a> {
    type Error = Fault;

    /// Gives the value as it came. The query wins over the body.
    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_surely_absent() {
            return Err(Fault::Missing);
        }
        let [outside, in_body] = self.given.take(self.name)?;
        match outside.or(in_body).ok_or(Fault::Missing)? {
            Datum::Bytes(bytes) => visit_str(&bytes, visitor),
            Datum::Json(value) => value.deserialize_any(visitor).map_err(de::Error::custom),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_surely_absent() || self.data().next().is_none() {
            return visitor.visit_none();
        }
        if self.data().any(|datum| !datum.is_null()) {
            return visitor.visit_some(self);
        }
        // Taking a null marks its name as known.
        self.given.take(self.name)?;
        visitor.visit_none()
    }

    fn deserialize_bytes<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visit_bytes(self.string()?, visitor)
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        visit_str(&self.string()?, visitor)
    }

    /// Gives the digits as they were sent, for the field to check.
    fn deserialize_u64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let digits = self.agreed(|datum| Ok(datum.into_digits()))?;
        visit_bytes(digits.ok_or(Fault::Missing)?, visitor)
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        let unclear = || de::Error::custom("send 1 or 0 (also true, yes, on; false, no, off).");
        let flag = self.agreed(|datum| parse_flag(&datum.into_text()).ok_or_else(unclear))?;
        visitor.visit_bool(flag.unwrap_or(false))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_seq(Fields {
            given: self.given,
            names: names.iter(),
        })
    }

    forward_to_deserialize_any! {
        <V: Visitor<'a>>
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char string byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map enum identifier ignored_any
    }
}

/// The fields of a struct that are still to be filled.
struct Fields<'g, 'a> {
    given: &'g mut Given<'a>,
    names: std::slice::Iter<'static, &'static str>,
}

impl<'a> SeqAccess<'a> for Fields<'_, 'a> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Fault> {
        let Some(&name) = self.names.next() else {
            return Ok(None);
        };
        match seed.deserialize(Field {
            given: self.given,
            name,
        }) {
            Ok(value) => Ok(Some(value)),
            Err(fault) => Err(Fault::Refused(fault.refusal(name))),
        }
    }
}
