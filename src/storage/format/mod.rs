//! Reads a data directory of any format as today's entries and rows.
//!
//! A server runs on the current format only. The migration, `verify` and the repair read through
//! here, so nothing else knows how an older format differs.

mod one;
mod two;

use super::catalog::{Catalog, Ledger, NoteRow, TABLES, Table};
use super::disk::{Disk, FORMAT_FILE, Mode};
use super::journal::Entry;
use super::{Error, Result};

pub(super) use one::{CHANGED_TABLES, DROP_TABLES};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataFormat {
    One = 1,
    Two = 2,
    Three = 3,
}

impl DataFormat {
    pub const CURRENT: Self = Self::Three;

    /// The catalog has the last word, since the `FORMAT` file is raised just before its commit.
    pub fn of(catalog: &Catalog) -> Result<Self> {
        match catalog.format_version()? {
            // Format 1 left SQLite's default in place.
            0 => Ok(Self::One),
            2 => Ok(Self::Two),
            3 => Ok(Self::Three),
            other => Err(Error::Damage(format!(
                "the catalog: it claims format {other}"
            ))),
        }
    }

    pub fn ledger(self, catalog: &Catalog) -> Result<Ledger> {
        match self {
            Self::One => one::ledger(catalog),
            Self::Two | Self::Three => catalog.ledger(),
        }
    }

    /// Returns the SQL that gives this format's tables the columns that they have now.
    pub fn missing_columns(self) -> &'static str {
        match self {
            Self::One => one::MISSING_COLUMNS,
            Self::Two => two::MISSING_COLUMNS,
            Self::Three => "",
        }
    }

    /// The tables whose rows stand alone. Rooms and notes have readers of their own.
    pub fn tables(self) -> Vec<Table> {
        match self {
            Self::One => one::tables(),
            Self::Two => two::tables(),
            Self::Three => TABLES.to_vec(),
        }
    }

    /// Visits every note in key order, damaged ones too.
    pub fn for_each_note(
        self,
        catalog: &Catalog,
        visit: impl FnMut(NoteRow<'_>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::One => one::for_each_note(catalog, visit),
            Self::Two => two::for_each_note(catalog, visit),
            Self::Three => catalog.for_each_note(visit),
        }
    }

    /// Decodes a frame's payload. Returns `None` unless all of it is entries.
    pub fn entries(self, mut payload: &[u8]) -> Option<Vec<Entry<'_>>> {
        let mut entries = Vec::new();
        while !payload.is_empty() {
            payload = self.decode_first(payload, &mut entries)?;
        }
        Some(entries)
    }

    /// Adds what the first entry of `bytes` stands for to `entries`, and returns the bytes after it.
    pub fn decode_first<'a>(
        self,
        bytes: &'a [u8],
        entries: &mut Vec<Entry<'a>>,
    ) -> Option<&'a [u8]> {
        match self {
            Self::One => one::decode_first(bytes, entries),
            Self::Two | Self::Three => {
                let (entry, rest) = Entry::decode(bytes)?;
                entries.push(entry);
                Some(rest)
            }
        }
    }
}

/// Makes the `FORMAT` file name a format. A binary that knows only older ones refuses the directory.
pub(super) fn write_stamp(disk: &dyn Disk, format: DataFormat) -> Result<()> {
    let stamp = format!("{}\n", format as u32);
    let file = disk.open(FORMAT_FILE, Mode::Write)?;
    let mut found = vec![0; file.size()? as usize];
    file.read_exact_at(&mut found, 0)?;
    if found != stamp.as_bytes() {
        // A write within one sector is atomic, and an overwrite needs no free block.
        file.write_all_at(stamp.as_bytes(), 0)?;
        file.truncate(stamp.len() as u64)?;
        file.sync()?;
    }
    Ok(())
}
