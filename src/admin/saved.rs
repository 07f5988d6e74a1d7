//! Reading all rooms and notes, on the command's own thread.
//!
//! A command makes a checkpoint and then reads what is saved. So however much it reads, it costs
//! the cores nothing and pushes nothing out of their caches.

use anyhow::{Context, ensure};

use super::{Admin, AdminOutput, AdminReply, counted};
use crate::protocol::Name;
use crate::storage::catalog::StoredRoom;
use crate::storage::ring::RingReader;
use crate::storage::{self, Reader};

impl Admin {
    /// Returns a reader that sees every write which was answered before this call.
    pub(super) fn read_saved(&self, output: AdminOutput<'_>) -> anyhow::Result<Reader> {
        // The operator needs a listing most when the disk is in trouble.
        if let Err(error) = self.hub.checkpoint() {
            let warning = format!(
                "warning: the latest writes are left out, since a checkpoint failed: {error}"
            );
            output.send(&AdminReply::Remark(warning))?;
        }
        Reader::open(self.hub.directory.clone()).context("cannot open the catalog")
    }
}

/// Returns a room's row and its ring, which has been checked, or `None` if the room has gone.
pub(super) fn open_room(
    reader: &Reader,
    name: &Name,
) -> storage::Result<Option<(StoredRoom, RingReader)>> {
    let mut row = reader.catalog().room(name)?;
    while let Some(room) = row {
        let file = reader.ring(name, room.ring);
        let error = match file.and_then(|file| file.check().map(|()| file)) {
            Ok(file) => return Ok(Some((room, file))),
            Err(error) => error,
        };
        // A checkpoint may have replaced the ring since the row was read.
        row = reader.catalog().room(name)?;
        if row.is_some_and(|newer| newer.ring.file == room.ring.file) {
            return Err(error);
        }
    }
    Ok(None)
}

/// Fails a command that has done all it could, if it had to pass over anything.
pub(super) fn ensure_nothing_skipped(rooms: u64, notes: u64) -> anyhow::Result<()> {
    ensure!(
        rooms + notes == 0,
        "{} and {} could not be read or rewritten, and were left out; stop the server, run \
         `technocore-chat verify --repair`, and then run this again",
        counted(rooms, "room"),
        counted(notes, "note"),
    );
    Ok(())
}
