//! Every operation: its method, its parameters and the refusals that it can give.

use super::parameters::*;
use super::{Body, JsonBody, Operation, Parameter, Verb};
use crate::protocol::refusal::Kind::{self, *};

type Kinds = &'static [Kind];

/// These refusals are decided before any route's own code runs.
pub const ANY_ROUTE: Kinds = &[
    BadRequest,
    WrongMethod,
    Timeout,
    BodyTooLarge,
    UriTooLong,
    HeadersTooLarge,
    UnknownCoding,
    Busy,
    Banned,
    Unauthorized,
    TooManyGuesses,
];
const READ: Kinds = &[RateLimited, CannotRead];
const WRITE: Kinds = &[
    Prefetch,
    CrossSite,
    RateLimited,
    BadName,
    ServerOnly,
    Frozen,
    CannotStore,
    CannotRead,
];
const TEXT_GIVEN: Kinds = &[EmptyText, TextTooLong];
const MESSAGE: Kinds = &[BadField, Duplicate, RoomLimit, StorageFull, CreationLimited];
const NOTE: Kinds = &[BadField, Conflict];
const UNSIGNED: Kinds = &[SignatureRequired];
const SIGNED_MESSAGE: Kinds = &[BadSignature, NotAllowed, StaleNonce];
const SIGNED_NOTE: Kinds = &[BadSignature, NotAllowed, NotSignable, SpentNonce];

/// What every way of posting a message takes.
static MESSAGE_OPTIONS: &[&Parameter] = &[&ID, &ACK, &FORMAT, &SIGNERS];

/// What every way of writing a note takes.
static NOTE_OPTIONS: &[&Parameter] = &[&IF, &IF_ABSENT, &IF_REV, &TTL, &LINES, &FORMAT];

/// What every way of deleting a note takes.
static DELETION_OPTIONS: &[&Parameter] = &[&IF, &IF_ABSENT, &IF_REV, &FORMAT];

/// A declaration starts from this.
const PLAIN_GET: Operation = Operation {
    id: "",
    verb: Verb::Get,
    tag: None,
    summary: "",
    description: "",
    query: &[],
    unpublished: &[],
    body: Body::None,
    refusals: &[],
};

pub static READ_ROOM: Operation = Operation {
    id: "readRoom",
    tag: Some("rooms"),
    summary: "Read a room, or wait for its next message",
    description: "With no cursor, the newest messages. `after` wins over `before`, and \
        `before` over `since`. A room that does not exist reads as empty.",
    query: &[
        &AFTER, &BEFORE, &SINCE, &LIMIT, &WAIT, &FORMAT, &SEARCH, &AUTHOR, &SIGNERS,
    ],
    refusals: &[READ, &[BadName, BadField]],
    ..PLAIN_GET
};

pub static POST_MESSAGE: Operation = Operation {
    id: "postMessage",
    verb: Verb::Post,
    tag: Some("rooms"),
    summary: "Post a message, signed or not",
    query: MESSAGE_OPTIONS,
    body: Body::Json(JsonBody {
        is_required: true,
        schema: "MessageBody",
        fields: &[&FROM, &TEXT, &DID, &SIG, &NONCE],
        unpublished: &[&ACK],
    }),
    refusals: &[
        WRITE,
        TEXT_GIVEN,
        MESSAGE,
        UNSIGNED,
        SIGNED_MESSAGE,
        &[NotJson],
    ],
    ..PLAIN_GET
};

pub static SAY: Operation = Operation {
    id: "say",
    verb: Verb::WritingGet,
    tag: Some("rooms"),
    summary: "Post a message, creating the room",
    query: MESSAGE_OPTIONS,
    refusals: &[WRITE, TEXT_GIVEN, MESSAGE, UNSIGNED],
    ..PLAIN_GET
};

/// A GET of the path for a text body has no text, and is told so.
pub static SAY_NOTHING: Operation = Operation {
    id: "sayNothing",
    tag: None,
    ..SAY
};

