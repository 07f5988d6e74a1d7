//! The catalog's rows about rooms: live ones, remembered names, nonces and write ids.

use std::num::NonZeroU32;
use std::ops::Range;

use rusqlite::Row;
use serde::{Deserialize, Serialize};

use super::Catalog;
use crate::protocol::{Name, PublicKey, Seq, Timestamp, WriteId};
use crate::storage::Result;
use crate::storage::journal::Signer;
use crate::storage::ring::Ring;
use crate::storage::slab::Slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredRoom {
    pub name: Name,
    pub generation: u64,
    /// The first seq of this generation, unless `Catalog::count_from_heads` has raised it.
    pub born_seq: Seq,
    pub written_at: Timestamp,
    pub ring: Ring,
}

/// All zeros for a name that was never used, or is forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remembered {
    pub generation: u64,
    pub last_seq: Seq,
}

/// A key's latest message in a room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastNonce {
    pub nonce: u64,
    pub seq: Seq,
    pub text_checksum: u32,
}

impl LastNonce {
    pub fn of(signer: &Signer, seq: Seq) -> Self {
        Self {
            nonce: signer.nonce,
            seq,
            text_checksum: signer.text_checksum,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredWriteId {
    pub id: WriteId,
    pub seq: Seq,
    pub at: Timestamp,
    /// Whether the operator has removed the message.
    pub is_erased: bool,
}

/// Reads a row of `SELECT * FROM rooms`. Finding columns by name would cost more than the lookup.
fn read_room(row: &Row<'_>) -> rusqlite::Result<StoredRoom> {
    // `verify` and a backup also read the formats that had no slab.
    let has_slot = row.as_ref().column_count() > 9;
    let slot: Option<NonZeroU32> = if has_slot { row.get(9)? } else { None };
    Ok(StoredRoom {
        name: row.get(0)?,
        generation: row.get(1)?,
        born_seq: row.get(2)?,
        written_at: row.get(3)?,
        ring: Ring {
            file: row.get(4)?,
            bytes: row.get(5)?,
            checksum: row.get(6)?,
            first_seq: row.get(7)?,
            last_seq: row.get(8)?,
            slot: slot.map(Slot),
        },
    })
}

pub(super) fn read_remembered(row: &Row<'_>) -> rusqlite::Result<Remembered> {
    Ok(Remembered {
        generation: row.get("generation")?,
        last_seq: row.get("last_seq")?,
    })
}

pub(super) fn read_nonce(row: &Row<'_>) -> rusqlite::Result<(PublicKey, LastNonce)> {
    let last = LastNonce {
        nonce: row.get("nonce").map(i64::cast_unsigned)?,
        seq: row.get("seq")?,
        text_checksum: row.get("text_checksum")?,
    };
    Ok((row.get("key")?, last))
}

pub(super) fn read_write_id(row: &Row<'_>) -> rusqlite::Result<StoredWriteId> {
    Ok(StoredWriteId {
        id: WriteId(row.get("digest")?),
        seq: row.get("seq")?,
        at: row.get("written_at")?,
        is_erased: row.get("erased")?,
    })
}

impl Catalog {
    /// In name order.
    pub fn rooms(&self) -> Result<Vec<StoredRoom>> {
        self.rows("SELECT * FROM rooms", [], read_room)
    }

    pub fn room(&self, name: &Name) -> Result<Option<StoredRoom>> {
        self.row("SELECT * FROM rooms WHERE name = ?", [name], read_room)
    }

    /// This reads every room's row.
    pub fn largest_ring_bytes(&self) -> Result<u64> {
        let bytes = self.row("SELECT coalesce(max(bytes), 0) FROM rooms", [], |row| {
            row.get(0)
        })?;
        Ok(bytes.unwrap_or(0))
    }

    pub fn put_room(&self, room: &StoredRoom) -> Result<()> {
        let ring = &room.ring;
        self.execute(
            "INSERT OR REPLACE INTO rooms \
             (name, generation, born_seq, written_at, file, bytes, checksum, first_seq, last_seq, slot) \
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                room.name,
                room.generation,
                room.born_seq,
                room.written_at,
                ring.file,
                ring.bytes,
                ring.checksum,
                ring.first_seq,
                ring.last_seq,
                ring.slot.map(|slot| slot.0),
            ),
        )?;
        Ok(())
    }

    /// Changes the generation and the last seq of every live room and every remembered name.
    pub fn move_heads(&self, moved: impl Fn(&Name, Remembered) -> Remembered) -> Result<()> {
        for table in ["rooms", "remembered"] {
            let select = format!("SELECT name, generation, last_seq FROM {table}");
            let update = format!("UPDATE {table} SET generation = ?, last_seq = ? WHERE name = ?");
            let heads: Vec<(Name, Remembered)> = self.rows(&select, [], |row| {
                Ok((row.get("name")?, read_remembered(row)?))
            })?;
            for (name, head) in heads {
                let head = moved(&name, head);
                self.execute(&update, (head.generation, head.last_seq, name))?;
            }
        }
        Ok(())
    }

    /// Raises each room's `born_seq` as near its head as it can go, so that no seq after that is skipped.
    /// It stays below the head, since a room that is still at its `born_seq` counts as stillborn.
    pub fn count_from_heads(&self) -> Result<()> {
        let sql = "UPDATE rooms SET born_seq = last_seq - 1 WHERE born_seq < last_seq - 1";
        self.execute(sql, []).map(drop)
    }

    pub fn delete_room(&self, name: &Name) -> Result<()> {
        self.execute("DELETE FROM rooms WHERE name = ?", [name])?;
        self.delete_nonces_before(name, i64::MAX as Seq)
    }

    /// Drops the nonces of records that have left the ring.
    pub fn delete_nonces_before(&self, room: &Name, seq: Seq) -> Result<()> {
        self.execute("DELETE FROM nonces WHERE room = ? AND seq < ?", (room, seq))?;
        Ok(())
    }

    pub fn remembered(&self, name: &Name) -> Result<Option<Remembered>> {
        let sql = "SELECT generation, last_seq FROM remembered WHERE name = ?";
        self.row(sql, [name], read_remembered)
    }

    /// Returns whether the name is new to the table, which the ledger counts.
    pub fn remember(&self, name: &Name, remembered: Remembered, at: Timestamp) -> Result<bool> {
        let replaced = self.unremember(name)?;
        let row = (name, remembered.generation, remembered.last_seq, at);
        let sql = "INSERT INTO remembered (name, generation, last_seq, reaped_at) \
                   VALUES (?, ?, ?, ?)";
        self.execute(sql, row)?;
        Ok(!replaced)
    }

    /// For a name that is live again. Returns whether it was in the table.
    pub fn unremember(&self, name: &Name) -> Result<bool> {
        Ok(self.execute("DELETE FROM remembered WHERE name = ?", [name])? > 0)
    }

    /// Up to `count_max` names to forget: the `excess` oldest, and any reaped before `cutoff`.
    pub fn names_to_forget(
        &self,
        excess: u64,
        cutoff: Timestamp,
        count_max: usize,
    ) -> Result<Vec<Name>> {
        let sql = "SELECT name, reaped_at FROM remembered ORDER BY reaped_at LIMIT ?";
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut oldest = statement.query([count_max])?;
        let mut names = Vec::new();
        while let Some(row) = oldest.next()? {
            if names.len() as u64 >= excess && row.get::<_, Timestamp>(1)? >= cutoff {
                break;
            }
            names.push(row.get(0)?);
        }
        Ok(names)
    }

    /// One key's row, or every row of the room.
    pub fn nonces(
        &self,
        room: &Name,
        key: Option<&PublicKey>,
    ) -> Result<Vec<(PublicKey, LastNonce)>> {
        match key {
            Some(key) => {
                let sql =
                    "SELECT key, nonce, seq, text_checksum FROM nonces WHERE room = ? AND key = ?";
                self.rows(sql, (room, key), read_nonce)
            }
            None => self.rows(
                "SELECT key, nonce, seq, text_checksum FROM nonces WHERE room = ?",
                [room],
                read_nonce,
            ),
        }
    }

    pub fn put_nonce(&self, room: &Name, key: &PublicKey, last: &LastNonce) -> Result<()> {
        let row = (
            room,
            key,
            last.nonce.cast_signed(),
            last.seq,
            last.text_checksum,
        );
        let sql = "INSERT OR REPLACE INTO nonces (room, key, nonce, seq, text_checksum) \
                   VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, row)?;
        Ok(())
    }

    /// Oldest first.
    pub fn write_ids(&self, room: &Name, since: Timestamp) -> Result<Vec<StoredWriteId>> {
        let sql = "SELECT digest, seq, written_at, erased FROM write_ids \
                   WHERE room = ? AND written_at >= ? ORDER BY seq";
        self.rows(sql, (room, since), read_write_id)
    }

    pub fn put_write_id(&self, room: &Name, stored: &StoredWriteId) -> Result<()> {
        let row = (room, stored.seq, stored.at, stored.id.0, stored.is_erased);
        let sql = "INSERT OR REPLACE INTO write_ids (room, seq, written_at, digest, erased) \
                   VALUES (?, ?, ?, ?, ?)";
        self.execute(sql, row)?;
        Ok(())
    }

    pub fn mark_write_ids_erased(&self, room: &Name, seqs: Range<Seq>) -> Result<()> {
        let sql = "UPDATE write_ids SET erased = 1 WHERE room = ? AND seq >= ? AND seq < ?";
        self.execute(sql, (room, seqs.start, seqs.end)).map(drop)
    }

    pub fn delete_write_ids_before(&self, room: &Name, seq: Seq) -> Result<()> {
        self.execute(
            "DELETE FROM write_ids WHERE room = ? AND seq < ?",
            (room, seq),
        )
        .map(drop)
    }
}
