//! The operator's rules, as every core reads them.
//!
//! A rule is stored as a kind, a subject and terms in JSON. This file gives those their meaning.

use std::sync::{Arc, RwLock};

use super::{Bans, Targets, Tokens};
use crate::storage::journal::RuleKind;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub bans: Bans,
    pub pins: Targets,
    pub freezes: Targets,
    pub tokens: Tokens,
}

impl Rules {
    /// Makes or replaces a rule. With no `terms`, it lifts the rule.
    pub fn set(&mut self, kind: RuleKind, subject: &str, terms: Option<&str>) {
        let understood = match kind {
            RuleKind::Ban => self.bans.set(subject, terms),
            RuleKind::Token => self.tokens.set(subject, terms),
            RuleKind::Pin => self.pins.set(subject, terms),
            RuleKind::Freeze => self.freezes.set(subject, terms),
        };
        if understood.is_none() {
            // The subject may be an unlisted name, which is never logged.
            tracing::warn!(?kind, "a stored rule cannot be understood, and is ignored");
        }
    }
}

/// Keeps each copy on cache lines of its own.
#[repr(align(128))]
#[derive(Default)]
struct CoreCopy(RwLock<Arc<Rules>>);

/// The rules in force. Each core has its own lock, so that checking a request shares no cache line.
pub struct RuleBook(Vec<CoreCopy>);

impl RuleBook {
    pub fn new(cores: usize) -> Self {
        Self((0..cores).map(|_| CoreCopy::default()).collect())
    }

    pub fn read<T>(&self, core: usize, look: impl FnOnce(&Rules) -> T) -> T {
        look(&self.0[core].0.read().expect("no holder panics"))
    }

    /// The rules as they are now, for work that is too long to hold a lock for.
    pub fn current(&self) -> Arc<Rules> {
        self.0[0].0.read().expect("no holder panics").clone()
    }

    pub fn copy(&self) -> Rules {
        self.read(0, Rules::clone)
    }

    /// Only the core that journals rules calls this, so no change is lost between copy and publish.
    pub fn publish(&self, rules: Rules) {
        let rules = Arc::new(rules);
        for copy in &self.0 {
            *copy.0.write().expect("no holder panics") = rules.clone();
        }
    }
}
