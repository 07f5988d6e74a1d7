//! Reading, writing and deleting one note.

use super::Note;
use crate::protocol::{NoteId, Now, Refusal, RoomNote};
use crate::shard::commits::Freed;
use crate::shard::{Condition, Reply, SetNote, Shard, Step};
use crate::storage::journal::Entry;
use crate::storage::{KeyRange, Load};

impl Condition {
    pub(super) fn check(&self, id: &NoteId, current: Option<&str>) -> Result<(), Refusal> {
        match self {
            Self::Absent if current.is_some() => Err(Refusal::lost_condition(id, true, current)),
            Self::Holds(expected) if current != Some(expected) => {
                Err(Refusal::lost_condition(id, false, current))
            }
            _ => Ok(()),
        }
    }
}

impl Shard {
    /// The note with any write in flight, which the reply then waits for.
    pub(in crate::shard) fn note(&mut self, id: &NoteId) -> Step<Note> {
        self.note_loading(id, false)
    }

    /// A write may be about to create the note, so its load brings the namespace's size along.
    fn note_loading(&mut self, id: &NoteId, for_writing: bool) -> Step<Note> {
        let Some(note) = self.notes.get(id) else {
            let counted_here = for_writing && id.policy().room_note().is_none();
            let with_namespace_size = counted_here && self.notes.namespace_size(&id.ns).is_none();
            return Err(Box::new(Load::Note {
                id: *id,
                with_namespace_size,
            })
            .into());
        };
        self.commits.hold_until(note.slot.batch);
        Ok(note.clone())
    }

    /// `None` for the namespaces that `Caps` counts.
    fn namespace_size(&mut self, id: &NoteId) -> Step<Option<u64>> {
        if id.policy().room_note().is_some() {
            return Ok(None);
        }
        let found = self.notes.namespace_size(&id.ns);
        let (size, batch) = found.ok_or_else(|| {
            Box::new(Load::Note {
                id: *id,
                with_namespace_size: true,
            })
        })?;
        self.commits.hold_until(batch);
        Ok(Some(size))
    }

    pub(in crate::shard) fn set_note(&mut self, set: &SetNote, now: Now) -> Step<()> {
        if let Some(credentials) = &set.signed {
            return self.set_ownership_note(set, credentials, now);
        }
        let current = self.note_loading(&set.id, true)?;
        set.condition.check(&set.id, current.live())?;
        self.commits.check_space()?;
        if current.live().is_none() {
            self.reserve_notes(&[set.id])?;
        }
        self.write_note(&set.id, &current, set.value.as_str(), now);
        Ok(())
    }

    /// All of them or none. No two are in one namespace.
    pub(super) fn reserve_notes(&mut self, ids: &[NoteId]) -> Step<()> {
        let per_namespace = self.shared.settings.max_notes_per_ns;
        let namespace_full = || Refusal::note_limit(per_namespace, "in this namespace").into();
        for id in ids {
            if self
                .namespace_size(id)?
                .is_some_and(|size| size >= per_namespace)
            {
                return Err(namespace_full());
            }
        }
        let caps = &self.shared.caps;
        let shared = ids
            .iter()
            .filter_map(|id| id.policy().room_note())
            .map(|kind| caps.room_notes(kind));
        let reserved = shared.clone().take_while(|quota| quota.reserve(1)).count();
        let namespaces_have_room = reserved == shared.clone().count();
        if namespaces_have_room && (ids.is_empty() || caps.notes.reserve(ids.len() as u64)) {
            return Ok(());
        }
        for quota in shared.take(reserved) {
            quota.release(1);
        }
        Err(if namespaces_have_room {
            Refusal::note_limit(caps.notes.max, "on this server").into()
        } else {
            namespace_full()
        })
    }

    pub(super) fn write_note(&mut self, id: &NoteId, current: &Note, value: &str, now: Now) {
        let replaced_bytes = current.live().map(|old| old.len() as u64);
        self.journal(&Entry::SetNote {
            id: *id,
            at: now.wall,
            value,
            replaced_bytes,
        });
    }

    pub(in crate::shard) fn expire_note(&mut self, id: &NoteId, now: Now) -> Step<bool> {
        if id.policy().is_ownership() {
            return self.expire_ownership(&id.key, now);
        }
        let note = self.note_loading(id, true)?;
        Ok(self.is_idle(&note, now) && self.delete_note(id, now)?)
    }

    pub(super) fn is_idle(&self, note: &Note, now: Now) -> bool {
        note.live().is_none()
            || note.written_at <= now.wall.minus_seconds(self.shared.settings.idle_seconds)
    }

    pub(in crate::shard) fn delete_note(&mut self, id: &NoteId, now: Now) -> Step<bool> {
        let note = self.note_loading(id, true)?;
        if note.live().is_some() {
            self.namespace_size(id)?;
            self.commits.check_space_for_removal()?;
        }
        Ok(self.remove_note(id, &note, now))
    }

    /// Returns whether there was a note. A room's counter keeps its value, or old signed URLs would work again.
    pub(super) fn remove_note(&mut self, id: &NoteId, current: &Note, now: Now) -> bool {
        let Some(value) = current.live() else {
            return false;
        };
        let kind = id.policy().room_note();
        let retired = (kind == Some(RoomNote::Nonce)).then_some(value);
        self.journal(&Entry::DeleteNote {
            id: *id,
            at: now.wall,
            bytes: value.len() as u64,
            retired,
        });
        self.commits.free_on_commit(Freed::Note(kind));
        true
    }

    pub(in crate::shard) fn unsaved_keys(&mut self, range: &KeyRange) -> Reply {
        let keys = self.notes.unsaved_keys(range);
        if !keys.is_empty() {
            self.commits.hold_until_all_commit();
        }
        Reply::UnsavedKeys(keys)
    }
}
