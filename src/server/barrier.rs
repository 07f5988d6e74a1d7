//! The rule for a host that may be behind: nothing is answered from its own copy, be it a read, a
//! refusal, the end of a wait or an operator's command, unless that copy is known to be current.
//!
//! The primary knows so from its lease. Any other host asks the log, and waits at the read barrier.
//! A core has one question out to the log thread at a time. Reads that arrive meanwhile share the next.

use std::cell::{Cell, RefCell};

use super::core::Core;
use super::hub::{Hub, send};
use crate::config::limits::BARRIER_WAIT_MAX;
use crate::protocol::Now;
use crate::shard::Responder;

#[derive(Default)]
pub struct Barrier {
    waiting: RefCell<Vec<Responder<bool>>>,
    is_asking: Cell<bool>,
    was_in_touch: Cell<bool>,
    /// How often this host has lost touch with its cluster.
    lapses: Cell<u32>,
}

impl Barrier {
    /// A wait ends when this changes, since what it waits for may no longer reach this host.
    pub fn lapses(&self) -> u32 {
        self.lapses.get()
    }
}

impl Hub {
    /// As `Core::confirm_current`, from a plain thread.
    pub fn confirm_current(&self) -> bool {
        self.ask(|responder| {
            self.run_on(0, move |core| {
                monoio::spawn(async move {
                    let is_current = core.confirm_current().await;
                    core.hub.answer(responder, is_current);
                });
            })
        })
    }
}

impl Core {
    /// Returns whether this host has every write that was answered before the call.
    pub async fn confirm_current(&'static self) -> bool {
        let standing = &self.hub.service.shared.standing;
        let now = Now::since_boot();
        if self.hub.member.is_none() || standing.holds_lease(now) {
            return true;
        }
        standing.is_in_touch(now) && self.pass_barrier().await
    }

    /// Ends this core's waits if the host has lost touch with its cluster since the last call.
    pub fn end_waits_if_cut_off(&self) {
        let is_in_touch = self.hub.service.is_in_touch();
        if self.barrier.was_in_touch.replace(is_in_touch) && !is_in_touch {
            self.barrier.lapses.update(|lapses| lapses.wrapping_add(1));
            self.connections.interrupt_holds();
        }
    }

    /// Returns whether every shard has been sent all that the log held at some moment of this call.
    async fn pass_barrier(&'static self) -> bool {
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
