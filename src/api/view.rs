//! A page of a room, as text and as JSON. Its records arrive rendered; this adds what surrounds them.

use std::io::Write;

use crate::config::Settings;
use crate::coordinator::WaiterCap;
use crate::protocol::{BANNER, Seq, push_number};
use crate::shard::{Cursor, Page, PageKind};

/// Enough for a view's own lines, so that its buffer is allocated once.
const FRAME_BYTES: usize = 512;

pub(super) fn push_all<const N: usize>(out: &mut Vec<u8>, parts: [&str; N]) {
    for part in parts.iter() {
        out.extend_from_slice(part.as_bytes());
    }
}

fn push_optional(out: &mut Vec<u8>, seq: Option<Seq>, absent: &str) {
    match seq {
        Some(seq) => push_number(out, seq),
        None => push_all(out, [absent]),
    }
}

impl Page {
    pub(super) fn buffer(&self) -> Vec<u8> {
        Vec::with_capacity(self.records.len() + FRAME_BYTES)
    }

    fn first_seq(&self) -> Option<Seq> {
        self.first_and_last.map(|(first, _)| first)
    }

    /// The cursor for the next read.
    pub(super) fn last_seq(&self) -> Seq {
        match (self.first_and_last, self.position.cursor) {
            (Some((_, last)), _) | (None, Cursor::Since(last)) => last,
            (None, Cursor::After(_)) => self.position.head,
            (None, Cursor::None | Cursor::Before(_)) => 0,
        }
    }

    pub(super) fn write_text(&self, out: &mut Vec<u8>) {
        let room = self.position.room.as_str();
        push_all(out, ["# room ", room, "  messages "]);
        push_number(out, self.count);
        push_all(out, ["  range "]);
        push_optional(out, self.first_seq(), "None");
        push_all(out, [".."]);
        push_number(out, self.last_seq());
        push_all(
            out,
            [
                "\n",
                BANNER,
                if self.count == 0 {
                    "\n\n(no new messages)\n"
                } else {
                    "\n\n"
                },
            ],
        );
        out.extend_from_slice(&self.records);
        let cursor = if matches!(self.position.cursor, Cursor::After(_)) {
            "?after="
        } else {
            "?since="
        };
        push_all(out, ["\nnext: /r/", room, cursor]);
        push_number(out, self.last_seq());
        let say = if self.position.room.classes().mailbox {
            "/say-signed/<did>/<sig>/<nonce>"
        } else {
            "/say/<nick>"
        };
        push_all(out, ["\nsay:  /r/", room, say, "/<text%20url%20encoded>\n"]);
        self.write_paging_footers(out);
    }

    /// What the reader has not seen, and how to get it.
    pub(super) fn write_paging_footers(&self, out: &mut Vec<u8>) {
        let room = self.position.room;
        let head = self.position.head;
        let oldest = self.position.oldest.unwrap_or(head + 1);
        match self.position.cursor {
            Cursor::After(after) => {
                if let more @ 1.. = head - self.last_seq() {
                    let _ = writeln!(
                        out,
                        "# more: {more} waiting in /r/{room}; fetch the next: line to read on"
                    );
                }
                if after + 1 < oldest {
                    let _ = writeln!(
                        out,
                        "# gap: {}..{} of /r/{room} are no longer retained",
                        after + 1,
                        oldest - 1
                    );
                }
            }
            Cursor::Since(since) => {
                if let Some(skipped @ 1..) = self
                    .first_seq()
                    .map(|first| first.saturating_sub(oldest.max(since + 1)))
                {
                    let _ = writeln!(
                        out,
                        "# skipped: {skipped} older than these; read them with /r/{room}?after={since}"
                    );
                }
            }
            Cursor::None | Cursor::Before(_) => {}
        }
    }

    /// Leaves the object open, for the keys that only some replies have.
    pub(super) fn open_json(&self, out: &mut Vec<u8>) {
        push_all(
            out,
            [r#"{"room":""#, self.position.room.as_str(), r#"","count":"#],
        );
        push_number(out, self.count);
        push_all(out, [r#","first_seq":"#]);
        push_optional(out, self.first_seq(), "null");
        push_all(out, [r#","last_seq":"#]);
        push_number(out, self.last_seq());
        push_all(out, [r#","generation":"#]);
        push_number(out, self.position.generation);
        push_all(out, [r#","messages":["#]);
        out.extend_from_slice(&self.records);
        push_all(out, [r#"],"oldest_seq":"#]);
        push_optional(out, self.position.oldest, "null");
        push_all(out, [r#","head_seq":"#]);
        push_number(out, self.position.head);
    }

    pub(super) fn write_text_receipt(&self, ack: bool, out: &mut Vec<u8>) {
        if ack {
            push_all(out, ["ok ", self.position.room.as_str(), " seq "]);
            push_number(out, self.last_seq());
            push_all(out, [" ", &self.last_at.to_text(), "\n"]);
        } else {
            self.write_text(out);
        }
        if self.kind == PageKind::AlreadyStored {
            let _ = writeln!(out, "# already stored: seq {}", self.last_seq());
        }
    }

    pub(super) fn write_json_receipt(&self, ack: bool, out: &mut Vec<u8>) {
        if ack {
            push_all(out, [r#"{"room":""#, self.position.room.as_str(), "\""]);
        } else {
            self.open_json(out);
        }
        push_all(out, [r#","posted":"#]);
        out.extend_from_slice(&self.records[self.last_record_offset..]);
        push_all(
            out,
            [if self.kind == PageKind::AlreadyStored {
                ",\"already_stored\":true}\n"
            } else {
                "}\n"
            }],
        );
    }
}

/// What a reply says of a wait that brought nothing.
#[derive(Clone, Copy)]
pub(super) enum WaitNote {
    None,
    Held,
    CutShort,
    NotHeld(WaiterCap),
}

impl WaitNote {
    pub fn close_json(self, out: &mut Vec<u8>) {
        let ending = match self {
            Self::None => "}\n",
            Self::Held => ",\"wait_held\":true}\n",
            Self::CutShort | Self::NotHeld(_) => ",\"wait_held\":false}\n",
        };
        push_all(out, [ending]);
    }

    pub fn write_footer(self, settings: &Settings, out: &mut Vec<u8>) {
        let (holder, cap, setting) = match self {
            Self::None | Self::Held => return,
            Self::CutShort => {
                let cause = "the connection is closing. Keep both of its directions open until the reply comes";
                return push_all(out, ["# wait: not held — ", cause, "\n"]);
            }
            Self::NotHeld(WaiterCap::PerClient) => {
                ("your IP", settings.max_waiters_per_ip, "max_waiters_per_ip")
            }
            Self::NotHeld(WaiterCap::PerToken(cap)) => ("your token", cap.into(), "waiters"),
            Self::NotHeld(WaiterCap::Total) => (
                "the server",
                settings.max_waiters_total,
                "max_waiters_total",
            ),
        };
        let advice = "Pause before the next poll; /watch waits on many rooms with one";
        let _ = writeln!(
            out,
            "# wait: not held — {holder} is at its cap of {cap} long polls ({setting}). {advice}"
        );
    }
}
