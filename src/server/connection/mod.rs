//! One connection's task. It receives a request, runs it, sends its reply, and starts again.
//!
//! Each of those three steps has a file of its own. Between the first two, `admit` finds out whose
//! request it is. `socket` has the reads and writes, and `turn` shares the core between connections.

mod admit;
mod receive;
mod reply;
mod run;
mod socket;
mod turn;

use std::future::poll_fn;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use self::reply::ReplyOptions;
use self::socket::{Closed, Socket};
use self::turn::Turn;
use super::backend::Caller;
use super::connections::Control;
use super::core::Core;
use crate::api::{Answer, Backend, Stream, Visitor};
use crate::config::Settings;
use crate::coordinator::{Reservation, Share};
use crate::http::Parser;
use crate::protocol::Now;

/// Serves an accepted socket on this core, until either side closes it.
pub fn start(core: &'static Core, stream: std::net::TcpStream, peer: IpAddr) {
    let control = Rc::new(Control::of_socket(stream.as_raw_fd()));
    let key = core.connections.add(control.clone());
    let release_place = move || {
        core.connections.remove(key);
        core.hub.connections.fetch_sub(1, Relaxed);
    };
    // The connection is made out here, since a task has space for every value that it makes.
    let Ok(socket) = Socket::new(stream, control.clone(), Turn::new(core)) else {
        return release_place();
    };
    let caller = Caller::new(core, control.clone());
    let mut connection = Connection::new(caller, socket, peer.to_canonical());
    monoio::spawn(async move {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        control.set_waker(waker);
        {
            let mut serving = pin!(connection.serve());
            poll_fn(|context| {
                if control.is_aborted() {
                    return Poll::Ready(());
                }
                serving.as_mut().poll(context).map(drop)
            })
            .await;
        }
        drop(connection);
        release_place();
    });
}

struct Connection {
    caller: Caller,
    socket: Socket,
    peer: IpAddr,
    /// This is the sender of the latest request.
    visitor: Option<Visitor>,
    parser: Parser,
    input: Vec<u8>,
    /// This covers `input` while it is larger than a small request.
    input_reservation: Option<Box<(Reservation, Option<Share>)>>,
    /// Replies gather here until they are sent.
    output: Vec<u8>,
    /// This is the steady clock as last read. Timeouts are coarse, so they need no fresh reading.
    now: Duration,
}

impl Connection {
    fn new(caller: Caller, socket: Socket, peer: IpAddr) -> Self {
        Self {
            caller,
            socket,
            peer,
            visitor: None,
            parser: Parser::default(),
            input: Vec::new(),
            input_reservation: None,
            output: Vec::new(),
            now: Now::steady(),
        }
    }

    fn settings(&self) -> &Settings {
        &self.caller.service().shared.settings
    }

    async fn serve(&mut self) -> Result<(), Closed> {
        // A connection that never sends a request counts towards its client too.
        if self.can_identify() {
            self.identify().await;
        }
        loop {
            // The refusal is boxed, because every task has space for what lives across an await.
            let received = self.receive_request().await?.map_err(Box::new);
            self.identify().await;
            if self.visitor().client.pace.may_pause(self.now) {
                Box::pin(self.keep_pace()).await?;
            }
            let received_bytes = self.parser.bytes_received(&self.input);
            let (answer, mut options) = match received {
                Ok(()) => self.run_request().await?,
                Err(refusal) => self.refuse(*refusal),
            };
            self.record(&answer, received_bytes);
            if self.caller.control.is_evicted() || self.caller.core.connections.is_stopping() {
                options.keep_alive = false;
            }
            let stays_open = self.reply(answer, options).await?;
            if !stays_open {
                return self.close().await;
            }
            self.socket.turn.pause_if_over().await;
        }
    }

    /// Counts and logs a request, which began when the clock was last read.
    fn record(&mut self, answer: &Answer, received_bytes: usize) {
        let started = self.now;
        self.now = Now::steady();
        self.socket.turn.mark(self.now);
        let duration = self.now - started;
        let streamed_bytes = answer.stream.as_deref().and_then(Stream::size).unwrap_or(0);
        let reply_bytes = answer.response.body.len() + streamed_bytes as usize;
        self.count_request(answer, duration, received_bytes + reply_bytes);
        let service = self.caller.service();
        let status = answer.response.status;
        self.caller.core.requests.borrow_mut().observe(
            &service.metrics,
            answer.endpoint,
            status,
            duration,
        );
        if service.shared.settings.access_log {
            let route = answer.endpoint.template();
            let duration_ms = duration.as_micros() as f64 / 1000.0;
            let client = self.visitor();
            tracing::info!(route, status, duration_ms, %client, "request");
        }
    }

    /// Sends the last reply and lets the client read it, unless a newcomer needs the place now.
    async fn close(&mut self) -> Result<(), Closed> {
        self.flush().await?;
        if !self.caller.control.is_evicted() {
            Box::pin(self.socket.drain()).await;
        }
        Ok(())
    }
}
