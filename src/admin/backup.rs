//! The running server's side of a backup.

use std::io::{self, BufRead};

use super::command::BackupRequest;
use super::{Admin, AdminOutput};

impl Admin {
    /// Answers with the length of the catalog's log. The backup then sends one line when it has
    /// copied the catalog, and another when it has copied the rooms.
    pub(super) fn hold_for_backup(
        &self,
        request: BackupRequest,
        input: impl BufRead,
        output: AdminOutput<'_>,
    ) -> io::Result<()> {
        if let BackupRequest::Hold = request
            && let Err(error) = self.ensure_current()
        {
            return output.conclude(Err(error));
        }
        let held = match self.hub.hold_files(|_| Ok(())) {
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
