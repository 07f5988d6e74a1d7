//! Reaping: deleting what has been idle for too long, or has passed its ttl.
//!
//! A scan of the catalog only proposes a note or a name. The owning core decides here, since it
//! alone knows of the writes that are not saved yet.

use std::sync::Arc;

use super::erase::remove_room;
use super::note_writes::plan_deletion;
use crate::config::limits::KEY_NONCE_WINDOW;
use crate::protocol::{Name, NoteId, Policy, RoomNote, Timestamp};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::catalog::StoredNote;
use crate::storage::journal::{BatchNumber, Deletion, Entry, Removal};

/// A scan gives a copy to each call that it makes, and goes on once all copies are dropped.
#[derive(Clone, Debug, Default)]
pub struct ScanReceipt(Arc<()>);

impl ScanReceipt {
    pub fn is_outstanding(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

/// Removes a room that the shard has just found to be due. It must run at once.
pub struct ReapRoom {
    pub(in crate::shard) room: Name,
    pub(in crate::shard) reason: Removal,
}

impl Call for ReapRoom {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<bool>> {
        // Waiting would let a write make the room active again, so a room that must wait is left.
        Ok(remove_room(view, &self.room, self.reason)
            .unwrap_or(false)
            .into())
    }
}

/// Deletes a note if it is idle or past its ttl, or forgets its spent nonce if that is too old.
pub struct ReapNote {
    pub id: NoteId,
    pub receipt: Option<ScanReceipt>,
}

impl Call for ReapNote {
    /// Whether anything was deleted.
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let id = self.id;
        let has_deleted = if id.policy().is_ownership() {
            reap_ownership(view, id.key)?
        } else if let StoredNote::Absent {
            spent_nonce: Some(nonce),
        } = view.latest_note_to_delete(&id)?
        {
            forget_nonce(view, id, nonce)?
        } else {
            reap_together(view, &[id])?
        };
        Ok(has_deleted.into())
    }
}

/// The three notes go together, once their room is gone.
fn reap_ownership(mut view: View<'_>, room: Name) -> Planned<bool> {
    if view.latest_extent(&room)?.is_some() {
        return Ok(false);
    }
    reap_together(view, &RoomNote::OWNERSHIP.map(|kind| kind.id(room)))
}

/// Deletes those of the notes that are stored, if every one of them is due.
fn reap_together(mut view: View<'_>, ids: &[NoteId]) -> Planned<bool> {
    let now = view.now.wall;
    let idle_cutoff = view.shared().idle_cutoff(now);
    let mut deletions = Vec::new();
    for id in ids {
        if let StoredNote::Present(note) = view.latest_note_to_delete(id)? {
            let is_idle = idle_cutoff.is_some_and(|cutoff| note.written_at <= cutoff);
            // A pin does not outlast a ttl, on which a lease's holder and its rivals both rely.
            let is_due = note.has_expired(now) || (is_idle && !view.is_pinned(id));
            if !is_due {
                return Ok(false);
            }
        }
        deletions.extend(plan_deletion(&mut view, id)?);
    }
    if deletions.is_empty() {
        return Ok(false);
    }
    let space = view.space_for_removal()?;
    let mut stage = view.stage(space);
    for deletion in deletions {
        deletion.stage(&mut stage, Deletion::Reaped);
    }
    Ok(true)
}

/// A key note's nonce is a time, so it need not be kept once the clock alone would refuse it.
fn forget_nonce(view: View<'_>, id: NoteId, nonce: u64) -> Planned<bool> {
    let accepted_until = Timestamp::from_millis(nonce).plus(KEY_NONCE_WINDOW);
    if id.policy() != Policy::Key || view.now.wall <= accepted_until {
        return Ok(false);
    }
    let space = view.space_for_removal()?;
    view.stage(space).write(&Entry::ForgetNonce { id, nonce });
    Ok(true)
}

/// Forgets a remembered name, unless it has been used since the catalog was scanned.
pub struct ForgetName {
    pub room: Name,
    /// The last of the owner's batches that the catalog held when it was scanned.
    pub saved_through: BatchNumber,
    pub receipt: Option<ScanReceipt>,
}

impl Call for ForgetName {
    /// Whether the name was forgotten.
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let room = self.room;
        let counter = RoomNote::Nonce.id(room);
        if !view.is_unchanged_tombstone(&room, self.saved_through)?
            || view.note_changed_after(&counter, self.saved_through)?
        {
            return Ok(false.into());
        }
        let space = view.space_for_removal()?;
        view.stage(space).write(&Entry::ForgetName { room });
        Ok(true.into())
    }
}
