//! Recording who sent a write, and reading that back.

use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Sender, SenderLog, Subject};

/// Runs a write, and records its sender for each message or note that it stores.
pub struct Traced<C> {
    pub write: C,
    pub sender: Sender,
}

impl<C: Call> Call for Traced<C> {
    type Reply = C::Reply;

    fn subject(&self) -> Option<Subject> {
        self.write.subject()
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<C::Reply>> {
        self.write.run(view.with_sender(&self.sender))
    }

    fn finds_nothing_new(&mut self, reply: &C::Reply) -> bool {
        self.write.finds_nothing_new(reply)
    }
}

pub struct CopySenders;

impl Call for CopySenders {
    type Reply = SenderLog;

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, view: View<'_>) -> Planned<CallAnswer<SenderLog>> {
        Ok(view.senders().clone().into())
    }
}
