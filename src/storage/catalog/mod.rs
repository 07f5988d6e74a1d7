//! The SQLite database: what is known of each room, and every note. Its commit is a checkpoint's one commit point.

mod ledger;
mod locator;
mod log;
mod notes;
mod rooms;
mod rules;
mod scans;
mod tables;
mod walk;

use std::cell::Cell;
use std::time::Duration;

use rusqlite::backup::Backup;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql, Transaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use ledger::{Counters, HighWater, Ledger, Scrub, Tally};
pub use locator::NoteLocator;
pub use log::LogHold;
pub use notes::{StoredNote, note_checksum};
pub use rooms::{LastNonce, Remembered, StoredRoom, StoredWriteId};
pub use rules::StoredRule;
pub use scans::{ScanCursor, ScanPage};
pub use tables::{DamagedNote, NoteRow, RowTotals, StoredRow, TABLES, Table};

pub use walk::NoteWalk;

use super::disk::{Disk, FORMAT_VERSION};
use super::{Error, Result};
use crate::config::limits::{CATALOG_LOCK_WAIT, CATALOG_LOG_BYTES_MAX};
use crate::protocol::{Name, Namespace, Timestamp};

pub struct Catalog {
    connection: Connection,
    log: Cell<log::HoldState>,
    /// The highest id of a note's record that this connection has deleted.
    highest_deleted_record: Cell<i64>,
}

impl Catalog {
    pub fn open(disk: &dyn Disk) -> Result<Self> {
        Self::on(disk.open_catalog()?)
    }

    pub(super) fn on(connection: Connection) -> Result<Self> {
        connection.busy_timeout(CATALOG_LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(64);
        // SQLite would otherwise plan a note's lookup anew for each key, which takes most of its time.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        // Keeping the log's file spares a start on a full disk from creating it.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.execute_batch("PRAGMA synchronous = FULL")?;
        connection.pragma_update(None, "journal_size_limit", CATALOG_LOG_BYTES_MAX)?;
        let catalog = Self {
            connection,
            log: Cell::default(),
            highest_deleted_record: Cell::default(),
        };
        catalog.release_log()?;
        Ok(catalog)
    }

    /// The page cache is big enough that one checkpoint seldom writes a page twice.
    pub fn open_for_writing(disk: &dyn Disk) -> Result<Self> {
        let catalog = Self::open(disk)?;
        catalog
            .connection
            .execute_batch("PRAGMA cache_size = -32768")?;
        Ok(catalog)
    }

    /// Makes an empty catalog in an empty file, or finishes one whose making was interrupted.
    pub fn create_tables(&self) -> Result<()> {
        self.use_log()?;
        self.transaction(|| {
            self.create_schema()?;
            if self.state::<Ledger>(Ledger::NAME)?.is_none() {
                self.put_ledger(&Ledger::default())?;
            }
            Ok(())
        })
    }

    /// Adds the tables and indexes of the current format that are missing, and records the format.
    pub(super) fn create_schema(&self) -> Result<()> {
        self.connection.execute_batch(include_str!("schema.sql"))?;
        self.connection
            .pragma_update(None, "user_version", FORMAT_VERSION)?;
        Ok(())
    }

    pub(super) fn format_version(&self) -> Result<i64> {
        Ok(self
            .connection
            .pragma_query_value(None, "user_version", |row| row.get(0))?)
    }

    /// Runs `add_notes`, and builds the index by age afterwards. One sort costs far less than
    /// millions of insertions in no order.
    pub(super) fn with_deferred_index(&self, add_notes: impl FnOnce() -> Result<()>) -> Result<()> {
        self.connection
            .execute_batch("DROP INDEX note_keys_by_check")?;
        add_notes()?;
        self.create_schema()
    }

    /// Fills a new catalog that is thrown away if `fill` fails, and so needs no log. A log would
    /// double the space that it takes.
    pub fn fill_unlogged<E: From<Error>>(
        &self,
        fill: impl FnOnce() -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let run = |sql| self.connection.execute_batch(sql).map_err(Error::from);
        run("PRAGMA journal_mode = OFF; BEGIN")?;
        fill()?;
        run("COMMIT")?;
        Ok(self.use_log()?)
    }

    /// Turns on the write-ahead log, and creates its file, which a start on a full disk could not.
    pub(super) fn use_log(&self) -> Result<()> {
        self.connection.execute_batch("PRAGMA journal_mode = WAL")?;
        // The first read creates it.
        self.format_version()?;
        Ok(())
    }

    /// Replaces the whole catalog of `disk` with this one, in one transaction.
    pub(super) fn copy_over(&self, disk: &dyn Disk) -> Result<()> {
        let mut target = disk.open_catalog()?;
        target.execute_batch("PRAGMA synchronous = FULL")?;
        let backup = Backup::new(&self.connection, &mut target)?;
        backup.run_to_completion(i32::MAX, Duration::ZERO, None)?;
        Ok(())
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    /// Commits if `work` succeeds, and rolls back otherwise.
    pub fn transaction<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.connection.unchecked_transaction()?;
        let deleted_before = self.highest_deleted_record.get();
        let value = work().inspect_err(|_| self.highest_deleted_record.set(deleted_before))?;
        transaction.commit()?;
        Ok(value)
    }

    /// Until the result is dropped, all reads see the catalog as the first of them does, and share its locks.
    pub fn snapshot(&self) -> Result<Transaction<'_>> {
        Ok(self.connection.unchecked_transaction()?)
    }

