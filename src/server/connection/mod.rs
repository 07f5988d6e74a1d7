//! One connection: read a request, run it, send its reply, and again.

mod socket;

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use self::socket::{Closed, Received, Socket};
use super::backend::Caller;
use super::connections::{Control, Phase};
use super::core::Core;
use crate::api::{self, Answer, Backend, Stream};
use crate::config::limits::{SMALL_REQUEST_BYTES_MAX, STREAM_TIMEOUT};
use crate::coordinator::Reservation;
use crate::http::{Envelope, Framing, Method, ParseStatus, Parser, write_chunk};
use crate::protocol::{Now, Refusal};
use crate::{mcp, web};

/// Holds most requests whole. A connection that has needed more keeps up to the second size, to save a read.
const INPUT_BYTES_MIN: usize = 384;
const INPUT_BYTES_KEPT: usize = 2048;
/// Replies to pipelined requests are sent together, until there is this much of them.
const OUTPUT_BYTES_GATHERED: usize = 8 * 1024;
/// How much a client may send behind a held request before the rest is left in the socket.
const EARLY_BYTES_MAX: usize = 4 * 1024;
const HEAD_BYTES_TYPICAL: usize = 320;

pub fn start(core: &'static Core, stream: std::net::TcpStream, peer: IpAddr) {
    let control = Rc::new(Control::default());
    control.enter(Phase::New, Now::steady());
    let key = core.connections.add(control.clone());
    monoio::spawn(async move {
        control.set_waker(poll_fn(|context| Poll::Ready(context.waker().clone())).await);
        if let Ok(socket) = Socket::new(stream, control.clone()) {
            let (parser, input, input_reservation, output) = Default::default();
            let caller = Caller::new(core, control);
            let now = Now::steady();
            let _ = Connection {
                caller,
                socket,
                peer,
                parser,
                input,
                input_reservation,
                output,
                now,
            }
            .serve()
            .await;
        }
        core.connections.remove(key);
        core.hub.connections.fetch_sub(1, Relaxed);
    });
}

/// How a request asks to be answered.
#[derive(Clone, Copy)]
struct ReplyOptions {
    head_only: bool,
    keep_alive: bool,
    http_1_0: bool,
}

struct Connection {
    caller: Caller,
    socket: Socket,
    peer: IpAddr,
    parser: Parser,
    input: Vec<u8>,
    input_reservation: Reservation,
    output: Vec<u8>,
    /// The steady clock as last read. Timeouts are coarse, so it need not be read for each.
    now: Duration,
}

impl Connection {
    async fn serve(&mut self) -> Result<(), Closed> {
        loop {
            let received = self.receive_request().await?.map_err(Box::new);
            let (answer, mut options) = match received {
                Ok(()) => self.run_request().await?,
                Err(refusal) => self.refuse(*refusal),
            };
            self.record(&answer);
            options.keep_alive &=
                !self.caller.control.is_evicted() && !self.caller.core.connections.is_stopping();
            if !self.reply(answer, options).await? {
                self.flush().await?;
                if !self.caller.control.is_evicted() {
                    Box::pin(self.socket.drain()).await;
                }
                return Ok(());
            }
            self.socket.take_turn().await;
        }
    }

    /// Reads until a request is complete, or must be refused.
    async fn receive_request(&mut self) -> Result<Result<(), Refusal>, Closed> {
        loop {
            let phase = match self.parser.advance(&mut self.input) {
                Ok(ParseStatus::Complete) => return Ok(Ok(())),
                Err(refusal) => return Ok(Err(refusal)),
                Ok(ParseStatus::NeedsBody { send_continue }) => {
                    if send_continue {
                        self.output
                            .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                    }
                    Phase::Body
                }
                Ok(ParseStatus::NeedsHead) if self.parser.has_begun(&self.input) => Phase::Head,
                Ok(ParseStatus::NeedsHead) if self.caller.control.phase() == Phase::New => {
                    Phase::New
                }
                Ok(ParseStatus::NeedsHead) => Phase::Idle,
            };
            self.flush().await?;
            // Each phase's timeout is a total, however slowly its bytes come.
            if self.caller.control.phase() != phase {
                self.caller.control.enter(
                    phase,
                    if phase == Phase::Idle {
                        self.now
                    } else {
                        Now::steady()
                    },
                );
            }
            if let Err(refusal) = self.make_space() {
                return Ok(Err(refusal));
            }
            let received = match phase {
                Phase::Head | Phase::Body if self.caller.control.is_interrupted() => {
                    Received::Interrupted
                }
                _ => self.socket.receive(&mut self.input).await,
            };
            match (received, phase) {
                (Received::Bytes, _) => {}
                (Received::Interrupted, Phase::Head | Phase::Body) => {
                    return Ok(Err(Refusal::timeout()));
                }
                (Received::Interrupted | Received::End, _) => return Err(Closed),
            }
        }
    }

    /// Leaves room in `input` for another read. Memory past the small size is reserved as the bytes really arrive.
    fn make_space(&mut self) -> Result<(), Refusal> {
        let length = self.input.len();
        let capacity = self.input.capacity();
        let wanted = if length == capacity {
            2 * length
        } else {
            capacity
        }
        .max(INPUT_BYTES_MIN);
        let held = wanted + self.parser.decoded_bytes();
        if held > SMALL_REQUEST_BYTES_MAX.max(self.input_reservation.bytes()) {
            self.input_reservation = Reservation::default();
            self.input_reservation = self.caller.service().shared.budget.reserve_request(held)?;
        }
        self.input.reserve_exact(wanted - length);
        Ok(())
    }

