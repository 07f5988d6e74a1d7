//! What one core owns: its share of the rooms and notes, their waiters, and its journal's batches.
//!
//! A shard is a state machine with no I/O and no clock. Its driver hands it calls and [`Event`]s,
//! and then empties its [`Outbox`] and takes its batch.
//!
//! A [`Call`] runs from start to end without a pause. It first plans, reading state through a
//! `View`. Planning may end in a refusal, or find that something must be loaded first, and then
//! nothing has changed and the call can run again from the start. A write then stages its plan,
//! which cannot fail: it adds entries to the open batch and applies them to memory at once, so that
//! later writes are checked against them. Nothing is ever rolled back.
//!
//! The `View` records the latest batch whose changes a call has seen, and the reply is held until
//! the journal has made that batch durable.

mod batches;
mod cache;
mod call;
mod calls;
mod change_logs;
mod dispatch;
mod eviction_order;
mod follow;
mod index;
mod loads;
mod maintenance;
mod notes;
mod page;
mod replay;
mod reply;
mod rooms;
mod senders;
mod shared;
mod state;
mod view;
mod waiters;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use call::{Call, Outcome, Subject};
pub use calls::*;
pub use dispatch::Job;
pub use loads::{Lane, Load, Loaded};
pub use notes::KeyChange;
pub use page::{Cursor, Format, Page, PageKind, Position};
pub use reply::{Promise, Responder, Ticket, reply_channel};
pub use rooms::{Census, Outline, ScopeCursor, Window};
pub use senders::{Sender, SenderLog, Senders, Stored};
pub use shared::Shared;
pub use state::Totals;

use self::follow::RecordShare;
use self::loads::LoadQueues;
use self::maintenance::Checkpoint;
use self::state::State;
use self::waiters::Waiters;
use crate::config::limits::READY_WAIT_MAX;
use crate::protocol::Now;
use crate::storage::RingUpdate;
use crate::storage::catalog::Ledger;
use crate::storage::journal::{Batch, BatchNumber, Grant};

/// What other threads tell a shard.
pub enum Event {
    Call(Job),
    /// The long poll with this ticket must wait no longer.
    EndWait(Box<Subject>, Ticket),
    /// The journal says which batches are durable, and how much more it has space for.
    Grant(Grant),
    Loaded(Loaded),
    /// A checkpoint has saved this shard's batches up to `through`, and left its rooms so.
    Saved {
        rooms: Vec<RingUpdate>,
        through: BatchNumber,
    },
    /// A standby's share of the next record of its cluster's log, as encoded entries. The shard makes
    /// one batch of it, and gets no other share before the grant that commits that batch.
    Follow(Vec<u8>),
    /// This host has applied the whole log and become the primary, so the shard now takes writes.
    Promote,
}

/// What a shard has for other threads.
#[derive(Default)]
pub struct Outbox {
    /// The callers whose promises now hold a reply that may be sent.
    pub answered: Vec<Ticket>,
    /// Work for the reader threads. Each load comes back as an [`Event::Loaded`].
    pub loads: Vec<Load>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub cache_bytes: usize,
    /// Calls that were answered with no load.
    pub cache_hits: u64,
    /// Loads that were sent.
    pub cache_misses: u64,
    pub waiters: usize,
}

pub struct Shard {
    state: State,
    /// Calls that wait for a load.
    queues: LoadQueues,
    /// Calls that wait for the journal, oldest first.
    stalled: VecDeque<Job>,
    /// Long polls that wait for a change.
    waiters: Waiters,
    /// Checkpoints that have been announced and are not yet wholly taken in, oldest first.
    checkpoints: VecDeque<Checkpoint>,
    /// Failed loads that one of those checkpoints may explain.
    unexplained: Vec<Loaded>,
    /// On a standby, the share that waits for a load or for space.
    share: Option<RecordShare>,
    cache_hits: u64,
    cache_misses: u64,
    pub outbox: Outbox,
}

impl Shard {
    /// Makes an empty shard, which a start then fills with `restore` and `replay`.
    pub fn new(shared: Arc<Shared>, core: usize, ledger: &Ledger) -> Self {
        Self {
            state: State::new(shared, core, ledger),
            queues: LoadQueues::default(),
            stalled: VecDeque::new(),
            waiters: Waiters::default(),
            checkpoints: VecDeque::new(),
            unexplained: Vec::new(),
            share: None,
            cache_hits: 0,
            cache_misses: 0,
            outbox: Outbox::default(),
        }
    }

    pub fn handle(&mut self, event: Event, now: Now) {
        match event {
            Event::Call(job) => job.run(self, now),
            Event::EndWait(subject, ticket) => self.end_wait(&subject, ticket, now),
            Event::Grant(grant) => self.accept_grant(grant, now),
            Event::Loaded(loaded) => loaded.finish(self, now),
            Event::Saved { rooms, through } => {
                self.checkpoints.push_back(Checkpoint { rooms, through });
            }
            Event::Follow(entries) => self.follow(entries),
            Event::Promote => self.promote(),
        }
    }

    /// Closes the open batch for the journal, if it has any entry.
    pub fn take_batch(&mut self, steady_now: Duration) -> Option<Batch> {
        self.state.take_batch(steady_now)
    }

    pub fn has_output(&self) -> bool {
        self.state.batches.has_open_entries()
            || !self.outbox.answered.is_empty()
            || !self.outbox.loads.is_empty()
    }

    /// Whether a write has waited so long for the journal that this server is not ready for more.
    pub fn writes_are_stuck(&self, now: Now) -> bool {
        self.state.batches.longest_wait(now) >= READY_WAIT_MAX
    }

    pub fn gauges(&self) -> Gauges {
        Gauges {
            cache_bytes: self.state.cache.used_bytes(&self.state.rooms),
            cache_hits: self.cache_hits,
            cache_misses: self.cache_misses,
            waiters: self.waiters.count(),
        }
    }

    /// A grant is the only news that makes a batch count as committed.
    fn accept_grant(&mut self, grant: Grant, now: Now) {
        self.state.batches.accept_space(grant);
        let mut changed = Vec::new();
        while let Some(commit) = self.state.batches.pop_committed(grant.committed) {
            for reply in commit.held {
                self.outbox.answered.push(reply.release());
            }
            self.state.take_effect(commit.effects, &mut changed);
        }
        for subject in changed {
            self.wake_waiters(&subject, now);
        }
        self.retry_stalled(now);
        self.apply_share();
    }

    /// Runs each stalled call once more, for as long as the journal can take or refuse writes.
    fn retry_stalled(&mut self, now: Now) {
        for _ in 0..self.stalled.len() {
            if self.state.batches.holds_writers_back(now) {
                return;
            }
            let job = self.stalled.pop_front().expect("each was counted");
            job.run(self, now);
        }
    }
}
