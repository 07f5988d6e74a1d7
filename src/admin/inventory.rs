//! `rooms` and `namespaces`: all that is stored, unlisted or not, in the order of its names.

use serde::Serialize;

use super::command::Layout;
use super::listing::{AdminListing, ListedRow};
use super::saved::ensure_nothing_skipped;
use super::{Admin, AdminOutput};
use crate::coordinator::{Rules, Target};
use crate::protocol::{Name, Namespace, Note, NoteId, Seq, Timestamp};
use crate::storage::catalog::{NoteWalk, StoredRoom};

#[derive(Serialize)]
struct Marks {
    pinned: bool,
    frozen: bool,
}

impl Marks {
    fn of(target: Target, rules: &Rules) -> Self {
        Self {
            pinned: rules.pins.contains(&target),
            frozen: rules.freezes.contains(&target),
        }
    }

    fn suffix(&self) -> &'static str {
        match (self.pinned, self.frozen) {
            (true, true) => " pinned frozen",
            (true, false) => " pinned",
            (false, true) => " frozen",
            (false, false) => "",
        }
    }
}

#[derive(Serialize)]
struct StoredRoomRow {
    room: Name,
    bytes: u64,
    head_seq: Seq,
    last_write: String,
    #[serde(flatten)]
    marks: Marks,
}

impl StoredRoomRow {
    fn of(room: &StoredRoom, rules: &Rules) -> Self {
        Self {
            room: room.name,
            bytes: room.ring.bytes,
            head_seq: room.ring.last_seq,
            last_write: room.written_at.to_text(),
            marks: Marks::of(Target::Room(room.name), rules),
        }
    }
}

impl ListedRow for StoredRoomRow {
    const IF_NONE: Option<&str> = Some("no rooms");

    fn heading() -> Option<String> {
        Some(format!(
            "{:<32} {:>12} {:>10} last write",
            "room", "bytes", "head seq"
        ))
    }

    fn line(&self) -> String {
        let Self {
            room,
            bytes,
            head_seq,
            last_write,
            marks,
        } = self;
        format!(
            "{room:<32} {bytes:>12} {head_seq:>10} {last_write}{}",
            marks.suffix()
        )
    }
}

#[derive(Serialize)]
struct NamespaceRow {
    ns: Namespace,
    /// The size of the values.
    bytes: u64,
    notes: u64,
    /// How many of the notes have an unlisted key.
    unlisted: u64,
    #[serde(serialize_with = "as_text")]
    last_write: Timestamp,
    #[serde(flatten)]
    marks: Marks,
}

fn as_text<S: serde::Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

impl NamespaceRow {
    fn empty(ns: Namespace, rules: &Rules) -> Self {
        Self {
            ns,
            bytes: 0,
            notes: 0,
            unlisted: 0,
            last_write: Timestamp::MIN,
            marks: Marks::of(Target::Namespace(ns), rules),
        }
    }

    fn count(&mut self, id: &NoteId, note: &Note) {
        self.bytes += note.value.len() as u64;
        self.notes += 1;
        self.unlisted += u64::from(!id.key.is_listed());
        self.last_write = self.last_write.max(note.written_at);
    }
}

impl ListedRow for NamespaceRow {
    const IF_NONE: Option<&str> = Some("no namespaces");

    fn heading() -> Option<String> {
        Some(format!(
            "{:<32} {:>12} {:>10} {:>10} last write",
            "namespace", "bytes", "notes", "unlisted"
        ))
    }

    fn line(&self) -> String {
        let Self {
            ns,
            bytes,
            notes,
            unlisted,
            last_write,
            marks,
        } = self;
        format!(
            "{ns:<32} {bytes:>12} {notes:>10} {unlisted:>10} {last_write}{}",
            marks.suffix()
        )
    }
}

impl Admin {
    pub(super) fn list_rooms(
        &self,
        layout: Layout,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        let rooms = self.read_saved(output)?.catalog().rooms()?;
        let rules = self.hub.service.shared.rules.current();
        output.list(
            layout,
            rooms
                .iter()
                .map(|room| StoredRoomRow::of(room, &rules))
                .collect(),
        )
    }

    /// There can be as many namespaces as notes, so each row is printed as soon as it is complete.
    pub(super) fn list_namespaces(
        &self,
        layout: Layout,
        output: AdminOutput<'_>,
    ) -> anyhow::Result<String> {
        let reader = self.read_saved(output)?;
        let rules = self.hub.service.shared.rules.current();
        let mut listing = AdminListing::new(output, layout);
        let mut walk = NoteWalk::new(reader.catalog(), None);
        let mut open_row: Option<NamespaceRow> = None;
        while let Some(page) = walk.next_page()? {
            for (id, note) in page {
                if let Some(row) = open_row.take_if(|row| row.ns != id.ns) {
                    listing.add(&row)?;
                }
                let row = open_row.get_or_insert_with(|| NamespaceRow::empty(id.ns, &rules));
                row.count(&id, &note);
            }
        }
        if let Some(row) = open_row {
            listing.add(&row)?;
        }
        listing.finish()?;
        ensure_nothing_skipped(0, walk.damaged)?;
        Ok(String::new())
    }
}
