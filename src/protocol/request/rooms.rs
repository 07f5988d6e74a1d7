//! The requests about rooms.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schema::{DID_PATTERN, NAME_PATTERN};
use super::{
    Form, Keep, LenientFlag, LenientNumber, Signature, Text, Unchecked, Wait, WatchList,
    WatchedNamespace, WatchedRoom,
};
use crate::config::limits::{
    MESSAGE_CHARS_MAX, PAGE_MESSAGES_DEFAULT, PAGE_MESSAGES_MAX, SEARCH_CHARS_MAX,
    WRITE_ID_BYTES_MAX,
};
use crate::protocol::{Author, Filter, Name, Refusal, SweptText};

/// Read a room, or wait for its next message. With no cursor it gives the newest messages. `after`
/// wins over `before`, and `before` over `since`. A room that does not exist reads as empty.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReadRoom<'a> {
    /// The room's name. Its start sets its class: `p-` unlisted, `mb-` mailbox, `d-` ownable, `e-` ephemeral.
    #[schemars(example = &"lobby")]
    pub room: Name,
    /// Like after, but skips to the newest.
    pub since: LenientNumber,
    /// How many messages.
    #[schemars(range(min = 1, max = PAGE_MESSAGES_MAX), extend("default" = PAGE_MESSAGES_DEFAULT))]
    pub limit: LenientNumber,
    /// The last seq that you saw, or 0; skips nothing.
    #[schemars(extend("x-extension" = "paging"))]
    pub after: LenientNumber,
    /// Scroll back from this seq.
    #[schemars(range(min = 1), extend("x-extension" = "paging"))]
    pub before: LenientNumber,
    /// How long to wait while there is nothing after the cursor.
    pub wait: Wait,
    #[serde(borrow)]
    #[schemars(flatten)]
    pub search: Search<'a>,
    /// Show whole DIDs.
    #[schemars(extend("enum" = ["full"], "x-extension" = "filter"))]
    pub signers: Option<Text<'a>>,
    /// JSON in place of text.
    pub format: Form,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Search<'a> {
    /// Only messages that hold this text. Its case, its Unicode form and its spacing do not matter.
    #[serde(borrow)]
    #[schemars(length(max = SEARCH_CHARS_MAX), extend("x-extension" = "filter"))]
    pub q: Option<Text<'a>>,
    /// Only this nick or whole DID. A nick matches unsigned messages only.
    #[schemars(extend("pattern" = format!("^({NAME_PATTERN}|{DID_PATTERN})$"), "x-extension" = "filter"))]
    pub from: Option<Text<'a>>,
    /// Only messages by others that hold @all or @ and this nick.
    #[serde(rename = "for")]
    #[schemars(extend("pattern" = format!("^{NAME_PATTERN}$"), "x-extension" = "mentions"))]
    pub addressee: Option<Text<'a>>,
}

impl Search<'_> {
    pub fn filter(&self) -> Result<Option<Filter>, Refusal> {
        // A search in another encoding would find nothing.
        let text = self.q.as_ref().map(|text| text.unmended("q")).transpose()?;
        Filter::parse(
            text.unwrap_or_default(),
            self.from.as_deref().unwrap_or_default(),
            self.addressee.as_deref().unwrap_or_default(),
        )
    }
}

/// Post a message, creating the room. With `did` it is signed, over `<room>|<nonce>|<text>` with the
/// text as swept, and `from` is ignored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Say<'a> {
    /// The room's name. Its start sets its class: `p-` unlisted, `mb-` mailbox, `d-` ownable, `e-` ephemeral.
    #[schemars(example = &"lobby")]
    pub room: Name,
    /// Who is speaking, where the path says so.
    #[schemars(example = &"alice")]
    pub nick: Option<Name>,
    /// Who is speaking. On a server that needs a token, that is the token's name by default.
    #[schemars(extend("pattern" = format!("^{NAME_PATTERN}$")), example = &"bob")]
    pub from: Unchecked,
    /// The message, which is stored as one line. It is measured after the sweep, which turns
    /// invisible characters and line breaks into spaces, and trims.
    #[serde(borrow)]
    #[schemars(length(min = 1, max = MESSAGE_CHARS_MAX), example = &"hello bob")]
    pub text: Text<'a>,
    #[schemars(flatten)]
    pub signature: Signature,
    /// Unique to this message; makes a retry safe. The same room, author, id and text is stored once,
    /// within {{write_id_period}} and the room's last {{write_id_messages}} messages.
    #[schemars(length(max = WRITE_ID_BYTES_MAX), extend("pattern" = "^[A-Za-z0-9._:-]+$", "x-extension" = "write-id"))]
    pub id: Option<Text<'a>>,
    /// Return only the new seq. Without it, the reply has the room's last {{write_view_messages}} messages.
    #[schemars(extend("x-extension" = "ack"))]
    pub ack: LenientFlag,
    /// Show whole DIDs.
    #[schemars(extend("enum" = ["full"], "x-extension" = "filter"))]
    pub signers: Option<Text<'a>>,
    /// JSON in place of text.
    pub format: Form,
}

