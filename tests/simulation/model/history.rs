//! Every state that one name has had.

use technocore_chat::storage::journal::BatchNumber;

use super::rules::Cut;
use super::{Change, HOSTS_MAX, State, Tick, Version};

#[derive(Debug)]
pub struct Revision {
    pub change: Option<Change>,
    pub state: State,
    /// In a cluster, this is the index of its record.
    pub(super) batch: BatchNumber,
    /// Whether the change is part of a reap, which needs no request.
    pub(super) is_reap: bool,
    /// Which reading of the clock was the last when it was journalled.
    pub(super) reading: usize,
    /// When an answer first showed it.
    pub(super) seen: Option<Tick>,
    /// In a cluster, when it was matched with its request.
    pub(super) matched: Option<Tick>,
}

#[derive(Debug)]
pub struct History {
    pub revisions: Vec<Revision>,
    /// Every change up to here has been matched with its request.
    pub(super) explained: Version,
    /// Each host's, with the last batch that its checkpoint saved, and when the name's core took it in.
    pub(super) cuts: [Vec<(Cut, BatchNumber, Option<Tick>)>; HOSTS_MAX],
}

impl Default for History {
    fn default() -> Self {
        let blank = Revision {
            change: None,
            state: State::default(),
            batch: 0,
            is_reap: false,
            reading: 0,
            seen: Some(0),
            matched: Some(0),
        };
        Self {
            revisions: vec![blank],
            explained: 0,
            cuts: std::array::from_fn(|_| vec![(Cut::default(), 0, Some(0))]),
        }
    }
}

impl History {
    pub fn latest(&self) -> &State {
        &self.revisions[self.revisions.len() - 1].state
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.changes_after(0)
    }

    pub(super) fn changes_after(&self, version: Version) -> impl Iterator<Item = &Change> {
        let later = self.revisions[version + 1..].iter();
        later.flat_map(|revision| &revision.change)
    }

    pub(super) fn last_cut(&self, host: usize) -> Cut {
        self.cuts[host].last().expect("there is the blank one").0
    }

    pub(super) fn last_version_in(&self, batch: BatchNumber) -> Version {
        self.revisions
            .partition_point(|revision| revision.batch <= batch)
            - 1
    }

    pub(super) fn last_seen_before(&self, tick: Tick) -> Version {
        self.revisions
            .iter()
            .rposition(|revision| revision.seen.is_some_and(|seen| seen < tick))
            .unwrap_or(0)
    }

    /// The version that the next change which a request asked for was made to.
    pub(super) fn next_to_explain(&self) -> Version {
        let later = self.revisions[self.explained + 1..].iter();
        self.explained + later.take_while(|revision| revision.is_reap).count()
    }

    pub(super) fn continues_with(&self, version: Version, changes: &[Change]) -> bool {
        self.changes_after(version).take(changes.len()).eq(changes)
    }
}
