//! Reads every journal, names what is wrong with it, and makes one sound run of entries from what is not yet applied.

use std::collections::BTreeMap;

use ahash::AHashMap;

use super::journals::{Content, entries, messages_max, pieces, traces};
use super::tombstone;
use crate::cli::stand_in::StandIn;
use crate::protocol::{Name, NoteId, RoomNote, Seq};
use crate::storage::Result;
use crate::storage::catalog::{Catalog, Remembered};
use crate::storage::disk::Disk;
use crate::storage::journal::frame::Frame;
use crate::storage::journal::{
    Entry, Message, Removal, Segment, Signer, Stream, StreamId, list_streams,
};

pub struct Finding {
    pub stream: StreamId,
    /// The file, the offset in it, and what is wrong there.
    pub symptom: String,
    pub remedy: &'static str,
}

#[derive(Clone, Copy)]
struct Place {
    stream: StreamId,
    position: u64,
}

pub struct Salvage<'a> {
    catalog: &'a Catalog,
    pub findings: Vec<Finding>,
    /// Encoded, in order, and with every room's seq rising.
    pub entries: Vec<u8>,
    pub entry_count: u64,
    pub last_run: u64,
    /// Each gap, with the most messages that it can have held.
    gaps: Vec<(Place, u64)>,
    /// Where each room's seq was last stated by a sound entry.
    stated: AHashMap<Name, Place>,
    /// The generation and last seq of each room that the entries touch, while it is live.
    heads: AHashMap<Name, Option<Remembered>>,
    /// The ownership notes that a gap wrote to, and nothing since.
    pub stand_ins: BTreeMap<NoteId, StandIn>,
}

impl<'a> Salvage<'a> {
    pub fn read(disk: &dyn Disk, catalog: &'a Catalog) -> Result<Self> {
        let ledger = catalog.ledger()?;
        let streams = list_streams(disk)?;
        let last_run = streams.keys().map(|id| id.run).fold(ledger.run, u64::max);
        let (findings, entries, gaps, stated, heads, stand_ins) = Default::default();
        let mut salvage = Self {
            catalog,
            findings,
            entries,
            entry_count: 0,
            last_run,
            gaps,
            stated,
            heads,
            stand_ins,
        };
        for (id, segments) in streams {
            let applied = ledger.applied_position(id);
            // Applied segments are deleted in no durable order, so each is judged alone.
            for segment in &segments {
                let stream = Stream::read(
                    disk,
                    id,
                    &[*segment],
                    segment.start..applied.unwrap_or(u64::MAX),
                )?;
                for piece in pieces(&stream).filter(|piece| !piece.is_whole()) {
                    let symptom = "a bad frame that a checkpoint has already applied";
                    salvage.found(&segments, piece.position, symptom, "nothing is lost");
                }
            }
            if let Some(applied) = applied {
                let mut stream = Stream::read(disk, id, &segments, applied..u64::MAX)?;
                // A segment starts where the one before it ended.
                let reached = segments
                    .iter()
                    .map(|segment| segment.start)
                    .fold(stream.end(), u64::max);
                stream.bytes.resize((reached - applied) as usize, 0);
                salvage.add_stream(&stream, &segments)?;
            }
        }
        Ok(salvage)
    }

    /// How many seqs the gaps may have given out in this room, past the last that is known. `None` asks about any
    /// room that no sound entry names.
    pub fn seqs_in_doubt(&self, room: Option<&Name>) -> u64 {
        // Within a run a room stays on one core, so a room that another stream names was not in this one.
        let after = |gap: &Place, last: &Place| {
            last.stream.run < gap.stream.run
                || last.stream == gap.stream && last.position < gap.position
        };
        let last = room.and_then(|room| self.stated.get(room));
        self.gaps
            .iter()
            .filter(|(gap, _)| last.is_none_or(|last| after(gap, last)))
            .map(|(_, seqs)| seqs)
            .sum()
    }

    pub fn rooms_named(&self) -> impl Iterator<Item = &Name> {
        self.stated.keys()
    }

    fn add_stream(&mut self, stream: &Stream, segments: &[Segment]) -> Result<()> {
        let vouched = Frame::search(&stream.bytes, stream.start).map(|(_, frame)| frame.synced);
        let synced = vouched
            .chain(segments.iter().map(|segment| segment.start))
            .max()
            .unwrap_or(0);
        let mut continues = true;
        for piece in pieces(stream) {
            let place = Place {
                stream: stream.id,
                position: piece.position,
            };
            let may_be_torn = piece.position >= synced;
            let symptom = match may_be_torn {
                true => {
                    "a bad frame at the end: damaged, or torn by a power cut, in which case a start drops it"
                }
                false => "a bad frame that had been synced",
            };
            match &piece.content {
                Content::Payload(payload) => {
                    if !piece.is_whole() {
                        self.found(
                            segments,
                            piece.position,
                            symptom,
                            "mended, and nothing is lost",
                        );
                    }
                    for entry in entries(payload).expect("a payload is valid entries") {
                        let follows = self.add(entry, Some(place))? || !self.gaps.is_empty();
                        if !follows && std::mem::take(&mut continues) {
                            let symptom = "it does not continue the catalog";
                            self.found(
                                segments,
                                piece.position,
                                symptom,
                                "applied wherever its seqs are new",
                            );
                        }
                    }
                }
                Content::Gap(gap) => {
                    self.found(
                        segments,
                        piece.position,
                        symptom,
                        "the writes in it are lost",
                    );
                    // A later run has cut this stream here, and has given out the seqs that follow once more.
                    if may_be_torn && stream.id.run < self.last_run {
                        let rest = &stream.bytes[(piece.position - stream.start) as usize..];
                        self.gaps.push((place, messages_max(rest, piece.position)));
                        break;
                    }
                    self.gaps.push((place, messages_max(gap, piece.position)));
                    self.add_traces(gap)?;
                }
            }
        }
        Ok(())
    }

