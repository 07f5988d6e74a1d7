//! Format 1, where it differs from format 2. Released binaries wrote it, so nothing here may change.
//!
//! A note was a value and a time, in one table. Bans were one JSON document.

use rusqlite::Row;
use serde::Deserialize;

use crate::protocol::RoomNote;
use crate::storage::catalog::{Catalog, Ledger, NoteRow, Remembered, StoredRow, Table, Tally};
use crate::storage::journal::{Deletion, Entry};
use crate::storage::stand_in::{bare_note, counter_nonce};
use crate::storage::{Error, Result};

/// These are the columns of the tables that format 1 had already. Its other tables are made anew.
pub const MISSING_COLUMNS: &str = "ALTER TABLE write_ids ADD COLUMN erased INTEGER NOT NULL DEFAULT 0; \
    ALTER TABLE rooms ADD COLUMN slot INTEGER";

/// Removes all that format 2 keeps in another place.
pub const DROP_TABLES: &str = "DROP TABLE notes; DROP TABLE retired_counters; \
    DELETE FROM state WHERE name IN ('ledger', 'bans', 'seq_floor');";

/// The rows that format 2 keeps in another table.
pub const CHANGED_TABLES: [Table; 2] = [
    Table {
        name: "retired_counters",
        select: "SELECT room, value FROM retired_counters",
        read: read_retired_counter,
    },
    Table {
        name: "bans",
        select: "SELECT 'ban' AS kind, value ->> 'target' AS subject, \
                 json_object('until', value ->> 'until') AS terms \
                 FROM json_each((SELECT value FROM state WHERE name = 'bans'))",
        ..Table::RULES
    },
];

pub fn tables() -> Vec<Table> {
    let documents = Table {
        select: "SELECT * FROM state WHERE name NOT IN ('ledger', 'bans', 'seq_floor')",
        ..Table::DOCUMENTS
    };
    let mut tables = vec![
        Table::REMEMBERED,
        Table::NONCES,
        super::two::WRITE_IDS,
        documents,
    ];
    tables.extend(CHANGED_TABLES);
    tables
}

fn read_retired_counter(row: &Row<'_>) -> rusqlite::Result<StoredRow> {
    let value: String = row.get("value").unwrap_or_default();
    Ok(StoredRow::SpentNonce {
        id: RoomNote::Nonce.id(row.get("room")?),
        nonce: counter_nonce(&value),
    })
}

pub fn ledger(catalog: &Catalog) -> Result<Ledger> {
    #[derive(Deserialize)]
    struct OldLedger {
        run: u64,
        applied: Vec<u64>,
        last_file: u64,
        remembered: u64,
        tally: Tally,
    }
    let Some(old) = catalog.state::<OldLedger>("ledger")? else {
        return Err(Error::Damage("the catalog: it has no ledger".into()));
    };
    let origin = Remembered {
        generation: 0,
        last_seq: catalog.state("seq_floor")?.unwrap_or(0),
    };
    Ok(Ledger {
        run: old.run,
        applied: old.applied,
        last_file: old.last_file,
        remembered: old.remembered,
        tally: old.tally,
        origin,
        ..Ledger::default()
    })
}

pub fn for_each_note(
    catalog: &Catalog,
    mut visit: impl FnMut(NoteRow<'_>) -> Result<()>,
) -> Result<()> {
    let sql =
        "SELECT value, 0, written_at, NULL, NULL, NULL, checksum, ns, unlisted, key FROM notes";
    catalog.for_each_selected(sql, |row| match NoteRow::read(row) {
        NoteRow::Whole(id, note) => {
            let note = bare_note(&id, note.value, note.written_at);
            visit(NoteRow::Whole(id, note))
        }
        damaged @ NoteRow::Damaged(_) => visit(damaged),
    })
}

pub fn decode_first<'a>(bytes: &'a [u8], entries: &mut Vec<Entry<'a>>) -> Option<&'a [u8]> {
    // An entry starts with the number of its variant. The first three have not changed.
    match bytes.split_first()? {
        (0..=2, _) => {
            let (entry, rest) = Entry::decode(bytes)?;
            entries.push(entry);
            Some(rest)
        }
        (3, fields) => {
            let ((id, at, value, replaced_bytes), rest) = postcard::take_from_bytes(fields).ok()?;
            let note = bare_note(&id, value, at);
            entries.push(Entry::SetNote {
                id,
                note,
                replaced_bytes,
            });
            Some(rest)
        }
        (4, fields) => {
            let ((id, at, bytes, retired), rest) = postcard::take_from_bytes(fields).ok()?;
            // Format 1 did not record why a note went.
            let reason = Deletion::Reaped;
            entries.push(Entry::DeleteNote {
                id,
                at,
                bytes,
                reason,
            });
            // The value of an ownership counter outlives its note.
            if let Some(value) = retired {
                let nonce = counter_nonce(value);
                entries.push(Entry::SpendNonce { id, nonce, at });
            }
            Some(rest)
        }
        _ => None,
    }
}
