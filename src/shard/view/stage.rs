//! The second half of a write: staging its entries, that is, adding them to the open batch and
//! applying them to memory. Nothing here can fail, and nothing is durable yet.

use std::collections::vec_deque::Iter;
use std::sync::Arc;

use super::Seen;
use crate::protocol::{Line, Name, Now, Record, Rev, Selection, Timestamp, rev_at};
use crate::shard::Sender;
use crate::shard::page::{Page, PageShape};
use crate::shard::state::State;
use crate::storage::journal::{Entry, MessageEntry};

/// Proof that the journal has space for one call's entries.
pub struct Space(());

impl Space {
    pub(super) fn granted() -> Self {
        Self(())
    }
}

pub struct Staging<'a> {
    state: &'a mut State,
    seen: &'a mut Seen,
    sender: Option<&'a Sender>,
    pub now: Now,
}

impl<'a> Staging<'a> {
    pub(super) fn new(
        state: &'a mut State,
        seen: &'a mut Seen,
        sender: Option<&'a Sender>,
        now: Now,
    ) -> Self {
        Self {
            state,
            seen,
            sender,
            now,
        }
    }

    /// Adds the entry to the open batch and applies it. The reply will wait for that batch.
    pub fn write(&mut self, entry: &Entry<'_>) {
        self.write_rendered(entry, None);
    }

    /// A rev above every one that this shard has given out, whatever the clock has done.
    pub fn next_rev(&self) -> Rev {
        rev_at(self.now.wall).max(self.state.high_water.last_rev + 1)
    }

    /// The name that what the call writes is stored with. An open server keeps its tokens' names to
    /// itself, since anyone may read it.
    pub fn by(&self) -> Option<&'a Name> {
        let token = self.sender.and_then(Sender::token);
        token.filter(|_| self.state.shared.settings.require_token)
    }

    /// Renders a record, for the `json` of a message and for `write_message`.
    pub fn render(&mut self, record: &Record<'_>, at: Timestamp) -> Line {
        Line::render(record, at, &mut self.state.scratch)
    }

    pub fn write_message(
        &mut self,
        message: MessageEntry<'_>,
        line: Line,
        fingerprint: Option<u64>,
    ) {
        self.write_rendered(&Entry::Message(message), Some(line));
        if let Some(fingerprint) = fingerprint {
            self.state.duplicates.accept(fingerprint, self.now.steady);
        }
    }

    /// What is cached of `selection`, in a room that this call has written to.
    pub fn lines(&mut self, room: &Name, selection: &Selection) -> Iter<'_, Line> {
        let live = self.state.rooms.live_mut(room).expect("it was written to");
        let tail = &live.cached(room, &mut self.state.cache).tail;
        tail.select(selection).lines
    }

    /// Keeps the reply to a write for the next one.
    pub(in crate::shard) fn keep_page(&mut self, shape: PageShape, page: &Arc<Page>) {
        let room = &page.position.room;
        let live = self.state.rooms.live_mut(room).expect("it was written to");
        let cache = &mut self.state.cache;
        live.cached(room, cache).keep_page(shape, page, cache);
    }

    fn write_rendered(&mut self, entry: &Entry<'_>, line: Option<Line>) {
        let state = &mut *self.state;
        let journalled = state.journal(entry, line);
        let batch = journalled.expect("a planned entry continues the state");
        if let Some(sender) = self.sender {
            state.senders.record(&state.shared, entry, sender);
        }
        self.seen.record(batch);
        self.seen.tells_of_write = true;
    }
}
