//! The model: for each name, every state that it has had.
//!
//! Requests overlap, so their order is taken from the journal, and nothing else is. An answer is right if the rules
//! give it at some moment between its request and its reply, in a state that is durable and no older than any that was
//! seen before the request. Each journalled change must be the one that the rules give for some request.

mod checkpoints;
mod rules;
mod state;

use std::collections::BTreeMap;
use std::sync::Arc;

use technocore_chat::config::Settings;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, NoteId, Seq, Timestamp};
use technocore_chat::storage::journal::{BatchNumber, Entry, REPLAYED_BATCH, Removal};

use self::rules::{Cut, View};
pub use self::state::{Change, State, Version};
use crate::operation::{Answer, Operation};

/// Counts requests. An event is stamped with the last request sent before it.
pub type Tick = u64;

#[derive(Debug)]
pub struct Revision {
    pub change: Option<Change>,
    pub state: State,
    batch: BatchNumber,
    /// When an answer first showed it.
    seen: Option<Tick>,
}

#[derive(Debug)]
pub struct History {
    pub revisions: Vec<Revision>,
    /// Every change up to here has been matched with its request.
    explained: Version,
    /// Each with its checkpoint's number, and when the name's core took it in.
    cuts: Vec<(Cut, u64, Option<Tick>)>,
    forgotten: Version,
}

impl Default for History {
    fn default() -> Self {
        let blank = Revision {
            change: None,
            state: State::default(),
            batch: 0,
            seen: Some(0),
        };
        Self {
            revisions: vec![blank],
            explained: 0,
            cuts: vec![(Cut::default(), 0, Some(0))],
            forgotten: 0,
        }
    }
}

impl History {
    pub fn latest(&self) -> &State {
        &self.revisions[self.revisions.len() - 1].state
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.revisions.iter().flat_map(|revision| &revision.change)
    }

    fn last_cut(&self) -> Cut {
        self.cuts[self.cuts.len() - 1].0
    }

    fn last_version_in(&self, batch: BatchNumber) -> Version {
        self.revisions
            .partition_point(|revision| revision.batch <= batch)
            - 1
    }

    fn last_seen_before(&self, tick: Tick) -> Version {
        self.revisions
            .iter()
            .rposition(|revision| revision.seen.is_some_and(|seen| seen < tick))
            .unwrap_or(0)
    }

    /// The version that the next change which a request asked for was made to.
    fn next_to_explain(&self) -> Version {
        self.explained
            + self
                .changes()
                .skip(self.explained)
                .take_while(|change| change.is_reap())
                .count()
    }

    fn continues_with(&self, version: Version, changes: &[Change]) -> bool {
        version == self.next_to_explain()
            && self.changes().skip(version).take(changes.len()).eq(changes)
    }
}

pub struct Model {
    pub settings: Arc<Settings>,
    pub names: BTreeMap<Name, History>,
    pub tick: Tick,
    /// Every reading that the wall clock has had.
    clock: Vec<(Tick, Timestamp)>,
    /// When each refusal that depends on more than one name last had a cause.
    causes: BTreeMap<Kind, Tick>,
    pub checkpoints: u64,
}

impl Model {
    pub fn new(settings: Arc<Settings>, now: Timestamp) -> Self {
        let (names, causes) = Default::default();
        Self {
            settings,
            names,
            tick: 0,
            clock: vec![(0, now)],
            causes,
            checkpoints: 0,
        }
    }

    pub fn begin(&mut self, operation: &Operation) -> Tick {
        self.names.entry(operation.home()).or_default();
        self.tick += 1;
        self.tick
    }

