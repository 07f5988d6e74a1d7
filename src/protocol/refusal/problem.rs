//! A refusal as programs get it: the problem details of RFC 9457.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Kind;
use crate::protocol::Rev;
use crate::protocol::coordination::Overlap;

pub const PROBLEM_JSON: &str = "application/problem+json";

/// A refusal, for a request whose `Accept` names `application/problem+json`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub status: u16,
    /// The kind of refusal. A code never changes.
    pub code: String,
    /// The text that any other request gets.
    pub detail: String,
    #[serde(flatten)]
    pub facts: Facts,
}

impl Problem {
    pub fn is(&self, kind: Kind) -> bool {
        self.code == kind.code()
    }
}

/// What a program needs to go on after a refusal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    /// The parameter that is missing or malformed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The budget that is spent: `read` or `write`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket: Option<String>,
    /// The seconds to pause before the next try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// The nonce that the next one must exceed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_nonce: Option<String>,
    /// The rev of the note whose condition was lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rev: Option<Rev>,
    /// That note's exact value, or null if there is no note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Option<String>>,
    /// The string that the signature must cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_sign: Option<String>,
    /// The paths that other notes have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlaps: Option<Vec<Overlap>>,
}
