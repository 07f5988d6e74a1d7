//! How anything reaches a core: a queue that is drained in batches, and a socket that wakes the core once a batch.
//!
//! The wake is ordinary I/O, because monoio collects wakers from other threads only when a core goes idle.
//! The queue needs no bound of its own: a connection has one request under way, and connections are bounded.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

pub const BATCH_MESSAGES_MAX: usize = 256;

pub struct Mailbox<T> {
    queue: Mutex<VecDeque<T>>,
    bell: UnixStream,
}

impl<T> Mailbox<T> {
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

    pub fn ring(&self) {
        // A full socket is readable already.
        let _ = (&self.bell).write(&[0]);
    }
}
