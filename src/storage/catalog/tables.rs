//! Whole tables as typed rows, for the work that reads everything: `verify`, repair and migration.

use rusqlite::Row;

use super::notes::{checked_record, select_notes};
use super::rooms::{read_nonce, read_remembered, read_write_id};
use super::rules::read_rule;
use super::{Catalog, LastNonce, Remembered, StoredRule, StoredWriteId};
use crate::protocol::{Name, Namespace, Note, NoteId, PublicKey, RoomNote, Timestamp};
use crate::storage::Result;

/// A row that can be copied into another catalog with no regard to any other row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoredRow {
    Remembered(Name, Remembered, Timestamp),
    Nonce(Name, PublicKey, LastNonce),
    WriteId(Name, StoredWriteId),
    SpentNonce {
        id: NoteId,
        nonce: u64,
    },
    Rule(StoredRule),
    /// A JSON document of the `state` table, other than the ledger.
    Document {
        name: String,
        json: String,
    },
}

/// How to read one kind of `StoredRow`.
#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    pub select: &'static str,
    pub read: fn(&Row<'_>) -> rusqlite::Result<StoredRow>,
}

pub const TABLES: [Table; 6] = [
    Table::REMEMBERED,
    Table::NONCES,
    Table::WRITE_IDS,
    Table::SPENT_NONCES,
    Table::RULES,
    Table::DOCUMENTS,
];

impl Table {
    pub const REMEMBERED: Self = Self {
        name: "remembered",
        select: "SELECT * FROM remembered",
        read: |row| {
            let remembered = read_remembered(row)?;
            let reaped_at = row.get("reaped_at")?;
            Ok(StoredRow::Remembered(
                row.get("name")?,
                remembered,
                reaped_at,
            ))
        },
    };
    pub const NONCES: Self = Self {
        name: "nonces",
        select: "SELECT * FROM nonces",
        read: |row| {
            let (key, last) = read_nonce(row)?;
            Ok(StoredRow::Nonce(row.get("room")?, key, last))
        },
    };
    pub const WRITE_IDS: Self = Self {
        name: "write_ids",
        select: "SELECT * FROM write_ids",
        read: |row| Ok(StoredRow::WriteId(row.get("room")?, read_write_id(row)?)),
    };
    pub const SPENT_NONCES: Self = Self {
        name: "spent_nonces",
        select: "SELECT * FROM spent_nonces",
        read: |row| {
            let id = NoteId {
                ns: row.get("ns")?,
                key: row.get("key")?,
            };
            let nonce = row.get("nonce").map(i64::cast_unsigned)?;
            Ok(StoredRow::SpentNonce { id, nonce })
        },
    };
    pub const RULES: Self = Self {
        name: "rules",
        select: "SELECT * FROM rules",
        read: |row| read_rule(row).map(StoredRow::Rule),
    };
    pub const DOCUMENTS: Self = Self {
        name: "state",
        select: "SELECT * FROM state WHERE name != 'ledger-2'",
        read: |row| {
            Ok(StoredRow::Document {
                name: row.get("name")?,
                json: row.get("value")?,
            })
        },
    };
}

pub enum NoteRow<'a> {
    Whole(NoteId, Note<&'a str>),
    Damaged(DamagedNote),
}

/// What can be read of a note that fails its checksum. Any field may be the wrong one.
#[derive(Clone, Debug)]
pub struct DamagedNote {
    /// This is `<ns>/<key>`, with unprintable bytes escaped.
    pub label: String,
    pub id: Option<NoteId>,
    pub value: String,
    pub written_at: Option<Timestamp>,
}

impl<'a> NoteRow<'a> {
    pub(in crate::storage) fn read(row: &'a Row<'_>) -> Self {
        let bytes_of = |column| {
            let value = row.get_ref(column).ok()?;
            value.as_bytes().ok()
        };
        let ns = bytes_of("ns").unwrap_or_default();
        let key = bytes_of("key").unwrap_or_default();
        let id = Namespace::parse(ns).zip(Name::parse(key));
        let id = id.map(|(ns, key)| NoteId { ns, key });
        if let Some(id) = id
            && row.get("unlisted").ok() == Some(i64::from(!id.key.is_listed()))
            && let Some(note) = checked_record(&id, row)
        {
            return Self::Whole(id, note);
        }
        let value = bytes_of("value").unwrap_or_default();
        Self::Damaged(DamagedNote {
            label: format!("{}/{}", ns.escape_ascii(), key.escape_ascii()),
            id,
            value: String::from_utf8_lossy(value).into_owned(),
            written_at: row.get("written_at").ok(),
        })
    }
}

