//! Brings a data directory of an older format up to date, at a start.
//!
//! One SQLite transaction does it all. Until that commits, the directory is whole in its old format:
//! a checkpoint only adds files and slots, and bytes past a ring's recorded length.

use std::io;
use std::time::Instant;

use super::catalog::{Catalog, DamagedNote, Ledger, NoteRow};
use super::checkpoint::{RingStore, write_changes_offline};
use super::disk::{Disk, SLAB_FILE};
use super::format::{CHANGED_TABLES, DROP_TABLES, DataFormat, write_stamp};
use super::recovery::read_unapplied;
use super::report::Ticker;
use super::ring::RingReader;
use super::slab::{self, FreeSlots, slot_bytes};
use super::{Error, Result, remove_orphans};
use crate::config::limits::SLOT_BYTES_MAX;

/// Brings the directory to the current format. It does nothing if it is there already.
pub(super) fn migrate(disk: &dyn Disk, catalog: &Catalog) -> Result<()> {
    let old = DataFormat::of(catalog)?;
    if old == DataFormat::CURRENT {
        return write_stamp(disk, DataFormat::CURRENT);
    }
    if slab::open(disk)?.is_some() {
        // This fails if an old catalog has been put among newer files, whose slab must stay.
        read_unapplied(disk, &old.ledger(catalog)?)?;
    }
    let [from, to] = [old, DataFormat::CURRENT].map(|format| format as u32);
    tracing::info!(from, to, "migrating the data directory");
    let started = Instant::now();
    let mut outcome = try_to_migrate(disk, catalog, old, SmallRings::MoveToSlab);
    // The slab takes its space before the files free theirs. A small ring works in a file too.
    if outcome.as_ref().is_err_and(Error::is_disk_full) {
        outcome = try_to_migrate(disk, catalog, old, SmallRings::StayInFiles);
    }
    // The step from format 2 needs a few pages. That from format 1 could use up the ballast and
    // still fail, and the last release needs the ballast to start on a full disk.
    if old == DataFormat::Two && outcome.as_ref().is_err_and(Error::is_disk_full) {
        disk.release_ballast();
        outcome = try_to_migrate(disk, catalog, old, SmallRings::StayInFiles);
    }
    if outcome.as_ref().is_err_and(Error::is_disk_full) {
        return Err(give_up_for_space(disk, catalog, old));
    }
    outcome?;
    let seconds = started.elapsed().as_secs_f64();
    tracing::info!(seconds, "migrated the data directory");
    Ok(())
}

#[derive(PartialEq)]
enum SmallRings {
    MoveToSlab,
    StayInFiles,
}

fn try_to_migrate(
    disk: &dyn Disk,
    catalog: &Catalog,
    old: DataFormat,
    small_rings: SmallRings,
) -> Result<()> {
    catalog.transaction(|| {
        catalog.connection().execute_batch(old.missing_columns())?;
        catalog.create_schema()?;
        // The columns were missing, so the catalog is truly old, and any slab is an earlier attempt's.
        disk.remove(SLAB_FILE)?;
        if old == DataFormat::One {
            convert_format_one(disk, catalog)?;
        }
        if small_rings == SmallRings::MoveToSlab {
            move_small_rings(disk, catalog)?;
        }
        // The stamp rises before the commit. An older binary that met the new catalog under its own
        // stamp would take it for damage, and advise a restore.
        write_stamp(disk, DataFormat::CURRENT)
    })
}

/// Gives back the stamp and the space that the attempt took, so that the last release can go on.
fn give_up_for_space(disk: &dyn Disk, catalog: &Catalog, old: DataFormat) -> Error {
    let cleaned = write_stamp(disk, old)
        .and_then(|()| Ok(disk.remove(SLAB_FILE)?))
        .and_then(|()| catalog.empty_log())
        .and_then(|()| remove_orphans(disk, &catalog.rooms()?));
    if let Err(error) = cleaned {
        tracing::warn!(%error, "cannot clean up after the migration");
    }
    let needed = if old == DataFormat::One {
        "three times the size of catalog.db"
    } else {
        "1 MiB"
    };
    let advice = format!(
        "the disk is too full to migrate from format {}, and the data is unchanged; \
         free {needed}, or go on with the last release",
        old as u32
    );
    io::Error::new(io::ErrorKind::StorageFull, advice).into()
}

