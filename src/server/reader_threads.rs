//! The pool of threads that read the disk for all cores.

use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Duration;

use super::hub::{Hub, Message};
use crate::config::limits::{
    READER_BATCH_LOADS_MAX, READER_BATCH_TIME_MAX, READER_SLOW_LOAD, READER_STALL,
};
use crate::protocol::Now;
use crate::shard::{Event, Lane, Load};
use crate::storage::Reader;
use crate::workers::LoadQueue;

pub struct Readers {
    pool: Mutex<Pool>,
    cpus: usize,
}

struct Pool {
    queue: LoadQueue,
    /// How often loads have been added.
    submissions: u64,
    /// The last to fall asleep is the first to be woken, since its caches are the warmest.
    sleepers: Vec<Thread>,
    /// How many readers there are, asleep or not.
    count: usize,
    /// When a point load was last finished, on the steady clock.
    progressed_at: Duration,
}

struct Task {
    core: usize,
    load: Load,
    /// `Pool::submissions` when the load was taken.
    submissions: u64,
}

impl Pool {
    /// The readers that will look for a point load as soon as their present one is done.
    fn point_readers(&self) -> usize {
        self.count - self.sleepers.len() - self.queue.running_bulk_loads()
    }

    fn take(&mut self) -> Option<Task> {
        let (core, load) = self.queue.take()?;
        Some(Task {
            core,
            load,
            submissions: self.submissions,
        })
    }
}

/// Wakes readers once the lock is free, since the first thing that each does is to take it.
fn wake(mut pool: MutexGuard<'_, Pool>, count: usize) {
    let left = pool.sleepers.len().saturating_sub(count);
    let woken = pool.sleepers.split_off(left);
    drop(pool);
    woken.iter().for_each(Thread::unpark);
}

impl Readers {
    pub fn new(count: usize) -> Self {
        let pool = Pool {
            queue: LoadQueue::new(count),
            submissions: 0,
            sleepers: Vec::new(),
            count,
            progressed_at: Duration::ZERO,
        };
        Self {
            pool: Mutex::new(pool),
            cpus: thread::available_parallelism().map_or(1, usize::from),
        }
    }

    /// Wakes one reader for each bulk load, and one for each batch of point loads. Those mostly find
    /// their pages in memory, so more readers than CPUs would only take turns.
    pub fn submit(&self, core: usize, loads: impl Iterator<Item = Load>) {
        let mut bulk_loads = 0;
        let mut point_loads = 0_usize;
        let mut pool = self.lock();
        pool.submissions += 1;
        for load in loads {
            match load.lane {
                Lane::Bulk => bulk_loads += 1,
                Lane::Point => point_loads += 1,
            }
            pool.queue.push(core, load);
        }
        // Readers that have not finished a load lately may be waiting for the disk.
        let are_running = Now::steady() < pool.progressed_at + READER_STALL;
        let running = if are_running { pool.point_readers() } else { 0 };
        let free_cpus = self.cpus.saturating_sub(running);
        let point_batches = point_loads.div_ceil(READER_BATCH_LOADS_MAX);
        wake(pool, bulk_loads + point_batches.min(free_cpus));
    }

    fn lock(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().expect("no holder panics")
    }

    fn wait_for_task(&self) -> Task {
        let me = thread::current();
        loop {
            let mut pool = self.lock();
            // A thread can wake from `park` without a cause, and is then still listed.
            pool.sleepers.retain(|sleeper| sleeper.id() != me.id());
            if let Some(task) = pool.take() {
                return task;
            }
            pool.sleepers.push(me.clone());
            drop(pool);
            thread::park();
        }
    }

    /// Reports a load of this lane as done, and takes the next if there is one.
    fn finish_and_take(&self, lane: Lane, now: Duration, wants_help: bool) -> Option<Task> {
        let mut pool = self.lock();
        pool.queue.finish(lane);
        if lane == Lane::Point {
            pool.progressed_at = now;
        }
        let next = pool.take();
        if wants_help && pool.queue.has_point_loads() {
            wake(pool, 1);
        }
        next
    }
}

pub fn run(hub: &Hub, reader: &Reader) {
    let mut next = None;
    let mut was_slow = false;
    loop {
        let first = next.unwrap_or_else(|| hub.readers.wait_for_task());
        next = run_batch(hub, reader, first, &mut was_slow);
    }
}

/// Runs loads for one core, and sends their results together. Returns the task that it took and left.
fn run_batch(hub: &Hub, reader: &Reader, mut task: Task, was_slow: &mut bool) -> Option<Task> {
    let core = task.core;
    let started_at = Now::steady();
    let mut load_started_at = started_at;
    let mut results = Vec::new();
    let mut snapshot = None;
    loop {
        let Task {
            load, submissions, ..
        } = task;
        let lane = load.lane;
        results.push(Message::Shard(Event::Loaded(load.run(reader))));
        let now = Now::steady();
        // One slow load may have lost its CPU. Two in a row have probably waited for the disk,
        // which can serve several readers at once.
        let is_slow = now >= load_started_at + READER_SLOW_LOAD;
        let wants_help = std::mem::replace(was_slow, is_slow) && is_slow;
        let mut next = hub.readers.finish_and_take(lane, now, wants_help);
        load_started_at = now;

        let has_time = now < started_at + READER_BATCH_TIME_MAX;
        let may_grow = has_time && results.len() < READER_BATCH_LOADS_MAX;
        let joins =
            |next: &mut Task| may_grow && next.core == core && next.load.lane == Lane::Point;
        let Some(another) = next.take_if(joins) else {
            drop(snapshot);
            hub.core_queues[core].post(results);
            return next;
        };
        // A load must see every checkpoint that its core had heard of when it sent the load. So
        // loads share a snapshot only if all were submitted before it began.
        if another.submissions != submissions {
            snapshot = None;
        }
        if snapshot.is_none() {
            snapshot = reader.catalog().snapshot().ok();
        }
        task = another;
    }
}
