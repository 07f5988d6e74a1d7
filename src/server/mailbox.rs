//! How anything reaches a core: a queue that is drained in batches, and a socket that wakes the core once a batch.
//!
//! The wake is ordinary I/O, because monoio collects wakers from other threads only when a core goes idle.
//! The queue needs no bound of its own: a connection has one request under way, and connections are bounded.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

pub struct Mailbox<T> {
    queue: Mutex<Vec<T>>,
    bell: UnixStream,
}

impl<T> Mailbox<T> {
    /// The socket becomes readable whenever there is something to drain. Read it first, and then drain.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (bell, doorbell) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        Ok((Self { queue: Mutex::default(), bell }, doorbell))
    }

    pub fn post(&self, messages: impl IntoIterator<Item = T>) {
        let mut queue = self.queue.lock().expect("no holder panics");
        let was_empty = queue.is_empty();
        queue.extend(messages);
        drop(queue);
        if was_empty {
            // A full socket is readable already.
            let _ = (&self.bell).write(&[0]);
        }
    }

    /// `messages` must be empty; its buffer becomes the queue's.
    pub fn drain_into(&self, messages: &mut Vec<T>) {
        std::mem::swap(&mut *self.queue.lock().expect("no holder panics"), messages);
    }
}
