//! Sends one reply, whole or as a stream.

use std::future::poll_fn;
use std::mem::take;
use std::pin::pin;
use std::task::{Poll, ready};

use super::Connection;
use super::run::poll_hang_up;
use super::socket::Closed;
use crate::api::{Answer, Stream};
use crate::config::limits::{OUTPUT_GATHERED_BYTES_MAX, REPLY_TIMEOUT};
use crate::http::{Envelope, Framing, Method, Request, write_chunk};
use crate::protocol::{Now, Refusal};
use crate::server::connections::Phase;

/// How a request asks to be answered.
#[derive(Clone, Copy)]
pub(super) struct ReplyOptions {
    pub head_only: bool,
    pub keep_alive: bool,
    pub http_1_0: bool,
}

impl ReplyOptions {
    pub fn of(request: &Request<'_>) -> Self {
        Self {
            head_only: request.method == Method::Head,
            keep_alive: request.keep_alive,
            http_1_0: request.http_1_0,
        }
    }

    fn framing(self, answer: &Answer) -> Framing {
        let first_bytes = answer.response.body.len() as u64;
        let Some(stream) = &answer.stream else {
            return Framing::Length(first_bytes);
        };
        match stream.size() {
            Some(rest_bytes) => Framing::Length(first_bytes + rest_bytes),
            None if self.http_1_0 => Framing::UntilClose,
            None => Framing::Chunked,
        }
    }
}

impl Connection {
    /// Returns whether the connection stays open. A small reply may be left in `output`, to go out
    /// together with the next.
    ///
    /// The head is written before the future is made, so that a stream does not keep the whole answer.
    pub(super) fn reply(
        &mut self,
        answer: Answer,
        options: ReplyOptions,
    ) -> impl Future<Output = Result<bool, Closed>> {
        let framing = options.framing(&answer);
        let Answer {
            response,
            stream,
            held,
            ..
        } = answer;
        let keep_alive = options.keep_alive && !response.closes && framing != Framing::UntilClose;
        let envelope = Envelope {
            date: &self.caller.core.date.borrow(),
            framing,
            keep_alive,
            http_1_0: options.http_1_0,
        };
        let mut rest = None;
        match stream {
            _ if options.head_only => response.write_head(envelope, &mut self.output),
            Some(stream) => {
                response.write_head(envelope, &mut self.output);
                rest = Some((response.body, stream));
            }
            None => response.write_whole(envelope, &mut self.output),
        }
        async move {
            if let Some((body, stream)) = rest {
                self.send_stream(body, stream, framing).await?;
            }
            if self.output.len() >= OUTPUT_GATHERED_BYTES_MAX {
                self.flush().await?;
            }
            drop(held);
            Ok(keep_alive)
        }
    }

    /// The status has gone out, so a failure can only be shown by cutting the reply short.
    async fn send_stream(
        &mut self,
        mut piece: Vec<u8>,
        mut stream: Box<Stream>,
        framing: Framing,
    ) -> Result<(), Closed> {
        let deadline = self.now + stream.timeout();
        loop {
            let Ok(has_more) = self.next_piece(&mut stream, &mut piece).await else {
                return Err(self.socket.abandon());
            };
            // Whatever came after a token's removal must not reach its holder.
            if self.visitor().client.is_revoked() {
                return Err(self.socket.abandon());
            }
            self.queue_piece(take(&mut piece), framing);
            if !has_more {
                break;
            }
            self.now = Now::steady();
            self.socket.turn.mark(self.now);
            let output = take(&mut self.output);
            self.socket.send(output, self.now, deadline).await?;
            self.caller.control.enter(Phase::Running, self.now);
            self.socket.turn.pause_if_over().await;
            let must_end =
                self.caller.core.connections.is_stopping() || self.caller.control.ends_holds();
            if must_end && stream.is_open_ended() {
                break;
            }
        }
        if framing == Framing::Chunked {
            write_chunk(&[], &mut self.output);
        }
        Ok(())
    }

    /// A piece may come from the disk or from a wait, and either ends the connection's turn. During a
    /// wait the socket is watched for a hang-up.
    async fn next_piece(
        &mut self,
        stream: &mut Stream,
        piece: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        let control = &self.caller.control;
        let mut next = pin!(stream.next(&self.caller, piece));
        poll_fn(|context| {
            loop {
                if let Poll::Ready(outcome) = next.as_mut().poll(context) {
                    return Poll::Ready(outcome);
                }
                self.socket.turn.end();
                if control.phase() != Phase::Holding || control.ends_holds() {
                    return Poll::Pending;
                }
                ready!(poll_hang_up(&mut self.socket, 0, &mut self.input, context));
                // The wait ends when the stream is polled again.
                control.hang_up();
            }
        })
        .await
    }

    fn queue_piece(&mut self, piece: Vec<u8>, framing: Framing) {
        // An empty chunk would end the body.
        if piece.is_empty() {
            return;
        }
        if framing == Framing::Chunked {
            write_chunk(&piece, &mut self.output);
        } else if self.output.is_empty() {
            self.output = piece;
        } else {
            self.output.extend(piece);
        }
    }

    /// Sends whatever has gathered in `output`.
    pub(super) async fn flush(&mut self) -> Result<(), Closed> {
        let output = take(&mut self.output);
        self.socket
            .send(output, self.now, self.now + REPLY_TIMEOUT)
            .await
    }
}
