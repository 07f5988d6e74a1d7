//! A connection's reads and writes, each of which its `Control` can cut short.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use monoio::buf::{IoBuf, IoBufMut};
use monoio::io::{AsyncReadRent, AsyncWriteRent, OwnedReadHalf, OwnedWriteHalf, Splitable};
use monoio::net::TcpStream;
use monoio::time::Sleep;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::Shutdown;

use super::turn::Turn;
use crate::config::limits::{HANG_UP_CHECK_INTERVAL, READ_AHEAD_BYTES, SMALL_REQUEST_BYTES_MAX};
use crate::protocol::Now;
use crate::server::connections::{Control, Phase};

/// A read ahead is a read that begins while a request is held, and may outlast that request. It
/// gives back its half of the socket and the bytes. No bytes mean that the client has hung up.
type ReadAhead = Pin<Box<dyn Future<Output = (OwnedReadHalf<TcpStream>, Vec<u8>)>>>;

/// The connection is over, and nothing more can be sent on it.
pub struct Closed;

pub enum Received {
    Bytes,
    End,
    Interrupted,
}

pub struct Socket {
    /// This is absent while `ahead` has it.
    reader: Option<OwnedReadHalf<TcpStream>>,
    /// Under io_uring a dropped read can lose bytes, so one that was begun is kept until it ends.
    ahead: Option<ReadAhead>,
    next_hang_up_check: Option<Pin<Box<Sleep>>>,
    writer: OwnedWriteHalf<TcpStream>,
    descriptor: RawFd,
    control: Rc<Control>,
    pub turn: Turn,
}

/// Returns the output of `work`, or `None` if the control interrupts the connection first.
async fn interruptible<T>(
    control: &Control,
    turn: &mut Turn,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Option<T> {
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Pending if !control.is_interrupted() => {
            turn.end();
            Poll::Pending
        }
        Poll::Pending => Poll::Ready(None),
        Poll::Ready(value) => Poll::Ready(Some(value)),
    })
    .await
}

impl Socket {
    pub fn new(stream: std::net::TcpStream, control: Rc<Control>, turn: Turn) -> io::Result<Self> {
        let descriptor = stream.as_raw_fd();
        let (reader, writer) = TcpStream::from_std(stream)?.into_split();
        Ok(Self {
            reader: Some(reader),
            ahead: None,
            next_hang_up_check: None,
            writer,
            descriptor,
            control,
            turn,
        })
    }

    /// Adds to `buffer`, within its capacity unless a read ahead brings more. An interrupted read
    /// takes the buffer with it, and leaves it empty.
    pub async fn receive(&mut self, buffer: &mut Vec<u8>) -> Received {
        self.turn.pause_if_over().await;
        let control = &*self.control;
        let turn = &mut self.turn;
        if let Some(ahead) = &mut self.ahead {
            let Some(finished) = interruptible(control, turn, Pin::new(ahead)).await else {
                return Received::Interrupted;
            };
            let bytes = self.finish_read_ahead(finished);
            buffer.extend_from_slice(&bytes);
            return if bytes.is_empty() {
                Received::End
            } else {
                Received::Bytes
            };
        }
        let reader = self.reader.as_mut().expect("no read is ahead");
        let free = buffer.len()..buffer.capacity();
        let read = pin!(reader.read(std::mem::take(buffer).slice_mut(free)));
        let Some((count, filled)) = interruptible(control, turn, read).await else {
            return Received::Interrupted;
        };
        *buffer = filled.into_inner();
        if count.is_ok_and(|count| count > 0) {
            Received::Bytes
        } else {
            Received::End
        }
    }

    /// Reads while a request is held, which is how a hang-up is noticed: it gives no bytes.
    pub fn poll_ahead(&mut self, context: &mut Context<'_>) -> Poll<Vec<u8>> {
        let ahead = self.ahead.get_or_insert_with(|| {
            let mut reader = self.reader.take().expect("no read is ahead");
            Box::pin(async move {
                let (_, bytes) = reader.read(Vec::with_capacity(READ_AHEAD_BYTES)).await;
                (reader, bytes)
            })
        });
        ahead
            .as_mut()
            .poll(context)
            .map(|finished| self.finish_read_ahead(finished))
    }

    /// Notices a hang-up behind bytes that must stay unread. The runtime cannot wait for that, so
    /// this asks the kernel at intervals.
    pub fn poll_hang_up_unread(&mut self, context: &mut Context<'_>) -> Poll<()> {
        loop {
            if let Some(next_hang_up_check) = &mut self.next_hang_up_check {
                std::task::ready!(next_hang_up_check.as_mut().poll(context));
            }
            let mut socket = [PollFd::from_borrowed_fd(self.as_fd(), PollFlags::RDHUP)];
            if rustix::event::poll(&mut socket, Some(&Timespec::default())) == Ok(1) {
                return Poll::Ready(());
            }
            self.next_hang_up_check = Some(Box::pin(monoio::time::sleep(HANG_UP_CHECK_INTERVAL)));
        }
    }

    fn finish_read_ahead(
        &mut self,
        (reader, bytes): (OwnedReadHalf<TcpStream>, Vec<u8>),
    ) -> Vec<u8> {
        self.reader = Some(reader);
        self.ahead = None;
        bytes
    }

    /// Sends all of `bytes`. Any progress starts the stall timeout again, until `deadline`.
    pub async fn send(
        &mut self,
        mut bytes: Vec<u8>,
        mut now: Duration,
        deadline: Duration,
    ) -> Result<(), Closed> {
        let mut sent = 0;
        while sent < bytes.len() {
            self.control.enter(Phase::Sending, now);
            let written = {
                let write = pin!(self.writer.write(bytes.slice(sent..)));
                interruptible(&self.control, &mut self.turn, write).await
            };
            let Some((Ok(count @ 1..), rest)) = written.filter(|_| now < deadline) else {
                return Err(self.abandon());
            };
            sent += count;
            bytes = rest.into_inner();
            if sent < bytes.len() {
                now = Now::steady();
            }
        }
        Ok(())
    }

    /// Resets the connection, which frees what the kernel still holds, and shows the client that
    /// the reply is incomplete.
    ///
    /// A zero linger time is not enough: monoio shuts its write half down when that is dropped, and
    /// the client would take that FIN for the end of the body. Disconnecting sends the reset now.
    pub fn abandon(&self) -> Closed {
        let _ = rustix::net::connect_unspec(self.as_fd());
        Closed
    }

    /// Discards input until the client closes. Closing with input unread would reset the
    /// connection, and the client might never see the last reply.
    pub async fn drain(&mut self) {
        let _ = rustix::net::shutdown(self.as_fd(), Shutdown::Write);
        self.control.enter(Phase::Draining, Now::steady());
        let mut discarded = Vec::with_capacity(SMALL_REQUEST_BYTES_MAX);
        while matches!(self.receive(&mut discarded).await, Received::Bytes)
            && !self.control.is_interrupted()
        {
            discarded.clear();
            self.turn.mark(Now::steady());
        }
    }

    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: `writer` keeps the socket open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }
}
