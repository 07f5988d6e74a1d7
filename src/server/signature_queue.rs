//! Where signed writes wait for their turn, so that a read never waits behind all that are ready.
//!
//! A signature costs as much as several reads. Of those that are ready together, a core checks the
//! first at once. The rest wait here, and the core sends itself a message to let through the next.
//! That message comes by way of the kernel, with all else that has become ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::core::Core;
use crate::config::limits::SIGNATURES_IN_A_ROW_MAX;
use crate::shard::Responder;

#[derive(Default)]
pub struct SignatureQueue {
    /// A connection has one request under way, so this is bounded as connections are. A message is
    /// on its way for as long as anybody waits.
    waiting: RefCell<VecDeque<Responder<()>>>,
    /// How many have passed without waiting since the core's last flush.
    passed: Cell<usize>,
}

impl SignatureQueue {
    pub fn is_empty(&self) -> bool {
        self.waiting.borrow().is_empty()
    }

    /// Notes that every connection that was ready has had its turn.
    pub fn end_round(&self) {
        self.passed.set(0);
    }
}

impl Core {
    pub async fn await_signature_turn(&'static self) {
        let queue = &self.signatures;
        if queue.is_empty() {
            if queue.passed.get() < SIGNATURES_IN_A_ROW_MAX {
                queue.passed.update(|passed| passed + 1);
                self.flush_soon();
                return;
            }
            self.hub.run_on(self.index, Self::let_signatures_through);
        }
        let turn = self.ask(|responder| queue.waiting.borrow_mut().push_back(responder));
        turn.await;
    }

    fn let_signatures_through(&'static self) {
        let mut waiting = self.signatures.waiting.borrow_mut();
        let count = waiting.len().min(SIGNATURES_IN_A_ROW_MAX);
        for responder in waiting.drain(..count) {
            self.slots.borrow_mut().answer(responder.fill(()));
        }
        if !waiting.is_empty() {
            self.hub.run_on(self.index, Self::let_signatures_through);
        }
    }
}
