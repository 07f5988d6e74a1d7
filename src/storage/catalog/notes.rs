//! The catalog's rows about notes: their keys, their records, and the nonces of absent ones.

use rusqlite::{Row, named_params};

use super::{Catalog, DamagedNote};
use crate::config::limits::KEY_NONCE_WINDOW;
use crate::protocol::{Name, Namespace, Note, NoteId, Policy, RoomNote, Timestamp, rev_at};
use crate::storage::stand_in::{HIGHEST_NONCE, bare_note};
use crate::storage::{Error, KeyRange, Result};

/// All that the catalog knows of one `NoteId`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoredNote {
    Absent {
        /// The last nonce that a note of this name accepted, if that is still kept.
        spent_nonce: Option<u64>,
    },
    Present(Note),
}

impl StoredNote {
    pub fn present(&self) -> Option<&Note> {
        match self {
            Self::Present(note) => Some(note),
            Self::Absent { .. } => None,
        }
    }

    /// The highest nonce that a note of this name has accepted, whether or not it is still there.
    pub fn last_nonce(&self) -> Option<u64> {
        match self {
            Self::Present(note) => note.nonce,
            Self::Absent { spent_nonce } => *spent_nonce,
        }
    }
}

/// The CRC-32 of `<ns>/<key>/<value>`, followed by the expiry, the nonce and the token's name where
/// there is one.
pub fn note_checksum(id: &NoteId, note: &Note<&str>) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in [id.ns.as_str(), "/", id.key.as_str(), "/", note.value] {
        hasher.update(part.as_bytes());
    }
    if let Some(expires_at) = note.expires_at {
        hasher.update(&expires_at.0.to_le_bytes());
    }
    if let Some(nonce) = note.nonce {
        hasher.update(&nonce.to_le_bytes());
    }
    if let Some(token) = note.by {
        hasher.update(token.as_bytes());
    }
    hasher.finalize()
}

/// The parameters for `ns = ? AND unlisted = ? AND key = ?`.
pub(super) fn primary_key(id: &NoteId) -> (&Namespace, bool, &Name) {
    (&id.ns, !id.key.is_listed(), &id.key)
}

/// Makes a query of `note_keys` joined with `note_records`. Its rows start with the columns of
/// `checked_record`, since finding those by name would cost a tenth of a note's load.
macro_rules! select_notes {
    ($rest:literal) => {
        concat!(
            "SELECT value, rev, written_at, expires_at, nonce, token, checksum, record, ns, unlisted, key \
             FROM note_keys LEFT JOIN note_records ON id = record ",
            $rest
        )
    };
}
pub(super) use select_notes;

/// Reads the record in a row that starts as those of `select_notes!` do, if it is the whole of `id`'s.
pub(super) fn checked_record<'a>(id: &NoteId, row: &'a Row<'_>) -> Option<Note<&'a str>> {
    let nonce: Option<i64> = row.get(4).ok()?;
    let note = Note {
        value: row.get_ref(0).ok()?.as_str().ok()?,
        rev: row.get(1).ok()?,
        written_at: row.get(2).ok()?,
        expires_at: row.get(3).ok()?,
        nonce: nonce.map(i64::cast_unsigned),
        by: row.get_ref(5).ok()?.as_str_or_null().ok()?,
    };
    let is_whole = row.get(6).ok() == Some(note_checksum(id, &note));
    is_whole.then_some(note)
}

/// What a row beside the place of a missing note says about that note.
#[derive(PartialEq)]
enum Neighbour {
    Whole,
    Damaged,
    /// The row's key is damaged, and its record is that of the missing note.
    TheMissingNote,
}

impl Neighbour {
    fn of(missing: &NoteId, row: &Row<'_>) -> Self {
        if let (Ok(ns), Ok(key)) = (row.get("ns"), row.get("key")) {
            let own = NoteId { ns, key };
            let is_in_place = row.get("unlisted").ok() == Some(!key.is_listed());
            if is_in_place && checked_record(&own, row).is_some() {
                return Self::Whole;
            }
        }
        match checked_record(missing, row) {
            Some(_) => Self::TheMissingNote,
            None => Self::Damaged,
        }
    }
}

