//! Format 2, where it differs from format 3. Released binaries wrote it.
//!
//! Its journals are read as they are, since format 3 only adds kinds of entry.

use crate::storage::Result;
use crate::storage::catalog::{Catalog, NoteRow, Table};

pub const MISSING_COLUMNS: &str = "ALTER TABLE write_ids ADD COLUMN erased INTEGER NOT NULL DEFAULT 0; \
    ALTER TABLE rooms ADD COLUMN slot INTEGER; \
    ALTER TABLE note_records ADD COLUMN token TEXT";

pub const WRITE_IDS: Table = Table {
    select: "SELECT *, 0 AS erased FROM write_ids",
    ..Table::WRITE_IDS
};

pub fn for_each_note(
    catalog: &Catalog,
    mut visit: impl FnMut(NoteRow<'_>) -> Result<()>,
) -> Result<()> {
    let sql = "SELECT value, rev, written_at, expires_at, nonce, NULL, checksum, ns, unlisted, key \
               FROM note_keys LEFT JOIN note_records ON id = record";
    catalog.for_each_selected(sql, |row| visit(NoteRow::read(row)))
}

pub fn tables() -> Vec<Table> {
    vec![
        Table::REMEMBERED,
        Table::NONCES,
        WRITE_IDS,
        Table::SPENT_NONCES,
        Table::RULES,
        Table::DOCUMENTS,
    ]
}
