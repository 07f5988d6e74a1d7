//! What one core owns: its share of the rooms and notes, their waiters, and the batch being journalled.
//!
//! A shard is a state machine with no I/O and no clock. A request runs from start to end in one call. If it needs
//! something from disk, it changes nothing, waits behind a load, and runs again from the start.
//!
//! A write changes memory at once, so that later checks see it; its reply, and any other that rests on it, is held
//! until its batch is durable. Nothing is ever rolled back.

mod cache;
mod commits;
mod loads;
mod maintenance;
mod notes;
mod request;
mod rooms;
mod shared;
mod start;

use std::collections::VecDeque;
use std::sync::Arc;

use ahash::AHashMap;
use slab::Slab;

pub use loads::LoadId;
pub use request::*;
pub use shared::Shared;
pub use start::{Started, start};

use self::cache::Cache;
use self::commits::Commits;
use self::loads::{Finish, LoadKey, Loading};
use self::notes::Notes;
use self::rooms::{Duplicates, Rooms, Waiters};
use crate::protocol::{Now, Refusal};
use crate::storage::Load;
use crate::storage::catalog::Tally;
use crate::storage::journal::{Batch, BatchNumber, Entry, Grant};

/// What a shard has for the world. Whoever drives it empties this after each call.
#[derive(Debug, Default)]
pub struct Outbox {
    pub replies: Vec<(Ticket, Outcome)>,
    pub loads: Vec<(LoadId, Box<Load>)>,
}

/// Why a request has no reply yet, or none but a refusal.
enum Blocked {
    Refused(Refusal),
    /// Runs again once this is in the cache. Later requests for the same name queue behind it.
    Load(Box<Load>),
    /// Its reply is made from this load, which is not cached and holds up nothing else.
    LoadOnce(Box<Load>, Finish),
    /// Runs again when the journal has space.
    Stalled,
    /// A long poll, which runs again when its room has taken a message.
    Waiting,
}

impl From<Refusal> for Blocked {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Box<Load>> for Blocked {
    fn from(load: Box<Load>) -> Self {
        Self::Load(load)
    }
}

type Step<T> = Result<T, Blocked>;

pub struct Shard {
    shared: Arc<Shared>,
    rooms: Rooms,
    notes: Notes,
    waiters: Waiters,
    duplicates: Duplicates,
    commits: Commits,
    cache: Cache,
    /// What this shard has added to the totals that were saved at start.
    tally: Tally,
    queued: AHashMap<LoadKey, VecDeque<(Ticket, Request)>>,
    loading: Slab<Loading>,
    stalled: VecDeque<(Ticket, Request)>,
    checkpoints: VecDeque<maintenance::Checkpoint>,
    scratch: Vec<u8>,
    pub outbox: Outbox,
}

impl Shard {
    fn new(shared: Arc<Shared>) -> Self {
        Self {
            rooms: Rooms::default(),
            notes: Notes::default(),
            waiters: Waiters::default(),
            duplicates: Duplicates::new(&shared.settings),
            commits: Commits::new(),
            cache: Cache::new(&shared.settings),
            tally: Tally::default(),
            queued: AHashMap::new(),
            loading: Slab::new(),
            stalled: VecDeque::new(),
            checkpoints: VecDeque::new(),
            scratch: Vec::new(),
            outbox: Outbox::default(),
            shared,
        }
    }

    /// Returns the outcome if there is one already. Otherwise it comes through the outbox, under `ticket`.
    pub fn handle(&mut self, ticket: Ticket, request: Request, now: Now) -> Option<Outcome> {
        if !self.queued.is_empty()
            && let Some(queue) = LoadKey::of(&request).and_then(|key| self.queued.get_mut(&key))
        {
            queue.push_back((ticket, request));
            return None;
        }
        self.commits.begin_request();
        match self.run(ticket, &request, now) {
            Ok(reply) => return self.commits.release_or_hold(ticket, Ok(reply)),
            Err(Blocked::Refused(refusal)) => {
                return self.commits.release_or_hold(ticket, Err(refusal));
            }
            Err(Blocked::Load(load)) => self.load_into_cache(load, ticket, request),
            Err(Blocked::LoadOnce(load, finish)) => self.load_once(load, finish, ticket, request),
            Err(Blocked::Stalled) => self.stalled.push_back((ticket, request)),
            Err(Blocked::Waiting) => {}
        }
        None
    }

