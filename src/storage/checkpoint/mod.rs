//! One checkpoint: fold journal entries into net changes, write the rings, update the catalog.
//!
//! The server, the migration, a repair and a restore all save entries through here.

mod attrition;
mod changes;
mod files;
mod pace;
mod rewrite;
mod rows;
mod store;

pub use attrition::Attrition;
pub(super) use changes::Changes;
pub use files::RingUpdate;
pub(super) use files::RingWriter;
pub(super) use pace::CheckpointPace;
pub(super) use rewrite::RingBounds;
pub use store::RingStore;

use super::Result;
use super::catalog::{Catalog, Ledger};
use super::disk::Disk;
use super::slab::FreeSlots;

/// As `write_changes`, for work on a directory that is not being served. It deletes no ring.
pub(super) fn write_changes_offline(
    disk: &dyn Disk,
    catalog: &Catalog,
    changes: &Changes<'_>,
    ledger: &mut Ledger,
) -> Result<()> {
    let free_slots = &mut FreeSlots::past_end(disk)?;
    // The settings may not be the server's, so nothing is trimmed by them.
    let mut writer = RingWriter::new(disk, free_slots, RingBounds::NONE, ledger.last_file);
    write_changes(
        catalog,
        &mut writer,
        changes,
        ledger,
        &CheckpointPace::flat_out(),
    )
    .map(drop)
}

/// Writes and syncs the rings, and then writes the rows that name them.
///
/// The caller holds a transaction, whose commit makes all of it take effect. It may delete the
/// rings that `writer` has replaced only after that commit.
pub(super) fn write_changes(
    catalog: &Catalog,
    writer: &mut RingWriter<'_>,
    changes: &Changes<'_>,
    ledger: &mut Ledger,
    pace: &CheckpointPace<'_>,
) -> Result<Vec<RingUpdate>> {
    let mut rooms: Vec<_> = changes.rooms.iter().collect();
    rooms.sort_unstable_by_key(|(name, _)| *name);
    let mut updates = Vec::new();
    for (name, change) in rooms {
        pace.rest_if_due();
        let stored = catalog.room(name)?;
        updates.extend(writer.update(*name, stored, change)?);
    }
    writer.store.sync()?;
    ledger.last_file = writer.store.turnover.last_file;
    rows::write_rows(catalog, changes, &updates, writer.bounds, ledger, pace)?;
    Ok(updates)
}
