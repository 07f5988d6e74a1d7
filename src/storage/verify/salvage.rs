//! Reads every journal, names what is wrong with it, and keeps the sound entries that are not applied.

use std::collections::{BTreeMap, BTreeSet};

use ahash::AHashMap;

use super::frames::{Piece, messages_max, pieces};
use crate::protocol::{Name, NoteId, RoomNote, Timestamp};
use crate::storage::Result;
use crate::storage::catalog::{Catalog, Ledger};
use crate::storage::disk::Disk;
use crate::storage::format::DataFormat;
use crate::storage::heads::Heads;
use crate::storage::journal::frame::Frame;
use crate::storage::journal::{
    Entry, MessageEntry, Removal, SegmentFile, Signer, StreamId, Stretch, list_streams,
};
use crate::storage::stand_in::{StandIn, bare_note, lost_message};

pub struct Finding {
    pub stream: StreamId,
    /// The file, the offset in it, and what is wrong there.
    pub symptom: String,
    pub remedy: &'static str,
}

#[derive(Clone, Copy)]
struct JournalPlace {
    stream: StreamId,
    position: u64,
}

impl JournalPlace {
    /// Whether a gap here can have held a message of a room that was last seen at `seen`.
    ///
    /// Within a run a room stays on one core, so a room that another stream names was not in this one.
    fn may_follow(&self, seen: &Self) -> bool {
        seen.stream.run < self.stream.run
            || (seen.stream == self.stream && seen.position < self.position)
    }
}

pub struct Salvage<'a> {
    format: DataFormat,
    heads: Heads<'a>,
    pub findings: Vec<Finding>,
    /// The entries are in order and in the current format's encoding. Every room's seq rises.
    pub entries: Vec<u8>,
    pub entry_count: u64,
    pub last_run: u64,
    /// Each gap, with the most messages that it can have held.
    gaps: Vec<(JournalPlace, u64)>,
    /// Where a sound entry last gave each room's seq.
    last_seen: AHashMap<Name, JournalPlace>,
    /// The ownership notes whose last write was in a gap.
    pub stand_ins: BTreeMap<NoteId, StandIn>,
}

impl<'a> Salvage<'a> {
    pub fn read(
        disk: &dyn Disk,
        format: DataFormat,
        catalog: &'a Catalog,
        ledger: &Ledger,
    ) -> Result<Self> {
        let streams = list_streams(disk)?;
        let mut salvage = Self {
            format,
            heads: Heads::new(catalog),
            findings: Vec::new(),
            entries: Vec::new(),
            entry_count: 0,
            last_run: streams.keys().map(|id| id.run).fold(ledger.run, u64::max),
            gaps: Vec::new(),
            last_seen: AHashMap::new(),
            stand_ins: BTreeMap::new(),
        };
        for (id, segments) in streams {
            let applied = ledger.applied_position(id);
            salvage.check_applied(disk, &segments, applied.unwrap_or(u64::MAX))?;
            if let Some(applied) = applied {
                let mut stream = Stretch::read(disk, id, &segments, applied..u64::MAX)?;
                // A segment starts where the one before it ended, so it shows how long that was.
                let starts = segments.iter().map(|segment| segment.start);
                let reached = starts.fold(stream.end(), u64::max);
                stream.bytes.resize((reached - applied) as usize, 0);
                salvage.add_stream(&stream, &segments)?;
            }
        }
        Ok(salvage)
    }

    /// How many seqs the gaps may have given out in a room, past the last one that is known.
    ///
    /// `None` asks about any room that no sound entry names.
    pub fn seqs_in_doubt(&self, room: Option<&Name>) -> u64 {
        let seen = room.and_then(|room| self.last_seen.get(room));
        let mut in_doubt = 0;
        for (gap, seqs) in &self.gaps {
            if seen.is_none_or(|seen| gap.may_follow(seen)) {
                in_doubt += seqs;
            }
        }
        in_doubt
    }

    /// Applied segments are deleted in no durable order, so each is judged alone. They may be of an
    /// older format than the catalog, so their entries are not decoded.
    fn check_applied(
        &mut self,
        disk: &dyn Disk,
        segments: &[SegmentFile],
        applied: u64,
    ) -> Result<()> {
        for segment in segments {
            let stream = Stretch::read(disk, segment.stream, &[*segment], segment.start..applied)?;
            for gap in pieces(&stream).filter(|piece| piece.payload.is_none()) {
                let symptom = "a bad frame that a checkpoint has already applied";
                self.found(segments, gap.position, symptom, "nothing is lost");
            }
        }
        Ok(())
    }

