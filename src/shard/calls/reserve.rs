//! A note's write under `if_free`, which is made only if no other note has any of its paths.

use super::{SetNote, Written};
use crate::config::limits::RESERVING_NOTES_MAX;
use crate::protocol::Refusal;
use crate::protocol::coordination::ReservedPath;
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};

#[derive(Debug)]
pub struct Reserve {
    /// A write of a listed note that anyone may write.
    pub write: SetNote,
    /// The paths that its value lists.
    pub paths: Vec<ReservedPath>,
}

impl Call for Reserve {
    type Reply = Written;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Board(self.write.id.ns))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Written>> {
        let id = self.write.id;
        view.check_takes_writes()?;
        view.check_note_is_thawed(&id)?;
        if !view.has_notes(&id.ns, &[id.key]) {
            return Err(view.load_notes(&id.ns, &[id.key], &[]).into());
        }
        let size = view
            .latest_namespace_size(&id)?
            .expect("its owner counts the namespace");
        let is_new = view.latest_note(&id)?.present().is_none();
        if size + u64::from(is_new) > RESERVING_NOTES_MAX {
            return Err(Refusal::too_many_reservations(&id.ns).into());
        }
        view.latest_reservations(&id.ns)?
            .check_free(&id, &self.paths)?;
        self.write.run(view)
    }
}