    /// Keeps what the lost writes guarded, and none of what they said.
    fn add_traces(&mut self, gap: &[u8]) -> Result<()> {
        let mut written = BTreeMap::new();
        for trace in traces(gap) {
            match trace {
                Entry::Message(message) => {
                    let json = &tombstone(message.seq, message.at);
                    let generation = message.generation.min(message.seq);
                    let signer = message.signer.map(|signer| Signer {
                        text_checksum: 0,
                        ..signer
                    });
                    self.add(
                        Entry::Message(Message {
                            json,
                            generation,
                            signer,
                            write_id: None,
                            ..message
                        }),
                        None,
                    )?;
                }
                Entry::SetNote { id, at, .. } if id.policy().is_ownership() => {
                    _ = written.insert(id, at)
                }
                _ => {}
            }
        }
        // An ownership write is the counter and then one of the other two. Either half may be all that shows.
        let mut lost = written.clone();
        for (id, at) in &written {
            let [owner, allow, counter] = RoomNote::OWNERSHIP.map(|kind| kind.id(id.key));
            lost.insert(counter, *at);
            if !written.contains_key(&owner) && !written.contains_key(&allow) {
                lost.extend([(owner, *at), (allow, *at)]);
            }
        }
        for (id, at) in lost {
            let stand_in = StandIn::of(&id).expect("every ownership note has one");
            self.add(
                Entry::SetNote {
                    id,
                    at,
                    value: stand_in.value,
                    replaced_bytes: None,
                },
                None,
            )?;
            self.stand_ins.insert(id, stand_in);
        }
        Ok(())
    }

    /// Returns whether the entry follows from those before it, as a start demands. A trace has no `place`.
    fn add(&mut self, entry: Entry<'_>, place: Option<Place>) -> Result<bool> {
        let follows = match entry {
            Entry::Message(Message {
                room,
                generation,
                seq,
                at,
                creates_room,
                ..
            }) => {
                let head = self.head(&room)?;
                if let Some(Remembered {
                    generation: before,
                    last_seq,
                }) = head
                {
                    if seq <= last_seq {
                        return Ok(false);
                    }
                    if generation > before && (place.is_some() || creates_room) {
                        self.push(&Entry::RemoveRoom {
                            room,
                            generation: before,
                            last_seq,
                            at,
                            reason: Removal::Purged,
                        });
                    }
                }
                self.set_head(room, Some((generation, seq)), place);
                head.map_or(creates_room, |head| {
                    !creates_room && seq == head.last_seq + 1
                })
            }
            Entry::RemoveRoom { room, .. } => {
                let live = self.head(&room)?.is_some();
                self.set_head(room, None, place);
                live
            }
            Entry::Redact { room, .. } => self.head(&room)?.is_some(),
            Entry::SetNote { id, .. } | Entry::DeleteNote { id, .. } => {
                self.stand_ins.remove(&id);
                true
            }
        };
        self.push(&entry);
        Ok(follows)
    }

    fn push(&mut self, entry: &Entry<'_>) {
        entry.encode(&mut self.entries);
        self.entry_count += 1;
    }

    fn head(&self, room: &Name) -> Result<Option<Remembered>> {
        if let Some(head) = self.heads.get(room) {
            return Ok(*head);
        }
        Ok(self.catalog.room(room)?.map(|room| Remembered {
            generation: room.generation,
            last_seq: room.ring.last_seq,
        }))
    }

    fn set_head(&mut self, room: Name, head: Option<(u64, Seq)>, place: Option<Place>) {
        self.heads.insert(
            room,
            head.map(|(generation, last_seq)| Remembered {
                generation,
                last_seq,
            }),
        );
        self.stated.extend(place.map(|place| (room, place)));
    }

    fn found(&mut self, segments: &[Segment], position: u64, symptom: &str, remedy: &'static str) {
        let symptom = match segments.iter().rfind(|segment| segment.start <= position) {
            Some(segment) => format!(
                "{} at offset {}: {symptom}",
                segment.path(),
                position - segment.start
            ),
            None => format!("{}: the segment before it is missing", segments[0].path()),
        };
        self.findings.push(Finding {
            stream: segments[0].stream,
            symptom,
            remedy,
        });
    }
}