fn log_progress(line: &str) {
    tracing::info!(progress = line, "migrating");
}

/// Copies each small ring into the slab. Its file is an orphan once this is committed.
fn move_small_rings(disk: &dyn Disk, catalog: &Catalog) -> Result<()> {
    let mut ledger = catalog.ledger()?;
    let free_slots = &mut FreeSlots::past_end(disk)?;
    let mut store = RingStore::new(disk, free_slots, SLOT_BYTES_MAX, ledger.last_file);
    let mut rooms = catalog.rooms()?;
    rooms.retain(|room| room.ring.slot.is_none() && slot_bytes(&room.name, &room.ring).is_some());
    let progress = Ticker::start("moving small rooms", Some(rooms.len()), log_progress);
    for mut room in rooms {
        progress.step();
        let bytes = room.ring.bytes;
        let file = RingReader::open(disk, &room.name, room.ring);
        let records = match file.and_then(|file| file.read(0..bytes)) {
            // A damaged file stays as it is, for a repair.
            Err(error) if error.is_fault_of_one_file() => continue,
            records => records?,
        };
        store.create(&room.name, &mut room.ring, bytes, |push| {
            Ok(push(&records)?)
        })?;
        store.bound_open_files()?;
        catalog.put_room(&room)?;
    }
    store.sync()?;
    ledger.last_file = store.finish().last_file;
    catalog.put_ledger(&ledger)
}

/// Moves the notes and bans to their new tables, and checkpoints the journals, whose entries differ.
fn convert_format_one(disk: &dyn Disk, catalog: &Catalog) -> Result<()> {
    let mut ledger = DataFormat::One.ledger(catalog)?;
    let unapplied = read_unapplied(disk, &ledger)?;
    let changes = unapplied.fold(catalog, DataFormat::One)?;
    ledger.pass_run(unapplied.last_run);

    let mut last_step = None;
    catalog.with_deferred_index(|| {
        copy_notes(catalog, &mut ledger)?;
        last_step = Some(Ticker::start("indexing and saving", None, log_progress));
        Ok(())
    })?;
    copy_changed_tables(catalog)?;
    catalog.connection().execute_batch(DROP_TABLES)?;

    write_changes_offline(disk, catalog, &changes, &mut ledger)
}

fn copy_notes(catalog: &Catalog, ledger: &mut Ledger) -> Result<()> {
    let total = usize::try_from(ledger.tally.notes).ok();
    let progress = Ticker::start("copying notes", total, log_progress);
    let last_rev = &mut ledger.high_water.last_rev;
    let mut damaged = Vec::new();
    DataFormat::One.for_each_note(catalog, |row| {
        progress.step();
        match row {
            NoteRow::Whole(id, note) => {
                *last_rev = note.rev.max(*last_rev);
                catalog.put_new_note(&id, &note)?;
            }
            NoteRow::Damaged(note) => damaged.push(note),
        }
        Ok(())
    })?;
    if !damaged.is_empty() {
        let notes = damaged.len();
        tracing::error!(notes, "damage in notes; run `technocore-chat verify`");
        keep_damage_visible(catalog, &damaged)?;
    }
    Ok(())
}

/// Stores each damaged note so that it still fails its checksum, and is never taken for absent.
fn keep_damage_visible(catalog: &Catalog, damaged: &[DamagedNote]) -> Result<()> {
    for note in damaged {
        if let Some(id) = &note.id {
            catalog.put_damaged_note(id, note)?;
        }
    }
    // A row whose name is damaged no longer lies where its note is looked for.
    for id in catalog.unpaired_ownership_notes()? {
        if let Some(note) = damaged.iter().find(|note| note.may_be(&id)) {
            catalog.put_damaged_note(&id, note)?;
        }
    }
    Ok(())
}

fn copy_changed_tables(catalog: &Catalog) -> Result<()> {
    for table in &CHANGED_TABLES {
        catalog.for_each_row(table, |row| match row {
            Some(row) => catalog.put_row(&row),
            None => Err(Error::Damage(format!(
                "the catalog: a row of {} is unreadable",
                table.name
            ))),
        })?;
    }
    Ok(())
}
