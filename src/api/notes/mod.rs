//! Reading, waiting on, writing and deleting one note.

mod checks;
mod read;
mod view;
mod write;

pub(super) use view::NoteView;

use super::route::{parse_name, parse_namespace};
use crate::protocol::{NoteId, Refusal};

fn parse_note_id(ns: &[u8], key: &[u8]) -> Result<NoteId, Refusal> {
    Ok(NoteId {
        ns: parse_namespace(ns)?,
        key: parse_name(key, "key")?,
    })
}
