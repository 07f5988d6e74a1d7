//! Which notes have lately changed, in the namespaces that someone watches.
//!
//! A log is kept in memory from a namespace's first watch on, and numbers its committed changes one
//! by one. A cursor is such a number. Each log starts at a random one, so that it takes no cursor of
//! another log, host or process for its own, but answers it with a reset.

use std::collections::BTreeMap;

use ahash::{AHashMap, RandomState};
use hashlink::LinkedHashMap;

use super::{Shard, Subject};
use crate::config::limits::{
    CHANGE_LOG_NOTES_MAX, CHANGE_LOGS_A_CORE_MAX, CHANGED_NOTES_A_CORE_MAX, MAINTENANCE_STEP_ITEMS,
    MAINTENANCE_STEP_LINES,
};
use crate::protocol::coordination::WatchCursor;
use crate::protocol::{Name, Namespace, Note};

/// Logs start above every rev, so a rev that is sent as a cursor gets a reset. They also start far
/// enough below 2⁵³ that JavaScript reads every cursor exactly.
const FIRST_CURSOR_MIN: WatchCursor = 1 << 52;
const FIRST_CURSORS: u64 = 1 << 51;

/// A note's latest change.
#[derive(Clone, Copy)]
pub struct LoggedChange {
    pub key: Name,
    pub value_bytes: usize,
}

/// What one committed batch has done to a note.
pub(super) struct Transition<'a> {
    pub before: Option<&'a Note>,
    pub after: Option<&'a Note>,
    /// The batch has deleted the note, whether or not it was there before and after.
    pub has_deletion: bool,
}

impl Transition<'_> {
    /// A batch that only spends a nonce shows in no read.
    fn is_visible(&self) -> bool {
        self.has_deletion || self.before.map(|note| note.rev) != self.after.map(|note| note.rev)
    }

    fn is_renewal(&self) -> bool {
        let (Some(before), Some(after)) = (self.before, self.after) else {
            return false;
        };
        !self.has_deletion && !before.has_expired(after.written_at) && before.value == after.value
    }
}

pub struct ChangeLog {
    /// The lowest cursor after which every change is known.
    oldest: WatchCursor,
    head: WatchCursor,
    /// A wait on a cursor below this one has more than renewals to hear of.
    last_news: WatchCursor,
    changes: BTreeMap<WatchCursor, LoggedChange>,
    numbers: AHashMap<Name, WatchCursor>,
}

impl ChangeLog {
    fn starting_at(head: WatchCursor) -> Self {
        Self {
            oldest: head,
            head,
            last_news: head,
            changes: BTreeMap::new(),
            numbers: AHashMap::new(),
        }
    }

    pub fn head(&self) -> WatchCursor {
        self.head
    }

    pub fn knows(&self, cursor: WatchCursor) -> bool {
        (self.oldest..=self.head).contains(&cursor)
    }

    pub fn has_news_after(&self, cursor: WatchCursor) -> bool {
        cursor < self.last_news
    }

    /// Each note that has changed after `cursor`, in the order of their latest changes.
    pub fn after(&self, cursor: WatchCursor) -> impl Iterator<Item = (WatchCursor, LoggedChange)> {
        let later = self.changes.range(cursor + 1..);
        later.map(|(number, change)| (*number, *change))
    }

    /// A renewal can have moved a real change behind the cut, so no wait from there may be held.
    pub fn note_cut_page(&mut self) {
        self.last_news = self.head;
    }

    fn record(&mut self, key: Name, transition: &Transition<'_>) {
        self.head += 1;
        if !transition.is_renewal() {
            self.last_news = self.head;
        }
        if let Some(earlier) = self.numbers.insert(key, self.head) {
            self.changes.remove(&earlier);
        }
        let value_bytes = transition.after.map_or(0, |note| note.value.len());
        self.changes
            .insert(self.head, LoggedChange { key, value_bytes });
        if self.changes.len() > CHANGE_LOG_NOTES_MAX {
            let (number, change) = self.changes.pop_first().expect("there are too many");
            self.numbers.remove(&change.key);
            self.oldest = number;
        }
    }
}

#[derive(Default)]
pub(super) struct ChangeLogs {
    /// The log that was watched longest ago comes first.
    logs: LinkedHashMap<Namespace, ChangeLog, RandomState>,
    changed_notes: usize,
    opened_count: u64,
}

