//! The model: for each name, every state that it has had.
//!
//! Requests overlap, so their order is taken from the journal, and nothing else is. An answer is right if the rules
//! give it at some moment between its request and its reply, in a state that is durable and no older than any that was
//! seen before the request. Each journalled change must be the one that the rules give for some request.

mod checkpoints;
mod cluster;
mod coordination;
mod filters;
mod history;
mod journal;
mod notes;
mod rules;
mod search;
mod state;
mod watchers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use technocore_chat::config::Settings;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, NoteId, Policy, Timestamp};
use technocore_chat::shard::{Cursor, Subject};
use technocore_chat::storage::journal::{BatchNumber, REPLAYED_BATCH};

pub use self::checkpoints::Leeway;
pub use self::cluster::Unanswered;
use self::coordination::Tasks;
pub use self::history::{History, Revision};
pub use self::state::{Change, Rules, State, Version};
use self::watchers::Watchers;
use crate::operation::{Answer, Operation};

/// Counts requests. An event is stamped with the last request sent before it.
pub type Tick = u64;

pub const HOSTS_MAX: usize = 3;

pub struct Model {
    /// The host whose answers and checkpoints are being shown. Each trims its rings at its own moments.
    pub host: usize,
    pub settings: Arc<Settings>,
    pub names: BTreeMap<Name, History>,
    pub tick: Tick,
    pub watchers: Watchers,
    /// Every reading that the wall clock has had.
    clock: Vec<(Tick, Timestamp)>,
    /// When each refusal that depends on more than one name last had a cause.
    causes: BTreeMap<Kind, Tick>,
    /// The changes that must follow the last one, to finish a reap.
    rest_of_reap: VecDeque<Change>,
    /// The names that hold key notes.
    key_namespaces: BTreeSet<Name>,
    forgotten_nonces: BTreeSet<u64>,
}

