//! The lease thread keeps this host's lease running. The tenure thread tells the cores how long they
//! may trust it.
//!
//! They are two because a renewal needs none of etcd's disks, and a look at who is the primary waits
//! for them. On one thread, a slow disk would let each lease run out between two renewals.

use crossbeam_channel::{Receiver, Sender};

use super::{Member, Outage};
use crate::cluster::ReplicaFailure;
use crate::cluster::etcd::{Etcd, Tenure};
use crate::config::limits::{LEASE_MARGIN, LEASE_RENEWAL_INTERVAL, LEASE_TIME};
use crate::coordinator::Standing;
use crate::protocol::Now;
use crate::server::exit_for_restart;

pub(super) fn renew(standing: &Standing, member: &Member, mut etcd: Etcd, renewed: &Sender<()>) {
    let mut outage = Outage::of("the lease");
    while !standing.is_stopping() {
        let due_at = Now::since_boot() + LEASE_RENEWAL_INTERVAL;
        // After an error the next member is tried at once, since the lease is running out.
        if outage.observe(etcd.renew_lease(&member.us)).is_some() {
            let _ = renewed.try_send(());
            std::thread::sleep(due_at.saturating_sub(Now::since_boot()));
        }
    }
}

/// A hint comes after each renewal, and when this host has become the primary.
pub(super) fn check_tenure(
    standing: &Standing,
    member: &Member,
    mut etcd: Etcd,
    hints: &Receiver<()>,
) {
    let mut outage = Outage::of("the tenure");
    while !standing.is_stopping() {
        // Only a read that began after the promotion can show that the claim has since been lost.
        let was_primary = !standing.is_standby();
        match outage.observe(etcd.check_tenure(&member.us)) {
            Some(Tenure::Primary { renewed_at }) => {
                standing.extend_lease(renewed_at + LEASE_TIME - LEASE_MARGIN);
                if was_primary {
                    standing.record_touch(renewed_at);
                }
            }
            Some(Tenure::NotPrimary) if was_primary && !standing.is_stopping() => {
                exit_for_restart(ReplicaFailure::Deposed);
            }
            Some(Tenure::NotPrimary | Tenure::Doubtful) => {}
            None => continue,
        }
        let _ = hints.recv_timeout(2 * LEASE_RENEWAL_INTERVAL);
    }
}
