//! The catalog's side of a checkpoint. All of it runs in one transaction.

use std::cmp::Reverse;

use super::changes::{Changes, RoomChange};
use super::files::RingUpdate;
use super::pace::CheckpointPace;
use super::rewrite::RingBounds;
use crate::config::limits::WRITE_ID_MESSAGES_MAX;
use crate::protocol::{Name, Seq};
use crate::storage::Result;
use crate::storage::catalog::{Catalog, Ledger};

pub fn write_rows(
    catalog: &Catalog,
    changes: &Changes<'_>,
    updates: &[RingUpdate],
    bounds: RingBounds,
    ledger: &mut Ledger,
    pace: &CheckpointPace<'_>,
) -> Result<()> {
    for (name, change) in &changes.rooms {
        if change.removed {
            catalog.delete_room(name)?;
            catalog.recheck_ownership(*name)?;
        }
        pace.rest_if_due();
        write_write_ids(catalog, name, change)?;
    }
    for update in updates {
        pace.rest_if_due();
        catalog.put_room(&update.room)?;
        let change = &changes.rooms[&update.room.name];
        write_nonces(catalog, update, change, bounds, pace)?;
    }
    write_remembered_names(catalog, changes, ledger)?;
    write_notes(catalog, changes, pace)?;
    for (&(kind, subject), terms) in &changes.rules {
        match terms {
            Some(terms) => catalog.put_rule(kind, subject, terms)?,
            None => catalog.delete_rule(kind, subject)?,
        }
    }
    ledger.tally.add(&changes.tally);
    ledger.high_water.raise_to(&changes.high_water);
    ledger.scrub_owed = ledger.scrub_owed.max(changes.scrub_owed);
    catalog.put_ledger(ledger)
}

fn write_remembered_names(
    catalog: &Catalog,
    changes: &Changes<'_>,
    ledger: &mut Ledger,
) -> Result<()> {
    for (name, change) in &changes.remembered {
        if let Some((remembered, at)) = change {
            let is_new = catalog.remember(name, *remembered, *at)?;
            ledger.remembered += u64::from(is_new);
        } else if catalog.unremember(name)? {
            ledger.remembered = ledger.remembered.saturating_sub(1);
        }
    }
    // A reaped counter goes when its name is forgotten, so a name that never had a room needs a row.
    for (name, at) in &changes.reaped_counters {
        if catalog.room(name)?.is_none() {
            let remembered = catalog.remembered(name)?.unwrap_or(ledger.origin);
            let is_new = catalog.remember(name, remembered, *at)?;
            ledger.remembered += u64::from(is_new);
        }
    }
    Ok(())
}

/// Writes the nonces of the records that are still in the ring.
fn write_nonces(
    catalog: &Catalog,
    update: &RingUpdate,
    change: &RoomChange<'_>,
    bounds: RingBounds,
    pace: &CheckpointPace<'_>,
) -> Result<()> {
    let name = &update.room.name;
    let ring = update.room.ring;
    let born_seq = update.room.born_seq;
    let first_guarded = ring.first_guarded_seq(born_seq, ring.last_seq, bounds.cluster_reach);
    if update.trimmed {
        catalog.delete_nonces_before(name, first_guarded)?;
    }

    // Only each key's latest nonce is kept.
    let mut nonces: Vec<_> = change.nonces.iter().collect();
    nonces.retain(|(_, last)| last.seq >= first_guarded);
    nonces.sort_unstable_by_key(|(key, last)| (key, Reverse(last.seq)));
    nonces.dedup_by_key(|(key, _)| *key);
    for (key, last) in nonces {
        pace.rest_if_due();
        catalog.put_nonce(name, key, last)?;
    }
    Ok(())
}

/// Keeps the ids of a name's latest messages, whether or not those are still in its ring.
fn write_write_ids(catalog: &Catalog, name: &Name, change: &RoomChange<'_>) -> Result<()> {
    let every_seq = 0..i64::MAX as Seq;
    if change.forgets_write_ids {
        catalog.delete_write_ids_before(name, every_seq.end)?;
    } else if change.removed {
        catalog.mark_write_ids_erased(name, every_seq)?;
    }
    if let Some(newest) = change.write_ids.last() {
        let oldest = (newest.seq + 1).saturating_sub(WRITE_ID_MESSAGES_MAX);
        catalog.delete_write_ids_before(name, oldest)?;
        for id in change.write_ids.iter().filter(|id| id.seq >= oldest) {
            catalog.put_write_id(name, id)?;
        }
    }
    for &seq in &change.removed_messages {
        catalog.mark_write_ids_erased(name, seq..seq + 1)?;
    }
    Ok(())
}

fn write_notes(catalog: &Catalog, changes: &Changes<'_>, pace: &CheckpointPace<'_>) -> Result<()> {
    // In key order, each page of the keys' table is visited once.
    let mut notes: Vec<_> = changes.notes.iter().collect();
    notes.sort_unstable_by_key(|(id, _)| *id);
    for (id, note) in notes {
        pace.rest_if_due();
        match note {
            Some(note) => catalog.put_note(id, note)?,
            None => catalog.delete_note(id)?,
        }
    }
    for (id, nonce) in &changes.spent_nonces {
        match nonce {
            Some(nonce) => catalog.put_spent_nonce(id, *nonce)?,
            None => catalog.delete_spent_nonce(id)?,
        }
    }
    for (ns, growth) in &changes.namespace_growth {
        if *growth != 0 {
            catalog.grow_namespace(ns, *growth)?;
        }
    }
    Ok(())
}
