//! Watchers of notes. Each applies what it is told to its copy, which must then equal the namespace.

use std::collections::{BTreeMap, BTreeSet};

use technocore_chat::protocol::coordination::WatchCursor;
use technocore_chat::protocol::{Name, Namespace, Note, NoteId};
use technocore_chat::shard::{NoteChanges, WatchNotes};

use super::{Model, Version};

/// What a watcher who holds some cursor knows.
#[derive(Clone)]
pub struct WatchersCopy {
    /// The watcher read the listing at this version, after it got its first cursor.
    listed_at: Version,
    told: BTreeMap<Name, Option<Note>>,
}

#[derive(Default)]
pub struct Watchers {
    copies: BTreeMap<(Namespace, WatchCursor), WatchersCopy>,
    /// Every cursor that was given out, oldest first.
    pub cursors: Vec<(Namespace, WatchCursor)>,
}

impl Watchers {
    /// No cursor outlasts the process that gave it out.
    pub(super) fn restarted(&mut self) {
        self.copies.clear();
    }
}

impl Model {
    /// `settled` is a version that was committed before the request was sent.
    pub(super) fn watched(&mut self, watch: &WatchNotes, changes: &NoteChanges, settled: Version) {
        let mut copy = match watch.after.filter(|_| !changes.is_reset) {
            Some(after) => {
                let copy = self.watchers.copies.get(&(watch.ns, after));
                copy.expect("a cursor of another process was taken").clone()
            }
            None => WatchersCopy {
                listed_at: self.names[&watch.ns.home()].revisions.len() - 1,
                told: BTreeMap::new(),
            },
        };
        let keys: BTreeSet<_> = changes.notes.iter().map(|(key, _)| key).collect();
        assert_eq!(keys.len(), changes.notes.len(), "a note was told twice");
        assert!(keys.iter().all(|key| key.is_listed()), "{changes:?}");
        copy.told.extend(changes.notes.iter().cloned());
        if changes.cursor == changes.head {
            let missed = self.first_difference(watch.ns, &copy, settled, |note| note.rev);
            assert_eq!(
                missed, None,
                "a change was missed by {watch:?}: {changes:?}"
            );
        }
        let place = (watch.ns, changes.cursor);
        self.watchers.copies.entry(place).or_insert(copy);
        self.watchers.cursors.push(place);
    }

    /// With nothing in flight, a watch may stay held only if no value differs from its copy.
    pub(super) fn has_nothing_to_tell(&self, watch: &WatchNotes) -> bool {
        let after = watch.after.expect("a watch waits with a cursor");
        let copy = &self.watchers.copies[&(watch.ns, after)];
        let latest = self.names[&watch.ns.home()].revisions.len() - 1;
        let value = |note: &Note| note.value.clone();
        self.first_difference(watch.ns, copy, latest, value)
            .is_none()
    }

    /// Compares the copy with the notes that have not changed since the version `settled`.
    fn first_difference<T: PartialEq>(
        &self,
        ns: Namespace,
        copy: &WatchersCopy,
        settled: Version,
        part: fn(&Note) -> T,
    ) -> Option<NoteId> {
        let revisions = &self.names[&ns.home()].revisions;
        let note_at = |version: Version, id: &NoteId| revisions[version].state.notes.get(id);
        let ever_written = revisions[revisions.len() - 1].state.highest.keys();
        ever_written
            .copied()
            .filter(|id| id.key.is_listed())
            .find(|id| {
                let stored = note_at(settled, id);
                let is_settled =
                    (settled..revisions.len()).all(|later| note_at(later, id) == stored);
                let believed = copy
                    .told
                    .get(&id.key)
                    .map_or(note_at(copy.listed_at, id), Option::as_ref);
                // A note that is past its ttl is told as gone before it is deleted.
                let may_seem_gone =
                    stored.is_some_and(|note| note.has_expired(self.highest_time(0)));
                is_settled
                    && believed.map(part) != stored.map(part)
                    && !(believed.is_none() && may_seem_gone)
            })
    }
}
