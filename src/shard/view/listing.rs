//! All of a shard's rooms, as a listing sees them.

use std::ops::Range;

use super::View;
use crate::protocol::Scope;
use crate::shard::rooms::{FoundRooms, Outline, ScopeCursor};
use crate::shard::state::Totals;

impl View<'_> {
    pub fn committed_totals(&self) -> Totals {
        let latest = Totals {
            census: self.state.rooms.census(),
            tally: self.state.tally,
        };
        self.state.batches.committed_totals().unwrap_or(latest)
    }

    /// The `count` listed rooms that were written to last, newest first.
    pub fn committed_recent_rooms(&self, count: usize) -> Vec<Outline> {
        let committed = self.state.batches.committed();
        self.state.rooms.recent(count, committed)
    }

    /// The first `count` listed rooms within `names` whose name holds `part`.
    pub fn committed_rooms_matching(
        &self,
        names: &Range<String>,
        part: &str,
        count: usize,
    ) -> FoundRooms {
        let committed = self.state.batches.committed();
        self.state.rooms.matching(names, part, count, committed)
    }

    /// One step of a walk over the listed rooms that `scope` may read.
    pub fn committed_rooms_within(
        &self,
        scope: &Scope,
        from: ScopeCursor,
    ) -> (Vec<Outline>, Option<ScopeCursor>) {
        let committed = self.state.batches.committed();
        self.state.rooms.within(scope, from, committed)
    }

    /// The first `count` listed rooms within `names`.
    pub fn committed_rooms_by_name(&self, names: &Range<String>, count: usize) -> Vec<Outline> {
        let committed = self.state.batches.committed();
        self.state.rooms.by_name(names, count, committed)
    }
}
