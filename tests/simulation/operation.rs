//! What clients ask and are told, in a form that can be copied and compared.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use technocore_chat::config::limits::PAGE_BYTES_MAX;
use technocore_chat::coordinator::Target;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{
    Author, Credentials, Did, Name, Namespace, NoteId, Refusal, Rev, Seq, SweptText, WriteId,
};
use technocore_chat::shard::{
    Condition, Cursor, Format, NoteChanges, Outline, PageKind, Read, Subject, Taken, WatchNotes,
    Written,
};
use technocore_chat::storage::catalog::StoredNote;
use technocore_chat::storage::journal::RuleKind;

/// A shard takes signatures as verified, so one well-formed signature serves for all.
const SIGNATURE: &str =
    "yaj5d9zmPbK3lYHMHVbcn0kSJTr5cMOlW7ZxEntH4HbdzknoUiVEuxsv9QWcxsddTmAUwmgeA9JpAgZFXF6rDA";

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

    pub fn credentials(self) -> Credentials {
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
    pub ttl: Option<Duration>,
    pub signed: Option<Signed>,
}

impl SetNote {
    pub fn new(id: NoteId, value: &str, signed: Option<Signed>) -> Self {
        Self {
            id,
            value: value.into(),
            condition: Condition::None,
            ttl: None,
            signed,
        }
    }
}

#[derive(Clone, Debug)]
pub struct DeleteNote {
    pub id: NoteId,
    pub condition: Condition,
    pub signed: Option<Signed>,
}

#[derive(Clone, Copy, Debug)]
pub struct Take {
    pub ns: Namespace,
    pub nick: &'static str,
    pub prefix: &'static str,
    pub ttl: Duration,
}

impl Take {
    pub fn id(&self, key: &str) -> NoteId {
        NoteId {
            ns: self.ns,
            key: Name::constant(key),
        }
    }
}

pub type Rule = (RuleKind, Target);

/// What a search looks for. An empty term matches everything.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub text: &'static str,
    pub author: &'static str,
}

#[derive(Clone, Debug)]
pub enum Operation {
    Post(Post),
    Read(Read),
    Search(Read, Terms),
    Export(Name),
    Summarize(Name),
    /// The listed rooms of the core that owns this name. The model answers for one name at a time.
    ListRooms(Name),
    /// The listed keys of this note's namespace. The model answers for one key at a time.
    ListKeys(NoteId),
    /// As a long poll, it waits while the note has this rev.
    ReadNote(NoteId, Rev),
    SetNote(SetNote),
    DeleteNote(DeleteNote),
    Take(Take),
    /// A write with `if_free`.
    Reserve(SetNote),
    Watch(WatchNotes),
    /// What a scan proposes, here at any moment and for any note.
    ReapNote(NoteId),
    /// With a rev, only a note that has it goes.
    EraseNote(NoteId, Option<Rev>),
    Purge(Name),
    /// A purge of the room, if it has this generation and this head.
    PurgeIfUnchanged(Name, u64, Seq),
    Redact(Name, Seq),
    /// The removal of messages of this generation of the room.
    RemoveMessages(Name, u64, Vec<Seq>),
    /// Makes a pin or a freeze if true, and otherwise lifts it.
    SetRule(Rule, bool),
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

impl Operation {
    pub fn say(room: Name, text: &str) -> Self {
        Self::Post(Post::new(room, text, None))
    }

    pub fn newest(room: Name) -> Self {
        Self::Read(page(room, Cursor::None, 50))
    }

    pub fn set(id: NoteId, value: &str, signed: Option<Signed>) -> Self {
        Self::SetNote(SetNote::new(id, value, signed))
    }

    pub fn get(id: NoteId) -> Self {
        Self::ReadNote(id, 0)
    }

    pub fn subject(&self) -> Subject {
        match *self {
            Self::Post(Post { room, .. })
            | Self::Read(Read { room, .. })
            | Self::Search(Read { room, .. }, _)
            | Self::Export(room)
            | Self::Summarize(room)
            | Self::ListRooms(room)
            | Self::Purge(room)
            | Self::PurgeIfUnchanged(room, ..)
            | Self::RemoveMessages(room, ..)
            | Self::Redact(room, _) => Subject::Room(room),
            Self::Take(Take { ns, .. }) => Subject::Board(ns),
            Self::Reserve(SetNote { id, .. }) => Subject::Board(id.ns),
            Self::Watch(WatchNotes { ns, .. }) => Subject::Namespace(ns),
            Self::SetRule(..) => Subject::Room(Name::SERVER),
            Self::ListKeys(id)
            | Self::ReadNote(id, _)
            | Self::SetNote(SetNote { id, .. })
            | Self::DeleteNote(DeleteNote { id, .. })
            | Self::ReapNote(id)
            | Self::EraseNote(id, _) => Subject::Note(id),
        }
    }

    pub fn home(&self) -> Name {
        self.subject().home()
    }

    pub fn is_read(&self) -> bool {
        matches!(
            self,
            Self::Read(_)
                | Self::Search(..)
                | Self::Export(_)
                | Self::Summarize(_)
                | Self::ListRooms(_)
                | Self::ListKeys(_)
                | Self::ReadNote(..)
                | Self::Watch(_)
        )
    }

    /// Whether this, as a long poll, must go on waiting and not give `answer`.
    pub fn finds_nothing_new(&self, answer: &Answer) -> bool {
        match (self, answer) {
            (_, Answer::Page(page) | Answer::Matches { page, .. }) => page.records.is_empty(),
            (Self::ReadNote(_, known), Answer::Note(stored)) => {
                stored.present().map_or(0, |note| note.rev) == *known
            }
            (_, Answer::Taken(taken)) => taken.task.is_none() && taken.held + taken.blocked > 0,
            _ => false,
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
pub enum Answer {
    /// With the body, where that tells the client about stored state.
    Refused(Kind, Option<String>),
    /// The refusal of a request that has waited too long for the disk.
    TooSlow,
    Page(Page),
    Matches {
        page: Page,
        searched: Option<Range<Seq>>,
        has_more: bool,
    },
    Export {
        generation: u64,
        lines: String,
    },
    Summary {
        topic: Option<String>,
        window_messages: usize,
    },
    /// The room's row, if it is in the listing.
    Listed(Option<Outline>),
    /// A whole listing, each of whose names the model has checked apart.
    Names(Vec<Name>),
    Note(StoredNote),
    Written(Written),
    Taken(Box<Taken>),
    Changes(NoteChanges),
    Done,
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
        let body = refusal.into_body();
        if kind == Kind::CannotStore && body == Refusal::disk_is_slow().into_body() {
            return Self::TooSlow;
        }
        let tells_state = matches!(kind, Kind::Conflict | Kind::StaleNonce | Kind::SpentNonce);
        Self::Refused(kind, tells_state.then_some(body))
    }
}
