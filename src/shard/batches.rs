//! A batch's life, and the journal space that is left.
//!
//! Writes add their entries to the *open* batch. Once a turn, the core closes it and sends it to the
//! journal thread, and it is then *in flight*. The journal answers with a *grant*, which names the
//! last batch that is *committed*, that is, durable. The replies that were held for those batches
//! are then released, and their effects happen. Later a checkpoint makes the batch *saved*.
//!
//! A grant also says how many bytes the journal has reserved on the disk. A write is given its
//! number only if it fits in them, so a full disk refuses writes and never loses one.

use std::collections::VecDeque;
use std::time::Duration;

use super::call::{Blocked, Planned};
use super::reply::HeldReply;
use super::state::{CommitEffect, Totals};
use crate::config::limits::{
    DISK_WAIT_MAX, JOURNAL_RULES_BYTES, JOURNAL_SPARE_BYTES, LOG_RECORD_BYTES_MAX, NOTE_BYTES_MIN,
    REMOVAL_BYTES_MAX, RULE_ENTRY_BYTES_MAX, SLOW_DISK, WRITE_BYTES_MAX,
};
use crate::protocol::{Namespace, NoteId, Now, Refusal};
use crate::storage::journal::{Batch, BatchNumber, Entry, Grant, REPLAYED_BATCH};

/// A write leaves half of the spare space to removals.
const WRITABLE_BYTES_MIN: u64 = WRITE_BYTES_MAX + JOURNAL_SPARE_BYTES / 2;

/// What waits for one batch to be committed.
#[derive(Default)]
pub(super) struct PendingCommit {
    pub held: Vec<HeldReply>,
    pub effects: Vec<CommitEffect>,
    /// The shard's totals before the batch's first entry.
    totals_before: Option<Totals>,
    /// When the batch went to the journal, on the steady clock.
    sent_at: Option<Duration>,
}

/// Where a shard's entries come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// A single node's shard takes writes.
    Single,
    /// A standby's shard takes only its shares of the cluster's log.
    Standby,
    /// A primary's shard takes writes, and each of its batches must fit in a record of that log.
    Primary,
}

pub(super) struct Batches {
    pub role: Role,
    open: Batch,
    /// One for each batch after `committed`. The open batch's is the last.
    pending: VecDeque<PendingCommit>,
    committed: BatchNumber,
    /// The cost of all closed batches.
    spent_bytes: u64,
    granted_bytes: u64,
    /// As in the last grant.
    assured_bytes: u64,
    disk_is_full: bool,
    /// When a write first found no space, if none has been granted since.
    starved_at: Option<Duration>,
}

impl Batches {
    pub fn new(role: Role) -> Self {
        Self {
            role,
            open: Batch {
                number: REPLAYED_BATCH + 1,
                ..Batch::default()
            },
            pending: VecDeque::from([PendingCommit::default()]),
            committed: REPLAYED_BATCH,
            spent_bytes: 0,
            granted_bytes: 0,
            assured_bytes: 0,
            disk_is_full: false,
            starved_at: None,
        }
    }

    pub fn committed(&self) -> BatchNumber {
        self.committed
    }

    pub fn is_committed(&self, batch: BatchNumber) -> bool {
        batch <= self.committed
    }

    /// The totals as of the last commit, unless nothing has been written since.
    pub fn committed_totals(&self) -> Option<Totals> {
        self.pending[0].totals_before
    }

    /// Checks that a client's write may be journalled now.
    pub fn check_space(&self, now: Now) -> Planned<()> {
        if self.role == Role::Standby {
            return Err(Refusal::not_primary().into());
        }
        if self.disk_is_full {
            return Err(Refusal::cannot_store().into());
        }
        if self.holds_writers_back(now) {
            return Err(Blocked::Stalled);
        }
        Ok(())
    }

    /// A large note needs its own size on top of what any write needs.
    pub fn check_space_for_value(&self, value_bytes: usize, now: Now) -> Planned<()> {
        self.check_space(now)?;
        let needed_bytes = value_bytes as u64 + WRITABLE_BYTES_MIN;
        if value_bytes <= NOTE_BYTES_MIN || self.space_bytes() >= needed_bytes {
            return Ok(());
        }
        // On a disk that is nearly full, no later grant need have that much.
        if self.assured_bytes < needed_bytes {
            return Err(Refusal::cannot_store().into());
        }
        Err(Blocked::Stalled)
    }

    /// A removal may use the space that writes must leave, since removals free a full disk.
    pub fn check_space_for_removal(&self, now: Now) -> Planned<()> {
        self.check_spare(REMOVAL_BYTES_MAX + JOURNAL_RULES_BYTES, now)
    }

    /// Clients and the reaper make removals too, so the very last of the space is for rules alone.
    pub fn check_space_for_rule(&self, now: Now) -> Planned<()> {
        self.check_spare(RULE_ENTRY_BYTES_MAX, now)
    }

    fn check_spare(&self, bytes: u64, now: Now) -> Planned<()> {
        if self.role == Role::Standby {
            return Err(Refusal::not_primary().into());
        }
        if self.space_bytes() >= bytes && !self.is_slow(now) && !self.fills_a_record() {
            return Ok(());
        }
        self.check_space(now)
    }

