//! The only way in which a call reaches a shard's state.
//!
//! A method named `committed_…` shows what is durable, so the reply can leave at once. Reads use
//! these. A method named `latest_…` also shows writes in flight, and records their batch, so that
//! the reply is held until they are durable. Writes are checked against these.
//!
//! On a cluster's primary, a standby may be showing a write that is still in flight here. So that no
//! reader goes back in time between hosts, `committed_room` and `committed_note` there act as their
//! `latest_…` twins.

mod listing;
mod namespace;
mod notes;
mod room;
mod rules;
mod stage;

use std::sync::Arc;

pub use room::{Snapshot, VisibleRoom};
pub use stage::{Space, Staging};

use super::batches::Role;
use super::call::Planned;
use super::state::State;
use super::{Page, Read, Sender, SenderLog, Shared};
use crate::config::Settings;
use crate::protocol::{Now, Refusal};
use crate::storage::catalog::HighWater;
use crate::storage::journal::BatchNumber;

/// What one run of a call has seen, which decides when its reply may leave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// The latest batch whose changes the call has seen or made.
    pub batch: BatchNumber,
    /// Whether the reply says that the caller's write is stored.
    pub tells_of_write: bool,
}

impl Seen {
    fn record(&mut self, batch: BatchNumber) {
        self.batch = self.batch.max(batch);
    }
}

pub struct View<'a> {
    state: &'a mut State,
    seen: &'a mut Seen,
    /// This tells the caller apart from other clients, as in a `Ticket`.
    pub client: u64,
    pub now: Now,
    /// Whether the call is a long poll that still has time.
    pub may_wait: bool,
    sender: Option<&'a Sender>,
}

impl<'a> View<'a> {
    pub(super) fn new(
        state: &'a mut State,
        seen: &'a mut Seen,
        client: u64,
        may_wait: bool,
        now: Now,
    ) -> Self {
        Self {
            state,
            seen,
            client,
            now,
            may_wait,
            sender: None,
        }
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.state.shared
    }

    pub fn settings(&self) -> &Settings {
        &self.state.shared.settings
    }

    fn is_on_primary(&self) -> bool {
        self.state.batches.role == Role::Primary
    }

    /// These values only rise, and a write that goes by them is held for its own batch.
    pub fn high_water(&self) -> HighWater {
        self.state.high_water
    }

    /// Marks the reply as one that tells of an earlier copy of the caller's write.
    pub fn tell_of_earlier_write(&mut self) {
        self.seen.tells_of_write = true;
    }

    /// How many copies of a text its room has lately accepted.
    pub fn copies(&mut self, fingerprint: u64) -> u64 {
        self.state.duplicates.copies(fingerprint, self.now.steady)
    }

    /// Whether all rooms together, on every core, fill their budget.
    pub fn rooms_are_full(&self) -> bool {
        let bytes = self.state.rooms.total_bytes(&self.state.shared.caps);
        bytes >= self.settings().max_total_room_bytes
    }

    /// The page that another waiter of the same crowd got for this read.
    pub fn shared_page(&mut self, read: &Read) -> Option<Arc<Page>> {
        let (page, batch) = self.state.shared_pages.as_ref()?.get(read)?;
        self.seen.record(*batch);
        Some(page.clone())
    }

    pub fn share_page(&mut self, read: &Read, page: &Arc<Page>) {
        if let Some(pages) = &mut self.state.shared_pages {
            pages.insert(*read, (page.clone(), self.seen.batch));
        }
    }

    /// Has `sender` recorded for whatever the call stores.
    pub fn with_sender(mut self, sender: &'a Sender) -> Self {
        self.sender = Some(sender);
        self
    }

    pub fn senders(&self) -> &SenderLog {
        &self.state.senders
    }

    /// Asks for journal space for one write. Ask before reserving anything under a cap.
    pub fn space(&self) -> Planned<Space> {
        self.state.batches.check_space(self.now)?;
        Ok(Space::granted())
    }

    /// As `space`, for a write of a note that may be large.
    pub fn space_for_value(&self, value_bytes: usize) -> Planned<Space> {
        self.state
            .batches
            .check_space_for_value(value_bytes, self.now)?;
        Ok(Space::granted())
    }

    /// Refuses a write on a standby before it has cost anything.
    pub fn check_takes_writes(&self) -> Result<(), Refusal> {
        match self.state.batches.role {
            Role::Standby => Err(Refusal::not_primary()),
            Role::Single | Role::Primary => Ok(()),
        }
    }

    /// Asks for journal space for one of the operator's rules, which is the last that a full disk gives.
    pub fn space_for_rule(&self) -> Planned<Space> {
        self.state.batches.check_space_for_rule(self.now)?;
        Ok(Space::granted())
    }

    /// Asks for journal space for one removal, which a full disk still gives.
    pub fn space_for_removal(&self) -> Planned<Space> {
        self.state.batches.check_space_for_removal(self.now)?;
        Ok(Space::granted())
    }

    /// Ends planning. From here on, the call cannot be refused for want of anything.
    pub fn stage(self, _: Space) -> Staging<'a> {
        let role = self.state.batches.role;
        assert!(role != Role::Standby, "a standby decides no write");
        Staging::new(self.state, self.seen, self.sender, self.now)
    }
}
