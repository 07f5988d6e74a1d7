//! The steps that all writes and deletions of notes share.

use super::Written;
use super::notes::current;
use crate::protocol::{Name, Note, NoteId, Refusal, Timestamp};
use crate::shard::call::Planned;
use crate::shard::view::{Staging, View};
use crate::storage::catalog::StoredNote;
use crate::storage::journal::{Deletion, Entry};

/// Takes a slot under the caps for each of `ids`, or for none. No two are in one namespace.
pub(super) fn reserve_notes(view: &mut View<'_>, ids: &[NoteId]) -> Planned<()> {
    let per_namespace = view.settings().max_notes_per_ns;
    for id in ids {
        if view
            .latest_namespace_size(id)?
            .is_some_and(|size| size >= per_namespace)
        {
            return Err(Refusal::note_limit(per_namespace, "in this namespace").into());
        }
    }
    let caps = &view.shared().caps;
    let mut reserved = Vec::new();
    let mut outcome = Ok(());
    for kind in ids.iter().filter_map(|id| id.policy().room_note()) {
        if !caps.room_notes(kind).reserve(1) {
            outcome = Err(Refusal::note_limit(per_namespace, "in this namespace"));
            break;
        }
        reserved.push(kind);
    }
    if outcome.is_ok() && !ids.is_empty() && !caps.notes.reserve(ids.len() as u64) {
        outcome = Err(Refusal::note_limit(caps.notes.max, "on this server"));
    }
    if outcome.is_err() {
        for kind in reserved {
            caps.room_notes(kind).release(1);
        }
    }
    Ok(outcome?)
}

/// A new value for a note whose slot is reserved.
pub(super) struct NoteWrite<'a> {
    pub id: NoteId,
    pub value: &'a str,
    pub expires_at: Option<Timestamp>,
    pub nonce: Option<u64>,
}

impl NoteWrite<'_> {
    pub fn stage(self, stage: &mut Staging<'_>, replaced: &StoredNote) -> Written {
        let by = stage.by().map(Name::as_str);
        self.stage_as(by, stage, replaced)
    }

    /// As `stage`, for a value that the caller has not written itself.
    pub fn stage_as(
        self,
        by: Option<&str>,
        stage: &mut Staging<'_>,
        replaced: &StoredNote,
    ) -> Written {
        let at = stage.now.wall;
        let rev = stage.next_rev();
        stage.write(&Entry::SetNote {
            id: self.id,
            note: Note {
                value: self.value,
                rev,
                written_at: at,
                expires_at: self.expires_at,
                nonce: self.nonce,
                by,
            },
            replaced_bytes: replaced.present().map(|note| note.value.len() as u64),
        });
        let was_expiring = current(replaced, at).is_some_and(|note| note.expires_at.is_some());
        Written {
            at,
            rev,
            lifts_expiry: was_expiring && self.expires_at.is_none(),
        }
    }
}

/// The deletion of a note that is stored.
pub(super) struct NoteDeletion {
    id: NoteId,
    bytes: u64,
    /// The nonce that stays spent, so that old signed URLs do not work again.
    pub nonce: Option<u64>,
}

/// Loads what a deletion of the note needs. Returns `None` if no note is stored.
pub(super) fn plan_deletion(view: &mut View<'_>, id: &NoteId) -> Planned<Option<NoteDeletion>> {
    let StoredNote::Present(note) = view.latest_note_to_delete(id)? else {
        return Ok(None);
    };
    view.latest_namespace_size(id)?;
    Ok(Some(NoteDeletion {
        id: *id,
        bytes: note.value.len() as u64,
        nonce: note.nonce,
    }))
}

impl NoteDeletion {
    pub fn stage(self, stage: &mut Staging<'_>, reason: Deletion) {
        let Self { id, bytes, nonce } = self;
        let at = stage.now.wall;
        stage.write(&Entry::DeleteNote {
            id,
            at,
            bytes,
            reason,
        });
        if let Some(nonce) = nonce {
            stage.write(&Entry::SpendNonce { id, nonce, at });
        }
    }
}
