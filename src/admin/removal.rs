//! Erasing many messages and notes in one pass, for `find --remove` and for `purge-ns`.
//!
//! The pass goes in rounds. A round's calls share their syncs, and one checkpoint then rewrites
//! each of its rooms once. Most floods fit in one round. A single scrub ends the pass.

use ahash::AHashSet;
use anyhow::{Context, ensure};

use super::saved::{ensure_nothing_skipped, open_room};
use super::{Admin, AdminOutput, counted};
use crate::config::limits::{REMOVED_SEQS_MAX, ROUND_BYTES_MAX, ROUND_BYTES_MIN, ROUND_ITEM_BYTES};
use crate::coordinator::Target;
use crate::protocol::{Name, Namespace, Seq};
use crate::server::ERASURE_INCOMPLETE;
use crate::shard::{EraseNote, PurgeIfUnchanged, RemoveMessages};
use crate::storage::Reader;
use crate::storage::catalog::{NoteWalk, Scrub, StoredRoom};

/// Messages to remove from a room, as it was when they were found.
pub(super) struct RoomRemoval {
    pub room: StoredRoom,
    pub seqs: Vec<Seq>,
    /// Whether these are all of the room's messages.
    pub empties_room: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Leftovers {
    /// Notes that were left, because someone wrote or deleted them after they were found.
    pub changed_notes: u64,
    /// Rooms whose rings could not be rewritten.
    pub failed_rooms: u64,
}

pub(super) struct BulkRemoval<'a> {
    admin: &'a Admin,
    reader: &'a Reader,
    rooms: Vec<RoomRemoval>,
    notes: Vec<EraseNote>,
    /// The rooms in which the pass has looked, whether or not it found anything.
    searched_rooms: AHashSet<Name>,
    /// About how much the checkpoint of this round will write.
    round_bytes: u64,
    round_bytes_max: u64,
    outcome: Leftovers,
}

fn round_bytes_max(admin: &Admin) -> u64 {
    let free_bytes = admin.hub.directory.free_bytes().unwrap_or(0);
    (free_bytes / 2).clamp(ROUND_BYTES_MIN, ROUND_BYTES_MAX)
}

impl<'a> BulkRemoval<'a> {
    pub fn new(admin: &'a Admin, reader: &'a Reader) -> Self {
        Self {
            admin,
            reader,
            rooms: Vec::new(),
            notes: Vec::new(),
            searched_rooms: AHashSet::new(),
            round_bytes: 0,
            round_bytes_max: round_bytes_max(admin),
            outcome: Leftovers::default(),
        }
    }

    pub fn note_searched(&mut self, room: Name) {
        self.searched_rooms.insert(room);
    }

    pub fn add_room(&mut self, removal: RoomRemoval) -> anyhow::Result<()> {
        self.make_space_for(removal.room.ring.bytes)?;
        self.rooms.push(removal);
        Ok(())
    }

    pub fn add_note(&mut self, erasure: EraseNote, value_bytes: usize) -> anyhow::Result<()> {
        self.make_space_for(value_bytes as u64)?;
        self.notes.push(erasure);
        Ok(())
    }

    /// Ends the pass, whose search had the outcome `searched`. What has been removed is scrubbed
    /// even if the search failed, as it does when the operator hangs up.
    pub fn finish(mut self, searched: anyhow::Result<()>) -> anyhow::Result<Leftovers> {
        let removed = searched.and_then(|()| self.run_round());
        let removed = removed.and_then(|()| self.share_trims());
        // The ledger knows whether the catalog must be rewritten too.
        let scrubbed = self.admin.hub.scrub(Scrub::Files);
        removed.and(scrubbed)?;
        Ok(self.outcome)
    }

    /// This comes last, since a ring can be trimmed between the search and the removal.
    fn share_trims(&self) -> anyhow::Result<()> {
        let mut rooms = self.reader.catalog().rooms()?;
        rooms.retain(|room| self.searched_rooms.contains(&room.name));
        self.admin.share_trims(&rooms)
    }

    fn make_space_for(&mut self, bytes: u64) -> anyhow::Result<()> {
        let bytes = bytes + ROUND_ITEM_BYTES;
        if self.round_bytes + bytes > self.round_bytes_max {
            self.run_round()?;
        }
        self.round_bytes += bytes;
        Ok(())
    }

