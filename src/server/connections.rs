//! A core's open connections, and what ends one early: a timeout, the connection cap, a client
//! that has gone, or a stop.

use std::cell::{Cell, RefCell};
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use slab::Slab;

pub use super::control::{Control, Phase};
use crate::config::limits::{
    ABANDONED_REQUEST_AGE, CLIENT_CONNECTIONS_DIVISOR, EVICTION_CANDIDATES_MAX, NEWCOMER_GRACE,
    STALLED_REQUEST_AGE, STOP_GRACE_BUSY, STOP_GRACE_IDLE, TIMEOUT_SCAN_INTERVAL,
};
use crate::coordinator::Client;
use crate::protocol::Now;

/// At the connection cap, the lowest rank is closed first. The fields are compared in this order.
///
/// A client may use the whole cap while nobody else needs it, which is what a proxy does. But one
/// that has more than its share loses its own connections before any other client loses one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    is_within_share: bool,
    activity: Activity,
    since: Duration,
}

/// What would be lost by closing a connection, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    /// The server is waiting for the client, or is making a greedy client wait.
    Waiting,
    /// A long poll would be answered early.
    Holding,
    /// A request that has been waiting for the disk would get no answer.
    Stalled,
    /// The first request has had no time to arrive. Such a connection is never closed.
    Newcomer,
}

impl Rank {
    /// Returns `None` for a connection that is being served, or is closing already.
    fn of(control: &Control, connections_max: usize, now: Duration) -> Option<Self> {
        if control.is_evicted() {
            return None;
        }
        let age = now.saturating_sub(control.since());
        let activity = match control.phase() {
            Phase::Running if age < STALLED_REQUEST_AGE => return None,
            Phase::Running => Activity::Stalled,
            Phase::Holding => Activity::Holding,
            Phase::New if age < NEWCOMER_GRACE => Activity::Newcomer,
            _ => Activity::Waiting,
        };
        let share = (connections_max / CLIENT_CONNECTIONS_DIVISOR).max(1);
        Some(Self {
            is_within_share: !control.client_is(|client| client.connections() > share),
            activity,
            since: control.since(),
        })
    }

    pub fn may_close(self) -> bool {
        self.activity != Activity::Newcomer
    }

    fn is_same_kind(self, other: Self) -> bool {
        self.is_within_share == other.is_within_share && self.activity == other.activity
    }
}

#[derive(Default)]
pub struct Connections {
    open: RefCell<Slab<Rc<Control>>>,
    /// These are the keys of the next connections to evict, each with its rank when it was found.
    /// The lowest is last.
    candidates: RefCell<Vec<(Rank, usize)>>,
    next_scan: Cell<Duration>,
    stopped_at: Cell<Option<Duration>>,
}

impl Connections {
    pub fn add(&self, control: Rc<Control>) -> usize {
        // The candidates were chosen without this connection, so each new one uses one of them up.
        let mut candidates = self.candidates.borrow_mut();
        if !candidates.is_empty() {
            candidates.remove(0);
        }
        self.open.borrow_mut().insert(control)
    }

    /// A task calls this in the same step in which it closes its socket.
    pub fn remove(&self, key: usize) {
        self.open.borrow_mut().remove(key);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopped_at.get().is_some()
    }

    /// Begins a stop. Long polls are answered now, and the rest get a moment to finish.
    pub fn stop(&self) {
        self.stopped_at.set(Some(Now::steady()));
        for (_, control) in self.open.borrow().iter() {
            if matches!(control.phase(), Phase::Holding | Phase::Paused) {
                control.interrupt();
            }
        }
    }

    /// Ends the long polls and streams of tokens that have been removed.
    pub fn end_revoked(&self) {
        for (_, control) in self.open.borrow().iter() {
            // An idle connection stays, since a proxy may be about to send another client's request.
            let is_serving = matches!(control.phase(), Phase::Holding | Phase::Sending);
            if is_serving && control.client_is(Client::is_revoked) {
                control.interrupt();
            }
        }
    }

    /// Makes each request that is held look again whether it should be.
    pub fn interrupt_holds(&self) {
        for (_, control) in self.open.borrow().iter() {
            if control.phase() == Phase::Holding {
                control.interrupt();
            }
        }
    }

    /// Closes each connection whose request has been running for `age` or longer, with no reply.
    #[cfg(feature = "cluster")]
    pub fn abort_running_for(&self, age: Duration) {
        let now = Now::steady();
        for (_, control) in self.open.borrow().iter() {
            if control.phase() == Phase::Running && now >= control.since() + age {
                control.abort();
            }
        }
    }

    /// Looks at every connection, unless that was done a moment ago.
    pub fn interrupt_overdue(&self, now: Duration) {
        if now < self.next_scan.get() && !self.is_stopping() {
            return;
        }
        self.next_scan.set(now + TIMEOUT_SCAN_INTERVAL);
        let open = self.open.borrow();
        let mut slow = Vec::new();
        for (_, control) in open.iter() {
            // On a standby a token is removed by the cluster's log, with no command to end its waits.
            let is_revoked =
                control.phase() == Phase::Holding && control.client_is(Client::is_revoked);
            if is_revoked || self.is_overdue(control, now) {
                control.interrupt();
            }
            if control.phase() == Phase::Running && now >= control.since() + ABANDONED_REQUEST_AGE {
                slow.push(&**control);
            }
        }
        abort_abandoned(&slow);
    }

