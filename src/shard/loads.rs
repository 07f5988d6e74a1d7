//! Work that a shard sends to the reader threads, and the calls that wait for it.
//!
//! A [`Fill`] brings something into the cache, and its call then runs again. Later calls about the
//! same subject queue behind it, so no write changes it meanwhile. On a standby the cluster's log
//! does not queue, so what is in memory always wins over what a fill brings. A [`Fetch`] makes one
//! call's reply, which is not cached and holds up no other call.

use std::collections::VecDeque;
use std::time::Duration;

use ahash::RandomState;
use hashlink::LinkedHashMap;

use super::dispatch::PendingCall;
use super::state::State;
use super::view::Seen;
use super::{Call, Job, Outcome, Shard, Subject, Ticket};
use crate::config::limits::{EVICTION_STEPS_A_LOAD, SLOW_DISK};
use crate::protocol::{Name, Now, Refusal};
use crate::storage::ring::Ring;
use crate::storage::{self, Reader};

/// Reader threads serve point loads first, so that no small request waits behind large ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A row, or the newest records of a room.
    Point,
    /// A listing, a search, a page from deep in a ring, or a part of an export.
    Bulk,
}

type ReadStep<T> = Box<dyn FnOnce(&Reader) -> storage::Result<T> + Send>;
type Install = Box<dyn FnOnce(&mut State) + Send>;

/// The ring that a load opens. A checkpoint may replace it in the meantime.
#[derive(Clone, Copy)]
struct RingFile {
    room: Name,
    file: u64,
}

pub struct Fill {
    // The ring is boxed to keep every `Planned` small.
    ring_file: Option<Box<RingFile>>,
    read: ReadStep<Install>,
}

impl Fill {
    /// `read` runs on a reader thread, and then `install` runs on the core.
    pub(super) fn new<T: Send + 'static>(
        read: impl FnOnce(&Reader) -> storage::Result<T> + Send + 'static,
        install: impl FnOnce(&mut State, T) + Send + 'static,
    ) -> Self {
        let read = move |reader: &Reader| -> storage::Result<Install> {
            let data = read(reader)?;
            Ok(Box::new(move |state| install(state, data)))
        };
        Self {
            ring_file: None,
            read: Box::new(read),
        }
    }

    /// Brings nothing. A call that has much to do lets the core serve others with this.
    pub(super) fn pause() -> Self {
        Self::new(|_| Ok(()), |_, ()| {})
    }

    pub(super) fn of_ring(mut self, room: Name, ring: &Ring) -> Self {
        let file = ring.file;
        self.ring_file = Some(Box::new(RingFile { room, file }));
        self
    }
}

pub struct Fetch<T> {
    ring_file: Option<Box<RingFile>>,
    read: ReadStep<Outcome<T>>,
}

impl<T> Fetch<T> {
    pub(super) fn new(
        read: impl FnOnce(&Reader) -> storage::Result<Outcome<T>> + Send + 'static,
    ) -> Self {
        Self {
            ring_file: None,
            read: Box::new(read),
        }
    }

    pub(super) fn of_ring(mut self, room: Name, ring: &Ring) -> Self {
        let file = ring.file;
        self.ring_file = Some(Box::new(RingFile { room, file }));
        self
    }
}

/// What a reader thread gets.
pub struct Load {
    pub lane: Lane,
    /// The client whose turn this takes, as in its [`Ticket`].
    pub client: u64,
    work: Box<LoadWork>,
}

type LoadWork = dyn FnOnce(storage::Result<&Reader>) -> Loaded + Send;

impl Load {
    pub fn run(self, reader: &Reader) -> Loaded {
        (self.work)(Ok(reader))
    }

    #[cfg(test)]
    pub(crate) fn empty(lane: Lane, client: u64) -> Self {
        Self {
            lane,
            client,
            work: Box::new(|_| Loaded(Box::new(|_, _| {}))),
        }
    }

    /// Ends the load as if reading had met `error`.
    pub fn fail(self, error: storage::Error) -> Loaded {
        (self.work)(Err(error))
    }
}

/// What a reader thread sends back: the rest of the work, to be done on the core.
pub struct Loaded(Box<Finish>);

type Finish = dyn FnOnce(&mut Shard, Now) + Send;

impl Loaded {
    pub(super) fn finish(self, shard: &mut Shard, now: Now) {
        (self.0)(shard, now);
    }
}

/// How a load ended.
pub(super) enum Ending<T> {
    Read(T),
    /// The shard knows more than when it sent the load, so the calls must simply run again.
    Outdated,
    Failed,
}

struct Queue {
    started_at: Duration,
    jobs: VecDeque<Job>,
}

/// One queue for each fill that is under way, oldest first.
#[derive(Default)]
pub(super) struct LoadQueues(LinkedHashMap<Subject, Queue, RandomState>);

impl LoadQueues {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_loading(&self, key: &Subject) -> bool {
        self.0.contains_key(key)
    }

    pub fn push(&mut self, key: &Subject, job: Job) {
        let queue = self.0.get_mut(key).expect("a fill has a queue");
        queue.jobs.push_back(job);
    }

