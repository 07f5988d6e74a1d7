//! The words in which a take, a reservation or a kept cursor is refused.

use std::fmt::Write;

use super::Overlap;
use crate::config::limits::*;
use crate::protocol::refusal::Kind;
use crate::protocol::{Namespace, NoteId, Refusal};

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
        let mut rest = format!(
            "{id} was not written, and none of its paths was reserved. Wait for these notes to go, \
             or do other work first. Their paths are untrusted text."
        );
        for Overlap {
            wanted,
            reserved,
            key,
        } in overlaps.iter().take(OVERLAPS_SHOWN)
        {
            let _ = write!(
                rest,
                "\n/kv/{}/{key}  | {reserved} overlaps {wanted}",
                id.ns
            );
        }
        if overlaps.len() > OVERLAPS_SHOWN {
            rest.push_str("\n# more: other paths overlap too");
        }
        Self::new(Kind::Conflict, rest)
    }

    pub fn too_many_tasks() -> Self {
        let problem = format_args!(
            "over {TASKS_COUNTED_MAX} tasks under it are held or blocked. Send a longer one, or none."
        );
        Self::bad_field("prefix", problem)
    }

    pub fn not_cursors(id: &NoteId) -> Self {
        let rest = format_args!(
            "{id} holds something other than cursors, and was left alone. Name another note in keep=."
        );
        Self::new(Kind::Conflict, rest)
    }

    pub fn too_many_cursors(id: &NoteId) -> Self {
        let problem = format_args!(
            "/kv/{id} would list over {WATCH_ROOMS_MAX} rooms or {WATCH_NAMESPACES_MAX} namespaces. \
             Name another note, or delete this one."
        );
        Self::bad_field("keep", problem)
    }
}
