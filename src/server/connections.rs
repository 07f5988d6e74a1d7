//! A core's open connections, and the ways in which one is cut short: a deadline, the connection cap, a stop.
//!
//! A request sets no timer. It notes its phase and the time, and a scan finds those that are overdue.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use slab::Slab;

use crate::config::limits::{
    BODY_TIMEOUT, DRAIN_TIMEOUT, EVICTION_CANDIDATES_MAX, HEAD_TIMEOUT, IDLE_TIMEOUT,
    STALLED_REPLY_TIMEOUT, STOP_GRACE_BUSY, STOP_GRACE_IDLE, TIMEOUT_SCAN_INTERVAL,
};
use crate::protocol::Now;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Accepted, and nothing read yet.
    New,
    Idle,
    Head,
    Body,
    /// The server's turn; nothing interrupts it.
    #[default]
    Running,
    Holding,
    Sending,
    Draining,
}

impl Phase {
    fn timeout(self) -> Option<Duration> {
        match self {
            Self::New | Self::Idle => Some(IDLE_TIMEOUT),
            Self::Head => Some(HEAD_TIMEOUT),
            Self::Body => Some(BODY_TIMEOUT),
            Self::Sending => Some(STALLED_REPLY_TIMEOUT),
            Self::Draining => Some(DRAIN_TIMEOUT),
            Self::Running | Self::Holding => None,
        }
    }
}

/// The lowest goes first at the cap: whoever has kept the server waiting longest, and long polls only after those.
pub type Idleness = (bool, Duration);

#[derive(Default)]
pub struct Control {
    phase: Cell<Phase>,
    since: Cell<Duration>,
    interrupted: Cell<bool>,
    /// Told to make room: it sends what it can at once, and does not linger.
    evicted: Cell<bool>,
    hung_up: Cell<bool>,
    waker: RefCell<Option<Waker>>,
}

/// Returns its connection to `Running` when dropped.
pub struct PhaseGuard<'a>(&'a Control);

impl Drop for PhaseGuard<'_> {
    fn drop(&mut self) {
        self.0.phase.set(Phase::Running);
    }
}

impl Control {
    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// An interruption ends one phase, not those after it.
    pub fn enter(&self, phase: Phase, now: Duration) {
        self.phase.set(phase);
        self.since.set(now);
        self.interrupted.set(false);
    }

    pub fn enter_for_a_while(&self, phase: Phase, now: Duration) -> PhaseGuard<'_> {
        self.enter(phase, now);
        PhaseGuard(self)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.get()
    }

    pub fn is_evicted(&self) -> bool {
        self.evicted.get()
    }

    pub fn hang_up(&self) {
        self.hung_up.set(true);
    }

    pub fn ends_holds(&self) -> bool {
        self.hung_up.get() || self.evicted.get()
    }

    pub fn set_waker(&self, waker: Waker) {
        self.waker.replace(Some(waker));
    }

    fn interrupt(&self) {
        self.interrupted.set(true);
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }

    fn idleness(&self) -> Option<Idleness> {
        let phase = self.phase.get();
        (phase != Phase::Running && !self.evicted.get())
            .then_some((phase == Phase::Holding, self.since.get()))
    }
}

#[derive(Default)]
pub struct Connections {
    open: RefCell<Slab<Rc<Control>>>,
    /// The idlest last, each as it was when found.
    candidates: RefCell<Vec<(Idleness, usize)>>,
    next_scan: Cell<Duration>,
    stopped_at: Cell<Option<Duration>>,
}

impl Connections {
    pub fn add(&self, control: Rc<Control>) -> usize {
        self.open.borrow_mut().insert(control)
    }

    pub fn remove(&self, key: usize) {
        self.open.borrow_mut().remove(key);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopped_at.get().is_some()
    }

    /// Long polls are answered now; the rest get a moment to finish.
    pub fn stop(&self) {
        self.stopped_at.set(Some(Now::steady()));
        let open = self.open.borrow();
        for (_, control) in open
            .iter()
            .filter(|(_, control)| control.phase() == Phase::Holding)
        {
            control.interrupt();
        }
    }

    pub fn interrupt_overdue(&self, now: Duration) {
        if now < self.next_scan.get() && !self.is_stopping() {
            return;
        }
        self.next_scan.set(now + TIMEOUT_SCAN_INTERVAL);
        for (_, control) in self.open.borrow().iter() {
            let Some(timeout) = control.phase().timeout() else {
                continue;
            };
            let grace = if control.phase() == Phase::Idle {
                STOP_GRACE_IDLE
            } else {
                STOP_GRACE_BUSY
            };
            let stopped = self.stopped_at.get().is_some_and(|at| now >= at + grace);
            if stopped || control.is_evicted() || now >= control.since.get() + timeout {
                control.interrupt();
            }
        }
    }

    pub fn longest_idle(&self) -> Option<Idleness> {
        let open = self.open.borrow();
        let mut candidates = self.candidates.borrow_mut();
        let is_stale = |(found, key): &mut (Idleness, usize)| {
            open.get(*key).and_then(|c| c.idleness()) != Some(*found)
        };
        while candidates.pop_if(is_stale).is_some() {}
        // A long poll is a candidate only while nothing else is, which takes a fresh look.
        if candidates.last().is_none_or(|((holding, _), _)| *holding) {
            *candidates = open
                .iter()
                .filter_map(|(key, control)| Some((control.idleness()?, key)))
                .collect();
            if candidates.len() > EVICTION_CANDIDATES_MAX {
                candidates.select_nth_unstable(EVICTION_CANDIDATES_MAX);
                candidates.truncate(EVICTION_CANDIDATES_MAX);
            }
            candidates.sort_unstable_by(|a, b| b.cmp(a));
        }
        candidates.last().map(|(idleness, _)| *idleness)
    }

    pub fn close_longest_idle(&self) {
        if let Some((_, key)) = self
            .longest_idle()
            .and_then(|_| self.candidates.borrow_mut().pop())
        {
            let control = &self.open.borrow()[key];
            control.evicted.set(true);
            control.interrupt();
        }
    }
}
