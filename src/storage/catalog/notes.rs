//! The catalog's rows about notes, and the search for idle ones.

use super::Catalog;
use crate::protocol::{Name, Namespace, NoteId, RoomNote, Timestamp};
use crate::storage::{Error, KeyRange, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredNote {
    pub value: String,
    pub written_at: Timestamp,
    /// A reaped ownership counter: still readable, but no longer a note that is counted or listed.
    pub retired: bool,
}

/// CRC-32 of `<ns>/<key>/<value>`.
pub fn note_checksum(id: &NoteId, value: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in [id.ns.as_bytes(), b"/", id.key.as_bytes(), b"/", value].iter() {
        hasher.update(part);
    }
    hasher.finalize()
}

fn primary_key(id: &NoteId) -> (&Namespace, bool, &Name) {
    (&id.ns, !id.key.is_listed(), &id.key)
}

impl Catalog {
    pub fn note(&self, id: &NoteId) -> Result<Option<StoredNote>> {
        let sql = "SELECT value, written_at, checksum FROM notes WHERE ns = ? AND unlisted = ? AND key = ?";
        let found: Option<(String, _, u32)> =
            self.row(sql, primary_key(id), |row| row.try_into())?;
        match found {
            Some((value, _, checksum)) if checksum != note_checksum(id, value.as_bytes()) => {
                Err(Error::Damage(format!(
                    "the catalog: the note with checksum {checksum} does not match it"
                )))
            }
            Some((value, written_at, _)) => Ok(Some(StoredNote {
                value,
                written_at,
                retired: false,
            })),
            None => match id.policy().room_note() {
                Some(RoomNote::Owner) => self.check_absence(id).map(|()| None),
                Some(RoomNote::Nonce) => {
                    self.check_absence(id)?;
                    self.row(
                        "SELECT value FROM retired_counters WHERE room = ?",
                        [&id.key],
                        |row| {
                            Ok(StoredNote {
                                value: row.get(0)?,
                                written_at: Timestamp::MIN,
                                retired: true,
                            })
                        },
                    )
                }
                _ => Ok(None),
            },
        }
    }

    /// Damage to a row's key leads a search astray, which then ends beside that row, or hides the row itself, which
    /// later notes may have pushed a few places away.
    fn check_absence(&self, id: &NoteId) -> Result<()> {
        let sides = [
            "SELECT * FROM notes WHERE (ns, unlisted, key) > (?, ?, ?) ORDER BY ns, unlisted, key LIMIT 8",
            "SELECT * FROM notes WHERE (ns, unlisted, key) < (?, ?, ?) ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 8",
        ];
        for sql in sides {
            let neighbours = self.rows(sql, primary_key(id), |row| {
                let (checksum, value) = (
                    row.get::<_, u32>(5).ok(),
                    row.get_ref(6)?.as_bytes().unwrap_or_default(),
                );
                let is_row_of = |id: &NoteId| checksum == Some(note_checksum(id, value));
                let own = row
                    .get(0)
                    .ok()
                    .zip(row.get(2).ok())
                    .map(|(ns, key)| NoteId { ns, key });
                let is_whole = own.is_some_and(|own| {
                    is_row_of(&own) && row.get(1).ok() == Some(!own.key.is_listed())
                });
                Ok((!is_whole, !is_whole && is_row_of(id)))
            })?;
            if neighbours.first().is_some_and(|(damaged, _)| *damaged)
                || neighbours.iter().any(|(_, sought)| *sought)
            {
                return Err(Error::Damage(
                    "the catalog: a damaged note may hide an ownership note".into(),
                ));
            }
        }
        Ok(())
    }

    /// The caller keeps the namespace's count and the ledger.
    pub fn put_note(&self, id: &NoteId, value: &str, at: Timestamp) -> Result<()> {
        let sql = "INSERT INTO notes VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6) \
                   ON CONFLICT DO UPDATE SET written_at = ?4, checksum = ?5, value = ?6";
        let (ns, unlisted, key) = primary_key(id);
        self.execute(
            sql,
            (
                ns,
                unlisted,
                key,
                at,
                note_checksum(id, value.as_bytes()),
                value,
            ),
        )
        .map(drop)
    }

    pub fn delete_note(&self, id: &NoteId) -> Result<()> {
        self.execute(
            "DELETE FROM notes WHERE ns = ? AND unlisted = ? AND key = ?",
            primary_key(id),
        )
        .map(drop)
    }

    pub fn retire_counter(&self, room: &Name, value: &str) -> Result<()> {
        self.execute(
            "INSERT OR REPLACE INTO retired_counters VALUES (?, ?)",
            (room, value),
        )
        .map(drop)
    }

    pub fn namespace_size(&self, ns: &Namespace) -> Result<u64> {
        Ok(self
            .row("SELECT notes FROM namespaces WHERE ns = ?", [ns], |row| {
                row.get(0)
            })?
            .unwrap_or(0))
    }

    /// Reads every namespace's row.
    pub fn largest_namespace_size(&self) -> Result<u64> {
        Ok(self
            .row("SELECT max(notes) FROM namespaces", [], |row| row.get(0))?
            .flatten()
            .unwrap_or(0))
    }

    pub fn grow_namespace(&self, ns: &Namespace, notes: i64) -> Result<()> {
        self.execute(
            "INSERT INTO namespaces VALUES (?1, ?2) ON CONFLICT DO UPDATE SET notes = notes + ?2",
            (ns, notes),
        )?;
        if notes < 0 {
            self.execute("DELETE FROM namespaces WHERE ns = ? AND notes <= 0", [ns])?;
        }
        Ok(())
    }

    /// Listed keys, in order.
    pub fn keys(&self, range: &KeyRange) -> Result<Vec<Name>> {
        let sql = "SELECT key FROM notes WHERE ns = ? AND unlisted = 0 AND key >= ? AND key < ? ORDER BY key LIMIT ?";
        self.rows(
            sql,
            (&range.ns, &range.keys.start, &range.keys.end, range.count),
            |row| row.get(0),
        )
    }

    /// Looks at up to `count_max` notes that may have been unwritten since `cutoff`. Returns those that were, for
    /// their owners to decide on, and whether there may be more; the rest are put off until they could be due.
    pub fn idle_notes(&self, cutoff: Timestamp, count_max: usize) -> Result<(Vec<NoteId>, bool)> {
        let sql =
            "SELECT ns, key, written_at FROM notes WHERE check_at <= ? ORDER BY check_at LIMIT ?";
        let seen: Vec<(Namespace, Name, Timestamp)> =
            self.rows(sql, (cutoff, count_max), |row| row.try_into())?;
        let mut idle = Vec::new();
        self.transaction(|| {
            for &(ns, key, written_at) in &seen {
                let id = NoteId { ns, key };
                let active_at = if ns.policy().is_ownership() {
                    self.ownership_active_at(&key)?
                } else {
                    written_at
                };
                if active_at <= cutoff {
                    idle.push(id)
                } else {
                    self.set_check_time(&id, active_at)?
                }
            }
            Ok(())
        })?;
        Ok((idle, seen.len() == count_max))
    }

    /// Ownership notes are not looked at while their room lives, so its removal must bring them back.
    pub fn recheck_ownership(&self, room: Name) -> Result<()> {
        RoomNote::OWNERSHIP
            .iter()
            .try_for_each(|kind| self.set_check_time(&kind.id(room), Timestamp::MIN))
    }

    fn ownership_active_at(&self, room: &Name) -> Result<Timestamp> {
        if self.room(room)?.is_some() {
            return Ok(Timestamp(i64::MAX));
        }
        let sql = "SELECT written_at FROM notes WHERE ns = ? AND unlisted = ? AND key = ?";
        RoomNote::OWNERSHIP
            .iter()
            .try_fold(Timestamp::MIN, |latest, kind| {
                Ok(latest.max(
                    self.row(sql, primary_key(&kind.id(*room)), |row| row.get(0))?
                        .unwrap_or(latest),
                ))
            })
    }

    fn set_check_time(&self, id: &NoteId, at: Timestamp) -> Result<()> {
        let (ns, unlisted, key) = primary_key(id);
        let sql = "UPDATE notes SET check_at = ? WHERE ns = ? AND unlisted = ? AND key = ?";
        self.execute(sql, (at, ns, unlisted, key)).map(drop)
    }
}
