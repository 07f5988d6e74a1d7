//! `token add`, `token list` and `token remove`.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::Admin;
use super::listing::Row;
use crate::config::limits::TOKENS_MAX;
use crate::coordinator::{Budgets, Token};
use crate::protocol::Name;
use crate::storage::journal::RuleKind;

/// A token, with the budgets that are in effect for it.
#[derive(Serialize)]
pub(super) struct TokenRow {
    name: Name,
    reads: u64,
    writes: u64,
    rooms: u64,
    waiters: u64,
}

impl Row for TokenRow {
    const IF_NONE: Option<&str> = Some("no tokens");

    fn heading() -> Option<String> {
        Some(format!(
            "{:<24} {:>10} {:>10} {:>10} {:>10}",
            "name", "reads/min", "writes/min", "rooms/day", "waiters"
        ))
    }

    fn line(&self) -> String {
        format!(
            "{:<24} {:>10} {:>10} {:>10} {:>10}",
            self.name.as_str(),
            self.reads,
            self.writes,
            self.rooms,
            self.waiters
        )
    }
}

impl Admin {
    /// The secret is the last word of the reply, and is never shown again.
    pub(super) fn add_token(&self, name: Name, budgets: Budgets) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        ensure!(
            !self.has_token(&name),
            "there is a token named {name} already; remove it first, or choose another name"
        );
        let rules = &self.hub.service.shared.rules;
        let count = rules.read(0, |rules| rules.tokens.list().len());
        ensure!(
            count < TOKENS_MAX,
            "there are {TOKENS_MAX} tokens, which is the most"
        );
        let (secret, terms) = Token::generate(budgets).context("cannot get random bytes")?;
        self.set_rule(RuleKind::Token, name.as_str(), Some(terms))?;
        tracing::info!(act = "token-add", name = name.as_str(), "admin");
        Ok(format!(
            "added {name}, whose token is shown only this once: {secret}"
        ))
    }

    pub(super) fn remove_token(&self, name: Name) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        ensure!(
            self.has_token(&name),
            "there is no token named {name}; `admin token list` names them"
        );
        self.set_rule(RuleKind::Token, name.as_str(), None)?;
        self.hub.ask_cores(|core| core.connections.end_revoked());
        tracing::info!(act = "token-remove", name = name.as_str(), "admin");
        Ok(format!("removed the token of {name}"))
    }

    pub(super) fn tokens(&self) -> Vec<TokenRow> {
        let shared = &self.hub.service.shared;
        let row = |token: &Token| {
            let client = token.client(&shared.settings);
            let rates = client.rates(&shared.rates);
            TokenRow {
                name: token.name,
                reads: rates.read.tokens,
                writes: rates.write.tokens,
                rooms: rates.rooms.tokens,
                waiters: client.waiters().max,
            }
        };
        shared.rules.copy().tokens.list().map(row).collect()
    }

    pub(super) fn has_token(&self, name: &Name) -> bool {
        let rules = &self.hub.service.shared.rules;
        rules.read(0, |rules| rules.tokens.has(name))
    }
}
