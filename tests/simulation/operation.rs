//! What clients ask and are told, in a form that can be copied and compared.

use std::sync::{Arc, LazyLock};

use technocore_chat::config::limits::PAGE_BYTES_MAX;
use technocore_chat::coordinator::Client;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{
    Author, Credentials, Did, Name, Namespace, NoteId, Refusal, Seq, SweptText, Timestamp, WriteId,
};
use technocore_chat::shard::{
    self, Condition, Cursor, Format, Outcome, PageKind, Read, Reply, Request, RoomOrder,
};
use technocore_chat::storage::KeyRange;

/// A shard takes signatures as verified, so one well-formed signature serves for all.
const SIGNATURE: &str =
    "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA";
const LISTED_MAX: usize = 1000;

pub static DIDS: LazyLock<Vec<Did>> =
    LazyLock::new(|| (1..=24).map(|byte| Did::of([byte; 32])).collect());

#[derive(Clone, Copy, Debug)]
pub struct Signed {
    /// An index into `DIDS`.
    pub key: usize,
    pub nonce: u64,
}

impl Signed {
    pub fn did(self) -> &'static Did {
        &DIDS[self.key]
    }

    fn credentials(self) -> Credentials {
        Credentials::parse(self.did().as_str(), SIGNATURE, &self.nonce.to_string()).unwrap()
    }
}

#[derive(Clone, Debug)]
pub struct Post {
    pub room: Name,
    pub author: Author,
    pub text: SweptText,
    pub id: Option<WriteId>,
    pub ack: bool,
}

impl Post {
    pub fn new(room: Name, text: &str, signed: Option<Signed>) -> Self {
        let author = signed.map_or(Author::Nick(Name::SERVER), |signed| {
            Author::Key(signed.credentials().into())
        });
        Self {
            room,
            author,
            text: SweptText::message(text.into()).unwrap(),
            id: None,
            ack: false,
        }
    }

    pub fn with_id(self) -> Self {
        Self {
            id: Some(WriteId::of(&self.author, "id", &self.text)),
            ..self
        }
    }
}

#[derive(Clone, Debug)]
pub struct SetNote {
    pub id: NoteId,
    pub value: String,
    pub condition: Condition,
    pub signed: Option<Signed>,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Post(Post),
    Read(Read),
    Wait(Read),
    Export(Name),
    Summarize(Name),
    /// The listed rooms of the core that owns this name. The model answers for one name at a time.
    ListRooms(Name),
    /// The listed keys of this note's namespace. The model answers for one key at a time.
    ListKeys(NoteId),
    ReadNote(NoteId),
    SetNote(SetNote),
    ExpireNote(NoteId),
    DeleteNote(NoteId),
    Purge(Name),
    Redact(Name, Seq),
}

pub fn page(room: Name, cursor: Cursor, limit: usize) -> Read {
    Read {
        room,
        cursor,
        limit,
        bytes_max: PAGE_BYTES_MAX,
        format: Format::Json,
    }
}

pub fn all_keys(ns: Namespace) -> KeyRange {
    KeyRange {
        ns,
        keys: String::new().."~".into(),
        count: LISTED_MAX,
    }
}

impl Operation {
    pub fn say(room: Name, text: &str) -> Self {
        Self::Post(Post::new(room, text, None))
    }

    pub fn newest(room: Name) -> Self {
        Self::Read(page(room, Cursor::None, 50))
    }

    pub fn set(id: NoteId, value: &str, signed: Option<Signed>) -> Self {
        Self::SetNote(SetNote {
            id,
            value: value.into(),
            condition: Condition::None,
            signed,
        })
    }

    pub fn home(&self) -> Name {
        match self {
            Self::Post(Post { room, .. })
            | Self::Read(Read { room, .. })
            | Self::Wait(Read { room, .. }) => *room,
            Self::Export(room) | Self::Summarize(room) | Self::ListRooms(room) => *room,
            Self::Purge(room) | Self::Redact(room, _) => *room,
            Self::ListKeys(id)
            | Self::ReadNote(id)
            | Self::ExpireNote(id)
            | Self::DeleteNote(id) => id.home(),
            Self::SetNote(set) => set.id.home(),
        }
    }