    /// Takes out the calls that have waited too long. Their queues stay until the fills end.
    pub fn take_overdue(&mut self, now: Now) -> Vec<Job> {
        let mut overdue = Vec::new();
        for queue in self.0.values_mut() {
            if now.steady < queue.started_at + SLOW_DISK {
                break;
            }
            while let Some(job) = queue.jobs.pop_front_if(|job| job.is_overdue(now)) {
                overdue.push(job);
            }
        }
        overdue
    }
}

impl Shard {
    pub(super) fn start_fill(
        &mut self,
        fill: Fill,
        key: Subject,
        ticket: Ticket,
        job: Job,
        now: Now,
    ) {
        let queue = Queue {
            started_at: now.steady,
            jobs: VecDeque::from([job]),
        };
        self.queues.0.insert(key, queue);
        let finish = move |shard: &mut Self, ending, now| shard.finish_fill(&key, ending, now);
        self.send_load(Lane::Point, ticket, fill.ring_file, fill.read, finish);
    }

    fn finish_fill(&mut self, key: &Subject, ending: Ending<Install>, now: Now) {
        let mut jobs = self.queues.0.remove(key).expect("a fill has a queue").jobs;
        match ending {
            Ending::Read(install) => install(&mut self.state),
            Ending::Outdated => {}
            // The later calls may not need what could not be read.
            Ending::Failed => {
                if let Some(job) = jobs.pop_front() {
                    let ticket = job.refuse(Refusal::cannot_read());
                    self.outbox.answered.push(ticket);
                }
            }
        }
        let is_wanted_once = jobs.len() == 1;
        for job in jobs {
            job.run(self, now);
        }
        if is_wanted_once {
            self.discount_first_use(key);
        }
        self.evict(EVICTION_STEPS_A_LOAD);
    }

    pub(super) fn start_fetch<C: Call>(
        &mut self,
        fetch: Fetch<C::Reply>,
        mut pending: PendingCall<C>,
        seen: Seen,
    ) {
        let ticket = pending.responder.ticket();
        let finish = move |shard: &mut Self, ending, now| match ending {
            // The subject may have changed during the fetch, so a poll looks again before it waits.
            Ending::Read(Ok(reply))
                if pending.responder.may_wait() && pending.call.finds_nothing_new(&reply) =>
            {
                shard.resume(pending, now);
            }
            Ending::Read(outcome) => shard.release_or_hold(pending.responder, outcome, seen),
            Ending::Outdated => shard.resume(pending, now),
            Ending::Failed => {
                shard.release_or_hold(pending.responder, Err(Refusal::cannot_read()), seen);
            }
        };
        self.send_load(Lane::Bulk, ticket, fetch.ring_file, fetch.read, finish);
    }

    /// Sends a point load that no call waits for.
    pub(super) fn send_own_load<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&Reader) -> storage::Result<T> + Send + 'static,
        finish: impl FnOnce(&mut Self, Ending<T>) + Send + 'static,
    ) {
        let finish = move |shard: &mut Self, ending, _| finish(shard, ending);
        self.send_load(Lane::Point, Ticket::NOBODY, None, Box::new(read), finish);
    }

    fn send_load<T: Send + 'static>(
        &mut self,
        lane: Lane,
        ticket: Ticket,
        ring_file: Option<Box<RingFile>>,
        read: ReadStep<T>,
        finish: impl FnOnce(&mut Self, Ending<T>, Now) + Send + 'static,
    ) {
        let work = move |reader: storage::Result<&Reader>| {
            let result = reader.and_then(read);
            Loaded(Box::new(move |shard, now| match result {
                Ok(data) => finish(shard, Ending::Read(data), now),
                Err(error) => shard.end_failed_load(ring_file, error, finish, now),
            }))
        };
        self.cache_misses += 1;
        self.outbox.loads.push(Load {
            lane,
            client: ticket.client,
            work: Box::new(work),
        });
    }

    /// A failure is harmless only if a checkpoint or a removal has replaced the file. It is never
    /// taken to mean that there is no data.
    fn end_failed_load<T: 'static>(
        &mut self,
        ring_file: Option<Box<RingFile>>,
        error: storage::Error,
        finish: impl FnOnce(&mut Self, Ending<T>, Now) + Send + 'static,
        now: Now,
    ) {
        let Some(&RingFile { room, file }) = ring_file.as_deref() else {
            tracing::error!(%error, "cannot read stored data");
            return finish(self, Ending::Failed, now);
        };
        if !self.checkpoints.is_empty() {
            let again = move |shard: &mut Self, now| {
                shard.end_failed_load(ring_file, error, finish, now);
            };
            return self.unexplained.push(Loaded(Box::new(again)));
        }
        let room = self.state.rooms.live_mut(&room);
        let Some(room) = room.filter(|room| room.ring.file == file) else {
            return finish(self, Ending::Outdated, now);
        };
        tracing::error!(%error, "cannot read stored data");
        if matches!(error, storage::Error::Damage(_)) {
            // The calls then find this mark, and each decides what it can do without the messages.
            room.damaged = true;
            return finish(self, Ending::Outdated, now);
        }
        finish(self, Ending::Failed, now);
    }
}