impl Catalog {
    pub fn note(&self, id: &NoteId) -> Result<StoredNote> {
        match self.note_with_record(id)? {
            Some((_, note)) => Ok(StoredNote::Present(note)),
            None => self.absent_note(id),
        }
    }

    /// The id of the note's record, and the note.
    pub(super) fn note_with_record(&self, id: &NoteId) -> Result<Option<(i64, Note)>> {
        let sql = select_notes!("WHERE ns = ? AND unlisted = ? AND key = ?");
        let found = self.row(sql, primary_key(id), |row| {
            let note = checked_record(id, row).map(|note| note.shared());
            Ok((row.get(7).unwrap_or_default(), note))
        })?;
        match found {
            Some((record, Some(note))) => Ok(Some((record, note))),
            Some((record, None)) => Err(Error::Damage(format!(
                "the catalog: note record {record} does not match its checksum"
            ))),
            None => Ok(None),
        }
    }

    /// Returns the note if `record` is its whole record, and it has no ttl.
    pub(super) fn lasting_note_in(&self, record: i64, id: &NoteId) -> Result<Option<Note>> {
        let sql = "SELECT value, rev, written_at, NULL, nonce, token, checksum \
                   FROM note_records WHERE id = ?";
        let found = self.row(sql, [record], |row| {
            Ok(checked_record(id, row).map(|note| note.shared()))
        })?;
        Ok(found.flatten())
    }

    /// Describes a note that fails its checksum well enough for it to be reaped or erased. Returns
    /// `None` if the note has no row. The value has the right length, and must never be served.
    pub fn damaged_note(&self, id: &NoteId) -> Result<Option<Note>> {
        let sql = "SELECT written_at, expires_at, octet_length(value) AS bytes \
                   FROM note_keys LEFT JOIN note_records ON id = record \
                   WHERE ns = ? AND unlisted = ? AND key = ?";
        self.row(sql, primary_key(id), |row| {
            let written_at: Timestamp = row.get("written_at").unwrap_or_default();
            let expires_at = row.get("expires_at").unwrap_or_default();
            // The stored nonce may be the damaged part, so the highest that it can have been stays spent.
            let nonce = match id.policy() {
                Policy::Room(RoomNote::Nonce) => Some(HIGHEST_NONCE),
                Policy::Key => Some(rev_at(written_at.plus(KEY_NONCE_WINDOW))),
                Policy::Open | Policy::Room(_) => None,
            };
            Ok(Note {
                value: "?".repeat(row.get("bytes").unwrap_or(0)).into(),
                rev: 0,
                written_at,
                expires_at: if id.policy().is_ownership() {
                    None
                } else {
                    expires_at
                },
                nonce,
                by: None,
            })
        })
    }

    pub(super) fn absent_note(&self, id: &NoteId) -> Result<StoredNote> {
        let policy = id.policy();
        if matches!(policy, Policy::Room(RoomNote::Owner | RoomNote::Nonce)) {
            self.check_absence(id)?;
        }
        if !matches!(policy, Policy::Key | Policy::Room(RoomNote::Nonce)) {
            return Ok(StoredNote::Absent { spent_nonce: None });
        }
        let sql = "SELECT nonce FROM spent_nonces WHERE ns = ? AND key = ?";
        let nonce = self.row(sql, (&id.ns, &id.key), |row| row.get("nonce"))?;
        Ok(StoredNote::Absent {
            spent_nonce: nonce.map(i64::cast_unsigned),
        })
    }

    /// A missing ownership note opens its room, so the rows around its place are checked first.
    ///
    /// Damage to another row's key can lead the search astray, and the search then ends beside that
    /// row. Damage to the note's own key hides it, and later notes may push it a few places away.
    fn check_absence(&self, id: &NoteId) -> Result<()> {
        let following = select_notes!(
            "WHERE (ns, unlisted, key) > (?, ?, ?) ORDER BY ns, unlisted, key LIMIT 8"
        );
        let preceding = select_notes!(
            "WHERE (ns, unlisted, key) < (?, ?, ?) ORDER BY ns DESC, unlisted DESC, key DESC LIMIT 8"
        );
        for sql in [following, preceding] {
            let neighbours = self.rows(sql, primary_key(id), |row| Ok(Neighbour::of(id, row)))?;
            if neighbours.first() == Some(&Neighbour::Damaged)
                || neighbours.contains(&Neighbour::TheMissingNote)
            {
                let place = "the catalog: a damaged note may hide an ownership note";
                return Err(Error::Damage(place.into()));
            }
        }
        Ok(())
    }

