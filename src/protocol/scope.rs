//! A token's scope: the rooms and namespaces that it may read, and those that it may also write.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::request::Resource;
use super::{ANNOUNCEMENT_START, Name, Namespace, NoteId, Record};
use crate::config::limits::DID_BYTES;

/// Every token may keep its cursors here, in the note that has its name.
const CURSORS: &str = "cursors";

/// A name, or the start of one and `*`. A namespace's name may be a `did:key`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    start: String,
    is_whole: bool,
}

impl Pattern {
    fn any() -> Self {
        Self {
            start: String::new(),
            is_whole: false,
        }
    }

    /// Every name that matches starts with this.
    pub fn start(&self) -> &str {
        &self.start
    }

    /// The names that match follow one another in name order, from `start` on.
    pub fn matches(&self, name: &str) -> bool {
        if self.is_whole {
            name == self.start
        } else {
            name.starts_with(&self.start)
        }
    }

    /// A room matches with or without its class prefixes.
    pub fn matches_room(&self, room: &Name) -> bool {
        self.matches(room.as_str()) || self.matches(room.without_classes())
    }

    /// Whether this matches every name that `other` does.
    fn includes(&self, other: &Self) -> bool {
        self.matches(&other.start) && (other.is_whole || !self.is_whole)
    }
}

fn starts_a_did(text: &str) -> bool {
    let digits = text.strip_prefix("did:key:");
    text.len() <= DID_BYTES
        && digits.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let start = text.strip_suffix('*').unwrap_or(text);
        let is_whole = start == text;
        let starts_a_name = start.is_empty() || starts_a_did(start);
        if Namespace::parse(start.as_bytes()).is_none() && (is_whole || !starts_a_name) {
            return Err(
                "give one name of a-z 0-9 _ -, or the start of one and a final *, in quotes, such \
                 as 'blue-*', with no /r/ or /kv/ before it; repeat the option for more",
            );
        }
        let start = start.to_owned();
        Ok(Self { start, is_whole })
    }
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.start, if self.is_whole { "" } else { "*" })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Scope {
    /// The rooms and namespaces that may be read. Each is a name, or the start of one and `*`.
    #[schemars(with = "Vec<String>")]
    pub read: Vec<Pattern>,
    /// Those that may be written, and so also read.
    #[schemars(with = "Vec<String>")]
    pub write: Vec<Pattern>,
}

impl Scope {
    pub fn everything() -> Self {
        Self {
            read: vec![Pattern::any()],
            write: vec![Pattern::any()],
        }
    }

    pub fn readable(&self) -> impl Iterator<Item = &Pattern> {
        self.write.iter().chain(&self.read)
    }

    pub fn reads_everything(&self) -> bool {
        self.readable().any(|pattern| pattern.start.is_empty())
    }

    pub fn writes_everything(&self) -> bool {
        self.write.iter().any(|pattern| pattern.start.is_empty())
    }

    pub fn reads_room(&self, room: &Name) -> bool {
        self.readable().any(|pattern| pattern.matches_room(room))
    }

    /// Whether `json`, a record of the events room, announces a room that may be read.
    pub fn reads_announcement(&self, json: &[u8]) -> bool {
        let room = Record::parse(json).and_then(|record| {
            Name::parse(record.text.strip_prefix(ANNOUNCEMENT_START)?.as_bytes())
        });
        room.is_some_and(|room| self.reads_room(&room))
    }

    /// Whether the token of this name, with this scope, may read `resource`.
    pub fn allows_reading(&self, token: &Name, resource: &Resource) -> bool {
        // These two are lists of rooms, and show a token only its own.
        let lists_rooms = match resource {
            Resource::Room(room) => *room == Name::EVENTS,
            Resource::Namespace(ns) => ns.policy().room_note().is_some(),
            Resource::Note(_) => false,
        };
        lists_rooms
            || self.readable().any(|pattern| covers(pattern, resource))
            || is_own_note(token, resource)
    }

    pub fn allows_writing(&self, token: &Name, resource: &Resource) -> bool {
        self.write.iter().any(|pattern| covers(pattern, resource)) || is_own_note(token, resource)
    }

    /// Whether each pattern of `other` lies within one of this scope's, so that it allows no more.
    pub fn includes(&self, other: &Self) -> bool {
        let reads = |wanted| self.readable().any(|own| own.includes(wanted));
        let writes = |wanted| self.write.iter().any(|own| own.includes(wanted));
        other.read.iter().all(reads) && other.write.iter().all(writes)
    }
}

