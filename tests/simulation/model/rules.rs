//! The protocol, as a plain function from an operation and a state to an answer and the changes that go with it.

use std::borrow::Cow;
use std::rc::Rc;

use technocore_chat::config::Settings;
use technocore_chat::config::limits::*;
use technocore_chat::coordinator::Target;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Name, Record, Refusal, RoomNote, Seq, Timestamp};
use technocore_chat::shard::{Cursor, Outline, PageKind, Read};
use technocore_chat::storage::journal::{Deletion, Removal, RuleKind};

use super::Revision;
use super::notes::{delete, reap_note};
use super::state::{Change, Message, Rules, State, Version, to_json};
use crate::operation::{Answer, Operation, Page, Post};

/// What a checkpoint has done to a room: trimming and redaction happen only there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cut {
    /// Earlier messages have left the ring.
    pub first: Version,
    /// Redactions and removals of messages up to here have taken effect.
    pub saved: Version,
}

/// One moment at which an operation may have run.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub settings: &'a Settings,
    pub state: &'a State,
    /// What was journalled after `state`.
    pub later: &'a [Revision],
    pub rules: &'a Rules,
    pub cut: Cut,
    pub now: Timestamp,
    /// Lower seqs have expired, or are beyond a cluster's reach.
    pub unexpired_from: Seq,
    /// The highest nonce of any key note that the name's core has forgotten.
    pub forgotten_nonce: u64,
    /// Nonces and write ids of earlier messages are gone. The catalog drops them a moment before the core trims.
    pub nonces_from: Version,
    pub ids_from: (Cut, Timestamp),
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
            Operation::DeleteNote(delete) => self
                .delete_note(delete, &mut changes)
                .unwrap_or_else(|refused| refused),
            Operation::Take(take) => self
                .take(take, &mut changes)
                .unwrap_or_else(|refused| refused),
            Operation::Reserve(set) => self
                .reserve(set, &mut changes)
                .unwrap_or_else(|refused| refused),
            Operation::Watch(_) => unreachable!("a watch is judged by its watcher's copy"),
            Operation::Read(read) => self.read(read),
            Operation::Search(read, terms) => self.search(read, *terms),
            Operation::Export(_) => {
                let lines = self
                    .readable()
                    .flat_map(|message| [self.shown(message), "\n".into()])
                    .collect();
                Answer::Export {
                    generation: state.generation,
                    lines,
                }
            }
            Operation::Summarize(room) => Answer::Summary {
                topic: state.note(&RoomNote::Topic.id(*room)).map(str::to_owned),
                window_messages: self
                    .records(Cursor::None, ENGAGEMENT_MESSAGES_MAX, ENGAGEMENT_BYTES_MAX)
                    .len(),
            },
            Operation::ListRooms(room) => {
                let written_at = state.written_at().filter(|_| room.is_listed());
                Answer::Listed(written_at.map(|written_at| Outline {
                    room: *room,
                    head: state.head,
                    bytes: self.ring_bytes(),
                    written_at,
                }))
            }
            Operation::ListKeys(id) => {
                Answer::Found(id.key.is_listed() && state.current(id, self.now).is_some())
            }
            Operation::ReadNote(id, _) => Answer::Note(self.read_note(id)),
            Operation::ReapNote(id) => {
                found(reap_note(self.settings, self.rules, state, id, self.now))
            }
            Operation::EraseNote(..)
            | Operation::Purge(_)
            | Operation::PurgeIfUnchanged(..)
            | Operation::Redact(..)
            | Operation::RemoveMessages(..) => found(self.erase(operation)),
            Operation::SetRule(rule, is_made) => {
                changes.push(Change::SetRule(*rule, *is_made));
                Answer::Done
            }
        };
        (answer, changes)
    }

    fn erase(&self, operation: &Operation) -> Vec<Change> {
        let state = self.state;
        let purge = Change::RemoveRoom(Removal::Purged, self.now);
        match *operation {
            Operation::EraseNote(id, rev)
                if rev.is_none() || rev == state.notes.get(&id).map(|note| note.rev) =>
            {
                delete(state, id, self.now, Deletion::Erased)
            }
            Operation::Purge(_) if state.is_live() => vec![purge],
            Operation::PurgeIfUnchanged(_, generation, head)
                if state.is_live() && (generation, head) == (state.generation, state.head) =>
            {
                vec![purge]
            }
            Operation::Redact(_, seq) if self.spans(seq) => vec![Change::Redact(seq)],
            Operation::RemoveMessages(_, generation, ref seqs)
                if generation == state.generation =>
            {
                let seqs: Vec<_> = seqs
                    .iter()
                    .copied()
                    .filter(|seq| self.spans(*seq))
                    .collect();
                Vec::from_iter((!seqs.is_empty()).then_some(Change::RemoveMessages(seqs)))
            }
            _ => Vec::new(),
        }
    }

    fn ring(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.state
            .messages_from(self.cut.first)
            .iter()
            .map(|(_, message)| &**message)
            .filter(|message| !self.state.is_hole(message.seq, self.cut.saved))
    }

    /// Whether the seq lies between the ring's first message and the head, be it a hole or not.
    fn spans(&self, seq: Seq) -> bool {
        self.ring()
            .next()
            .is_some_and(|first| (first.seq..=self.state.head).contains(&seq))
    }

    pub fn ring_bytes(&self) -> u64 {
        self.ring()
            .map(|message| self.shown(message).len() as u64 + 1)
            .sum()
    }

    pub(super) fn readable(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.ring()
            .filter(|message| message.seq >= self.unexpired_from)
    }

    pub(super) fn shown<'m>(&self, message: &'m Message) -> Cow<'m, str> {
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
        let State {
            generation, head, ..
        } = *self.state;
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
        if let Some((copy, is_erased)) = self.earlier_copy(post) {
            let cursor = Cursor::Before(copy.seq + 1);
            let mut answer = self.page(PageKind::AlreadyStored, cursor, limit, PAGE_BYTES_MAX);
            if is_erased && let Answer::Page(page) = &mut answer {
                page.records =
                    to_json(&Record::new(copy.seq, copy.at, &post.author, &post.text).redact());
            }
            return Ok(answer);
        }
        if self.rules.has(RuleKind::Freeze, Target::Room(post.room)) {
            return Err(Kind::Frozen.into());
        }
        let signer = credentials.map(|signed| (*signed.did.key(), signed.nonce.value));
        if let Some((key, nonce)) = signer {
            self.check_nonce(post, key, nonce)?;
        }
        let creates = !state.is_live();
        if creates
            && post.room != Name::EVENTS
            && self.rules.has(RuleKind::Freeze, Target::NewRooms)
        {
            return Err(Kind::Frozen.into());
        }
        if let Some(kind @ (Kind::RoomLimit | Kind::StorageFull)) = self.capped
            && creates
            && post.room != Name::EVENTS
        {
            return Err(kind.into());
        }

        let generation = state.generation + u64::from(creates);
        let seq = state.head + 1;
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

    /// Returns the message that has the post's id, and whether the operator has removed it.
    fn earlier_copy(&self, post: &Post) -> Option<(&Message, bool)> {
        let id = post.id?;
        let (cut, now) = self.ids_from;
        let state = self.state;
        let has_id = |message: &Message| message.id == Some(id);
        let (copy, is_erased) = match state.messages.iter().rfind(|(_, message)| has_id(message)) {
            Some((_, copy)) if state.is_hole(copy.seq, cut.saved) => (copy, true),
            Some((version, copy)) if *version >= cut.first && copy.seq >= self.unexpired_from => {
                (copy, false)
            }
            Some(_) => return None,
            None => (state.purged.iter().rfind(|message| has_id(message))?, true),
        };
        let is_recent = copy.seq + WRITE_ID_MESSAGES_MAX > state.head
            && copy.at >= now.minus_seconds(WRITE_ID_LIFETIME.as_secs());
        is_recent.then_some((copy, is_erased))
    }

    fn check_nonce(&self, post: &Post, key: [u8; 32], nonce: u64) -> Result<(), Refusal> {
        // In a cluster, another host may still show a message that has left this one's ring.
        let reach = self.settings.cluster_reach();
        let is_in_reach = |seq| reach.is_some_and(|reach| seq + reach >= self.state.head);
        let newest_first = self.state.messages.iter().rev();
        let latest = newest_first
            .take_while(|(version, message)| {
                *version >= self.nonces_from || is_in_reach(message.seq)
            })
            .find_map(|(_, message)| {
                let (signer, last) = message.signer?;
                (signer == key).then_some((message, last))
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
}
