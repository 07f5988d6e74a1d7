//! The trim thread. On the primary, it deletes from etcd what the hosts no longer need.
//!
//! It is apart from upkeep, since a long log takes minutes to trim.

use std::time::Duration;

use anyhow::Result;

use super::{Member, Outage};
use crate::cluster::etcd::{Compaction, Etcd};
use crate::cluster::hosts::Roster;
use crate::config::limits::{
    COMPACTED_RECORDS_A_SECOND, COMPACTION_PAUSE_FACTOR, HOST_REPORT_INTERVAL,
};
use crate::coordinator::Standing;
use crate::protocol::Now;

struct Trimmer<'a> {
    member: &'a Member,
    etcd: Etcd,
    /// When the next compaction is due, on the steady clock.
    compaction_due_at: Duration,
    /// While this host may not compact, the revision that it waits for etcd to compact by itself.
    awaited_revision: Option<i64>,
}

pub(super) fn run(standing: &Standing, member: &Member, etcd: Etcd) {
    let mut trimmer = Trimmer {
        member,
        etcd,
        compaction_due_at: Duration::ZERO,
        awaited_revision: None,
    };
    let mut outage = Outage::of("the trim");
    loop {
        let started = Now::steady();
        let is_primary = standing.holds_lease(Now::since_boot());
        if standing.is_standby() || (is_primary && outage.observe(trimmer.round()) == Some(true)) {
            standing.record_trim(Now::since_boot());
        }
        std::thread::sleep((started + HOST_REPORT_INTERVAL).saturating_sub(Now::steady()));
    }
}

impl Trimmer<'_> {
    /// Returns whether etcd can now reuse the space of earlier trims.
    fn round(&mut self) -> Result<bool> {
        let Some((_, roster)) = self.etcd.insist(Etcd::cluster)? else {
            return Ok(false);
        };
        // An etcd that is over its quota refuses the trim, but still lets itself be compacted.
        let trimmed = self.trim(&roster);
        let is_compacted = self.compact(&roster)?;
        trimmed?;
        self.forget_replaced_hosts(&roster)?;
        Ok(is_compacted)
    }

    /// Stops after one interval, since the hosts' reports may then call for another point.
    fn trim(&mut self, roster: &Roster) -> Result<()> {
        let Some(point) = roster.trim_point(self.member.settings.log_bytes) else {
            return Ok(());
        };
        let deadline = Now::steady() + HOST_REPORT_INTERVAL;
        let mut start = roster.start;
        while start != point && Now::steady() < deadline {
            let began = Now::steady();
            start = self.etcd.trim(start, point)?;
            // This leaves etcd at least half of its time for the appends.
            std::thread::sleep(Now::steady() - began);
        }
        Ok(())
    }

    /// Returns whether etcd has been compacted since the last call.
    fn compact(&mut self, roster: &Roster) -> Result<bool> {
        if Now::steady() < self.compaction_due_at {
            return Ok(false);
        }
        let revision = self.etcd.revision()?;
        let began = Now::steady();
        let compaction = self.etcd.compact(revision)?;
        // etcd syncs its disk for a compaction, and holds up appends meanwhile. It then walks the
        // whole log, and would queue the compactions that it has no time for.
        let pause_for_disk = COMPACTION_PAUSE_FACTOR * (Now::steady() - began);
        let records = roster.head.index - roster.start.index;
        let pause_for_walk = Duration::from_secs(records / COMPACTED_RECORDS_A_SECOND);
        self.compaction_due_at = began + pause_for_disk.max(pause_for_walk);
        if compaction == Compaction::Done {
            self.awaited_revision = None;
            return Ok(true);
        }

        let is_compacted = match self.awaited_revision {
            Some(awaited) => self.etcd.is_compacted(awaited)?,
            None => {
                tracing::warn!(
                    "etcd does not let this host compact it, and fills up unless it does so by \
                     itself; see \"If etcd has authentication\" in docs/cluster.md"
                );
                false
            }
        };
        if is_compacted || self.awaited_revision.is_none() {
            self.awaited_revision = Some(revision);
        }
        Ok(is_compacted)
    }

    /// A host that was wiped comes back under a new id, and its old report would hold the log back.
    fn forget_replaced_hosts(&mut self, roster: &Roster) -> Result<()> {
        for gone in roster.hosts.iter().filter(|host| !host.is_alive) {
            let address = &gone.report.peer_address;
            let mut live_hosts = roster.hosts.iter().filter(|host| host.is_alive);
            if address.is_some() && live_hosts.any(|host| host.report.peer_address == *address) {
                self.etcd.forget(&gone.id)?;
            }
        }
        Ok(())
    }
}
