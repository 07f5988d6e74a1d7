//! `/kv/<ns>?values=1`: a page of notes with their values, so that one read shows a whole board.

use crate::api::{Backend, Exchange};
use crate::config::limits::{PAGE_BYTES_MAX, VALUES_LOADED_BYTES_MAX, VALUES_LOADED_TOGETHER};
use crate::protocol::refusal::Kind;
use crate::protocol::reply::{NoteState, write_json};
use crate::protocol::request::Form;
use crate::protocol::{Name, Namespace, NoteId, Refusal};
use crate::shard::ReadNote;

/// What surrounds a page's notes fits in this.
const FRAME_BYTES: usize = 1024;

/// The notes of a page that is being filled.
#[derive(Default)]
pub(super) struct Values {
    /// How many of the keys that were asked for the page covers. Their notes may have gone since.
    pub covered: usize,
    pub keys: Vec<Name>,
    /// Lines of text, or JSON objects with commas between them.
    pub notes: Vec<u8>,
    pub unreadable: Vec<Name>,
    /// The bytes that `keys` take in JSON, and that `unreadable` takes in either form.
    key_bytes: usize,
    /// The size of the values that were read. The text view shows only the start of each.
    loaded_bytes: usize,
}

impl Values {
    /// Adds the note, or returns false if the page is full. The first note is always added.
    fn add(&mut self, note: &NoteState<'_>, form: Form) -> bool {
        let start = self.notes.len();
        let is_first = self.keys.is_empty();
        if form == Form::Json {
            self.notes.extend((!is_first).then_some(b','));
            write_json(note, &mut self.notes);
            self.key_bytes += note.key.as_str().len() + r#""","#.len();
        } else {
            note.write_row(&mut self.notes);
        }
        self.loaded_bytes += note.value.as_deref().map_or(0, str::len);
        let page_bytes = FRAME_BYTES + self.key_bytes + self.notes.len();
        if !is_first && (page_bytes > PAGE_BYTES_MAX || self.loaded_bytes > VALUES_LOADED_BYTES_MAX)
        {
            self.notes.truncate(start);
            return false;
        }
        self.keys.push(note.key);
        true
    }

    /// Names a note that cannot be read, or returns false if the page is full.
    fn add_unreadable(&mut self, key: Name) -> bool {
        self.key_bytes += key.as_str().len() + "# unreadable: \n".len();
        let fits = FRAME_BYTES + self.key_bytes + self.notes.len() <= PAGE_BYTES_MAX;
        let is_added = fits || self.covered == 0;
        self.unreadable.extend(is_added.then_some(key));
        is_added
    }
}

/// Reads the notes a few at a time until the page is full.
pub(super) async fn read_values(
    exchange: &Exchange<'_, impl Backend>,
    ns: Namespace,
    keys: &[Name],
    form: Form,
) -> Result<Values, Refusal> {
    let mut values = Values::default();
    for keys in keys.chunks(VALUES_LOADED_TOGETHER) {
        let mut replies = Vec::with_capacity(keys.len());
        for key in keys {
            let id = NoteId { ns, key: *key };
            replies.push((
                id,
                exchange.call_owner(&id.home(), ReadNote { id, known_rev: 0 }),
            ));
        }
        for (id, reply) in replies {
            let has_space = match reply.await {
                // One damaged note must not hide the others, and must not pass for an absent one.
                Err(refusal) if refusal.kind() == Kind::CannotRead => {
                    exchange.backend.service().metrics.read_failures.inc();
                    values.add_unreadable(id.key)
                }
                stored => stored?.present().is_none_or(|note| {
                    values.add(&NoteState::new(id, Some(note), exchange.now.wall), form)
                }),
            };
            if !has_space {
                return Ok(values);
            }
            values.covered += 1;
        }
    }
    Ok(values)
}