    fn add_stream(&mut self, stream: &Stretch, segments: &[SegmentFile]) -> Result<()> {
        let vouched = Frame::search(&stream.bytes, stream.start).map(|(_, frame)| frame.synced);
        let starts = segments.iter().map(|segment| segment.start);
        let synced = vouched.chain(starts).max().unwrap_or(0);
        let mut has_strayed = false;
        for piece in pieces(stream) {
            let position = piece.position;
            let place = JournalPlace {
                stream: stream.id,
                position,
            };
            if let Some(entries) = piece.entries(self.format) {
                for entry in entries {
                    let follows = self.add(entry, Some(place))?;
                    // An earlier gap explains an entry that does not follow.
                    if !follows && self.gaps.is_empty() && !has_strayed {
                        has_strayed = true;
                        let symptom = "it does not continue the catalog";
                        let remedy = "applied wherever its seqs are new";
                        self.found(segments, position, symptom, remedy);
                    }
                }
                continue;
            }

            let may_be_torn = position >= synced;
            let symptom = if may_be_torn {
                "a bad frame at the end: damaged, or torn by a power cut, in which case a start drops it"
            } else {
                "a bad frame that had been synced"
            };
            self.found(segments, position, symptom, "the writes in it are lost");
            if may_be_torn && stream.id.run < self.last_run {
                // A later run has cut this stream here, and has given out the following seqs again.
                let rest = &stream.bytes[(position - stream.start) as usize..];
                self.gaps.push((place, messages_max(rest, position)));
                break;
            }
            self.gaps.push((place, messages_max(piece.bytes, position)));
            self.add_traces(&piece)?;
        }
        Ok(())
    }

    /// Keeps what the lost writes guarded, and none of what they said.
    fn add_traces(&mut self, gap: &Piece<'_>) -> Result<()> {
        let mut written = BTreeSet::new();
        for trace in gap.traces(self.format) {
            if let Entry::Message(message) = trace {
                self.add_lost_message(message)?;
            } else if let Entry::SetNote { id, .. } = trace {
                written.insert(id);
            }
        }
        // An ownership write sets the counter and one of the other two. Either half may be all that shows.
        let mut lost = written.clone();
        for id in &written {
            let [owner, allow, counter] = RoomNote::OWNERSHIP.map(|kind| kind.id(id.key));
            lost.insert(counter);
            if !written.contains(&owner) && !written.contains(&allow) {
                lost.insert(owner);
                lost.insert(allow);
            }
        }
        for id in lost {
            self.add_stand_in(id);
        }
        Ok(())
    }

    fn add_lost_message(&mut self, trace: MessageEntry<'_>) -> Result<()> {
        let signer = trace.signer.map(|signer| Signer {
            text_checksum: 0,
            ..signer
        });
        let message = MessageEntry {
            json: &lost_message(trace.seq, trace.at),
            // Each generation has at least one message.
            generation: trace.generation.min(trace.seq),
            signer,
            write_id: None,
            ..trace
        };
        self.add(Entry::Message(message), None)?;
        Ok(())
    }

    fn add_stand_in(&mut self, id: NoteId) {
        let stand_in = StandIn::of(&id).expect("every ownership note has one");
        self.push(&Entry::SetNote {
            id,
            note: bare_note(&id, stand_in.value, Timestamp::now()),
            replaced_bytes: None,
        });
        self.stand_ins.insert(id, stand_in);
    }

    /// Returns whether the entry follows from those before it. A trace has no `place`.
    fn add(&mut self, mut entry: Entry<'_>, place: Option<JournalPlace>) -> Result<bool> {
        let mut head_before = None;
        if let Entry::Message(message) = &entry {
            head_before = self.heads.get(&message.room)?;
            if head_before.is_some_and(|head| message.seq <= head.last_seq) {
                return Ok(false);
            }
        }
        let follows = self.heads.advance(&entry)?;
        match &mut entry {
            Entry::Message(message) => {
                let is_trusted = place.is_some() || message.creates_room;
                message.creates_room = head_before.is_none();
                if let Some(head) = head_before
                    && message.generation > head.generation
                    && is_trusted
                {
                    // The removal of the earlier generation was lost.
                    self.push(&Entry::RemoveRoom {
                        room: message.room,
                        generation: head.generation,
                        last_seq: head.last_seq,
                        at: message.at,
                        reason: Removal::Purged,
                    });
                    message.creates_room = true;
                }
                self.see(message.room, place);
            }
            Entry::RemoveRoom { room, .. } => self.see(*room, place),
            Entry::SetNote { id, .. } | Entry::DeleteNote { id, .. } => {
                self.stand_ins.remove(id);
            }
            Entry::Redact { .. }
            | Entry::RemoveMessages { .. }
            | Entry::DropBefore { .. }
            | Entry::ForgetName { .. }
            | Entry::SpendNonce { .. }
            | Entry::ForgetNonce { .. }
            | Entry::SetRule { .. } => {}
        }
        self.push(&entry);
        Ok(follows)
    }

    fn see(&mut self, room: Name, place: Option<JournalPlace>) {
        if let Some(place) = place {
            self.last_seen.insert(room, place);
        }
    }

    fn push(&mut self, entry: &Entry<'_>) {
        entry.encode(&mut self.entries);
        self.entry_count += 1;
    }

    fn found(
        &mut self,
        segments: &[SegmentFile],
        position: u64,
        symptom: &str,
        remedy: &'static str,
    ) {
        let symptom = match segments.iter().rfind(|segment| segment.start <= position) {
            Some(segment) => {
                let offset = position - segment.start;
                format!("{} at offset {offset}: {symptom}", segment.path())
            }
            None => format!("{}: the segment before it is missing", segments[0].path()),
        };
        self.findings.push(Finding {
            stream: segments[0].stream,
            symptom,
            remedy,
        });
    }
}
