//! `verify`: reads every byte of a stopped data directory, names any damage, and changes nothing.

mod frames;
pub(super) mod rings;
pub(super) mod salvage;

use std::fmt::{self, Display};
use std::io;

use anyhow::Context;

use self::salvage::Salvage;
use super::catalog::{Catalog, Ledger, NoteRow, RowTotals, StoredRow};
use super::disk::{CATALOG_FILE, DataDirectory};
use super::format::DataFormat;
use super::{Error, Report, Result};
use crate::protocol::Namespace;

/// What `verify` counted.
#[derive(Debug, Default)]
pub struct Verdict {
    pub findings: u64,
    rooms: usize,
    notes: i64,
    journal_entries: u64,
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "rooms {}, notes {}, journal entries still to apply {}",
            self.rooms, self.notes, self.journal_entries
        )
    }
}

/// Reports a line for each finding. An error means that the check itself could not be made.
pub fn verify(directory: &DataDirectory, report: Report) -> anyhow::Result<Verdict> {
    let mut verifier = Verifier {
        directory,
        report,
        verdict: Verdict::default(),
    };
    match verifier.check_all() {
        Ok(()) => {}
        Err(Error::Damage(place)) => verifier.found(place)?,
        Err(Error::Catalog(error)) => {
            verifier.found(format_args!("{CATALOG_FILE}: unreadable: {error}"))?
        }
        Err(error) => return Err(error).context(format!("in {}", directory.root().display())),
    }
    Ok(verifier.verdict)
}

struct Verifier<'a> {
    directory: &'a DataDirectory,
    report: Report,
    verdict: Verdict,
}

impl Verifier<'_> {
    fn found(&mut self, finding: impl Display) -> io::Result<()> {
        self.verdict.findings += 1;
        self.report.say(format_args!("damage in {finding}"))
    }

    fn check_all(&mut self) -> Result<()> {
        let catalog = self.directory.open_catalog_unchanged()?;
        let format = DataFormat::of(&catalog)?;
        self.check_structure(&catalog)?;
        let ledger = format.ledger(&catalog)?;
        self.check_rooms(&catalog, &ledger)?;

        let salvage = Salvage::read(self.directory, format, &catalog, &ledger)?;
        for finding in &salvage.findings {
            self.found(&finding.symptom)?;
        }
        self.verdict.journal_entries = salvage.entry_count;

        // A damaged row explains a wrong total, so the totals are judged only if no row is damaged.
        let findings_before = self.verdict.findings;
        let remembered = self.check_tables(&catalog, format)?;
        let notes = self.check_notes(&catalog, format, &ledger)?;
        let counted = RowTotals {
            notes: self.verdict.notes,
            note_bytes: notes.bytes,
            remembered,
        };
        let totals_are_true = notes.sizes_are_true && counted == ledger.row_totals();
        if self.verdict.findings == findings_before && !totals_are_true {
            self.found(format_args!(
                "{CATALOG_FILE}: its totals are not those of its rows"
            ))?;
        }
        Ok(())
    }

    fn check_structure(&mut self, catalog: &Catalog) -> Result<()> {
        let _progress = self.report.progress("checking the catalog", None);
        for fault in catalog.structural_faults()? {
            let fault = fault.escape_debug();
            self.found(format_args!("{CATALOG_FILE}: integrity_check: {fault}"))?;
        }
        Ok(())
    }

    fn check_rooms(&mut self, catalog: &Catalog, ledger: &Ledger) -> Result<()> {
        let rooms = catalog.rooms()?;
        let progress = self.report.progress("checking rooms", Some(rooms.len()));
        for room in &rooms {
            let place = room.ring.place(&room.name);
            if let Some(damage) = rings::check(self.directory, room)? {
                self.found(format_args!("{place}: {}", damage.symptom))?;
            } else if room.ring.file > ledger.last_file {
                self.found(format_args!("{place}: the ledger never gave out its id"))?;
            }
            progress.step();
        }
        self.verdict.rooms = rooms.len();
        Ok(())
    }

    /// Returns the number of remembered names.
    fn check_tables(&mut self, catalog: &Catalog, format: DataFormat) -> Result<u64> {
        let progress = self.report.progress("checking rows", None);
        let mut remembered = 0;
        for table in format.tables() {
            catalog.for_each_row(&table, |row| {
                progress.step();
                match row {
                    Some(StoredRow::Remembered(..)) => remembered += 1,
                    Some(_) => {}
                    None => self.found(format_args!(
                        "{CATALOG_FILE}: a row of {} is unreadable",
                        table.name
                    ))?,
                }
                Ok(())
            })?;
        }
        Ok(remembered)
    }

    fn check_notes(
        &mut self,
        catalog: &Catalog,
        format: DataFormat,
        ledger: &Ledger,
    ) -> Result<NoteCount> {
        let total = usize::try_from(ledger.tally.notes).ok();
        let progress = self.report.progress("checking notes", total);
        let mut count = NoteCount {
            bytes: 0,
            namespaces: 0,
            current: None,
            sizes_are_true: true,
        };
        format.for_each_note(catalog, |row| {
            progress.step();
            self.verdict.notes += 1;
            match row {
                NoteRow::Whole(id, note) => count.add(catalog, id.ns, note.value)?,
                NoteRow::Damaged(note) => self.found(format_args!(
                    "{CATALOG_FILE}: the note {} does not match its checksum",
                    note.label
                ))?,
            }
            Ok(())
        })?;
        count.end_namespace(catalog)?;
        count.sizes_are_true &= count.namespaces == catalog.namespace_count()?;
        Ok(count)
    }
}

/// Adds up notes that come in key order, and compares each namespace with its recorded size.
struct NoteCount {
    bytes: i64,
    namespaces: u64,
    /// The namespace that is being read, and its notes so far.
    current: Option<(Namespace, u64)>,
    sizes_are_true: bool,
}

impl NoteCount {
    fn add(&mut self, catalog: &Catalog, ns: Namespace, value: &str) -> Result<()> {
        if self.current.is_some_and(|(current, _)| current != ns) {
            self.end_namespace(catalog)?;
        }
        let (_, notes) = self.current.get_or_insert((ns, 0));
        *notes += 1;
        self.bytes += value.len() as i64;
        Ok(())
    }

    fn end_namespace(&mut self, catalog: &Catalog) -> Result<()> {
        if let Some((ns, notes)) = self.current.take() {
            self.namespaces += 1;
            self.sizes_are_true &= catalog.namespace_size(&ns)? == notes;
        }
        Ok(())
    }
}
