//! Counts what the server deletes by itself, to keep to its limits on age and size.

use crate::storage::journal::{Deletion, Entry, Removal};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attrition {
    pub idle_rooms: u64,
    pub stillborn_rooms: u64,
    /// Those that were idle or past their ttl.
    pub notes: u64,
    /// The remembered names that were forgotten.
    pub names: u64,
    pub trims: u64,
    pub trimmed_bytes: u64,
}

impl Attrition {
    pub(super) fn count(&mut self, entry: &Entry<'_>) {
        if let Entry::RemoveRoom { reason, .. } = entry {
            self.idle_rooms += u64::from(*reason == Removal::Idle);
            self.stillborn_rooms += u64::from(*reason == Removal::Stillborn);
        }
        if let Entry::DeleteNote { reason, .. } = entry {
            self.notes += u64::from(*reason == Deletion::Reaped);
        }
        self.names += u64::from(matches!(entry, Entry::ForgetName { .. }));
    }

    pub fn add(&mut self, other: &Self) {
        self.idle_rooms += other.idle_rooms;
        self.stillborn_rooms += other.stillborn_rooms;
        self.notes += other.notes;
        self.names += other.names;
        self.trims += other.trims;
        self.trimmed_bytes += other.trimmed_bytes;
    }
}
