//! Reads and writes on a cluster, and then etcd's own puts on the same members.

use anyhow::{Result, ensure};

use super::{Metric, Samples, rate, writes};
use crate::load::work::{PAGE_MESSAGES, WRITES, Work};
use crate::load::{attach, fetch_number};
use crate::rig::Rig;
use crate::servers::cluster::{self, Hosts};

const WRITES_IN_FLIGHT: usize = 256;

pub fn tour(rig: &Rig, wanted: &[Metric], name: &str) -> Result<Samples> {
    let members = cluster::start_etcd(rig)?;
    let hosts = Hosts::start(rig, &members)?;
    let primary = &hosts.primary;
    let mut samples = Samples::new();

    let reads = Work::ReadText.prepare(primary.address)?;
    for (metric, host) in [
        (Metric::PrimaryReadRate, primary),
        (Metric::StandbyReadRate, &hosts.standbys[0]),
    ] {
        if wanted.contains(&metric) {
            // A missing room reads as an empty 200, which would be fast and wrong.
            let messages =
                fetch_number(host.address, &(reads.example() + "?format=json"), "/count")?;
            ensure!(
                messages == PAGE_MESSAGES as u64,
                "a host gave {messages} messages, not {PAGE_MESSAGES}"
            );
            hosts.pin_for(rig, host)?;
            let run = format!("{name}-{metric}");
            let sample = rate::measure(rig, host, &reads, rig.options.short_seconds(), Some(&run))?;
            samples.push((metric, sample));
        }
    }

    let seconds = rig.options.medium_seconds();
    if wanted.contains(&Metric::ClusterWriteRate) {
        hosts.pin_for(rig, primary)?;
        Work::WriteRooms.prepare(primary.address)?;
        let requests = WRITES.random_requests(primary.protocol);
        let _attached = attach(rig, primary, &format!("{name}-Writes"))?;
        let sample = writes::flat_out(primary, requests, WRITES_IN_FLIGHT, seconds)?;
        samples.push((Metric::ClusterWriteRate, sample));
    }

    // etcd gets the machine to itself, with no host that watches or compacts it.
    drop(hosts);
    #[cfg(feature = "cluster")]
    if wanted.contains(&Metric::EtcdPutRate) {
        rig.settle_disk()?;
        let sample = crate::load::etcd::puts(&members, WRITES_IN_FLIGHT, seconds)?;
        samples.push((Metric::EtcdPutRate, sample));
    }
    Ok(samples)
}
