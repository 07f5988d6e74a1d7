//! The catalog's side of a checkpoint. All of it runs in one transaction.

use super::changes::{Changes, RoomChange};
use super::files::RingUpdate;
use crate::config::limits::WRITE_ID_MESSAGES_MAX;
use crate::protocol::Name;
use crate::storage::Result;
use crate::storage::catalog::{Catalog, Ledger};

pub fn write_rows(
    catalog: &Catalog,
    changes: &Changes<'_>,
    updates: &[RingUpdate],
    ledger: &mut Ledger,
) -> Result<()> {
    for (name, change) in &changes.rooms {
        if let Some((remembered, at)) = change.removed {
            catalog.delete_room(name)?;
            catalog.recheck_ownership(*name)?;
            ledger.remembered += u64::from(catalog.remember(name, remembered, at)?);
        }
    }
    for update in updates {
        let name = &update.room.name;
        let change = &changes.rooms[&update.room.name];
        catalog.put_room(&update.room)?;
        if update.room.born_seq == change.first_seq && catalog.unremember(name)? {
            ledger.remembered = ledger.remembered.saturating_sub(1);
        }
        write_guards(catalog, name, update, change)?;
    }
    write_notes(catalog, changes)?;
    for (room, (value, at)) in &changes.retired_counters {
        catalog.retire_counter(room, value)?;
        if catalog.room(room)?.is_none() {
            let remembered = catalog.resume_point(room)?;
            ledger.remembered += u64::from(catalog.remember(room, remembered, *at)?);
        }
    }
    ledger.tally.add(&changes.tally);
    catalog.put_ledger(ledger)
}

/// Nonces and write ids, for the records that are still in the ring.
fn write_guards(
    catalog: &Catalog,
    name: &Name,
    update: &RingUpdate,
    change: &RoomChange<'_>,
) -> Result<()> {
    let ring = update.room.ring;
    if update.trimmed {
        catalog.delete_guards_before(name, ring.first_seq)?;
    }
    let mut nonces: Vec<_> = change
        .nonces
        .iter()
        .filter(|(_, last)| last.seq >= ring.first_seq)
        .collect();
    nonces.sort_unstable_by_key(|(key, last)| (key, std::cmp::Reverse(last.seq)));
    nonces.dedup_by_key(|(key, _)| *key);
    for (key, last) in nonces.iter() {
        catalog.put_nonce(name, key, last)?;
    }
    if !change.write_ids.is_empty() {
        let oldest = (ring.last_seq + 1)
            .saturating_sub(WRITE_ID_MESSAGES_MAX)
            .max(ring.first_seq);
        catalog.delete_write_ids_before(name, oldest)?;
        for id in change.write_ids.iter().filter(|id| id.seq >= oldest) {
            catalog.put_write_id(name, id)?;
        }
    }
    Ok(())
}

/// In key order, so that each page of the table is visited once.
fn write_notes(catalog: &Catalog, changes: &Changes<'_>) -> Result<()> {
    let mut notes: Vec<_> = changes.notes.iter().collect();
    notes.sort_unstable_by_key(|(id, _)| *id);
    for (id, note) in notes {
        match note {
            Some((value, at)) => catalog.put_note(id, value, *at)?,
            None => catalog.delete_note(id)?,
        }
    }
    let mut grown = changes
        .namespace_growth
        .iter()
        .filter(|(_, notes)| **notes != 0);
    grown.try_for_each(|(ns, notes)| catalog.grow_namespace(ns, *notes))
}
