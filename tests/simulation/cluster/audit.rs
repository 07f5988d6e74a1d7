//! Checks of a whole cluster, once every fault is mended and every host runs.

use super::Cluster;
use crate::checks;
use crate::host::CoreStep;
use crate::request::Patience;

/// The cluster has found one primary by itself, and every host shows the whole log.
pub(super) fn audit(cluster: &mut Cluster) {
    cluster.mend_hints();
    cluster.run_until_quiet();
    let claimant = cluster.log.claimant(cluster.now.steady);
    let claimant = claimant.expect("no host has taken over");
    assert_eq!(cluster.primaries(), [claimant.host]);
    assert!(
        cluster.members[claimant.host]
            .standing()
            .holds_lease(cluster.now.steady)
    );

    let unanswered = std::mem::take(&mut cluster.unanswered);
    if cluster.model.settle_cluster(unanswered) > 0 {
        cluster.count("write stored with no word of it");
    }
    for host in cluster.hosts() {
        audit_host(cluster, host);
        // Reads make the primary reap what they find to be due.
        cluster.run_until_quiet();
    }
}

fn audit_host(cluster: &mut Cluster, host: usize) {
    let member = &mut cluster.members[host];
    cluster.model.host = host;
    assert!(member.runs(), "host {host} has not come back");
    assert_eq!(member.standing().applied(), cluster.log.head.position.index);
    for request in member.requests.values() {
        let is_held = request.patience == Patience::Waiting
            && cluster.model.may_stay_held(&request.operation);
        assert!(
            is_held,
            "host {host} never answered {:?}",
            request.operation
        );
    }
    checks::check_caps(&cluster.model, &member.host, false);
    checks::check_totals(&cluster.model, &mut member.host);

    cluster.end_waits(host);
    for read in checks::reads_of_everything(&cluster.model) {
        cluster.send(host, read, false);
    }
    for core in 0..cluster.members[host].host.cores() {
        cluster.step(host, core, CoreStep::StartSegment);
    }
    cluster.run_host(host, true);
    let member = &cluster.members[host];
    assert!(
        member.requests.is_empty() && member.at_barrier.is_empty(),
        "host {host} left a read unanswered"
    );

    cluster.step_checkpoints(host, true);
    let member = &mut cluster.members[host];
    member.host.scrub().unwrap();
    checks::check_erased(&cluster.model, &member.host);
}
