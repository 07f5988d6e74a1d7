//! One connection's task. It receives a request, runs it, sends its reply, and starts again.
//!
//! Each of those three steps has a file of its own, and `socket` has the reads and writes.

mod receive;
mod reply;
mod run;
mod socket;

use std::future::poll_fn;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use self::reply::ReplyOptions;
use self::socket::{Closed, Socket};
use super::backend::Caller;
use super::connections::{Control, Phase};
use super::core::Core;
use crate::api::{Answer, Backend};
use crate::coordinator::Reservation;
use crate::http::Parser;
use crate::protocol::Now;

/// Serves an accepted socket on this core, until either side closes it.
pub fn start(core: &'static Core, stream: std::net::TcpStream, peer: IpAddr) {
    let control = Rc::new(Control::default());
    control.enter(Phase::New, Now::steady());
    let key = core.connections.add(control.clone());
    monoio::spawn(async move {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        control.set_waker(waker);
        if let Ok(socket) = Socket::new(stream, control.clone()) {
            let mut connection = Connection::new(Caller::new(core, control), socket, peer);
            let _ = connection.serve().await;
        }
        core.connections.remove(key);
        core.hub.connections.fetch_sub(1, Relaxed);
    });
}

struct Connection {
    caller: Caller,
    socket: Socket,
    peer: IpAddr,
    parser: Parser,
    input: Vec<u8>,
    /// This covers `input` while it is larger than a small request.
    input_reservation: Reservation,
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
            parser: Parser::default(),
            input: Vec::new(),
            input_reservation: Reservation::default(),
            output: Vec::new(),
            now: Now::steady(),
        }
    }

    async fn serve(&mut self) -> Result<(), Closed> {
        loop {
            // The refusal is boxed, because every task has space for what lives across an await.
            let received = self.receive_request().await?.map_err(Box::new);
            let (answer, mut options) = match received {
                Ok(()) => self.run_request().await?,
                Err(refusal) => self.refuse(*refusal),
            };
            self.record(&answer);
            if self.caller.control.is_evicted() || self.caller.core.connections.is_stopping() {
                options.keep_alive = false;
            }
            let stays_open = self.reply(answer, options).await?;
            if !stays_open {
                return self.close().await;
            }
            self.socket.take_turn().await;
        }
    }

    /// Counts and logs a request, which began when the clock was last read.
    fn record(&mut self, answer: &Answer) {
        let started = self.now;
        self.now = Now::steady();
        let duration = self.now - started;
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
            tracing::info!(route, status, duration_ms, client = %answer.client, "request");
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
