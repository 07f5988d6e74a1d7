//! A standby's shard: it journals and applies its share of each record, and decides nothing itself.

use std::sync::Arc;

use ahash::AHashSet;

use super::Shard;
use super::batches::Role;
use super::loads::Ending;
use super::replay::{Prerequisite, Supply};
use crate::storage::Reader;
use crate::storage::journal::Entry;

pub(super) struct RecordShare {
    entries: Arc<Vec<u8>>,
    is_loading: bool,
}

fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    std::iter::from_fn(move || {
        let entry;
        (entry, bytes) = Entry::decode(bytes)?;
        Some(entry)
    })
}

impl Shard {
    pub(super) fn follow(&mut self, entries: Vec<u8>) {
        assert!(
            self.state.batches.role == Role::Standby && self.share.is_none(),
            "a standby's shard gets one share at a time"
        );
        self.share = Some(RecordShare {
            entries: Arc::new(entries),
            is_loading: false,
        });
        self.apply_share();
    }

    pub(super) fn promote(&mut self) {
        assert!(
            self.state.batches.role == Role::Standby && self.share.is_none(),
            "a standby is promoted once, with nothing left to apply"
        );
        self.state.batches.role = Role::Primary;
        self.state.shared.standing.count_promoted_shard();
    }

    /// Applies the share that waits, if there is one and nothing holds it back any more.
    pub(super) fn apply_share(&mut self) {
        let Some(share) = self.share.as_ref().filter(|share| !share.is_loading) else {
            return;
        };
        let bytes = share.entries.clone();
        if !self.state.batches.has_space_for(bytes.len()) {
            return;
        }
        let entries: Vec<_> = decode(&bytes).collect();
        let needs: AHashSet<_> = entries.iter().filter_map(Prerequisite::of).collect();
        if needs.iter().any(|need| self.state.lacks(*need)) {
            return self.load_for_share(needs);
        }
        self.journal_share(&entries);
    }

    /// Loads all of `needs`, and not just those that are missing, since others may be evicted meanwhile.
    fn load_for_share(&mut self, needs: AHashSet<Prerequisite>) {
        self.share.as_mut().expect("it is waiting").is_loading = true;
        let saved_before = self.state.cache.saved;
        let read = move |reader: &Reader| {
            let mut supplies = Vec::new();
            for need in needs {
                supplies.extend(need.read(reader)?);
            }
            Ok(supplies)
        };
        self.send_own_load(read, move |shard, ending| {
            shard.share.as_mut().expect("it is waiting").is_loading = false;
            match ending {
                // After a checkpoint, a change that the load did not see could have been evicted.
                Ending::Read(_) if shard.state.cache.saved != saved_before => shard.apply_share(),
                Ending::Read(supplies) => shard.finish_share(supplies),
                // The next step of maintenance tries again.
                Ending::Outdated | Ending::Failed => {}
            }
        });
    }

    fn finish_share(&mut self, supplies: Vec<Supply>) {
        for supply in supplies {
            self.state.install(supply);
        }
        let bytes = self.share.as_ref().expect("it is waiting").entries.clone();
        let entries: Vec<_> = decode(&bytes).collect();
        self.journal_share(&entries);
    }

    /// The whole share goes into the open batch at once, so readers see all of it or none.
    fn journal_share(&mut self, entries: &[Entry<'_>]) {
        self.share = None;
        for entry in entries {
            self.state.prepare_for(entry);
            self.state.journal(entry, None).expect(
                "the cluster's log does not continue this host's data; \
                 empty CHAT_ROOT, and the host copies itself anew",
            );
        }
    }
}
