//! Runs one request through the routes, and watches the socket while the request is held.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use super::socket::{Closed, Socket};
use super::{Connection, ReplyOptions};
use crate::api::{self, Answer};
use crate::config::limits::{EARLY_INPUT_BYTES_MAX, INPUT_KEPT_BYTES_MAX, REPLY_TIMEOUT};
use crate::protocol::Now;
use crate::server::connections::Phase;
use crate::{mcp, web};

/// Why a running request has come back to its connection.
enum Step {
    Answered(Answer),
    /// The request is held, and the replies to earlier ones must not wait for it.
    SendEarlierReplies,
}

impl Connection {
    pub(super) async fn run_request(&mut self) -> Result<(Answer, ReplyOptions), Closed> {
        let request = self.parser.request(&self.input);
        let options = ReplyOptions::of(&request);
        let visitor = self
            .visitor
            .as_ref()
            .expect("the sender has been identified");
        let control = &self.caller.control;
        // The request borrows `input`, so what arrives while it is held is kept apart.
        let mut early_input = Vec::new();
        let mut sent = Ok(());
        let answer = {
            // The clock's reading is in a block of its own, so that the task need not keep it.
            let mut answer = pin!({
                let now = Now::read();
                self.now = now.steady;
                self.socket.turn.mark(now.steady);
                control.enter(Phase::Running, now.steady);
                api::answer::<mcp::Routes, web::Routes>(&self.caller, &request, visitor, now)
            });
            loop {
                let step = poll_fn(|context| {
                    loop {
                        // A request that goes on after a wait does so in a new turn.
                        if !self.socket.turn.has_begun() {
                            self.socket.turn.mark(Now::steady());
                        }
                        if let Poll::Ready(answer) = answer.as_mut().poll(context) {
                            return Poll::Ready(Step::Answered(answer));
                        }
                        self.socket.turn.mark(Now::steady());
                        self.socket.turn.end();
                        if control.phase() != Phase::Holding || control.ends_holds() {
                            return Poll::Pending;
                        }
                        if !self.output.is_empty() {
                            return Poll::Ready(Step::SendEarlierReplies);
                        }
                        let pipelined_bytes = self.parser.bytes_behind(&self.input);
                        let socket = &mut self.socket;
                        ready!(poll_hang_up(
                            socket,
                            pipelined_bytes,
                            &mut early_input,
                            context
                        ));
                        // The hold ends when the answer is polled again.
                        control.hang_up();
                    }
                });
                if let Step::Answered(answer) = step.await {
                    break answer;
                }
                let earlier = std::mem::take(&mut self.output);
                sent = Box::pin(
                    self.socket
                        .send(earlier, self.now, self.now + REPLY_TIMEOUT),
                )
                .await;
                if sent.is_err() {
                    control.hang_up();
                }
                control.enter(Phase::Holding, self.now);
            }
        };
        self.finish_request(early_input);
        sent.map(|()| (answer, options))
    }

    /// Steps past the request, and gives back the memory that a large one took.
    fn finish_request(&mut self, early_input: Vec<u8>) {
        self.parser.finish(&mut self.input);
        self.input.extend(early_input);
        if self.input.len() < INPUT_KEPT_BYTES_MAX {
            self.input.shrink_to(INPUT_KEPT_BYTES_MAX);
            self.input_reservation = None;
        }
    }
}

/// Is ready when the client has hung up. What the client sends until then goes to `early_input`,
/// up to a bound past which it is left in the socket.
pub(super) fn poll_hang_up(
    socket: &mut Socket,
    pipelined_bytes: usize,
    early_input: &mut Vec<u8>,
    context: &mut Context<'_>,
) -> Poll<()> {
    while pipelined_bytes + early_input.len() < EARLY_INPUT_BYTES_MAX {
        let bytes = ready!(socket.poll_ahead(context));
        if bytes.is_empty() {
            return Poll::Ready(());
        }
        early_input.extend(bytes);
    }
    socket.poll_hang_up_unread(context)
}
