//! The threads of a cluster's member.
//!
//! | Thread | Job |
//! |---|---|
//! | cluster-log | Steps the replica. It does the work of all the journal threads too. |
//! | watch | Tells a standby's log thread at once when the log has changed. |
//! | lease | Renews the lease. |
//! | tenure | Tells the cores how long they may trust the lease, and ends a primary that has lost it. |
//! | upkeep | Reports on this host, and makes a primary with a failing disk give way. |
//! | trim | On the primary, trims the log and compacts etcd. |
//! | scrub | Takes what the primary has erased off a standby's disk. |
//! | peer | Gives copies to hosts that join. On the primary, it vouches for standbys. |
//! | link | Keeps a standby connected to the primary's peer port. |

mod erasures;
mod lease_threads;
mod link_thread;
mod log_thread;
mod peer_thread;
mod trim_thread;
mod upkeep_thread;

use std::net::TcpListener;
use std::sync::atomic::AtomicU64;

use anyhow::Context;
use crossbeam_channel::bounded;

use self::link_thread::SharedLink;
use super::hub::Hub;
use super::journal_threads::Journals;
use super::{exit_for_restart, spawn};
use crate::cluster::ReplicaFailure;
use crate::cluster::etcd::{Candidate, Etcd};
use crate::cluster::hosts::HostReport;
use crate::cluster::join::join;
use crate::cluster::peer::PeerCredentials;
use crate::config::limits::{RESIGNATION_POLL_INTERVAL, RESIGNATION_WAIT_MAX};
use crate::config::{ClusterSettings, Settings};
use crate::protocol::Now;
use crate::storage::journal::LogPosition;

/// What the threads of a member share.
pub struct Member {
    settings: ClusterSettings,
    cluster_id: String,
    us: Candidate,
    /// What this host reports of itself, but for its progress.
    introduction: HostReport,
    peer_port: Option<TcpListener>,
    link: SharedLink,
    /// As in `HostReport`.
    scrubbed: AtomicU64,
    /// When the log thread began the step that it is in, in milliseconds on the steady clock, or 0.
    stepping_since_millis: AtomicU64,
}

impl Member {
    /// Readies the data directory for a start in the cluster. A single node gets `None`.
    pub fn join(settings: &Settings) -> anyhow::Result<Option<Self>> {
        let Some(cluster) = &settings.cluster else {
            return Ok(None);
        };
        let mut peer_port = None;
        let mut peer_address = None;
        if let Some(address) = cluster.peer_listen.filter(|_| cluster.secret.is_some()) {
            let listener = TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address} (CHAT_PEER_LISTEN)"))?;
            let bound = listener.local_addr()?.to_string();
            peer_address = Some(cluster.peer_address.clone().unwrap_or(bound));
            peer_port = Some(listener);
        }
        let introduction = HostReport::introduce(settings, peer_address);
        let membership = join(settings, &introduction)?;
        Ok(Some(Self {
            settings: cluster.clone(),
            cluster_id: membership.cluster,
            us: Candidate::new(membership.host)?,
            introduction,
            peer_port,
            link: SharedLink::default(),
            scrubbed: 0.into(),
            stepping_since_millis: 0.into(),
        }))
    }

    pub fn start(&'static self, hub: &'static Hub, journals: Journals) -> anyhow::Result<()> {
        let standing = &hub.service.shared.standing;
        // One hint that waits is as good as many.
        let (hint, hints) = bounded(1);
        let (tenure_hint, tenure_hints) = bounded(1);

        let log = log_thread::LogThread::new(hub, self, journals, hints, tenure_hint.clone())?;
        let mut etcd = self.etcd()?;
        // The first lease is taken here, so that the first claim finds it.
        let _ = etcd.renew_lease(&self.us);
        spawn("lease".into(), move || {
            lease_threads::renew(standing, self, etcd, &tenure_hint)
        })?;
        let etcd = self.etcd()?;
        spawn("tenure".into(), move || {
            lease_threads::check_tenure(standing, self, etcd, &tenure_hints)
        })?;
        spawn("cluster-log".into(), move || log.run())?;
        let etcd = self.etcd()?;
        spawn("watch".into(), move || log_thread::watch(hub, etcd, &hint))?;
        let etcd = self.etcd()?;
        spawn("upkeep".into(), move || upkeep_thread::run(hub, self, etcd))?;
        let etcd = self.etcd()?;
        spawn("trim".into(), move || {
            trim_thread::run(standing, self, etcd)
        })?;
        spawn("scrub".into(), move || erasures::run(hub, self))?;

        let Some(credentials) = PeerCredentials::new(&self.settings, &self.cluster_id)? else {
            return Ok(());
        };
        if let Some(listener) = &self.peer_port {
            let credentials = credentials.clone();
            spawn("peer".into(), move || {
                peer_thread::run(listener, &credentials, hub)
            })?;
        }
        spawn("link".into(), move || {
            link_thread::run(&self.link, &credentials, standing)
        })?;
        Ok(())
    }

    /// Gives up the lease at a stop, so that a standby can take over at once.
    pub fn resign(&self, hub: &Hub) {
        let standing = &hub.service.shared.standing;
        standing.stop();
        // A write that is numbered already can be answered only while the lease runs.
        let deadline = Now::steady() + RESIGNATION_WAIT_MAX;
        while !standing.is_standby() && hub.connections() > 0 && Now::steady() < deadline {
            std::thread::sleep(RESIGNATION_POLL_INTERVAL);
        }
        let given_up = self.etcd().and_then(|etcd| etcd.give_up_lease(&self.us));
        if let Err(error) = given_up {
            let error = format!("{error:#}");
            tracing::warn!(error, "cannot give up the lease, so it runs out by itself");
        }
    }

    /// Exits because the log is not the one that this host has `applied`. It first halts the cluster,
    /// before a host that knows less takes over. If that fails, the next start does it.
    fn exit_for_other_history(&self, etcd: &mut Etcd, applied: LogPosition) -> ! {
        match etcd.check_history(&self.cluster_id, &self.introduction.name, applied) {
            Ok(Some(loss)) => exit_for_restart(loss),
            Ok(None) | Err(_) => exit_for_restart(ReplicaFailure::OtherHistory),
        }
    }

    fn etcd(&self) -> anyhow::Result<Etcd> {
        Etcd::new(&self.settings)
    }
}

/// Logs when a thread's calls to etcd begin to fail and when they work again, and not each try.
struct Outage {
    activity: &'static str,
    is_under_way: bool,
}

impl Outage {
    fn of(activity: &'static str) -> Self {
        Self {
            activity,
            is_under_way: false,
        }
    }

    fn observe<T>(&mut self, outcome: anyhow::Result<T>) -> Option<T> {
        let activity = self.activity;
        match (&outcome, self.is_under_way) {
            (Err(error), false) => {
                let error = format!("{error:#}");
                tracing::warn!(
                    activity,
                    error,
                    "a call to etcd failed, and will be tried again"
                );
            }
            (Ok(_), true) => tracing::info!(activity, "etcd answers again"),
            _ => {}
        }
        self.is_under_way = outcome.is_err();
        outcome.ok()
    }
}
