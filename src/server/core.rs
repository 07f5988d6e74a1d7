//! One core: it drives its shard, carries calls to the others, and does the housekeeping between requests.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use ahash::AHashMap;
use monoio::io::AsyncReadRent;
use slab::Slab;

use super::connections::Connections;
use super::disk_threads::{JournalJob, LoadJob};
use super::hub::{Hub, Message, Response, send};
use super::mailbox::BATCH_MESSAGES_MAX;
use crate::api::metrics::LocalRequests;
use crate::coordinator::{Client, ClientId};
use crate::http::http_date;
use crate::protocol::{Name, Now};
use crate::shard::{self, Outcome, Shard, Ticket};

const TICK: Duration = Duration::from_millis(100);
/// The shortest sleep that monoio has. A task that only yields is put back at the front, and starves the rest.
pub const PAUSE: Duration = Duration::from_millis(1);
/// Small enough that a burst of misses spreads over the readers, and large enough to share their wake-ups.
const LOADS_A_JOB: usize = 16;

struct Slot {
    serial: u64,
    response: Option<Response>,
    waker: Option<Waker>,
}

pub struct Core {
    pub hub: &'static Hub,
    pub index: usize,
    pub shard: RefCell<Shard>,
    pub connections: Connections,
    /// The coordinator's clients that this core has met.
    pub clients: RefCell<AHashMap<ClientId, Arc<Client>>>,
    pub requests: RefCell<LocalRequests>,
    pub date: RefCell<String>,
    slots: RefCell<Slab<Slot>>,
    serial: Cell<u64>,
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
        serial: Cell::new(0),
        outgoing: RefCell::new(hub.mailboxes.iter().map(|_| Vec::new()).collect()),
        flusher: Cell::new(None),
    }));
    // Woken tasks go to the back of the queue, so this runs once after all the connections that were ready together.
    monoio::spawn(poll_fn(|context| {
        core.flush();
        core.flusher.set(Some(context.waker().clone()));
        Poll::<()>::Pending
    }));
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
    /// A plain call when this core owns the name and has the answer.
    pub fn call(&'static self, owner: usize, request: shard::Request, now: Now) -> Call {
        let ticket = self.next_ticket();
        let waits_on = if let shard::Request::Wait(read) = &request {
            Some(Box::new((owner, read.room)))
        } else {
            None
        };
        if owner != self.index {
            self.outgoing.borrow_mut()[owner].push(Message::Request(ticket, request));
        } else if let Some(outcome) = self.shard.borrow_mut().handle(ticket, request, now) {
            return Call::Ready(Some(outcome));
        }
        self.flush_soon();
        Call::Pending(self.expect_reply(ticket, waits_on))
    }

    /// `question` must see to it that `Hub::reply` is called with the ticket and a `T`.
    pub fn ask<T: 'static, Q: FnOnce(Ticket)>(
        &'static self,
        question: Q,
    ) -> impl Future<Output = T> + use<T, Q> {
        let ticket = self.next_ticket();
        let pending = self.expect_reply(ticket, None);
        question(ticket);
        async {
            let Response::Other(value) = pending.await else {
                unreachable!("no shard was asked")
            };
            *value
                .downcast()
                .expect("the answer has the type that was asked for")
        }
    }

    fn next_ticket(&self) -> Ticket {
        self.serial.set(self.serial.get() + 1);
        Ticket {
            core: self.index as u32,
            slot: self.slots.borrow().vacant_key() as u32,
            serial: self.serial.get(),
        }
    }

    fn expect_reply(
        &'static self,
        ticket: Ticket,
        waits_on: Option<Box<(usize, Name)>>,
    ) -> Pending {
        self.slots.borrow_mut().insert(Slot {
            serial: ticket.serial,
            response: None,
            waker: None,
        });
        Pending {
            core: self,
            ticket,
            waits_on,
        }
    }

    /// A reply whose caller has gone is dropped.
    fn complete(&self, ticket: Ticket, response: Response) {
        let mut slots = self.slots.borrow_mut();
        if let Some(slot) = slots
            .get_mut(ticket.slot as usize)
            .filter(|slot| slot.serial == ticket.serial)
        {
            slot.response = Some(response);
            slot.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    fn flush_soon(&self) {
        self.flusher.take().into_iter().for_each(Waker::wake);
    }

    /// Sends everything that has gathered: one batch to the journal, and one post to each core.
    fn flush(&self) {
        let mut shard = self.shard.borrow_mut();
        let mut outgoing = self.outgoing.borrow_mut();
        // A crowd that is woken goes through the mailbox even on its own core, so that the first replies leave at
        // once and only a batch of them is rendered at a time.
        let crowded = shard.outbox.replies.len() > BATCH_MESSAGES_MAX;
        if crowded {
            let share = shard.outbox.replies.len() / outgoing.len();
            for messages in outgoing.iter_mut() {
                messages.reserve(share);
            }
        }
        for (ticket, outcome) in shard.outbox.replies.drain(..) {
            if ticket.core as usize == self.index && !crowded {
                self.complete(ticket, Response::Shard(outcome));
            } else if let Some(messages) = outgoing.get_mut(ticket.core as usize) {
                messages.push(Message::Reply(ticket, Response::Shard(outcome)));
            }
        }
        for (mailbox, messages) in self
            .hub
            .mailboxes
            .iter()
            .zip(&mut *outgoing)
            .filter(|(_, sent)| !sent.is_empty())
        {
            mailbox.post(messages.drain(..));
            messages.shrink_to(BATCH_MESSAGES_MAX);
        }
        shard.outbox.replies.shrink_to(BATCH_MESSAGES_MAX);
        let mut loads = shard.outbox.loads.drain(..).peekable();
        while loads.peek().is_some() {
            send(
                &self.hub.readers,
                LoadJob {
                    core: self.index,
                    loads: loads.by_ref().take(LOADS_A_JOB).collect(),
                },
            );
        }
        drop(loads);
        if let Some(batch) = shard.take_batch() {
            send(&self.hub.journals[self.index], JournalJob::Commit(batch));
        }
    }

    async fn receive(&'static self, mut doorbell: monoio::net::UnixStream) {
        let mut rings = Vec::with_capacity(64);
        let mut messages = Vec::new();
        loop {
            let read;
            (read, rings) = doorbell.read(rings).await;
            read.expect("the doorbell stays open");
            self.hub.mailboxes[self.index].drain_into(&mut messages);
            let now = Now::read();
            for message in messages.drain(..) {
                self.deliver(message, now);
            }
            self.flush();
        }
    }

    fn deliver(&'static self, message: Message, now: Now) {
        match message {
            Message::Request(ticket, request) => {
                self.shard.borrow_mut().submit(ticket, request, now)
            }
            Message::Reply(ticket, response) => self.complete(ticket, response),
            Message::CancelWait(ticket, room) => self.shard.borrow_mut().cancel_wait(&room, ticket),
            Message::Grant(grant) => self.shard.borrow_mut().on_grant(grant, now),
            Message::Loaded(id, load, result) => {
                self.shard.borrow_mut().on_loaded(id, &load, *result, now)
            }
            Message::Run(work) => work(self),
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
            }
            let more = self.shard.borrow_mut().maintain(now);
            self.flush();
            monoio::time::sleep(if more { PAUSE } else { TICK }).await;
        }
    }
}

