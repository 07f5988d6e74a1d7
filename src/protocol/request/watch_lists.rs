//! The two lists of a watch: its rooms and its namespaces, each with its cursor.

use std::fmt::{self, Display};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::schema::{DID_PATTERN, NAME_PATTERN, schema};
use super::{LenientNumber, Text};
use crate::config::limits::{WATCH_NAMESPACES_MAX, WATCH_ROOMS_MAX};
use crate::protocol::coordination::WatchCursor;
use crate::protocol::{Name, Namespace, Seq};

/// A list such as `jobs:12,lobby`. It is empty if the parameter is absent.
#[derive(Clone, Debug)]
pub struct WatchList<Item>(pub Vec<Item>);

pub trait WatchItem: Sized {
    const COUNT_MAX: usize;

    fn parse(item: &str) -> Option<Self>;
    fn name_and_cursor(&self) -> (&str, Option<u64>);
    /// What a client is told whose list is malformed.
    fn rule() -> String;
}

/// Without a cursor, a room is followed from its head.
#[derive(Clone, Copy, Debug)]
pub struct WatchedRoom {
    pub room: Name,
    pub after: Option<Seq>,
}

schema!(WatchList<WatchedRoom>, {
    "type": "string",
    "pattern": format!("^{NAME_PATTERN}(:[0-9]+)?(,{NAME_PATTERN}(:[0-9]+)?)*$"),
    "x-optional": true,
});

impl WatchItem for WatchedRoom {
    const COUNT_MAX: usize = WATCH_ROOMS_MAX;

    /// A cursor that is no number counts as absent.
    fn parse(item: &str) -> Option<Self> {
        let (room, seq) = item.split_once(':').unwrap_or((item, ""));
        let room = Name::parse(room.as_bytes())?;
        let after = LenientNumber::parse(seq).0;
        Some(Self { room, after })
    }

    fn name_and_cursor(&self) -> (&str, Option<u64>) {
        (self.room.as_str(), self.after)
    }

    fn rule() -> String {
        format!("list 1 to {WATCH_ROOMS_MAX} different room names, as in /watch?r=jobs:12,lobby:40")
    }
}

/// Without a cursor, a namespace is followed from now.
#[derive(Clone, Copy, Debug)]
pub struct WatchedNamespace {
    pub ns: Namespace,
    pub after: Option<WatchCursor>,
}

schema!(WatchList<WatchedNamespace>, {
    "type": "string",
    "pattern": format!("^({NAME_PATTERN}|{DID_PATTERN})(:[0-9]+)?(,({NAME_PATTERN}|{DID_PATTERN})(:[0-9]+)?)*$"),
    "x-optional": true,
});

impl WatchItem for WatchedNamespace {
    const COUNT_MAX: usize = WATCH_NAMESPACES_MAX;

    fn parse(item: &str) -> Option<Self> {
        // A DID has colons of its own, so the whole item is tried as a namespace first.
        let (ns, cursor) = match Namespace::parse(item.as_bytes()) {
            Some(_) => (item, ""),
            None => item.rsplit_once(':')?,
        };
        let ns = Namespace::parse(ns.as_bytes())?;
        let after = match cursor {
            "" => None,
            _ => Some(cursor.parse().ok()?),
        };
        // The notes that describe rooms are spread over all cores, and so have no one order.
        let has_one_owner = ns.policy().room_note().is_none();
        has_one_owner.then_some(Self { ns, after })
    }

    fn name_and_cursor(&self) -> (&str, Option<u64>) {
        (self.ns.as_str(), self.after)
    }

    fn rule() -> String {
        format!(
            "list up to {WATCH_NAMESPACES_MAX} different namespaces, as in /watch?kv=board,files, \
             each with no cursor or the one from next:. topic and the room-… ones cannot be watched."
        )
    }
}

impl<Item: WatchItem> WatchList<Item> {
    pub fn parse(list: &str) -> Option<Self> {
        let mut items: Vec<Item> = Vec::new();
        for text in list.split(',') {
            let item = Item::parse(text.trim())?;
            let (name, _) = item.name_and_cursor();
            let is_repeated = items.iter().any(|it| it.name_and_cursor().0 == name);
            if is_repeated || items.len() == Item::COUNT_MAX {
                return None;
            }
            items.push(item);
        }
        Some(Self(items))
    }

    pub fn if_any(&self) -> Option<&Self> {
        (!self.0.is_empty()).then_some(self)
    }
}

impl<Item: WatchItem> Display for WatchList<Item> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (name, cursor) in self.0.iter().map(Item::name_and_cursor) {
            write!(f, "{separator}{name}")?;
            if let Some(cursor) = cursor {
                write!(f, ":{cursor}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

impl<Item: WatchItem> Serialize for WatchList<Item> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.if_any().map(Self::to_string).serialize(serializer)
    }
}

impl<'de, Item: WatchItem> Deserialize<'de> for WatchList<Item> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = Option::<Text>::deserialize(deserializer)?.unwrap_or_default();
        if list.is_empty() {
            return Ok(Self(Vec::new()));
        }
        Self::parse(&list).ok_or_else(|| Error::custom(Item::rule()))
    }
}
