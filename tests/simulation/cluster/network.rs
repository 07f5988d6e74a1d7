//! What passes between the hosts and the log. A transaction can land late, twice or never, and so
//! can its answer.

use technocore_chat::cluster::hosts::{self, Roster};
use technocore_chat::cluster::{self, LogOutcome, Transaction};
use technocore_chat::config::limits::{LEASE_MARGIN, LEASE_TIME};
use technocore_chat::storage::journal::Entry;

use super::log::Candidate;
use super::{Cluster, Safeguard};
use crate::model::{Change, Tick};

/// A transaction on its way to the log.
#[derive(Clone)]
pub struct Letter {
    number: u64,
    pub sender: Candidate,
    transaction: Transaction,
    /// None of its entries was planned before this request.
    planned_since: Tick,
}

#[derive(Default)]
pub struct Network {
    pub letters: Vec<Letter>,
    /// The answers on their way back, each with its letter's number.
    answers: Vec<(u64, LogOutcome)>,
    letters_sent: u64,
    /// The entries of each record that the log has ever held, trimmed or not.
    landed: Vec<Vec<u8>>,
    /// Until this is set, a host gets no hints during every other run, as if its watch had fallen silent.
    loses_no_hints: bool,
}

impl Cluster {
    /// Returns whether the host's log thread had anything to do.
    pub(super) fn step_replica(&mut self, host: usize) -> bool {
        let member = &self.members[host];
        if !member.runs() || member.awaited.is_some() {
            return false;
        }
        self.ask_primary(host);
        let member = &mut self.members[host];
        let had_mail = member.host.has_mail();
        let Some(transaction) = member.host.step_replica() else {
            let has_sent_mail = !had_mail && member.host.has_mail();
            let has_reported = !member.host.reports.is_empty();
            self.take_reports(host, 0);
            return has_sent_mail || has_reported;
        };
        self.network.letters_sent += 1;
        let number = self.network.letters_sent;
        member.awaited = Some(number);
        self.network.letters.push(Letter {
            number,
            sender: member.candidate,
            transaction,
            planned_since: member.idle_at,
        });
        self.trace(format_args!("host {host} sends letter {number}"));
        self.take_reports(host, 0);
        true
    }

    /// A standby's link may lead to any host that runs, be it deposed or cut off from the log.
    fn ask_primary(&mut self, host: usize) {
        let running = self.members.iter().filter(|member| member.runs());
        let running = running.map(|member| member.host.process.shared.clone());
        let running: Vec<_> = running.collect();
        let is_unchecked = self.log.omitted == Some(Safeguard::PrimarysCheck);
        let now = self.now.steady;
        let mut answer = None;
        self.members[host].host.ask_primary(|position| {
            let mut standings = running.iter().map(|shared| &shared.standing);
            let vouches = standings.any(|standing| standing.vouches_for(position, now));
            *answer.insert(vouches || is_unchecked)
        });
        match answer {
            Some(true) => self.count("primary vouched"),
            Some(false) => self.count("primary did not vouch"),
            None => {}
        }
    }

    /// The log executes the transaction. Its answer sets out, unless nobody waits for it any more.
    pub(super) fn land(&mut self, letter: &Letter) {
        let outcome = self
            .log
            .execute(&letter.transaction, letter.sender, self.now.steady);
        let has_changed = matches!(outcome, Some(LogOutcome::Changed));
        self.trace(format_args!(
            "letter {} lands; changed: {has_changed}; the head is {:?}",
            letter.number, self.log.head
        ));
        let is_awaited = self.members[letter.sender.host].awaited == Some(letter.number);
        match (&letter.transaction.change, has_changed) {
            (cluster::Change::Append { record, head }, true) => {
                if !is_awaited {
                    self.count("append landed late");
                }
                self.show_record(head.position.index, &record.entries, letter.planned_since);
            }
            (cluster::Change::Append { .. }, false) => self.count("append turned down"),
            (cluster::Change::Claim, true) if !is_awaited => self.count("claim landed late"),
            _ => {}
        }
        if is_awaited && let Some(outcome) = outcome {
            self.network.answers.push((letter.number, outcome));
        }
        if has_changed {
            self.send_hints();
        }
    }

