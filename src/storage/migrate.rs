//! Turns a data directory of format 1 into one of format 2, at a start.
//!
//! One SQLite transaction changes the schema and checkpoints the old journals. Until it commits,
//! the directory is whole in format 1: a checkpoint only adds files, and bytes past a ring's
//! recorded length. Once it has committed, the directory is whole in format 2, and no old journal
//! is read again.

use std::io;
use std::time::Instant;

use super::catalog::{Catalog, DamagedNote, Ledger, NoteRow};
use super::checkpoint::{Pace, RingBounds, RingWriter, write_changes};
use super::disk::Disk;
use super::format::{CHANGED_TABLES, DROP_TABLES, Format, raise_stamp};
use super::recovery::read_unapplied;
use super::report::Progress;
use super::{Error, Result, remove_orphans};

/// Brings the directory to the current format. It does nothing if it is there already.
pub(super) fn migrate(disk: &dyn Disk, catalog: &Catalog, bounds: RingBounds) -> Result<()> {
    if Format::of(catalog)? == Format::One {
        tracing::info!("migrating the data directory from format 1 to format 2");
        let started = Instant::now();
        let mut outcome = migrate_format_one(disk, catalog, bounds);
        if outcome.as_ref().is_err_and(Error::is_disk_full) {
            disk.release_ballast();
            outcome = migrate_format_one(disk, catalog, bounds);
        }
        if outcome.as_ref().is_err_and(Error::is_disk_full) {
            return Err(give_up_for_space(disk, catalog));
        }
        outcome?;
        let seconds = started.elapsed().as_secs_f64();
        tracing::info!(seconds, "migrated the data directory to format 2");
    }
    raise_stamp(disk)
}

/// Gives back the space that the attempt took, so that the last release can still write.
fn give_up_for_space(disk: &dyn Disk, catalog: &Catalog) -> Error {
    let cleaned = catalog
        .empty_log()
        .and_then(|()| remove_orphans(disk, &catalog.rooms()?));
    if let Err(error) = cleaned {
        tracing::warn!(%error, "cannot clean up after the migration");
    }
    let advice = "the disk is too full to migrate from format 1, and the data is unchanged; \
                  free three times the size of catalog.db, or go on with the last release";
    io::Error::new(io::ErrorKind::StorageFull, advice).into()
}

fn log_progress(line: &str) {
    tracing::info!(progress = line, "migrating");
}

fn migrate_format_one(disk: &dyn Disk, catalog: &Catalog, bounds: RingBounds) -> Result<()> {
    let mut ledger = Format::One.ledger(catalog)?;
    let unapplied = read_unapplied(disk, &ledger)?;
    let changes = unapplied.fold(catalog, Format::One)?;
    ledger.pass_run(unapplied.last_run);

    let mut last_step = None;
    catalog.transaction(|| {
        catalog.create_schema()?;
        catalog.with_deferred_index(|| {
            copy_notes(catalog, &mut ledger)?;
            last_step = Some(Progress::start("indexing and saving", None, log_progress));
            Ok(())
        })?;
        copy_changed_tables(catalog)?;
        catalog.connection().execute_batch(DROP_TABLES)?;

        let mut writer = RingWriter::new(disk, bounds, ledger.last_file);
        write_changes(
            catalog,
            &mut writer,
            &changes,
            &mut ledger,
            &Pace::flat_out(),
        )?;
        Ok(())
    })
}

fn copy_notes(catalog: &Catalog, ledger: &mut Ledger) -> Result<()> {
    let total = usize::try_from(ledger.tally.notes).ok();
    let progress = Progress::start("copying notes", total, log_progress);
    let last_rev = &mut ledger.high_water.last_rev;
    let mut damaged = Vec::new();
    Format::One.for_each_note(catalog, |row| {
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
