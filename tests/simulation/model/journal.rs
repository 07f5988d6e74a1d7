//! What must hold of each change as it is journalled. A reap has no request, so it is judged here alone.

use technocore_chat::config::limits::{
    KEY_NONCE_WINDOW, REMEMBERED_LIFETIME, REMEMBERED_NAMES_PER_ROOM,
};
use technocore_chat::coordinator::Target;
use technocore_chat::protocol::{Name, Note, NoteId, Policy, Timestamp};
use technocore_chat::storage::journal::{BatchNumber, Deletion, Removal, RuleKind};

use super::notes::reap_note;
use super::{Change, Model, Revision, Tick};

impl Model {
    /// The batch was still empty when request `opened` had been sent.
    pub fn journalled(&mut self, name: Name, change: Change, batch: BatchNumber, opened: Tick) {
        assert!(self.names.contains_key(&name), "nobody asked about {name}");
        let is_reap = change.is_reap() || !self.rest_of_reap.is_empty();
        match self.rest_of_reap.pop_front() {
            Some(expected) => assert_eq!(change, expected, "a reap was left half done"),
            None => self.check_change(name, &change, opened),
        }

        let revisions = &mut self.names.get_mut(&name).expect("it is a key").revisions;
        let before = &revisions[revisions.len() - 1].state;
        let state = before.after(&change, revisions.len());
        let adds_room = state.is_live() && !before.is_live() && name != Name::EVENTS;
        let added_note = match &change {
            Change::SetNote(id, _) if !before.notes.contains_key(id) => Some(*id),
            _ => None,
        };
        revisions.push(Revision {
            change: Some(change),
            state,
            batch,
            is_reap,
            reading: self.clock.len() - 1,
            seen: None,
            matched: None,
        });

        let settings = &self.settings;
        let has_too_many_rooms = adds_room && self.rooms() > settings.max_rooms;
        assert!(!has_too_many_rooms, "the room cap was passed");
        if let Some(id) = added_note {
            let in_namespace = self.notes().filter(|other| other.ns == id.ns).count() as u64;
            let is_within = in_namespace <= settings.max_notes_per_ns
                && self.notes().count() as u64 <= settings.max_notes_total;
            assert!(is_within, "a note cap was passed");
        }
    }

    pub fn batch_closed(&self) {
        let rest = &self.rest_of_reap;
        assert!(rest.is_empty(), "a reap's batch lacks {rest:?}");
    }

    fn check_change(&mut self, name: Name, change: &Change, opened: Tick) {
        let before = self.names[&name].latest();
        match *change {
            Change::SetNote(id, ref note) => {
                let last_rev = before.highest.get(&id).map_or(0, |highest| highest.rev);
                let is_new = last_rev < note.rev && note.rev < 1 << 53;
                let only_spends_nonce = before.notes.get(&id).is_some_and(|old| {
                    old.nonce < note.nonce
                        && *note
                            == Note {
                                nonce: note.nonce,
                                ..old.clone()
                            }
                });
                assert!(
                    is_new || only_spends_nonce,
                    "{id} went from rev {last_rev} to {}",
                    note.rev
                );
            }
            Change::RemoveRoom(reason @ (Removal::Idle | Removal::Stillborn), at) => {
                self.check_room_reap(name, reason, at);
                let mut rules = self.rules_since(opened).into_iter();
                let is_pinned = rules.all(|rules| rules.has(RuleKind::Pin, Target::Room(name)));
                assert!(!is_pinned, "{name} was reaped, though it is pinned");
            }
            Change::DeleteNote(id, at, Deletion::Reaped) => {
                let rules = self.rules_since(opened).into_iter();
                let mut reaps =
                    rules.map(|rules| reap_note(&self.settings, rules, before, &id, at));
                let Some(reap) = reaps.find(|reap| reap.first() == Some(change)) else {
                    panic!("{id} was reaped too early, or though it is pinned")
                };
                self.rest_of_reap.extend(reap.into_iter().skip(1));
            }
            Change::ForgetNonce(id, nonce) => self.check_forgotten_nonce(id, nonce),
            Change::ForgetName => self.check_forgotten_name(name),
            _ => {}
        }
    }

    fn check_room_reap(&self, name: Name, reason: Removal, at: Timestamp) {
        let before = self.names[&name].latest();
        let seconds = match reason {
            Removal::Idle => self.settings.idle_seconds,
            _ => self.settings.stillborn_seconds,
        };
        let cutoff = at.minus_seconds(seconds);
        let is_due = before.written_at().is_some_and(|written| written <= cutoff);
        let may_go =
            name != Name::EVENTS && (reason == Removal::Idle || before.messages.len() == 1);
        assert!(
            is_due && may_go,
            "{name} was reaped too early, as {reason:?}"
        );
    }

    fn check_forgotten_nonce(&mut self, id: NoteId, nonce: u64) {
        let before = self.names[&id.home()].latest();
        let is_stale = Timestamp::from_millis(nonce).plus(KEY_NONCE_WINDOW) < self.highest_time(0);
        let is_spent = before.spent_nonces.get(&id) == Some(&nonce);
        assert!(
            id.policy() == Policy::Key && is_spent && is_stale,
            "nonce {nonce} of {id} was forgotten too early"
        );
        self.forgotten_nonces.insert(nonce);
    }

    fn check_forgotten_name(&self, name: Name) {
        let history = &self.names[&name];
        let state = history.latest();
        let names_max = REMEMBERED_NAMES_PER_ROOM * self.settings.max_rooms;
        let are_too_many = self.names.len() as u64 > names_max;
        let is_too_old = state
            .removed
            .iter()
            .chain(&state.retired)
            .any(|(version, at)| {
                let now = self.highest_time(history.revisions[*version].reading);
                *at < now.minus_seconds(REMEMBERED_LIFETIME.as_secs())
            });
        assert!(
            !state.is_live() && (is_too_old || are_too_many),
            "{name} was forgotten too early"
        );
    }
}