    pub fn to_request(&self) -> Request {
        match self.clone() {
            Self::Post(Post {
                room,
                author,
                text,
                id,
                ack,
            }) => {
                // A new client each time, so that no budget of new rooms runs out.
                let client = (room != Name::EVENTS).then(|| Arc::new(Client::new(0)));
                let post = shard::Post {
                    room,
                    author,
                    text,
                    id,
                    fingerprint: None,
                    ack,
                    format: Format::Json,
                    client,
                };
                Request::Post(post.into())
            }
            Self::SetNote(SetNote {
                id,
                value,
                condition,
                signed,
            }) => {
                let value = SweptText::note(value.into()).unwrap();
                let signed = signed.map(Signed::credentials);
                Request::SetNote(
                    shard::SetNote {
                        id,
                        value,
                        condition,
                        signed,
                    }
                    .into(),
                )
            }
            Self::Read(read) => Request::Read(read),
            Self::Wait(read) => Request::Wait(read),
            Self::Export(room) => Request::Export(room),
            Self::Summarize(room) => Request::Summarize(room),
            Self::ListRooms(_) => Request::ListRooms(RoomOrder::Recent, LISTED_MAX),
            Self::ListKeys(id) => Request::UnsavedKeys(all_keys(id.ns).into()),
            Self::ReadNote(id) => Request::ReadNote(id),
            Self::ExpireNote(id) => Request::ExpireNote(id),
            Self::DeleteNote(id) => Request::DeleteNote(id),
            Self::Purge(room) => Request::Purge(room),
            Self::Redact(room, seq) => Request::Redact(room, seq),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    pub kind: PageKind,
    pub generation: u64,
    pub head: Seq,
    pub oldest: Option<Seq>,
    /// JSON objects with commas between them.
    pub records: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub head: Seq,
    pub bytes: u64,
    pub written_at: Timestamp,
    pub topic: Option<String>,
    pub window_messages: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// With the body, where that tells the client about stored state.
    Refused(Kind, Option<String>),
    Page(Page),
    Export {
        generation: u64,
        lines: String,
    },
    Summary(Option<Summary>),
    /// The room's last write, if it is in the listing.
    Listed(Option<Timestamp>),
    Note(Option<String>),
    Written(Timestamp),
    Found(bool),
}

impl From<Kind> for Answer {
    fn from(kind: Kind) -> Self {
        Self::Refused(kind, None)
    }
}

impl From<Refusal> for Answer {
    fn from(refusal: Refusal) -> Self {
        let kind = refusal.kind();
        let tells_state = matches!(kind, Kind::Conflict | Kind::StaleNonce | Kind::SpentNonce);
        Self::Refused(kind, tells_state.then(|| refusal.into_body()))
    }
}

impl From<Outcome> for Answer {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Err(refusal) => refusal.into(),
            Ok(Reply::Page(page)) => {
                let shard::Position {
                    generation,
                    head,
                    oldest,
                    ..
                } = page.position;
                let records = String::from_utf8_lossy(&page.records).into_owned();
                Self::Page(Page {
                    kind: page.kind,
                    generation,
                    head,
                    oldest,
                    records,
                })
            }
            Ok(Reply::Summary(summary)) => Self::Summary(summary.map(|summary| Summary {
                head: summary.head,
                bytes: summary.bytes,
                written_at: summary.written_at,
                topic: summary.topic.as_deref().map(str::to_owned),
                window_messages: summary.window.messages,
            })),
            Ok(Reply::Note(value)) => Self::Note(value.as_deref().map(str::to_owned)),
            Ok(Reply::Written(at)) => Self::Written(at),
            Ok(Reply::Found(found)) => Self::Found(found),
            Ok(other) => panic!("{other:?} is only part of an answer"),
        }
    }
}
