//! What each host reports of itself, and how far the log may be trimmed on their word.

use std::fmt;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::config::{Settings, VERSION};
use crate::storage::Protection;
use crate::storage::journal::LogPosition;

/// A host writes this to etcd each second. It stays there when the host is gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostReport {
    /// What the operator knows the host by: its peer address, or else the address that it serves on.
    pub name: String,
    /// Where the host gives copies, if it does.
    pub peer_address: Option<String>,
    pub version: String,
    /// How the host guards the data. No other host may guard it less by leaving a setting out.
    pub protection: Option<Protection>,
    /// A host that is joining has no data yet. It only keeps the log from being trimmed.
    pub is_joining: bool,
    pub can_store: bool,
    /// Whether it has lately had all of the log, and so serves reads.
    pub is_current: bool,
    /// The index of the last record in its journals.
    pub applied: u64,
    /// How much of the log its last checkpoint has saved.
    pub saved: LogPosition,
    /// No erasure up to this index has left a byte in its data directory.
    pub scrubbed: u64,
}

impl HostReport {
    /// What a host says of itself before it has any progress to report.
    pub fn introduce(settings: &Settings, peer_address: Option<String>) -> Self {
        let listen = settings.listen.to_string();
        Self {
            name: peer_address.clone().unwrap_or(listen),
            peer_address,
            version: VERSION.to_owned(),
            protection: Some(Protection::of(settings)),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug)]
pub struct Host {
    pub id: String,
    pub report: HostReport,
    /// Whether its lease is running.
    pub is_alive: bool,
    pub is_primary: bool,
}

/// One host's finding that etcd has lost records. No host goes on with such a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogLoss {
    pub host: String,
    /// The index of the last record that the host had applied.
    pub record: u64,
}

impl fmt::Display for LogLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the cluster is halted: its log lacks the record {} that {} has applied, so etcd has \
             lost answered writes; see \"If etcd loses its data\" in docs/cluster.md",
            self.record, self.host
        )
    }
}

/// All that etcd holds of a cluster but its records, at one moment.
#[derive(Clone, Debug)]
pub struct Roster {
    pub hosts: Vec<Host>,
    /// The log has been trimmed up to here.
    pub start: LogPosition,
    pub head: LogPosition,
    pub loss: Option<LogLoss>,
}

impl Roster {
    pub fn primary(&self) -> Option<&Host> {
        self.hosts.iter().find(|host| host.is_primary)
    }

    /// Whether the log still has every record that the host would need after a restart.
    pub fn reaches(&self, host: &Host) -> bool {
        host.report.saved.index >= self.start.index
    }

    /// The live hosts that have the data and keep up with the log.
    pub fn copies(&self) -> impl Iterator<Item = &Host> {
        self.followers()
            .filter(|host| host.is_primary || host.report.is_current)
    }

    /// The live hosts that have the data and can follow the log, however far behind they are.
    pub fn followers(&self) -> impl Iterator<Item = &Host> {
        self.live_members()
            .filter(|host| host.report.applied >= self.start.index)
    }

    /// Refuses `settings` whose defaults would open or delete what some host protects.
    ///
    /// A host's own data remembers only how it was served itself. It may have been down while the
    /// others were made private, and any host may become the primary, whose limits count for all.
    pub fn check_protection(&self, settings: &Settings) -> anyhow::Result<()> {
        for HostReport {
            name, protection, ..
        } in self.hosts.iter().map(|host| &host.report)
        {
            if let Some(protection) = protection {
                let context = || format!("this start would protect less than the host {name}");
                protection.check(settings, 0).with_context(context)?;
            }
        }
        Ok(())
    }

    pub fn log_bytes(&self) -> u64 {
        self.head.bytes - self.start.bytes
    }

    /// Returns the position up to which records may be deleted, if there are any such.
    ///
    /// That is what every host has saved. While more than `bytes_max` would be left, the host that is
    /// furthest behind does not count. But two live hosts must have saved it, if two are alive.
    pub fn trim_point(&self, bytes_max: u64) -> Option<LogPosition> {
        let mut live: Vec<_> = self.live_members().map(|host| host.report.saved).collect();
        live.sort_by_key(|saved| std::cmp::Reverse(saved.index));
        let ceiling = *live.get(1).or(live.first())?;

        let mut point = ceiling;
        for host in &self.hosts {
            let saved = host.report.saved;
            let is_within_budget = self.head.bytes.saturating_sub(saved.bytes) <= bytes_max;
            if self.reaches(host) && is_within_budget && saved.index < point.index {
                point = saved;
            }
        }
        (point.index > self.start.index).then_some(point)
    }