    /// While a commit is slow, new writes are not numbered, so that they can still be refused.
    pub fn holds_writers_back(&self, now: Now) -> bool {
        !self.disk_is_full && (self.is_out_of_space() || self.is_slow(now) || self.fills_a_record())
    }

    /// Whether a standby's share of a record fits. It may use the space that writes must leave.
    pub fn has_space_for(&self, entry_bytes: usize) -> bool {
        self.space_bytes() >= entry_bytes as u64
    }

    pub fn record_stall(&mut self, now: Now) {
        if self.is_out_of_space() {
            self.starved_at.get_or_insert(now.steady);
        }
    }

    /// How long writes have waited for the journal, for a commit or for space.
    pub fn longest_wait(&self, now: Now) -> Duration {
        let waited =
            |since: Option<Duration>| now.steady.saturating_sub(since.unwrap_or(now.steady));
        waited(self.pending[0].sent_at).max(waited(self.starved_at))
    }

    /// Adds an entry to the open batch, and returns the batch's number.
    pub fn append(&mut self, entry: &Entry<'_>, totals: impl FnOnce() -> Totals) -> BatchNumber {
        self.open_commit().totals_before.get_or_insert_with(totals);
        entry.encode(&mut self.open.entries);
        self.open.entry_count += 1;
        assert!(
            self.spent_bytes + self.open.cost() <= self.granted_bytes,
            "an entry was added with no space for it"
        );
        self.open.number
    }

    pub fn add_effect(&mut self, effect: CommitEffect) {
        self.open_commit().effects.push(effect);
    }

    /// The notes of a namespace that the open batch, or one in flight, changes.
    pub fn notes_in_flight(&self, ns: &Namespace) -> Vec<NoteId> {
        let mut ids = Vec::new();
        for effect in self.pending.iter().flat_map(|commit| &commit.effects) {
            if let CommitEffect::NoteChanged(id) = effect
                && id.ns == *ns
            {
                ids.push(*id);
            }
        }
        ids
    }

    pub fn hold(&mut self, batch: BatchNumber, reply: HeldReply) {
        let ahead = batch - self.committed - 1;
        self.pending[ahead as usize].held.push(reply);
    }

    pub fn open_entry_count(&self) -> usize {
        self.open.entry_count
    }

    pub fn has_open_entries(&self) -> bool {
        !self.open.entries.is_empty()
    }

    pub fn close(&mut self, steady_now: Duration) -> Option<Batch> {
        if !self.has_open_entries() {
            return None;
        }
        self.spent_bytes += self.open.cost();
        self.open_commit().sent_at = Some(steady_now);
        // The next batch is probably about as large, and growing its lists costs copies.
        self.pending.push_back(PendingCommit {
            held: Vec::with_capacity(self.open.entry_count),
            effects: Vec::with_capacity(self.open.entry_count),
            ..PendingCommit::default()
        });
        let next = Batch {
            number: self.open.number + 1,
            entries: Vec::with_capacity(self.open.entries.len()),
            ..Batch::default()
        };
        Some(std::mem::replace(&mut self.open, next))
    }

    pub fn accept_space(&mut self, grant: Grant) {
        self.granted_bytes = grant.bytes;
        self.assured_bytes = grant.assured_bytes;
        self.disk_is_full = grant.full;
        if !self.is_out_of_space() {
            self.starved_at = None;
        }
    }

    /// Counts the next batch as committed, unless it is later than `through`.
    pub fn pop_committed(&mut self, through: BatchNumber) -> Option<PendingCommit> {
        assert!(through < self.open.number, "the open batch was committed");
        if self.is_committed(through) {
            return None;
        }
        self.committed += 1;
        self.pending.pop_front()
    }

    /// Takes out the replies that have been held too long and may still become refusals.
    pub fn take_overdue(&mut self, now: Now) -> Vec<HeldReply> {
        let mut overdue = Vec::new();
        if self.longest_wait(now) >= DISK_WAIT_MAX {
            for commit in &mut self.pending {
                overdue.extend(commit.held.extract_if(.., |reply| !reply.tells_of_write));
            }
        }
        overdue
    }

    fn is_slow(&self, now: Now) -> bool {
        let sent_at = self.pending[0].sent_at;
        sent_at.is_some_and(|sent_at| sent_at + SLOW_DISK <= now.steady)
    }

    fn fills_a_record(&self) -> bool {
        self.role == Role::Primary
            && self.open.entries.len() + WRITE_BYTES_MAX as usize > LOG_RECORD_BYTES_MAX
    }

    fn is_out_of_space(&self) -> bool {
        self.space_bytes() < WRITABLE_BYTES_MIN
    }

    fn space_bytes(&self) -> u64 {
        let used_bytes = self.spent_bytes + self.open.cost();
        self.granted_bytes.saturating_sub(used_bytes)
    }

    fn open_commit(&mut self) -> &mut PendingCommit {
        self.pending.back_mut().expect("the open batch has one")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removals_leave_the_last_of_a_full_disk_to_rules() {
        let mut batches = Batches::new(Role::Single);
        batches.accept_space(Grant {
            assured_bytes: 0,
            committed: REPLAYED_BATCH,
            bytes: JOURNAL_RULES_BYTES,
            full: true,
        });
        assert!(batches.check_space_for_removal(Now::read()).is_err());
        assert!(batches.check_space_for_rule(Now::read()).is_ok());
    }
}
