//! Long polls. A waiter costs an entry here and nothing else, until a write to its room commits.

use std::sync::Arc;

use ahash::AHashMap;

use crate::protocol::{Name, Now};
use crate::shard::loads::LoadKey;
use crate::shard::{Blocked, Page, PageKind, Read, Reply, Request, Shard, Step, Ticket};

#[derive(Default)]
pub(in crate::shard) struct Waiters(AHashMap<Name, AHashMap<Ticket, Read>>);

impl Waiters {
    pub fn count(&self) -> usize {
        self.0.values().map(|waiters| waiters.len()).sum()
    }
}

impl Shard {
    pub(in crate::shard) fn wait(
        &mut self,
        ticket: Ticket,
        read: &Read,
        now: Now,
    ) -> Step<Arc<Page>> {
        let position = self.position(&read.room, read.cursor, false, now)?;
        if !Self::has_nothing_for(&position, read) {
            return self.page(position, PageKind::Read, read);
        }
        self.waiters.0.entry(read.room).or_default().insert(
            ticket,
            Read {
                cursor: position.cursor,
                ..*read
            },
        );
        Err(Blocked::Waiting)
    }

    /// Harmless if the wait has been answered already.
    pub fn cancel_wait(&mut self, room: &Name, ticket: Ticket) {
        if let Some(waiters) = self.waiters.0.get_mut(room) {
            waiters.remove(&ticket);
            if waiters.is_empty() {
                self.waiters.0.remove(room);
            }
        }
        if let Some(queue) = self.queued.get_mut(&LoadKey::Room(*room)) {
            queue.retain(|(queued, _)| *queued != ticket);
        }
    }

    /// Waiters that ask the same thing share one rendered page.
    pub(in crate::shard) fn wake_waiters(&mut self, room: &Name, now: Now) {
        if self.waiters.0.is_empty() {
            return;
        }
        let mut rendered = AHashMap::<Read, Arc<Page>>::new();
        let waiters = self.waiters.0.remove(room).unwrap_or_default();
        self.outbox.replies.reserve(waiters.len());
        for (ticket, read) in waiters {
            let outcome = match rendered.get(&read) {
                Some(page) => Some(Ok(Reply::Page(page.clone()))),
                None => self
                    .handle(ticket, Request::Wait(read), now)
                    .inspect(|outcome| {
                        if let Ok(Reply::Page(page)) = outcome {
                            rendered.insert(read, page.clone());
                        }
                    }),
            };
            self.outbox
                .replies
                .extend(outcome.map(|outcome| (ticket, outcome)));
        }
    }
}