/// A reply that is on its way.
pub struct Pending {
    core: &'static Core,
    ticket: Ticket,
    /// The owner and room of a wait that has not been answered.
    waits_on: Option<Box<(usize, Name)>>,
}

impl Future for Pending {
    type Output = Response;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Response> {
        let slot = &mut self.core.slots.borrow_mut()[self.ticket.slot as usize];
        let Some(response) = slot.response.take() else {
            slot.waker.get_or_insert_with(|| context.waker().clone());
            return Poll::Pending;
        };
        self.waits_on = None;
        Poll::Ready(response)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let core = self.core;
        core.slots.borrow_mut().remove(self.ticket.slot as usize);
        match self.waits_on.as_deref() {
            Some((owner, room)) if *owner == core.index => {
                core.shard.borrow_mut().cancel_wait(room, self.ticket)
            }
            Some((owner, room)) => {
                core.outgoing.borrow_mut()[*owner].push(Message::CancelWait(self.ticket, *room));
                core.flush_soon();
            }
            None => {}
        }
    }
}

pub enum Call {
    Ready(Option<Outcome>),
    Pending(Pending),
}

impl Future for Call {
    type Output = Outcome;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        match self.get_mut() {
            Self::Ready(outcome) => {
                Poll::Ready(outcome.take().expect("not polled after it is ready"))
            }
            Self::Pending(pending) => {
                Pin::new(pending)
                    .poll(context)
                    .map(|response| match response {
                        Response::Shard(outcome) => outcome,
                        Response::Other(_) => unreachable!("a shard was asked"),
                    })
            }
        }
    }
}
