//! A cluster against the same rules. Its order is taken from its log, as each record lands there.
//!
//! All hosts share one history, so whatever any host has shown, every later request must see. A
//! deposed primary can answer late or never, so writes are not matched in the order of their answers.

use super::{Change, History, Model, Tick, Version};
use crate::operation::{Answer, Operation};

/// A write whose client was not told whether it changed anything.
pub struct Unanswered {
    pub host: usize,
    pub sent: Tick,
    pub operation: Operation,
}

impl History {
    /// Whether these are the changes that follow `version`, and no other request has made them.
    fn is_open_to(&self, version: Version, changes: &[Change]) -> bool {
        let next = self.revisions.get(version + 1);
        next.is_some_and(|next| next.matched.is_none()) && self.continues_with(version, changes)
    }

    fn last_answered_before(&self, tick: Tick) -> Version {
        let mut revisions = self.revisions.iter();
        let is_answered = |matched: Option<Tick>| matched.is_some_and(|matched| matched < tick);
        revisions
            .rposition(|revision| is_answered(revision.matched))
            .unwrap_or(0)
    }

    fn mark_matched(&mut self, version: Version, changes: usize, tick: Tick) {
        for revision in &mut self.revisions[version + 1..][..changes] {
            revision.matched = Some(tick);
        }
    }
}

impl Model {
    pub fn answered_in_cluster(
        &mut self,
        operation: &Operation,
        sent: Tick,
        answer: &Answer,
        is_primary: bool,
    ) {
        if self.is_refused_for_the_disk(operation, sent, answer) {
            return;
        }
        let name = operation.home();
        let history = &self.names[&name];
        // The primary's listings do not wait for writes in flight, which a standby may show already.
        let first = match operation {
            Operation::ListRooms(_) | Operation::ListKeys(_) | Operation::Watch(_)
                if is_primary =>
            {
                history.last_answered_before(sent)
            }
            _ => history.last_seen_before(sent),
        };
        if let (Operation::Watch(watch), Answer::Changes(changes)) = (operation, answer) {
            return self.watched(watch, changes, first);
        }
        let capped = self.cap_behind(sent, answer);
        let try_at = |version: Version, is_write: bool| {
            let views = self.views(history, &name, version, sent, capped);
            views.iter().find_map(|view| {
                let (expected, changes) = view.decide(operation);
                let fits = if is_write {
                    !changes.is_empty() && history.is_open_to(version, &changes)
                } else {
                    changes.is_empty()
                };
                (fits && expected == *answer).then_some((version, changes.len()))
            })
        };
        // A deletion answers the same whether or not it deleted. It is taken not to have, so that
        // it never passes for another request's.
        let versions = first..history.revisions.len();
        let found = [false, true].into_iter().find_map(|is_write| {
            versions
                .clone()
                .find_map(|version| try_at(version, is_write))
        });
        let Some((version, changes)) = found else {
            self.reject(operation, sent, answer, first)
        };
        let history = self.names.get_mut(&name).expect("it was just searched");
        history.mark_matched(version, changes, self.tick);
        history.revisions[version + changes]
            .seen
            .get_or_insert(self.tick);
    }

    /// From now on, the host's rings are cut where the giver's last checkpoint has cut its own.
    pub fn copied(&mut self, host: usize, giver: usize) {
        for history in self.names.values_mut() {
            let cut = history.last_cut(giver);
            history.cuts[host].push((cut, 0, None));
        }
    }

    /// For the end of a run. Each change that no answer has told of must be the work of one of
    /// `writes`, so that a refused write has stored nothing and no write is stored twice.
    ///
    /// Returns how many of them were stored.
    pub fn settle_cluster(&mut self, mut writes: Vec<Unanswered>) -> usize {
        let count = writes.len();
        writes.sort_by_key(|write| write.sent);
        for name in self.names.keys().copied().collect::<Vec<_>>() {
            for version in 0..self.names[&name].revisions.len() - 1 {
                let next = &self.names[&name].revisions[version + 1];
                if next.is_reap || next.matched.is_some() {
                    continue;
                }
                let mut longest = (0, 0);
                for (place, write) in writes.iter().enumerate() {
                    if write.operation.home() == name {
                        let changes = self.changes_made_by(write, version);
                        if changes > longest.0 {
                            longest = (changes, place);
                        }
                    }
                }
                let (changes, place) = longest;
                let history = self.names.get_mut(&name).expect("it is a key");
                let change = &history.revisions[version + 1].change;
                assert!(changes > 0, "{name} stored what no request may: {change:?}");
                history.mark_matched(version, changes, self.tick);
                writes.remove(place);
            }
            let history = self.names.get_mut(&name).expect("it is a key");
            let last = history
                .revisions
                .last_mut()
                .expect("there is the blank one");
            last.seen.get_or_insert(self.tick);
        }
        count - writes.len()
    }

    /// How many of the changes that follow `version` the write can have made.
    fn changes_made_by(&mut self, write: &Unanswered, version: Version) -> usize {
        self.host = write.host;
        let name = write.operation.home();
        let history = &self.names[&name];
        let views = self.views(history, &name, version, write.sent, None);
        let made = views.iter().map(|view| view.decide(&write.operation).1);
        let fitting = made.filter(|changes| history.is_open_to(version, changes));
        fitting.map(|changes| changes.len()).max().unwrap_or(0)
    }
}
