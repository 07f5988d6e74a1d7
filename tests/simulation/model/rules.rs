//! The protocol, as a plain function from an operation and a state to an answer and the changes that go with it.

use std::borrow::Cow;
use std::rc::Rc;

use technocore_chat::config::Settings;
use technocore_chat::config::limits::*;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, NoteId, Record, Refusal, RoomNote, Seq, Timestamp};
use technocore_chat::shard::{Condition, Cursor, PageKind, Read};
use technocore_chat::storage::journal::Removal;

use super::state::{Change, Message, State, Version, to_json};
use crate::operation::{Answer, Operation, Page, Post, SetNote, Signed, Summary};

/// What a checkpoint has done to a room: trimming and redaction happen only there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cut {
    /// Earlier messages have left the ring.
    pub first: Version,
    /// Redactions up to here have taken effect.
    pub saved: Version,
}

/// One moment at which an operation may have run.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub settings: &'a Settings,
    pub state: &'a State,
    pub cut: Cut,
    pub now: Timestamp,
    /// In an ephemeral room, lower seqs have expired.
    pub unexpired_from: Seq,
    /// A reaped room or a retired counter is forgotten if it dates from this version or before.
    pub forgotten: Version,
    /// Nonces and write ids of earlier messages are gone. The catalog drops them a moment before the core trims.
    pub nonces_from: Version,
    pub ids_from: (Version, Timestamp),
    /// The refusal that a cap shared between cores has for anything new.
    pub capped: Option<Kind>,
}