    fn refuse(&mut self, refusal: Refusal) -> (Answer, ReplyOptions) {
        let fragment = self.parser.fragment(&self.input);
        let options = ReplyOptions {
            head_only: fragment.method == Method::Head,
            keep_alive: false,
            http_1_0: false,
        };
        let answer = Answer::unrouted(refusal, &fragment, self.caller.service(), self.peer);
        (self.input, self.parser, self.input_reservation) = Default::default();
        self.now = Now::steady();
        (answer, options)
    }

    async fn run_request(&mut self) -> Result<(Answer, ReplyOptions), Closed> {
        let request = self.parser.request(&self.input);
        let control = &self.caller.control;
        let mut early = Vec::new();
        let mut sent = Ok(());
        let options = ReplyOptions {
            head_only: request.method == Method::Head,
            keep_alive: request.keep_alive,
            http_1_0: request.http_1_0,
        };
        let answer = {
            let mut answer = pin!({
                let now = Now::read();
                self.now = now.steady;
                control.enter(Phase::Running, now.steady);
                api::answer::<mcp::Routes, web::Routes>(&self.caller, &request, self.peer, now)
            });
            loop {
                // Ready with `None` when the request is held while earlier replies have not been sent.
                let polled = poll_fn(|context| {
                    loop {
                        if let Poll::Ready(answer) = answer.as_mut().poll(context) {
                            return Poll::Ready(Some(answer));
                        }
                        self.socket.steps_this_turn = 0;
                        if control.phase() != Phase::Holding || control.ends_holds() {
                            return Poll::Pending;
                        }
                        if !self.output.is_empty() {
                            return Poll::Ready(None);
                        }
                        if self.parser.bytes_behind(&self.input) + early.len() >= EARLY_BYTES_MAX {
                            std::task::ready!(self.socket.poll_hang_up(context));
                            control.hang_up();
                            continue;
                        }
                        match std::task::ready!(self.socket.poll_ahead(context)) {
                            bytes if bytes.is_empty() => control.hang_up(),
                            bytes => early.extend(bytes),
                        }
                    }
                });
                if let Some(answer) = polled.await {
                    break answer;
                }
                let earlier = std::mem::take(&mut self.output);
                sent = Box::pin(self.socket.send(earlier, self.now, Duration::MAX)).await;
                if sent.is_err() {
                    control.hang_up();
                }
                control.enter(Phase::Holding, self.now);
            }
        };
        self.parser.finish(&mut self.input);
        self.input.extend(early);
        if self.input.len() < INPUT_BYTES_KEPT {
            self.input.shrink_to(INPUT_BYTES_KEPT);
            self.input_reservation = Reservation::default();
        }
        sent.map(|()| (answer, options))
    }

    /// The request began when the clock was last read.
    fn record(&mut self, answer: &Answer) {
        let started = std::mem::replace(&mut self.now, Now::steady());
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

    /// Returns whether the connection stays open. A small reply may be left in `output`, to go with the next.
    async fn reply(&mut self, answer: Answer, options: ReplyOptions) -> Result<bool, Closed> {
        let Answer {
            response,
            stream,
            reservation,
            ..
        } = answer;
        let framing = match stream.as_ref().map_or(Some(0), |stream| stream.size()) {
            Some(rest) => Framing::Length(response.body.len() as u64 + rest),
            None if options.http_1_0 => Framing::UntilClose,
            None => Framing::Chunked,
        };
        let keep_alive = options.keep_alive && !response.closes && framing != Framing::UntilClose;
        self.output
            .reserve(HEAD_BYTES_TYPICAL + response.body.len());
        let date = &self.caller.core.date;
        let http_1_0 = options.http_1_0;
        response.write_head(
            Envelope {
                date: &date.borrow(),
                framing,
                keep_alive,
                http_1_0,
            },
            &mut self.output,
        );
        match stream {
            _ if options.head_only => {}
            Some(stream) => Box::pin(self.send_stream(response.body, stream, framing)).await?,
            None => self.output.extend_from_slice(&{ response }.body),
        }
        if self.output.len() >= OUTPUT_BYTES_GATHERED {
            self.flush().await?;
        }
        drop(reservation);
        Ok(keep_alive)
    }

    /// The status has gone out, so a failure can only be shown by cutting the reply short.
    async fn send_stream(
        &mut self,
        mut piece: Vec<u8>,
        mut stream: Box<Stream>,
        framing: Framing,
    ) -> Result<(), Closed> {
        let deadline = self.now + STREAM_TIMEOUT;
        loop {
            let more = stream
                .next(&self.caller, &mut piece)
                .await
                .map_err(|_| self.socket.abandon())?;
            match framing {
                Framing::Chunked if !piece.is_empty() => {
                    write_chunk(&std::mem::take(&mut piece), &mut self.output)
                }
                _ if self.output.is_empty() => self.output = std::mem::take(&mut piece),
                _ => self.output.extend(std::mem::take(&mut piece)),
            }
            if !more {
                break;
            }
            self.now = Now::steady();
            self.socket
                .send(std::mem::take(&mut self.output), self.now, deadline)
                .await?;
            self.caller.control.enter(Phase::Running, self.now);
            self.socket.take_turn().await;
        }
        if framing == Framing::Chunked {
            write_chunk(&[], &mut self.output);
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Closed> {
        self.socket
            .send(std::mem::take(&mut self.output), self.now, Duration::MAX)
            .await
    }
}
