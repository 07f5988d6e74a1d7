//! `verify --repair`: builds a sound catalog beside the damaged one, and swaps it in.
//!
//! The swap is one transaction. Before it the data is as it was, so an interrupted repair can
//! simply be run again. The new catalog is in the current format, whatever the old one's was.

mod rooms;
mod rows;

use std::collections::BTreeSet;
use std::fs;

use std::path::Path;

use anyhow::{Context, Result};

use super::catalog::{Catalog, Ledger};
use super::checkpoint::{Changes, write_changes_offline};
use super::disk::{
    ASIDE_DIRECTORY, CATALOG_FILE, CATALOG_LOG_FILE, Contents, DataDirectory, Disk,
    STAGE_DIRECTORY, aside_name,
};
use super::format::{DataFormat, write_stamp};
use super::journal::{SegmentFile, list_streams};
use super::verify::salvage::Salvage;
use super::{Error, Report, remove_orphans, slab};
use crate::protocol::{Name, Seq, Timestamp};

const UNREADABLE: &str =
    "its catalog cannot be read to the end, so seqs and owners are unknown; restore a backup";

pub fn repair(directory: &DataDirectory, report: Report) -> Result<()> {
    directory.check_owner()?;
    let stage = directory.root().join(STAGE_DIRECTORY);
    if stage.try_exists()? {
        fs::remove_dir_all(&stage)?;
    }
    let outcome = repair_through(&stage, directory, report);
    let removed = fs::remove_dir_all(&stage);
    outcome?;
    Ok(removed?)
}

fn repair_through(stage: &Path, directory: &DataDirectory, report: Report) -> Result<()> {
    let stage = DataDirectory::open(stage, Contents::New)?;
    let old = directory.open_catalog_unchanged().context(UNREADABLE)?;
    let format = DataFormat::of(&old).context(UNREADABLE)?;
    let new = Catalog::open_for_writing(&stage)?;
    let mut repair = Repair {
        directory,
        report,
        format,
        new: &new,
        ledger: format.ledger(&old).context(UNREADABLE)?,
        now: Timestamp::now(),
        keeps_old_catalog: !old
            .structural_faults()
            .is_ok_and(|faults| faults.is_empty()),
        aside: BTreeSet::new(),
        seqs_seen: Vec::new(),
    };
    match new.fill_unlogged(|| repair.rebuild(&old)) {
        Err(error @ (Error::Catalog(_) | Error::Damage(_))) if !error.is_disk_full() => {
            return Err(error).context(UNREADABLE);
        }
        outcome => outcome?,
    }
    drop(old);
    repair.swap_in()
}

struct Repair<'a> {
    directory: &'a DataDirectory,
    report: Report,
    /// The format of the damaged directory.
    format: DataFormat,
    new: &'a Catalog,
    /// The new catalog's ledger.
    ledger: Ledger,
    now: Timestamp,
    /// Whether the old catalog is damaged, and so belongs among the files that are set aside.
    keeps_old_catalog: bool,
    /// The files to move into `ASIDE_DIRECTORY`.
    aside: BTreeSet<String>,
    /// Seqs that a file shows, though no row may know of them.
    seqs_seen: Vec<(Name, Seq)>,
}

impl Repair<'_> {
    fn rebuild(&mut self, old: &Catalog) -> super::Result<()> {
        self.copy_tables(old)?;
        self.copy_notes(old)?;
        self.copy_rooms(old)?;
        self.apply_journals()?;
        self.go_past_seqs_seen()?;
        self.ledger.set_row_totals(self.new.recount()?);
        self.new.put_ledger(&self.ledger)
    }

    /// Saves the salvaged entries as any checkpoint would.
    fn apply_journals(&mut self) -> super::Result<()> {
        let _progress = self.report.progress("applying the journals", None);
        let salvage = Salvage::read(self.directory, self.format, self.new, &self.ledger)?;
        let streams = list_streams(self.directory)?;
        for finding in &salvage.findings {
            self.report
                .say(format_args!("{}: {}", finding.symptom, finding.remedy))?;
            let segments = &streams[&finding.stream];
            self.aside.extend(segments.iter().map(SegmentFile::path));
        }
        for (id, stand_in) in &salvage.stand_ins {
            self.report
                .say(format_args!("note {id}: lost, so {}", stand_in.effect))?;
        }

        let mut changes = Changes::default();
        let entries = DataFormat::CURRENT.entries(&salvage.entries);
        for entry in entries.expect("the salvage encoded them") {
            changes.add(entry);
        }
        self.ledger.pass_run(salvage.last_run);
        write_changes_offline(self.directory, self.new, &changes, &mut self.ledger)?;

        // A gap may have held messages for any room at all, even one that it created.
        let skipped = salvage.seqs_in_doubt(None);
        if skipped > 0 {
            self.skip_seqs(&salvage)?;
            // No note's entry is shorter than a quarter of the shortest message's.
            self.ledger.high_water.pass(self.now, 4 * skipped);
            self.report.say(format_args!(
                "rooms that may have lost their last messages, and new rooms, skip {skipped} seqs"
            ))?;
        }
        Ok(())
    }

    fn swap_in(self) -> Result<()> {
        let _progress = self.report.progress("saving the repair", None);
        let directory = self.directory;
        let root = directory.root();
        let time = self.now.to_text().replace(':', "");
        let aside = format!("{ASIDE_DIRECTORY}/{time}");
        directory.create_directory(&aside)?;
        let aside = root.join(aside);
        for name in [CATALOG_FILE, CATALOG_LOG_FILE] {
            if self.keeps_old_catalog && root.join(name).exists() {
                fs::copy(root.join(name), aside.join(name))?;
            }
        }
        directory.sync_volume()?;
        // As in a migration, no older binary may meet the new catalog.
        write_stamp(directory, DataFormat::CURRENT)?;
        self.new.copy_over(directory)?;

        // The new ledger is past every journal, and the new catalog names no file that is set aside.
        for path in &self.aside {
            if root.join(path).exists() {
                fs::rename(root.join(path), aside.join(aside_name(path)))?;
            }
        }
        for segment in list_streams(directory)?.values().flatten() {
            directory.remove(&segment.path())?;
        }
        let rooms = self.new.rooms()?;
        remove_orphans(directory, &rooms)?;
        slab::scrub(directory, &rooms)?;
        directory.sync_volume()?;
        self.report.say(format_args!(
            "the damaged parts are in {}; redact, purge and delete-note do not reach them, \
             so delete them when you are done",
            aside.display()
        ))?;
        Ok(())
    }
}