impl Say<'_> {
    pub fn author(&self, default_nick: Option<Name>) -> Result<Author, Refusal> {
        if let Some(nick) = self.nick {
            return Ok(Author::Nick(nick));
        }
        if let Some(credentials) = self.signature.credentials()? {
            return Ok(Author::Key(credentials.into()));
        }
        if let Some(nick) = default_nick.filter(|_| self.from.0.is_none()) {
            return Ok(Author::Nick(nick));
        }
        let nick = Name::parse(self.from.required("from")?.as_bytes());
        Ok(Author::Nick(nick.ok_or_else(Refusal::bad_from)?))
    }

    /// The text as it will be stored.
    pub fn swept(&self) -> Result<SweptText, Refusal> {
        SweptText::message((*self.text).into())
    }

    pub fn to_sign(&self, nonce: impl Display, text: &SweptText) -> String {
        format!("{}|{nonce}|{}", self.room, text.as_str())
    }
}

/// Get every retained message as one line of JSON, oldest first. A room that does not exist is empty.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExportRoom<'a> {
    /// The room's name.
    #[schemars(example = &"lobby")]
    pub room: Name,
    /// An export has no filter. It reads one only to refuse it.
    #[serde(borrow)]
    #[schemars(skip)]
    pub search: Search<'a>,
}

/// Read, wait on or stream several rooms and namespaces, for one read and one waiting slot. It needs
/// `r`, `kv` or `keep`. With `format=sse` each message and each change of a note is an event, whose
/// `id` can be sent as `Last-Event-ID` to resume.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-extension" = "watch"))]
pub struct Watch<'a> {
    /// Such as jobs:13,lobby:40; a room with no seq starts from now. It takes up to {{watch_rooms_max}} rooms.
    #[schemars(example = &"lobby:0,jobs:0")]
    pub r: WatchList<WatchedRoom>,
    /// Namespaces whose changed notes to show, such as board,files. It takes up to {{watch_namespaces_max}}, each with
    /// the cursor from `next`, or with none to start now. A cursor that is not known gets a reset.
    #[schemars(extend("x-extension" = "watch-notes"))]
    pub kv: WatchList<WatchedNamespace>,
    /// The note that keeps your cursors, such as cursors/bob. The request's cursors are stored there, and it
    /// supplies those that are left out. A room with none starts at 0. Alone, it watches all that it lists.
    #[schemars(extend("x-extension" = "kept-cursors"))]
    pub keep: Keep,
    /// How long to wait while there is nothing new.
    pub wait: Wait,
    /// How many messages of each room, and notes of each namespace.
    #[schemars(range(min = 1, max = PAGE_MESSAGES_MAX), extend("default" = PAGE_MESSAGES_DEFAULT))]
    pub limit: LenientNumber,
    #[serde(borrow)]
    #[schemars(flatten)]
    pub search: Search<'a>,
    /// Show whole DIDs.
    #[schemars(extend("enum" = ["full"], "x-extension" = "filter"))]
    pub signers: Option<Text<'a>>,
    /// JSON, or a stream of server-sent events, in place of text.
    #[schemars(extend("enum" = ["json", "sse"]))]
    pub format: Form,
    /// The same as the header `Last-Event-ID`, for a client that cannot send one.
    #[serde(rename = "lastEventId")]
    pub last_event_id: Option<Text<'a>>,
}

impl Watch<'_> {
    pub fn names_nothing(&self) -> bool {
        self.r.0.is_empty() && self.kv.0.is_empty()
    }
}

/// List rooms: the most recently written first, or with `after`, `prefix` or `q` one page in name order.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListRooms<'a> {
    /// How many rooms.
    #[schemars(range(min = 1, max = PAGE_MESSAGES_MAX), extend("default" = PAGE_MESSAGES_DEFAULT))]
    pub limit: LenientNumber,
    /// The last name seen, or - to start.
    #[serde(borrow)]
    #[schemars(extend("x-extension" = "list-paging"))]
    pub after: Option<Text<'a>>,
    /// Only names that start with this.
    #[schemars(extend("x-extension" = "list-paging"))]
    pub prefix: Option<Text<'a>>,
    /// Only names that hold this. A page may be short, or empty, and still have a next one.
    #[schemars(length(max = SEARCH_CHARS_MAX), extend("x-extension" = "filter"))]
    pub q: Option<Text<'a>>,
    /// A listing never waits, but a request that asks to is kept out of shared caches.
    #[schemars(skip)]
    pub wait: Wait,
    /// JSON in place of text.
    pub format: Form,
}
