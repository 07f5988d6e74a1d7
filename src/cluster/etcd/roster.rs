//! Founding a cluster, and its hosts' reports.

use anyhow::{Result, ensure};
use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp};
use serde::{Deserialize, Serialize};

use super::history::StoredHead;
use super::lease::PrimaryClaim;
use super::{
    ALIVE_PREFIX, CHARTER_KEY, Etcd, HEAD_KEY, HOSTS_PREFIX, PRIMARY_KEY, START_KEY, found,
    from_json, to_json,
};
use crate::cluster::LogHead;
use crate::cluster::hosts::{Host, HostReport, Roster};
use crate::config::Settings;
use crate::storage::disk::FORMAT_VERSION;

/// What makes a cluster one: its id, and all that decides what a host shows of the same log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub id: String,
    format: u32,
    room_ring_bytes: u64,
    ephemeral_ttl_seconds: u64,
}

impl Charter {
    pub fn new(id: String, settings: &Settings) -> Self {
        Self {
            id,
            format: FORMAT_VERSION,
            room_ring_bytes: settings.room_ring_bytes,
            ephemeral_ttl_seconds: settings.ephemeral_ttl_seconds,
        }
    }

    pub fn check_format(&self) -> Result<()> {
        ensure!(
            self.format == FORMAT_VERSION,
            "the cluster has format {}, and this binary has format {FORMAT_VERSION}; see \
             \"Upgrade\" in docs/cluster.md",
            self.format
        );
        Ok(())
    }

    /// Refuses a host that would show other messages than the rest.
    pub fn check(&self, settings: &Settings) -> Result<()> {
        for (variable, ours, agreed) in [
            (
                "CHAT_ROOM_RING_BYTES",
                settings.room_ring_bytes,
                self.room_ring_bytes,
            ),
            (
                "CHAT_EPHEMERAL_TTL_SECONDS",
                settings.ephemeral_ttl_seconds,
                self.ephemeral_ttl_seconds,
            ),
        ] {
            ensure!(
                ours == agreed,
                "{variable} is {ours} here and {agreed} in the cluster; use the cluster's value, or \
                 run `technocore-chat cluster configure` here to make this one the cluster's"
            );
        }
        Ok(())
    }
}

impl Etcd {
    /// Returns `None` if no cluster has been founded under this prefix.
    pub fn cluster(&mut self) -> Result<Option<(Charter, Roster)>> {
        let one = |name| TxnOp::get(self.keys.of(name), None);
        let all = |prefix| TxnOp::get(self.keys.of(prefix), Some(GetOptions::new().with_prefix()));
        let txn = Txn::new().and_then([
            one(CHARTER_KEY),
            one(START_KEY),
            one(HEAD_KEY),
            one(PRIMARY_KEY),
            all(HOSTS_PREFIX),
            all(ALIVE_PREFIX),
        ]);
        let response = self.connection.call(async |client| client.txn(txn).await)?;
        let [charter, start, head, primary, reports, alive] = found(&response)?;
        let ([charter], [start], [head]) = (&charter[..], &start[..], &head[..]) else {
            return Ok(None);
        };
        let primary: Option<PrimaryClaim> = primary.first().map(from_json).transpose()?;
        let StoredHead { head, loss } = from_json(head)?;
        let mut roster = Roster {
            hosts: Vec::new(),
            start: from_json(start)?,
            head: head.position,
            loss,
        };
        for pair in &reports {
            let id = &pair.key_str()?[self.keys.of(HOSTS_PREFIX).len()..];
            let alive_key = self.keys.of_host(ALIVE_PREFIX, id);
            roster.hosts.push(Host {
                id: id.to_owned(),
                report: from_json(pair)?,
                is_alive: alive.iter().any(|pair| pair.key() == alive_key.as_bytes()),
                is_primary: primary.as_ref().is_some_and(|claim| claim.host == id),
            });
        }
        Ok(Some((from_json(charter)?, roster)))
    }

    /// Makes a cluster whose log starts at the `saved` position of its one host, unless there is one.
    pub fn found_cluster(
        &mut self,
        charter: &Charter,
        host: &str,
        report: &HostReport,
    ) -> Result<()> {
        let head = LogHead {
            position: report.saved,
            epoch: 0,
        };
        let key = |name| self.keys.of(name);
        let is_new = Compare::create_revision(key(CHARTER_KEY), CompareOp::Equal, 0);
        let txn = Txn::new().when([is_new]).and_then([
            TxnOp::put(key(CHARTER_KEY), to_json(charter), None),
            TxnOp::put(key(START_KEY), to_json(&head.position), None),
            TxnOp::put(key(HEAD_KEY), to_json(&head), None),
            TxnOp::put(self.keys.of_host(HOSTS_PREFIX, host), to_json(report), None),
        ]);
        self.connection
            .call(async |client| client.txn(txn).await.map(drop))
    }

    pub fn amend_charter(&mut self, charter: &Charter) -> Result<()> {
        let key = self.keys.of(CHARTER_KEY);
        self.connection
            .call(async |client| client.put(key, to_json(charter), None).await.map(drop))
    }

    pub fn report(&mut self, host: &str, report: &HostReport) -> Result<()> {
        let key = self.keys.of_host(HOSTS_PREFIX, host);
        self.connection
            .call(async |client| client.put(key, to_json(report), None).await.map(drop))
    }

    /// Removes a host's report, so that the log is no longer kept for it.
    pub fn forget(&mut self, host: &str) -> Result<()> {
        let key = self.keys.of_host(HOSTS_PREFIX, host);
        self.connection
            .call(async |client| client.delete(key, None).await.map(drop))
    }
}
