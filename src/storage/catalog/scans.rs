//! Searches for notes and nonces that may be due to go. Only their owning core can decide.

use rusqlite::{Row, named_params};

use super::Catalog;
use super::notes::primary_key;
use crate::config::limits::SCAN_PAGE_ROWS_MAX;
use crate::protocol::{Name, NoteId, RoomNote, Timestamp};
use crate::storage::Result;

/// A row's place in an index that is ordered by time.
///
/// A row stays in the catalog until a checkpoint saves its deletion, so a scan that began again
/// from the start would keep finding the same rows.
#[derive(Clone, Copy, Debug)]
pub struct ScanCursor {
    at: Timestamp,
    id: NoteId,
}

#[derive(Debug, Default)]
pub struct ScanPage {
    pub due: Vec<NoteId>,
    /// Where the scan goes on, if it has not reached its end.
    pub next: Option<ScanCursor>,
}

fn read_cursor(row: &Row<'_>) -> rusqlite::Result<ScanCursor> {
    let id = NoteId {
        ns: row.get("ns")?,
        key: row.get("key")?,
    };
    Ok(ScanCursor {
        at: row.get("at")?,
        id,
    })
}

impl Catalog {
    /// Finds notes that have not been written since `cutoff`.
    ///
    /// A note that was written since is put off until it could next be due. A pinned one is put
    /// off as if it were written `now`, so that it is looked at once in each idle period.
    pub fn idle_notes(
        &self,
        cutoff: Timestamp,
        now: Timestamp,
        is_pinned: impl Fn(&NoteId) -> bool,
        after: Option<ScanCursor>,
    ) -> Result<ScanPage> {
        let sql = "SELECT check_at AS at, ns, key FROM note_keys \
                   WHERE check_at <= :cutoff \
                   AND (check_at, ns, unlisted, key) > (:at, :ns, :unlisted, :key) \
                   ORDER BY check_at, ns, unlisted, key LIMIT :count";
        let candidates = self.scan(sql, cutoff, after)?;
        let mut due = Vec::new();
        self.transaction(|| {
            for id in &candidates.due {
                let active_at = if is_pinned(id) {
                    now
                } else {
                    self.active_at(id)?
                };
                if active_at <= cutoff {
                    due.push(*id);
                } else {
                    self.set_check_time(id, active_at)?;
                }
            }
            Ok(())
        })?;
        Ok(ScanPage {
            due,
            next: candidates.next,
        })
    }

    pub fn expired_notes(&self, now: Timestamp, after: Option<ScanCursor>) -> Result<ScanPage> {
        let sql = "SELECT expires_at AS at, ns, key FROM note_keys \
                   WHERE expires_at <= :cutoff \
                   AND (expires_at, ns, unlisted, key) > (:at, :ns, :unlisted, :key) \
                   ORDER BY expires_at, ns, unlisted, key LIMIT :count";
        self.scan(sql, now, after)
    }

    /// Finds the absent key notes whose spent nonce is too old to be accepted anyway.
    pub fn stale_nonces(&self, now: Timestamp, after: Option<ScanCursor>) -> Result<ScanPage> {
        // This table has no `unlisted`, but the scans share their parameters.
        let sql = "SELECT forget_at AS at, ns, key, :unlisted FROM spent_nonces \
                   WHERE forget_at < :cutoff AND (forget_at, ns, key) > (:at, :ns, :key) \
                   ORDER BY forget_at, ns, key LIMIT :count";
        self.scan(sql, now, after)
    }

    /// Ownership notes are not looked at while their room lives, so its removal must bring them back.
    pub fn recheck_ownership(&self, room: Name) -> Result<()> {
        for kind in RoomNote::OWNERSHIP {
            self.set_check_time(&kind.id(room), Timestamp::MIN)?;
        }
        Ok(())
    }

    fn scan(&self, sql: &str, cutoff: Timestamp, after: Option<ScanCursor>) -> Result<ScanPage> {
        let id = after.as_ref().map(|cursor| &cursor.id);
        let parameters = named_params! {
            ":cutoff": cutoff,
            ":at": after.map_or(Timestamp::MIN, |cursor| cursor.at),
            ":ns": id.map_or("", |id| id.ns.as_str()),
            ":unlisted": id.is_some_and(|id| !id.key.is_listed()),
            ":key": id.map_or("", |id| id.key.as_str()),
            ":count": SCAN_PAGE_ROWS_MAX,
        };
        // A row whose name is damaged is left for `verify` to find, and must not stop the scan.
        let rows = self.rows(sql, parameters, |row| Ok(read_cursor(row).ok()))?;
        let mut page = ScanPage::default();
        for cursor in rows.iter().flatten() {
            page.due.push(cursor.id);
            if rows.len() == SCAN_PAGE_ROWS_MAX {
                page.next = Some(*cursor);
            }
        }
        Ok(page)
    }

    /// The time from which the note counts as idle.
    fn active_at(&self, id: &NoteId) -> Result<Timestamp> {
        if !id.policy().is_ownership() {
            return self.written_at(id);
        }
        if self.room(&id.key)?.is_some() {
            return Ok(Timestamp::MAX);
        }
        let mut latest = Timestamp::MIN;
        for kind in RoomNote::OWNERSHIP {
            latest = latest.max(self.written_at(&kind.id(id.key))?);
        }
        Ok(latest)
    }

    fn written_at(&self, id: &NoteId) -> Result<Timestamp> {
        let sql = "SELECT written_at FROM note_keys JOIN note_records ON id = record \
                   WHERE ns = ? AND unlisted = ? AND key = ?";
        let written_at = self.row(sql, primary_key(id), |row| Ok(row.get("written_at").ok()))?;
        Ok(written_at.flatten().unwrap_or(Timestamp::MIN))
    }

    fn set_check_time(&self, id: &NoteId, at: Timestamp) -> Result<()> {
        let (ns, unlisted, key) = primary_key(id);
        let sql = "UPDATE note_keys SET check_at = ? WHERE ns = ? AND unlisted = ? AND key = ?";
        self.execute(sql, (at, ns, unlisted, key))?;
        Ok(())
    }
}
