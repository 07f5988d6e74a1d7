//! `cluster status`. It asks only etcd, so it works on any machine that has the settings.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::membership::find_cluster;
use crate::cluster::hosts::{Host, Roster};
use crate::config::Settings;

#[derive(Serialize)]
struct HostRow<'a> {
    name: &'a str,
    id: &'a str,
    role: &'static str,
    /// The records that the log has now and the host lacked at its last report, up to a second ago.
    lag: u64,
    can_store: bool,
    version: &'a str,
}

fn role(host: &Host, roster: &Roster) -> &'static str {
    if host.report.is_joining {
        "joining"
    } else if host.is_primary {
        "primary"
    } else if host.is_alive && host.report.is_current {
        "standby"
    } else if host.is_alive {
        "behind"
    } else if roster.reaches(host) {
        "down"
    } else {
        "dropped"
    }
}

pub fn status(settings: &Settings, as_json: bool) -> Result<String> {
    let (_, charter, roster) = find_cluster(settings)?;
    let head = roster.head.index;
    let mut rows = Vec::new();
    for host in &roster.hosts {
        let applied = if host.is_primary {
            head
        } else {
            host.report.applied
        };
        rows.push(HostRow {
            name: &host.report.name,
            id: &host.id,
            role: role(host, &roster),
            lag: head.saturating_sub(applied),
            can_store: host.report.can_store,
            version: &host.report.version,
        });
    }
    rows.sort_by_key(|row| row.name);
    let id = charter.id;
    let copies = roster.copies().count();
    let log_bytes = roster.log_bytes();
    if as_json {
        let status = json!({"id": id, "head": head, "copies": copies, "log_bytes": log_bytes, "hosts": rows});
        return Ok(status.to_string());
    }

    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or(0);
    let mut text = format!("cluster {id}: head {head}, copies {copies}, log {log_bytes} bytes");
    for HostRow {
        name,
        id,
        role,
        lag,
        can_store,
        version,
    } in rows
    {
        write!(
            text,
            "\n{name:width$}  {role:7}  lag {lag:<6}  version {version}  id {id}"
        )?;
        if !can_store && matches!(role, "primary" | "standby" | "behind") {
            text.push_str("  (its disk is full or failing)");
        }
    }
    Ok(text)
}
