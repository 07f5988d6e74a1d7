//! Names of rooms, nicks, namespaces and keys, and the classes that a name's prefix gives it.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use crate::config::limits::NAME_BYTES_MAX;

/// A name matches `^[a-z0-9][a-z0-9_-]{0,47}$`. It is held inline, so that it crosses cores without
/// an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name {
    bytes: [u8; NAME_BYTES_MAX],
    len: u8,
    /// These bits are worked out once, since every write asks several times.
    classes: u8,
}

const UNLISTED: u8 = 1;
const MAILBOX: u8 = 2;
const OWNABLE: u8 = 4;
const EPHEMERAL: u8 = 8;

const _: () = assert!(NAME_BYTES_MAX <= u8::MAX as usize, "`len` is one byte");

/// A name may start with several prefixes, in any order, and has the class of each.
const fn classes_of(name: &[u8]) -> u8 {
    match name {
        [b'p', b'-', rest @ ..] => UNLISTED | classes_of(rest),
        [b'm', b'b', b'-', rest @ ..] => MAILBOX | classes_of(rest),
        [b'd', b'-', rest @ ..] => OWNABLE | classes_of(rest),
        [b'e', b'-', rest @ ..] => EPHEMERAL | classes_of(rest),
        _ => 0,
    }
}

impl Name {
    pub const EVENTS: Self = Self::constant("events");
    pub const SERVER: Self = Self::constant("server");

    pub const fn parse(text: &[u8]) -> Option<Self> {
        if text.is_empty() || text.len() > NAME_BYTES_MAX || matches!(text[0], b'_' | b'-') {
            return None;
        }
        let mut name = Self {
            bytes: [0; NAME_BYTES_MAX],
            len: text.len() as u8,
            classes: classes_of(text),
        };
        let mut at = 0;
        while at < text.len() {
            if !matches!(text[at], b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-') {
                return None;
            }
            name.bytes[at] = text[at];
            at += 1;
        }
        Some(name)
    }

    /// Builds a name that is written in the source. It panics if `text` is no name.
    pub const fn constant(text: &str) -> Self {
        Self::parse(text.as_bytes()).expect("a valid name")
    }

    /// Gives `None` if the longer text is no name.
    pub fn with_suffix(&self, suffix: &str) -> Option<Self> {
        let mut bytes = self.bytes;
        let start = usize::from(self.len);
        let end = start + suffix.len();
        bytes
            .get_mut(start..end)?
            .copy_from_slice(suffix.as_bytes());
        Self::parse(&bytes[..end])
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    pub fn as_str(&self) -> &str {
        // SAFETY: `parse` is the only constructor, and it admits ASCII alone.
        unsafe { std::str::from_utf8_unchecked(self.as_bytes()) }
    }

    pub fn classes(&self) -> Classes {
        let has = |class: u8| self.classes & class != 0;
        Classes {
            unlisted: has(UNLISTED),
            mailbox: has(MAILBOX),
            ownable: has(OWNABLE),
            ephemeral: has(EPHEMERAL),
        }
    }

    /// What is left after the class prefixes, which need not be a name itself.
    pub fn without_classes(&self) -> &str {
        let mut rest = self.as_str();
        while classes_of(rest.as_bytes()) != 0 {
            (_, rest) = rest.split_once('-').expect("each prefix ends with a dash");
        }
        rest
    }

    pub fn is_listed(&self) -> bool {
        !self.classes().unlisted
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_padded(&self.bytes, &other.bytes)
    }
}

/// Compares two texts that are padded with zeros and hold none, which gives the order of the texts.
///
/// A search of a tree compares dozens of names, and a call of `memcmp` costs more than all the words
/// of one.
pub(super) fn compare_padded<const N: usize>(left: &[u8; N], right: &[u8; N]) -> Ordering {
    const { assert!(N.is_multiple_of(size_of::<u64>())) };
    let (left_words, _) = left.as_chunks();
    let (right_words, _) = right.as_chunks();
    for (left, right) in left_words.iter().zip(right_words) {
        if left != right {
            return u64::from_be_bytes(*left).cmp(&u64::from_be_bytes(*right));
        }
    }
    Ordering::Equal
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Lets an ordered index of names be searched by any text.
impl std::borrow::Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for Name {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(NameVisitor(Self::parse))
    }
}

/// Reads a name or a namespace from a string, whether or not that can be borrowed.
pub(super) struct NameVisitor<T>(pub fn(&[u8]) -> Option<T>);

impl<T> serde::de::Visitor<'_> for NameVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text.as_bytes())
            .ok_or_else(|| E::invalid_value(serde::de::Unexpected::Str(text), &self))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes {
    /// The prefix `p-` keeps the name out of listings.
    pub unlisted: bool,
    /// The prefix `mb-` makes a room take signed writes only.
    pub mailbox: bool,
    /// The prefix `d-` lets a key claim the room.
    pub ownable: bool,
    /// The prefix `e-` makes the messages of a room expire.
    pub ephemeral: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pattern_is_a_name() {
        for good in ["a", "0", "a_b-c", "p-", &"x".repeat(48)] {
            assert_eq!(Name::parse(good.as_bytes()).unwrap().as_str(), good);
        }
        for bad in ["", "A", "-a", "_a", "a.b", "a\n", "é", &"x".repeat(49)] {
            assert_eq!(Name::parse(bad.as_bytes()), None, "{bad:?}");
        }
    }

    #[test]
    fn names_sort_as_their_texts_do() {
        let mut texts = Vec::new();
        for length in 1..NAME_BYTES_MAX {
            let start = "a".repeat(length);
            texts.extend(["", "-", "0", "_", "z"].map(|end| format!("{start}{end}")));
        }
        for left in &texts {
            for right in &texts {
                let order = Name::constant(left).cmp(&Name::constant(right));
                assert_eq!(order, left.cmp(right), "{left} {right}");
            }
        }
    }

    #[test]
    fn classes_are_the_leading_markers() {
        for (name, expected) in [
            ("mb-p-x", "pm"),
            ("e-commerce", "e"),
            ("p-", "p"),
            ("p", ""),
            ("x-p-y", ""),
            ("d-e-p", "de"),
            ("p--d-x", "p"),
            ("m-x", ""),
        ] {
            let c = Name::constant(name).classes();
            let marks = [
                (c.unlisted, 'p'),
                (c.mailbox, 'm'),
                (c.ownable, 'd'),
                (c.ephemeral, 'e'),
            ];
            let found: String = marks
                .iter()
                .filter(|mark| mark.0)
                .map(|mark| mark.1)
                .collect();
            assert_eq!(found, expected, "{name}");
        }
    }
}
