//! The paths that a namespace's notes have reserved.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};

use super::{KeyContent, TREE_KEY_BYTES};
use crate::config::limits::OVERLAPS_SHOWN;
use crate::protocol::coordination::{Overlap, ReservedPath};
use crate::protocol::{Name, NoteId, Refusal, Rev};

#[derive(Default)]
pub struct Reservations {
    by_key: BTreeMap<Name, Vec<ReservedPath>>,
    /// Writes without `if_free` can give one path to several notes.
    by_path: BTreeMap<ReservedPath, Vec<Name>>,
    revs: BTreeMap<Name, Rev>,
    /// The notes that are too large to be lists of paths.
    oversized: BTreeSet<Name>,
    damaged: BTreeSet<Name>,
    path_bytes: usize,
}

impl Reservations {
    /// Checks that no note but `id` has a path that overlaps one of `wanted`.
    pub fn check_free(&self, id: &NoteId, wanted: &[ReservedPath]) -> Result<(), Refusal> {
        let is_other = |key: &&Name| **key != id.key;
        if self.damaged.iter().any(|key| is_other(&key)) {
            return Err(Refusal::cannot_read());
        }
        if let Some(&key) = self.oversized.iter().find(is_other) {
            return Err(Refusal::among_other_notes(&NoteId { key, ..*id }));
        }
        let mut overlaps = Vec::new();
        for wanted in wanted {
            for (reserved, keys) in self.overlapping(wanted) {
                for key in keys.iter().filter(is_other) {
                    overlaps.push(Overlap {
                        wanted: wanted.to_string(),
                        reserved: reserved.to_string(),
                        key: *key,
                        rev: self.revs[key],
                    });
                    if overlaps.len() > OVERLAPS_SHOWN {
                        return Err(Refusal::paths_overlap(id, &overlaps));
                    }
                }
            }
        }
        if overlaps.is_empty() {
            return Ok(());
        }
        Err(Refusal::paths_overlap(id, &overlaps))
    }

    /// The reserved folders above `path`, then `path` itself and all that is reserved below it.
    fn overlapping<'a>(
        &'a self,
        path: &'a ReservedPath,
    ) -> impl Iterator<Item = (&'a ReservedPath, &'a Vec<Name>)> {
        let above = path
            .folders()
            .filter_map(|folder| self.by_path.get_key_value(folder));
        let from_path = self
            .by_path
            .range::<str, _>((Included(path.as_str()), Unbounded));
        above.chain(from_path.take_while(|(other, _)| other.as_str().starts_with(path.as_str())))
    }

    pub(super) fn set(&mut self, key: &Name, content: KeyContent<'_>) {
        self.oversized.remove(key);
        self.damaged.remove(key);
        self.revs.remove(key);
        let mut paths = Vec::new();
        match content {
            KeyContent::Nothing => {}
            KeyContent::Damaged(_) => _ = self.damaged.insert(*key),
            KeyContent::Note(note) => match ReservedPath::stored(&note.value) {
                Some(stored) => {
                    paths = stored;
                    self.revs.insert(*key, note.rev);
                }
                None => _ = self.oversized.insert(*key),
            },
        }
        paths.sort();
        paths.dedup();
        if self.by_key.get(key) != Some(&paths) {
            self.release(key);
            self.reserve(key, paths);
        }
    }

    fn release(&mut self, key: &Name) {
        for path in self.by_key.remove(key).unwrap_or_default() {
            self.path_bytes -= memory_bytes(&path);
            let keys = self
                .by_path
                .get_mut(&path)
                .expect("a reserved path is listed");
            keys.retain(|other| other != key);
            if keys.is_empty() {
                self.by_path.remove(&path);
            }
        }
    }

    fn reserve(&mut self, key: &Name, paths: Vec<ReservedPath>) {
        if paths.is_empty() {
            return;
        }
        for path in &paths {
            self.path_bytes += memory_bytes(path);
            let keys = self.by_path.entry(path.clone());
            keys.or_insert_with(|| Vec::with_capacity(1)).push(*key);
        }
        self.by_key.insert(*key, paths);
    }

    pub(super) fn count_paths(&self, key: &Name) -> usize {
        self.by_key.get(key).map_or(0, Vec::len)
    }

    pub(super) fn bytes(&self) -> usize {
        let keys = 2 * self.by_key.len() + self.oversized.len() + self.damaged.len();
        keys * TREE_KEY_BYTES + self.path_bytes
    }
}

/// Each path is held twice, once by its key and once with it.
fn memory_bytes(path: &ReservedPath) -> usize {
    2 * (path.as_str().len() + TREE_KEY_BYTES)
}
