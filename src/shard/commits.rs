//! The batch being filled, the journal space that is left, and everything that waits for a batch to be durable.

use std::collections::VecDeque;

use super::{Blocked, Outcome, Step, Ticket};
use crate::config::limits::{JOURNAL_SPARE_BYTES, NOTE_CHARS_MAX};
use crate::coordinator::Caps;
use crate::protocol::{Name, Refusal, RoomNote};
use crate::storage::journal::{Batch, BatchNumber, Entry, Grant, REPLAYED_BATCH};

/// The most that one request journals: the largest note, and the small entries that go with it.
const WRITE_BYTES_MAX: u64 = 4 * NOTE_CHARS_MAX as u64 + 1024;
const REMOVAL_BYTES_MAX: u64 = 1024;

/// What happens when a batch has committed.
#[derive(Default)]
struct PendingCommit {
    replies: Vec<(Ticket, Outcome)>,
    written_rooms: Vec<Name>,
    freed: Vec<Freed>,
}

/// A slot under a cap.
pub(super) enum Freed {
    Room,
    Note(Option<RoomNote>),
}

pub(super) struct Commits {
    open: Batch,
    /// One for each batch after `committed`, the open one last.
    pending_commits: VecDeque<PendingCommit>,
    pub committed: BatchNumber,
    spent_bytes: u64,
    granted_bytes: u64,
    full: bool,
    /// The latest batch that the running request has looked at.
    pub held_until: BatchNumber,
    /// Requests that have had their outcome from memory.
    pub answered: u64,
}

impl Commits {
    pub fn new() -> Self {
        Self {
            open: Batch {
                number: REPLAYED_BATCH + 1,
                ..Batch::default()
            },
            pending_commits: [PendingCommit::default()].into(),
            committed: REPLAYED_BATCH,
            spent_bytes: 0,
            granted_bytes: 0,
            full: false,
            held_until: 0,
            answered: 0,
        }
    }

    pub fn begin_request(&mut self) {
        self.held_until = 0;
    }

    /// Holds the running request's reply until `batch` is durable.
    pub fn hold_until(&mut self, batch: BatchNumber) {
        self.held_until = self.held_until.max(batch);
    }

    pub fn hold_until_all_commit(&mut self) {
        self.hold_until(self.open.number - u64::from(!self.has_open_batch()));
    }

    pub fn release_or_hold(&mut self, ticket: Ticket, outcome: Outcome) -> Option<Outcome> {
        self.answered += 1;
        let Some(ahead) = self.held_until.checked_sub(self.committed + 1) else {
            return Some(outcome);
        };
        self.pending_commits[ahead as usize]
            .replies
            .push((ticket, outcome));
        None
    }

    /// Whether a client's write may be journalled now. It must be asked before anything is reserved or numbered.
    pub fn check_space(&self) -> Step<()> {
        match self.full {
            true => Err(Refusal::cannot_store().into()),
            false if self.space_bytes() < WRITE_BYTES_MAX + JOURNAL_SPARE_BYTES / 2 => {
                Err(Blocked::Stalled)
            }
            false => Ok(()),
        }
    }

    /// Removals may use the space that writes must leave, since they are what frees a full disk.
    pub fn check_space_for_removal(&self) -> Step<()> {
        if self.space_bytes() >= REMOVAL_BYTES_MAX {
            Ok(())
        } else {
            self.check_space()
        }
    }

    pub fn append(&mut self, entry: &Entry<'_>) -> BatchNumber {
        entry.encode(&mut self.open.entries);
        self.open.entry_count += 1;
        self.hold_until(self.open.number);
        self.open.number
    }

    pub fn wake_on_commit(&mut self, room: Name) {
        self.open_pending_commit().written_rooms.push(room);
    }

    pub fn free_on_commit(&mut self, freed: Freed) {
        self.open_pending_commit().freed.push(freed);
    }

    pub fn has_open_batch(&self) -> bool {
        !self.open.entries.is_empty()
    }

    pub fn take_batch(&mut self) -> Option<Batch> {
        if !self.has_open_batch() {
            return None;
        }
        self.spent_bytes += self.open.cost();
        self.pending_commits.push_back(PendingCommit::default());
        let next = Batch {
            number: self.open.number + 1,
            entries: Vec::with_capacity(self.open.entries.len()),
            ..Batch::default()
        };
        Some(std::mem::replace(&mut self.open, next))
    }

    pub fn accept_grant(&mut self, grant: Grant) {
        self.granted_bytes = grant.bytes;
        self.full = grant.full;
    }

    /// Releases what waited for batches up to `batch`, and returns the rooms that they wrote to.
    pub fn commit(
        &mut self,
        batch: BatchNumber,
        caps: &Caps,
        replies: &mut Vec<(Ticket, Outcome)>,
    ) -> Vec<Name> {
        let mut written_rooms = Vec::new();
        for pending_commit in self
            .pending_commits
            .drain(..batch.saturating_sub(self.committed) as usize)
        {
            replies.extend(pending_commit.replies);
            written_rooms.extend(pending_commit.written_rooms);
            for freed in pending_commit.freed {
                match freed {
                    Freed::Room => caps.rooms.release(1),
                    Freed::Note(kind) => caps.release_note(kind),
                }
            }
        }
        self.committed = self.committed.max(batch);
        written_rooms
    }

    fn space_bytes(&self) -> u64 {
        self.granted_bytes
            .saturating_sub(self.spent_bytes + self.open.cost())
    }

    fn open_pending_commit(&mut self) -> &mut PendingCommit {
        self.pending_commits
            .back_mut()
            .expect("the open batch has one")
    }
}
