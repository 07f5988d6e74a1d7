//! Running a call, and putting it where it must wait if it cannot be answered at once.

use std::time::Duration;

use super::call::{Blocked, CallAnswer};
use super::loads::{Fetch, Fill};
use super::view::{Seen, View};
use super::{Call, Outcome, Responder, Shard, Subject, Ticket, reply_channel};
use crate::config::limits::DISK_WAIT_MAX;
use crate::protocol::{Now, Refusal};

/// A call that has not been answered, with the way back to its caller.
pub(super) struct PendingCall<C: Call> {
    pub call: C,
    pub responder: Responder<Outcome<C::Reply>>,
    /// When the call began to wait for the disk, on the steady clock.
    blocked_at: Option<Duration>,
}

/// A pending call of any type, as queues hold it.
pub struct Job(Box<dyn AnyPending>);

trait AnyPending: Send {
    fn run(self: Box<Self>, shard: &mut Shard, now: Now);
    fn refuse(self: Box<Self>, refusal: Refusal) -> Ticket;
    fn blocked_at(&self) -> Option<Duration>;
}

impl<C: Call> AnyPending for PendingCall<C> {
    fn run(self: Box<Self>, shard: &mut Shard, now: Now) {
        shard.resume(*self, now);
    }

    fn refuse(self: Box<Self>, refusal: Refusal) -> Ticket {
        self.responder.fill(Err(refusal))
    }

    fn blocked_at(&self) -> Option<Duration> {
        self.blocked_at
    }
}

impl<C: Call> PendingCall<C> {
    fn new(call: C, responder: Responder<Outcome<C::Reply>>) -> Self {
        Self {
            call,
            responder,
            blocked_at: None,
        }
    }

    fn blocked(mut self, now: Now) -> Job {
        self.blocked_at.get_or_insert(now.steady);
        Job(Box::new(self))
    }
}

impl Job {
    pub fn new<C: Call>(call: C, responder: Responder<Outcome<C::Reply>>) -> Self {
        Self(Box::new(PendingCall::new(call, responder)))
    }

    /// A call whose reply nobody wants.
    pub fn background(call: impl Call) -> Self {
        let (responder, _) = reply_channel(Ticket::NOBODY);
        Self::new(call, responder)
    }

    pub(super) fn run(self, shard: &mut Shard, now: Now) {
        self.0.run(shard, now);
    }

    pub(super) fn refuse(self, refusal: Refusal) -> Ticket {
        self.0.refuse(refusal)
    }

    /// Whether the call has waited for the disk for as long as it may.
    pub(super) fn is_overdue(&self, now: Now) -> bool {
        let blocked_at = self.0.blocked_at();
        blocked_at.is_some_and(|blocked_at| blocked_at + DISK_WAIT_MAX <= now.steady)
    }
}

/// How one run of a call ended.
enum Attempt<T> {
    Replied(Outcome<T>, Seen),
    /// The call did not run, because a load for its subject is under way.
    Queued(Subject),
    NeedsFill(Fill),
    NeedsFetch(Fetch<T>, Seen),
    Stalled,
    /// A long poll found nothing new.
    Quiet,
}

impl Shard {
    /// Runs a call of this core's own, and returns its outcome if that can be sent at once.
    ///
    /// Otherwise it asks for a `responder`, and the outbox will bring that responder's ticket.
    /// With `may_wait` the call is a long poll, and the responder's promise must say so too.
    pub fn call<C: Call>(
        &mut self,
        mut call: C,
        client: u64,
        may_wait: bool,
        now: Now,
        responder: impl FnOnce() -> Responder<Outcome<C::Reply>>,
    ) -> Option<Outcome<C::Reply>> {
        match self.attempt(&mut call, client, may_wait, now) {
            Attempt::Replied(outcome, seen) if self.state.batches.is_committed(seen.batch) => {
                self.cache_hits += 1;
                Some(outcome)
            }
            attempt => {
                self.follow_up(PendingCall::new(call, responder()), attempt, now);
                None
            }
        }
    }

