//! `redact`, `purge` and `delete-note`.
//!
//! Each command scrubs even when it finds nothing to erase, so that one which was interrupted can
//! be run again.

use anyhow::ensure;

use super::{Admin, loggable};
use crate::config::limits::PAGE_BYTES_MAX;
use crate::protocol::{Name, NoteId, REDACTED_TEXT, Record, Seq};
use crate::shard::{Cursor, DropBefore, EraseNote, Format, PurgeRoom, Read, Redact};
use crate::storage::catalog::{Catalog, Scrub, StoredRoom};
use crate::storage::disk::ASIDE_DIRECTORY;

impl Admin {
    pub(super) fn redact(&self, room: Name, seq: Seq) -> anyhow::Result<String> {
        let _alone = self.rewrites.lock().expect("no holder panics");
        let is_found = self.call(&room, Redact { room, seq })?;
        if is_found {
            tracing::info!(act = "redact", room = loggable(&room), seq, "admin");
        }
        let is_trimmed = !is_found && self.share_trim(room, seq)?;
        self.hub.scrub(Scrub::Files)?;
        if is_trimmed {
            let done =
                format!("dropped message {seq} of /r/{room}, which had left this host's ring");
            return Ok(self.with_warning(done));
        }
        ensure!(
            is_found && self.is_redacted(room, seq)?,
            "/r/{room} retains no message {seq}"
        );
        Ok(self.with_warning(format!("redacted message {seq} of /r/{room}")))
    }

    pub(super) fn purge(&self, room: Name) -> anyhow::Result<String> {
        let is_found = self.call(&room, PurgeRoom(room))?;
        if is_found {
            tracing::info!(act = "purge", room = loggable(&room), "admin");
        }
        self.hub.scrub(Scrub::Files)?;
        ensure!(is_found, "there is no room /r/{room}");
        Ok(self.with_warning(format!("purged /r/{room}")))
    }

    pub(super) fn delete_note(&self, id: NoteId) -> anyhow::Result<String> {
        let is_found = self.call(&id.home(), EraseNote { id, rev: None })?;
        if is_found {
            tracing::info!(act = "delete-note", "admin");
        }
        self.hub.scrub(Scrub::Catalog)?;
        ensure!(is_found, "there is no note {id}");
        Ok(self.with_warning(format!("deleted note {id}")))
    }

    /// Has every host drop what this one's rings have dropped of `rooms`.
    ///
    /// Each host of a cluster trims at its own moments. So a standby may still have messages that an
    /// erasure on the primary can no longer see.
    pub(super) fn share_trims(&self, rooms: &[StoredRoom]) -> anyhow::Result<()> {
        let mut calls = Vec::new();
        for room in rooms {
            if self.hub.member.is_some() && room.ring.first_seq > room.born_seq {
                calls.push(DropBefore {
                    room: room.name,
                    generation: room.generation,
                    seq: room.ring.first_seq,
                });
            }
        }
        self.call_all(&calls).map(drop)
    }

    /// Shares the room's trim if that has dropped `seq` here, and returns whether it did.
    fn share_trim(&self, room: Name, seq: Seq) -> anyhow::Result<bool> {
        if self.hub.member.is_none() {
            return Ok(false);
        }
        let row = Catalog::open(&*self.hub.directory)?.room(&room)?;
        let Some(row) = row.filter(|row| (row.born_seq..row.ring.first_seq).contains(&seq)) else {
            return Ok(false);
        };
        self.share_trims(&[row])?;
        tracing::info!(act = "redact", room = loggable(&room), seq, "admin");
        Ok(true)
    }

    /// Adds a warning to an erasure's last line for each place that may still hold the bytes.
    pub(super) fn with_warning(&self, mut done: String) -> String {
        if self.hub.directory.root().join(ASIDE_DIRECTORY).exists() {
            done += &format!(
                "\nwarning: the files that a repair left in {ASIDE_DIRECTORY}/ may still hold it"
            );
        }
        if let Some(member) = &self.hub.member
            && let Some(warning) = member.await_erasure(self.hub)
        {
            done += &format!("\nwarning: {warning}");
        }
        done
    }

    /// A damaged file cannot be rewritten, and a room can have holes, so the outcome is read back.
    fn is_redacted(&self, room: Name, seq: Seq) -> anyhow::Result<bool> {
        let read = Read {
            room,
            cursor: Cursor::Before(seq.saturating_add(1)),
            limit: 1,
            bytes_max: PAGE_BYTES_MAX,
            format: Format::Json,
        };
        let page = self.call(&room, read)?;
        // Nothing is readable there if the message has since expired or left the ring.
        let record = Record::parse(&page.records);
        Ok(record.is_none_or(|record| record.seq == seq && record.text == REDACTED_TEXT))
    }
}
