//! The operator's erasures. Each replies whether there was anything to erase.
//!
//! These calls only journal the decision. The bytes leave the disk at the next checkpoint and scrub.

use super::note_writes::plan_deletion;
use crate::config::limits::REMOVED_SEQS_MAX;
use crate::protocol::{Name, NoteId, Rev, Seq};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::journal::{Deletion, Entry, Removal};

/// Replaces one message's text. Readers see that once a checkpoint has rewritten the ring.
#[derive(Clone)]
pub struct Redact {
    pub room: Name,
    pub seq: Seq,
}

impl Call for Redact {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let &Self { room, seq } = self;
        let extent = view.latest_extent(&room)?;
        if !extent.is_some_and(|extent| extent.seqs.contains(&seq)) {
            return Ok(false.into());
        }
        let space = view.space_for_removal()?;
        view.stage(space).write(&Entry::Redact { room, seq });
        Ok(true.into())
    }
}

/// Removes messages and leaves holes. Readers see that once a checkpoint has rewritten the ring.
#[derive(Clone)]
pub struct RemoveMessages {
    pub room: Name,
    /// A name that was forgotten gives out its seqs again, so they mean nothing without this.
    pub generation: u64,
    /// At most `REMOVED_SEQS_MAX`, in rising order.
    pub seqs: Vec<Seq>,
}

impl Call for RemoveMessages {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        assert!(
            self.seqs.len() <= REMOVED_SEQS_MAX,
            "one removal has a bounded size"
        );
        let room = self.room;
        let extent = view.latest_extent(&room)?;
        let Some(extent) = extent.filter(|extent| extent.generation == self.generation) else {
            return Ok(false.into());
        };
        let mut seqs = self.seqs.clone();
        seqs.retain(|seq| extent.seqs.contains(seq));
        if seqs.is_empty() {
            return Ok(false.into());
        }
        let space = view.space_for_removal()?;
        view.stage(space)
            .write(&Entry::RemoveMessages { room, seqs });
        Ok(true.into())
    }
}

/// Makes every host of a cluster drop the messages below `seq`, which this one's ring has dropped.
#[derive(Clone)]
pub struct DropBefore {
    pub room: Name,
    /// As in `RemoveMessages`.
    pub generation: u64,
    pub seq: Seq,
}

impl Call for DropBefore {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let &Self { room, seq, .. } = self;
        let extent = view.latest_extent(&room)?;
        if extent.is_none_or(|extent| extent.generation != self.generation) {
            return Ok(false.into());
        }
        let space = view.space_for_removal()?;
        view.stage(space).write(&Entry::DropBefore { room, seq });
        Ok(true.into())
    }
}

/// Purges a room, unless it has taken a message since the operator's command read it.
#[derive(Clone)]
pub struct PurgeIfUnchanged {
    pub room: Name,
    pub generation: u64,
    pub head: Seq,
}

impl Call for PurgeIfUnchanged {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let is_unchanged = view.latest_extent(&self.room)?.is_some_and(|extent| {
            extent.generation == self.generation && *extent.seqs.end() == self.head
        });
        if !is_unchanged {
            return Ok(false.into());
        }
        PurgeRoom(self.room).run(view)
    }
}

#[derive(Clone)]
pub struct PurgeRoom(pub Name);

impl Call for PurgeRoom {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.0))
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<bool>> {
        remove_room(view, &self.0, Removal::Purged).map(CallAnswer::Ready)
    }
}

/// Returns whether there was such a room.
pub(super) fn remove_room(mut view: View<'_>, room: &Name, reason: Removal) -> Planned<bool> {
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
    view.stage(space).write(&entry);
    Ok(true)
}

#[derive(Clone)]
pub struct EraseNote {
    pub id: NoteId,
    /// If this is given, a note with another rev stays, since someone has written it anew.
    pub rev: Option<Rev>,
}

impl Call for EraseNote {
    type Reply = bool;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<bool>> {
        let stored_rev = view
            .latest_note_to_delete(&self.id)?
            .present()
            .map(|note| note.rev);
        if self.rev.is_some() && self.rev != stored_rev {
            return Ok(false.into());
        }
        let Some(deletion) = plan_deletion(&mut view, &self.id)? else {
            return Ok(false.into());
        };
        let space = view.space_for_removal()?;
        deletion.stage(&mut view.stage(space), Deletion::Erased);
        Ok(true.into())
    }
}