    pub fn set_clock(&mut self, now: Timestamp) {
        self.clock.push((self.tick, now));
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

    pub fn journalled(&mut self, entry: &Entry<'_>, batch: BatchNumber) {
        let change = Change::of(entry);
        let settings = self.settings.clone();
        let revisions = &mut self
            .names
            .get_mut(&entry.home())
            .expect("nobody asked about this name")
            .revisions;
        let before = &revisions[revisions.len() - 1].state;
        if let Change::RemoveRoom(reason @ (Removal::Idle | Removal::Stillborn), at) = change {
            let seconds = if reason == Removal::Idle {
                settings.idle_seconds
            } else {
                settings.stillborn_seconds
            };
            let due = before
                .written_at()
                .is_some_and(|written_at| written_at <= at.minus_seconds(seconds));
            let reapable = entry.home() != Name::EVENTS
                && (reason == Removal::Idle || before.messages.len() == 1);
            assert!(due && reapable, "reaped too early: {entry:?}");
        }
        let state = before.after(&change, revisions.len());
        let adds_room = state.is_live() && !before.is_live() && entry.home() != Name::EVENTS;
        let adds_note = state.notes.len() > before.notes.len();
        revisions.push(Revision {
            change: Some(change),
            state,
            batch,
            seen: None,
        });

        assert!(
            !adds_room || self.rooms() <= settings.max_rooms,
            "the room cap was passed"
        );
        if let (true, Entry::SetNote { id, .. }) = (adds_note, entry) {
            let in_namespace = self.notes().filter(|other| other.ns == id.ns).count() as u64;
            let within = in_namespace <= settings.max_notes_per_ns
                && self.notes().count() as u64 <= settings.max_notes_total;
            assert!(within, "a note cap was passed");
        }
    }

    /// `committed` is the last batch that the journal of the name's core has finished with.
    pub fn answered(
        &mut self,
        operation: &Operation,
        sent: Tick,
        answer: &Answer,
        committed: BatchNumber,
    ) {
        let has_cause = |kind: &Kind| self.causes.get(kind).is_some_and(|tick| *tick >= sent);
        let capped = match answer {
            Answer::Refused(kind @ (Kind::CannotStore | Kind::CannotRead), _) => {
                // If it stored anything all the same, that change will never be explained.
                return assert!(has_cause(kind), "{kind:?} on a sound disk: {operation:?}");
            }
            Answer::Refused(kind, _) => Some(*kind).filter(has_cause),
            _ => None,
        };
        let found = self.search(operation, sent, capped, |expected| expected == answer);
        let Some((version, changes)) = found else {
            let history = &self.names[&operation.home()];
            let expected = self
                .views(
                    history,
                    &operation.home(),
                    history.next_to_explain(),
                    sent,
                    capped,
                )
                .remove(0);
            let expected = expected.decide(operation);
            panic!(
                "wrong answer to {operation:?}\n  got {answer:?}\n  one right answer is {expected:?}"
            );
        };
        let history = self
            .names
            .get_mut(&operation.home())
            .expect("it was just searched");
        if changes > 0 {
            history.explained = version + changes;
        }
        let shown = &mut history.revisions[version + changes];
        assert!(
            shown.batch <= committed,
            "an uncommitted write showed in {answer:?}, to {operation:?}"
        );
        shown.seen.get_or_insert(self.tick);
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
        self.search(
            wait,
            sent,
            None,
            |answer| matches!(answer, Answer::Page(page) if page.records.is_empty()),
        )
        .is_some()
    }

    /// After a crash, in which each name kept its batches up to `survived`. Returns how many changes were lost.
    pub fn restarted(
        &mut self,
        unanswered: &[(Operation, Tick)],
        survived: impl Fn(&Name) -> BatchNumber,
        may_lose_answered_writes: bool,
    ) -> Vec<Change> {
        let mut lost = Vec::new();
        for name in self.names.keys().copied().collect::<Vec<_>>() {
            self.explain(&name, unanswered);
            let history = self.names.get_mut(&name).expect("it is a key");
            let kept = history.last_version_in(survived(&name));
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
        self.absorbed(self.checkpoints, |_| true);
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
                .filter(|(operation, _)| operation.home() == *name)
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

    /// The earliest version at which the operation gives an accepted answer, and how many changes it makes there.
    fn search(
        &self,
        operation: &Operation,
        sent: Tick,
        capped: Option<Kind>,
        accept: impl Fn(&Answer) -> bool,
    ) -> Option<(Version, usize)> {
        let name = operation.home();
        let history = &self.names[&operation.home()];
        let try_at = |version: Version, writing: bool| {
            self.views(history, &name, version, sent, capped)
                .iter()
                .find_map(|view| {
                    let (answer, changes) = view.decide(operation);
                    let fits = if changes.is_empty() {
                        !writing
                    } else {
                        history.continues_with(version, &changes)
                    };
                    (fits && accept(&answer)).then_some((version, changes.len()))
                })
        };
        // A core answers its writes in the order in which it made them.
        let next = history.next_to_explain();
        let as_write = (next + 1 < history.revisions.len())
            .then(|| try_at(next, true))
            .flatten();
        as_write.or_else(|| {
            (history.last_seen_before(sent)..history.revisions.len())
                .find_map(|at| try_at(at, false))
        })
    }

    /// Every way in which one version may have looked to a request between `sent` and now.
    fn views<'a>(
        &'a self,
        history: &'a History,
        name: &Name,
        version: Version,
        sent: Tick,
        capped: Option<Kind>,
    ) -> Vec<View<'a>> {
        let settings = &*self.settings;
        let state = &history.revisions[version].state;
        let cuts = history
            .cuts
            .iter()
            .rposition(|(.., absorbed)| absorbed.is_some_and(|tick| tick < sent))
            .unwrap_or(0);
        let times = self
            .clock
            .iter()
            .rposition(|(tick, _)| *tick < sent)
            .unwrap_or(0);
        // What had expired before the clock stepped back may stay expired.
        let highest = self
            .clock
            .iter()
            .map(|(_, wall)| *wall)
            .max()
            .expect("the clock has a first reading");
        let unexpired_from = |now: Timestamp| -> Seq {
            let expired = |at| {
                name.classes().ephemeral && at < now.minus_seconds(settings.ephemeral_ttl_seconds)
            };
            state
                .messages
                .iter()
                .take_while(|(_, message)| expired(message.at))
                .last()
                .map_or(0, |last| last.1.seq + 1)
        };
        let mut views = Vec::new();
        for &(cut, ..) in &history.cuts[cuts..] {
            let firsts = distinct(cut.first, history.last_cut().first);
            for &(_, now) in &self.clock[times..] {
                let nonces_from = cut.first;
                let ids_from = (cut.first, now);
                let plain = View {
                    settings,
                    state,
                    cut,
                    now,
                    unexpired_from: 0,
                    forgotten: 0,
                    nonces_from,
                    ids_from,
                    capped,
                };
                let expiries = unexpired_from(now)..=unexpired_from(highest);
                let mut some: Vec<_> = expiries
                    .map(|unexpired_from| View {
                        unexpired_from,
                        ..plain
                    })
                    .collect();
                vary(
                    &mut some,
                    distinct(0, history.forgotten),
                    |view, version| view.forgotten = version,
                );
                vary(&mut some, firsts, |view, first| view.nonces_from = first);
                vary(&mut some, firsts, |view, first| view.ids_from.0 = first);
                vary(&mut some, distinct(now, highest), |view, time| {
                    view.ids_from.1 = time
                });
                views.extend(some);
            }
        }
        views
    }
}

fn distinct<T: PartialEq>(usual: T, other: T) -> Option<T> {
    (usual != other).then_some(other)
}

/// Adds a copy of each view that has the `other` value.
fn vary<'a, T: Copy>(views: &mut Vec<View<'a>>, other: Option<T>, set: impl Fn(&mut View<'a>, T)) {
    if let Some(other) = other {
        let count = views.len();
        views.extend_from_within(..);
        for view in views[count..].iter_mut() {
            set(view, other);
        }
    }
}