    /// Like `handle`, with every outcome going through the outbox.
    pub fn submit(&mut self, ticket: Ticket, request: Request, now: Now) {
        if let Some(outcome) = self.handle(ticket, request, now) {
            self.outbox.replies.push((ticket, outcome));
        }
    }

    /// The entries written since the last call, for the journal.
    pub fn take_batch(&mut self) -> Option<Batch> {
        let mut batch = self.commits.take_batch()?;
        batch.pinned_bytes = std::mem::take(&mut self.cache.newly_pinned_bytes);
        self.rooms.publish_bytes(&self.shared.caps);
        Some(batch)
    }

    pub fn has_output(&self) -> bool {
        self.commits.has_open_batch()
            || !self.outbox.replies.is_empty()
            || !self.outbox.loads.is_empty()
    }

    pub fn on_grant(&mut self, grant: Grant, now: Now) {
        self.commits.accept_grant(grant);
        self.on_committed(grant.committed, now);
        while !matches!(self.commits.check_space(), Err(Blocked::Stalled))
            && let Some((ticket, request)) = self.stalled.pop_front()
        {
            self.submit(ticket, request, now);
        }
    }

    fn on_committed(&mut self, batch: BatchNumber, now: Now) {
        for room in self
            .commits
            .commit(batch, &self.shared.caps, &mut self.outbox.replies)
        {
            self.wake_waiters(&room, now);
        }
    }

    fn run(&mut self, ticket: Ticket, request: &Request, now: Now) -> Step<Reply> {
        match request {
            Request::Read(read) => self.read(read, now).map(Reply::Page),
            Request::Wait(read) => self.wait(ticket, read, now).map(Reply::Page),
            Request::Post(post) => self.post(post, now).map(Reply::Page),
            Request::Export(room) => self.export(room, now),
            Request::Summarize(room) => self.summarize(room, now),
            Request::Outline(room) => Ok(self.outline(room, None, Arc::default())),
            Request::ListRooms(order, count) => Ok(self.list_rooms(order, *count)),
            Request::ReadNote(id) => Ok(Reply::Note(self.note(id)?.value)),
            Request::SetNote(set) => self.set_note(set, now).map(|()| Reply::Written(now.wall)),
            Request::UnsavedKeys(range) => Ok(self.unsaved_keys(range)),
            Request::Fetch(load) => Err(Blocked::LoadOnce(load.clone(), Finish::Fetch)),
            Request::ExpireNote(id) => self.expire_note(id, now).map(Reply::Found),
            Request::DeleteNote(id) => self.delete_note(id, now).map(Reply::Found),
            Request::Purge(room) => self.purge(room, now).map(Reply::Found),
            Request::Redact(room, seq) => self.redact(room, *seq).map(Reply::Found),
        }
    }

    /// The one way in which a live request changes what is stored.
    fn journal(&mut self, entry: &Entry<'_>) {
        let batch = self.commits.append(entry);
        self.apply(entry, batch);
    }

    /// Shared by live writes and by replay. A message is added by `Rooms::append`, which takes it rendered.
    fn apply(&mut self, entry: &Entry<'_>, batch: BatchNumber) {
        self.tally.count(entry);
        match entry {
            Entry::Message(_) => {}
            Entry::RemoveRoom { room, .. } => self.rooms.remove(room, batch, &mut self.cache),
            Entry::Redact { room, .. } => self.rooms.mark_changed(room, batch, &mut self.cache),
            Entry::SetNote { id, at, value, .. } => {
                self.notes.set(id, value, *at, batch, &mut self.cache)
            }
            Entry::DeleteNote { id, retired, .. } => {
                self.notes.delete(id, *retired, batch, &mut self.cache)
            }
        }
    }

    pub fn gauges(&self) -> Gauges {
        let cache_bytes = self.cache.bytes;
        let cache_hits = self.commits.answered;
        let cache_misses = self.cache.misses;
        Gauges {
            cache_bytes,
            cache_hits,
            cache_misses,
            waiters: self.waiters.count(),
        }
    }
}
