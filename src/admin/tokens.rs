//! The `token` commands.

use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand, value_parser};
use serde::{Deserialize, Serialize};

use super::command::Layout;
use super::listing::ListedRow;
use super::values::{duration, name};
use super::{Admin, AdminOutput, counted};
use crate::config::Settings;
use crate::config::limits::{SCOPE_PATTERNS_MAX, TOKEN_BUDGET_MAX, TOKENS_MAX};
use crate::coordinator::{Lapse, Token, TokenTerms};
use crate::protocol::{Name, Pattern, Scope, Timestamp};
use crate::shard::SetRule;
use crate::storage::journal::RuleKind;

#[derive(Subcommand, Serialize, Deserialize)]
pub enum TokenCommand {
    /// Make a token, and print it once
    Add {
        #[arg(value_parser = name)]
        name: Name,
        #[command(flatten)]
        options: TokenOptions,
    },
    /// Change a token's budgets, scope or expiry, and keep its secret
    ///
    /// What no option names stays as it is. --read and --write replace the whole scope.
    #[command(mut_group("TokenOptions", |group| group.arg("forever").required(true)))]
    Set {
        #[arg(value_parser = name)]
        name: Name,
        #[command(flatten)]
        options: TokenOptions,
        /// Lift the expiry
        #[arg(long, conflicts_with = "lifetime")]
        forever: bool,
    },
    /// List the tokens' names, budgets, expiry and scope
    List(Layout),
    /// Remove a token, and end its long polls and streams
    Remove {
        #[arg(value_parser = name)]
        name: Name,
    },
    /// Let a token that a restore has suspended work again
    Resume {
        #[arg(value_parser = name, required_unless_present = "all")]
        name: Option<Name>,
        /// Resume every suspended token
        #[arg(long, conflicts_with = "name")]
        all: bool,
    },
}

#[derive(Args, Serialize, Deserialize)]
pub struct TokenOptions {
    /// A room or namespace to read, or the start of a name and *; repeat it for more [default: all]
    #[arg(long, value_name = "PATTERN")]
    read: Vec<Pattern>,
    /// The same, to write as well as read
    #[arg(long, value_name = "PATTERN")]
    write: Vec<Pattern>,
    /// Expire after this time from now, such as 1h or 30d
    #[arg(long = "for", value_name = "TIME", value_parser = duration)]
    lifetime: Option<Duration>,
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
}

impl TokenOptions {
    /// Changes the terms that the options name.
    fn apply(self, terms: &mut TokenTerms, settings: &Settings) -> anyhow::Result<()> {
        let budgets = &mut terms.budgets;
        budgets.reads = self.reads.or(budgets.reads);
        budgets.writes = self.writes.or(budgets.writes);
        budgets.rooms = self.rooms.or(budgets.rooms);
        budgets.waiters = self.waiters.or(budgets.waiters);
        if let Some(lifetime) = self.lifetime {
            terms.expires_at = Some(Timestamp::now().plus(lifetime));
        }

        let Self { read, write, .. } = self;
        let count = read.len() + write.len();
        if count == 0 {
            return Ok(());
        }
        ensure!(
            count <= SCOPE_PATTERNS_MAX,
            "a scope has {SCOPE_PATTERNS_MAX} patterns at most; give names a common start, and use *"
        );
        terms.scope = Some(Scope { read, write }).filter(|scope| !scope.writes_everything());
        ensure!(
            terms.scope.is_none() || settings.require_token,
            "a scope would protect nothing, since this server lets anyone in with no token; \
             start it with CHAT_REQUIRE_TOKEN=1"
        );
        Ok(())
    }
}

/// A token, with the budgets that are in effect for it.
#[derive(Serialize)]
struct TokenRow {
    name: Name,
    reads: u64,
    writes: u64,
    rooms: u64,
    waiters: u64,
    #[serde(flatten)]
    scope: Scope,
    expires: Option<String>,
    /// This is `active`, `expired` or `suspended`.
    state: &'static str,
}

impl ListedRow for TokenRow {
    const IF_NONE: Option<&str> = Some("no tokens");

    fn heading() -> Option<String> {
        Some(format!(
            "{:<24} {:>10} {:>10} {:>10} {:>10}  {:<9}  {:<17}  scope",
            "name", "reads/min", "writes/min", "rooms/day", "waiters", "state", "expires"
        ))
    }

    fn line(&self) -> String {
        let to_the_minute = |time: &String| format!("{time:.16}Z");
        format!(
            "{:<24} {:>10} {:>10} {:>10} {:>10}  {:<9}  {:<17}  {}",
            self.name.as_str(),
            self.reads,
            self.writes,
            self.rooms,
            self.waiters,
            self.state,
            self.expires.as_ref().map_or("never".into(), to_the_minute),
            self.scope
        )
    }
}

fn token_rule(name: Name, terms: &TokenTerms) -> SetRule {
    SetRule {
        kind: RuleKind::Token,
        subject: name.to_string(),
        terms: Some(serde_json::json!(terms).to_string()),
    }
}

