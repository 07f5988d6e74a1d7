//! The lease thread. It keeps this host's lease running, and tells the cores how long they may trust it.

use crossbeam_channel::Receiver;

use super::{Member, Outage};
use crate::cluster::ReplicaFailure;
use crate::cluster::etcd::{Etcd, Renewal};
use crate::config::limits::{LEASE_MARGIN, LEASE_RENEWAL_INTERVAL, LEASE_TIME};
use crate::protocol::Now;
use crate::server::exit_for_restart;
use crate::server::hub::Hub;

pub(super) fn run(hub: &Hub, member: &Member, mut etcd: Etcd, promotions: &Receiver<()>) {
    let standing = &hub.service.shared.standing;
    let mut outage = Outage::of("the lease");
    while !standing.is_stopping() {
        // Only a read that began after the promotion can show that the claim has since been lost.
        let was_primary = !standing.is_standby();
        let sent_at = Now::since_boot();
        match outage.observe(etcd.renew_lease(&member.us)) {
            Some(Renewal::Primary) => {
                standing.extend_lease(sent_at + LEASE_TIME - LEASE_MARGIN);
                if was_primary {
                    standing.record_touch(sent_at);
                }
            }
            Some(Renewal::NotPrimary) if was_primary && !standing.is_stopping() => {
                exit_for_restart(ReplicaFailure::Deposed);
            }
            Some(Renewal::NotPrimary | Renewal::Doubtful) => {}
            // The next member is tried at once, since the lease is running out.
            None => continue,
        }
        let pause = (sent_at + LEASE_RENEWAL_INTERVAL).saturating_sub(Now::since_boot());
        let _ = promotions.recv_timeout(pause);
    }
}
