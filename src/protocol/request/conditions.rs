//! The conditions of a note's write or deletion.
//!
//! Whatever is unclear is refused, since a dropped condition would overwrite someone's claim.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Given, Operation, SetNote, Source, StrictNumber, Text};
use crate::protocol::{Note, NoteId, Refusal, Rev, SweptText};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Conditions<'a> {
    /// Only if the note holds this.
    #[serde(borrow, rename = "if")]
    pub holds: Option<Text<'a>>,
    /// Only if there is no note.
    pub if_absent: bool,
    /// Only if the note has this rev, with 0 for no note. Send one condition at most.
    #[schemars(extend("x-extension" = "note-rev"))]
    pub if_rev: Option<StrictNumber>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    None,
    Absent,
    /// The note must hold this: as it is stored, as it is shown on one line, or as it was sent.
    Holds(String),
    /// The note must have this rev. An absent note has 0.
    Rev(Rev),
}

impl Condition {
    pub fn check(&self, id: &NoteId, note: Option<&Note>) -> Result<(), Refusal> {
        let rev = note.map_or(0, |note| note.rev);
        let one_line = || note.map(|note| SweptText::sweep((*note.value).into()));
        let refusal = match self {
            Self::Absent if note.is_some() => {
                Refusal::lost_condition(id, true, one_line().as_deref())
            }
            Self::Holds(expected) if note.is_none_or(|note| !holds(note, expected)) => {
                Refusal::lost_condition(id, false, one_line().as_deref())
            }
            Self::Rev(expected) if rev != *expected => {
                Refusal::lost_rev(id, rev, one_line().as_deref())
            }
            _ => return Ok(()),
        };
        Err(refusal.against(note))
    }
}

fn holds(note: &Note, expected: &str) -> bool {
    let stored = &*note.value;
    stored == expected
        || stored == SweptText::sweep(expected.into())
        || expected == SweptText::sweep(stored.into())
}

impl Conditions<'_> {
    /// The one condition that is given.
    pub fn single(&self) -> Result<Condition, Refusal> {
        match (&self.holds, self.if_absent, self.if_rev) {
            (None, false, None) => Ok(Condition::None),
            (Some(expected), false, None) => Ok(Condition::Holds(expected.to_string())),
            (None, true, None) => Ok(Condition::Absent),
            (None, false, Some(rev)) => Ok(Condition::Rev(rev.value)),
            (_, _, Some(_)) => {
                let problem = "it cannot go with if or if_absent. Send one condition.";
                Err(Refusal::bad_field("if_rev", problem))
            }
            (Some(_), true, None) => {
                let problem = "it contradicts if. Send one of the two.";
                Err(Refusal::bad_field("if_absent", problem))
            }
        }
    }
}

/// Returns the parameter that `name` was probably meant to be, if it starts like a condition.
fn meant_by(name: &str) -> Option<&'static str> {
    // A URL that was copied from HTML has `&amp;` between its parameters.
    let name = name
        .trim_start_matches([' ', '?'])
        .trim_start_matches("amp;");
    let name = name.to_lowercase();
    if name.starts_with("ttl") || name.starts_with("expir") {
        return Some("ttl");
    }
    let rest = name.strip_prefix("if")?;
    let has_any = |parts: &[&str]| parts.iter().any(|part| rest.contains(part));
    if has_any(&["abs", "not", "none", "missing", "new"]) {
        Some("if_absent")
    } else if has_any(&["rev", "ver"]) {
        Some("if_rev")
    } else if has_any(&["free"]) {
        Some("if_free")
    } else {
        Some("if")
    }
}

/// Refuses a parameter that no field took, and that starts like a condition or an expiry.
pub(super) fn refuse_misspelt(operation: Operation, given: &Given<'_>) -> Result<(), Refusal> {
    for (source, name, value) in given.unknown() {
        // After `?n=1`, a second `?` hides whatever follows it in the value of `n`.
        let hidden = str::from_utf8(value).unwrap_or_default().split_once('?');
        let hidden = hidden.filter(|_| source != Source::JsonBody);
        let Some(meant) = meant_by(name).or_else(|| meant_by(hidden?.1)) else {
            continue;
        };
        let names = operation
            .parameters()
            .iter()
            .map(|parameter| &*parameter.name);
        let known: Vec<_> = names.filter(|name| meant_by(name).is_some()).collect();
        return Err(Refusal::misspelt_condition(meant, &known));
    }
    Ok(())
}

impl SetNote<'_> {
    /// Refuses a body that was sent as the value, and is really the JSON route's request.
    pub fn refuse_request_as_value(body: &str) -> Result<(), Refusal> {
        let body = body.trim_start_matches('\u{feff}').trim();
        let names: Vec<String> = if body.starts_with('{') {
            let fields: HashMap<String, IgnoredAny> =
                serde_json::from_str(body).unwrap_or_default();
            fields.into_keys().collect()
        } else if body.contains('&') && !body.contains('\n') {
            let pairs = body.split('&').filter_map(|pair| pair.split_once('='));
            pairs.map(|(name, _)| name.to_owned()).collect()
        } else {
            return Ok(());
        };
        // Only whole names count here, since a real document may well have a key such as `iframe`.
        let is_condition = |name: &String| {
            let letters = name.to_lowercase().replace(['_', '-'], "");
            matches!(
                &*letters,
                "if" | "ifabsent" | "ifrev" | "iffree" | "ifmatches" | "ttl"
            )
        };
        if names.iter().any(|name| name == "value") && names.iter().any(is_condition) {
            return Err(Refusal::request_as_value());
        }
        Ok(())
    }
}
