//! Copies the readable rows and the whole notes into the new catalog.

use super::Repair;
use crate::protocol::NoteId;
use crate::storage::Result;
use crate::storage::catalog::{Catalog, DamagedNote, NoteRow};
use crate::storage::stand_in::{StandIn, bare_note};

impl Repair<'_> {
    pub(super) fn copy_tables(&mut self, old: &Catalog) -> Result<()> {
        let progress = self.report.progress("copying the catalog", None);
        for table in self.format.tables() {
            old.for_each_row(&table, |row| {
                progress.step();
                if let Some(row) = row {
                    return self.new.put_row(&row);
                }
                self.keeps_old_catalog = true;
                let line = format_args!("an unreadable row of {}: set aside", table.name);
                Ok(self.report.say(line)?)
            })?;
        }
        Ok(())
    }

    pub(super) fn copy_notes(&mut self, old: &Catalog) -> Result<()> {
        let progress = self.report.progress("copying notes", None);
        let mut rows = 0;
        let mut damaged = Vec::new();
        self.format.for_each_note(old, |row| {
            progress.step();
            rows += 1;
            match row {
                NoteRow::Whole(id, note) => {
                    let last_rev = &mut self.ledger.high_water.last_rev;
                    *last_rev = note.rev.max(*last_rev);
                    self.new.put_note(&id, &note)?;
                }
                NoteRow::Damaged(note) => {
                    self.report
                        .say(format_args!("note {}: set aside", note.label))?;
                    damaged.push(note);
                }
            }
            Ok(())
        })?;

        let rows_are_missing = rows < self.ledger.tally.notes;
        if rows_are_missing || !damaged.is_empty() {
            self.keeps_old_catalog = true;
            self.ledger.high_water.pass(self.now, 0);
            self.put_stand_ins(&damaged, rows_are_missing)?;
        }
        Ok(())
    }

    fn put_stand_ins(&mut self, damaged: &[DamagedNote], rows_are_missing: bool) -> Result<()> {
        let mut lost: Vec<NoteId> = damaged.iter().filter_map(|note| note.id).collect();
        for id in self.new.unpaired_ownership_notes()? {
            if rows_are_missing || damaged.iter().any(|note| note.may_be(&id)) {
                lost.push(id);
            }
        }
        for id in lost {
            if let Some(stand_in) = StandIn::of(&id)
                && !self.new.has_note(&id)?
            {
                let mut note = bare_note(&id, stand_in.value, self.now);
                self.ledger.high_water.last_rev += 1;
                note.rev = self.ledger.high_water.last_rev;
                self.new.put_note(&id, &note)?;
                self.report
                    .say(format_args!("note {id}: lost, so {}", stand_in.effect))?;
            }
        }
        Ok(())
    }
}
