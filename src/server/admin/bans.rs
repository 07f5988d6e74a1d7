//! `ban`, `unban` and `bans`.

use std::time::Duration;

use anyhow::ensure;
use serde::Serialize;

use super::Admin;
use super::listing::Row;
use crate::coordinator::{Ban, BanTarget};
use crate::protocol::Timestamp;
use crate::storage::journal::RuleKind;

#[derive(Serialize)]
pub(super) struct BanRow {
    target: BanTarget,
    until: Option<String>,
    #[serde(skip)]
    line: String,
}

impl Row for BanRow {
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
        for ban in self.hub.service.shared.rules.copy().bans.list() {
            if !ban.holds_at(now) {
                self.set_rule(RuleKind::Ban, &ban.target.to_string(), None)?;
            }
        }
        Ok(())
    }
}