    fn is_overdue(&self, control: &Control, now: Duration) -> bool {
        let Some(timeout) = control.phase().timeout() else {
            return false;
        };
        let grace = match control.phase() {
            Phase::Idle => STOP_GRACE_IDLE,
            _ => STOP_GRACE_BUSY,
        };
        let is_past_grace = self.stopped_at.get().is_some_and(|at| now >= at + grace);
        is_past_grace || control.is_evicted() || now >= control.since() + timeout
    }

    /// Returns the rank of the connection that `evict_lowest` would close.
    pub fn lowest_rank(&self, connections_max: usize) -> Option<Rank> {
        let now = Now::steady();
        let open = self.open.borrow();
        let mut candidates = self.candidates.borrow_mut();
        while let Some(&(rank, key)) = candidates.last() {
            let current = open.get(key);
            let current = current.and_then(|control| Rank::of(control, connections_max, now));
            // A remembered candidate is good enough only if it costs little to close. Before any
            // other is closed, a fresh search looks for a cheaper one.
            if current == Some(rank) && rank.activity == Activity::Waiting {
                return Some(rank);
            }
            candidates.pop();
        }
        *candidates = find_candidates(&open, connections_max, now);
        candidates.last().map(|(rank, _)| *rank)
    }

    pub fn evict_lowest(&self, connections_max: usize) {
        if !self
            .lowest_rank(connections_max)
            .is_some_and(Rank::may_close)
        {
            return;
        }
        let lowest = self.candidates.borrow_mut().pop();
        let (_, key) = lowest.expect("the lowest rank is that of the last candidate");
        self.open.borrow()[key].evict();
    }
}

/// Finds the lowest rank, and the next few of its kind, so that a flood costs few searches.
fn find_candidates(
    open: &Slab<Rc<Control>>,
    connections_max: usize,
    now: Duration,
) -> Vec<(Rank, usize)> {
    let mut candidates: Vec<(Rank, usize)> = open
        .iter()
        .filter_map(|(key, control)| Some((Rank::of(control, connections_max, now)?, key)))
        .collect();
    let Some(&(lowest, _)) = candidates.iter().min() else {
        return candidates;
    };
    candidates.retain(|(rank, _)| rank.is_same_kind(lowest));
    // A client must not be able to gain its whole share between two searches.
    let count = (open.len() / CLIENT_CONNECTIONS_DIVISOR).clamp(1, EVICTION_CANDIDATES_MAX);
    if candidates.len() > count {
        candidates.select_nth_unstable(count);
        candidates.truncate(count);
    }
    candidates.sort_unstable_by_key(|candidate| std::cmp::Reverse(*candidate));
    candidates
}

/// Ends those of the slow requests whose client has hung up. Nothing reads the socket of a running
/// request, so without this a hung disk would keep the connection of every client that gave up.
fn abort_abandoned(slow: &[&Control]) {
    if slow.is_empty() {
        return;
    }
    let mut sockets = Vec::with_capacity(slow.len());
    for control in slow {
        let descriptor = control.descriptor().expect("a connection has a socket");
        // SAFETY: a connection leaves `open` in the same step in which its socket is closed.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
        sockets.push(PollFd::from_borrowed_fd(socket, PollFlags::RDHUP));
    }
    // After an error no socket has events, and the next scan tries again.
    let _ = rustix::event::poll(&mut sockets, Some(&Timespec::default()));
    for (control, socket) in slow.iter().zip(&sockets) {
        if !socket.revents().is_empty() {
            control.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// Opens a connection that entered `phase` a minute ago, and returns both ends of its socket.
    fn open(connections: &Connections, phase: Phase) -> (Rc<Control>, [UnixStream; 2]) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let control = Rc::new(Control::of_socket(ours.as_raw_fd()));
        control.enter(phase, Now::steady().saturating_sub(Duration::from_secs(60)));
        connections.add(control.clone());
        (control, [ours, theirs])
    }

    #[test]
    fn a_slow_request_is_dropped_only_once_its_client_has_gone() {
        let connections = Connections::default();
        let (waited_for, _both_ends) = open(&connections, Phase::Running);
        let (abandoned, [_ours, theirs]) = open(&connections, Phase::Running);
        drop(theirs);
        connections.interrupt_overdue(Now::steady() + ABANDONED_REQUEST_AGE);
        assert!(abandoned.is_aborted());
        assert!(!waited_for.is_aborted());
    }

    #[test]
    fn the_cheapest_connection_is_evicted_first_and_a_newcomer_never() {
        let connections = Connections::default();
        let stalled = open(&connections, Phase::Running);
        let holding = open(&connections, Phase::Holding);
        let idle = open(&connections, Phase::Idle);
        let (newcomer, _sockets) = open(&connections, Phase::New);
        newcomer.enter(Phase::New, Now::steady() + Duration::from_secs(3600));
        for (control, _) in [&idle, &holding, &stalled] {
            assert!(!control.is_evicted());
            connections.evict_lowest(4);
            assert!(control.is_evicted());
        }
        connections.evict_lowest(4);
        assert!(!newcomer.is_evicted());
    }
}
