//! The listed keys whose committed state the catalog may not have yet.
//!
//! A listing takes these changes first and lays them over what it then reads from the catalog. A
//! change that is dropped from here in between has been saved, so the catalog has it.

use std::collections::{BTreeMap, VecDeque};

use crate::config::limits::MAINTENANCE_STEP_ITEMS;
use crate::protocol::{Name, NoteId, Timestamp};
use crate::storage::KeyRange;
use crate::storage::catalog::StoredNote;
use crate::storage::journal::BatchNumber;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyChange {
    pub key: Name,
    pub exists: bool,
}

struct Unsaved {
    key: Name,
    listed_until: Timestamp,
    batch: BatchNumber,
}

#[derive(Default)]
pub(super) struct UnsavedKeys {
    /// The changes by `<ns>/<key>`, so that a range of any text can be looked up.
    by_path: BTreeMap<String, Unsaved>,
    /// The path of each change, oldest first.
    by_batch: VecDeque<(BatchNumber, String)>,
}

/// The time from which a listing leaves the note out.
fn listed_until(note: &StoredNote) -> Timestamp {
    match note {
        StoredNote::Present(note) => note.expires_at.unwrap_or(Timestamp::MAX),
        StoredNote::Absent { .. } => Timestamp::MIN,
    }
}

impl UnsavedKeys {
    /// Records a committed change, if a listing could show the difference.
    pub fn record(
        &mut self,
        id: &NoteId,
        before: &StoredNote,
        after: &StoredNote,
        batch: BatchNumber,
    ) {
        if !id.key.is_listed() || listed_until(before) == listed_until(after) {
            return;
        }
        let path = id.to_string();
        let unsaved = Unsaved {
            key: id.key,
            listed_until: listed_until(after),
            batch,
        };
        self.by_batch.push_back((batch, path.clone()));
        self.by_path.insert(path, unsaved);
    }

    /// Stops after `range.count` keys that exist, since no page of that size can reach further.
    pub fn within(&self, range: &KeyRange, now: Timestamp) -> Vec<KeyChange> {
        let start = format!("{}/{}", range.ns, range.keys.start);
        let end = format!("{}/{}", range.ns, range.keys.end);
        let mut changes = Vec::new();
        let mut existing = 0;
        for (path, unsaved) in self.by_path.range(start..) {
            if *path >= end || existing == range.count {
                break;
            }
            let exists = now < unsaved.listed_until;
            existing += usize::from(exists);
            changes.push(KeyChange {
                key: unsaved.key,
                exists,
            });
        }
        changes
    }

    /// Returns whether there may be more to drop.
    pub fn drop_saved(&mut self, saved: BatchNumber) -> bool {
        for _ in 0..MAINTENANCE_STEP_ITEMS {
            let Some((_, path)) = self.by_batch.pop_front_if(|(batch, _)| *batch <= saved) else {
                return false;
            };
            if self
                .by_path
                .get(&path)
                .is_some_and(|unsaved| unsaved.batch <= saved)
            {
                self.by_path.remove(&path);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_keys_are_dropped_in_steps() {
        let mut keys = UnsavedKeys::default();
        for number in 0..=MAINTENANCE_STEP_ITEMS {
            keys.by_batch.push_back((1, format!("ns/k{number}")));
        }
        keys.by_batch.push_back((2, "ns/unsaved".into()));
        assert!(keys.drop_saved(1));
        assert_eq!(keys.by_batch.len(), 2);
        assert!(!keys.drop_saved(1));
        assert_eq!(keys.by_batch.len(), 1);
    }
}
