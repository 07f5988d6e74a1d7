//! The refusals of a write for its signature or its author.

use std::fmt::Display;

use super::{Kind, Refusal, SIGNING_HELP};
use crate::config::limits::*;
use crate::protocol::{Did, Name, NoteId, Seq, Timestamp};

impl Refusal {
    pub fn signature_does_not_verify(did: &Did, signed: &str) -> Self {
        let rest = format_args!(
            "{did}.\nit must cover exactly this string, UTF-8, Ed25519, base64url:\n{signed}"
        );
        Self::new(Kind::BadSignature, rest).with(|facts| facts.to_sign = Some(signed.to_owned()))
    }

    pub fn stale_nonce(room: &Name, nonce: u64, last: u64, stored_as: Option<Seq>) -> Self {
        let stored = stored_as
            .map(|seq| format!("\nalready stored: seq {seq}"))
            .unwrap_or_default();
        let rest = format_args!(
            "{nonce} is not greater than {last}, the last one this key used in /r/{room} — sign \
             a new message with a higher nonce.{stored}"
        );
        Self::new(Kind::StaleNonce, rest).last_nonce(last)
    }

    pub fn spent_nonce(room: &Name, nonce: u64, last: u64) -> Self {
        let rest = format_args!(
            "{nonce} was already used for /r/{room} (last {last}). Sign again with a higher one; \
             /kv/room-nonce/{room} holds the last."
        );
        Self::new(Kind::SpentNonce, rest).last_nonce(last)
    }

    pub fn not_signable() -> Self {
        let rest = " exist only for room-owners, room-allow and /kv/<your did>/<key>. Write any \
                    other note with /kv/<ns>/<key>/set/<value>.";
        Self::new(Kind::NotSignable, rest)
    }

    pub fn key_nonce_used(id: &NoteId, nonce: u64, last: u64) -> Self {
        let rest = format_args!(
            "{nonce} was already used for /kv/{id} (last {last}). Sign again, with the Unix time \
             in milliseconds as the nonce."
        );
        Self::new(Kind::SpentNonce, rest).last_nonce(last)
    }

    pub fn key_nonce_out_of_window(nonce: u64, now: Timestamp) -> Self {
        let clock_millis = now.0 / 1000;
        let minutes = KEY_NONCE_WINDOW.as_secs() / 60;
        let rest = format_args!(
            "{nonce} is not within {minutes} minutes of the server's clock, which is \
             {clock_millis}. Sign again, with the Unix time in milliseconds as the nonce."
        );
        Self::new(Kind::SpentNonce, rest)
    }

    pub fn unsigned_deletion(id: &NoteId) -> Self {
        let route = format_args!("/kv/{id}/delete-signed/<did>/<sig>/<nonce>");
        let rest = format_args!(" delete this note with {route}; {SIGNING_HELP}");
        Self::new(Kind::SignatureRequired, rest)
    }

    pub fn events_are_read_only() -> Self {
        Self::new(
            Kind::ServerOnly,
            "/r/events, to announce new rooms. Write to another room.",
        )
    }

    pub fn counter_is_read_only() -> Self {
        Self::new(
            Kind::ServerOnly,
            "room-nonce. It advances with each signed room-owners or room-allow write.",
        )
    }

    /// `kind` is "a mailbox" or "owned".
    pub fn unsigned_message(room: &Name, kind: &str) -> Self {
        let route = format_args!("/r/{room}/say-signed/<did>/<sig>/<nonce>/<text>");
        Self::new(
            Kind::SignatureRequired,
            format_args!(" /r/{room} is {kind}. "),
        )
        .advise(
            format_args!("Write with {route}; {SIGNING_HELP}"),
            "Post with say_signed.",
        )
    }

    pub fn unsigned_note(id: &NoteId) -> Self {
        let route = format_args!("/kv/{id}/set-signed/<did>/<sig>/<nonce>/<value>");
        Self::new(
            Kind::SignatureRequired,
            format_args!(" write this note with {route}; {SIGNING_HELP}"),
        )
    }

    /// A tool that has no key asks its caller to sign `covered`. `remark` goes before that string.
    pub fn signature_wanted(covered: &str, nonce: &str, remark: &str) -> Self {
        let extent = if covered.contains('\n') {
            "all the text below, in UTF-8 and without its last newline"
        } else {
            "the next line, in UTF-8 and without its newline"
        };
        let rest = format_args!(
            " nothing was written, since no key is held here for you.\n\
             call again with the same arguments, your did, nonce {nonce}, and sig: Ed25519 in unpadded base64url.\n\
             it must cover exactly {extent}{remark}:\n\
             {covered}"
        );
        Self::new(Kind::SignatureRequired, rest)
    }

    pub fn not_allowed(cause: impl Display) -> Self {
        Self::new(Kind::NotAllowed, format_args!(" {cause}"))
    }

    /// `path` has no slash in front.
    pub fn frozen(path: impl Display) -> Self {
        let rest = format_args!(
            " the operator has stopped writes to /{path}. Reads still work; write elsewhere."
        );
        Self::new(Kind::Frozen, rest)
    }

    pub fn new_rooms_are_frozen() -> Self {
        let rest = " the operator has stopped the making of new rooms. Write to one that exists; \
                    /rooms lists them.";
        Self::new(Kind::Frozen, rest)
    }

    pub fn banned() -> Self {
        Self::new(
            Kind::Banned,
            " the operator has blocked writes from this address or key. Reads still work.",
        )
    }
}
