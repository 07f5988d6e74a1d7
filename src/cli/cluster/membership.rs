//! The commands that change who belongs to a cluster. Each returns what to print.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::cli::data::TERMINAL;
use crate::cluster::etcd::{Charter, Etcd};
use crate::cluster::hosts::{HostReport, Roster};
use crate::cluster::join::random_id;
use crate::config::Settings;
use crate::storage;
use crate::storage::disk::{Contents, DataDirectory};
use crate::storage::journal::LogPosition;
use crate::storage::member::{self, LogProgress, Membership};

fn connect(settings: &Settings) -> Result<Etcd> {
    let cluster = settings.cluster.as_ref();
    Etcd::new(cluster.context("set CHAT_ETCD to the URLs of etcd's members")?)
}

pub(super) fn find_cluster(settings: &Settings) -> Result<(Etcd, Charter, Roster)> {
    let mut etcd = connect(settings)?;
    let (charter, roster) = etcd.insist(Etcd::cluster)?.context(
        "etcd has no cluster; check CHAT_ETCD_PREFIX, or run `technocore-chat cluster init`",
    )?;
    if let Some(loss) = &roster.loss {
        bail!("{loss}");
    }
    Ok((etcd, charter, roster))
}

/// A member whose cluster etcd no longer has may found a new one, since that is how it recovers.
pub fn init(settings: Settings) -> Result<String> {
    let settings = Arc::new(settings);
    let shown = settings.root.display();
    let mut etcd = connect(&settings)?;
    let directory = Arc::new(DataDirectory::open(&settings.root, Contents::Any)?);
    let known = Membership::read(&directory)?;
    if let Some((charter, roster)) = etcd.insist(Etcd::cluster)? {
        if let Some(loss) = &roster.loss {
            bail!("{loss}");
        }
        ensure!(
            known.is_some_and(|known| known.cluster == charter.id),
            "etcd has cluster {} already; a host joins it by starting with an empty CHAT_ROOT",
            charter.id
        );
        return Ok(format!(
            "{shown} is a member of cluster {} already",
            charter.id
        ));
    }
    ensure!(
        known.is_none_or(|known| known.has_copy),
        "{shown} has had no copy of its cluster's data yet; run this on a host that has, or empty it"
    );

    // No host accepts a damaged copy, and a member cannot be repaired.
    ensure!(
        storage::verify(&directory, TERMINAL)?.findings == 0,
        "{shown} has the damage named above; run `technocore-chat verify --repair` first"
    );
    let warning = shortfall(member::progress(&directory)?, 0);

    let start = LogPosition {
        checksum: getrandom::u32()?,
        ..LogPosition::default()
    };
    member::save_as_log_start(directory.clone(), settings.clone(), start)
        .with_context(|| format!("cannot open {shown}"))?;
    let membership = Membership {
        cluster: random_id()?,
        host: random_id()?,
        has_copy: true,
    };
    // This comes first, so that a crash cannot leave a cluster with no member.
    membership.write(&directory)?;
    let charter = Charter::new(membership.cluster.clone(), &settings);
    let report = HostReport {
        saved: start,
        ..HostReport::introduce(&settings, None)
    };
    let founded = etcd.insist(|etcd| {
        etcd.found_cluster(&charter, &membership.host, &report)?;
        etcd.cluster()
    });
    let founded = founded.context("the cluster may or may not be founded; run this again")?;
    if founded.is_none_or(|(found, _)| found.id != charter.id) {
        Membership::remove(&directory)?;
        bail!("another host has just founded a cluster there");
    }
    Ok(format!(
        "{shown} is the first member of cluster {}; start its server with the same settings{warning}",
        charter.id
    ))
}

/// This works without etcd too, since that may be what is lost.
pub fn leave(settings: &Settings) -> Result<String> {
    let shown = settings.root.display();
    let directory = DataDirectory::open(&settings.root, Contents::Existing)?;
    let membership = Membership::read(&directory)?;
    let membership = membership.with_context(|| format!("{shown} belongs to no cluster"))?;
    ensure!(
        membership.has_copy,
        "{shown} has had no copy of its cluster's data yet; empty it instead"
    );
    let progress = member::progress(&directory)?;
    Membership::remove(&directory)?;

    let done = format!("{shown} is a single node's again; start its server without CHAT_ETCD");
    Ok(match withdraw(settings, &membership) {
        Ok(head) => done + &shortfall(progress, head),
        Err(error) => format!(
            "{done}{}\nwarning: the cluster was not told ({error:#}); if it goes on, run \
             `technocore-chat cluster forget {}`",
            shortfall(progress, 0),
            membership.host
        ),
    })
}

/// A warning on a line of its own if the directory lacks records that exist, and otherwise nothing.
fn shortfall(progress: LogProgress, head: u64) -> String {
    match head.max(progress.highest.index) - progress.held {
        0 => String::new(),
        count => format!(
            "\nwarning: it lacks the cluster's last {count} records, which other hosts may have"
        ),
    }
}

/// Removes a host's report from its cluster, and returns the index of the log's head.
fn withdraw(settings: &Settings, membership: &Membership) -> Result<u64> {
    let (mut etcd, charter, roster) = find_cluster(settings)?;
    ensure!(charter.id == membership.cluster, "etcd has another cluster");
    etcd.insist(|etcd| etcd.forget(&membership.host))?;
    Ok(roster.head.index)
}

pub fn forget(settings: &Settings, name: &str) -> Result<String> {
    let (mut etcd, _, mut roster) = find_cluster(settings)?;
    let hosts = &mut roster.hosts;
    hosts.retain(|host| host.id == name || host.report.name == name);
    ensure!(
        !hosts.is_empty(),
        "the cluster has no host {name:?}; see `cluster status`"
    );
    hosts.retain(|host| !host.is_alive);
    ensure!(!hosts.is_empty(), "{name} is alive; stop it first");
    for host in hosts {
        etcd.insist(|etcd| etcd.forget(&host.id))?;
    }
    Ok(format!("forgot {name}"))
}

pub fn configure(settings: &Settings) -> Result<String> {
    let (mut etcd, charter, _) = find_cluster(settings)?;
    charter.check_format()?;
    let amended = Charter::new(charter.id, settings);
    etcd.insist(|etcd| etcd.amend_charter(&amended))?;
    Ok("the cluster now has this host's values; give each host the same, and restart it".into())
}
