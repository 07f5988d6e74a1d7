//! Receives one request, within its timeouts and the memory that it may have.

use super::socket::{Closed, Received};
use super::{Connection, ReplyOptions};
use crate::api::{Answer, Backend};
use crate::config::limits::{INPUT_BYTES_MIN, SMALL_REQUEST_BYTES_MAX};
use crate::coordinator::Reservation;
use crate::http::{Method, ParseStatus, Parser};
use crate::protocol::{Now, Refusal};
use crate::server::connections::Phase;

impl Connection {
    /// Reads until a request is complete, or must be refused.
    pub(super) async fn receive_request(&mut self) -> Result<Result<(), Refusal>, Closed> {
        loop {
            let phase = match self.parser.advance(&mut self.input) {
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
            if let Err(refusal) = self.make_space() {
                return Ok(Err(refusal));
            }
            // A client that always has a byte ready never makes a read wait, so the timeout is
            // checked here as well.
            let is_mid_request = matches!(phase, Phase::Head | Phase::Body);
            if is_mid_request && self.caller.control.is_interrupted() {
                return Ok(Err(Refusal::timeout()));
            }
            match self.socket.receive(&mut self.input).await {
                Received::Bytes => {}
                Received::Interrupted if is_mid_request => return Ok(Err(Refusal::timeout())),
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

    /// Leaves room in `input` for another read. Memory past the small size is reserved as the bytes
    /// really arrive, so that announcing a large body holds none.
    fn make_space(&mut self) -> Result<(), Refusal> {
        let length = self.input.len();
        let mut capacity = self.input.capacity();
        if length == capacity {
            capacity *= 2;
        }
        capacity = capacity.max(INPUT_BYTES_MIN);
        let held_bytes = capacity + self.parser.decoded_bytes();
        if held_bytes > SMALL_REQUEST_BYTES_MAX && held_bytes > self.input_reservation.bytes() {
            // The old reservation goes first, so that the two are never counted together.
            self.input_reservation = Reservation::default();
            let budget = &self.caller.service().shared.budget;
            self.input_reservation = budget.reserve_request(held_bytes)?;
        }
        self.input.reserve_exact(capacity - length);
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
        let answer = Answer::unrouted(refusal, &fragment, self.caller.service(), self.peer);
        self.input = Vec::new();
        self.input_reservation = Reservation::default();
        self.parser = Parser::default();
        self.now = Now::steady();
        (answer, options)
    }
}
