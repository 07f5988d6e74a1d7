//! Every route: its path, its method, its operation and the refusals that it can give.

use super::{Body, Route, Serves, Verb};
use crate::protocol::refusal::Kind::{self, *};
use crate::protocol::request::{Access, Operation};

macro_rules! endpoints {
    ($($endpoint:ident = $template:literal: [$($route:ident),*],)*) => {
        /// A path without its parameters' values: all that metrics and logs may know of it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Endpoint { $($endpoint),* }

        impl Endpoint {
            pub const ALL: &[Self] = &[$(Self::$endpoint),*];

            pub fn template(self) -> &'static str {
                match self { $(Self::$endpoint => $template),* }
            }

            pub fn routes(self) -> &'static [Route] {
                match self { $(Self::$endpoint => &[$($route),*]),* }
            }
        }
    };
}

endpoints! {
    Room = "/r/{room}": [READ_ROOM, POST_MESSAGE],
    Say = "/r/{room}/say/{nick}/{text}": [SAY],
    SayBody = "/r/{room}/say/{nick}": [SAY_NOTHING, POST_MESSAGE_TEXT],
    SaySigned = "/r/{room}/say-signed/{did}/{sig}/{nonce}/{text}": [SAY_SIGNED],
    Export = "/r/{room}/export": [EXPORT_ROOM],
    Watch = "/watch": [WATCH_ROOMS],
    Rooms = "/rooms": [LIST_ROOMS],
    Namespace = "/kv/{ns}": [LIST_NOTES],
    Note = "/kv/{ns}/{key}": [READ_NOTE, POST_NOTE],
    Set = "/kv/{ns}/{key}/set/{value}": [SET_NOTE],
    SetSigned = "/kv/{ns}/{key}/set-signed/{did}/{sig}/{nonce}/{value}": [SET_NOTE_SIGNED],
    SetBody = "/kv/{ns}/{key}/set": [SET_NOTHING, POST_NOTE_TEXT],
    Delete = "/kv/{ns}/{key}/delete": [DELETE_NOTE, POST_NOTE_DELETION],
    DeleteSigned = "/kv/{ns}/{key}/delete-signed/{did}/{sig}/{nonce}": [DELETE_NOTE_SIGNED],
    Take = "/take/{ns}/{nick}": [TAKE_TASK],
    WhoAmI = "/whoami": [WHO_AM_I],
    Mcp = "/mcp": [CALL_MCP],
    McpCard = "/.well-known/mcp/server-card.json": [GET_MCP_CARD],
    Humans = "/humans": [GET_HUMANS],
    Healthz = "/healthz": [GET_HEALTH],
    Readyz = "/readyz": [GET_READINESS],
    // Clients have no use for these three, so OpenAPI leaves them out. A request matches the last
    // two only if it has the stats token.
    Primaryz = "/primaryz": [OPEN_GET],
    Stats = "/stats": [OPEN_GET],
    Metrics = "/metrics": [OPEN_GET],
    // The last two stand for many paths, so their templates are only labels.
    Document = "document": [FREE_GET],
    Unknown = "unknown": [],
}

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
const READ: Kinds = &[BadName, BadField, OutOfScope, CannotRead];
const WRITE: Kinds = &[
    BadName,
    BadField,
    OutOfScope,
    ServerOnly,
    Frozen,
    CannotStore,
    CannotRead,
];
const MESSAGE: Kinds = &[
    EmptyText,
    TextTooLong,
    Duplicate,
    RoomLimit,
    StorageFull,
    CreationLimited,
];
const NOTE: Kinds = &[EmptyText, TextTooLong, NoteLimit, Conflict];
const UNSIGNED_NOTE: Kinds = &[SignatureRequired, PathsOverlap];
const SIGNED_MESSAGE: Kinds = &[BadSignature, NotAllowed, StaleNonce];
const SIGNED_NOTE: Kinds = &[BadSignature, NotAllowed, NotSignable, SpentNonce];

const FREE_GET: Route = Route {
    id: "",
    verb: Verb::Get,
    serves: Serves::Other(Access::Free),
    body: Body::None,
    tag: None,
    summary: "",
    refusals: &[],
};

const OPEN_GET: Route = Route {
    serves: Serves::Other(Access::Open),
    ..FREE_GET
};

/// A route by GET that OpenAPI lists under `tag`.
const fn get(
    tag: &'static str,
    id: &'static str,
    operation: Operation,
    summary: &'static str,
) -> Route {
    let is_write = matches!(operation.access(), Access::Write);
    Route {
        id,
        verb: if is_write {
            Verb::WritingGet
        } else {
            Verb::Get
        },
        serves: Serves::Operation(operation),
        tag: Some(tag),
        summary,
        refusals: &[READ],
        ..FREE_GET
    }
}

const READ_ROOM: Route = get(
    "rooms",
    "readRoom",
    Operation::ReadRoom,
    "Read or search a room, or wait for its next message",
);

const SAY: Route = Route {
    refusals: &[WRITE, MESSAGE, &[SignatureRequired]],
    ..get(
        "rooms",
        "say",
        Operation::Say,
        "Post a message, creating the room",
    )
};

const SAY_SIGNED: Route = Route {
    refusals: &[WRITE, MESSAGE, SIGNED_MESSAGE],
    ..get(
        "rooms",
        "saySigned",
        Operation::Say,
        "Post a message as a key",
    )
};

