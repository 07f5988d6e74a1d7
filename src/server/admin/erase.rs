//! `redact`, `purge` and `delete-note`, and the scrub that takes erased bytes off the disk.
//!
//! Each command scrubs even when it finds nothing to erase, so that one which was interrupted can
//! be run again.

use anyhow::{Context, ensure};

use super::{Admin, loggable};
use crate::config::limits::{ADMIN_CATCH_UP_PAUSE, PAGE_BYTES_MAX};
use crate::protocol::{Name, NoteId, REDACTED_TEXT, Record, Seq};
use crate::server::checkpoint_thread;
use crate::server::core::Core;
use crate::shard::{Cursor, EraseNote, Format, PurgeRoom, Read, Redact};
use crate::storage::catalog::Scrub;
use crate::storage::disk::ASIDE_DIRECTORY;

pub(super) const INCOMPLETE: &str =
    "its bytes may still be on disk; run the command again once the cause is mended";

impl Admin {
    pub(super) fn redact(&self, room: Name, seq: Seq) -> anyhow::Result<String> {
        let is_found = self.call(&room, Redact { room, seq })?;
        if is_found {
            tracing::info!(act = "redact", room = loggable(&room), seq, "admin");
        }
        self.scrub(Scrub::Files)?;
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
        self.scrub(Scrub::Files)?;
        ensure!(is_found, "there is no room /r/{room}");
        Ok(self.with_warning(format!("purged /r/{room}")))
    }

    pub(super) fn delete_note(&self, id: NoteId) -> anyhow::Result<String> {
        let is_found = self.call(&id.home(), EraseNote { id, rev: None })?;
        if is_found {
            tracing::info!(act = "delete-note", "admin");
        }
        self.scrub(Scrub::Catalog)?;
        ensure!(is_found, "there is no note {id}");
        Ok(self.with_warning(format!("deleted note {id}")))
    }

    /// Returns once what has been erased is in no file, and no core shows it.
    pub(in crate::server) fn scrub(&self, scrub: Scrub) -> anyhow::Result<()> {
        let _files = self.files.write().expect("no holder panics");
        let are_journals_empty =
            checkpoint_thread::save_everything(self.hub).context(INCOMPLETE)?;
        ensure!(are_journals_empty, "the disk is full, so {INCOMPLETE}");
        checkpoint_thread::ask(self.hub, move |worker| worker.checkpointer.scrub(scrub))
            .context(INCOMPLETE)?;
        let is_up_to_date = |core: &Core| core.shard.borrow().is_up_to_date();
        while self.hub.ask_cores(is_up_to_date).contains(&false) {
            std::thread::sleep(ADMIN_CATCH_UP_PAUSE);
        }
        Ok(())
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
