//! A shard's listed rooms within a scope, found without a look at any other.
//!
//! The rooms that match one pattern lie side by side in the index of names, and those that match
//! without their class prefixes do so in the index of bare names. A walk takes these runs in turn.

use std::ops::Bound::{Excluded, Included, Unbounded};

use super::{Outline, Rooms};
use crate::config::limits::ROOM_NAMES_SEARCHED_MAX;
use crate::protocol::{Name, Pattern, Scope};
use crate::storage::journal::BatchNumber;

/// No name sorts below this one.
const FIRST_NAME: Name = Name::constant("0");

/// Where a walk goes on.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScopeCursor {
    run: usize,
    /// The last room of that run that has been looked at.
    after: Option<Name>,
}

/// A room's entry in the index of bare names. A room with no class prefix needs none.
pub(super) fn bare_entry(room: &Name) -> Option<(Name, Name)> {
    let bare = room.without_classes();
    if bare.len() == room.as_str().len() {
        return None;
    }
    Some((Name::parse(bare.as_bytes())?, *room))
}

#[derive(Clone, Copy)]
struct Run<'a> {
    pattern: &'a Pattern,
    is_by_bare_name: bool,
}

impl Run<'_> {
    fn holds(&self, room: &Name) -> bool {
        if self.is_by_bare_name {
            self.pattern.matches(room.without_classes())
        } else {
            self.pattern.matches(room.as_str())
        }
    }
}

impl Rooms {
    /// Looks at a bounded number of rooms. Returns them in no order, and a cursor if more may follow.
    pub fn within(
        &self,
        scope: &Scope,
        from: ScopeCursor,
        committed: BatchNumber,
    ) -> (Vec<Outline>, Option<ScopeCursor>) {
        let runs_of = |pattern| {
            [false, true].map(|is_by_bare_name| Run {
                pattern,
                is_by_bare_name,
            })
        };
        let runs: Vec<_> = scope.readable().flat_map(runs_of).collect();
        let mut outlines = Vec::new();
        let mut looked_at = 0;
        for (index, run) in runs.iter().enumerate().skip(from.run) {
            let after = from.after.filter(|_| index == from.run);
            for name in self
                .names_from(run, after)
                .take_while(|name| run.holds(name))
            {
                let is_repeated = runs[..index].iter().any(|earlier| earlier.holds(name));
                // The size of the events room would tell how many other rooms there are.
                if !is_repeated && *name != Name::EVENTS {
                    outlines.extend(Outline::of(name, &self.live.listed[name], committed));
                }
                looked_at += 1;
                if looked_at == ROOM_NAMES_SEARCHED_MAX {
                    let after = Some(*name);
                    return (outlines, Some(ScopeCursor { run: index, after }));
                }
            }
        }
        (outlines, None)
    }

    /// The rooms of the run's index, from the run's start or from past `after`.
    fn names_from(
        &self,
        run: &Run<'_>,
        after: Option<Name>,
    ) -> Box<dyn Iterator<Item = &Name> + '_> {
        // The start of a DID is no name, and a run that begins at the first name then ends at once.
        let start = Name::parse(run.pattern.start().as_bytes()).unwrap_or(FIRST_NAME);
        if run.is_by_bare_name {
            let last = after.as_ref().and_then(bare_entry);
            let from = last.map_or(Included((start, FIRST_NAME)), Excluded);
            Box::new(
                self.bare_names
                    .range((from, Unbounded))
                    .map(|(_, room)| room),
            )
        } else {
            let from = after.map_or(Included(start), Excluded);
            Box::new(self.listed_names.range::<Name, _>((from, Unbounded)))
        }
    }
}