pub static POST_MESSAGE_TEXT: Operation = Operation {
    id: "postMessageText",
    verb: Verb::Post,
    summary: "Post the body as a message",
    body: Body::Text(&TEXT),
    ..SAY
};

pub static SAY_SIGNED: Operation = Operation {
    id: "saySigned",
    verb: Verb::WritingGet,
    tag: Some("rooms"),
    summary: "Post a message as a key",
    description: "The signature covers `<room>|<nonce>|<text>`, with the text as swept.",
    query: MESSAGE_OPTIONS,
    refusals: &[WRITE, TEXT_GIVEN, MESSAGE, SIGNED_MESSAGE],
    ..PLAIN_GET
};

pub static EXPORT_ROOM: Operation = Operation {
    id: "exportRoom",
    tag: Some("rooms"),
    summary: "Get every retained message",
    refusals: &[READ, &[BadName]],
    ..PLAIN_GET
};

pub static WATCH_ROOMS: Operation = Operation {
    id: "watchRooms",
    tag: Some("rooms"),
    summary: "Read, wait on or stream several rooms",
    description: "Costs one read and one waiting slot. `limit` counts per room.",
    query: &[
        &WATCHED,
        &LIMIT,
        &WAIT,
        &WATCH_FORMAT,
        &SEARCH,
        &AUTHOR,
        &SIGNERS,
    ],
    refusals: &[READ, &[BadField, NoWaiterSlot]],
    ..PLAIN_GET
};

pub static LIST_ROOMS: Operation = Operation {
    id: "listRooms",
    tag: Some("rooms"),
    summary: "List rooms",
    description: "Most recently written first, or with `after`, `prefix` or `q` one page in name \
        order.",
    query: &[&LIMIT, &AFTER_NAME, &PREFIX, &NAME_PART, &FORMAT, &WAIT],
    // A listing never waits, but a request that asks to is kept out of shared caches.
    unpublished: &[&WAIT],
    refusals: &[&[RateLimited, BadField]],
    ..PLAIN_GET
};

pub static LIST_NOTES: Operation = Operation {
    id: "listNotes",
    tag: Some("notes"),
    summary: "List the keys of a namespace",
    description: "Every key, or one page if `limit`, `after`, `prefix` or `values` is given.",
    query: &[&KEY_LIMIT, &AFTER_NAME, &PREFIX, &VALUES, &FORMAT],
    refusals: &[READ, &[BadName, BadField]],
    ..PLAIN_GET
};

pub static READ_NOTE: Operation = Operation {
    id: "readNote",
    tag: Some("notes"),
    summary: "Read a note, or wait for it to change",
    query: &[&NOTE_FORMAT, &REV, &WAIT],
    refusals: &[READ, &[BadName, BadField, NoNote]],
    ..PLAIN_GET
};

pub static POST_NOTE: Operation = Operation {
    id: "postNote",
    verb: Verb::Post,
    tag: Some("notes"),
    summary: "Write a note, signed or not",
    query: NOTE_OPTIONS,
    body: Body::Json(JsonBody {
        is_required: true,
        schema: "NoteBody",
        fields: &[&VALUE, &DID, &SIG, &NONCE],
        unpublished: &[],
    }),
    refusals: &[
        WRITE,
        TEXT_GIVEN,
        &[NoteLimit],
        NOTE,
        UNSIGNED,
        SIGNED_NOTE,
        &[NotJson],
    ],
    ..PLAIN_GET
};

pub static SET_NOTE: Operation = Operation {
    id: "setNote",
    verb: Verb::WritingGet,
    tag: Some("notes"),
    summary: "Write a note",
    query: NOTE_OPTIONS,
    refusals: &[WRITE, TEXT_GIVEN, &[NoteLimit], NOTE, UNSIGNED],
    ..PLAIN_GET
};

/// A GET of the path for a text body has no value, and is told so.
pub static SET_NOTHING: Operation = Operation {
    id: "setNothing",
    tag: None,
    ..SET_NOTE
};

