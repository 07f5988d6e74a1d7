//! Copies the rooms into the new catalog, rewrites damaged rings, and sees that no seq is used twice.

use std::fs;

use super::Repair;
use crate::storage::catalog::{Catalog, LastNonce, Remembered, StoredRoom};
use crate::storage::disk::{ASIDE_DIRECTORY, Disk, Mode, aside_name};
use crate::storage::recovery::orphans;
use crate::storage::ring::Ring;
use crate::storage::stand_in::lost_message;
use crate::storage::verify::rings::{self, Damage};
use crate::storage::verify::salvage::Salvage;
use crate::storage::{Error, Result};

impl Repair<'_> {
    pub(super) fn copy_rooms(&mut self, old: &Catalog) -> Result<()> {
        let rooms = old.rooms()?;
        let root = self.directory.root();
        let progress = self.report.progress("copying rooms", Some(rooms.len()));
        for room in &rooms {
            self.ledger.last_file = self.ledger.last_file.max(room.ring.file);
        }
        // A file that no row names is most often a checkpoint's leaving, but its row may be what was damaged.
        for (name, ring) in orphans(self.directory, &rooms)? {
            self.ledger.last_file = self.ledger.last_file.max(ring.file);
            let path = ring.path(&name);
            let content = fs::read(root.join(&path)).unwrap_or_default();
            self.seqs_seen.push((name, rings::highest_seq(&content)));
            self.aside.insert(path);
        }
        for mut room in rooms {
            if let Some(damage) = rings::check(root, &room)? {
                let damage = self.rejoin(&room, damage);
                room.ring = self.rewrite_ring(&room, damage)?;
            }
            self.new.put_room(&room)?;
            progress.step();
        }
        Ok(())
    }

    /// A server sets aside a file that it cannot use, and goes on in a new one at the same offset.
    /// If the old file can be read now, and the checksum agrees, the two make the whole ring.
    fn rejoin(&self, room: &StoredRoom, damage: Damage) -> Damage {
        let root = self.directory.root();
        let path = room.ring.path(&room.name);
        let Ok(mut joined) = fs::read(root.join(ASIDE_DIRECTORY).join(aside_name(&path))) else {
            return damage;
        };
        let newer = fs::read(root.join(&path)).unwrap_or_default();
        // The new file starts with a hole, which ends in the old file's last newline.
        let hole_bytes = newer.iter().position(|byte| *byte != 0);
        if let Some(hole_bytes) = hole_bytes {
            joined.truncate(hole_bytes);
            joined.extend_from_slice(&newer[hole_bytes..]);
        }
        joined.truncate(room.ring.bytes as usize);
        if crc32fast::hash(&joined) != room.ring.checksum {
            return damage;
        }
        Damage {
            kept: joined,
            is_complete: true,
            ..damage
        }
    }

    fn rewrite_ring(&mut self, room: &StoredRoom, damage: Damage) -> Result<Ring> {
        let path = room.ring.path(&room.name);
        let mut content = damage.kept;
        if damage.is_complete {
            self.report
                .say(format_args!("{path}: mended, and nothing is lost"))?;
        } else {
            let kept = rings::lines(&content).count();
            self.report.say(format_args!(
                "{path}: set aside; messages kept {kept}, and the seq goes on"
            ))?;
        }
        if content.is_empty() {
            content = lost_message(room.ring.last_seq, room.written_at);
            content.push(b'\n');
        }
        let first_seq = rings::lines(&content).next().and_then(rings::seq_of);
        self.ledger.last_file += 1;
        let ring = Ring {
            file: self.ledger.last_file,
            bytes: content.len() as u64,
            checksum: crc32fast::hash(&content),
            first_seq: first_seq.ok_or_else(|| Error::Damage(path.clone()))?,
            last_seq: room.ring.last_seq.max(rings::highest_seq(&content)),
        };
        let file = self.directory.open(&ring.path(&room.name), Mode::Write)?;
        file.write_all_at(&content, 0)?;

        if !damage.is_complete {
            // A nonce guards only while its seq is in the ring.
            for (key, last) in self.new.nonces(&room.name, None)? {
                let kept = LastNonce {
                    nonce: last.nonce,
                    seq: last.seq.max(ring.first_seq),
                    text_checksum: 0,
                };
                self.new.put_nonce(&room.name, &key, &kept)?;
            }
            // A retry of a lost write must be stored anew.
            self.new
                .delete_write_ids_before(&room.name, ring.last_seq + 1)?;
        }
        self.seqs_seen.push((room.name, damage.highest_seq));
        self.aside.insert(path);
        Ok(ring)
    }

    /// Moves every name past the seqs that the journals' gaps may have given out.
    pub(super) fn skip_seqs(&mut self, salvage: &Salvage<'_>) -> Result<()> {
        self.new.move_heads(|name, head| Remembered {
            last_seq: head.last_seq + salvage.seqs_in_doubt(Some(name)),
            ..head
        })?;
        self.ledger.origin.last_seq += salvage.seqs_in_doubt(None);
        Ok(())
    }

    pub(super) fn go_past_seqs_seen(&self) -> Result<()> {
        for (name, seq) in &self.seqs_seen {
            if let Some(mut room) = self.new.room(name)? {
                room.ring.last_seq = room.ring.last_seq.max(*seq);
                self.new.put_room(&room)?;
                continue;
            }
            let known = self.new.remembered(name)?.unwrap_or(self.ledger.origin);
            if known.last_seq < *seq {
                let raised = Remembered {
                    generation: known.generation.max(1),
                    last_seq: *seq,
                };
                self.new.remember(name, raised, self.now)?;
            }
        }
        Ok(())
    }
}
