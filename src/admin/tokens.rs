//! `token add`, `token list` and `token remove`.

use anyhow::{Context, ensure};
use clap::{Subcommand, value_parser};
use serde::{Deserialize, Serialize};

use super::command::Layout;
use super::listing::ListedRow;
use super::values::name;
use super::{Admin, AdminOutput};
use crate::config::limits::{TOKEN_BUDGET_MAX, TOKENS_MAX};
use crate::coordinator::{Budgets, Token};
use crate::protocol::Name;
use crate::storage::journal::RuleKind;

#[derive(Subcommand, Serialize, Deserialize)]
pub enum TokenCommand {
    /// Make a token, and print it once
    Add {
        #[arg(value_parser = name)]
        name: Name,
        /// Reads a minute [default: CHAT_RATE_READ]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        reads: Option<u64>,
        /// Writes a minute [default: CHAT_RATE_WRITE]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        writes: Option<u64>,
        /// New rooms a day [default: CHAT_RATE_ROOMS_PER_DAY]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=TOKEN_BUDGET_MAX))]
        rooms: Option<u64>,
        /// Long polls and streams at once [default: CHAT_MAX_WAITERS_PER_IP]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(..=TOKEN_BUDGET_MAX))]
        waiters: Option<u64>,
    },
    /// List the tokens' names and budgets
    List(Layout),
    /// Remove a token, and end its long polls and streams
    Remove {
        #[arg(value_parser = name)]
        name: Name,
    },
}

/// A token, with the budgets that are in effect for it.
#[derive(Serialize)]
struct TokenRow {
    name: Name,
    reads: u64,
    writes: u64,
    rooms: u64,
    waiters: u64,
}

impl ListedRow for TokenRow {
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
    pub(super) fn token(
        &self,
        command: TokenCommand,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        match command {
            TokenCommand::Add {
                name,
                reads,
                writes,
                rooms,
                waiters,
            } => self.add_token(
                name,
                Budgets {
                    reads,
                    writes,
                    rooms,
                    waiters,
                },
            ),
            TokenCommand::List(layout) => output.list(layout, self.tokens()),
            TokenCommand::Remove { name } => self.remove_token(name),
        }
    }

    /// The secret is the last word of the reply, and is never shown again.
    fn add_token(&self, name: Name, budgets: Budgets) -> anyhow::Result<String> {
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

    fn remove_token(&self, name: Name) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        ensure!(
            self.has_token(&name),
            "there is no token named {name}; `admin token list` names them"
        );
        self.set_rule(RuleKind::Token, name.as_str(), None)?;
        self.hub.end_revoked_requests();
        tracing::info!(act = "token-remove", name = name.as_str(), "admin");
        Ok(format!("removed the token of {name}"))
    }

    fn tokens(&self) -> Vec<TokenRow> {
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
