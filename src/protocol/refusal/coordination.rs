//! The words in which a take, a reservation or a kept cursor is refused.

use super::{Kind, Refusal};
use crate::config::limits::*;
use crate::protocol::coordination::Overlap;
use crate::protocol::{Namespace, NoteId};

impl Refusal {
    pub fn not_a_path_list() -> Self {
        let problem = format_args!(
            "the value must list up to {RESERVED_PATHS_MAX} paths of up to {PATH_BYTES_MAX} bytes, \
             in {PATH_LIST_BYTES_MAX} bytes. Reserve a folder in place of its files."
        );
        Self::bad_field("if_free", problem)
    }

    pub fn too_many_reservations(ns: &Namespace) -> Self {
        let problem = format_args!(
            "it serves {RESERVING_NOTES_MAX} notes, and /kv/{ns} would have more. Keep reservations \
             in a namespace of their own."
        );
        Self::bad_field("if_free", problem)
    }

    pub fn among_other_notes(other: &NoteId) -> Self {
        let problem = format_args!(
            "/kv/{other} is too large for a list of paths, so what is free cannot be told. Delete \
             it, or keep reservations in a namespace of their own."
        );
        Self::bad_field("if_free", problem)
    }

    /// `overlaps` holds one more than is shown, if there are more.
    pub fn paths_overlap(id: &NoteId, overlaps: &[Overlap]) -> Self {
        let ns = id.ns;
        let shown = &overlaps[..overlaps.len().min(OVERLAPS_SHOWN)];
        let rest = format_args!(
            " {id} was not written. These notes have the paths, which are untrusted text:"
        );
        let mut refusal = Self::new(Kind::PathsOverlap, rest);
        for Overlap {
            wanted,
            reserved,
            key,
            ..
        } in shown
        {
            refusal = refusal.then(format_args!(
                "\n/kv/{ns}/{key}  | {reserved} overlaps {wanted}"
            ));
        }
        if overlaps.len() > shown.len() {
            refusal = refusal.then("\n# more: other paths overlap too");
        }
        let Overlap { key, rev, .. } = &overlaps[0];
        refusal
            .advise(
                format_args!("\nTry again once the first has changed. To wait for that, fetch next: with &wait=<seconds>.\nnext: /kv/{ns}/{key}?rev={rev}"),
                "\nTry again once the first has changed; wait_for_note waits for that.",
            )
            .with(|facts| facts.overlaps = Some(shown.to_vec()))
    }

    pub fn too_many_tasks() -> Self {
        let problem = format_args!(
            "over {TASKS_COUNTED_MAX} tasks under it are held or blocked. Send a longer one, or none."
        );
        Self::bad_field("prefix", problem)
    }

    pub fn not_cursors(id: &NoteId) -> Self {
        let rest = format_args!(
            " {id} holds something other than cursors, and was left alone. Name another note in keep=."
        );
        Self::new(Kind::NotCursors, rest)
    }

    pub fn too_many_cursors(id: &NoteId) -> Self {
        let problem = format_args!(
            "/kv/{id} would list over {WATCH_ROOMS_MAX} rooms or {WATCH_NAMESPACES_MAX} namespaces. \
             Name another note, or delete this one."
        );
        Self::bad_field("keep", problem)
    }
}
