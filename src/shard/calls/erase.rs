//! The operator's erasures. Each replies whether there was anything to erase.
//!
//! These calls only journal the decision. The bytes leave the disk at the next checkpoint and scrub.

use super::note_writes::plan_deletion;
use crate::protocol::{Name, NoteId, Seq};
use crate::shard::call::{Answer, Step};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::journal::{Deletion, Entry, Removal};

/// Replaces one message's text. Readers see that once a checkpoint has rewritten the ring file.
pub struct Redact {
    pub room: Name,
    pub seq: Seq,
}

impl Call for Redact {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Step<Answer<bool>> {
        let &Self { room, seq } = self;
        let extent = view.latest_extent(&room)?;
        if !extent.is_some_and(|extent| extent.seqs.contains(&seq)) {
            return Ok(false.into());
        }
        let space = view.space_for_removal()?;
        view.commit(space).write(&Entry::Redact { room, seq });
        Ok(true.into())
    }
}

pub struct PurgeRoom(pub Name);

impl Call for PurgeRoom {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.0))
    }

    fn run(&self, view: View<'_>) -> Step<Answer<bool>> {
        remove_room(view, &self.0, Removal::Purged).map(Answer::Ready)
    }
}

/// Returns whether there was such a room.
pub(super) fn remove_room(mut view: View<'_>, room: &Name, reason: Removal) -> Step<bool> {
    let Some(extent) = view.latest_extent(room)? else {
        return Ok(false);
    };
    let space = view.space_for_removal()?;
    let entry = Entry::RemoveRoom {
        room: *room,
        generation: extent.generation,
        last_seq: *extent.seqs.end(),
        at: view.now.wall,
        reason,
    };
    view.commit(space).write(&entry);
    Ok(true)
}

pub struct EraseNote(pub NoteId);

impl Call for EraseNote {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.0))
    }

    fn run(&self, mut view: View<'_>) -> Step<Answer<bool>> {
        let Some(deletion) = plan_deletion(&mut view, &self.0)? else {
            return Ok(false.into());
        };
        let space = view.space_for_removal()?;
        deletion.commit(&mut view.commit(space), Deletion::Erased);
        Ok(true.into())
    }
}