    /// The caller keeps the namespace's count and the ledger.
    pub fn put_note(&self, id: &NoteId, note: &Note<&str>) -> Result<()> {
        let sql = "SELECT record, expires_at FROM note_keys \
                   WHERE ns = ? AND unlisted = ? AND key = ?";
        let before: Option<(i64, Option<Timestamp>)> =
            self.row(sql, primary_key(id), |row| row.try_into())?;
        self.write_note(id, note, note_checksum(id, note), before)
    }

    /// As `put_note`, for a note that is known to have no row.
    pub fn put_new_note(&self, id: &NoteId, note: &Note<&str>) -> Result<()> {
        self.write_note(id, note, note_checksum(id, note), None)
    }

    /// Gives `id` a row that fails its checksum, unless it has a row already.
    pub(in crate::storage) fn put_damaged_note(
        &self,
        id: &NoteId,
        damaged: &DamagedNote,
    ) -> Result<()> {
        if self.has_note(id)? {
            return Ok(());
        }
        let written_at = damaged.written_at.unwrap_or_default();
        let note = bare_note(id, &damaged.value, written_at);
        self.write_note(id, &note, !note_checksum(id, &note), None)
    }

    /// Whether the note has a row, be it whole or damaged.
    pub fn has_note(&self, id: &NoteId) -> Result<bool> {
        let sql = "SELECT 1 FROM note_keys WHERE ns = ? AND unlisted = ? AND key = ?";
        Ok(self.row(sql, primary_key(id), |_| Ok(()))?.is_some())
    }

    /// `before` is the record id and the expiry in the key's row, if there is one.
    fn write_note(
        &self,
        id: &NoteId,
        note: &Note<&str>,
        checksum: u32,
        before: Option<(i64, Option<Timestamp>)>,
    ) -> Result<()> {
        let record = match before {
            // `NoteLocator` takes the records that it knows to have no ttl.
            Some((record, None)) if note.expires_at.is_some() => {
                self.delete_record(record)?;
                self.new_record()?
            }
            Some((record, _)) => record,
            None => self.new_record()?,
        };
        self.execute(
            "INSERT OR REPLACE INTO note_records (id, rev, written_at, nonce, checksum, value, token) \
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                record,
                note.rev,
                note.written_at,
                note.nonce.map(u64::cast_signed),
                checksum,
                note.value,
                note.by,
            ),
        )?;