impl ChangeLogs {
    pub fn is_watched(&self, ns: &Namespace) -> bool {
        !self.logs.is_empty() && self.logs.contains_key(ns)
    }

    /// Returns the namespace's log, which starts now if it had none. `hasher` has a random key.
    pub fn open(&mut self, ns: &Namespace, hasher: &RandomState) -> &mut ChangeLog {
        if !self.logs.contains_key(ns) {
            self.opened_count += 1;
            let random = hasher.hash_one((ns, self.opened_count));
            let log = ChangeLog::starting_at(FIRST_CURSOR_MIN + random % FIRST_CURSORS);
            self.logs.insert(*ns, log);
        }
        self.logs.to_back(ns).expect("it has a log")
    }

    /// Records a change in a namespace that is watched. Returns whether its watchers can see it.
    pub fn record(&mut self, ns: &Namespace, key: Name, transition: &Transition<'_>) -> bool {
        if !key.is_listed() || !transition.is_visible() {
            return false;
        }
        let log = self.logs.get_mut(ns).expect("the namespace is watched");
        self.changed_notes -= log.changes.len();
        log.record(key, transition);
        self.changed_notes += log.changes.len();
        true
    }
}

impl Shard {
    /// Forgets the logs that were watched longest ago, while there are too many or they are too
    /// large. Returns whether another call would forget more.
    pub(super) fn trim_change_logs(&mut self) -> bool {
        let all = &mut self.state.change_logs;
        let mut forgotten_notes = 0;
        for _ in 0..MAINTENANCE_STEP_ITEMS {
            let is_too_large = all.changed_notes > CHANGED_NOTES_A_CORE_MAX;
            let is_too_many = all.logs.len() > CHANGE_LOGS_A_CORE_MAX + self.waiters.count();
            if !is_too_large && !is_too_many {
                return false;
            }
            if forgotten_notes >= MAINTENANCE_STEP_LINES {
                break;
            }
            let (ns, mut log) = all.logs.pop_front().expect("there are too many");
            let subject = Subject::Namespace(ns);
            let is_in_use = self.waiters.has_any(&subject) || self.queues.is_loading(&subject);
            if is_too_large || !is_in_use {
                all.changed_notes -= log.changes.len();
                forgotten_notes += log.changes.len();
                log = ChangeLog::starting_at(log.head);
            }
            // A waiter's log goes on from its head, so that the next change still ends the wait.
            if is_in_use {
                all.logs.insert(ns, log);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::config::Settings;
    use crate::shard::Shared;
    use crate::storage::catalog::Ledger;

    const DELETION: Transition<'_> = Transition {
        before: None,
        after: None,
        has_deletion: true,
    };

    /// Watches `count` namespaces, changes `notes` notes in each, and trims as maintenance does.
    fn flooded(count: usize, notes: usize) -> ChangeLogs {
        let settings = Settings::from_variables([("CHAT_CORES", "1")]).unwrap();
        let shared = Arc::new(Shared::new(Arc::new(settings), [0; 4]));
        let mut shard = Shard::new(shared.clone(), 0, &Ledger::default());
        let logs = &mut shard.state.change_logs;
        for number in 0..count {
            let ns = Namespace::constant(&format!("n{number}"));
            let start = logs.open(&ns, &shared.hasher).head();
            for key in 0..notes {
                logs.record(&ns, Name::constant(&format!("k{key}")), &DELETION);
            }
            assert_eq!(logs.logs[&ns].knows(start), notes <= CHANGE_LOG_NOTES_MAX);
        }
        assert!((0..100).any(|_| !shard.trim_change_logs()));
        shard.state.change_logs
    }

    #[test]
    fn the_logs_that_were_watched_longest_ago_make_room() {
        let many = flooded(CHANGE_LOGS_A_CORE_MAX + 1, 0);
        assert!(!many.is_watched(&Namespace::constant("n0")));
        assert_eq!(many.logs.len(), CHANGE_LOGS_A_CORE_MAX);

        let large = flooded(20, CHANGE_LOG_NOTES_MAX + 1);
        assert!(large.is_watched(&Namespace::constant("n19")));
        assert_eq!(large.changed_notes, CHANGED_NOTES_A_CORE_MAX);
    }
}
