//! The protocol's rules for notes.

use technocore_chat::config::Settings;
use technocore_chat::config::limits::KEY_NONCE_WINDOW;
use technocore_chat::protocol::refusal::Kind;
use technocore_chat::protocol::{Note, NoteId, Policy, Refusal, RoomNote, Timestamp};
use technocore_chat::shard::{Condition, Written};
use technocore_chat::storage::catalog::StoredNote;
use technocore_chat::storage::journal::{Deletion, RuleKind};

use super::rules::View;
use super::{Change, Rules, State};
use crate::operation::{Answer, DeleteNote, SetNote, Signed};

/// The deletion of a note, if one is stored. Its nonce stays spent.
pub fn delete(state: &State, id: NoteId, now: Timestamp, reason: Deletion) -> Vec<Change> {
    let Some(note) = state.notes.get(&id) else {
        return Vec::new();
    };
    let mut changes = vec![Change::DeleteNote(id, now, reason)];
    changes.extend(note.nonce.map(|nonce| Change::SpendNonce(id, nonce, now)));
    changes
}

/// What a reap of this note does at `now`. A room's ownership notes go together, after the room.
pub fn reap_note(
    settings: &Settings,
    rules: &Rules,
    state: &State,
    id: &NoteId,
    now: Timestamp,
) -> Vec<Change> {
    let is_ownership = id.policy().is_ownership();
    let ids = if is_ownership {
        RoomNote::OWNERSHIP.map(|kind| kind.id(id.key)).to_vec()
    } else {
        vec![*id]
    };
    if let Some(&nonce) = state.spent_nonces.get(id)
        && id.policy() == Policy::Key
        && Timestamp::from_millis(nonce).plus(KEY_NONCE_WINDOW) < now
    {
        return vec![Change::ForgetNonce(*id, nonce)];
    }
    let cutoff = now.minus_seconds(settings.idle_seconds);
    let mut unexpired = ids.iter().filter_map(|id| state.current(id, now));
    let is_pinned = ids.iter().any(|id| rules.cover(RuleKind::Pin, *id));
    if unexpired.any(|note| is_pinned || note.written_at > cutoff)
        || (is_ownership && state.is_live())
    {
        return Vec::new();
    }
    ids.into_iter()
        .flat_map(|id| delete(state, id, now, Deletion::Reaped))
        .collect()
}

