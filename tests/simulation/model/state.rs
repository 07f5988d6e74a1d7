//! The state of one name: its room, if any, and the notes that live with it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use technocore_chat::coordinator::Target;
use technocore_chat::protocol::{
    Note, NoteId, PublicKey, Record, Rev, RoomNote, Seq, Timestamp, WriteId,
};
use technocore_chat::storage::journal::{Deletion, Entry, Removal, RuleKind};

use crate::operation::Rule;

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
    RemoveMessages(Vec<Seq>),
    SetRule(Rule, bool),
    ForgetName,
    SetNote(NoteId, Note),
    DeleteNote(NoteId, Timestamp, Deletion),
    SpendNonce(NoteId, u64, Timestamp),
    ForgetNonce(NoteId, u64),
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
            Entry::RemoveMessages { ref seqs, .. } => Self::RemoveMessages(seqs.clone()),
            Entry::SetRule {
                kind,
                subject,
                terms,
            } => Self::SetRule((kind, subject.parse().unwrap()), terms.is_some()),
            Entry::DropBefore { .. } => unreachable!("no simulated operation shares a trim"),
            Entry::ForgetName { .. } => Self::ForgetName,
            Entry::SetNote { id, note, .. } => Self::SetNote(id, note.shared()),
            Entry::DeleteNote { id, at, reason, .. } => Self::DeleteNote(id, at, reason),
            Entry::SpendNonce { id, nonce, at } => Self::SpendNonce(id, nonce, at),
            Entry::ForgetNonce { id, nonce } => Self::ForgetNonce(id, nonce),
        }
    }

    /// Whether this starts a change that the server may make with no request.
    pub fn is_reap(&self) -> bool {
        matches!(
            self,
            Self::RemoveRoom(Removal::Idle | Removal::Stillborn, _)
                | Self::DeleteNote(.., Deletion::Reaped)
                | Self::ForgetName
                | Self::ForgetNonce(..)
        )
    }
}

/// The operator's pins and freezes.
#[derive(Clone, Debug, Default)]
pub struct Rules(BTreeSet<Rule>);

impl Rules {
    pub fn has(&self, kind: RuleKind, target: Target) -> bool {
        self.0.contains(&(kind, target))
    }

    pub fn cover(&self, kind: RuleKind, id: NoteId) -> bool {
        self.has(kind, Target::Note(id))
            || self.has(kind, Target::Namespace(id.ns))
            || (id.policy().room_note().is_some() && self.has(kind, Target::Room(id.key)))
    }
}

/// The highest values that any note under one id has had.
#[derive(Clone, Copy, Debug, Default)]
pub struct Highest {
    pub rev: Rev,
    pub nonce: u64,
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub generation: u64,
    pub head: Seq,
    /// All of this generation, trimmed or not. There is a room exactly when there are some.
    pub messages: Vec<(Version, Rc<Message>)>,
    /// Those of earlier generations whose write ids still count, since a purge took them.
    pub purged: Vec<Rc<Message>>,
    pub redactions: Vec<(Version, Seq)>,
    /// The messages that the operator has removed.
    pub holes: Vec<(Version, Seq)>,
    pub removed: Option<(Version, Timestamp)>,
    /// Those that are stored, be they past their ttl or not.
    pub notes: BTreeMap<NoteId, Note>,
    /// The nonces that absent notes still refuse.
    pub spent_nonces: BTreeMap<NoteId, u64>,
    pub highest: BTreeMap<NoteId, Highest>,
    /// When the ownership counter's note was last deleted.
    pub retired: Option<(Version, Timestamp)>,
    /// Only the name `server` has any.
    pub rules: Rules,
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
            Change::RemoveRoom(reason, at) => {
                next.purged
                    .extend(next.messages.drain(..).map(|(_, message)| message));
                if reason != Removal::Purged {
                    next.purged.clear();
                }
                next.redactions = vec![];
                next.holes = vec![];
                next.removed = Some((version, at));
            }
            Change::Redact(seq) => next.redactions.push((version, seq)),
            Change::RemoveMessages(seqs) => {
                next.holes.extend(seqs.iter().map(|seq| (version, *seq)))
            }
            Change::SetRule(rule, true) => _ = next.rules.0.insert(rule),
            Change::SetRule(rule, false) => _ = next.rules.0.remove(&rule),
            Change::ForgetName => {
                next.purged.clear();
                next.generation = 0;
                next.head = 0;
                next.spent_nonces
                    .retain(|id, _| id.policy().room_note() != Some(RoomNote::Nonce));
            }
            Change::SetNote(id, note) => {
                let highest = next.highest.entry(id).or_default();
                highest.rev = note.rev;
                highest.nonce = note.nonce.unwrap_or(0);
                next.spent_nonces.remove(&id);
                next.notes.insert(id, note);
            }
            Change::DeleteNote(id, ..) => {
                let deleted = next.notes.remove(&id);
                assert!(deleted.is_some(), "{id} was deleted, and did not exist");
            }
            Change::SpendNonce(id, nonce, at) => {
                next.highest.entry(id).or_default().nonce = nonce;
                next.spent_nonces.insert(id, nonce);
                if id.policy().room_note() == Some(RoomNote::Nonce) {
                    next.retired = Some((version, at));
                }
            }
            Change::ForgetNonce(id, _) => _ = next.spent_nonces.remove(&id),
        }
        next
    }

    pub fn is_live(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Whether the message was removed in this version or before.
    pub fn is_hole(&self, seq: Seq, through: Version) -> bool {
        self.holes
            .iter()
            .any(|(version, hole)| *hole == seq && *version <= through)
    }

    pub fn written_at(&self) -> Option<Timestamp> {
        self.messages.last().map(|(_, message)| message.at)
    }

    pub fn messages_from(&self, first: Version) -> &[(Version, Rc<Message>)] {
        &self.messages[self
            .messages
            .partition_point(|(version, _)| *version < first)..]
    }

    /// The value that is stored.
    pub fn note(&self, id: &NoteId) -> Option<&str> {
        self.notes.get(id).map(|note| &*note.value)
    }

    /// The note, unless it is past its ttl.
    pub fn current(&self, id: &NoteId, now: Timestamp) -> Option<&Note> {
        let note = self.notes.get(id)?;
        note.expires_at.is_none_or(|end| now < end).then_some(note)
    }

    pub fn last_nonce(&self, id: &NoteId) -> Option<u64> {
        match self.notes.get(id) {
            Some(note) => note.nonce,
            None => self.spent_nonces.get(id).copied(),
        }
    }
}