    pub(super) fn resume<C: Call>(&mut self, mut pending: PendingCall<C>, now: Now) {
        let may_wait = pending.responder.may_wait();
        let client = pending.responder.ticket().client;
        let attempt = self.attempt(&mut pending.call, client, may_wait, now);
        self.follow_up(pending, attempt, now);
    }

    fn attempt<C: Call>(
        &mut self,
        call: &mut C,
        client: u64,
        may_wait: bool,
        now: Now,
    ) -> Attempt<C::Reply> {
        debug_assert!(
            call.subject()
                .is_none_or(|subject| self.state.shared.owner(&subject.home()) == self.state.core),
            "a call runs on the owner of its subject"
        );
        if !self.queues.is_empty()
            && let Some(key) = call.subject().map(Subject::load_key)
            && self.queues.is_loading(&key)
        {
            return Attempt::Queued(key);
        }
        let mut seen = Seen::default();
        let entries_before = self.state.batches.open_entry_count();
        let attempt = match call.run(View::new(&mut self.state, &mut seen, client, may_wait, now)) {
            Ok(CallAnswer::Ready(reply)) if may_wait && call.finds_nothing_new(&reply) => {
                Attempt::Quiet
            }
            Ok(CallAnswer::Ready(reply)) => Attempt::Replied(Ok(reply), seen),
            Ok(CallAnswer::FromDisk(fetch)) => Attempt::NeedsFetch(fetch, seen),
            Err(Blocked::Refused(refusal)) => Attempt::Replied(Err(refusal), seen),
            Err(Blocked::NeedsLoad(fill)) => Attempt::NeedsFill(fill),
            Err(Blocked::Stalled) => Attempt::Stalled,
        };
        if self.state.batches.open_entry_count() != entries_before {
            self.check_end_of_write(&attempt);
        }
        attempt
    }

    /// A call that has staged an entry must not run again, deny it, or be answered before it is durable.
    fn check_end_of_write<T>(&self, attempt: &Attempt<T>) {
        let Attempt::Replied(outcome, seen) = attempt else {
            panic!("a call that has written would run again");
        };
        let is_denied = outcome
            .as_ref()
            .is_err_and(|refusal| refusal.kind().status() == 503);
        assert!(!is_denied, "a 503 means that nothing was stored");
        let is_held = seen.tells_of_write && !self.state.batches.is_committed(seen.batch);
        assert!(is_held, "a write's reply waits for its batch");
    }

    fn follow_up<C: Call>(
        &mut self,
        mut pending: PendingCall<C>,
        attempt: Attempt<C::Reply>,
        now: Now,
    ) {
        let ticket = pending.responder.ticket();
        match attempt {
            Attempt::Replied(outcome, seen) => {
                self.cache_hits += u64::from(pending.blocked_at.is_none());
                self.release_or_hold(pending.responder, outcome, seen);
            }
            Attempt::Queued(key) => self.queues.push(&key, pending.blocked(now)),
            Attempt::NeedsFill(fill) => {
                let subject = pending.call.subject();
                let key = subject.expect("a call that loads has a subject").load_key();
                self.start_fill(fill, key, ticket, pending.blocked(now), now);
            }
            Attempt::NeedsFetch(fetch, seen) => {
                pending.blocked_at.get_or_insert(now.steady);
                self.start_fetch(fetch, pending, seen);
            }
            Attempt::Stalled => {
                self.state.batches.record_stall(now);
                self.stalled.push_back(pending.blocked(now));
            }
            Attempt::Quiet => {
                let subject = pending.call.subject().expect("a long poll has a subject");
                if let Subject::Note(id) = &subject {
                    self.state.notes.keep_timer(id, now.wall);
                }
                let job = Job::new(pending.call, pending.responder);
                self.waiters.add(subject, ticket, job);
            }
        }
    }

    /// Every reply that a call makes leaves through here, or straight from `call`.
    pub(super) fn release_or_hold<T: Send + 'static>(
        &mut self,
        responder: Responder<Outcome<T>>,
        outcome: Outcome<T>,
        seen: Seen,
    ) {
        if self.state.batches.is_committed(seen.batch) {
            self.outbox.answered.push(responder.fill(outcome));
        } else {
            let reply = responder.hold(outcome, seen.tells_of_write);
            self.state.batches.hold(seen.batch, reply);
        }
    }
}