impl View<'_> {
    pub(super) fn read_note(&self, id: &NoteId) -> StoredNote {
        match self.state.current(id, self.now) {
            Some(note) => StoredNote::Present(note.clone()),
            None => StoredNote::Absent {
                spent_nonce: self.state.last_nonce(id),
            },
        }
    }

    pub(super) fn set_note(
        &self,
        set: &SetNote,
        changes: &mut Vec<Change>,
    ) -> Result<Answer, Answer> {
        self.check_thawed(set.id)?;
        if set.id.policy().is_ownership() {
            return self.set_ownership_note(set, changes);
        }
        let nonce = self.check_key_nonce(&set.id, set.signed)?;
        self.check_condition(&set.id, &set.condition)
            .inspect_err(|_| changes.extend(self.spend_nonce(set.id, nonce)))?;
        self.check_slot(set.id)?;
        let expires_at = set.ttl.map(|ttl| self.now.plus(ttl));
        Ok(self.write(set.id, &set.value, expires_at, nonce, changes))
    }

    /// A note that is past its ttl keeps its slot until it is reaped.
    pub(super) fn check_slot(&self, id: NoteId) -> Result<(), Kind> {
        let notes = &self.state.notes;
        let is_counted_here = id.policy().room_note().is_none();
        let is_full = is_counted_here && notes.len() as u64 >= self.settings.max_notes_per_ns;
        if !notes.contains_key(&id) && (is_full || self.capped == Some(Kind::NoteLimit)) {
            return Err(Kind::NoteLimit);
        }
        Ok(())
    }

    pub(super) fn delete_note(
        &self,
        request: &DeleteNote,
        changes: &mut Vec<Change>,
    ) -> Result<Answer, Answer> {
        let id = request.id;
        self.check_thawed(id)?;
        let nonce = self.check_key_nonce(&id, request.signed)?;
        self.check_condition(&id, &request.condition)
            .inspect_err(|_| changes.extend(self.spend_nonce(id, nonce)))?;
        if self.state.notes.contains_key(&id) {
            changes.push(Change::DeleteNote(id, self.now, Deletion::Requested));
        }
        changes.extend(nonce.map(|nonce| Change::SpendNonce(id, nonce, self.now)));
        Ok(Answer::Done)
    }

    /// What a signed request that loses its condition leaves behind.
    fn spend_nonce(&self, id: NoteId, nonce: Option<u64>) -> Option<Change> {
        Some(match self.state.notes.get(&id) {
            Some(note) => Change::SetNote(
                id,
                Note {
                    nonce: Some(nonce?),
                    ..note.clone()
                },
            ),
            None => Change::SpendNonce(id, nonce?, self.now),
        })
    }

    /// The protocol leaves the rev open, so it is taken from the journal, where it was seen to rise.
    pub(super) fn write(
        &self,
        id: NoteId,
        value: &str,
        expires_at: Option<Timestamp>,
        nonce: Option<u64>,
        changes: &mut Vec<Change>,
    ) -> Answer {
        let journalled = self.later.get(changes.len());
        let rev = match journalled.and_then(|revision| revision.change.as_ref()) {
            Some(Change::SetNote(_, note)) => note.rev,
            _ => 0,
        };
        let note = Note {
            value: value.into(),
            rev,
            written_at: self.now,
            expires_at,
            nonce,
            by: None,
        };
        changes.push(Change::SetNote(id, note));
        let old = self.state.current(&id, self.now);
        Answer::Written(Written {
            at: self.now,
            rev,
            lifts_expiry: expires_at.is_none() && old.is_some_and(|old| old.expires_at.is_some()),
        })
    }

    pub(super) fn check_thawed(&self, id: NoteId) -> Result<(), Kind> {
        if self.rules.cover(RuleKind::Freeze, id) {
            return Err(Kind::Frozen);
        }
        Ok(())
    }

    fn check_condition(&self, id: &NoteId, condition: &Condition) -> Result<(), Refusal> {
        let note = self.state.current(id, self.now);
        let rev = note.map_or(0, |note| note.rev);
        let stored = note.map(|note| &*note.value);
        let one_line = stored.map(|value| value.replace('\n', " "));
        let one_line = one_line.as_deref();
        match condition {
            Condition::Absent if note.is_some() => Err(Refusal::lost_condition(id, true, one_line)),
            Condition::Holds(value) if ![stored, one_line].contains(&Some(value)) => {
                Err(Refusal::lost_condition(id, false, one_line))
            }
            Condition::Rev(known) if *known != rev => Err(Refusal::lost_rev(id, rev, one_line)),
            _ => Ok(()),
        }
    }

    /// A nonce that this note has ever accepted is refused for good, whatever has been forgotten.
    fn check_key_nonce(&self, id: &NoteId, signed: Option<Signed>) -> Result<Option<u64>, Refusal> {
        let Some(Signed { nonce, .. }) = signed else {
            return Ok(None);
        };
        let distance_micros = Timestamp::from_millis(nonce).0.abs_diff(self.now.0);
        if u128::from(distance_micros) > KEY_NONCE_WINDOW.as_micros() {
            return Err(Refusal::key_nonce_out_of_window(nonce, self.now));
        }
        let highest = self
            .state
            .highest
            .get(id)
            .map_or(0, |highest| highest.nonce);
        let kept = self.state.last_nonce(id);
        let last = kept.unwrap_or(self.forgotten_nonce).max(highest);
        if nonce <= last {
            return Err(Refusal::key_nonce_used(id, nonce, last));
        }
        Ok(Some(nonce))
    }

    fn set_ownership_note(
        &self,
        set: &SetNote,
        changes: &mut Vec<Change>,
    ) -> Result<Answer, Answer> {
        let state = self.state;
        let room = set.id.key;
        let signed = set.signed.expect("an ownership note is signed");
        self.check_ownership_write(set, signed)?;
        let condition = self.check_condition(&set.id, &set.condition);
        let counter = RoomNote::Nonce.id(room);
        let creates_note = condition.is_ok() && state.note(&set.id).is_none();
        if (creates_note || state.note(&counter).is_none()) && self.capped == Some(Kind::NoteLimit)
        {
            return Err(Kind::NoteLimit.into());
        }
        let nonce = signed.nonce;
        self.write(counter, &nonce.to_string(), None, Some(nonce), changes);
        condition?;
        if state.note(&RoomNote::Owner.id(room)).is_none() {
            let allow = RoomNote::Allow.id(room);
            changes.extend(delete(state, allow, self.now, Deletion::Requested));
        }
        Ok(self.write(set.id, &set.value, None, None, changes))
    }

    fn check_ownership_write(&self, set: &SetNote, signed: Signed) -> Result<(), Answer> {
        let room = set.id.key;
        let did = signed.did().as_str();
        let owner_id = RoomNote::Owner.id(room);
        let may_claim = room.classes().ownable && !self.state.is_live() && set.value == did;
        let may_write = match self.state.note(&owner_id) {
            Some(owner) => owner == did,
            None => set.id == owner_id && may_claim,
        };
        if !may_write {
            return Err(Kind::NotAllowed.into());
        }
        match self.state.last_nonce(&RoomNote::Nonce.id(room)) {
            Some(last) if signed.nonce <= last => {
                Err(Refusal::spent_nonce(&room, signed.nonce, last).into())
            }
            _ => Ok(()),
        }
    }
}
