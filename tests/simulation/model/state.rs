//! The state of one name: its room, if any, and the notes that live with it.

use std::collections::BTreeMap;
use std::rc::Rc;

use technocore_chat::protocol::{NoteId, PublicKey, Record, RoomNote, Seq, Timestamp, WriteId};
use technocore_chat::storage::journal::{Entry, Removal};

/// Counts the changes to one name.
pub type Version = usize;

#[derive(Debug, PartialEq)]
pub struct Message {
    pub generation: u64,
    pub seq: Seq,
    pub at: Timestamp,
    pub json: String,
    pub signer: Option<(PublicKey, u64)>,
    pub id: Option<WriteId>,
}

impl Message {
    pub fn record(&self) -> Record<'_> {
        Record::parse(self.json.as_bytes()).expect("a stored record parses")
    }
}

pub fn to_json(record: &Record<'_>) -> String {
    serde_json::to_string(record).unwrap()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Message(Rc<Message>),
    RemoveRoom(Removal, Timestamp),
    Redact(Seq),
    SetNote(NoteId, Rc<str>, Timestamp),
    DeleteNote(NoteId, Timestamp),
}

impl Change {
    pub fn of(entry: &Entry<'_>) -> Self {
        match *entry {
            Entry::Message(ref message) => Self::Message(Rc::new(Message {
                generation: message.generation,
                seq: message.seq,
                at: message.at,
                json: String::from_utf8_lossy(message.json).into_owned(),
                signer: message.signer.map(|signer| (signer.key, signer.nonce)),
                id: message.write_id,
            })),
            Entry::RemoveRoom { reason, at, .. } => Self::RemoveRoom(reason, at),
            Entry::Redact { seq, .. } => Self::Redact(seq),
            Entry::SetNote { id, at, value, .. } => Self::SetNote(id, value.into(), at),
            Entry::DeleteNote { id, at, .. } => Self::DeleteNote(id, at),
        }
    }

    /// The only change that no request asks for.
    pub fn is_reap(&self) -> bool {
        matches!(
            self,
            Self::RemoveRoom(Removal::Idle | Removal::Stillborn, _)
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub generation: u64,
    pub head: Seq,
    /// All of this generation, trimmed or not. There is a room exactly when there are some.
    pub messages: Vec<(Version, Rc<Message>)>,
    pub redactions: Vec<(Version, Seq)>,
    pub removed: Option<(Version, Timestamp)>,
    pub notes: BTreeMap<NoteId, (Rc<str>, Timestamp)>,
    /// The ownership counter's value when its note was deleted.
    pub retired: Option<(Version, Timestamp, Rc<str>)>,
}

impl State {
    pub fn after(&self, change: &Change, version: Version) -> Self {
        let mut next = self.clone();
        match change.clone() {
            Change::Message(message) => {
                next.generation = message.generation;
                next.head = message.seq;
                next.removed = None;
                next.messages.push((version, message));
            }
            Change::RemoveRoom(_, at) => {
                next.messages = vec![];
                next.redactions = vec![];
                next.removed = Some((version, at));
            }
            Change::Redact(seq) => next.redactions.push((version, seq)),
            Change::SetNote(id, value, at) => _ = next.notes.insert(id, (value, at)),
            Change::DeleteNote(id, at) => {
                let (value, _) = next
                    .notes
                    .remove(&id)
                    .expect("a note that does not exist was deleted");
                if id.policy().room_note() == Some(RoomNote::Nonce) {
                    next.retired = Some((version, at, value));
                }
            }
        }
        next
    }

    pub fn is_live(&self) -> bool {
        !self.messages.is_empty()
    }

    pub fn written_at(&self) -> Option<Timestamp> {
        self.messages.last().map(|(_, message)| message.at)
    }

    pub fn messages_from(&self, first: Version) -> &[(Version, Rc<Message>)] {
        &self.messages[self
            .messages
            .partition_point(|(version, _)| *version < first)..]
    }

    pub fn note(&self, id: &NoteId) -> Option<&str> {
        self.notes.get(id).map(|(value, _)| &**value)
    }
}
