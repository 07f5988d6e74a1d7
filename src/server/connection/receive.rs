//! Receives one request, within its timeouts and the memory that it may have.

use super::socket::{Closed, Received};
use super::{Connection, ReplyOptions};
use crate::api::{Answer, Backend};
use crate::config::limits::{INPUT_BYTES_MIN, SMALL_REQUEST_BYTES_MAX};
use crate::http::{Method, ParseStatus, Parser};
use crate::protocol::{Now, Refusal, Timestamp};
use crate::server::connections::Phase;

impl Connection {
    /// Reads until a request is complete, or must be refused.
    pub(super) async fn receive_request(&mut self) -> Result<Result<(), Refusal>, Closed> {
        loop {
            let body_bytes_max = self.caller.service().shared.settings.note_body_bytes_max();
            let phase = match self.parser.advance(&mut self.input, body_bytes_max) {
                Ok(ParseStatus::Complete) => return Ok(Ok(())),
                Ok(ParseStatus::NeedsHead) => self.phase_before_body(),
                Ok(ParseStatus::NeedsBody { send_continue }) => {
                    if send_continue {
                        self.output
                            .extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                    }
                    Phase::Body
                }
                Err(refusal) => return Ok(Err(refusal)),
            };
            // The client may be waiting for the earlier replies before it sends any more.
            self.flush().await?;
            self.enter_once(phase);
            let capacity = self.capacity_for_a_read();
            let held_bytes = capacity + self.parser.decoded_bytes();
            if held_bytes > self.input_bytes_allowed()
                && let Err(refusal) = Box::pin(self.reserve_input(held_bytes)).await
            {
                return Ok(Err(refusal));
            }
            self.input.reserve_exact(capacity - self.input.len());
            // A client that always has a byte ready never makes a read wait, so the timeout is
            // checked here as well.
            let is_mid_request = matches!(phase, Phase::Head | Phase::Body);
            if is_mid_request && self.caller.control.is_interrupted() {
                return Ok(Err(Refusal::timeout()));
            }
            // The same client could keep the core for as long as it sends, with empty lines if need be.
            if is_mid_request || !self.input.is_empty() {
                self.socket.turn.mark(Now::steady());
            }
            match self.socket.receive(&mut self.input).await {
                Received::Bytes => {}
                Received::Interrupted if is_mid_request => {
                    // The interrupted read took the buffer, into which the parser's offsets point.
                    self.parser = Parser::default();
                    return Ok(Err(Refusal::timeout()));
                }
                Received::Interrupted | Received::End => return Err(Closed),
            }
        }
    }

    fn phase_before_body(&self) -> Phase {
        if self.parser.has_begun(&self.input) {
            Phase::Head
        } else if self.caller.control.phase() == Phase::New {
            Phase::New
        } else {
            Phase::Idle
        }
    }

    /// A phase is not entered again, so that its timeout is a total however slowly its bytes come.
    fn enter_once(&self, phase: Phase) {
        let control = &self.caller.control;
        if control.phase() == phase {
            return;
        }
        // A connection becomes idle right after a reply, when the clock has just been read.
        let now = match phase {
            Phase::Idle => self.now,
            _ => Now::steady(),
        };
        control.enter(phase, now);
    }

    /// The buffer grows as the bytes really arrive, so that announcing a large body holds no memory.
    fn capacity_for_a_read(&self) -> usize {
        let mut capacity = self.input.capacity();
        if self.input.len() == capacity {
            capacity *= 2;
        }
        capacity.max(INPUT_BYTES_MIN)
    }

    fn input_bytes_allowed(&self) -> usize {
        match self.input_reservation.as_deref() {
            Some((reservation, _)) => reservation.bytes(),
            None => SMALL_REQUEST_BYTES_MAX,
        }
    }

    /// Pays for a large request from the budget, and from its client's share once that is known.
    async fn reserve_input(&mut self, bytes: usize) -> Result<(), Refusal> {
        let is_identified = self.can_identify();
        if is_identified {
            self.identify().await;
        }
        // The old reservation goes first, so that the two are never counted together.
        self.input_reservation = None;
        let service = self.caller.service();
        let budget = &service.shared.budget;
        let reservation = budget.reserve_request(bytes)?;
        let mut share = None;
        if is_identified {
            let visitor = self.visitor();
            if visitor.is_banned(service, self.caller.core.index, None, Timestamp::now()) {
                return Err(Refusal::banned_from_buffers());
            }
            share = Some(budget.share_request(&visitor.client, bytes)?);
        }
        self.input_reservation = Some(Box::new((reservation, share)));
        Ok(())
    }

    /// Answers a request that could not be read. The framing is lost, so the connection will close.
    pub(super) fn refuse(&mut self, refusal: Refusal) -> (Answer, ReplyOptions) {
        let fragment = self.parser.fragment(&self.input);
        let options = ReplyOptions {
            head_only: fragment.method == Method::Head,
            keep_alive: false,
            http_1_0: false,
        };
        let answer = Answer::unrouted(refusal, &fragment, self.caller.service());
        self.input = Vec::new();
        self.input_reservation = None;
        self.parser = Parser::default();
        self.now = Now::steady();
        (answer, options)
    }
}
