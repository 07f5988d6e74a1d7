//! The totals that a start would otherwise have to count, and how far the journals have been applied.

use serde::{Deserialize, Serialize};

use super::{Remembered, RowTotals};
use crate::protocol::{Name, Rev, RoomNote, Timestamp, rev_at};
use crate::storage::Protection;
use crate::storage::journal::{Deletion, Entry, LogPosition, Removal, StreamId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// Every earlier run's journals are wholly applied.
    pub run: u64,
    /// The applied position of each of that run's streams.
    pub applied: Vec<u64>,
    /// The highest id given to a ring file.
    pub last_file: u64,
    /// Rows in `remembered`.
    pub remembered: u64,
    pub tally: Tally,
    pub high_water: HighWater,
    /// Where a name with no row starts. A repair or a restore raises it above anything that a
    /// lost room could have reached.
    pub origin: Remembered,
    /// What an erasure has removed from the data, and may still have left in a file.
    pub scrub_owed: Scrub,
    /// How much of a cluster's log is saved. This means nothing on a single node.
    #[serde(default)]
    pub log: LogPosition,
    /// How the data was last served. Data from an import or from an older format has no such record.
    #[serde(default)]
    pub protection: Option<Protection>,
}

/// The highest values that any entry has held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HighWater {
    /// Every later write of any note gets a higher rev.
    pub last_rev: Rev,
    /// An absent key note refuses this nonce and all lower ones, even if the clock steps back.
    pub forgotten_nonce: u64,
}

impl HighWater {
    pub fn observe(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::SetNote { note, .. } => self.last_rev = self.last_rev.max(note.rev),
            Entry::ForgetNonce { nonce, .. } => {
                self.forgotten_nonce = self.forgotten_nonce.max(*nonce)
            }
            Entry::Message(_)
            | Entry::RemoveRoom { .. }
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::ForgetName { .. }
            | Entry::DeleteNote { .. }
            | Entry::SpendNonce { .. }
            | Entry::SetRule { .. } => {}
        }
    }

    /// Allows for up to `lost_writes` writes of notes that were lost before `now`, so that no later
    /// write gets the rev of one, and no signed one passes again.
    ///
    /// A key note's nonce is a time. So is a rev, but fast writes can push it ahead of the clock.
    pub fn pass(&mut self, now: Timestamp, lost_writes: u64) {
        let millis = rev_at(now);
        self.last_rev = self.last_rev.max(millis) + lost_writes;
        self.forgotten_nonce = self.forgotten_nonce.max(millis);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.last_rev = self.last_rev.max(other.last_rev);
        self.forgotten_nonce = self.forgotten_nonce.max(other.forgotten_nonce);
    }
}

/// How far a scrub must go to take erased bytes off the disk. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scrub {
    #[default]
    Nothing,
    /// Old journal segments and replaced ring files must be deleted.
    Files,
    /// The catalog must be rewritten too.
    Catalog,
}

impl Scrub {
    pub fn owed_by(entry: &Entry<'_>) -> Self {
        match entry {
            Entry::RemoveRoom {
                reason: Removal::Purged,
                ..
            }
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. } => Self::Files,
            Entry::DeleteNote {
                reason: Deletion::Erased,
                ..
            } => Self::Catalog,
            Entry::Message(_)
            | Entry::RemoveRoom { .. }
            | Entry::ForgetName { .. }
            | Entry::SetNote { .. }
            | Entry::DeleteNote { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => Self::Nothing,
        }
    }
}

impl Ledger {
    /// Format 1's ledger had another shape, and another name.
    pub(super) const NAME: &str = "ledger-2";

    /// Marks every journal up to those of `run` as wholly applied.
    pub fn pass_run(&mut self, run: u64) {
        self.run = run + 1;
        self.applied.clear();
    }

    pub fn row_totals(&self) -> RowTotals {
        RowTotals {
            notes: self.tally.notes,
            note_bytes: self.tally.note_bytes,
            remembered: self.remembered,
        }
    }

    pub fn set_row_totals(&mut self, totals: RowTotals) {
        self.tally.notes = totals.notes;
        self.tally.note_bytes = totals.note_bytes;
        self.remembered = totals.remembered;
    }

    /// Where replay of this stream starts, or `None` if nothing in it is needed.
    pub fn applied_position(&self, stream: StreamId) -> Option<u64> {
        let this_run = self
            .applied
            .get(stream.core)
            .filter(|_| stream.run == self.run);
        (stream.run >= self.run).then(|| this_run.copied().unwrap_or(0))
    }
}

/// Sums over journal entries. One core's share can be negative: it may delete notes that it never counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub notes: i64,
    pub note_bytes: i64,
    pub counters: Counters,
}

/// As `/stats` shows them. The server's own lines and notes are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub messages: u64,
    pub rooms_created: u64,
    pub reaped_idle: u64,
    pub reaped_stillborn: u64,
    pub notes_written: u64,
    pub topics_written: u64,
}

impl Tally {
    pub fn count(&mut self, entry: &Entry<'_>) {
        let counters = &mut self.counters;
        match entry {
            Entry::Message(message) if message.room != Name::EVENTS => {
                counters.messages += 1;
                counters.rooms_created += u64::from(message.creates_room);
            }
            Entry::RemoveRoom { reason, .. } => {
                counters.reaped_idle += u64::from(*reason == Removal::Idle);
                counters.reaped_stillborn += u64::from(*reason == Removal::Stillborn);
            }
            Entry::SetNote {
                id,
                note,
                replaced_bytes,
            } => {
                let kind = id.policy().room_note();
                counters.notes_written += u64::from(kind != Some(RoomNote::Nonce));
                counters.topics_written += u64::from(kind == Some(RoomNote::Topic));
                self.notes += i64::from(replaced_bytes.is_none());
                self.note_bytes += note.value.len() as i64 - replaced_bytes.unwrap_or(0) as i64;
            }
            Entry::DeleteNote { bytes, .. } => {
                self.notes -= 1;
                self.note_bytes -= *bytes as i64;
            }
            Entry::Message(_)
            | Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::ForgetName { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => {}
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.notes += other.notes;
        self.note_bytes += other.note_bytes;
        let ours = &mut self.counters;
        let theirs = other.counters;
        ours.messages += theirs.messages;
        ours.rooms_created += theirs.rooms_created;
        ours.reaped_idle += theirs.reaped_idle;
        ours.reaped_stillborn += theirs.reaped_stillborn;
        ours.notes_written += theirs.notes_written;
        ours.topics_written += theirs.topics_written;
    }
}