    /// A standby whose disk is full or hung counts as down. It saves nothing more, so waiting for it
    /// would let the log grow until etcd refused every write.
    fn live_members(&self) -> impl Iterator<Item = &Host> {
        let hosts = self.hosts.iter();
        hosts.filter(|host| {
            let is_saving = host.report.can_store || host.is_primary;
            host.is_alive && !host.report.is_joining && is_saving
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALIVE: bool = true;
    const DEAD: bool = false;

    /// Each record holds ten bytes.
    fn at(index: u64) -> LogPosition {
        LogPosition {
            index,
            bytes: 10 * index,
            checksum: 0,
        }
    }

    /// The log runs from record 11 to record 100.
    fn roster(hosts: &[(bool, u64)]) -> Roster {
        let host = |&(is_alive, saved): &(bool, u64)| Host {
            id: String::new(),
            report: HostReport {
                saved: at(saved),
                can_store: true,
                ..HostReport::default()
            },
            is_alive,
            is_primary: false,
        };
        Roster {
            hosts: hosts.iter().map(host).collect(),
            start: at(10),
            head: at(100),
            loss: None,
        }
    }

    #[test]
    fn the_log_is_kept_for_every_host_until_the_budget_drops_the_furthest_behind() {
        let roster = roster(&[(ALIVE, 95), (ALIVE, 90), (DEAD, 50), (DEAD, 20)]);
        assert_eq!(roster.trim_point(800), Some(at(20)));
        assert_eq!(roster.trim_point(799), Some(at(50)));
        assert_eq!(roster.trim_point(499), Some(at(90)));
    }

    #[test]
    fn no_budget_trims_what_only_one_of_two_live_hosts_has_saved() {
        assert_eq!(
            roster(&[(ALIVE, 95), (ALIVE, 30)]).trim_point(0),
            Some(at(30))
        );
        assert_eq!(roster(&[(ALIVE, 95), (ALIVE, 5)]).trim_point(0), None);
        assert_eq!(
            roster(&[(ALIVE, 95), (DEAD, 30)]).trim_point(0),
            Some(at(95))
        );
        assert_eq!(roster(&[(DEAD, 95)]).trim_point(0), None);
    }

    #[test]
    fn a_standby_with_a_full_disk_holds_the_log_only_within_the_budget() {
        let mut roster = roster(&[(ALIVE, 95), (ALIVE, 30)]);
        roster.hosts[1].report.can_store = false;
        assert_eq!(roster.trim_point(700), Some(at(30)));
        assert_eq!(roster.trim_point(699), Some(at(95)));
    }

    #[test]
    fn a_host_behind_the_start_holds_nothing_back() {
        assert_eq!(
            roster(&[(ALIVE, 95), (DEAD, 9)]).trim_point(u64::MAX),
            Some(at(95))
        );
    }

    #[test]
    fn a_live_host_is_a_copy_only_while_it_is_current() {
        let mut roster = roster(&[(ALIVE, 95), (ALIVE, 40), (ALIVE, 40), (DEAD, 95)]);
        for host in &mut roster.hosts {
            host.report.applied = host.report.saved.index;
        }
        roster.hosts[0].is_primary = true;
        roster.hosts[1].report.is_current = true;
        roster.hosts[3].report.is_current = true;
        assert_eq!(roster.copies().count(), 2);
        assert_eq!(roster.followers().count(), 3);
    }

    #[test]
    fn a_joining_host_holds_the_log_and_is_no_copy() {
        let mut roster = roster(&[(ALIVE, 95), (ALIVE, 40)]);
        roster.hosts[1].report.is_joining = true;
        assert_eq!(roster.trim_point(u64::MAX), Some(at(40)));
        assert_eq!(roster.trim_point(0), Some(at(95)));
    }
}
