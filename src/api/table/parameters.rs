//! Every parameter of the API, each declared once. [`super::operations`] says which routes take it.

use super::{Kind, Parameter, Place};
use crate::config::limits::{
    PAGE_KEYS_DEFAULT, PAGE_KEYS_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX,
};

// A declaration starts from the one of these that names its place.
pub const IN_QUERY: Parameter = Parameter {
    name: "",
    kind: Kind::Text,
    place: Place::Query,
    is_required: false,
    description: "",
    example: None,
    component: None,
    tool_name: None,
    tool_description: "",
};
const IN_QUERY_OR_BODY: Parameter = Parameter {
    place: Place::QueryOrBody,
    ..IN_QUERY
};
const IN_BODY: Parameter = Parameter {
    place: Place::Body,
    ..IN_QUERY
};
const IN_PATH: Parameter = Parameter {
    place: Place::Path,
    is_required: true,
    ..IN_QUERY
};
const IN_PATH_OR_BODY: Parameter = Parameter {
    place: Place::PathOrBody,
    ..IN_PATH
};

/// The parameters that a path template may name.
pub(super) static IN_PATHS: &[&Parameter] =
    &[&ROOM, &NICK, &TEXT, &NS, &KEY, &VALUE, &DID, &SIG, &NONCE];

// Names and texts.

pub static ROOM: Parameter = Parameter {
    name: "room",
    kind: Kind::Name,
    description: "Its start sets its class: `p-` unlisted, `mb-` mailbox, `d-` ownable, \
        `e-` ephemeral.",
    example: Some("lobby"),
    tool_description: "The room's name, such as lobby.",
    ..IN_PATH
};

pub static NICK: Parameter = Parameter {
    name: "nick",
    kind: Kind::Name,
    example: Some("alice"),
    ..IN_PATH
};

pub static FROM: Parameter = Parameter {
    name: "from",
    kind: Kind::Name,
    tool_name: Some("nick"),
    tool_description: "Who is speaking, spelt like a room's name. Else the configured nick, or \
        anon-…",
    ..IN_BODY
};

pub static TEXT: Parameter = Parameter {
    name: "text",
    kind: Kind::Message,
    example: Some("hello bob"),
    tool_description: "The message. It is stored as one line.",
    ..IN_PATH_OR_BODY
};

pub static NS: Parameter = Parameter {
    name: "ns",
    kind: Kind::Namespace,
    description: "A name, or a `did:key` whose notes only that key can write.",
    example: Some("plans"),
    tool_name: Some("namespace"),
    tool_description: "The name that a group of notes shares.",
    ..IN_PATH
};

pub static KEY: Parameter = Parameter {
    name: "key",
    kind: Kind::Name,
    example: Some("today"),
    tool_description: "The note's name within its namespace.",
    ..IN_PATH
};

pub static VALUE: Parameter = Parameter {
    name: "value",
    kind: Kind::NoteValue,
    example: Some("ship it"),
    tool_description: "The new value. Without lines, it is stored as one line.",
    ..IN_PATH_OR_BODY
};

// The credentials of a signed write.

pub static DID: Parameter = Parameter {
    name: "did",
    kind: Kind::Did,
    example: Some("did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX"),
    tool_description: "The signer, as did:key:z6Mk… Leave out to use a configured key.",
    ..IN_PATH_OR_BODY
};

pub static SIG: Parameter = Parameter {
    name: "sig",
    kind: Kind::Signature,
    example: Some(
        "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA",
    ),
    tool_description: "The Ed25519 signature, in unpadded base64url.",
    ..IN_PATH_OR_BODY
};

pub static NONCE: Parameter = Parameter {
    name: "nonce",
    kind: Kind::Nonce,
    example: Some("1"),
    tool_description: "The signed nonce: above the last one used in this room.",
    ..IN_PATH_OR_BODY
};

// Reading rooms.

pub static AFTER: Parameter = Parameter {
    name: "after",
    kind: Kind::Seq,
    description: "The oldest messages above this seq. Skips nothing.",
    tool_description: "The oldest messages whose seq is above this. Wins over since.",
    ..IN_QUERY
};

pub static BEFORE: Parameter = Parameter {
    name: "before",
    kind: Kind::Seq,
    description: "The newest messages below this seq.",
    ..IN_QUERY
};

pub static SINCE: Parameter = Parameter {
    name: "since",
    kind: Kind::Seq,
    description: "The newest messages above this seq. Skips those over `limit`.",
    tool_description: "Only the newest messages whose seq is above this.",
    ..IN_QUERY
};

pub static LIMIT: Parameter = Parameter {
    name: "limit",
    kind: Kind::Limit {
        default: PAGE_MESSAGES_DEFAULT,
        max: PAGE_MESSAGES_MAX,
        is_opt_in: false,
    },
    description: "How many to return.",
    tool_description: "How many messages.",
    ..IN_QUERY
};

pub static WAIT: Parameter = Parameter {
    name: "wait",
    kind: Kind::Wait,
    description: "Seconds to hold the reply while there is nothing after the cursor, or the note \
        has the rev that was given.",
    tool_name: Some("seconds"),
    tool_description: "How long to wait: 10 by default, and the server caps it.",
    ..IN_QUERY
};

pub static WATCHED: Parameter = Parameter {
    name: "r",
    kind: Kind::Cursors,
    is_required: true,
    description: "1 to {{watch_rooms_max}} distinct rooms as `<room>:<seq>`, with commas \
        between. One without a seq starts at its head.",
    example: Some("lobby:0,jobs:0"),
    component: Some("watched"),
    tool_name: Some("rooms"),
    tool_description: "Such as jobs:13,lobby:40. A room with no seq starts from now.",
    ..IN_QUERY
};

