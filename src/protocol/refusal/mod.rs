//! Every way in which the server says no. One table gives the status, the body's start and the
//! OpenAPI entry.

mod bodies;

use std::fmt;

pub use bodies::{refill_rate, retry_seconds};

/// Defines `Kind` from rows of the form `Name = status "opening of the body": "meaning",`.
macro_rules! kinds {
    ($($kind:ident = $status:literal $opening:literal: $meaning:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn status(self) -> u16 {
                match self { $(Self::$kind => $status),* }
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
    BadRequest = 400 "bad request:":
        "The HTTP request is malformed or its framing is ambiguous.",
    BadName = 400 "bad name":
        "A room, nick, namespace or key is not a valid name.",
    EmptyText = 400 "empty text:":
        "Nothing is left of the text after the sweep.",
    TextTooLong = 400 "text too long:":
        "The text has too many code points after the sweep, or with `lines=1` too many bytes.",
    NotJson = 400 "body must be JSON":
        "The body is not one JSON object.",
    BadField = 400 "bad ":
        "The field or parameter that the body names is missing or malformed.",
    NotSignable = 400 "signed note writes":
        "Only room-owners, room-allow and a key's own namespace take signed note writes.",
    StaleNonce = 400 "nonce ":
        "The nonce is not above the last that this key used in this room.",
    RoomLimit = 400 "room limit reached":
        "The server holds as many rooms as it may.",
    StorageFull = 400 "room storage is full":
        "Rooms together fill their budget, so no new one is made.",
    NoteLimit = 400 "note limit reached":
        "The namespace or the server holds as many notes as it may.",
    Unauthorized = 401 "unauthorized:":
        "The token is unknown, or the server needs a token and the request has none.",
    BadSignature = 403 "signature does not verify for ":
        "The signature does not cover the string that the body shows.",
    SpentNonce = 403 "nonce ":
        "The nonce is not above the note's last, or for a key's note not near the clock.",
    ServerOnly = 403 "only the server writes ":
        "The events room and room-nonce notes take no writes.",
    SignatureRequired = 403 "signature required:":
        "A mailbox, an owned room, an ownership note or a key's note got an unsigned write.",
    NotAllowed = 403 "not allowed:":
        "The signer may not write here, or the room cannot be claimed or the note deleted.",
    Banned = 403 "banned:":
        "The operator has banned this client or key from writes, and from large requests and replies.",
    Frozen = 403 "frozen:":
        "The operator has stopped writes to this room, namespace or note, or the making of new rooms.",
    NoNote = 404 "no note ":
        "The note does not exist.",
    NoRoute = 404 "no route matched":
        "The path is no route; the body is a map of those that are.",
    NotConfigured = 404 "not configured:":
        "The document needs a setting that the operator has not given.",
    WrongMethod = 405 "method not allowed:":
        "The path does not take this method; Allow lists those that it does.",
    Timeout = 408 "request timeout:":
        "The request's head or body took too long to arrive.",
    Conflict = 409 "note ":
        "The note's condition did not hold; the body ends with its current value.",
    BodyTooLarge = 413 "body too large:":
        "The request body is over the limit.",
    UriTooLong = 414 "URL too long:":
        "The request line is over the limit.",
    Duplicate = 422 "duplicate text:":
        "The room has just accepted several copies of this text.",
    RateLimited = 429 "rate limited:":
        "The client's read or write budget is spent.",
    TooManyGuesses = 429 "rate limited: too many wrong tokens":
        "The client's address has spent its read budget on wrong tokens.",
    CreationLimited = 429 "room-creation budget spent:":
        "The client has made as many rooms today as it may.",
    NoWaiterSlot = 429 "too many waiting:":
        "A stream needs a waiting slot, and the client or the server has none free.",
    HeadersTooLarge = 431 "headers too large:":
        "The request has too many headers, or too many bytes of them.",
    UnknownCoding = 501 "not implemented:":
        "The body uses a transfer coding other than chunked.",
    Busy = 503 "busy:":
        "Memory for large requests and replies is in use. Nothing was stored.",
    CannotStore = 503 "cannot store:":
        "The server's disk is full or failing. Nothing was stored.",
    CannotRead = 503 "cannot read:":
        "Stored data is damaged or unreadable. Nothing was stored.",
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    kind: Kind,
    body: String,
    retry_after_seconds: Option<u64>,
}

impl Refusal {
    /// `rest` continues the kind's opening, and has no final newline.
    pub fn new(kind: Kind, rest: impl fmt::Display) -> Self {
        Self {
            kind,
            body: format!("{} {}{rest}\n", kind.status(), kind.opening()),
            retry_after_seconds: None,
        }
    }

    fn retry_after(self, seconds: u64) -> Self {
        Self {
            retry_after_seconds: Some(seconds),
            ..self
        }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn body(&self) -> &str {
        &self.body
    }

    pub fn into_body(self) -> String {
        self.body
    }

    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.retry_after_seconds
    }
}
