//! The pool of threads that read the disk for all cores.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::hub::{Hub, Message};
use crate::config::limits::{READER_BATCH_LOADS_MAX, READER_BATCH_TIME_MAX};
use crate::protocol::Now;
use crate::shard::{Event, Lane, Load};
use crate::storage::Reader;
use crate::workers::LoadQueue;

pub struct Readers {
    queue: Mutex<LoadQueue>,
    has_work: Condvar,
}

impl Readers {
    pub fn new(count: usize) -> Self {
        Self {
            queue: Mutex::new(LoadQueue::new(count)),
            has_work: Condvar::new(),
        }
    }

    /// Wakes one reader for each bulk load, and one for each batch of point loads.
    pub fn submit(&self, core: usize, loads: impl Iterator<Item = Load>) {
        let mut bulk_loads = 0;
        let mut point_loads = 0_usize;
        let mut queue = self.lock();
        for load in loads {
            match load.lane {
                Lane::Bulk => bulk_loads += 1,
                Lane::Point => point_loads += 1,
            }
            queue.push(core, load);
        }
        drop(queue);
        if bulk_loads + point_loads.div_ceil(READER_BATCH_LOADS_MAX) == 1 {
            self.has_work.notify_one();
        } else {
            self.has_work.notify_all();
        }
    }

    fn lock(&self) -> MutexGuard<'_, LoadQueue> {
        self.queue.lock().expect("no holder panics")
    }

    fn wait_for_load(&self) -> (usize, Load) {
        let mut queue = self.lock();
        loop {
            if let Some(next) = queue.take() {
                return next;
            }
            queue = self.has_work.wait(queue).expect("no holder panics");
        }
    }

    /// Reports a load of this lane as done, and takes the next if there is one.
    fn finish_and_take(&self, lane: Lane) -> Option<(usize, Load)> {
        let mut queue = self.lock();
        queue.finish(lane);
        queue.take()
    }
}

/// Results for one core that have not been sent yet.
struct Results {
    core: usize,
    messages: Vec<Message>,
    started_at: Duration,
}

impl Results {
    /// Whether these results can wait for `load` too.
    fn may_wait_for(&self, core: usize, load: &Load) -> bool {
        core == self.core
            && load.lane == Lane::Point
            && self.messages.len() < READER_BATCH_LOADS_MAX
            && Now::steady() < self.started_at + READER_BATCH_TIME_MAX
    }
}

pub fn run(hub: &Hub, reader: &Reader) {
    let mut next = None;
    loop {
        let (core, mut load) = next.unwrap_or_else(|| hub.readers.wait_for_load());
        let mut results = Results {
            core,
            messages: Vec::new(),
            started_at: Now::steady(),
        };
        loop {
            let lane = load.lane;
            results
                .messages
                .push(Message::Shard(Event::Loaded(load.run(reader))));
            next = hub.readers.finish_and_take(lane);
            match next.take_if(|(core, load)| results.may_wait_for(*core, load)) {
                Some((_, another)) => load = another,
                None => break,
            }
        }
        hub.core_queues[core].post(results.messages);
    }
}
