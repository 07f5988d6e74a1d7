//! The request for a task, and the parameter by which a watch keeps its cursors.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::schema::{NAME_PATTERN, schema};
use super::{Form, StrictNumber, Text, Wait};
use crate::config::limits::HOLD_SECONDS_DEFAULT;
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
    pub ttl: Option<StrictNumber>,
    /// How long to wait for a task. The wait also ends once the last held or blocked one has gone.
    pub wait: Wait,
    /// Only tasks whose keys start with this.
    #[serde(borrow)]
    #[schemars(extend("pattern" = format!("^{NAME_PATTERN}$")))]
    pub prefix: Option<Text<'a>>,
    /// JSON in place of text.
    pub format: Form,
}

/// The note that keeps a watch's cursors, as `<ns>/<key>`, if there is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep(pub Option<NoteId>);

schema!(Keep, {"type": "string", "pattern": format!("^{NAME_PATTERN}/{NAME_PATTERN}$"), "x-optional": true});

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
        let id = NoteId::parse(&path).filter(|id| id.policy() == Policy::Open);
        Ok(Self(Some(id.ok_or_else(|| Error::custom(problem))?)))
    }
}
