//! The totals that a start would otherwise have to count, and how far the journals have been applied.

use serde::{Deserialize, Serialize};

use crate::protocol::{Name, RoomNote};
use crate::storage::journal::{Entry, Removal, StreamId};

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
}

impl Ledger {
    pub(super) const NAME: &str = "ledger";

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
            Entry::RemoveRoom {
                reason: Removal::Idle,
                ..
            } => counters.reaped_idle += 1,
            Entry::RemoveRoom {
                reason: Removal::Stillborn,
                ..
            } => counters.reaped_stillborn += 1,
            Entry::SetNote {
                id,
                value,
                replaced_bytes,
                ..
            } => {
                let kind = id.policy().room_note();
                counters.notes_written += u64::from(kind != Some(RoomNote::Nonce));
                counters.topics_written += u64::from(kind == Some(RoomNote::Topic));
                self.notes += i64::from(replaced_bytes.is_none());
                self.note_bytes += value.len() as i64 - replaced_bytes.unwrap_or(0) as i64;
            }
            Entry::DeleteNote { bytes, .. } => {
                self.notes -= 1;
                self.note_bytes -= *bytes as i64;
            }
            Entry::Message(_) | Entry::RemoveRoom { .. } | Entry::Redact { .. } => {}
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
