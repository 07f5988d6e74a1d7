//! The running server's part in a backup, or in a copy for another host: it keeps the files still.

use std::io::{self, BufRead};
use std::sync::RwLockReadGuard;

use anyhow::Context;

use super::{Admin, BackupRequest, Output};
use crate::server::checkpoint_thread;
use crate::server::hub::Hub;
use crate::storage::catalog::Catalog;
use crate::storage::{self, Backup};

/// While this lives, the catalog's files and the ring files that it names stay as they are.
pub(in crate::server) struct HeldFiles<'a> {
    hub: &'static Hub,
    backup: Backup,
    _no_scrub: RwLockReadGuard<'a, ()>,
}

impl HeldFiles<'_> {
    /// How much of the catalog's log belongs to the copy.
    pub fn log_bytes(&self) -> u64 {
        self.backup.log_bytes
    }

    /// Lets the catalog's files change again. It fails if they have had to change already.
    pub fn confirm_catalog_copied(&self) -> anyhow::Result<()> {
        let backup = self.backup;
        Ok(checkpoint_thread::ask(self.hub, move |worker| {
            worker.checkpointer.confirm_catalog_copied(backup)
        })?)
    }
}

impl Drop for HeldFiles<'_> {
    fn drop(&mut self) {
        let backup = self.backup;
        checkpoint_thread::ask(self.hub, move |worker| {
            worker.checkpointer.end_backup(backup)
        });
    }
}

impl Admin {
    /// Checkpoints every answered write and holds the files. `look` sees the catalog as it is held.
    pub(in crate::server) fn hold_files<T: Send + 'static>(
        &self,
        look: fn(&Catalog) -> storage::Result<T>,
    ) -> anyhow::Result<(HeldFiles<'_>, T)> {
        let no_scrub = self.files.read().expect("no holder panics");
        let hub = self.hub;
        let begun = checkpoint_thread::ask(hub, move |worker| -> storage::Result<_> {
            checkpoint_thread::save_now(hub, worker)?;
            let seen = look(worker.checkpointer.catalog())?;
            Ok((worker.checkpointer.begin_backup()?, seen))
        });
        let (backup, seen) = begun.context("cannot checkpoint")?;
        let held = HeldFiles {
            hub,
            backup,
            _no_scrub: no_scrub,
        };
        Ok((held, seen))
    }

    /// Answers with the length of the catalog's log. The backup then sends one line when it has
    /// copied the catalog, and another when it has copied the rooms.
    pub(super) fn hold_for_backup(
        &self,
        request: BackupRequest,
        input: impl BufRead,
        output: Output<'_>,
    ) -> io::Result<()> {
        if let BackupRequest::Hold = request
            && let Err(error) = self.ensure_current()
        {
            return output.conclude(Err(error));
        }
        let held = match self.hold_files(|_| Ok(())) {
            Ok((held, ())) => held,
            Err(error) => return output.conclude(Err(error)),
        };
        tracing::info!(act = "backup", "admin");

        // If the backup has gone, each wait for a line ends at once, and the hold must still end.
        let mut lines = input.lines();
        let _ = output.conclude(Ok(held.log_bytes().to_string()));
        lines.next();
        let verdict = held.confirm_catalog_copied();
        let _ = output.conclude(verdict.map(|()| "held".into()));
        lines.next();
        drop(held);
        output.conclude(Ok("released".into()))
    }
}
