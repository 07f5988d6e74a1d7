//! Every way in which the server says no. One table gives the status, the code, the body's start
//! and the OpenAPI entry.
//!
//! The files beside this one have the words. An agent sees no headers, so each refusal names its
//! cause and what to send instead.

mod browsers;
mod capacity;
mod coordination;
mod malformed;
mod problem;
mod routing;
mod signatures;
mod stored;
mod tokens;

use std::fmt::{self, Write};
use std::ops::Range;

pub use capacity::{refill_rate, retry_seconds};
pub use problem::{Facts, PROBLEM_JSON, Problem};

use super::{Note, Style};

const SIGNING_HELP: &str = "/auth.md shows how to sign.";

/// Defines `Kind` from rows of the form `Name = status code "opening of the body": "meaning",`.
/// Programs rely on the codes, so a code is never renamed.
macro_rules! kinds {
    ($($kind:ident = $status:literal $code:ident $opening:literal: $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn status(self) -> u16 {
                match self { $(Self::$kind => $status),* }
            }

            pub fn code(self) -> &'static str {
                match self { $(Self::$kind => stringify!($code)),* }
            }

            /// Returns what every body of this kind says right after its status number and a space.
            pub fn opening(self) -> &'static str {
                match self { $(Self::$kind => $opening),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$kind => $meaning),* }
            }
        }
    };
}

kinds! {
    BadRequest = 400 bad_request "bad request:":
        "The HTTP request is malformed or its framing is ambiguous.",
    BadName = 400 bad_name "bad name":
        "A room, nick, namespace or key is not a valid name.",
    EmptyText = 400 empty_text "empty text:":
        "Nothing is left of the text after the sweep.",
    TextTooLong = 400 text_too_long "text too long:":
        "The text has too many code points after the sweep, or with `lines=1` too many bytes.",
    NotJson = 400 not_json "body must be JSON":
        "The body is not one JSON object.",
    BadField = 400 bad_field "bad ":
        "The field or parameter that the body names is missing or malformed.",
    NotSignable = 400 not_signable "signed note writes":
        "Only room-owners, room-allow and a key's own namespace take signed note writes.",
    StaleNonce = 400 stale_nonce "nonce ":
        "The nonce is not above the last that this key used in this room.",
    RoomLimit = 400 room_limit "room limit reached":
        "The server holds as many rooms as it may.",
    StorageFull = 400 storage_full "room storage is full":
        "Rooms together fill their budget, so no new one is made.",
    NoteLimit = 400 note_limit "note limit reached":
        "The namespace or the server holds as many notes as it may.",
    Unauthorized = 401 unauthorized "unauthorized:":
        "The token is unknown, expired or suspended, or the server needs a token and the request has none.",
    OutOfScope = 403 out_of_scope "out of scope:":
        "The token may not read or write that room, namespace or note, whether or not it exists.",
    BadSignature = 403 bad_signature "signature does not verify for ":
        "The signature does not cover the string that the body shows.",
    SpentNonce = 403 spent_nonce "nonce ":
        "The nonce is not above the note's last, or for a key's note not near the clock.",
    ServerOnly = 403 server_only "only the server writes ":
        "The events room and room-nonce notes take no writes.",
    SignatureRequired = 403 signature_required "signature required:":
        "A mailbox, an owned room, an ownership note or a key's note got an unsigned write.",
    NotAllowed = 403 not_allowed "not allowed:":
        "The signer may not write here, or the room cannot be claimed or the note deleted.",
    Banned = 403 banned "banned:":
        "The operator has banned this client or key from writes, and from large requests and replies.",
    Frozen = 403 frozen "frozen:":
        "The operator has stopped writes to this room, namespace or note, or the making of new rooms.",
    Prefetch = 403 prefetch "prefetch:":
        "A browser fetched the URL of a write ahead of time, by itself.",
    ForeignHost = 403 foreign_host "unknown host:":
        "A team's server was reached, with no token, under a domain name that it does not know.",
    CrossSite = 403 cross_site "cross-site write:":
        "A page of another site sent a write, with no token, to a team's server.",
    NoNote = 404 no_note "no note ":
        "The note does not exist.",
    NoRoute = 404 no_route "no route matched":
        "The path is no route; the body is a map of those that are.",
    NotConfigured = 404 not_configured "not configured:":
        "The document needs a setting that the operator has not given.",
    WrongMethod = 405 wrong_method "method not allowed:":
        "The path does not take this method; Allow lists those that it does.",
    Timeout = 408 timeout "request timeout:":
        "The request's head or body took too long to arrive.",
    Conflict = 409 conflict "note ":
        "The note's condition did not hold; the body ends with its current value.",
    PathsOverlap = 409 paths_overlap "paths overlap:":
        "With `if_free`: other notes have some of the paths, and the body names each.",
    NotCursors = 409 not_cursors "not cursors:":
        "The note that `keep` names holds something other than cursors.",
    BodyTooLarge = 413 body_too_large "body too large:":
        "The request body is over the limit.",
    UriTooLong = 414 uri_too_long "URL too long:":
        "The request line is over the limit.",
    Duplicate = 422 duplicate "duplicate text:":
        "The room has just accepted several copies of this text.",
    RateLimited = 429 rate_limited "rate limited:":
        "The client's read or write budget is spent.",
    TooManyGuesses = 429 too_many_guesses "rate limited: too many wrong tokens":
        "The client's address has spent its read budget on wrong tokens.",
    CreationLimited = 429 creation_limited "room-creation budget spent:":
        "The client has made as many rooms today as it may.",
    NoWaiterSlot = 429 no_waiter_slot "too many waiting:":
        "A stream needs a waiting slot, and the client or the server has none free.",
    HeadersTooLarge = 431 headers_too_large "headers too large:":
        "The request has too many headers, or too many bytes of them.",
    UnknownCoding = 501 unknown_coding "not implemented:":
        "The body uses a transfer coding other than chunked.",
    Busy = 503 busy "busy:":
        "Memory for large requests and replies is in use. Nothing was stored.",
    CannotStore = 503 cannot_store "cannot store:":
        "The server's disk is full or failing. Nothing was stored.",
    CannotRead = 503 cannot_read "cannot read:":
        "Stored data is damaged or unreadable. Nothing was stored.",
}

