//! Format 2, where it differs from format 3. Released binaries wrote it.
//!
//! Its journals are read as they are, since format 3 only adds kinds of entry.

use crate::storage::catalog::Table;

pub const MISSING_COLUMNS: &str =
    "ALTER TABLE write_ids ADD COLUMN erased INTEGER NOT NULL DEFAULT 0";

pub const WRITE_IDS: Table = Table {
    select: "SELECT *, 0 AS erased FROM write_ids",
    ..Table::WRITE_IDS
};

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