    fn run_round(&mut self) -> anyhow::Result<()> {
        if std::mem::take(&mut self.round_bytes) == 0 {
            return Ok(());
        }
        let _alone = self.admin.rewrites.lock().expect("no holder panics");
        // A backup keeps replaced files, so a round that ran beside one would free nothing.
        let _files = self.admin.hub.files.write().expect("no holder panics");
        let rooms = std::mem::take(&mut self.rooms);
        let rooms = self.purge_emptied(rooms)?;
        self.remove_messages(&rooms)?;
        let were_erased = self.admin.call_all(&std::mem::take(&mut self.notes))?;
        let changed = were_erased.iter().filter(|was_erased| !**was_erased);
        self.outcome.changed_notes += changed.count() as u64;
        self.admin.hub.checkpoint().context(ERASURE_INCOMPLETE)?;

        // A checkpoint that cannot read a ring keeps it, and so keeps the messages.
        for RoomRemoval { room, .. } in rooms {
            let Some(row) = self.reader.catalog().room(&room.name)? else {
                continue;
            };
            // A damaged slot is moved to a file with its damage, and so has a new id too.
            let was_damaged_slot = room.ring.slot.is_some()
                && row.ring.slot.is_none()
                && open_room(self.reader, &room.name).is_err();
            let has_same_ring = row.ring.file == room.ring.file;
            self.outcome.failed_rooms += u64::from(has_same_ring || was_damaged_slot);
        }
        self.round_bytes_max = round_bytes_max(self.admin);
        Ok(())
    }

    /// A room that would be left empty is purged, which frees its place under the cap and writes no
    /// file. A pinned room stays. Returns the rooms that were not purged.
    fn purge_emptied(&self, rooms: Vec<RoomRemoval>) -> anyhow::Result<Vec<RoomRemoval>> {
        let pins = &self.admin.hub.service.shared.rules.current().pins;
        let (emptied, mut left): (Vec<_>, Vec<_>) = rooms.into_iter().partition(|removal| {
            removal.empties_room && !pins.contains(&Target::Room(removal.room.name))
        });
        let purge = |RoomRemoval { room, .. }: &RoomRemoval| PurgeIfUnchanged {
            room: room.name,
            generation: room.generation,
            head: room.ring.last_seq,
        };
        let purges: Vec<_> = emptied.iter().map(purge).collect();
        for (removal, was_purged) in emptied.into_iter().zip(self.admin.call_all(&purges)?) {
            if !was_purged {
                left.push(removal);
            }
        }
        Ok(left)
    }

    fn remove_messages(&self, rooms: &[RoomRemoval]) -> anyhow::Result<()> {
        let mut calls = Vec::new();
        for RoomRemoval { room, seqs, .. } in rooms {
            calls.extend(seqs.chunks(REMOVED_SEQS_MAX).map(|seqs| RemoveMessages {
                room: room.name,
                generation: room.generation,
                seqs: seqs.to_vec(),
            }));
        }
        self.admin.call_all(&calls).map(drop)
    }
}

impl Leftovers {
    /// Says what was removed, given what was `found`.
    pub fn describe(&self, found: &str) -> String {
        match self.changed_notes {
            0 => format!("removed {found}"),
            changed => format!(
                "removed {found}, except {} that changed meanwhile; run this again",
                counted(changed, "note")
            ),
        }
    }
}

impl Admin {
    pub(super) fn purge_namespace(
        &self,
        ns: Namespace,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        ensure!(
            !ns.policy().is_ownership(),
            "{ns} guards every owned room; remove one room's note with `admin delete-note {ns} <room>`"
        );
        let reader = self.read_saved(output)?;
        let mut removal = BulkRemoval::new(self, &reader);
        let mut walk = NoteWalk::new(reader.catalog(), Some(ns));
        let mut notes = 0;
        let mut search = || {
            while let Some(page) = walk.next_rows()? {
                for (id, note) in page {
                    let value_bytes = note.map_or(0, |note| note.value.len());
                    removal.add_note(EraseNote { id, rev: None }, value_bytes)?;
                    notes += 1;
                }
            }
            Ok(())
        };
        let searched = search();
        if notes > 0 {
            tracing::info!(act = "purge-ns", notes, "admin");
        }
        removal.finish(searched)?;
        ensure_nothing_skipped(0, walk.damaged)?;
        ensure!(
            notes > 0,
            "there is no namespace {ns}; `admin namespaces` lists them"
        );
        Ok(self.with_warning(format!("purged /kv/{ns}: {}", counted(notes, "note"))))
    }
}
