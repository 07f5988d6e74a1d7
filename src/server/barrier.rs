//! A core's read barrier: its reads wait here until this host is known to have its cluster's writes.
//!
//! A core has one question out to the log thread at a time. Reads that arrive meanwhile share the next.

use std::cell::{Cell, RefCell};

use super::core::Core;
use super::hub::send;
use crate::config::limits::BARRIER_WAIT_MAX;
use crate::shard::Responder;

#[derive(Default)]
pub struct Barrier {
    waiting: RefCell<Vec<Responder<bool>>>,
    is_asking: Cell<bool>,
}

impl Core {
    /// Returns whether every shard has been sent all that the log held at some moment of this call.
    pub async fn pass_barrier(&'static self) -> bool {
        let verdict = self.ask(|responder| self.barrier.waiting.borrow_mut().push(responder));
        if !self.barrier.is_asking.replace(true) {
            monoio::spawn(self.ask_for_waiting_reads());
        }
        verdict.await
    }

    async fn ask_for_waiting_reads(&'static self) {
        while !self.barrier.waiting.borrow().is_empty() {
            let round = self.barrier.waiting.take();
            let answer = self.ask(|responder| send(&self.hub.barriers, responder));
            let is_current = monoio::time::timeout(BARRIER_WAIT_MAX, answer)
                .await
                .is_ok();
            let mut slots = self.slots.borrow_mut();
            for responder in round {
                slots.answer(responder.fill(is_current));
            }
        }
        self.barrier.is_asking.set(false);
    }
}
