//! The running server's part in a backup: it keeps the files that the backup copies.

use std::io::{self, BufRead};

use anyhow::Context;

use super::{Admin, Output};
use crate::server::checkpoint_thread;

impl Admin {
    /// Answers with the length of the catalog's log. The backup then sends one line when it has
    /// copied the catalog, and another when it has copied the rooms.
    pub(super) fn hold_for_backup(
        &self,
        input: impl BufRead,
        output: Output<'_>,
    ) -> io::Result<()> {
        let _files = self.files.read().expect("no holder panics");
        let hub = self.hub;
        let begun = checkpoint_thread::ask(hub, |worker| {
            checkpoint_thread::save_now(hub, worker)?;
            worker.checkpointer.begin_backup()
        });
        let backup = match begun.context("cannot checkpoint") {
            Ok(backup) => backup,
            Err(error) => return output.conclude(Err(error)),
        };
        tracing::info!(act = "backup", "admin");

        // If the backup has gone, each wait for a line ends at once, and the hold must still end.
        let mut lines = input.lines();
        let _ = output.conclude(Ok(backup.log_bytes.to_string()));
        lines.next();
        let verdict = checkpoint_thread::ask(hub, move |worker| {
            worker.checkpointer.confirm_catalog_copied(backup)
        });
        let _ = output.conclude(verdict.map(|()| "held".into()).map_err(Into::into));
        lines.next();
        checkpoint_thread::ask(hub, move |worker| worker.checkpointer.end_backup(backup));
        output.conclude(Ok("released".into()))
    }
}
