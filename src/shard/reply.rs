//! The one way in which a thread answers another.
//!
//! The caller keeps a [`Promise`] and sends a [`Responder`] with its question. The two share a cell
//! of the reply's own type. Filling the cell gives a [`Ticket`], which is sent back to say that the
//! reply may be taken. A shard holds a reply by keeping that ticket until the data is durable.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::Outcome;
use crate::protocol::Refusal;

/// Names the caller that waits for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket {
    pub core: u32,
    pub slot: u32,
    /// Tells this use of the slot from earlier ones.
    pub serial: u64,
    /// Tells clients apart, so that their loads can take turns. The server's own work has 0.
    pub client: u64,
}

impl Ticket {
    /// The caller of maintenance, whose replies are thrown away.
    pub const NOBODY: Self = Self {
        core: u32::MAX,
        slot: 0,
        serial: 0,
        client: 0,
    };
}

struct Cell<T> {
    reply: Mutex<Option<T>>,
    /// Whether the caller is a long poll that still has time.
    may_wait: AtomicBool,
}

impl<T> Cell<T> {
    fn replace(&self, reply: Option<T>) -> Option<T> {
        let mut held = self.reply.lock().expect("no holder panics");
        std::mem::replace(&mut *held, reply)
    }
}

pub fn reply_channel<T>(ticket: Ticket) -> (Responder<T>, Promise<T>) {
    let cell = Arc::new(Cell {
        reply: Mutex::new(None),
        may_wait: AtomicBool::new(false),
    });
    let promise = Promise { cell: cell.clone() };
    (Responder { ticket, cell }, promise)
}

pub struct Promise<T> {
    cell: Arc<Cell<T>>,
}

impl<T> Promise<T> {
    /// Takes the reply. Its ticket must have come back.
    pub fn take(&self) -> T {
        let reply = self.cell.replace(None);
        reply.expect("a ticket comes back only once its cell is filled")
    }

    /// Allows or forbids waiting. A call that is waiting already also needs an `Event::EndWait`.
    pub fn set_may_wait(&self, may_wait: bool) {
        // The core queue that carries the call or the event orders this store before the shard's load.
        self.cell.may_wait.store(may_wait, Relaxed);
    }
}

pub struct Responder<T> {
    ticket: Ticket,
    cell: Arc<Cell<T>>,
}

impl<T> Responder<T> {
    #[must_use = "the caller waits until the ticket comes back"]
    pub fn fill(self, reply: T) -> Ticket {
        self.cell.replace(Some(reply));
        self.ticket
    }

    pub(super) fn ticket(&self) -> Ticket {
        self.ticket
    }

    pub(super) fn may_wait(&self) -> bool {
        self.cell.may_wait.load(Relaxed)
    }
}

impl<T: Send + 'static> Responder<Outcome<T>> {
    pub(super) fn hold(self, outcome: Outcome<T>, tells_of_write: bool) -> HeldReply {
        self.cell.replace(Some(outcome));
        HeldReply {
            ticket: self.ticket,
            cell: self.cell,
            tells_of_write,
        }
    }
}

trait Refusable: Send + Sync {
    fn refuse(&self, refusal: Refusal);
}

impl<T: Send> Refusable for Cell<Outcome<T>> {
    fn refuse(&self, refusal: Refusal) {
        self.replace(Some(Err(refusal)));
    }
}

/// A reply that is made, and waits for a batch to be durable.
pub(super) struct HeldReply {
    ticket: Ticket,
    cell: Arc<dyn Refusable>,
    /// Such a reply can never become a 503, which promises that nothing was stored.
    pub tells_of_write: bool,
}

impl HeldReply {
    pub fn release(self) -> Ticket {
        self.ticket
    }

    pub fn refuse(self, refusal: Refusal) -> Ticket {
        assert!(!self.tells_of_write, "a numbered write cannot be refused");
        self.cell.refuse(refusal);
        self.ticket
    }
}
