//! The replies about notes.

use std::borrow::Cow;
use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::units::{period, shorten};
use super::{Destination, Hint, Rendered, TextView, push_all};
use crate::config::limits::VALUE_CHARS_SHOWN;
use crate::protocol::{
    BANNER, Name, Namespace, Note, NoteId, Rev, Style, SweptText, Timestamp, push_number,
};

/// A note, or its absence, at one moment.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteState<'a> {
    pub ns: Namespace,
    pub key: Name,
    /// It is higher after each write, and 0 while there is no note.
    pub rev: Rev,
    pub value: Option<Cow<'a, str>>,
    pub age_seconds: Option<u64>,
    pub expires_in_seconds: Option<u64>,
    /// On a server that needs a token: the name of the one that wrote the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Cow<'a, str>>,
}

impl<'a> NoteState<'a> {
    pub fn new(id: NoteId, note: Option<&'a Note>, now: Timestamp) -> Self {
        Self {
            ns: id.ns,
            key: id.key,
            rev: note.map_or(0, |note| note.rev),
            value: note.map(|note| (*note.value).into()),
            age_seconds: note.map(|note| now.seconds_since(note.written_at)),
            expires_in_seconds: note
                .and_then(|note| note.expires_at)
                .map(|end| now.seconds_until(end)),
            by: note.and_then(|note| note.by.as_deref()).map(Cow::from),
        }
    }

    /// Each line of the value follows `| `, so that none can pass for the server's own words.
    pub(super) fn write_lines(&self, out: &mut Vec<u8>) {
        let Some(value) = &self.value else {
            return push_all(out, ["(no note)\n"]);
        };
        for line in value.lines() {
            push_all(out, ["| ", &SweptText::as_indented(line), "\n"]);
        }
    }

    /// Writes the note's line in a listing or a watch.
    pub fn write_row(&self, out: &mut Vec<u8>) {
        let Some(value) = &self.value else {
            return push_all(
                out,
                ["/kv/", self.ns.as_str(), "/", self.key.as_str(), "  gone\n"],
            );
        };
        self.write_heading("/kv/", out);
        let start = shorten(value.trim(), VALUE_CHARS_SHOWN);
        push_all(out, ["  | ", &SweptText::sweep(start.into()), "\n"]);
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

impl TextView for NoteState<'_> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        self.write_heading("# note ", out);
        push_all(out, ["\n", BANNER, "\n\n"]);
        self.write_lines(out);
        let note = Destination::Note(NoteId {
            ns: self.ns,
            key: self.key,
        });
        push_all(out, ["\nnext: "]);
        Hint::from(note)
            .number("rev", self.rev)
            .write_text(style, out);
    }
}

/// A note that is stored.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteWritten {
    pub ns: Namespace,
    pub key: Name,
    pub bytes: usize,
    #[schemars(extend("format" = "date-time"))]
    pub ts: String,
    /// Only if the write used a parameter that the original server would ignore, such as `ttl`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rev: Option<Rev>,
    /// Beside `rev`, on a server that needs a token: the name of yours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Name>,
    /// The signer's DID in short. Only a write that is signed in its path shows it.
    #[serde(skip)]
    pub signer: Option<String>,
}

impl TextView for NoteWritten {
    fn write_text(&self, _: Style, out: &mut Vec<u8>) {
        push_all(out, ["ok ", self.ns.as_str(), "/", self.key.as_str(), " "]);
        push_number(out, self.bytes);
        push_all(out, ["B ", &self.ts]);
        if let Some(signer) = &self.signer {
            push_all(out, [" signed by ", signer]);
        }
        out.push(b'\n');
        if let Some(rev) = self.rev {
            let _ = writeln!(out, "# rev {rev}");
        }
    }
}

/// There is no note now, whether or not there was one.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NoteDeleted {
    pub ns: Namespace,
    pub key: Name,
    pub deleted: bool,
    /// Only if the deletion used `if_rev`, and then 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rev: Option<Rev>,
}

impl TextView for NoteDeleted {
    fn write_text(&self, _: Style, out: &mut Vec<u8>) {
        let _ = writeln!(out, "ok {}/{} deleted", self.ns, self.key);
        if let Some(rev) = self.rev {
            let _ = writeln!(out, "# rev {rev}");
        }
    }
}

/// A namespace's listed keys, in order.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "KeyList")]
pub struct KeyList<Notes = Vec<NoteState<'static>>> {
    pub ns: Namespace,
    pub keys: Vec<Name>,
    /// With `values`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<Notes>,
    /// With `values`: the page's keys whose notes are there, and cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<Name>,
    /// On a page: the path of the next one, or null on the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<Option<Hint>>,
}

impl TextView for KeyList<Rendered<'_>> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        match &self.notes {
            Some(_) if self.keys.is_empty() && self.unreadable.is_empty() => {
                push_all(out, [BANNER, "\n\n(no notes)\n"])
            }
            Some(rows) => {
                push_all(out, [BANNER, "\n\n"]);
                out.extend_from_slice(&rows.0);
                for key in &self.unreadable {
                    push_all(out, ["# unreadable: ", key.as_str(), "\n"]);
                }
            }
            None => {
                for key in &self.keys {
                    push_all(out, ["/kv/", self.ns.as_str(), "/", key.as_str(), "\n"]);
                }
            }
        }
        if let Some(Some(next)) = &self.next {
            push_all(out, ["# next: "]);
            next.write_text(style, out);
        }
    }
}
