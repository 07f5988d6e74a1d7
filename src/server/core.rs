//! One core: it drives its shard, carries calls to the others, and does the housekeeping between requests.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::Duration;

use ahash::AHashMap;

use super::alarms::Alarms;
use super::barrier::Barrier;
use super::calls::Slots;
use super::connections::Connections;
use super::core_queue::BATCH_MESSAGES_MAX;
use super::hub::{Hub, Message, send};
use super::signature_queue::SignatureQueue;
use crate::api::monitoring::metrics::LocalRequests;
use crate::config::limits::SIGNED_BATCH_INTERVAL;
use crate::coordinator::{Client, ClientId};
use crate::http::http_date;
use crate::protocol::Now;
use crate::shard::{Shard, Ticket};
use crate::workers::JournalJob;

/// How often an idle core does its housekeeping.
const TICK: Duration = Duration::from_millis(100);
/// The shortest sleep that monoio has. A task that only yields is put back at the front, and starves the rest.
pub const PAUSE: Duration = Duration::from_millis(1);

pub struct Core {
    pub hub: &'static Hub,
    pub index: usize,
    pub shard: RefCell<Shard>,
    pub connections: Connections,
    /// The coordinator's clients that this core has met.
    pub clients: RefCell<AHashMap<ClientId, Arc<Client>>>,
    pub requests: RefCell<LocalRequests>,
    pub date: RefCell<String>,
    pub slots: RefCell<Slots>,
    pub alarms: Alarms,
    pub barrier: Barrier,
    pub signatures: SignatureQueue,
    /// When the last batch was closed, on the steady clock.
    batch_closed_at: Cell<Duration>,
    /// For each core, what the next flush posts to it.
    outgoing: RefCell<Vec<Vec<Message>>>,
    /// Present while the flushing task sleeps.
    flusher: Cell<Option<Waker>>,
}

pub async fn run(
    hub: &'static Hub,
    index: usize,
    shard: Shard,
    doorbell: UnixStream,
    nonblocking: bool,
) {
    // A core lives as long as the process, and its tasks need no reference counts.
    let core: &'static Core = Box::leak(Box::new(Core {
        hub,
        index,
        shard: shard.into(),
        connections: Connections::default(),
        clients: RefCell::default(),
        requests: RefCell::default(),
        date: RefCell::default(),
        slots: RefCell::default(),
        alarms: Alarms::default(),
        barrier: Barrier::default(),
        signatures: SignatureQueue::default(),
        batch_closed_at: Cell::default(),
        outgoing: RefCell::new(hub.core_queues.iter().map(|_| Vec::new()).collect()),
        flusher: Cell::new(None),
    }));
    // Woken tasks go to the back of the queue, so this runs once after all the connections that were ready together.
    monoio::spawn(poll_fn(|context| {
        core.flush();
        core.flusher.set(Some(context.waker().clone()));
        Poll::<()>::Pending
    }));
    monoio::spawn(core.alarms.ring());
    monoio::spawn(core.keep_house());
    if index == 0 {
        monoio::spawn(super::coordinator_thread::take_samples(core));
    }
    doorbell
        .set_nonblocking(nonblocking)
        .expect("a socket's mode can be set");
    monoio::spawn(
        core.receive(
            monoio::net::UnixStream::from_std(doorbell).expect("a socket can be registered"),
        ),
    )
    .await;
}

impl Core {
    /// Queues a message for another core. The next flush sends it.
    pub fn post(&self, core: usize, message: Message) {
        self.outgoing.borrow_mut()[core].push(message);
    }

    /// As `Hub::notify`, with no detour through the kernel for a task of this core.
    pub fn notify(&self, ticket: Ticket) {
        self.shard.borrow_mut().outbox.answered.push(ticket);
        self.flush_soon();
    }

    pub fn flush_soon(&self) {
        if let Some(flusher) = self.flusher.take() {
            flusher.wake();
        }
    }

    /// Sends everything that has gathered: one post to each core, the loads, and one batch.
    fn flush(&self) {
        let mut shard = self.shard.borrow_mut();
        self.route_answers(&mut shard.outbox.answered);
        let mut outgoing = self.outgoing.borrow_mut();
        for (core_queue, messages) in self.hub.core_queues.iter().zip(&mut *outgoing) {
            if !messages.is_empty() {
                core_queue.post(messages.drain(..));
                messages.shrink_to(BATCH_MESSAGES_MAX);
            }
        }
        if !shard.outbox.loads.is_empty() {
            self.hub
                .readers
                .submit(self.index, shard.outbox.loads.drain(..));
        }
        self.signatures.end_round();
        let now = Now::steady();
        // Each turn of the signature queue brings another flush, so a batch that waits is not forgotten.
        let may_grow =
            !self.signatures.is_empty() && now < self.batch_closed_at.get() + SIGNED_BATCH_INTERVAL;
        if !may_grow && let Some(mut batch) = shard.take_batch(now) {
            batch.was_kept_open = !self.signatures.is_empty();
            self.batch_closed_at.set(now);
            send(&self.hub.journals[self.index], JournalJob::Commit(batch));
        }
    }

    fn route_answers(&self, answered: &mut Vec<Ticket>) {
        // A crowd that is woken goes through the core queue even on its own core. The first replies then
        // leave at once, and only one batch of them is rendered at a time.
        let is_crowd = answered.len() > BATCH_MESSAGES_MAX;
        let mut slots = self.slots.borrow_mut();
        let mut outgoing = self.outgoing.borrow_mut();
        for ticket in answered.drain(..) {
            let core = ticket.core as usize;
            if core == self.index && !is_crowd {
                slots.answer(ticket);
            } else if let Some(messages) = outgoing.get_mut(core) {
                messages.push(Message::Answered(ticket));
            } else {
                self.hub.notify(ticket);
            }
        }
        answered.shrink_to(BATCH_MESSAGES_MAX);
    }

    async fn receive(&'static self, mut doorbell: monoio::net::UnixStream) {
        let core_queue = &self.hub.core_queues[self.index];
        let mut buffer = Vec::with_capacity(64);
        let mut messages = Vec::new();
        loop {
            buffer = core_queue.await_doorbell(&mut doorbell, buffer).await;
            core_queue.drain_into(&mut messages);
            let now = Now::read();
            for message in messages.drain(..) {
                match message {
                    Message::Shard(event) => self.shard.borrow_mut().handle(event, now),
                    Message::Answered(ticket) => self.slots.borrow_mut().answer(ticket),
                    Message::Run(work) => work(self),
                }
            }
            self.flush();
            let turn = Now::steady() - now.steady;
            self.requests
                .borrow_mut()
                .observe_turn(&self.hub.service.metrics, turn);
        }
    }

    async fn keep_house(&'static self) {
        let mut next_tick = Duration::ZERO;
        loop {
            let now = Now::read();
            if now.steady >= next_tick {
                next_tick = now.steady + TICK / 2;
                self.date.replace(http_date(now.wall));
                self.connections.interrupt_overdue(now.steady);
                self.end_waits_if_cut_off();
                let are_stuck = self.shard.borrow().writes_are_stuck(now);
                let state = &self.hub.service.cores[self.index];
                state.writes_are_stuck.store(are_stuck, Relaxed);
            }
            let has_more = self.shard.borrow_mut().maintain(now);
            self.flush();
            monoio::time::sleep(if has_more { PAUSE } else { TICK }).await;
        }
    }
}
