//! `ban`, `unban` and `bans`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;

use super::Admin;
use super::conditions::Writer;
use super::listing::ListedRow;
use crate::coordinator::{Ban, BanTarget, TOKEN_MARK};
use crate::protocol::Timestamp;
use crate::shard::SetRule;
use crate::storage::journal::RuleKind;

#[derive(Serialize)]
pub(super) struct BanRow {
    target: BanTarget,
    until: Option<String>,
    #[serde(skip)]
    line: String,
}

impl ListedRow for BanRow {
    const IF_NONE: Option<&str> = Some("no bans");

    fn line(&self) -> String {
        self.line.clone()
    }
}

impl Admin {
    pub(super) fn ban(
        &self,
        target: BanTarget,
        duration: Option<Duration>,
    ) -> anyhow::Result<String> {
        if let Some(name) = target.token_name() {
            ensure!(
                self.has_token(&name),
                "there is no token named {name}; give an IP address, a CIDR range, a did:key or a token's name"
            );
        }
        self.clear_ended_bans()?;
        let until = duration.map(|duration| Timestamp::now().plus(duration));
        let ban = Ban { target, until };
        self.set_rule(RuleKind::Ban, &ban.target.to_string(), Some(ban.terms()))?;
        let until = until.map(Timestamp::to_text);
        tracing::info!(act = "ban", target = %ban.target, until, "admin");
        Ok(format!("banned {ban}"))
    }

    /// Bans each of `writers`. Returns the lines that say so.
    pub(super) fn ban_writers(
        &self,
        writers: &BTreeSet<Writer>,
        untraced: u64,
        duration: Option<Duration>,
    ) -> anyhow::Result<String> {
        self.clear_ended_bans()?;
        let until = duration.map(|duration| Timestamp::now().plus(duration));
        let end = until.unwrap_or(Timestamp::MAX);
        let bans = &self.hub.service.shared.rules.current().bans;
        let mut targets = BTreeSet::new();
        for writer in writers {
            // A new ban replaces an old one, and must not shorten it.
            let (target, is_covered) = match writer {
                Writer::Token(name) => (
                    format!("{TOKEN_MARK}{name}"),
                    bans.cover_token(name, None, end),
                ),
                Writer::Address(address) => (address.to_string(), bans.cover(*address, None, end)),
            };
            if !is_covered {
                targets.insert(target.parse::<BanTarget>().map_err(anyhow::Error::msg)?);
            }
        }
        let new_bans: Vec<_> = targets
            .into_iter()
            .map(|target| Ban { target, until })
            .collect();
        self.call_all(&Vec::from_iter(
            new_bans.iter().map(|ban| ban_rule(ban, Some(ban.terms()))),
        ))?;

        let mut lines = Vec::new();
        for ban in &new_bans {
            let until = until.map(Timestamp::to_text);
            tracing::info!(act = "ban", target = %ban.target, until, "admin");
            lines.push(format!("banned {ban}"));
        }
        if new_bans.is_empty() {
            lines.push("banned nobody new".into());
        }
        if untraced > 0 {
            lines.push(format!(
                "the address is not known for {untraced} of the matches"
            ));
        }
        Ok(lines.join("\n"))
    }

    pub(super) fn unban(&self, target: &BanTarget) -> anyhow::Result<String> {
        self.clear_ended_bans()?;
        let is_banned = self.bans_in_force().iter().any(|ban| ban.target == *target);
        ensure!(
            is_banned,
            "{target} is not banned; `admin bans` lists what is"
        );
        self.set_rule(RuleKind::Ban, &target.to_string(), None)?;
        tracing::info!(act = "unban", %target, "admin");
        Ok(format!("unbanned {target}"))
    }

    pub(super) fn bans_in_force(&self) -> Vec<BanRow> {
        let now = Timestamp::now();
        let bans = self.hub.service.shared.rules.copy().bans;
        let row = |ban: &Ban| BanRow {
            target: ban.target.clone(),
            until: ban.until.map(Timestamp::to_text),
            line: ban.to_string(),
        };
        let in_force = bans.list().into_iter().filter(|ban| ban.holds_at(now));
        in_force.map(row).collect()
    }

    /// Bans that have ended are lifted at each change, so that they do not pile up.
    fn clear_ended_bans(&self) -> anyhow::Result<()> {
        let now = Timestamp::now();
        let rules = self.hub.service.shared.rules.current();
        let ended = rules
            .bans
            .list()
            .into_iter()
            .filter(|ban| !ban.holds_at(now));
        let lifts: Vec<_> = ended.map(|ban| ban_rule(ban, None)).collect();
        self.call_all(&lifts).map(drop)
    }
}

fn ban_rule(ban: &Ban, terms: Option<String>) -> SetRule {
    SetRule {
        kind: RuleKind::Ban,
        subject: ban.target.to_string(),
        terms,
    }
}
