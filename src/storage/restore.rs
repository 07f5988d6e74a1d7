//! Moves a copy of a backup past everything that the lost data can have given out.
//!
//! Followers hold cursors from after the backup. If the rooms went on from the backup's seqs, those
//! cursors would be past the head, and their holders would miss new messages without a sign.

use super::catalog::{Catalog, Remembered};
use super::checkpoint::write_changes_offline;
use super::disk::{DataDirectory, Disk};
use super::format::DataFormat;
use super::journal::list_streams;
use super::migrate::migrate;
use super::recovery::read_unapplied;
use super::{Result, remove_orphans};
use crate::protocol::Timestamp;

/// Puts every room of `copy`, and every room to come, in a new generation and `skip` seqs ahead.
pub fn skip_ahead(copy: &DataDirectory, skip: u64) -> Result<()> {
    let catalog = Catalog::open_for_writing(copy)?;
    migrate(copy, &catalog)?;

    // A journal entry must continue its room's seq, so all of them are saved before the seqs move.
    let mut ledger = catalog.ledger()?;
    let unapplied = read_unapplied(copy, &ledger)?;
    let changes = unapplied.fold(&catalog, DataFormat::CURRENT)?;
    ledger.pass_run(unapplied.last_run);

    let ahead = |head: Remembered| Remembered {
        generation: head.generation + 1,
        last_seq: head.last_seq + skip,
    };
    catalog.transaction(|| {
        write_changes_offline(copy, &catalog, &changes, &mut ledger)?;
        catalog.move_heads(|_, head| ahead(head))?;
        ledger.origin = ahead(ledger.origin);
        ledger.high_water.pass(Timestamp::now(), skip);
        catalog.put_ledger(&ledger)
    })?;

    for segment in list_streams(copy)?.values().flatten() {
        copy.remove(&segment.path())?;
    }
    remove_orphans(copy, &catalog.rooms()?)?;
    catalog.empty_log()
}
