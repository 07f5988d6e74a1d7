//! The reply of `/watch`.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Destination, Hint, Message, NoteState, Rendered, RoomPage, TextView, push_all};
use crate::protocol::coordination::WatchCursor;
use crate::protocol::refusal::Problem;
use crate::protocol::{BANNER, Namespace, Style};

/// Each room as it reads with `after`, in the order that was asked for, and the notes that changed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "WatchPage")]
pub struct WatchPage<Messages = Vec<Message>, Note = NoteState<'static>> {
    pub rooms: Vec<RoomPage<Messages>>,
    /// With `kv`: each note that has changed, as it is now. One that is gone has a null `value`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<Vec<Note>>,
    /// With `kv`: the namespaces whose changes are not known, and whose listings must be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets: Option<Vec<Namespace>>,
    /// With `kv`: how far each namespace has been read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<NamespacePosition>,
    /// The path to fetch next.
    pub next: Hint,
    /// With `keep`: why the cursors were not saved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_refused: Option<Problem>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamespacePosition {
    pub ns: Namespace,
    /// The cursor for the next watch.
    pub cursor: WatchCursor,
    /// Whether it has more changes than `notes` holds.
    pub more: bool,
}

impl TextView for WatchPage<Rendered<'_>, NoteState<'_>> {
    fn write_text(&self, style: Style, out: &mut Vec<u8>) {
        let rooms = self.rooms.len();
        let messages: usize = self.rooms.iter().map(|page| page.count).sum();
        let notes = self.notes.as_deref().unwrap_or_default();
        let _ = write!(out, "# watch  rooms {rooms}  messages {messages}");
        if self.notes.is_some() {
            let _ = write!(
                out,
                "  namespaces {}  notes {}",
                self.namespaces.len(),
                notes.len()
            );
        }
        push_all(out, ["\n", BANNER, "\n\n"]);
        for page in &self.rooms {
            for line in page.messages.0.split_inclusive(|byte| *byte == b'\n') {
                push_all(out, ["/r/", page.room.as_str(), " "]);
                out.extend_from_slice(line);
            }
        }
        for note in notes {
            note.write_row(out);
        }
        if messages == 0 && notes.is_empty() {
            let what = if rooms == 0 {
                "changed notes"
            } else {
                "new messages"
            };
            push_all(out, ["(no ", what, ")\n"]);
        }
        push_all(out, ["\nnext: "]);
        self.next.write_text(style, out);
        self.write_footers(style, out);
    }
}

impl<Messages, Note> WatchPage<Messages, Note> {
    fn write_footers(&self, style: Style, out: &mut Vec<u8>) {
        for page in &self.rooms {
            page.write_footers(&format!(" of /r/{}", page.room), style, out);
        }
        for ns in self.resets.iter().flatten() {
            let _ = write!(
                out,
                "# reset: what changed in /kv/{ns} before now is not known; read it whole with "
            );
            Hint::from(Destination::Namespace(*ns))
                .flag("values", true)
                .write_text(style, out);
        }
        for NamespacePosition { ns, .. } in self.namespaces.iter().filter(|it| it.more) {
            let _ = writeln!(
                out,
                "# more: other notes have changed in /kv/{ns}; go on with next:"
            );
        }
        if let Some(problem) = &self.keep_refused {
            let cause = problem.detail.lines().next().unwrap_or_default();
            push_all(out, ["# keep: not saved — ", cause, "\n"]);
        }
    }
}