impl DamagedNote {
    /// Whether this row may have been `other`'s before the damage.
    pub fn may_be(&self, other: &NoteId) -> bool {
        self.id
            .is_none_or(|own| own.ns == other.ns || own.key == other.key)
    }
}

/// What the rows add up to, for comparison with the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowTotals {
    pub notes: i64,
    pub note_bytes: i64,
    pub remembered: u64,
}

impl Catalog {
    /// Visits each row of `table`. A row that cannot be read as its type is `None`.
    pub fn for_each_row(
        &self,
        table: &Table,
        mut visit: impl FnMut(Option<StoredRow>) -> Result<()>,
    ) -> Result<()> {
        self.for_each_selected(table.select, |row| visit((table.read)(row).ok()))
    }

    pub fn put_row(&self, row: &StoredRow) -> Result<()> {
        match row {
            StoredRow::Remembered(name, remembered, at) => {
                self.remember(name, *remembered, *at)?;
                Ok(())
            }
            StoredRow::Nonce(room, key, last) => self.put_nonce(room, key, last),
            StoredRow::WriteId(room, id) => self.put_write_id(room, id),
            StoredRow::SpentNonce { id, nonce } => self.put_spent_nonce(id, *nonce),
            StoredRow::Rule(rule) => self.put_rule(rule.kind, &rule.subject, &rule.terms),
            StoredRow::Document { name, json } => self.put_document(name, json),
        }
    }

    pub(in crate::storage) fn for_each_note(
        &self,
        mut visit: impl FnMut(NoteRow<'_>) -> Result<()>,
    ) -> Result<()> {
        let sql = select_notes!("");
        self.for_each_selected(sql, |row| visit(NoteRow::read(row)))
    }

    pub(in crate::storage) fn for_each_selected(
        &self,
        sql: &str,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare(sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// Finds the owners that are absent though their room has a counter, and the other way round.
    ///
    /// The two are written together, so one alone can show whose note a damaged row was.
    pub fn unpaired_ownership_notes(&self) -> Result<Vec<NoteId>> {
        let sql = "SELECT key FROM note_keys WHERE ns = ? \
                   EXCEPT SELECT key FROM note_keys WHERE ns = ?";
        let mut absent = Vec::new();
        for (present, partner) in [
            (RoomNote::Nonce, RoomNote::Owner),
            (RoomNote::Owner, RoomNote::Nonce),
        ] {
            let namespaces = (present.namespace(), partner.namespace());
            absent.extend(self.rows(sql, namespaces, |row| Ok(partner.id(row.get("key")?)))?);
        }
        Ok(absent)
    }

    /// Returns what SQLite finds wrong with its own pages and indexes.
    pub fn structural_faults(&self) -> Result<Vec<String>> {
        let verdicts: Vec<String> = self.rows("PRAGMA integrity_check", [], |row| row.get(0))?;
        let lines = verdicts.iter().flat_map(|verdict| verdict.lines());
        let faults = lines.filter(|line| *line != "ok" && !line.starts_with("***"));
        Ok(faults.map(str::to_owned).collect())
    }

    /// The number of namespaces that have a recorded size.
    pub fn namespace_count(&self) -> Result<u64> {
        let count = self.row("SELECT count(*) FROM namespaces", [], |row| row.get(0))?;
        Ok(count.unwrap_or(0))
    }

    /// Sets each namespace's size from its rows, and returns the totals that the ledger must have.
    pub fn recount(&self) -> Result<RowTotals> {
        self.connection.execute_batch(
            "DELETE FROM namespaces; \
             INSERT INTO namespaces (ns, notes) SELECT ns, count(*) FROM note_keys GROUP BY ns",
        )?;
        let sql = "SELECT count(*) AS notes, coalesce(sum(octet_length(value)), 0) AS note_bytes, \
                   (SELECT count(*) FROM remembered) AS remembered FROM note_records";
        let totals = self.connection.query_row(sql, [], |row| {
            Ok(RowTotals {
                notes: row.get("notes")?,
                note_bytes: row.get("note_bytes")?,
                remembered: row.get("remembered")?,
            })
        })?;
        Ok(totals)
    }
}
