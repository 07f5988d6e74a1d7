//! A note with its rev and age, as text and as JSON.

use std::io::Write;

use serde::Serialize;

use crate::api::units::{period, shorten};
use crate::api::view::push_all;
use crate::config::limits::VALUE_CHARS_SHOWN;
use crate::protocol::{BANNER, Name, Namespace, Note, NoteId, Rev, SweptText, Timestamp};

const SECOND_MICROSECONDS: u64 = 1_000_000;

/// A note, or its absence, at one moment. The fields are in wire order.
#[derive(Serialize)]
pub(in crate::api) struct NoteView<'a> {
    ns: Namespace,
    key: Name,
    rev: Rev,
    value: Option<&'a str>,
    age_seconds: Option<u64>,
    expires_in_seconds: Option<u64>,
}

impl<'a> NoteView<'a> {
    pub fn new(id: NoteId, note: Option<&'a Note>, now: Timestamp) -> Self {
        // The time left is rounded up, so that a note which is still there never shows 0.
        let seconds_until =
            |end: Timestamp| ((end.0 - now.0).max(1) as u64).div_ceil(SECOND_MICROSECONDS);
        Self {
            ns: id.ns,
            key: id.key,
            rev: note.map_or(0, |note| note.rev),
            value: note.map(|note| &*note.value),
            age_seconds: note.map(|note| now.seconds_since(note.written_at)),
            expires_in_seconds: note.and_then(|note| note.expires_at).map(seconds_until),
        }
    }

    /// Each line of the value follows `| `, so that none can pass for the server's own words.
    pub fn write_text(&self, out: &mut Vec<u8>) {
        self.write_heading("# note ", out);
        push_all(out, ["\n", BANNER, "\n\n"]);
        match self.value {
            Some(value) => {
                for line in value.lines() {
                    push_all(out, ["| ", &SweptText::as_indented(line), "\n"]);
                }
            }
            None => push_all(out, ["(no note)\n"]),
        }
        let _ = writeln!(out, "\nnext: /kv/{}/{}?rev={}", self.ns, self.key, self.rev);
    }

    /// Writes the note's line in a listing.
    pub fn write_row(&self, out: &mut Vec<u8>) {
        self.write_heading("/kv/", out);
        let start = shorten(self.value.unwrap_or_default().trim(), VALUE_CHARS_SHOWN);
        push_all(out, ["  | ", &SweptText::sweep(start.into()), "\n"]);
    }

    /// Leaves the object open, for the keys that only some replies have.
    pub fn open_json(&self, out: &mut Vec<u8>) {
        serde_json::to_writer(&mut *out, self).expect("writing to memory cannot fail");
        out.pop();
    }

    fn write_heading(&self, start: &str, out: &mut Vec<u8>) {
        let _ = write!(out, "{start}{}/{}  rev {}", self.ns, self.key, self.rev);
        if let Some(seconds) = self.age_seconds {
            push_all(out, ["  age ", &period(seconds)]);
        }
        if let Some(seconds) = self.expires_in_seconds {
            push_all(out, ["  expires in ", &period(seconds)]);
        }
    }
}