        // Most overwrites leave the key's row as it is, and so dirty neither its page nor an index.
        if before.is_some_and(|(_, expires_at)| expires_at == note.expires_at) {
            return Ok(());
        }
        self.execute(
            "INSERT INTO note_keys (ns, unlisted, key, record, check_at, expires_at) \
             VALUES (:ns, :unlisted, :key, :record, :check_at, :expires_at) \
             ON CONFLICT DO UPDATE SET record = :record, expires_at = :expires_at",
            named_params! {
                ":ns": id.ns,
                ":unlisted": !id.key.is_listed(),
                ":key": id.key,
                ":record": record,
                ":check_at": note.written_at,
                ":expires_at": note.expires_at,
            },
        )?;
        Ok(())
    }

    /// SQLite would give the highest id out again once its note is deleted, and `NoteLocator` relies
    /// on an id having one note only.
    fn new_record(&self) -> Result<i64> {
        let sql = "SELECT max(coalesce(max(id), 0), ?) + 1 FROM note_records";
        let record = self.row(sql, [self.highest_deleted_record.get()], |row| row.get(0))?;
        Ok(record.expect("an aggregate has a row"))
    }

    fn delete_record(&self, record: i64) -> Result<()> {
        if self.execute("DELETE FROM note_records WHERE id = ?", [record])? > 0 {
            self.highest_deleted_record
                .update(|highest| highest.max(record));
        }
        Ok(())
    }

    pub fn delete_note(&self, id: &NoteId) -> Result<()> {
        let sql = "SELECT record FROM note_keys WHERE ns = ? AND unlisted = ? AND key = ?";
        // A row that is damaged must go all the same.
        if let Some(Ok(record)) = self.row(sql, primary_key(id), |row| Ok(row.get(0)))? {
            self.delete_record(record)?;
        }
        let sql = "DELETE FROM note_keys WHERE ns = ? AND unlisted = ? AND key = ?";
        self.execute(sql, primary_key(id))?;
        Ok(())
    }

    pub fn put_spent_nonce(&self, id: &NoteId, nonce: u64) -> Result<()> {
        // A key note's nonce is a time in milliseconds, and is refused once it is too old.
        let is_key_note = id.policy() == Policy::Key;
        let forget_at = is_key_note.then(|| Timestamp::from_millis(nonce).plus(KEY_NONCE_WINDOW));
        self.execute(
            "INSERT OR REPLACE INTO spent_nonces (ns, key, nonce, forget_at) VALUES (?, ?, ?, ?)",
            (&id.ns, &id.key, nonce.cast_signed(), forget_at),
        )?;
        Ok(())
    }

    pub fn delete_spent_nonce(&self, id: &NoteId) -> Result<()> {
        let sql = "DELETE FROM spent_nonces WHERE ns = ? AND key = ?";
        self.execute(sql, (&id.ns, &id.key))?;
        Ok(())
    }

    pub fn namespace_size(&self, ns: &Namespace) -> Result<u64> {
        let sql = "SELECT notes FROM namespaces WHERE ns = ?";
        let size = self.row(sql, [ns], |row| row.get("notes"))?;
        Ok(size.unwrap_or(0))
    }

    /// This reads every namespace's row.
    pub fn largest_namespace_size(&self) -> Result<u64> {
        let sql = "SELECT coalesce(max(notes), 0) FROM namespaces";
        let size = self.row(sql, [], |row| row.get(0))?;
        Ok(size.unwrap_or(0))
    }

    pub fn grow_namespace(&self, ns: &Namespace, notes: i64) -> Result<()> {
        let sql = "INSERT INTO namespaces (ns, notes) VALUES (?1, ?2) \
                   ON CONFLICT DO UPDATE SET notes = notes + ?2";
        self.execute(sql, (ns, notes))?;
        if notes < 0 {
            self.execute("DELETE FROM namespaces WHERE ns = ? AND notes <= 0", [ns])?;
        }
        Ok(())
    }

    /// Returns the listed keys that have not expired by `now`, in order.
    pub fn keys(&self, range: &KeyRange, now: Timestamp) -> Result<Vec<Name>> {
        self.rows(
            "SELECT key FROM note_keys \
             WHERE ns = :ns AND unlisted = 0 AND key >= :start AND key < :end \
             AND (expires_at IS NULL OR expires_at > :now) ORDER BY key LIMIT :count",
            named_params! {
                ":ns": range.ns,
                ":start": range.keys.start,
                ":end": range.keys.end,
                ":now": now,
                ":count": range.count,
            },
            |row| row.get("key"),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rusqlite::Connection;
    use rusqlite::hooks::{AuthContext, Authorization};

    use super::*;

    #[test]
    fn the_lookup_of_a_note_is_planned_once() {
        let mut catalog = Catalog::on(Connection::open_in_memory().unwrap()).unwrap();
        catalog.create_schema().unwrap();
        // SQLite asks its authorizer only while it plans a statement.
        let questions = Arc::new(AtomicUsize::new(0));
        let counter = questions.clone();
        let count = move |_: AuthContext<'_>| {
            counter.fetch_add(1, Relaxed);
            Authorization::Allow
        };
        catalog.connection.authorizer(Some(count)).unwrap();

        catalog.note(&NoteId::parse("a/one").unwrap()).unwrap();
        assert!(questions.swap(0, Relaxed) > 0);
        catalog.note(&NoteId::parse("b/p-two").unwrap()).unwrap();
        assert_eq!(questions.load(Relaxed), 0);
    }
}
