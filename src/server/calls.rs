//! How a task on a core asks a shard or another thread, and waits for the reply.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use slab::Slab;

use super::core::Core;
use super::hub::Message;
use crate::api::PendingReply;
use crate::protocol::Now;
use crate::shard::{Call, Event, Job, Outcome, Promise, Responder, Subject, Ticket, reply_channel};

/// One task's wait for one reply.
struct Slot {
    serial: u64,
    is_answered: bool,
    waker: Option<Waker>,
}

/// The replies that a core's tasks are waiting for, by their tickets' slots.
#[derive(Default)]
pub struct Slots {
    slots: Slab<Slot>,
    last_serial: u64,
}

impl Slots {
    fn open(&mut self, core: usize, client: u64) -> Ticket {
        self.last_serial += 1;
        let slot = self.slots.insert(Slot {
            serial: self.last_serial,
            is_answered: false,
            waker: None,
        });
        Ticket {
            core: core as u32,
            slot: slot as u32,
            serial: self.last_serial,
            client,
        }
    }

    /// Wakes the ticket's task, unless it has stopped waiting.
    pub fn answer(&mut self, ticket: Ticket) {
        if let Some(slot) = self.slots.get_mut(ticket.slot as usize)
            && slot.serial == ticket.serial
        {
            slot.is_answered = true;
            if let Some(waker) = slot.waker.take() {
                waker.wake();
            }
        }
    }
}

/// Who makes a call, and how.
#[derive(Clone, Copy)]
pub struct CallOptions {
    /// As in a [`Ticket`].
    pub client: u64,
    /// Whether the call is a long poll.
    pub may_wait: bool,
}

impl Core {
    /// Runs `call` on the shard of `owner`. That is a plain function call if this core is the owner
    /// and has the reply in memory.
    pub fn call<C: Call>(
        &'static self,
        owner: usize,
        call: C,
        options: CallOptions,
        now: Now,
    ) -> Reply<C::Reply> {
        let subject = if options.may_wait {
            call.subject()
        } else {
            None
        };
        let mut opened = None;
        let mut open = || {
            let (responder, pending) = self.open(options.client);
            pending.promise.set_may_wait(options.may_wait);
            opened = Some(pending);
            responder
        };
        if owner != self.index {
            let job = Job::new(call, open());
            self.post(owner, Message::Shard(Event::Call(job)));
        } else if let Some(outcome) =
            self.shard
                .borrow_mut()
                .call(call, options.client, options.may_wait, now, open)
        {
            return Reply::Ready(Some(outcome));
        }
        self.flush_soon();
        let mut pending = opened.expect("a call with no outcome has a responder");
        pending.waits_on = subject.map(|subject| (owner, Box::new(subject)));
        Reply::Pending(pending)
    }

    /// Asks a question of another thread, which answers with `Hub::answer`.
    pub fn ask<T>(&'static self, send_question: impl FnOnce(Responder<T>)) -> Pending<T> {
        let (responder, pending) = self.open(0);
        send_question(responder);
        pending
    }

    fn open<T>(&'static self, client: u64) -> (Responder<T>, Pending<T>) {
        let ticket = self.slots.borrow_mut().open(self.index, client);
        let (responder, promise) = reply_channel(ticket);
        let pending = Pending {
            core: self,
            ticket,
            promise,
            waits_on: None,
        };
        (responder, pending)
    }
}

/// A reply that is on its way. Dropping it abandons the reply.
pub struct Pending<T> {
    core: &'static Core,
    ticket: Ticket,
    promise: Promise<T>,
    /// The owning core and the subject of a long poll that may still be waiting.
    waits_on: Option<(usize, Box<Subject>)>,
}

impl<T> Pending<T> {
    fn end_wait(&mut self) {
        let Some((owner, subject)) = self.waits_on.take() else {
            return;
        };
        self.promise.set_may_wait(false);
        let event = Event::EndWait(subject, self.ticket);
        if owner == self.core.index {
            self.core.shard.borrow_mut().handle(event, Now::read());
        } else {
            self.core.post(owner, Message::Shard(event));
        }
        self.core.flush_soon();
    }
}

impl<T> Future for Pending<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let mut slots = self.core.slots.borrow_mut();
        let slot = &mut slots.slots[self.ticket.slot as usize];
        if !slot.is_answered {
            slot.waker.get_or_insert_with(|| context.waker().clone());
            return Poll::Pending;
        }
        self.waits_on = None;
        Poll::Ready(self.promise.take())
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.core
            .slots
            .borrow_mut()
            .slots
            .remove(self.ticket.slot as usize);
        self.end_wait();
    }
}

/// The reply to a call.
pub enum Reply<T> {
    Ready(Option<Outcome<T>>),
    Pending(Pending<Outcome<T>>),
}

// A reply is never pinned in place: it is only ever moved out whole.
impl<T> Unpin for Reply<T> {}

impl<T> Future for Reply<T> {
    type Output = Outcome<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<T>> {
        match self.get_mut() {
            Self::Ready(outcome) => Poll::Ready(outcome.take().expect("it is not polled again")),
            Self::Pending(pending) => Pin::new(pending).poll(context),
        }
    }
}

impl<T> PendingReply<T> for Reply<T> {
    fn end_wait(&mut self) {
        if let Self::Pending(pending) = self {
            pending.end_wait();
        }
    }
}
