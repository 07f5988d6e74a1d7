//! Watching a namespace's notes, and keeping a watch's cursors in a note.

use super::note_writes::{NoteWrite, reserve_notes};
use super::notes::current;
use crate::protocol::coordination::{Cursors, WatchCursor};
use crate::protocol::{Name, Namespace, Note, NoteId, Refusal};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::view::View;
use crate::shard::{Call, Subject};

/// Asks which listed notes have changed after a cursor. The namespace must live on one core.
#[derive(Clone, Copy, Debug)]
pub struct WatchNotes {
    pub ns: Namespace,
    /// Without a cursor the watch starts now.
    pub after: Option<WatchCursor>,
    /// A limit of 0 only asks whether there is anything to read.
    pub limit: usize,
    /// The values may take this much. The first note is given whatever its size.
    pub bytes_max: usize,
    /// Whether a write that leaves a value as it was ends a wait too.
    pub wakes_on_renewal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoteChanges {
    pub ns: Namespace,
    /// Each note as it is now, or `None` for one that is gone.
    pub notes: Vec<(Name, Option<Note>)>,
    /// Where the next watch goes on.
    pub cursor: WatchCursor,
    pub head: WatchCursor,
    /// What changed after the request's cursor is not known, so the client must read the listing.
    pub is_reset: bool,
    /// Whether this reply ends a wait.
    pub has_news: bool,
}

impl Call for WatchNotes {
    type Reply = NoteChanges;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Namespace(self.ns))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<NoteChanges>> {
        let log = view.committed_changes(&self.ns);
        let head = log.head();
        let is_reset = self.after.is_some_and(|cursor| !log.knows(cursor));
        let start = self.after.filter(|_| !is_reset).unwrap_or(head);
        let mut has_news =
            is_reset || log.has_news_after(start) || (self.wakes_on_renewal && start < head);

        let mut cursor = start;
        let mut keys = Vec::new();
        let mut bytes = 0;
        for (number, change) in log.after(start).take(self.limit) {
            bytes += change.value_bytes;
            if bytes > self.bytes_max && !keys.is_empty() {
                break;
            }
            keys.push(change.key);
            cursor = number;
        }
        if self.limit > 0 && cursor < head && !self.wakes_on_renewal {
            log.note_cut_page();
            has_news = true;
        }

        if !keys.is_empty() && !view.has_notes(&self.ns, &keys) {
            return Err(view.load_notes(&self.ns, &keys, &[]).into());
        }
        let mut notes = Vec::with_capacity(keys.len());
        for key in keys {
            let stored = view.committed_note(&NoteId { ns: self.ns, key })?;
            notes.push((key, current(&stored, view.now.wall).cloned()));
        }
        Ok(NoteChanges {
            ns: self.ns,
            notes,
            cursor,
            head,
            is_reset,
            has_news,
        }
        .into())
    }

    fn finds_nothing_new(&mut self, changes: &NoteChanges) -> bool {
        self.after.get_or_insert(changes.cursor);
        !changes.has_news
    }
}

/// Advances the cursors in a note that anyone may write, as [`Cursors::advance`] does.
#[derive(Clone, Debug)]
pub struct KeepCursors {
    pub id: NoteId,
    pub reached: Cursors,
    /// The kept cursors that were found to be above their heads.
    pub void: Cursors,
}

impl Call for KeepCursors {
    type Reply = ();

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Note(self.id))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<()>> {
        let id = self.id;
        let stored = view.latest_note(&id)?;
        let note = current(&stored, view.now.wall);
        let kept = Cursors::parse(note.map_or("", |note| &note.value));
        let kept = kept.ok_or_else(|| Refusal::not_cursors(&id))?;
        let mut advanced = kept.clone();
        advanced.advance(&self.reached, &self.void);
        if advanced == kept {
            return Ok(().into());
        }
        if !advanced.fit_one_watch() {
            return Err(Refusal::too_many_cursors(&id).into());
        }
        view.check_note_is_thawed(&id)?;
        let space = view.space()?;
        if stored.present().is_none() {
            reserve_notes(&mut view, &[id])?;
        }
        let write = NoteWrite {
            id,
            value: &advanced.to_string(),
            expires_at: note.and_then(|note| note.expires_at),
            nonce: None,
        };
        write.stage(&mut view.stage(space), &stored);
        Ok(().into())
    }
}
