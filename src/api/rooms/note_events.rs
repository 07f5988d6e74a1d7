//! The part of an event stream that follows namespaces: `event: note` and `event: reset`.

use std::io::Write;
use std::time::Duration;

use crate::protocol::coordination::WatchCursor;
use crate::protocol::reply::{NoteState, push_all, write_json};
use crate::protocol::request::WatchedNamespace;
use crate::protocol::{Namespace, NoteId, Now, Timestamp};
use crate::shard::{NoteChanges, WatchNotes};

/// In an event's id, a namespace's cursor follows this. No room's name can hold it.
pub(super) const NAMESPACE_MARK: &str = "kv/";

pub(super) struct FollowedNamespace {
    pub ns: Namespace,
    /// Every change up to here has been sent.
    pub after: WatchCursor,
    /// Whether there may be a change or a reset to send.
    pub is_behind: bool,
    /// When it was last served, on the steady clock.
    pub served_at: Duration,
}

impl FollowedNamespace {
    /// The call that says where the namespace stands, and reads no note.
    pub fn probe(watched: WatchedNamespace) -> WatchNotes {
        WatchNotes {
            ns: watched.ns,
            after: watched.after,
            limit: 0,
            bytes_max: 0,
            wakes_on_renewal: true,
        }
    }

    /// A cursor that is not known stays as it is, until the stream has sent its reset.
    pub fn new(watched: WatchedNamespace, probed: &NoteChanges) -> Self {
        Self {
            ns: watched.ns,
            after: watched.after.unwrap_or(probed.cursor),
            is_behind: probed.has_news,
            served_at: Duration::ZERO,
        }
    }

    pub fn alarm(&self) -> WatchNotes {
        Self::probe(WatchedNamespace {
            ns: self.ns,
            after: Some(self.after),
        })
    }

    /// Each event needs a cursor of its own, so changes are read one at a time.
    pub fn next_change(&self) -> WatchNotes {
        WatchNotes {
            limit: 1,
            ..self.alarm()
        }
    }

    pub fn advance(&mut self, changes: &NoteChanges) {
        self.served_at = Now::steady();
        self.after = changes.cursor;
        self.is_behind = changes.cursor < changes.head;
    }
}

/// Writes what follows the id, for a reply to `next_change` that has news.
pub(super) fn write_event(changes: &NoteChanges, now: Timestamp, out: &mut Vec<u8>) {
    let ns = changes.ns;
    let Some((key, note)) = changes.notes.first() else {
        let _ = write!(out, "event: reset\ndata: {{\"ns\":\"{ns}\"}}\n\n");
        return;
    };
    push_all(out, ["event: note\ndata: "]);
    write_json(
        &NoteState::new(NoteId { ns, key: *key }, note.as_ref(), now),
        out,
    );
    push_all(out, ["\n\n"]);
}
