//! A host's end and its next start, for which it may need a copy from another.

use technocore_chat::storage::Error;
use technocore_chat::storage::journal::BatchNumber;

use super::Cluster;
use crate::disk::Fault;
use crate::model::Unanswered;

impl Cluster {
    /// Ends the host's process, wherever it is, and starts another. A host that needs a copy stays
    /// down while no other can give one.
    pub(super) fn restart(
        &mut self,
        host: usize,
        power_cut: bool,
        cores: usize,
        fault: Option<(Fault, u32)>,
    ) {
        self.end_process(host);
        if !self.can_follow(host) && !self.fetch_copy(host) {
            return;
        }
        self.trace(format_args!(
            "host {host} restarts on {cores} cores; power cut: {power_cut}"
        ));
        let member = &mut self.members[host];
        if let Err(error) = member.host.restart(power_cut, cores, fault) {
            let is_injected = fault.is_some() && !matches!(error, Error::Damage(_));
            assert!(is_injected, "host {host} does not start: {error}");
            member.host.restart(power_cut, cores, None).unwrap();
        }
        self.model.host = host;
        self.model.absorbed(BatchNumber::MAX, |_| true);
    }

    /// The host loses its disk, unless that is the only one from which the log goes on.
    pub(super) fn wipe(&mut self, host: usize) {
        let mut others = self.hosts().filter(|other| *other != host);
        if !others.any(|other| self.can_follow(other)) {
            return;
        }
        self.end_process(host);
        let member = &mut self.members[host];
        member.is_wiped = true;
        member.report.is_joining = true;
        member.report.saved = self.log.start;
        self.trace(format_args!("host {host} is wiped"));
    }

    fn end_process(&mut self, host: usize) {
        let member = &mut self.members[host];
        member.host.process.has_exited = true;
        member.candidate.run += 1;
        member.candidate.lease = None;
        member.awaited = None;
        member.at_barrier.clear();
        member.saved_indexes.clear();
        for (sent, request) in std::mem::take(&mut member.requests) {
            let operation = request.operation;
            if !operation.is_read() {
                self.unanswered.push(Unanswered {
                    host,
                    sent,
                    operation,
                });
            }
        }
    }

    /// Whether the log still holds all that follows the host's checkpoint.
    fn can_follow(&self, host: usize) -> bool {
        let member = &self.members[host];
        !member.is_wiped && member.host.saved_log().index >= self.log.start.index
    }

    /// Returns whether any host could give one.
    fn fetch_copy(&mut self, host: usize) -> bool {
        let can_give =
            |giver: &usize| self.members[*giver].reaches_log() && self.can_follow(*giver);
        let Some(giver) = self.hosts().find(can_give) else {
            return false;
        };
        let copy = self.members[giver].host.give_copy();
        let member = &mut self.members[host];
        member.host.replace_disk(copy);
        member.report.is_joining = false;
        member.report.saved = member.host.saved_log();
        let was_wiped = std::mem::take(&mut member.is_wiped);
        self.model.copied(host, giver);
        self.trace(format_args!("host {host} copies host {giver}"));
        self.count(if was_wiped {
            "copy for a wiped host"
        } else {
            "copy for a dropped host"
        });
        true
    }
}
