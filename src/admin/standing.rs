//! What a cluster's member must know of itself before it runs a command. A single node always may.

use anyhow::{bail, ensure};

use super::tokens::TokenCommand;
use super::{Admin, AdminCommand as Command};
use crate::protocol::Now;

impl Admin {
    /// Even "there is no such token" is an answer from this host's copy, so the check comes first.
    pub(super) fn check_standing(&self, command: &Command) -> anyhow::Result<()> {
        match command {
            // Each host counts its own clients.
            Command::Top { .. } => Ok(()),
            Command::Find(find) if !find.remove && !find.ban => self.ensure_current(),
            Command::Token(TokenCommand::List(_))
            | Command::Pins { .. }
            | Command::Freezes { .. }
            | Command::Rooms { .. }
            | Command::Namespaces { .. }
            | Command::Bans { .. } => self.ensure_current(),
            _ => self.ensure_primary(),
        }
    }

    pub(super) fn ensure_current(&self) -> anyhow::Result<()> {
        ensure!(
            self.hub.confirm_current(),
            "this host cannot confirm that it has its cluster's latest writes; use another host, \
             or take its old copy with `backup --stale`"
        );
        Ok(())
    }

    fn ensure_primary(&self) -> anyhow::Result<()> {
        let standing = &self.hub.service.shared.standing;
        if self.hub.member.is_none() || standing.holds_lease(Now::since_boot()) {
            return Ok(());
        }
        match standing.overview().primary {
            Some(primary) if standing.is_standby() => {
                bail!("this host is not the primary; run this on the primary, {primary}")
            }
            _ => bail!("this host is not the primary just now, and knows of no other"),
        }
    }
}
