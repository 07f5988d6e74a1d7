//! What the operator has pinned or frozen.

use std::fmt;
use std::str::FromStr;

use ahash::AHashSet;
use serde::{Deserialize, Serialize};

use crate::protocol::{Name, Namespace, NoteId, RoomNote};

const NEW_ROOMS: &str = "new-rooms";

/// The subject of a pin or a freeze. It is written as its path, with no slash in front.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Target {
    /// Every room that does not exist. It can be frozen, but not pinned.
    NewRooms,
    /// A room, with its topic and its ownership notes.
    Room(Name),
    Namespace(Namespace),
    Note(NoteId),
}

impl FromStr for Target {
    type Err = &'static str;

    /// A path that was copied from a URL may have a slash at either end.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = |text: &str| {
            Name::parse(text.as_bytes()).ok_or("a name is 1 to 48 of a-z 0-9 _ -, in lower case")
        };
        let namespace = |text: &str| {
            Namespace::parse(text.as_bytes())
                .ok_or("a namespace is a did:key or 1 to 48 of a-z 0-9 _ -, in lower case")
        };
        let path = text.strip_prefix('/').unwrap_or(text);
        let path = path.strip_suffix('/').unwrap_or(path);
        match path.split('/').collect::<Vec<_>>()[..] {
            [NEW_ROOMS] => Ok(Self::NewRooms),
            ["r", room] => Ok(Self::Room(name(room)?)),
            ["kv", ns] => Ok(Self::Namespace(namespace(ns)?)),
            ["kv", ns, key] => Ok(Self::Note(NoteId {
                ns: namespace(ns)?,
                key: name(key)?,
            })),
            _ => Err("give r/<room>, kv/<ns> or kv/<ns>/<key>; a freeze also takes new-rooms"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NewRooms => f.write_str(NEW_ROOMS),
            Self::Room(room) => write!(f, "r/{room}"),
            Self::Namespace(ns) => write!(f, "kv/{ns}"),
            Self::Note(id) => write!(f, "kv/{id}"),
        }
    }
}

/// The targets of all pins, or of all freezes.
#[derive(Clone, Debug, Default)]
pub struct Targets(AHashSet<Target>);

impl Targets {
    /// A pin or a freeze says nothing beyond its subject.
    pub const TERMS: &str = "{}";

    /// Adds a target, or removes it if there are no `terms`. Returns `None` if it cannot be parsed.
    pub(super) fn set(&mut self, subject: &str, terms: Option<&str>) -> Option<()> {
        let target = subject.parse().ok()?;
        match terms {
            Some(_) => self.0.insert(target),
            None => self.0.remove(&target),
        };
        Some(())
    }

    pub fn contains(&self, target: &Target) -> bool {
        self.0.contains(target)
    }

    pub fn list(&self) -> Vec<Target> {
        let mut targets = Vec::from_iter(self.0.iter().copied());
        targets.sort_unstable();
        targets
    }

    /// Returns a target that covers the note: the note itself, its namespace, or the room that it describes.
    pub fn covering(&self, id: &NoteId) -> Option<Target> {
        // Every write of a note asks this, and most servers have no freeze.
        if self.0.is_empty() {
            return None;
        }
        let room = id.policy().room_note().map(|_| Target::Room(id.key));
        let mut candidates = [Target::Note(*id), Target::Namespace(id.ns)]
            .into_iter()
            .chain(room);
        candidates.find(|target| self.contains(target))
    }

    /// Whether these pins exempt the note from reaping. A room's ownership notes are reaped
    /// together, so a pin of one keeps all.
    pub fn keep(&self, id: &NoteId) -> bool {
        if !id.policy().is_ownership() {
            return self.covering(id).is_some();
        }
        let mut kinds = RoomNote::OWNERSHIP.into_iter();
        kinds.any(|kind| self.covering(&kind.id(id.key)).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_covers_its_own_notes_and_no_others() {
        for (target, note, is_covered, is_kept) in [
            ("kv/plans/a", "kv/plans/a", true, true),
            ("kv/plans/a", "kv/plans/b", false, false),
            ("/kv/plans/", "kv/plans/b", true, true),
            ("kv/plans", "kv/plans-2/b", false, false),
            ("r/d-news", "kv/topic/d-news", true, true),
            ("r/d-news", "kv/room-owners/d-news", true, true),
            ("r/d-news", "kv/plans/d-news", false, false),
            ("r/d-news", "kv/d-news/a", false, false),
            ("kv/room-owners/d-news", "kv/room-nonce/d-news", false, true),
            ("kv/room-owners/d-news", "kv/topic/d-news", false, false),
        ] {
            let mut targets = Targets::default();
            targets.set(target, Some(Targets::TERMS)).unwrap();
            let Ok(Target::Note(id)) = note.parse() else {
                panic!("{note} is no note")
            };
            let found = (targets.covering(&id).is_some(), targets.keep(&id));
            assert_eq!(found, (is_covered, is_kept), "{target} and {note}");
        }
    }
}