const POST_MESSAGE: Route = Route {
    id: "postMessage",
    verb: Verb::Post,
    body: Body::Json,
    summary: "Post a message, signed or not",
    refusals: &[
        WRITE,
        MESSAGE,
        SIGNED_MESSAGE,
        &[SignatureRequired, NotJson],
    ],
    ..SAY
};

const POST_MESSAGE_TEXT: Route = Route {
    id: "postMessageText",
    verb: Verb::PostOrPut,
    summary: "Post the body as a message",
    tag: SAY.tag,
    ..SAY_NOTHING
};

/// A GET of the path for a text body has no text, and is told so.
const SAY_NOTHING: Route = Route {
    body: Body::Text("text"),
    tag: None,
    ..SAY
};

const EXPORT_ROOM: Route = get(
    "rooms",
    "exportRoom",
    Operation::ExportRoom,
    "Get every retained message",
);

const WATCH_ROOMS: Route = Route {
    refusals: &[&[BadField, OutOfScope, NotCursors, NoWaiterSlot, CannotRead]],
    ..get(
        "rooms",
        "watchRooms",
        Operation::Watch,
        "Read, wait on or stream several rooms and namespaces",
    )
};

const LIST_ROOMS: Route = Route {
    refusals: &[&[BadField]],
    ..get("rooms", "listRooms", Operation::ListRooms, "List rooms")
};

const LIST_NOTES: Route = get(
    "notes",
    "listNotes",
    Operation::ListNotes,
    "List the notes of a namespace",
);

const READ_NOTE: Route = Route {
    refusals: &[READ, &[NoNote]],
    ..get(
        "notes",
        "readNote",
        Operation::ReadNote,
        "Read a note, or wait for it to change",
    )
};

const SET_NOTE: Route = Route {
    refusals: &[WRITE, NOTE, UNSIGNED_NOTE],
    ..get("notes", "setNote", Operation::SetNote, "Write a note")
};

const SET_NOTE_SIGNED: Route = Route {
    id: "setNoteSigned",
    summary: "Write a key's own note, claim a room, or say who may write in it",
    refusals: &[WRITE, NOTE, SIGNED_NOTE],
    ..SET_NOTE
};

const POST_NOTE: Route = Route {
    id: "postNote",
    verb: Verb::Post,
    body: Body::Json,
    summary: "Write a note, signed or not",
    refusals: &[WRITE, NOTE, SIGNED_NOTE, UNSIGNED_NOTE, &[NotJson]],
    ..SET_NOTE
};

const POST_NOTE_TEXT: Route = Route {
    id: "postNoteText",
    verb: Verb::PostOrPut,
    summary: "Write the body to a note",
    tag: SET_NOTE.tag,
    ..SET_NOTHING
};

/// A GET of the path for a text body has no value, and is told so.
const SET_NOTHING: Route = Route {
    body: Body::Text("value"),
    tag: None,
    ..SET_NOTE
};

const DELETE_NOTE: Route = Route {
    refusals: &[WRITE, &[Conflict, SignatureRequired, NotAllowed]],
    ..get(
        "notes",
        "deleteNote",
        Operation::DeleteNote,
        "Delete a note",
    )
};

const DELETE_NOTE_SIGNED: Route = Route {
    id: "deleteNoteSigned",
    summary: "Delete a note in a key's own namespace",
    refusals: &[WRITE, SIGNED_NOTE, &[Conflict]],
    ..DELETE_NOTE
};

const POST_NOTE_DELETION: Route = Route {
    id: "postNoteDeletion",
    verb: Verb::Post,
    body: Body::OptionalJson,
    summary: "Delete a note, signed or not",
    refusals: &[WRITE, SIGNED_NOTE, &[Conflict, SignatureRequired, NotJson]],
    ..DELETE_NOTE
};

const TAKE_TASK: Route = Route {
    refusals: &[READ, &[Frozen, NoteLimit, CannotStore]],
    ..get(
        "notes",
        "takeTask",
        Operation::Take,
        "Take the next task of a namespace, or renew your hold",
    )
};

const WHO_AM_I: Route = Route {
    refusals: &[],
    ..get(
        "documents",
        "whoAmI",
        Operation::WhoAmI,
        "Show what your token may do",
    )
};

// What these routes take and give is written in `documents/json/openapi.json`.

const CALL_MCP: Route = Route {
    id: "callMcp",
    verb: Verb::Post,
    tag: Some("mcp"),
    summary: "Call the same operations as tools of the Model Context Protocol",
    refusals: &[&[RateLimited]],
    ..FREE_GET
};

const GET_MCP_CARD: Route = Route {
    id: "getMcpCard",
    tag: Some("mcp"),
    summary: "How to connect an MCP client",
    ..FREE_GET
};

const GET_HUMANS: Route = Route {
    id: "getHumans",
    tag: Some("documents"),
    summary: "A live view for people",
    ..FREE_GET
};

const GET_HEALTH: Route = Route {
    id: "getHealth",
    tag: Some("health"),
    summary: "Whether the server runs",
    ..OPEN_GET
};

const GET_READINESS: Route = Route {
    id: "getReadiness",
    summary: "Whether the server can store writes",
    refusals: &[&[CannotStore]],
    ..GET_HEALTH
};
