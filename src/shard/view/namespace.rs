//! A whole namespace, as a call sees it: its tasks, its reserved paths, and its log of changes.

use super::View;
use crate::protocol::{Name, Namespace, NoteId};
use crate::shard::call::Planned;
use crate::shard::change_logs::ChangeLog;
use crate::shard::index::{Board, KeyContent, NamespaceIndex, Reservations, page_fill};
use crate::shard::loads::Fill;
use crate::shard::notes::notes_fill;

impl View<'_> {
    /// The namespace's tasks, with any write in flight. The call's subject must be its board.
    pub fn latest_board(&mut self, ns: &Namespace) -> Planned<&Board> {
        let index = self.state.indexes.open(ns, &mut self.state.cache);
        if index.board.is_none() {
            index.board = Some(Board::default());
            index.clear();
        }
        let index = self.latest_index(ns)?;
        Ok(index.board.as_ref().expect("it was just asked for"))
    }

    /// The same for the paths that the namespace's notes reserve.
    pub fn latest_reservations(&mut self, ns: &Namespace) -> Planned<&Reservations> {
        let index = self.state.indexes.open(ns, &mut self.state.cache);
        if index.reservations.is_none() {
            index.reservations = Some(Reservations::default());
            index.clear();
        }
        let index = self.latest_index(ns)?;
        Ok(index.reservations.as_ref().expect("it was just asked for"))
    }

    fn latest_index(&mut self, ns: &Namespace) -> Planned<&NamespaceIndex> {
        let index = self.state.indexes.get(ns).expect("it was just opened");
        if index.is_ahead_of(self.now.wall) {
            index.clear();
        }
        if !index.is_whole() {
            return Err(page_fill(*ns, index, &self.state.cache).into());
        }
        if !index.catch_up(self.now.wall) {
            return Err(Fill::pause().into());
        }
        self.seen.record(index.batch);
        Ok(index)
    }

    /// Has the call run again if a note has turned out to be damaged since the index read it.
    pub fn check_index_for_damage(&mut self, id: &NoteId) -> Planned<()> {
        let state = &mut *self.state;
        let Some(content @ KeyContent::Damaged(note)) =
            state.notes.peek(id).map(|cached| cached.content())
        else {
            return Ok(());
        };
        // The index would leave such a note out again. It is refused until it has been reaped.
        if note.has_expired(self.now.wall) {
            return Ok(());
        }
        state.indexes.record(id, content, 0, &mut state.cache);
        Err(Fill::pause().into())
    }

    /// Whether these notes, and the size of their namespace, are at hand.
    pub fn has_notes(&self, ns: &Namespace, keys: &[Name]) -> bool {
        let notes = &self.state.notes;
        let is_cached = |key: &Name| notes.peek(&NoteId { ns: *ns, key: *key }).is_some();
        !notes.must_count(ns) && keys.iter().all(is_cached)
    }

    /// Brings what `has_notes` asks for in one load, and some of the notes `ahead` with it.
    ///
    /// A call whose subject is not a note must load notes in this way, since nothing stops other
    /// calls from changing them meanwhile.
    pub fn load_notes(&self, ns: &Namespace, needed: &[Name], ahead: &[Name]) -> Fill {
        let state = &*self.state;
        let cached = |key: &Name| state.notes.peek(&NoteId { ns: *ns, key: *key });
        // A note that is cached now may be evicted during the load, unless it is unsaved.
        let may_be_missing =
            |key: &Name| cached(key).is_none_or(|note| note.slot.batch <= state.cache.saved);
        let needed = needed.iter().copied().filter(may_be_missing).collect();
        let ahead = ahead
            .iter()
            .copied()
            .filter(|key| cached(key).is_none())
            .collect();
        notes_fill(*ns, needed, ahead, &state.cache)
    }

    /// The namespace's committed changes. They are logged from the first call of this on.
    pub fn committed_changes(&mut self, ns: &Namespace) -> &mut ChangeLog {
        self.state.change_logs.open(ns, &self.state.shared.hasher)
    }
}
