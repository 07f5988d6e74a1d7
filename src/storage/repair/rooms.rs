//! Copies the rooms into the new catalog, rewrites damaged rings, and sees that no seq is used twice.

use std::io;
use std::ops::Range;

use ahash::AHashSet;

use super::Repair;
use crate::protocol::Name;
use crate::storage::catalog::{Catalog, LastNonce, Remembered, StoredRoom};
use crate::storage::disk::{ASIDE_DIRECTORY, Disk, Mode, aside_name};
use crate::storage::lines::LineWriter;
use crate::storage::recovery::orphans;
use crate::storage::ring::Ring;
use crate::storage::stand_in::lost_message;
use crate::storage::verify::rings::{self, Trusted};
use crate::storage::verify::salvage::Salvage;
use crate::storage::{Error, Result, slab};

/// Stretches of files, which make a ring when they are joined.
type RingParts = Vec<(String, Range<u64>)>;

impl Repair<'_> {
    pub(super) fn copy_rooms(&mut self, old: &Catalog) -> Result<()> {
        let rooms = old.rooms()?;
        let progress = self.report.progress("copying rooms", Some(rooms.len()));
        for room in &rooms {
            self.ledger.last_file = self.ledger.last_file.max(room.ring.file);
        }
        let mut damages = Vec::new();
        for room in &rooms {
            damages.push(rings::check(self.directory, room)?);
            progress.step();
        }
        let whole = rooms.iter().zip(&damages);
        let placed = whole.filter(|(room, damage)| room.ring.slot.is_none() || damage.is_none());
        self.extract_unnamed_slots(
            placed
                .map(|(room, _)| (room.name, room.ring.file))
                .collect(),
        )?;
        // A file that no row names is most often a checkpoint's leaving, but its row may be what was damaged.
        for (name, ring) in orphans(self.directory, &rooms)? {
            self.ledger.last_file = self.ledger.last_file.max(ring.file);
            let path = ring.path(&name);
            self.seqs_seen
                .push((name, rings::highest_seq(self.directory, &path)));
            self.aside.insert(path);
        }
        for (mut room, damage) in rooms.into_iter().zip(damages) {
            if let Some(damage) = damage {
                let trusted = match room.ring.slot {
                    Some(_) => self.extract_damaged_slot(&room)?,
                    None => damage.trusted,
                };
                room.ring = self.rewrite_ring(&room, trusted)?;
            }
            self.new.put_room(&room)?;
        }
        Ok(())
    }

    /// Copies each ring in the slab that no sound row names to a file, where it counts as any other orphan.
    fn extract_unnamed_slots(&self, named: AHashSet<(Name, u64)>) -> io::Result<()> {
        let Some(slab) = slab::open(self.directory)? else {
            return Ok(());
        };
        slab::for_each_labelled(&*slab, |name, file, records| {
            if named.contains(&(name, file)) {
                return Ok(());
            }
            let ring = Ring {
                file,
                ..Ring::default()
            };
            self.write_file(&ring.path(&name), records)
        })
    }

    /// Copies what can be read of a damaged slot to a file, and judges that as any ring file. If the
    /// row points to the wrong place, the file is there already, since the slot had its label.
    fn extract_damaged_slot(&mut self, room: &StoredRoom) -> io::Result<Trusted> {
        let path = room.ring.path(&room.name);
        let slab = slab::open(self.directory)?;
        if let Some((slab, offsets)) = slab.zip(slab::used_offsets(&room.name, &room.ring)) {
            if let Ok(records) = slab::read_records(&*slab, &room.name, &room.ring) {
                self.write_file(&path, &records)?;
            } else if let Ok(bytes) = slab::read_bytes(&*slab, offsets) {
                // Without its label the slot may be another room's, so it is only kept to be looked at.
                let unlabelled = format!("{path}.slot");
                self.write_file(&unlabelled, &bytes)?;
                self.aside.insert(unlabelled);
            }
        }
        let mut in_file = *room;
        in_file.ring.slot = None;
        let damage = rings::check(self.directory, &in_file)?;
        Ok(damage.map_or(Trusted::Everything, |damage| damage.trusted))
    }

    fn write_file(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.directory
            .open(path, Mode::Write)?
            .write_all_at(bytes, 0)
    }

    /// A server sets aside a file that it cannot use, and goes on in a new one at the same offset.
    /// If the old file can be read now, and the checksum agrees, the two make the whole ring.
    fn rejoin(&self, room: &StoredRoom) -> io::Result<Option<RingParts>> {
        let path = room.ring.path(&room.name);
        let aside = format!("{ASIDE_DIRECTORY}/{}", aside_name(&path));
        // The new file starts with a hole, which ends in the old file's last newline.
        let mut parts = vec![(aside.clone(), 0..room.ring.bytes)];
        if let Ok(Some(seam)) = self.end_of_hole(&path) {
            parts = vec![(aside, 0..seam), (path, seam..room.ring.bytes)];
        }
        let mut hasher = crc32fast::Hasher::new();
        self.for_each_line(&parts, |line| {
            hasher.update(line);
            Ok(())
        })?;
        Ok((hasher.finalize() == room.ring.checksum).then_some(parts))
    }

    /// Returns the offset just past the file's first byte that is not zero.
    fn end_of_hole(&self, path: &str) -> io::Result<Option<u64>> {
        let mut lines = rings::read_lines(self.directory, path, 0..u64::MAX)?;
        let mut offset = 0;
        while let Some(line) = lines.next_line()? {
            if let Some(index) = line.iter().position(|byte| *byte != 0) {
                return Ok(Some(offset + index as u64 + 1));
            }
            offset += line.len() as u64;
        }
        Ok(None)
    }

    fn for_each_line(
        &self,
        parts: &RingParts,
        mut visit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        for (path, offsets) in parts {
            let mut lines = rings::read_lines(self.directory, path, offsets.clone())?;
            while let Some(line) = lines.next_line()? {
                visit(line)?;
            }
        }
        Ok(())
    }

    fn rewrite_ring(&mut self, room: &StoredRoom, trusted: Trusted) -> Result<Ring> {
        let path = room.ring.path(&room.name);
        let (parts, is_complete) = match self.rejoin(room) {
            Ok(Some(parts)) => (parts, true),
            _ if trusted == Trusted::Nothing => (RingParts::new(), false),
            _ => (
                vec![(path.clone(), 0..room.ring.bytes)],
                trusted == Trusted::Everything,
            ),
        };
        self.ledger.last_file += 1;
        let mut ring = Ring {
            file: self.ledger.last_file,
            ..Ring::default()
        };
        let file = self.directory.open(&ring.path(&room.name), Mode::Write)?;
        let mut writer = LineWriter::new(&*file, &mut ring);
        let mut kept = 0;
        let mut first_seq = None;
        let mut last_seq = room.ring.last_seq;
        self.for_each_line(&parts, |line| {
            let seq = rings::seq_of(line);
            if seq.is_none() && !is_complete {
                return Ok(());
            }
            if kept == 0 {
                first_seq = seq;
            }
            kept += 1;
            last_seq = last_seq.max(seq.unwrap_or(0));
            writer.push(line)
        })?;
        if kept == 0 {
            first_seq = Some(last_seq);
            writer.push(&lost_message(last_seq, room.written_at))?;
            writer.push(b"\n")?;
        }
        writer.flush()?;
        ring.first_seq = first_seq.ok_or_else(|| Error::Damage(path.clone()))?;
        ring.last_seq = last_seq;

        let place = room.ring.place(&room.name);
        if is_complete {
            self.report
                .say(format_args!("{place}: mended, and nothing is lost"))?;
        } else {
            self.report.say(format_args!(
                "{place}: set aside; messages kept {kept}, and the seq goes on"
            ))?;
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
        self.seqs_seen
            .push((room.name, rings::highest_seq(self.directory, &path)));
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