    pub fn ledger(&self) -> Result<Ledger> {
        self.state(Ledger::NAME)?
            .ok_or_else(|| Error::Damage("the catalog: it has no ledger".into()))
    }

    pub fn put_ledger(&self, ledger: &Ledger) -> Result<()> {
        self.put_state(Ledger::NAME, ledger)
    }

    pub fn state<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json: Option<String> =
            self.row("SELECT value FROM state WHERE name = ?", [name], |row| {
                row.get(0)
            })?;
        let parsed = json.map(|json| serde_json::from_str(&json)).transpose();
        parsed.map_err(|_| Error::Damage(format!("the catalog: its {name} is unreadable")))
    }

    pub fn put_state(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value).expect("state has string keys");
        self.put_document(name, &json)
    }

    fn put_document(&self, name: &str, json: &str) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO state (name, value) VALUES (?, ?)";
        self.execute(sql, (name, json))?;
        Ok(())
    }

    /// The size of the pages that are in use, which is the most that a rewrite of the catalog takes.
    pub fn live_bytes(&self) -> Result<u64> {
        let ask = |name| {
            self.connection
                .pragma_query_value(None, name, |row| row.get::<_, u64>(0))
        };
        Ok(ask("page_count")?.saturating_sub(ask("freelist_count")?) * ask("page_size")?)
    }

    /// Rewrites the database from its live rows, and empties its log. `secure_delete` is not enough: a cell that
    /// moved when its page was rebalanced can leave a copy behind.
    pub fn erase_deleted_rows(&self) -> Result<()> {
        self.connection.execute_batch("VACUUM")?;
        self.empty_log()
    }

    fn execute(&self, sql: &str, parameters: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(parameters)?)
    }

    fn row<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_row(parameters, read)
            .optional()?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .connection
            .prepare_cached(sql)?
            .query_map(parameters, read)?
            .collect::<rusqlite::Result<_>>()?)
    }
}

impl ToSql for Name {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(parameter)
    }
}

impl FromSql for Name {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::parse(value.as_bytes()?).ok_or(FromSqlError::InvalidType)
    }
}

impl ToSql for Namespace {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        self.as_str().to_sql(parameter)
    }
}

impl FromSql for Namespace {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::parse(value.as_bytes()?).ok_or(FromSqlError::InvalidType)
    }
}

impl ToSql for Timestamp {
    fn to_sql(&self, parameter: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(parameter)
    }
}

impl FromSql for Timestamp {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}
