//! What plain threads do with a running server's files: save them, keep them still, and scrub them.

use std::sync::RwLockReadGuard;

use anyhow::{Context, ensure};

use super::checkpoint_thread;
use super::core::Core;
use super::hub::Hub;
use crate::config::limits::ADMIN_CATCH_UP_PAUSE;
use crate::storage::catalog::{Catalog, Scrub};
use crate::storage::{self, Backup};

pub const ERASURE_INCOMPLETE: &str =
    "its bytes may still be on disk; run the command again once the cause is mended";

/// While this lives, the catalog's files and the rings that it names stay as they are.
pub struct HeldFiles {
    hub: &'static Hub,
    backup: Backup,
    _no_scrub: RwLockReadGuard<'static, ()>,
}

impl HeldFiles {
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

impl Drop for HeldFiles {
    fn drop(&mut self) {
        let backup = self.backup;
        checkpoint_thread::ask(self.hub, move |worker| {
            worker.checkpointer.end_backup(backup)
        });
    }
}

impl Hub {
    /// Checkpoints every answered write and holds the files. `look` sees the catalog as it is held.
    pub fn hold_files<T: Send + 'static>(
        &'static self,
        look: fn(&Catalog) -> storage::Result<T>,
    ) -> anyhow::Result<(HeldFiles, T)> {
        let no_scrub = self.files.read().expect("no holder panics");
        let begun = checkpoint_thread::ask(self, move |worker| -> storage::Result<_> {
            checkpoint_thread::save_now(self, worker)?;
            let seen = look(worker.checkpointer.catalog())?;
            Ok((worker.checkpointer.begin_backup()?, seen))
        });
        let (backup, seen) = begun.context("cannot checkpoint")?;
        let held = HeldFiles {
            hub: self,
            backup,
            _no_scrub: no_scrub,
        };
        Ok((held, seen))
    }

    /// Saves every write that has been answered.
    pub fn checkpoint(&'static self) -> storage::Result<()> {
        checkpoint_thread::ask(self, |worker| checkpoint_thread::save_now(self, worker))
    }

    /// Gives the journals new space on a full disk, where each has little for removals and rules.
    pub fn renew_journals(&'static self) {
        // The first checkpoint deletes the segments, and the journals have seen that by the second.
        for _ in 0..2 {
            // The new segments have space for a rule, even if no checkpoint fits.
            if let Err(error) = checkpoint_thread::save_everything(self) {
                tracing::warn!(%error, "a checkpoint failed");
            }
        }
    }

    /// Returns once what has been erased is in no file, and no core shows it.
    pub fn scrub(&'static self, scrub: Scrub) -> anyhow::Result<()> {
        let _files = self.files.write().expect("no holder panics");
        let are_journals_empty =
            checkpoint_thread::save_everything(self).context(ERASURE_INCOMPLETE)?;
        ensure!(
            are_journals_empty,
            "the disk is full, so {ERASURE_INCOMPLETE}"
        );
        checkpoint_thread::ask(self, move |worker| worker.checkpointer.scrub(scrub))
            .context(ERASURE_INCOMPLETE)?;
        let is_up_to_date = |core: &Core| core.shard.borrow().is_up_to_date();
        while self.ask_cores(is_up_to_date).contains(&false) {
            std::thread::sleep(ADMIN_CATCH_UP_PAUSE);
        }
        Ok(())
    }
}
