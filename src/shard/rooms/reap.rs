//! Taking rooms and messages away: when they are idle, and when the operator says so.

use crate::config::limits::MAINTENANCE_STEP_ITEMS;
use crate::protocol::{Name, Now, Seq, Timestamp};
use crate::shard::commits::Freed;
use crate::shard::loads::LoadKey;
use crate::shard::{Shard, Step};
use crate::storage::journal::{Entry, Removal};

impl Shard {
    /// Returns whether more may be due.
    pub(in crate::shard) fn reap_rooms(&mut self, now: Now) -> bool {
        let settings = &self.shared.settings;
        let [listed, unlisted] = &self.rooms.live;
        let stillborn = self
            .rooms
            .stillborn
            .iter()
            .map(|name| (name, &self.rooms.live[super::table_of(name)][name]));
        let mut due = Vec::new();
        let mut collect =
            |oldest_first: &mut dyn Iterator<Item = (&Name, Timestamp)>, seconds, reason| {
                // A clock that stepped back leaves later times in front, so one that is not due does not end the search.
                let cutoff = now.wall.minus_seconds(seconds);
                let idle = oldest_first
                    .take(MAINTENANCE_STEP_ITEMS)
                    .filter(|(_, written_at)| *written_at <= cutoff);
                due.extend(idle.map(|(name, _)| (*name, reason)));
            };
        let idle_seconds = settings.idle_seconds;
        let stillborn_seconds = settings.stillborn_seconds;
        if stillborn_seconds <= idle_seconds {
            collect(
                &mut stillborn.map(|(name, room)| (name, room.written_at)),
                stillborn_seconds,
                Removal::Stillborn,
            );
        }
        for table in [listed, unlisted] {
            collect(
                &mut table.iter().map(|(name, room)| (name, room.written_at)),
                idle_seconds,
                Removal::Idle,
            );
        }
        due.retain(|(name, _)| {
            *name != Name::EVENTS && !self.queued.contains_key(&LoadKey::Room(*name))
        });
        let reaped = due
            .iter()
            .filter(|(name, reason)| matches!(self.remove_room(name, *reason, now), Ok(true)));
        reaped.count() > 0
    }

    pub(in crate::shard) fn purge(&mut self, name: &Name, now: Now) -> Step<bool> {
        self.commits.hold_until_all_commit();
        self.remove_room(name, Removal::Purged, now)
    }

    /// The record changes at the next checkpoint, which rewrites its file.
    pub(in crate::shard) fn redact(&mut self, name: &Name, seq: Seq) -> Step<bool> {
        self.commits.hold_until_all_commit();
        if !self
            .rooms
            .get_mut(name)
            .is_some_and(|room| (room.ring.first_seq..=room.head).contains(&seq))
        {
            return Ok(false);
        }
        self.commits.check_space_for_removal()?;
        self.journal(&Entry::Redact { room: *name, seq });
        Ok(true)
    }

    fn remove_room(&mut self, name: &Name, reason: Removal, now: Now) -> Step<bool> {
        let Some(room) = self.rooms.get_mut(name) else {
            return Ok(false);
        };
        let generation = room.generation;
        let last_seq = room.head;
        self.commits.check_space_for_removal()?;
        self.journal(&Entry::RemoveRoom {
            room: *name,
            generation,
            last_seq,
            at: now.wall,
            reason,
        });
        if *name != Name::EVENTS {
            self.commits.free_on_commit(Freed::Room);
        }
        Ok(true)
    }
}
