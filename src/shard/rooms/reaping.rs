//! Finding the rooms that have been idle for long enough to be reaped.

use super::{Room, Rooms};
use crate::config::limits::MAINTENANCE_STEP_ITEMS;
use crate::coordinator::{Target, Targets};
use crate::protocol::{Name, Timestamp};
use crate::shard::Shared;
use crate::storage::journal::Removal;

/// The rooms among the first of `oldest_first` that were last written at `cutoff` or earlier.
fn idle_since<'a>(
    oldest_first: impl Iterator<Item = (&'a Name, &'a Room)>,
    cutoff: Timestamp,
    pins: &Targets,
) -> impl Iterator<Item = Name> {
    // A clock that stepped back leaves later times in front, so a room that is not due does not
    // end the search. Pinned rooms stay in front for good, so they do not count towards the step.
    oldest_first
        .filter(|(name, room)| **name != Name::EVENTS && !room.is_being_removed)
        .filter(|(name, _)| !pins.contains(&Target::Room(**name)))
        .take(MAINTENANCE_STEP_ITEMS)
        .filter(move |(_, room)| room.written_at <= cutoff)
        .map(|(name, _)| *name)
}

impl Rooms {
    /// Returns one step's worth of rooms that are due.
    pub fn due_for_reaping(&self, shared: &Shared, now: Timestamp) -> Vec<(Name, Removal)> {
        let idle_cutoff = shared.idle_cutoff(now);
        let stillborn_cutoff = shared.stillborn_cutoff(now);
        let pins = &shared.rules.current().pins;
        let mut due = Vec::new();
        // A room goes for the reason whose period is the shorter.
        if let Some(cutoff) = stillborn_cutoff
            && stillborn_cutoff >= idle_cutoff
        {
            // Unlike the tables, this set is sorted by time.
            let names = self.stillborn.iter().take_while(|(at, _)| *at <= cutoff);
            let rooms = names.map(|(_, name)| (name, &self.live.table(name)[name]));
            due.extend(idle_since(rooms, cutoff, pins).map(|name| (name, Removal::Stillborn)));
        }
        if let Some(cutoff) = idle_cutoff {
            for table in [&self.live.listed, &self.live.unlisted] {
                due.extend(
                    idle_since(table.iter(), cutoff, pins).map(|name| (name, Removal::Idle)),
                );
            }
        }
        due
    }
}