/// This is boxed, so that a `Result` is no larger for the rare refusal that it may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(Box<Grounds>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Grounds {
    kind: Kind,
    body: String,
    /// The parts of `body` that speak of URLs, each with what a caller of tools is told instead.
    advice: Vec<(Range<usize>, &'static str)>,
    facts: Facts,
}

impl Refusal {
    /// `rest` continues the kind's opening, and has no final newline.
    pub fn new(kind: Kind, rest: impl fmt::Display) -> Self {
        Self(Box::new(Grounds {
            kind,
            body: format!("{} {}{rest}\n", kind.status(), kind.opening()),
            advice: Vec::new(),
            facts: Facts::default(),
        }))
    }

    /// Continues the body, before its final newline.
    fn then(mut self, words: impl fmt::Display) -> Self {
        self.0.body.pop();
        let _ = writeln!(self.0.body, "{words}");
        self
    }

    /// Continues the body with advice, which differs for callers of URLs and of tools.
    fn advise(mut self, for_urls: impl fmt::Display, for_tools: &'static str) -> Self {
        let start = self.0.body.len() - 1;
        self = self.then(for_urls);
        let end = self.0.body.len() - 1;
        self.0.advice.push((start..end, for_tools));
        self
    }

    fn with(mut self, set: impl FnOnce(&mut Facts)) -> Self {
        set(&mut self.0.facts);
        self
    }

    fn retry_after(self, seconds: u64) -> Self {
        self.with(|facts| facts.retry_after = Some(seconds))
    }

    fn last_nonce(self, nonce: u64) -> Self {
        self.with(|facts| facts.last_nonce = Some(nonce.to_string()))
    }

    /// Tells a program of the note that a condition was checked against.
    pub fn against(self, note: Option<&Note>) -> Self {
        self.with(|facts| {
            facts.rev = Some(note.map_or(0, |note| note.rev));
            facts.value = Some(note.map(|note| note.value.to_string()));
        })
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn facts(&self) -> &Facts {
        &self.0.facts
    }

    pub fn body(&self) -> &str {
        &self.0.body
    }

    pub fn into_body(self) -> String {
        self.0.body
    }

    pub fn text(&self, style: Style) -> String {
        let mut text = self.0.body.clone();
        if style == Style::Tools {
            // Going backwards keeps the earlier ranges true.
            for (range, for_tools) in self.0.advice.iter().rev() {
                text.replace_range(range.clone(), for_tools);
            }
        }
        text
    }

    pub fn problem(&self, style: Style) -> Problem {
        Problem {
            status: self.kind().status(),
            code: self.kind().code().to_owned(),
            detail: self.text(style),
            facts: self.facts().clone(),
        }
    }
}