impl Model {
    pub fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        Self {
            settings,
            names: BTreeMap::from([(Name::SERVER, History::default())]),
            host: 0,
            tick: 0,
            watchers: Watchers::default(),
            clock: vec![(0, now)],
            causes: BTreeMap::new(),
            rest_of_reap: VecDeque::new(),
            key_namespaces: BTreeSet::new(),
            forgotten_nonces: BTreeSet::new(),
        }
    }

    pub fn begin(&mut self, operation: &Operation) -> Tick {
        self.names.entry(operation.home()).or_default();
        if matches!(operation.subject(), Subject::Note(id) if id.policy() == Policy::Key) {
            self.key_namespaces.insert(operation.home());
        }
        self.tick += 1;
        self.tick
    }

    pub fn set_clock(&mut self, now: Timestamp) {
        self.clock.push((self.tick, now));
    }

    /// The latest time that the clock has shown, from this reading on.
    fn highest_time(&self, reading: usize) -> Timestamp {
        let times = self.clock[reading..].iter().map(|(_, wall)| *wall);
        times.max().expect("the clock has had that reading")
    }

    pub fn excuse(&mut self, kind: Kind) {
        self.causes.insert(kind, self.tick);
    }

    /// Rooms that take a slot under the cap.
    pub fn rooms(&self) -> u64 {
        self.names
            .iter()
            .filter(|(name, history)| **name != Name::EVENTS && history.latest().is_live())
            .count() as u64
    }

    pub fn notes(&self) -> impl Iterator<Item = &NoteId> {
        self.names
            .values()
            .flat_map(|history| history.latest().notes.keys())
    }

    /// `committed` is the last batch that the journal of the name's core has finished with.
    pub fn answered(
        &mut self,
        operation: &Operation,
        sent: Tick,
        answer: &Answer,
        committed: BatchNumber,
    ) {
        if self.is_refused_for_the_disk(operation, sent, answer) {
            return;
        }
        if let (Operation::Watch(watch), Answer::Changes(changes)) = (operation, answer) {
            let settled = self.names[&operation.home()].last_seen_before(sent);
            return self.watched(watch, changes, settled);
        }
        let capped = self.cap_behind(sent, answer);
        let found = self.search(operation, sent, capped, |expected| expected == answer);
        let Some((version, changes)) = found else {
            let version = self.names[&operation.home()].next_to_explain();
            self.reject(operation, sent, answer, version)
        };
        let history = self
            .names
            .get_mut(&operation.home())
            .expect("it was just searched");
        if changes.first().is_some_and(|change| !change.is_reap()) {
            history.explained = version + changes.len();
        }
        let shown = &mut history.revisions[version + changes.len()];
        assert!(
            shown.batch <= committed,
            "an uncommitted write showed in {answer:?}, to {operation:?}"
        );
        shown.seen.get_or_insert(self.tick);
    }

    /// If such a request stored anything all the same, that change will never be explained.
    fn is_refused_for_the_disk(&self, operation: &Operation, sent: Tick, answer: &Answer) -> bool {
        let Answer::Refused(kind @ (Kind::CannotStore | Kind::CannotRead), _) = *answer else {
            return *answer == Answer::TooSlow;
        };
        assert!(
            self.has_cause(kind, sent),
            "{kind:?} on a sound disk: {operation:?}"
        );
        true
    }

    /// The kind of a refusal for which a cap has given cause since request `sent`.
    fn cap_behind(&self, sent: Tick, answer: &Answer) -> Option<Kind> {
        match *answer {
            Answer::Refused(kind, _) if self.has_cause(kind, sent) => Some(kind),
            _ => None,
        }
    }

    fn has_cause(&self, kind: Kind, sent: Tick) -> bool {
        self.causes.get(&kind).is_some_and(|tick| *tick >= sent)
    }

    fn reject(&self, operation: &Operation, sent: Tick, answer: &Answer, version: Version) -> ! {
        let name = operation.home();
        let capped = self.cap_behind(sent, answer);
        let views = self.views(&self.names[&name], &name, version, sent, capped);
        let expected = views[0].decide(operation);
        panic!(
            "wrong answer to request {sent}, {operation:?}\n  got {answer:?}\n  one right answer is {expected:?}"
        );
    }

    /// For a moment at which nothing is in flight.
    pub fn settle(&mut self) {
        for (name, history) in &mut self.names {
            let unexplained: Vec<_> = history.changes().skip(history.next_to_explain()).collect();
            assert!(
                unexplained.is_empty(),
                "{name} stored what no answer admits: {unexplained:?}"
            );
            history
                .revisions
                .last_mut()
                .expect("there is the blank one")
                .seen
                .get_or_insert(self.tick);
        }
    }

    /// Whether a long poll that is still held, with nothing in flight, has nothing to be told.
    pub fn may_stay_held(&mut self, wait: &Operation) -> bool {
        let sent = self.begin(wait);
        if let Operation::ReadNote(id, 0) = wait {
            // What had expired before the clock stepped back may stay expired.
            let state = self.names[&id.home()].latest();
            return state.current(id, self.highest_time(0)).is_none();
        }
        if let Operation::Watch(watch) = wait {
            return self.has_nothing_to_tell(watch);
        }
        if let Operation::Take(take) = wait {
            // An expiry that the clock has taken back, or whose reap has failed, wakes nobody yet.
            let state = self.names[&wait.home()].latest();
            let now = self.clock[self.clock.len() - 1].1;
            let times = [Timestamp::MIN, now, self.highest_time(0)];
            return times
                .into_iter()
                .any(|time| Tasks::sort(state, take, time).next().is_none());
        }
        let is_quiet = |answer: &Answer| wait.finds_nothing_new(answer);
        self.search(wait, sent, None, is_quiet).is_some()
    }

    /// A filtered poll also tells of messages that it searched while it waited, and that have since
    /// left the ring. The rules know only of those that are there now.
    pub fn leave_out_earlier_searches(&self, wait: &Operation, answer: &mut Answer) {
        if let (Operation::Search(read, _), Answer::Matches { page, searched, .. }) = (wait, answer)
            && let Cursor::Since(cursor) | Cursor::After(cursor) = read.cursor
            && let Some(seqs) = searched.take()
        {
            assert!(seqs.start > cursor, "{wait:?} searched {seqs:?}");
            let start = seqs.start.max(page.oldest.unwrap_or(seqs.end));
            *searched = Some(start..seqs.end).filter(|seqs| !seqs.is_empty());
        }
    }

    /// After a crash, in which each name kept its batches up to `survived`. Returns how many changes were lost.
    pub fn restarted(
        &mut self,
        unanswered: &[(Operation, Tick)],
        survived: impl Fn(&Name) -> BatchNumber,
        may_lose_answered_writes: bool,
    ) -> Vec<Change> {
        self.watchers.restarted();
        let mut lost = Vec::new();
        for name in self.names.keys().copied().collect::<Vec<_>>() {
            self.explain(&name, unanswered);
        }
        for (name, history) in &mut self.names {
            let kept = history.last_version_in(survived(name));
            let seen = history.last_seen_before(Tick::MAX);
            let gone: Vec<_> = history
                .revisions
                .drain(kept + 1..)
                .flat_map(|revision| revision.change)
                .collect();
            assert!(
                kept >= seen || may_lose_answered_writes,
                "{name} lost an answered write: {gone:?}"
            );
            lost.extend(gone);
            history.explained = kept;
            for revision in &mut history.revisions {
                revision.batch = revision.batch.min(REPLAYED_BATCH);
            }
        }
        self.absorbed(BatchNumber::MAX, |_| true);
        self.settle();
        lost
    }

    /// Matches the changes whose replies were never sent with requests that could have made them.
    fn explain(&mut self, name: &Name, unanswered: &[(Operation, Tick)]) {
        loop {
            let history = &self.names[name];
            let version = history.next_to_explain();
            let Some(change) = history.changes().nth(version) else {
                return;
            };
            let makes = |(operation, sent): &(Operation, Tick)| {
                let views = self.views(history, name, version, *sent, None);
                let made = views.iter().map(|view| view.decide(operation).1);
                made.filter(|changes| history.continues_with(version, changes))
                    .map(|changes| changes.len())
                    .max()
            };
            let longest = unanswered
                .iter()
                .filter(|(operation, _)| operation.home() == *name && !operation.is_read())
                .filter_map(makes)
                .max();
            assert!(
                longest > Some(0),
                "{name} stored what no request may: {change:?}"
            );
            self.names.get_mut(name).expect("it is a key").explained =
                version + longest.unwrap_or(0);
        }
    }
}
