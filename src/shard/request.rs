//! What a core can ask of a name's owner, and what comes back.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::coordinator::{Client, Reservation};
use crate::protocol::{
    Author, Credentials, Line, Name, NoteId, Refusal, Seq, SweptText, Timestamp, WriteId,
};
use crate::storage::catalog::Tally;
use crate::storage::ring::RingReader;
use crate::storage::{KeyRange, Load, Loaded};

/// Names the caller that waits for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub core: u32,
    pub slot: u32,
    pub serial: u64,
}

impl Ticket {
    /// For maintenance, whose replies are thrown away.
    pub const NOBODY: Self = Self {
        core: u32::MAX,
        slot: 0,
        serial: 0,
    };
}

pub type Outcome = Result<Reply, Refusal>;

#[derive(Debug)]
pub enum Request {
    Read(Read),
    /// A read that is answered only once it has something. `Shard::cancel_wait` ends it.
    Wait(Read),
    Post(Box<Post>),
    Export(Name),
    Summarize(Name),
    /// A summary with no topic and an empty window, which needs nothing from disk.
    Outline(Name),
    ListRooms(RoomOrder, usize),
    ReadNote(NoteId),
    SetNote(Box<SetNote>),
    /// The keys made or deleted since the last checkpoint, to be laid over a later `Fetch` of the saved ones.
    UnsavedKeys(Box<KeyRange>),
    /// Any core can run this; it only borrows the way to the readers.
    Fetch(Box<Load>),
    /// Deletes the note if it is idle.
    ExpireNote(NoteId),
    DeleteNote(NoteId),
    Purge(Name),
    Redact(Name, Seq),
}

#[derive(Debug)]
pub enum Reply {
    Page(Arc<Page>),
    Export(Box<Export>),
    Summary(Option<Box<Summary>>),
    Rooms(Box<RoomList>),
    Note(Option<Arc<str>>),
    Written(Timestamp),
    /// Each key, and whether it exists.
    UnsavedKeys(Vec<(Name, bool)>),
    Fetched(Box<Loaded>),
    /// Whether there was anything to remove.
    Found(bool),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cursor {
    /// The newest messages.
    None,
    /// The newest above this seq.
    Since(Seq),
    /// The oldest above this seq.
    After(Seq),
    /// The newest below this seq.
    Before(Seq),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Read {
    pub room: Name,
    pub cursor: Cursor,
    pub limit: usize,
    pub bytes_max: usize,
    pub format: Format,
}

/// Its signature, and the rules that depend on the room's name alone, have been checked.
#[derive(Debug)]
pub struct Post {
    pub room: Name,
    pub author: Author,
    pub text: SweptText,
    pub id: Option<WriteId>,
    pub fingerprint: Option<u64>,
    /// The reply's page holds only this message.
    pub ack: bool,
    pub format: Format,
    /// Pays if the room is new. The server's own lines have none.
    pub client: Option<Arc<Client>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    None,
    Absent,
    Holds(String),
}

/// `signed` is verified, and is present exactly when the namespace is `room-owners` or `room-allow`.
#[derive(Debug)]
pub struct SetNote {
    pub id: NoteId,
    pub value: SweptText,
    pub condition: Condition,
    pub signed: Option<Credentials>,
}

/// Where a room stood when a page was taken from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub room: Name,
    pub generation: u64,
    /// The last seq given out.
    pub head: Seq,
    /// The oldest readable message.
    pub oldest: Option<Seq>,
    /// The request's, lowered to the head.
    pub cursor: Cursor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    Read,
    Stored,
    Created,
    AlreadyStored,
}

#[derive(Debug)]
pub struct Page {
    pub position: Position,
    pub kind: PageKind,
    pub count: usize,
    pub first_and_last: Option<(Seq, Seq)>,
    pub last_at: Timestamp,
    /// Text lines, or JSON objects with commas between them.
    pub records: Vec<u8>,
    /// Where the last of them starts.
    pub last_record_offset: usize,
    pub reservation: Reservation,
}

/// A snapshot: the saved part stays readable even if its file is replaced.
#[derive(Debug)]
pub struct Export {
    pub generation: u64,
    pub saved: Option<(RingReader, Range<u64>)>,
    pub unsaved: VecDeque<Line>,
    pub reservation: Reservation,
}

#[derive(Clone, Debug)]
pub enum RoomOrder {
    Recent,
    Names(Range<String>),
}

/// One shard's listed rooms in the order asked, each with its last write, and that shard's totals.
#[derive(Debug)]
pub struct RoomList {
    pub rooms: Vec<(Name, Timestamp)>,
    pub census: Census,
    pub tally: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub listed: u64,
    pub unlisted: u64,
    /// Rooms of no class.
    pub open: u64,
    pub mailbox: u64,
    pub ownable: u64,
    pub ephemeral: u64,
    pub listed_bytes: u64,
    pub unlisted_bytes: u64,
}

impl Census {
    pub fn add(&mut self, other: &Self) {
        self.listed += other.listed;
        self.unlisted += other.unlisted;
        self.open += other.open;
        self.mailbox += other.mailbox;
        self.ownable += other.ownable;
        self.ephemeral += other.ephemeral;
        self.listed_bytes += other.listed_bytes;
        self.unlisted_bytes += other.unlisted_bytes;
    }
}

#[derive(Debug)]
pub struct Summary {
    pub room: Name,
    pub head: Seq,
    pub bytes: u64,
    pub written_at: Timestamp,
    pub topic: Option<Arc<str>>,
    pub window: Arc<Window>,
}

/// The messages that engagement is measured over.
#[derive(Debug, Default)]
pub struct Window {
    pub messages: usize,
    /// The newest run by one author.
    pub unanswered: usize,
    /// Each once.
    pub authors: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub cache_bytes: usize,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub waiters: usize,
}