    /// Gives the host's log thread its answer. If that is not on its way, the thread times out.
    pub(super) fn answer_or_time_out(&mut self, host: usize) {
        let member = &mut self.members[host];
        if !member.runs() {
            return;
        }
        let Some(number) = member.awaited.take() else {
            return;
        };
        let answers = self
            .network
            .answers
            .extract_if(.., |(other, _)| *other == number);
        let outcome = answers.last().map(|(_, outcome)| outcome);
        let outcome = outcome.filter(|_| member.reaches_log());
        let is_answered = outcome.is_some();
        member.host.receive(outcome);
        self.trace(format_args!(
            "host {host} is done with letter {number}; answered: {is_answered}"
        ));
        self.take_reports(host, 0);
    }

    pub(super) fn lose_answers(&mut self) {
        self.network.answers.clear();
    }

    /// Carries the host's transaction to the log and back. Returns whether it had one.
    pub(super) fn finish_transaction(&mut self, host: usize) -> bool {
        let member = &self.members[host];
        let Some(number) = member.awaited.filter(|_| member.reaches_log()) else {
            return false;
        };
        let letters = &mut self.network.letters;
        if let Some(place) = letters.iter().position(|letter| letter.number == number) {
            let letter = letters.remove(place);
            self.land(&letter);
        }
        self.answer_or_time_out(host);
        true
    }

    /// One turn of the host's lease thread.
    pub(super) fn renew_lease(&mut self, host: usize) {
        let member = &mut self.members[host];
        if !member.reaches_log() {
            return;
        }
        let now = self.now.steady;
        if self.log.renew(&mut member.candidate, now) {
            member
                .standing()
                .extend_lease(now + LEASE_TIME - LEASE_MARGIN);
        } else if !member.standing().is_standby() {
            member.host.process.has_exited = true;
            self.count("deposed by the lease");
        }
    }

    /// The host reports on itself, and the log is trimmed on the word of all hosts.
    pub(super) fn report_and_trim(&mut self, host: usize, log_bytes_max: u64) {
        let member = &mut self.members[host];
        if member.reaches_log() {
            member.report.can_store = !member.host.process.cores.iter().any(|core| core.is_full);
            member.report.applied = member.standing().applied();
            member.report.saved = member.host.process.journal_status.saved_log();
        }
        let now = self.now.steady;
        let hosts = self.members.iter().map(|member| hosts::Host {
            id: member.candidate.host.to_string(),
            report: member.report.clone(),
            is_alive: self.log.is_alive(member.candidate, now),
            is_primary: self.log.claimant(now) == Some(member.candidate),
        });
        let roster = Roster {
            hosts: hosts.collect(),
            start: self.log.start,
            head: self.log.head.position,
            loss: None,
        };
        if let Some(point) = roster.trim_point(log_bytes_max) {
            self.log.trim(point);
            self.count("trim");
        }
    }

    pub(super) fn mend_hints(&mut self) {
        self.network.loses_no_hints = true;
        self.send_hints();
    }

    fn send_hints(&mut self) {
        for member in &mut self.members {
            let is_watching = self.network.loses_no_hints || member.candidate.run.is_multiple_of(2);
            if member.reaches_log() && is_watching {
                member.host.replica().notice_change();
            }
        }
    }

    fn show_record(&mut self, index: u64, mut entries: &[u8], planned_since: Tick) {
        if let Some(earlier) = self.network.landed.get(index as usize - 1) {
            return assert!(earlier == entries, "record {index} was overwritten");
        }
        self.network.landed.push(entries.to_vec());
        while !entries.is_empty() {
            let entry;
            (entry, entries) = Entry::decode(entries).expect("a record holds whole entries");
            let change = Change::of(&entry);
            self.trace(format_args!(
                "  record {index}, {}: {change:?}",
                entry.home()
            ));
            self.model
                .journalled(entry.home(), change, index, planned_since);
        }
        self.model.batch_closed();
    }
}