impl Admin {
    pub(super) fn token(
        &self,
        command: TokenCommand,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        match command {
            TokenCommand::Add { name, options } => self.add_token(name, options),
            TokenCommand::Set {
                name,
                options,
                forever,
            } => self.set_token(name, options, forever),
            TokenCommand::List(layout) => output.list(layout, self.tokens()),
            TokenCommand::Remove { name } => self.remove_token(name),
            TokenCommand::Resume { name, .. } => self.resume_tokens(name),
        }
    }

    /// The secret is the last word of the reply, and is never shown again.
    fn add_token(&self, name: Name, options: TokenOptions) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        ensure!(
            !self.has_token(&name),
            "there is a token named {name} already; change it with `admin token set`, remove it \
             first, or choose another name"
        );
        let shared = &self.hub.service.shared;
        let count = shared.rules.read(0, |rules| rules.tokens.list().len());
        ensure!(
            count < TOKENS_MAX,
            "there are {TOKENS_MAX} tokens, which is the most"
        );
        let (secret, mut terms) = TokenTerms::generate().context("cannot get random bytes")?;
        options.apply(&mut terms, &shared.settings)?;
        self.call(&Name::SERVER, token_rule(name, &terms))?;
        tracing::info!(act = "token-add", name = name.as_str(), "admin");
        Ok(format!(
            "added {name}, whose token is shown only this once: {secret}"
        ))
    }

    fn set_token(
        &self,
        name: Name,
        options: TokenOptions,
        forever: bool,
    ) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        let mut terms = self.terms_of(&name)?;
        options.apply(&mut terms, &self.hub.service.shared.settings)?;
        if forever {
            terms.expires_at = None;
        }
        self.call(&Name::SERVER, token_rule(name, &terms))?;
        self.hub.end_revoked_requests();
        tracing::info!(act = "token-set", name = name.as_str(), "admin");
        let scope = terms.scope.unwrap_or_else(Scope::everything);
        let expiry = terms.expires_at.map_or("never".into(), Timestamp::to_text);
        Ok(format!(
            "changed the token of {name}; scope: {scope}; expires: {expiry}"
        ))
    }

    fn remove_token(&self, name: Name) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        self.terms_of(&name)?;
        self.set_rule(RuleKind::Token, name.as_str(), None)?;
        self.hub.end_revoked_requests();
        tracing::info!(act = "token-remove", name = name.as_str(), "admin");
        Ok(format!("removed the token of {name}"))
    }

    /// With no name, this resumes them all. One that is not suspended stays as it is.
    fn resume_tokens(&self, only: Option<Name>) -> anyhow::Result<String> {
        let _alone = self.token_changes.lock().expect("no holder panics");
        if let Some(name) = &only {
            self.terms_of(name)?;
        }
        let mut resumed = Vec::new();
        for token in self.hub.service.shared.rules.current().tokens.list() {
            let name = token.grant.name;
            if token.terms.suspended && only.is_none_or(|only| only == name) {
                let mut terms = token.terms.clone();
                terms.suspended = false;
                resumed.push(token_rule(name, &terms));
            }
        }
        self.call_all(&resumed)?;
        for rule in &resumed {
            tracing::info!(act = "token-resume", name = rule.subject, "admin");
        }
        Ok(match only {
            Some(name) if resumed.is_empty() => format!("the token of {name} is not suspended"),
            Some(name) => format!("resumed the token of {name}"),
            None => format!("resumed {}", counted(resumed.len() as u64, "token")),
        })
    }

    fn tokens(&self) -> Vec<TokenRow> {
        let shared = &self.hub.service.shared;
        let row = |token: &Token| {
            let client = token.client(&shared.settings);
            let rates = client.rates(&shared.rates);
            TokenRow {
                name: token.grant.name,
                reads: rates.read.tokens,
                writes: rates.write.tokens,
                rooms: rates.rooms.tokens,
                waiters: client.waiters().max,
                scope: token.terms.scope.clone().unwrap_or_else(Scope::everything),
                expires: token.terms.expires_at.map(Timestamp::to_text),
                state: match token.grant.lapse() {
                    Some(Lapse::Expired) => "expired",
                    Some(Lapse::Suspended) => "suspended",
                    // The other lapses come only of a change that has overtaken this listing.
                    Some(Lapse::Removed | Lapse::Narrowed) | None => "active",
                },
            }
        };
        shared.rules.current().tokens.list().map(row).collect()
    }

    fn terms_of(&self, name: &Name) -> anyhow::Result<TokenTerms> {
        let rules = self.hub.service.shared.rules.current();
        let terms = rules.tokens.named(name).map(|token| token.terms.clone());
        terms.with_context(|| {
            format!("there is no token named {name}; `admin token list` names them")
        })
    }

    pub(super) fn has_token(&self, name: &Name) -> bool {
        self.terms_of(name).is_ok()
    }
}
