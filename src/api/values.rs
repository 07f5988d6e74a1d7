//! `/kv/<ns>?values=1`: a page of notes with their values, so that one read shows a whole board.

use std::io::Write;

use super::dispatch::Handled;
use super::keys::find_keys;
use super::name_page::NamePage;
use super::notes::NoteView;
use super::spent::Spent;
use super::view::push_all;
use super::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, VALUES_LOADED_BYTES_MAX, VALUES_LOADED_TOGETHER};
use crate::http::{JSON, Response};
use crate::protocol::{BANNER, Name, Namespace, Note, NoteId, Refusal, Timestamp};
use crate::shard::{Format, ReadNote};
use crate::storage::KeyRange;

/// What surrounds a page's notes fits in this.
const FRAME_BYTES: usize = 1024;

/// A page that is being filled.
struct Board {
    format: Format,
    keys: Vec<Name>,
    /// Lines of text, or JSON objects that are each followed by a comma.
    notes: Vec<u8>,
    /// The bytes that `keys` take in JSON.
    key_bytes: usize,
    /// The size of the values that were read. The text view shows only the start of each.
    loaded_bytes: usize,
}

impl Board {
    /// Adds the note, or returns false if the page is full. One note always fits.
    fn add(&mut self, id: NoteId, note: &Note, now: Timestamp) -> bool {
        let start = self.notes.len();
        let view = NoteView::new(id, Some(note), now);
        match self.format {
            Format::Text => view.write_row(&mut self.notes),
            Format::Json => {
                view.open_json(&mut self.notes);
                push_all(&mut self.notes, ["},"]);
                self.key_bytes += id.key.as_str().len() + r#""","#.len();
            }
        }
        self.loaded_bytes += note.value.len();
        let page_bytes = FRAME_BYTES + self.key_bytes + self.notes.len();
        if page_bytes > PAGE_BYTES_MAX || self.loaded_bytes > VALUES_LOADED_BYTES_MAX {
            self.notes.truncate(start);
            return false;
        }
        self.keys.push(id.key);
        true
    }

    fn into_response(mut self, ns: Namespace, next: Option<String>, spent: &Spent) -> Response {
        let mut out = Vec::with_capacity(FRAME_BYTES + self.key_bytes + self.notes.len());
        if self.format == Format::Json {
            let keys = serde_json::json!(self.keys);
            let _ = write!(out, r#"{{"ns":"{ns}","keys":{keys},"notes":["#);
            // The last note has no comma after it.
            self.notes.pop();
            out.extend(self.notes);
            let _ = write!(out, r#"],"next":{}"#, serde_json::json!(next));
            spent.write_json_field(&mut out);
            push_all(&mut out, ["}\n"]);
            return Response::ok(JSON, out);
        }
        push_all(&mut out, [BANNER, "\n\n"]);
        if self.keys.is_empty() {
            push_all(&mut out, ["(no notes)\n"]);
        }
        out.extend(self.notes);
        if let Some(next) = next {
            push_all(&mut out, ["# next: ", &next, "\n"]);
        }
        spent.write_footer(&mut out);
        Response::text(out)
    }
}

impl<B: Backend> Exchange<'_, B> {
    pub(super) async fn list_values(
        &self,
        ns: Namespace,
        page: &NamePage,
        spent: &Spent,
    ) -> Handled {
        // Asking for one key more than the page holds shows whether another page follows.
        let range = KeyRange {
            ns,
            keys: page.range(),
            count: page.limit + 1,
        };
        let keys = find_keys(self.backend, range).await?;
        let mut board = Board {
            format: page.format,
            keys: Vec::new(),
            notes: Vec::new(),
            key_bytes: 0,
            loaded_bytes: 0,
        };
        let wanted = &keys[..keys.len().min(page.limit)];
        let covered = self.fill(&mut board, ns, wanted).await?;
        let mut next = None;
        if covered < keys.len() {
            next = Some(page.next_url(&format!("/kv/{ns}"), keys[covered - 1]) + "&values=1");
        }
        Ok(board.into_response(ns, next, spent).into())
    }

    /// Reads the notes a few at a time until the page is full, and returns how many keys it covers.
    async fn fill(
        &self,
        board: &mut Board,
        ns: Namespace,
        keys: &[Name],
    ) -> Result<usize, Refusal> {
        let mut covered = 0;
        for keys in keys.chunks(VALUES_LOADED_TOGETHER) {
            let mut replies = Vec::with_capacity(keys.len());
            for key in keys {
                let id = NoteId { ns, key: *key };
                replies.push((
                    id,
                    self.call_owner(&id.home(), ReadNote { id, known_rev: 0 }),
                ));
            }
            for (id, reply) in replies {
                // A note may have gone since its key was listed.
                if let Some(note) = reply.await?.present()
                    && !board.add(id, note, self.now().wall)
                {
                    return Ok(covered);
                }
                covered += 1;
            }
        }
        Ok(covered)
    }
}
