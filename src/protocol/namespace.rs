//! Namespaces, and the policy that each one sets for its notes.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::name::{NameVisitor, compare_padded};
use super::{Did, Name};
use crate::config::limits::DID_BYTES;

/// A name or a `did:key`. It is held inline, so that it crosses cores without an allocation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Namespace {
    bytes: [u8; DID_BYTES],
    len: u8,
    policy: Policy,
}

/// The rules for a namespace's notes: where they live, who writes them, and when they go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// Anyone may write the notes. Nearly every namespace has this policy.
    Open,
    /// Each key is the name of a room, and the note lives on that room's core.
    Room(RoomNote),
    /// The namespace is a `did:key`, and only that key may write its notes.
    Key,
}

/// The four notes that describe a room. Each kind has a namespace of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoomNote {
    Topic,
    Owner,
    Allow,
    Nonce,
}

/// Who may write a note.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    Anyone,
    /// The room's owner may, and so may a key that is claiming the room.
    RoomOwner,
    /// Only the key that the namespace names may.
    NamespaceKey,
    Server,
}

impl Policy {
    pub fn writer(self) -> Writer {
        match self {
            Self::Open | Self::Room(RoomNote::Topic) => Writer::Anyone,
            Self::Room(RoomNote::Owner | RoomNote::Allow) => Writer::RoomOwner,
            Self::Room(RoomNote::Nonce) => Writer::Server,
            Self::Key => Writer::NamespaceKey,
        }
    }

    /// The notes of these namespaces are spread over all cores, since each lives with its room.
    pub fn room_note(self) -> Option<RoomNote> {
        match self {
            Self::Room(kind) => Some(kind),
            Self::Open | Self::Key => None,
        }
    }

    /// Ownership notes last as long as their room does, and are then reaped together.
    pub fn is_ownership(self) -> bool {
        self.room_note().is_some_and(|kind| kind != RoomNote::Topic)
    }
}

impl RoomNote {
    pub const ALL: [Self; 4] = [Self::Topic, Self::Owner, Self::Allow, Self::Nonce];
    pub const OWNERSHIP: [Self; 3] = [Self::Owner, Self::Allow, Self::Nonce];

    pub fn namespace(self) -> Namespace {
        Namespace::from_ascii(self.name().as_bytes(), Policy::Room(self))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Topic => "topic",
            Self::Owner => "room-owners",
            Self::Allow => "room-allow",
            Self::Nonce => "room-nonce",
        }
    }
}

impl Namespace {
    pub fn parse(text: &[u8]) -> Option<Self> {
        match Name::parse(text) {
            Some(name) => Some(name.into()),
            None => Some(Self::of_key(&Did::parse(str::from_utf8(text).ok()?)?)),
        }
    }

    /// For namespaces written in the source. It panics if `text` is none.
    pub fn constant(text: &str) -> Self {
        Self::parse(text.as_bytes()).expect("a valid namespace")
    }

    pub fn of_key(did: &Did) -> Self {
        Self::from_ascii(did.as_str().as_bytes(), Policy::Key)
    }

    fn from_ascii(text: &[u8], policy: Policy) -> Self {
        debug_assert!(text.is_ascii());
        let mut bytes = [0; DID_BYTES];
        bytes[..text.len()].copy_from_slice(text);
        Self {
            bytes,
            len: text.len() as u8,
            policy,
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// The name whose owning core holds the namespace, unless its notes live with their rooms.
    pub fn home(&self) -> Name {
        // A DID is no name, but its digits in lower case are one. Two keys that fold alike
        // only share a core.
        let digits = self.as_str().strip_prefix("did:key:");
        match digits {
            Some(digits) => Name::constant(&digits.to_ascii_lowercase()),
            None => Name::constant(self.as_str()),
        }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    pub fn as_str(&self) -> &str {
        // SAFETY: the bytes are those of a name or of a DID, and both are ASCII.
        unsafe { std::str::from_utf8_unchecked(self.as_bytes()) }
    }
}

impl From<Name> for Namespace {
    fn from(name: Name) -> Self {
        let kind = RoomNote::ALL
            .into_iter()
            .find(|kind| kind.name() == name.as_str());
        Self::from_ascii(name.as_bytes(), kind.map_or(Policy::Open, Policy::Room))
    }
}

impl Hash for Namespace {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl Ord for Namespace {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_padded(&self.bytes, &other.bytes)
    }
}

impl PartialOrd for Namespace {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl serde::Serialize for Namespace {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> serde::Deserialize<'de> for Namespace {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(NameVisitor(Self::parse))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_knows_its_writer() {
        let did = Did::of([7; 32]);
        for (text, writer) in [
            ("plans", Writer::Anyone),
            ("topic", Writer::Anyone),
            ("room-owners", Writer::RoomOwner),
            ("room-allow", Writer::RoomOwner),
            ("room-nonce", Writer::Server),
            (did.as_str(), Writer::NamespaceKey),
        ] {
            let namespace = Namespace::constant(text);
            assert_eq!(namespace.as_str(), text);
            assert_eq!(namespace.policy().writer(), writer, "{text}");
        }
        assert_eq!(Namespace::parse(&did.as_str().as_bytes()[..55]), None);
    }

    #[test]
    fn every_key_has_a_home() {
        for byte in [0, 1, 128, 255] {
            let did = Did::of([byte; 32]);
            assert_eq!(Namespace::of_key(&did).home().as_bytes().len(), 48);
        }
    }
}