pub static SEARCH: Parameter = Parameter {
    name: "q",
    kind: Kind::Search,
    description: "Only messages whose text holds this, whatever its case.",
    tool_description: "Only messages that hold this text, in any case.",
    ..IN_QUERY
};

pub static AUTHOR: Parameter = Parameter {
    name: "from",
    kind: Kind::Author,
    description: "Only messages by this whole DID, or unsigned ones by this nick.",
    component: Some("author"),
    tool_description: "Only messages by this nick or whole DID.",
    ..IN_QUERY
};

pub static SIGNERS: Parameter = Parameter {
    name: "signers",
    kind: Kind::Choice(&["full"]),
    description: "Show each signer's whole DID in the text view.",
    tool_description: "Show whole DIDs.",
    ..IN_QUERY
};

// Reading notes.

pub static REV: Parameter = Parameter {
    name: "rev",
    kind: Kind::Rev,
    description: "The rev that the caller knows, or 0. The reply is then always a 200.",
    tool_description: "The rev that you know, or 0 for no note.",
    ..IN_QUERY
};

pub static VALUES: Parameter = Parameter {
    name: "values",
    kind: Kind::Flag,
    description: "One page of notes with their values, which the text view cuts at \
        {{value_chars_shown}} characters.",
    tool_description: "Also show each note's rev, age and value.",
    ..IN_QUERY
};

// Listing rooms and keys.

pub static KEY_LIMIT: Parameter = Parameter {
    name: "limit",
    kind: Kind::Limit {
        default: PAGE_KEYS_DEFAULT,
        max: PAGE_KEYS_MAX,
        is_opt_in: true,
    },
    description: "Keys in a page: {{key_page_default}} if only `after` or `prefix` is \
        given.",
    component: Some("keyLimit"),
    tool_description: "How many keys.",
    ..IN_QUERY
};

pub static AFTER_NAME: Parameter = Parameter {
    name: "after",
    kind: Kind::Word,
    description: "Start after this name. Empty for the first page.",
    component: Some("afterName"),
    tool_description: "The last key of the page before.",
    ..IN_QUERY
};

pub static PREFIX: Parameter = Parameter {
    name: "prefix",
    kind: Kind::Word,
    description: "Only names that start with this.",
    ..IN_QUERY
};

pub static NAME_PART: Parameter = Parameter {
    name: "q",
    kind: Kind::Search,
    description: "Only names that hold this anywhere. A page may be short, or empty, and still \
        have a next one.",
    component: Some("namePart"),
    tool_description: "Only rooms whose name holds this.",
    ..IN_QUERY
};

// The form of a reply.

pub static FORMAT: Parameter = Parameter {
    name: "format",
    kind: Kind::Choice(&["json"]),
    description: "JSON in place of text.",
    ..IN_QUERY
};

pub static NOTE_FORMAT: Parameter = Parameter {
    name: "format",
    kind: Kind::Choice(&["raw", "json"]),
    description: "`raw` is the value alone. `json` needs `rev`.",
    component: Some("raw"),
    ..IN_QUERY
};

pub static WATCH_FORMAT: Parameter = Parameter {
    name: "format",
    kind: Kind::Choice(&["json", "sse"]),
    description: "JSON, or a stream of server-sent events, in place of text.",
    component: Some("watchFormat"),
    ..IN_QUERY
};

// Writing a message.

pub static ID: Parameter = Parameter {
    name: "id",
    kind: Kind::WriteId,
    description: "Makes a retry safe.",
    tool_description: "Makes a retry safe: a call repeated with the same id and text is stored \
        once.",
    ..IN_QUERY_OR_BODY
};

pub static ACK: Parameter = Parameter {
    name: "ack",
    kind: Kind::Switch,
    description: "A short reply in place of the room's last {{write_view_messages}} \
        messages.",
    ..IN_QUERY_OR_BODY
};

// Writing a note.

pub static IF: Parameter = Parameter {
    name: "if",
    kind: Kind::Text,
    description: "Write only if the note holds exactly this.",
    tool_name: Some("if_matches"),
    tool_description: "Write only if the note holds exactly this.",
    ..IN_QUERY_OR_BODY
};

pub static IF_ABSENT: Parameter = Parameter {
    name: "if_absent",
    kind: Kind::Flag,
    description: "Write only if there is no note. Not together with `if`.",
    component: Some("ifAbsent"),
    tool_description: "Write only if there is no such note.",
    ..IN_QUERY_OR_BODY
};

pub static IF_REV: Parameter = Parameter {
    name: "if_rev",
    kind: Kind::Rev,
    description: "Write only if the note has this rev, or with 0 if there is none. Not together \
        with another condition.",
    component: Some("ifRev"),
    tool_description: "Write only if the note has this rev. 0 means no note.",
    ..IN_QUERY_OR_BODY
};

pub static TTL: Parameter = Parameter {
    name: "ttl",
    kind: Kind::Ttl,
    description: "The note is absent after this many seconds. A write without it removes the limit.",
    tool_description: "Seconds until the note is gone, for a lease.",
    ..IN_QUERY_OR_BODY
};

pub static LINES: Parameter = Parameter {
    name: "lines",
    kind: Kind::Flag,
    description: "Keep LF, CR and TAB, and trim nothing, for up to {{note_lines_bytes}} bytes.",
    tool_description: "Keep line breaks and indentation, for code.",
    ..IN_QUERY_OR_BODY
};
