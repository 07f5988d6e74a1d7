//! Notes, as a call sees them.

use super::View;
use crate::protocol::{NoteId, Refusal};
use crate::shard::call::Planned;
use crate::shard::notes::{KeyChange, note_fill};
use crate::storage::KeyRange;
use crate::storage::catalog::StoredNote;
use crate::storage::journal::BatchNumber;

impl View<'_> {
    /// What is durable under `id`. The note may be past its ttl.
    pub fn committed_note(&mut self, id: &NoteId) -> Planned<StoredNote> {
        if self.is_on_primary() {
            return self.latest_note(id);
        }
        let Some(cached) = self.state.notes.get(id) else {
            return Err(note_fill(*id, false, self.state).into());
        };
        if cached.is_damaged {
            return Err(Refusal::cannot_read().into());
        }
        let committed = cached.committed();
        // A renewal in flight was accepted in time. Showing the note as expired would let a reader
        // see a lease lapse that its holder is then told never lapsed.
        if matches!(committed, StoredNote::Present(note) if note.has_expired(self.now.wall)) {
            return self.latest_note(id);
        }
        Ok(committed.clone())
    }

    /// What is stored under `id`, with any write in flight. The note may be past its ttl.
    pub fn latest_note(&mut self, id: &NoteId) -> Planned<StoredNote> {
        match self.state.notes.get(id) {
            Some(cached) if cached.is_damaged => Err(Refusal::cannot_read().into()),
            Some(cached) => {
                self.seen.record(cached.slot.batch);
                Ok(cached.latest.clone())
            }
            None => self.latest_note_to_delete(id),
        }
    }

    /// As `latest_note`, but a damaged note is present too. Its value must not be used.
    pub fn latest_note_to_delete(&mut self, id: &NoteId) -> Planned<StoredNote> {
        let Some(cached) = self.state.notes.get(id) else {
            // The call may be about to create or delete the note, so one load brings both.
            let must_count = self.state.notes.must_count(&id.ns);
            return Err(note_fill(*id, must_count, self.state).into());
        };
        self.seen.record(cached.slot.batch);
        Ok(cached.latest.clone())
    }

    /// How many notes the namespace of `id` holds, unless the global caps count them.
    ///
    /// A call must ask this before it creates or deletes a note, since the count is kept from there.
    pub fn latest_namespace_size(&mut self, id: &NoteId) -> Planned<Option<u64>> {
        if self.state.notes.must_count(&id.ns) {
            return Err(note_fill(*id, true, self.state).into());
        }
        let Some(namespace) = self.state.notes.namespace(&id.ns) else {
            return Ok(None);
        };
        self.seen.record(namespace.slot.batch);
        Ok(Some(namespace.size))
    }

    /// Whether the note has changed in a batch after `through`.
    pub fn note_changed_after(&mut self, id: &NoteId, through: BatchNumber) -> Planned<bool> {
        self.latest_note_to_delete(id)?;
        let cached = self.state.notes.get(id).expect("it was just read");
        Ok(cached.slot.batch > through)
    }

    /// The committed changes to the keys in `range` that the catalog may not have yet.
    ///
    /// As in `committed_note`, a lease whose renewal is in flight is not shown as lapsed.
    pub fn committed_key_changes(&mut self, range: &KeyRange) -> Vec<KeyChange> {
        let mut changes = self.state.notes.key_changes(range, self.now.wall);
        for (key, batch) in self.state.notes.renewed_keys(range, self.now.wall) {
            self.seen.record(batch);
            changes.push(KeyChange { key, exists: true });
        }
        changes
    }
}
