//! Reading, writing and deleting one note, as a client does.

use std::time::Duration;

use super::note_writes::{NoteWrite, plan_deletion, reserve_notes};
use super::ownership::set_ownership_note;
use crate::config::limits::KEY_NONCE_WINDOW;
use crate::protocol::request::Condition;
use crate::protocol::{Credentials, Note, NoteId, Refusal, Rev, SweptText, Timestamp, Writer};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};
use crate::storage::catalog::StoredNote;
use crate::storage::journal::{Deletion, Entry};

/// The note as clients see it: one that is past its ttl is absent, deleted yet or not.
pub(super) fn current(stored: &StoredNote, now: Timestamp) -> Option<&Note> {
    stored.present().filter(|note| !note.has_expired(now))
}

pub struct ReadNote {
    pub id: NoteId,
    /// A long poll waits while the note has this rev.
    pub known_rev: Rev,
}

impl Call for ReadNote {
    /// A note that is past its ttl comes back as absent.
    type Reply = StoredNote;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<StoredNote>> {
        let stored = view.committed_note(&self.id)?;
        if current(&stored, view.now.wall).is_some() {
            return Ok(stored.into());
        }
        let spent_nonce = stored.last_nonce();
        Ok(StoredNote::Absent { spent_nonce }.into())
    }

    fn finds_nothing_new(&mut self, stored: &StoredNote) -> bool {
        stored.present().map_or(0, |note| note.rev) == self.known_rev
    }
}

#[derive(Debug)]
pub struct SetNote {
    pub id: NoteId,
    pub value: SweptText,
    pub condition: Condition,
    pub ttl: Option<Duration>,
    /// The verified signer. It is there exactly when the namespace's policy asks for one.
    pub signed: Option<Credentials>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Written {
    pub at: Timestamp,
    pub rev: Rev,
    /// Whether the note was going to expire, and now will not.
    pub lifts_expiry: bool,
}

impl Call for SetNote {
    type Reply = Written;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Written>> {
        view.check_note_is_thawed(&self.id)?;
        if self.id.policy().writer() == Writer::RoomOwner {
            return set_ownership_note(self, view).map(CallAnswer::Ready);
        }
        let now = view.now.wall;
        let stored = view.latest_note(&self.id)?;
        let nonce = check_key_nonce(&view, &self.id, &stored, self.signed.as_ref())?;
        if let Err(refusal) = self.condition.check(&self.id, current(&stored, now)) {
            spend_nonce(view, self.id, &stored, nonce)?;
            return Err(refusal.into());
        }
        let space = view.space_for_value(self.value.as_str().len())?;
        if stored.present().is_none() {
            reserve_notes(&mut view, &[self.id])?;
        }
        let write = NoteWrite {
            id: self.id,
            value: self.value.as_str(),
            expires_at: self.ttl.map(|ttl| now.plus(ttl)),
            nonce,
        };
        Ok(write.stage(&mut view.stage(space), &stored).into())
    }
}

/// Deletes a note. It also succeeds if there is none, so that a retry is safe.
#[derive(Debug)]
pub struct DeleteNote {
    pub id: NoteId,
    pub condition: Condition,
    /// The verified signer. It is there exactly when the note is a key note.
    pub signed: Option<Credentials>,
}

impl Call for DeleteNote {
    type Reply = ();

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<()>> {
        assert!(
            !self.id.policy().is_ownership(),
            "no client deletes an ownership note"
        );
        view.check_note_is_thawed(&self.id)?;
        let now = view.now.wall;
        let stored = view.latest_note(&self.id)?;
        let nonce = check_key_nonce(&view, &self.id, &stored, self.signed.as_ref())?;
        if let Err(refusal) = self.condition.check(&self.id, current(&stored, now)) {
            spend_nonce(view, self.id, &stored, nonce)?;
            return Err(refusal.into());
        }
        match plan_deletion(&mut view, &self.id)? {
            Some(mut deletion) => {
                let space = view.space_for_removal()?;
                deletion.nonce = nonce;
                deletion.stage(&mut view.stage(space), Deletion::Requested);
            }
            None => spend_nonce(view, self.id, &stored, nonce)?,
        }
        Ok(().into())
    }
}

/// Spends the nonce of a signed request that changes nothing. Whoever has seen its URL could
/// otherwise send it again at a moment when it does.
fn spend_nonce(view: View<'_>, id: NoteId, stored: &StoredNote, nonce: Option<u64>) -> Planned<()> {
    let Some(nonce) = nonce else {
        return Ok(());
    };
    let entry = match stored.present() {
        None => Entry::SpendNonce {
            id,
            nonce,
            at: view.now.wall,
        },
        // A note carries its own nonce, so it is stored again with the same rev and times.
        Some(note) => Entry::SetNote {
            id,
            note: Note {
                nonce: Some(nonce),
                ..note.borrowed()
            },
            replaced_bytes: Some(note.value.len() as u64),
        },
    };
    let space = view.space_for_value(stored.present().map_or(0, |note| note.value.len()))?;
    view.stage(space).write(&entry);
    Ok(())
}

/// Returns the nonce of a key note's write, if it is near the clock and above the note's last.
fn check_key_nonce(
    view: &View<'_>,
    id: &NoteId,
    stored: &StoredNote,
    signed: Option<&Credentials>,
) -> Result<Option<u64>, Refusal> {
    let is_key_note = id.policy().writer() == Writer::NamespaceKey;
    assert_eq!(
        signed.is_some(),
        is_key_note,
        "the caller checks who may write"
    );
    let Some(signed) = signed else {
        return Ok(None);
    };
    let nonce = signed.nonce.value;
    let signed_at = Timestamp::from_millis(nonce);
    let now = view.now.wall;
    if signed_at > now.plus(KEY_NONCE_WINDOW) || now > signed_at.plus(KEY_NONCE_WINDOW) {
        return Err(Refusal::key_nonce_out_of_window(nonce, now));
    }
    // A spent nonce is forgotten once it is too old. A clock that steps back must not revive it.
    let last = stored
        .last_nonce()
        .unwrap_or(view.high_water().forgotten_nonce);
    if nonce <= last {
        return Err(Refusal::key_nonce_used(id, nonce, last));
    }
    Ok(Some(nonce))
}
