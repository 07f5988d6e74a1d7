//! A turn is the time for which one connection keeps its core, from one wait to the next.
//!
//! A client that always has another request ready never makes its task wait, so the task must
//! notice that its turn is over and pause. The turn is measured from readings of the clock that the
//! connection takes anyway, so it leaves out the system calls before its first request and after
//! its last.

use std::time::Duration;

use crate::config::limits::TURN_TIME_MAX;
use crate::server::core::{Core, PAUSE};

pub struct Turn {
    core: &'static Core,
    /// The turn has no start while the clock has not been read in it.
    started: Option<Duration>,
    length: Duration,
}

impl Turn {
    pub fn new(core: &'static Core) -> Self {
        Self {
            core,
            started: None,
            length: Duration::ZERO,
        }
    }

    /// Notes that the connection has the core at `now`.
    pub fn mark(&mut self, now: Duration) {
        self.length = now.saturating_sub(*self.started.get_or_insert(now));
    }

    pub fn has_begun(&self) -> bool {
        self.started.is_some()
    }

    /// Notes that the task is about to wait, which lets the other connections run.
    pub fn end(&mut self) {
        self.started = None;
        let length = std::mem::take(&mut self.length);
        if !length.is_zero() {
            let metrics = &self.core.hub.service.metrics;
            self.core
                .requests
                .borrow_mut()
                .observe_turn(metrics, length);
        }
    }

    pub async fn pause_if_over(&mut self) {
        if self.length >= TURN_TIME_MAX {
            self.end();
            Box::pin(monoio::time::sleep(PAUSE)).await;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.end();
    }
}
