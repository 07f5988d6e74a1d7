//! The upkeep thread. Each second it reads how the cluster stands, and reports on this host.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;

use super::{Member, Outage};
use crate::cluster::ReplicaFailure;
use crate::cluster::etcd::Etcd;
use crate::cluster::hosts::{Host, HostReport, Roster};
use crate::config::limits::{
    AILING_PRIMARY_TIME_MAX, HOST_REPORT_INTERVAL, SLOW_DISK, STUCK_CHECKPOINT_TIME,
};
use crate::coordinator::Overview;
use crate::protocol::Now;
use crate::server::exit_for_restart;
use crate::server::hub::Hub;
use crate::storage::member;

struct Upkeep<'a> {
    hub: &'a Hub,
    member: &'a Member,
    etcd: Etcd,
    /// When this host's disk was first seen to fail, on the steady clock, if it still does.
    ailing_since: Option<Duration>,
    /// The saved index at which writers wait for a checkpoint, and since when, if they do.
    held_back: Option<(u64, Duration)>,
}

pub(super) fn run(hub: &Hub, member: &Member, etcd: Etcd) {
    let mut upkeep = Upkeep {
        hub,
        member,
        etcd,
        ailing_since: None,
        held_back: None,
    };
    let mut outage = Outage::of("upkeep");
    loop {
        outage.observe(upkeep.round());
        std::thread::sleep(HOST_REPORT_INTERVAL);
    }
}

impl Upkeep<'_> {
    fn round(&mut self) -> Result<()> {
        let standing = &self.hub.service.shared.standing;
        // An idle primary sends no append, so only this tells it that etcd has gone back in time.
        let applied = standing.applied();
        let roster = match self.etcd.insist(Etcd::cluster)? {
            Some((charter, roster)) if charter.id == self.member.cluster_id => roster,
            _ => exit_for_restart(ReplicaFailure::OtherHistory),
        };
        if let Some(loss) = &roster.loss {
            exit_for_restart(loss);
        }
        if roster.head.index < applied {
            let applied = member::noted_progress(&self.hub.directory)?.highest;
            self.member.exit_for_other_history(&mut self.etcd, applied);
        }
        let primary = roster.primary().map(|host| &host.report);
        let overview = Overview {
            primary: primary.map(|report| report.name.clone()),
            primary_peer_address: primary.and_then(|report| report.peer_address.clone()),
            head: roster.head.index,
            copies: roster.copies().count() as u64,
            log_bytes: roster.log_bytes(),
        };
        standing.set_overview(overview, Now::since_boot());
        let can_store = self.can_store();
        if standing.holds_lease(Now::since_boot()) {
            self.give_way_if_ailing(&roster, can_store);
        }
        self.report(can_store)
    }

    /// Whether this host's own disk is well. A slow etcd is no fault of the disk.
    fn can_store(&mut self) -> bool {
        let stepping_since = self.member.stepping_since_millis.load(Relaxed);
        let hangs = stepping_since != 0
            && Duration::from_millis(stepping_since) + SLOW_DISK <= Now::steady();
        let cores = &self.hub.service.cores;
        let is_full = cores.iter().any(|core| core.disk_full.load(Relaxed));
        !self.is_checkpoint_stuck() && !hangs && !is_full
    }

    /// The journals are not synced, so a hung disk may show only in the checkpoint.
    fn is_checkpoint_stuck(&mut self) -> bool {
        let status = &self.hub.journal_status;
        if !status.is_far_behind() {
            self.held_back = None;
            return false;
        }
        let saved = status.saved_log().index;
        self.held_back.take_if(|(index, _)| *index != saved);
        let (_, since) = self.held_back.get_or_insert((saved, Now::steady()));
        *since + STUCK_CHECKPOINT_TIME <= Now::steady()
    }

    fn report(&mut self, can_store: bool) -> Result<()> {
        let standing = &self.hub.service.shared.standing;
        let report = HostReport {
            can_store,
            is_current: standing.is_in_touch(Now::since_boot()),
            applied: standing.applied(),
            saved: self.hub.journal_status.saved_log(),
            scrubbed: self.member.scrubbed.load(Relaxed),
            ..self.member.introduction.clone()
        };
        self.etcd.report(self.member.us.host(), &report)
    }

    fn give_way_if_ailing(&mut self, roster: &Roster, can_store: bool) {
        if can_store {
            self.ailing_since = None;
            return;
        }
        let ailing_since = *self.ailing_since.get_or_insert(Now::steady());
        let could_take_over = |host: &Host| !host.is_primary && host.report.can_store;
        if ailing_since + AILING_PRIMARY_TIME_MAX <= Now::steady()
            && roster.copies().any(could_take_over)
        {
            self.member.resign(self.hub);
            exit_for_restart("this host's disk is full or failing, so a standby takes over");
        }
    }
}