fn covers(pattern: &Pattern, resource: &Resource) -> bool {
    let describes_rooms = |ns: &Namespace| ns.policy().room_note().is_some();
    match resource {
        Resource::Room(room) => pattern.matches_room(room),
        Resource::Note(NoteId { ns, key }) if describes_rooms(ns) => pattern.matches_room(key),
        Resource::Namespace(ns) if describes_rooms(ns) => pattern.start.is_empty(),
        Resource::Namespace(ns) | Resource::Note(NoteId { ns, .. }) => pattern.matches(ns.as_str()),
    }
}

fn is_own_note(token: &Name, resource: &Resource) -> bool {
    matches!(resource, Resource::Note(id) if id.key == *token && id.ns.as_str() == CURSORS)
}

/// For example, "write blue-*, read all-* docs".
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.writes_everything() {
            return f.write_str("everything");
        }
        let mut separator = "";
        for (verb, patterns) in [("write", &self.write), ("read", &self.read)] {
            if !patterns.is_empty() {
                let patterns: Vec<_> = patterns.iter().map(Pattern::to_string).collect();
                write!(f, "{separator}{verb} {}", patterns.join(" "))?;
                separator = ", ";
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Did;

    fn scope(read: &str, write: &str) -> Scope {
        let parse = |list: &str| {
            list.split_whitespace()
                .map(|it| it.parse().unwrap())
                .collect()
        };
        Scope {
            read: parse(read),
            write: parse(write),
        }
    }

    /// Returns "rw", "r" or "" for a path such as `r/room`, `kv/ns` or `kv/ns/key`.
    fn rights(scope: &Scope, path: &str) -> String {
        let resource = match path.split('/').collect::<Vec<_>>()[..] {
            ["r", room] => Resource::Room(Name::constant(room)),
            ["kv", ns] => Resource::Namespace(Namespace::constant(ns)),
            ["kv", ns, key] => Resource::Note(NoteId {
                ns: Namespace::constant(ns),
                key: Name::constant(key),
            }),
            _ => panic!("{path}"),
        };
        let token = Name::constant("me");
        let reads = usize::from(scope.allows_reading(&token, &resource));
        let writes = usize::from(scope.allows_writing(&token, &resource));
        "r".repeat(reads) + &"w".repeat(writes)
    }

    #[test]
    fn a_scope_covers_rooms_and_namespaces_by_their_names() {
        let did = Did::of([7; 32]);
        let scope = scope("all-* docs did:key:*", "blue-* to* room-* p-mine");
        for (path, expected) in [
            ("r/blue-x", "rw"),
            ("r/d-p-blue-x", "rw"),
            ("r/blue", ""),
            ("r/x-blue-x", ""),
            ("r/all-news", "r"),
            ("r/e-docs", "r"),
            ("r/docs2", ""),
            ("r/p-mine", "rw"),
            ("r/mine", ""),
            ("r/events", "r"),
            ("kv/blue-x", "rw"),
            ("kv/blue-x/red", "rw"),
            ("kv/p-blue-x/k", ""),
            ("kv/red/blue-x", ""),
            ("kv/docs/k", "r"),
            (&format!("kv/{did}/k"), "r"),
            ("kv/topic", "r"),
            ("kv/topic/d-blue-x", "rw"),
            ("kv/topic/all-news", "r"),
            ("kv/topic/red", ""),
            ("kv/topic/events", ""),
            ("kv/room-owners/d-red", ""),
            ("kv/cursors/me", "rw"),
            ("kv/cursors/other", ""),
            ("kv/cursors", ""),
        ] {
            assert_eq!(rights(&scope, path), expected, "{path}");
        }
    }

    #[test]
    fn only_a_name_or_its_start_is_a_pattern() {
        for good in [
            "*",
            "a",
            "a*",
            "blue-*",
            "did:key:*",
            Did::of([7; 32]).as_str(),
        ] {
            assert_eq!(good.parse::<Pattern>().unwrap().to_string(), good);
        }
        for bad in [
            "",
            "**",
            "*a",
            "a*b",
            "A*",
            "a,b",
            "a b",
            "r/a",
            "a.md",
            "did:key:z",
            "-*",
        ] {
            assert!(bad.parse::<Pattern>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_scope_includes_those_that_allow_no_more() {
        let wide = scope("a* b", "c*");
        for (read, write) in [("a* b", "c*"), ("ab* a c*", ""), ("", "c cd*")] {
            assert!(wide.includes(&scope(read, write)), "{read} and {write}");
        }
        for (read, write) in [("b*", ""), ("*", ""), ("", "a"), ("a d", "c")] {
            assert!(!wide.includes(&scope(read, write)), "{read} and {write}");
        }
    }
}
