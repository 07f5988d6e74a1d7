//! Erasures on every host. The operator's command scrubs the primary, and each standby scrubs itself.

use std::sync::atomic::Ordering::Relaxed;

use super::Member;
use crate::config::limits::{ERASURE_WAIT_MAX, HOST_REPORT_INTERVAL, LOG_POLL_INTERVAL};
use crate::protocol::Now;
use crate::server::checkpoint_thread;
use crate::server::hub::Hub;
use crate::storage::catalog::Scrub;

/// The scrub thread. It is apart from upkeep, since a scrub waits for any backup to end.
pub(super) fn run(hub: &'static Hub, member: &Member) {
    let standing = &hub.service.shared.standing;
    // An earlier run may have ended between the checkpoint of an erasure and its scrub.
    let owed = checkpoint_thread::ask(hub, |worker| worker.checkpointer.ledger().scrub_owed);
    let mut is_owed = owed != Scrub::Nothing;
    loop {
        let applied = standing.applied();
        is_owed |= standing.last_erasure() > member.scrubbed.load(Relaxed);
        if is_owed && let Err(error) = hub.scrub(Scrub::Files) {
            let error = format!("{error:#}");
            tracing::error!(error, "cannot take erased bytes off the disk; trying again");
            std::thread::sleep(HOST_REPORT_INTERVAL);
            continue;
        }
        is_owed = false;
        member.scrubbed.store(applied, Relaxed);
        std::thread::sleep(LOG_POLL_INTERVAL);
    }
}

impl Member {
    /// Waits a while for the other hosts to erase all that this one has. Returns a warning that
    /// names those which have not.
    pub fn await_erasure(&self, hub: &Hub) -> Option<String> {
        match self.hosts_yet_to_erase(hub.service.shared.standing.applied()) {
            Ok(names) if names.is_empty() => None,
            Ok(names) => Some(format!(
                "not yet erased on {}; each host does so once it has caught up",
                names.join(", ")
            )),
            Err(error) => Some(format!(
                "cannot tell whether the other hosts have erased it: {error:#}"
            )),
        }
    }

    fn hosts_yet_to_erase(&self, index: u64) -> anyhow::Result<Vec<String>> {
        let mut etcd = self.etcd()?;
        let deadline = Now::steady() + ERASURE_WAIT_MAX;
        loop {
            let cluster = etcd.insist(|etcd| etcd.cluster())?;
            let mut hosts = cluster.map(|(_, roster)| roster.hosts).unwrap_or_default();
            hosts.retain(|host| host.id != self.us.host() && host.report.scrubbed < index);
            if !hosts.iter().any(|host| host.is_alive) || Now::steady() >= deadline {
                return Ok(hosts.into_iter().map(|host| host.report.name).collect());
            }
            std::thread::sleep(LOG_POLL_INTERVAL);
        }
    }
}
