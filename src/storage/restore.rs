//! Moves a copy of a backup past everything that the lost data can have given out.
//!
//! Followers hold cursors from after the backup. If the rooms went on from the backup's seqs, those
//! cursors would be past the head, and their holders would miss new messages without a sign.
//!
//! A backup knows nothing of later restores, so no distance from its own numbers is safe. The clock
//! is: no room takes a message in each microsecond, or begins a generation in each millisecond.

use super::catalog::{Catalog, Remembered};
use super::checkpoint::write_changes_offline;
use super::disk::{DataDirectory, Disk};
use super::format::DataFormat;
use super::journal::list_streams;
use super::migrate::migrate;
use super::recovery::read_unapplied;
use super::{Result, remove_orphans, slab};
use crate::protocol::Timestamp;

/// Moves the seqs, generations and revs of `copy` up to the clock, those of rooms to come too. A seq
/// or a rev that is past the clock already moves on by `skip`.
pub fn skip_ahead(copy: &DataDirectory, skip: u64) -> Result<()> {
    let catalog = Catalog::open_for_writing(copy)?;
    migrate(copy, &catalog)?;

    // A journal entry must continue its room's seq, so all of them are saved before the seqs move.
    let mut ledger = catalog.ledger()?;
    let unapplied = read_unapplied(copy, &ledger)?;
    let changes = unapplied.fold(&catalog, DataFormat::CURRENT)?;
    ledger.pass_run(unapplied.last_run);

    let now = Timestamp::now();
    let micros = now.0.max(0) as u64;
    let past = |number, clock, skip| if number < clock { clock } else { number + skip };
    let ahead = |head: Remembered| Remembered {
        generation: past(head.generation, micros / 1000, 1),
        last_seq: past(head.last_seq, micros, skip),
    };
    catalog.transaction(|| {
        write_changes_offline(copy, &catalog, &changes, &mut ledger)?;
        catalog.move_heads(|_, head| ahead(head))?;
        ledger.origin = ahead(ledger.origin);
        let last_rev = past(ledger.high_water.last_rev, micros, skip);
        ledger.high_water.pass(now, 0);
        ledger.high_water.last_rev = last_rev;
        catalog.put_ledger(&ledger)
    })?;

    for segment in list_streams(copy)?.values().flatten() {
        copy.remove(&segment.path())?;
    }
    let rooms = catalog.rooms()?;
    remove_orphans(copy, &rooms)?;
    slab::scrub(copy, &rooms)?;
    catalog.empty_log()
}

/// A backup may hold tokens that have been removed since, so none works until the operator says so.
/// This follows `skip_ahead`, which leaves no token in a journal. Returns the tokens' names.
pub fn suspend_tokens(copy: &DataDirectory) -> Result<Vec<String>> {
    let catalog = Catalog::open_for_writing(copy)?;
    let names = catalog.transaction(|| catalog.suspend_tokens())?;
    catalog.empty_log()?;
    Ok(names)
}
