//! What a connection's task shares with its core: which phase it is in, and how to cut it short.
//!
//! A request sets no timer. Its connection notes the phase and the time here, and the core's scan
//! (see `connections`) interrupts those that are overdue.

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use crate::config::limits::{
    BODY_TIMEOUT, DRAIN_TIMEOUT, HEAD_TIMEOUT, IDLE_TIMEOUT, STALLED_REPLY_TIMEOUT,
};
use crate::coordinator::{Client, ConnectionSlot};
use crate::protocol::Now;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// The connection has been accepted, and nothing has been read yet.
    New,
    /// The connection waits for its next request.
    Idle,
    /// A request's head is arriving.
    Head,
    /// A request's body is arriving.
    Body,
    /// A request waits to run, because its client has had its share of the core's time.
    Paused,
    /// The server is working on a request.
    #[default]
    Running,
    /// A long poll or a stream waits for something to happen.
    Holding,
    /// A reply waits for the client to take it.
    Sending,
    /// The last reply has gone, and input is discarded until the client closes.
    Draining,
}

impl Phase {
    /// Returns how long the client may keep the server waiting in this phase.
    pub fn timeout(self) -> Option<Duration> {
        match self {
            Self::New | Self::Idle => Some(IDLE_TIMEOUT),
            Self::Head => Some(HEAD_TIMEOUT),
            Self::Body => Some(BODY_TIMEOUT),
            Self::Sending => Some(STALLED_REPLY_TIMEOUT),
            Self::Draining => Some(DRAIN_TIMEOUT),
            Self::Paused | Self::Running | Self::Holding => None,
        }
    }
}

#[derive(Default)]
pub struct Control {
    phase: Cell<Phase>,
    /// The phase began at this time on the steady clock.
    since: Cell<Duration>,
    /// An interrupted phase ends at once. The next phase starts uninterrupted.
    interrupted: Cell<bool>,
    /// An evicted connection sends what it can at once, and closes without lingering.
    evicted: Cell<bool>,
    /// An aborted connection's task ends wherever it is, and sends nothing more.
    aborted: Cell<bool>,
    hung_up: Cell<bool>,
    /// This is the connection's socket. Work that the server does for itself has none.
    descriptor: Option<RawFd>,
    /// The connection counts towards the client of its latest request.
    slot: RefCell<Option<ConnectionSlot>>,
    waker: RefCell<Option<Waker>>,
}

/// Returns its connection to `Running` when dropped.
pub struct PhaseGuard<'a>(&'a Control);

impl Drop for PhaseGuard<'_> {
    fn drop(&mut self) {
        self.0.enter(Phase::Running, Now::steady());
    }
}

impl Control {
    pub fn of_socket(descriptor: RawFd) -> Self {
        let control = Self {
            descriptor: Some(descriptor),
            ..Self::default()
        };
        control.enter(Phase::New, Now::steady());
        control
    }

    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub fn since(&self) -> Duration {
        self.since.get()
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.descriptor
    }

    pub fn enter(&self, phase: Phase, now: Duration) {
        self.phase.set(phase);
        self.since.set(now);
        self.interrupted.set(false);
    }

    pub fn enter_for_a_while(&self, phase: Phase, now: Duration) -> PhaseGuard<'_> {
        self.enter(phase, now);
        PhaseGuard(self)
    }

    pub fn count_towards(&self, client: &Arc<Client>) {
        self.slot.replace(Some(ConnectionSlot::new(client.clone())));
    }

    /// Asks a question about the client that the connection counts towards, if it has one yet.
    pub fn client_is(&self, question: impl FnOnce(&Client) -> bool) -> bool {
        let slot = self.slot.borrow();
        slot.as_ref().is_some_and(|slot| question(slot.client()))
    }

    pub fn set_waker(&self, waker: Waker) {
        self.waker.replace(Some(waker));
    }

    pub fn interrupt(&self) {
        self.interrupted.set(true);
        if let Some(waker) = &*self.waker.borrow() {
            waker.wake_by_ref();
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.get()
    }

    /// Closes the connection as gently as its phase allows, to make room for another.
    pub fn evict(&self) {
        self.evicted.set(true);
        match self.phase() {
            // The first waits for the disk, and the second must not run before its time.
            Phase::Running | Phase::Paused => self.abort(),
            _ => self.interrupt(),
        }
    }

    pub fn is_evicted(&self) -> bool {
        self.evicted.get()
    }

    pub fn abort(&self) {
        self.aborted.set(true);
        self.interrupt();
    }

    pub fn is_aborted(&self) -> bool {
        self.aborted.get()
    }

    pub fn hang_up(&self) {
        self.hung_up.set(true);
    }

    /// Returns whether the connection is ending, so that nothing more may be held on it.
    pub fn ends_holds(&self) -> bool {
        self.hung_up.get() || self.evicted.get() || self.client_is(Client::is_revoked)
    }
}
