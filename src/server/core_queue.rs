//! How anything reaches a core: a queue that is drained in batches, and a socket that wakes the core once a batch.
//!
//! The wake is ordinary I/O, because monoio collects wakers from other threads only when a core goes idle.
//! The queue needs no bound of its own: a connection has one request under way, and connections are bounded.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;

use monoio::io::AsyncReadRent;

pub const BATCH_MESSAGES_MAX: usize = 256;

pub struct CoreQueue<T> {
    queue: Mutex<VecDeque<T>>,
    bell: UnixStream,
}

impl<T> CoreQueue<T> {
    /// The socket becomes readable whenever there is something to drain. Read it first, and then drain.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (bell, doorbell) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        Ok((
            Self {
                queue: Mutex::default(),
                bell,
            },
            doorbell,
        ))
    }

    pub fn post(&self, messages: impl IntoIterator<Item = T>) {
        let mut queue = self.queue.lock().expect("no holder panics");
        let was_empty = queue.is_empty();
        queue.extend(messages);
        drop(queue);
        if was_empty {
            self.ring();
        }
    }

    /// Takes one batch. If more is left the socket is readable again, which lets other I/O have its turn first.
    pub fn drain_into(&self, messages: &mut Vec<T>) {
        let mut queue = self.queue.lock().expect("no holder panics");
        let left = queue.len().saturating_sub(BATCH_MESSAGES_MAX);
        let taken = queue.len() - left;
        messages.extend(queue.drain(..taken));
        if left > 0 {
            drop(queue);
            self.ring();
        } else {
            queue.shrink_to(4 * BATCH_MESSAGES_MAX);
        }
    }

    /// Waits for the doorbell, and always lets the core's other tasks run first.
    ///
    /// Under epoll, reading a socket that has bytes does not suspend the task, so a core queue that is
    /// fed without a pause would starve every connection and timer. If the bell has rung already,
    /// this empties it and rings it anew, which takes the wake-up through the driver.
    pub async fn await_doorbell(
        &self,
        doorbell: &mut monoio::net::UnixStream,
        mut buffer: Vec<u8>,
    ) -> Vec<u8> {
        let mut has_rung = false;
        loop {
            let mut read = pin!(doorbell.read(buffer));
            let first_poll = poll_fn(|context| Poll::Ready(read.as_mut().poll(context))).await;
            if let Poll::Ready((outcome, emptied)) = first_poll {
                outcome.expect("the doorbell stays open");
                has_rung = true;
                buffer = emptied;
                continue;
            }
            if has_rung {
                self.ring();
            }
            let (outcome, buffer) = read.await;
            outcome.expect("the doorbell stays open");
            return buffer;
        }
    }

    pub fn ring(&self) {
        // A full socket is readable already.
        let _ = (&self.bell).write(&[0]);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use monoio::{LegacyDriver, RuntimeBuilder};

    use super::*;

    #[test]
    fn a_queue_that_is_always_fed_lets_other_tasks_run_under_epoll() {
        let mut runtime = RuntimeBuilder::<LegacyDriver>::new().build().unwrap();
        runtime.block_on(async {
            let (core_queue, doorbell) = CoreQueue::new().unwrap();
            doorbell.set_nonblocking(true).unwrap();
            let mut doorbell = monoio::net::UnixStream::from_std(doorbell).unwrap();
            let other_turns = Rc::new(Cell::new(0));
            let mut messages = Vec::new();
            for round in 1..=10 {
                core_queue.post([round]);
                let turns = other_turns.clone();
                monoio::spawn(async move { turns.set(turns.get() + 1) });
                let buffer = Vec::with_capacity(64);
                core_queue.await_doorbell(&mut doorbell, buffer).await;
                core_queue.drain_into(&mut messages);
                assert_eq!((messages.len(), other_turns.get()), (round, round));
            }
        });
    }
}
