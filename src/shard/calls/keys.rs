//! Listing a namespace's keys. It reads no value, and shows only what is committed.

use std::collections::BTreeSet;

use crate::protocol::Name;
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::loads::Fetch;
use crate::shard::view::View;
use crate::shard::{Call, KeyChange, Subject};
use crate::storage::KeyRange;

/// Asks the core that owns the namespace for the keys in a range, in order.
pub struct ListKeys {
    pub range: KeyRange,
    /// What [`ListKeyChanges`] gave on the other cores, if the namespace is spread over them all.
    pub other_changes: Vec<KeyChange>,
}

impl Call for ListKeys {
    type Reply = Vec<Name>;

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Vec<Name>>> {
        let mut changes = view.committed_key_changes(&self.range);
        changes.extend(&self.other_changes);
        let count = self.range.count;
        // Each deleted key may take one of the catalog's away, so that many more are read.
        let mut range = self.range.clone();
        range.count += changes.iter().filter(|change| !change.exists).count();
        let now = view.now.wall;
        let fetch = Fetch::new(move |reader| {
            let mut keys = BTreeSet::from_iter(reader.catalog().keys(&range, now)?);
            for change in changes {
                if change.exists {
                    keys.insert(change.key);
                } else {
                    keys.remove(&change.key);
                }
            }
            Ok(Ok(keys.into_iter().take(count).collect()))
        });
        Ok(CallAnswer::FromDisk(fetch))
    }
}

/// Asks a core for the keys in a range that it has created or deleted since the last checkpoint.
pub struct ListKeyChanges(pub KeyRange);

impl Call for ListKeyChanges {
    type Reply = Vec<KeyChange>;

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Vec<KeyChange>>> {
        Ok(view.committed_key_changes(&self.0).into())
    }
}
