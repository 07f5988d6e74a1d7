//! The request for a task, and the parameters by which a watch covers notes and keeps its cursors.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::schema::{DID_PATTERN, NAME_PATTERN, schema};
use super::{Exact, Form, Text, Wait};
use crate::config::limits::{HOLD_SECONDS_DEFAULT, WATCH_NAMESPACES_MAX};
use crate::protocol::coordination::WatchCursor;
use crate::protocol::{Name, Namespace, NoteId, Policy};

/// Take the first task that is neither held nor blocked, or renew the hold on the one that you have.
/// A task is a listed note whose value starts with the word `todo`. It is blocked while a key in its
/// word `needs:<key>,<key>` has no note that starts with `done`, and held while `<key>-held` exists.
/// This costs a write if it takes or renews, and else a read.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-extension" = "take"))]
pub struct Take<'a> {
    /// The name that the tasks' notes share.
    #[schemars(example = &"board")]
    pub ns: Namespace,
    /// Who takes it. Each worker needs a nick of its own.
    #[schemars(example = &"bob")]
    pub nick: Name,
    /// Seconds until the hold ends, unless it is renewed.
    #[schemars(extend("minimum" = 1, "maximum" = "{{ttl_max}}", "default" = HOLD_SECONDS_DEFAULT))]
    pub ttl: Option<Exact>,
    /// How long to wait for a task. The wait also ends once the last held or blocked one has gone.
    pub wait: Wait,
    /// Only tasks whose keys start with this.
    #[serde(borrow)]
    #[schemars(extend("pattern" = format!("^{NAME_PATTERN}$")))]
    pub prefix: Option<Text<'a>>,
    /// JSON in place of text.
    pub format: Form,
}

/// A namespace in the list of a watch. Without a cursor it is followed from now.
#[derive(Clone, Copy, Debug)]
pub struct WatchedNamespace {
    pub ns: Namespace,
    pub after: Option<WatchCursor>,
}

impl WatchedNamespace {
    pub fn parse(item: &str) -> Option<Self> {
        // A DID has colons of its own, so the whole item is tried as a namespace first.
        let (ns, after) = match Namespace::parse(item.as_bytes()) {
            Some(ns) => (ns, None),
            None => {
                let (ns, cursor) = item.rsplit_once(':')?;
                let after = Some(cursor).filter(|cursor| !cursor.is_empty());
                (
                    Namespace::parse(ns.as_bytes())?,
                    after.map(str::parse).transpose().ok()?,
                )
            }
        };
        // The notes that describe rooms are spread over all cores, and so have no one order.
        ns.policy()
            .room_note()
            .is_none()
            .then_some(Self { ns, after })
    }
}

/// A list such as `board:4603599627370496,files`. It is empty if the parameter is absent.
#[derive(Clone, Debug, Default)]
pub struct WatchedNamespaces(pub Vec<WatchedNamespace>);

schema!(WatchedNamespaces, {
    "type": "string",
    "pattern": format!("^({NAME_PATTERN}|{DID_PATTERN})(:[0-9]+)?(,({NAME_PATTERN}|{DID_PATTERN})(:[0-9]+)?)*$"),
    "x-optional": true,
});

impl WatchedNamespaces {
    fn parse(list: &str) -> Option<Self> {
        let mut all: Vec<WatchedNamespace> = Vec::new();
        for item in list.split_terminator(',') {
            let watched = WatchedNamespace::parse(item.trim())?;
            if all.len() == WATCH_NAMESPACES_MAX || all.iter().any(|it| it.ns == watched.ns) {
                return None;
            }
            all.push(watched);
        }
        Some(Self(all))
    }

    pub fn if_any(&self) -> Option<&Self> {
        (!self.0.is_empty()).then_some(self)
    }
}

impl Display for WatchedNamespaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for WatchedNamespace { ns, after } in &self.0 {
            write!(f, "{separator}{ns}")?;
            if let Some(after) = after {
                write!(f, ":{after}")?;
            }
            separator = ",";
        }
        Ok(())
    }
}

impl Serialize for WatchedNamespaces {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.if_any().map(Self::to_string).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for WatchedNamespaces {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let list = Option::<Text>::deserialize(deserializer)?.unwrap_or_default();
        Self::parse(&list).ok_or_else(|| {
            Error::custom(format_args!(
                "list up to {WATCH_NAMESPACES_MAX} different namespaces, as in /watch?kv=board,files, \
                 each with no cursor or the one from next:. topic and the room-… ones cannot be watched."
            ))
        })
    }
}

/// The note that keeps a watch's cursors, as `<ns>/<key>`, if there is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep(pub Option<NoteId>);

schema!(Keep, {"type": "string", "pattern": format!("^{NAME_PATTERN}/{NAME_PATTERN}$"), "x-optional": true});

impl Keep {
    fn parse(path: &str) -> Option<NoteId> {
        let (ns, key) = path.trim_start_matches("/kv/").split_once('/')?;
        let id = NoteId {
            ns: Namespace::parse(ns.as_bytes())?,
            key: Name::parse(key.as_bytes())?,
        };
        (id.policy() == Policy::Open).then_some(id)
    }
}

impl Serialize for Keep {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.map(|id| id.to_string()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Keep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let path = Option::<Text>::deserialize(deserializer)?.unwrap_or_default();
        if path.is_empty() {
            return Ok(Self(None));
        }
        let problem = "name an ordinary note as <ns>/<key>, such as cursors/bob.";
        let id = Self::parse(&path).ok_or_else(|| Error::custom(problem))?;
        Ok(Self(Some(id)))
    }
}