impl View<'_> {
    pub fn decide(&self, operation: &Operation) -> (Answer, Vec<Change>) {
        let state = self.state;
        let mut changes = Vec::new();
        let mut found = |made: Vec<Change>| {
            changes = made;
            Answer::Found(!changes.is_empty())
        };
        let answer = match operation {
            Operation::Post(post) => self
                .post(post, &mut changes)
                .unwrap_or_else(|refused| refused),
            Operation::SetNote(set) => self
                .set_note(set, &mut changes)
                .unwrap_or_else(|refused| refused),
            Operation::Read(read) | Operation::Wait(read) => self.read(read),
            Operation::Export(_) => {
                let lines = self
                    .readable()
                    .flat_map(|message| [self.shown(message), "\n".into()])
                    .collect();
                Answer::Export {
                    generation: self.generation_and_head().0,
                    lines,
                }
            }
            Operation::Summarize(room) => Answer::Summary(state.written_at().map(|written_at| {
                Summary {
                    head: state.head,
                    bytes: self.ring_bytes(),
                    written_at,
                    topic: state.note(&RoomNote::Topic.id(*room)).map(str::to_owned),
                    window_messages: self
                        .records(Cursor::None, ENGAGEMENT_MESSAGES_MAX, ENGAGEMENT_BYTES_MAX)
                        .len(),
                }
            })),
            Operation::ListRooms(room) => {
                Answer::Listed(state.written_at().filter(|_| room.is_listed()))
            }
            Operation::ListKeys(id) => {
                Answer::Found(id.key.is_listed() && state.notes.contains_key(id))
            }
            Operation::ReadNote(id) => Answer::Note(self.readable_note(id).map(str::to_owned)),
            Operation::ExpireNote(id) => found(self.expire(id)),
            Operation::DeleteNote(id) => found(self.delete(*id).into_iter().collect()),
            Operation::Purge(_) => found(
                state
                    .is_live()
                    .then_some(Change::RemoveRoom(Removal::Purged, self.now))
                    .into_iter()
                    .collect(),
            ),
            Operation::Redact(_, seq) => found(
                self.ring()
                    .filter(|message| message.seq == *seq)
                    .map(|_| Change::Redact(*seq))
                    .collect(),
            ),
        };
        (answer, changes)
    }

    fn generation_and_head(&self) -> (u64, Seq) {
        match self.state.removed {
            Some((version, _)) if version <= self.forgotten => (0, 0),
            _ => (self.state.generation, self.state.head),
        }
    }

    fn ring(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.state
            .messages_from(self.cut.first)
            .iter()
            .map(|(_, message)| &**message)
    }

    pub fn ring_bytes(&self) -> u64 {
        self.ring()
            .map(|message| self.shown(message).len() as u64 + 1)
            .sum()
    }

    fn readable(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.ring()
            .filter(|message| message.seq >= self.unexpired_from)
    }

    fn shown<'m>(&self, message: &'m Message) -> Cow<'m, str> {
        match self
            .state
            .redactions
            .iter()
            .any(|(version, seq)| *seq == message.seq && *version <= self.cut.saved)
        {
            true => to_json(&message.record().redact()).into(),
            false => message.json.as_str().into(),
        }
    }

    fn records(&self, cursor: Cursor, limit: usize, bytes_max: usize) -> Vec<Cow<'_, str>> {
        let wanted = self.readable().filter(|message| match cursor {
            Cursor::None => true,
            Cursor::Since(seq) | Cursor::After(seq) => message.seq > seq,
            Cursor::Before(seq) => message.seq < seq,
        });
        let oldest_first = matches!(cursor, Cursor::After(_));
        let wanted: Vec<_> = if oldest_first {
            wanted.take(limit).collect()
        } else {
            wanted.rev().take(limit).collect()
        };
        let mut records = Vec::new();
        let mut bytes = 0;
        for json in wanted.into_iter().map(|message| self.shown(message)) {
            bytes += json.len() + 1;
            if bytes > bytes_max && !records.is_empty() {
                break;
            }
            records.push(json);
        }
        if !oldest_first {
            records.reverse();
        }
        records
    }

    fn page(&self, kind: PageKind, cursor: Cursor, limit: usize, bytes_max: usize) -> Answer {
        let (generation, head) = self.generation_and_head();
        let oldest = self.readable().next().map(|first| first.seq);
        Answer::Page(Page {
            kind,
            generation,
            head,
            oldest,
            records: self.records(cursor, limit, bytes_max).join(","),
        })
    }

    fn read(&self, read: &Read) -> Answer {
        self.page(PageKind::Read, read.cursor, read.limit, read.bytes_max)
    }

    fn post(&self, post: &Post, changes: &mut Vec<Change>) -> Result<Answer, Answer> {
        let state = self.state;
        let credentials = post.author.credentials();
        if let Some(owner) = state.note(&RoomNote::Owner.id(post.room)) {
            let did = credentials.ok_or(Kind::SignatureRequired)?.did.as_str();
            let allowed = state
                .note(&RoomNote::Allow.id(post.room))
                .unwrap_or_default();
            if did != owner && !allowed.split(' ').any(|listed| listed == did) {
                return Err(Kind::NotAllowed.into());
            }
        }
        let limit = if post.ack { 1 } else { WRITE_REPLY_MESSAGES };
        if let Some(seq) = self.earlier_copy(post) {
            return Ok(self.page(
                PageKind::AlreadyStored,
                Cursor::Before(seq + 1),
                limit,
                PAGE_BYTES_MAX,
            ));
        }
        let signer = credentials.map(|signed| (*signed.did.key(), signed.nonce.value));
        if let Some((key, nonce)) = signer {
            self.check_nonce(post, key, nonce)?;
        }
        let creates = !state.is_live();
        if let Some(kind @ (Kind::RoomLimit | Kind::StorageFull)) = self.capped
            && creates
            && post.room != Name::EVENTS
        {
            return Err(kind.into());
        }

        let (generation, head) = self.generation_and_head();
        let generation = generation + u64::from(creates);
        let seq = head + 1;
        let at = state
            .written_at()
            .filter(|_| post.room.classes().ephemeral)
            .unwrap_or(self.now)
            .max(self.now);
        let json = to_json(&Record::new(seq, at, &post.author, &post.text));
        changes.push(Change::Message(Rc::new(Message {
            generation,
            seq,
            at,
            json,
            signer,
            id: post.id,
        })));
        let after = View {
            state: &state.after(&changes[0], Version::MAX),
            ..*self
        };
        let kind = if creates {
            PageKind::Created
        } else {
            PageKind::Stored
        };
        Ok(after.page(kind, Cursor::None, limit, PAGE_BYTES_MAX))
    }

    fn earlier_copy(&self, post: &Post) -> Option<Seq> {
        let id = post.id?;
        let (first, now) = self.ids_from;
        let recent = self
            .state
            .messages_from(first)
            .iter()
            .rev()
            .take(WRITE_ID_MESSAGES_MAX as usize);
        let copy = recent
            .map(|(_, message)| message)
            .find(|message| message.id == Some(id))?;
        (copy.seq >= self.unexpired_from
            && copy.at >= now.minus_seconds(WRITE_ID_LIFETIME.as_secs()))
        .then_some(copy.seq)
    }

    fn check_nonce(&self, post: &Post, key: [u8; 32], nonce: u64) -> Result<(), Refusal> {
        let latest = self
            .state
            .messages_from(self.nonces_from)
            .iter()
            .rev()
            .find_map(|(_, message)| {
                message
                    .signer
                    .filter(|(signer, _)| *signer == key)
                    .map(|(_, last)| (message, last))
            });
        match latest {
            Some((message, last)) if nonce <= last => {
                let sent_again = nonce == last && message.record().text == post.text.as_str();
                Err(Refusal::stale_nonce(
                    &post.room,
                    nonce,
                    last,
                    sent_again.then_some(message.seq),
                ))
            }
            _ => Ok(()),
        }
    }

    fn readable_note(&self, id: &NoteId) -> Option<&str> {
        let is_counter = id.policy().room_note() == Some(RoomNote::Nonce);
        let retired = self
            .state
            .retired
            .as_ref()
            .filter(|(version, ..)| is_counter && *version > self.forgotten);
        self.state.note(id).or(retired.map(|(.., value)| &**value))
    }

    fn set_note(&self, set: &SetNote, changes: &mut Vec<Change>) -> Result<Answer, Answer> {
        let current = self.state.note(&set.id);
        let condition = match &set.condition {
            Condition::Absent if current.is_some() => {
                Err(Refusal::lost_condition(&set.id, true, current))
            }
            Condition::Holds(value) if current != Some(value) => {
                Err(Refusal::lost_condition(&set.id, false, current))
            }
            _ => Ok(()),
        };
        let creates = condition.is_ok() && current.is_none();
        let note_limit = |creates: bool, is_full: bool| {
            if creates && is_full {
                Err(Kind::NoteLimit)
            } else {
                Ok(())
            }
        };
        let capped = self.capped == Some(Kind::NoteLimit);
        if let Some(signed) = set.signed {
            let room = set.id.key;
            let counter = RoomNote::Nonce.id(set.id.key);
            self.check_ownership_write(set, signed)?;
            note_limit(creates || self.state.note(&counter).is_none(), capped)?;
            changes.push(Change::SetNote(
                counter,
                signed.nonce.to_string().into(),
                self.now,
            ));
            if condition.is_ok() && self.state.note(&RoomNote::Owner.id(room)).is_none() {
                changes.extend(self.delete(RoomNote::Allow.id(room)));
            }
        } else {
            let counted_here = set.id.policy().room_note().is_none();
            let is_full =
                counted_here && self.state.notes.len() as u64 >= self.settings.max_notes_per_ns;
            note_limit(creates, capped || is_full)?;
        }
        condition?;
        changes.push(Change::SetNote(set.id, set.value.as_str().into(), self.now));
        Ok(Answer::Written(self.now))
    }

    fn check_ownership_write(&self, set: &SetNote, signed: Signed) -> Result<(), Answer> {
        let room = set.id.key;
        let did = signed.did().as_str();
        let may_claim = room.classes().ownable && !self.state.is_live() && set.value == did;
        let owner = RoomNote::Owner.id(room);
        if !self
            .state
            .note(&owner)
            .map_or(set.id == owner && may_claim, |owner| owner == did)
        {
            return Err(Kind::NotAllowed.into());
        }
        match self
            .readable_note(&RoomNote::Nonce.id(room))
            .map(|last| last.parse().unwrap())
        {
            Some(last) if signed.nonce <= last => {
                Err(Refusal::spent_nonce(&room, signed.nonce, last).into())
            }
            _ => Ok(()),
        }
    }

    fn delete(&self, id: NoteId) -> Option<Change> {
        self.state
            .note(&id)
            .map(|_| Change::DeleteNote(id, self.now))
    }

    fn expire(&self, id: &NoteId) -> Vec<Change> {
        let is_ownership = id.policy().is_ownership();
        let ids = if is_ownership {
            RoomNote::OWNERSHIP.map(|kind| kind.id(id.key)).to_vec()
        } else {
            vec![*id]
        };
        let cutoff = self.now.minus_seconds(self.settings.idle_seconds);
        let in_use = ids
            .iter()
            .filter_map(|id| self.state.notes.get(id))
            .any(|(_, at)| *at > cutoff);
        if in_use || (is_ownership && self.state.is_live()) {
            return Vec::new();
        }
        ids.into_iter().filter_map(|id| self.delete(id)).collect()
    }
}
