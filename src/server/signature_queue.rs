//! Where signed writes wait for their turn, so that a read never waits behind all that are ready.
//!
//! A signature costs as much as ten reads. So a core lets one through, and sends itself a message
//! to let through the next. That message comes by way of the kernel, with all else that is ready.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use super::core::Core;
use crate::config::limits::SIGNATURES_IN_A_ROW_MAX;
use crate::shard::Responder;

#[derive(Default)]
pub struct SignatureQueue {
    /// A connection has one request under way, so this is bounded as connections are.
    waiting: RefCell<VecDeque<Responder<()>>>,
    is_message_sent: Cell<bool>,
}

impl SignatureQueue {
    pub fn is_empty(&self) -> bool {
        self.waiting.borrow().is_empty()
    }
}

impl Core {
    pub async fn await_signature_turn(&'static self) {
        let queue = &self.signatures;
        let turn = self.ask(|responder| queue.waiting.borrow_mut().push_back(responder));
        if !queue.is_message_sent.replace(true) {
            self.hub.run_on(self.index, Self::let_signatures_through);
        }
        turn.await;
    }

    fn let_signatures_through(&'static self) {
        let mut waiting = self.signatures.waiting.borrow_mut();
        let count = waiting.len().min(SIGNATURES_IN_A_ROW_MAX);
        for responder in waiting.drain(..count) {
            self.slots.borrow_mut().answer(responder.fill(()));
        }
        if waiting.is_empty() {
            self.signatures.is_message_sent.set(false);
        } else {
            self.hub.run_on(self.index, Self::let_signatures_through);
        }
    }
}
