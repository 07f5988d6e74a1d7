//! `verify`: names the damage in a stopped data directory and, if asked, repairs it.

mod journals;
pub mod log;
mod mend;
mod notes;
mod overlay;
mod repair;
mod rings;
mod salvage;

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};

use self::overlay::Overlay;
use self::salvage::Salvage;
use super::progress::Progress;
use crate::config::Settings;
use crate::protocol::{Name, Record, Seq, Timestamp};
use crate::storage;
use crate::storage::catalog::Catalog;
use crate::storage::disk::{CATALOG_FILE, Contents, DataDirectory};

pub fn run(settings: &Settings, repair: bool) -> Result<()> {
    let directory = DataDirectory::open(&settings.root, Contents::Existing)?;
    let shown = settings.root.display();
    let found = survey(&directory)?;
    if found.findings == 0 {
        return Ok(say(format_args!("{shown} is whole: {found}"))?);
    }
    if !repair {
        bail!(
            "{shown} has the damage named above; restore a backup, or run `technocore-chat verify --repair`"
        );
    }
    repair::run(settings, &directory).with_context(|| format!("cannot repair {shown}"))?;
    let left = survey(&directory)?;
    ensure!(
        left.findings == 0,
        "{shown} still has the damage named above; restore a backup"
    );
    Ok(say(format_args!("{shown} is repaired: {left}"))?)
}

#[derive(Debug, Default)]
pub struct Survey {
    pub findings: u64,
    rooms: usize,
    notes: i64,
    journal_entries: u64,
}

impl Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rooms,
            notes,
            journal_entries,
            ..
        } = self;
        write!(
            f,
            "rooms {rooms}, notes {notes}, journal entries still to apply {journal_entries}"
        )
    }
}

/// Reads everything, changes nothing, and prints a line for each finding.
pub fn survey(directory: &DataDirectory) -> Result<Survey> {
    let mut survey = Survey::default();
    match survey.check_all(directory) {
        Ok(()) => {}
        Err(storage::Error::Io(error)) => {
            return Err(error).context(format!("in {}", directory.root().display()));
        }
        Err(storage::Error::Damage(place)) => survey.found(place)?,
        Err(storage::Error::Catalog(error)) => {
            survey.found(format_args!("{CATALOG_FILE}: unreadable: {error}"))?
        }
    }
    Ok(survey)
}

impl Survey {
    fn found(&mut self, finding: impl Display) -> io::Result<()> {
        self.findings += 1;
        say(format_args!("damage in {finding}"))
    }

    fn check_all(&mut self, directory: &DataDirectory) -> storage::Result<()> {
        // Past a bad log the catalog is an older one, and everything newer would look damaged.
        if let Some(damage) = log::check(&log::read(directory.root())?) {
            return Ok(self.found(damage)?);
        }
        let catalog = Catalog::open(&Overlay::read_only(directory.root())?)?;
        self.check_structure(&catalog)?;

        let rooms = catalog.rooms()?;
        let progress = Progress::start("checking rooms", Some(rooms.len()));
        for room in &rooms {
            if let Some(damage) = rings::check(directory.root(), room)? {
                self.found(format_args!(
                    "{}: {}",
                    room.ring.path(&room.name),
                    damage.symptom
                ))?;
            }
            progress.step();
        }
        drop(progress);
        self.rooms = rooms.len();

        let salvage = Salvage::read(directory, &catalog)?;
        for finding in &salvage.findings {
            self.found(&finding.symptom)?;
        }
        self.journal_entries = salvage.entry_count;
        self.check_notes(&catalog)
    }

    fn check_structure(&mut self, catalog: &Catalog) -> storage::Result<()> {
        let _progress = Progress::start("checking the catalog", None);
        let mut statement = catalog.connection().prepare("PRAGMA integrity_check")?;
        for verdict in statement.query_map([], |row| row.get::<_, String>(0))? {
            for line in verdict?
                .lines()
                .filter(|line| *line != "ok" && !line.starts_with("***"))
            {
                self.found(format_args!(
                    "{CATALOG_FILE}: integrity_check: {}",
                    line.escape_debug()
                ))?;
            }
        }
        Ok(())
    }

    fn check_notes(&mut self, catalog: &Catalog) -> storage::Result<()> {
        let ledger = catalog.ledger()?;
        let before = self.findings;
        let progress = Progress::start("checking notes", usize::try_from(ledger.tally.notes).ok());
        notes::for_each(catalog, |note| {
            progress.step();
            self.notes += 1;
            if !note.whole {
                self.found(format_args!(
                    "{CATALOG_FILE}: the note {} does not match its checksum",
                    note.label
                ))?;
            }
            Ok(())
        })?;
        if self.findings == before && !notes::totals_are_true(catalog, &ledger)? {
            self.found(format_args!(
                "{CATALOG_FILE}: its totals are not those of its rows"
            ))?;
        }
        Ok(())
    }
}

/// Findings hold the names of rooms and notes, so they go to stdout, and never to the log.
fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Stands where a message was, and keeps its room alive, and with it the room's owner and nonces.
fn tombstone(seq: Seq, at: Timestamp) -> Vec<u8> {
    let ts = at.to_text().into();
    let from = Name::SERVER.to_string().into();
    let text = "[lost to disk damage]".into();
    let mut json = Vec::new();
    Record {
        seq,
        ts,
        from,
        text,
        nonce: None,
        sig: None,
        nonce_str: None,
        redacted: false,
    }
    .write_json(&mut json);
    json
}