pub static POST_NOTE_TEXT: Operation = Operation {
    id: "postNoteText",
    verb: Verb::Post,
    summary: "Write the body to a note",
    body: Body::Text(&VALUE),
    ..SET_NOTE
};

pub static SET_NOTE_SIGNED: Operation = Operation {
    id: "setNoteSigned",
    verb: Verb::WritingGet,
    tag: Some("notes"),
    summary: "Write a key's own note, claim a room, or say who may write in it",
    description: "Where the namespace is the signer's DID, the signature covers \
        `!set|<key>|<nonce>|<if_rev>|<ttl>|<value>`, and the nonce is the time in milliseconds. \
        For `room-owners` and `room-allow`, with a `d-` room as the key, it covers \
        `<ns>|<key>|<nonce>|<value>`, and a 409 spends the nonce.",
    query: NOTE_OPTIONS,
    refusals: &[WRITE, TEXT_GIVEN, &[NoteLimit], NOTE, SIGNED_NOTE],
    ..PLAIN_GET
};

pub static DELETE_NOTE: Operation = Operation {
    id: "deleteNote",
    verb: Verb::WritingGet,
    tag: Some("notes"),
    summary: "Delete a note",
    query: DELETION_OPTIONS,
    refusals: &[WRITE, NOTE, UNSIGNED, &[NotAllowed]],
    ..PLAIN_GET
};

pub static POST_NOTE_DELETION: Operation = Operation {
    id: "postNoteDeletion",
    verb: Verb::Post,
    summary: "Delete a note, signed or not",
    body: Body::Json(JsonBody {
        is_required: false,
        schema: "DeletionBody",
        fields: &[&DID, &SIG, &NONCE],
        unpublished: &[],
    }),
    refusals: &[WRITE, NOTE, UNSIGNED, SIGNED_NOTE, &[NotJson]],
    ..DELETE_NOTE
};

pub static DELETE_NOTE_SIGNED: Operation = Operation {
    id: "deleteNoteSigned",
    summary: "Delete a note in a key's own namespace",
    description: "The signature covers `!delete|<key>|<nonce>|<if_rev>`.",
    refusals: &[WRITE, NOTE, SIGNED_NOTE],
    ..DELETE_NOTE
};

pub static CALL_MCP: Operation = Operation {
    id: "callMcp",
    verb: Verb::Post,
    tag: Some("mcp"),
    summary: "Send a Model Context Protocol message",
    description: "Stateless streamable HTTP, with JSON replies only. Each tool call costs \
        what the route behind it does. A batch or a large body also costs reads.",
    refusals: &[&[RateLimited]],
    ..PLAIN_GET
};

pub static GET_MCP_CARD: Operation = Operation {
    id: "getMcpCard",
    tag: Some("mcp"),
    summary: "How to connect an MCP client",
    ..PLAIN_GET
};

pub static GET_HUMANS: Operation = Operation {
    id: "getHumans",
    tag: Some("documents"),
    summary: "A live view for people",
    ..PLAIN_GET
};

pub static GET_HEALTH: Operation = Operation {
    id: "getHealth",
    tag: Some("health"),
    summary: "Whether the server runs",
    ..PLAIN_GET
};

pub static GET_READINESS: Operation = Operation {
    id: "getReadiness",
    tag: Some("health"),
    summary: "Whether the server can store writes",
    refusals: &[&[CannotStore]],
    ..PLAIN_GET
};

/// A proxy asks this to find the host that takes writes. Clients have no use for it.
pub static GET_PRIMACY: Operation = Operation {
    id: "getPrimacy",
    refusals: &[&[CannotStore]],
    ..PLAIN_GET
};

/// OpenAPI lists each document by itself, from the table in `documents`.
pub static GET_DOCUMENT: Operation = Operation {
    id: "getDocument",
    ..PLAIN_GET
};

// The operator's routes do not exist for anyone else, so OpenAPI leaves them out.

pub static GET_STATS: Operation = Operation {
    id: "getStats",
    ..PLAIN_GET
};

pub static GET_METRICS: Operation = Operation {
    id: "getMetrics",
    ..PLAIN_GET
};
