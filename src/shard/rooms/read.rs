//! Pages and exports.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::config::Settings;
use crate::config::limits::{SMALL_REPLY_BYTES_MAX, STREAM_CHUNK_BYTES};
use crate::coordinator::{Budget, Reservation};
use crate::protocol::{Direction, Line, Name, Now, Refusal, Selection, Seq, Timestamp};
use crate::shard::loads::Finish;
use crate::shard::{
    Blocked, Cursor, Export, Format, Page, PageKind, Position, Read, Reply, Shard, Step,
};
use crate::storage::Load;

/// A page that reaches into the ring file, with its part from memory.
pub(in crate::shard) struct DeepPage {
    position: Position,
    kind: PageKind,
    selection: Selection,
    format: Format,
    unsaved: Vec<Line>,
    /// The budget was spent, so no more was loaded than shows whether the page is small.
    must_be_small: bool,
}

impl DeepPage {
    pub fn finish(self, mut lines: Vec<Line>, budget: &Budget) -> Result<Arc<Page>, Refusal> {
        lines.extend(self.unsaved);
        let sizes = lines.iter().map(Line::exported_bytes);
        let lines = match self.selection.direction {
            Direction::Oldest => &lines[..self.selection.take(sizes).0],
            Direction::Newest => &lines[lines.len() - self.selection.take(sizes.rev()).0..],
        };
        if self.must_be_small && exported_bytes(lines.iter()) > SMALL_REPLY_BYTES_MAX {
            return Err(Refusal::busy());
        }
        let reservation = reserve_for(self.kind, lines.iter(), budget)?;
        Ok(render(
            self.position,
            self.kind,
            lines.iter(),
            self.format,
            reservation,
        ))
    }
}

pub(super) fn exported_bytes<'a>(lines: impl Iterator<Item = &'a Line>) -> usize {
    lines.map(Line::exported_bytes).sum()
}

fn reserve_for<'a>(
    kind: PageKind,
    lines: impl Iterator<Item = &'a Line>,
    budget: &Budget,
) -> Result<Reservation, Refusal> {
    let bytes = exported_bytes(lines);
    if kind == PageKind::Read {
        budget.reserve_reply(bytes)
    } else {
        budget.reserve_write_reply(bytes)
    }
}

pub(super) fn render<'a>(
    mut position: Position,
    kind: PageKind,
    lines: impl ExactSizeIterator<Item = &'a Line> + DoubleEndedIterator + Clone,
    format: Format,
    reservation: Reservation,
) -> Arc<Page> {
    let count = lines.len();
    let first = lines.clone().next();
    let last = lines.clone().next_back();
    // An import or a repair can leave the newest seqs with no record. A cursor must get past them, or it never waits.
    if let (0, Some(_), Cursor::Since(seq) | Cursor::After(seq)) =
        (count, position.oldest, &mut position.cursor)
    {
        *seq = position.head;
    }
    if kind != PageKind::Read {
        warm(lines.clone().map(|line| {
            if format == Format::Text {
                line.text()
            } else {
                line.json()
            }
        }));
    }
    let mut records = Vec::with_capacity(exported_bytes(lines.clone()));
    match format {
        Format::Text => lines.for_each(|line| records.extend_from_slice(line.text())),
        Format::Json => {
            for line in lines {
                records.extend_from_slice(line.json());
                records.push(b',');
            }
            records.pop();
        }
    }
    let last_bytes = last.map_or(0, |line| {
        if format == Format::Text {
            line.text().len()
        } else {
            line.json().len()
        }
    });
    Arc::new(Page {
        position,
        kind,
        count,
        first_and_last: first.zip(last).map(|(first, last)| (first.seq, last.seq)),
        last_at: last.map_or(Timestamp::MIN, |line| line.at),
        last_record_offset: records.len() - last_bytes,
        records,
        reservation,
    })
}

/// A write's earlier lines have mostly left the CPU's cache. These loads overlap, where the copies would wait in turn.
fn warm<'a>(forms: impl Iterator<Item = &'a [u8]>) {
    std::hint::black_box(forms.fold(0, |sum, form| {
        sum ^ form[0] ^ form[form.len() / 2] ^ form[form.len() - 1]
    }));
}

/// In an ephemeral room, messages older than this are gone.
pub(super) fn cutoff(room: &Name, settings: &Settings, now: Now) -> Option<Timestamp> {
    room.classes()
        .ephemeral
        .then(|| now.wall.minus_seconds(settings.ephemeral_ttl_seconds))
}

impl Position {
    fn select(&self, read: &Read) -> Selection {
        let from = self.oldest.unwrap_or(self.head + 1);
        let to = self.head + 1;
        let (seqs, direction) = match self.cursor {
            Cursor::None => (from..to, Direction::Newest),
            Cursor::Since(seq) => (from.max(seq + 1)..to, Direction::Newest),
            Cursor::After(seq) => (from.max(seq + 1)..to, Direction::Oldest),
            Cursor::Before(seq) => (from..to.min(seq), Direction::Newest),
        };
        Selection {
            seqs,
            direction,
            count: read.limit,
            bytes_max: read.bytes_max,
        }
    }
}

impl Shard {
    pub(in crate::shard) fn read(&mut self, read: &Read, now: Now) -> Step<Arc<Page>> {
        let position = self.position(&read.room, read.cursor, false, now)?;
        self.page(position, PageKind::Read, read)
    }

    /// Where the room stands: as committed, or `with_writes_in_flight` and a reply that waits for them.
    pub(super) fn position(
        &mut self,
        name: &Name,
        cursor: Cursor,
        with_writes_in_flight: bool,
        now: Now,
    ) -> Step<Position> {
        let (generation, from, head) = match self.rooms.get_mut(name) {
            None => {
                let (remembered, batch) = self.rooms.remembered(name)?;
                self.commits.hold_until(batch);
                (remembered.generation, Seq::MAX, remembered.last_seq)
            }
            Some(room) if room.damaged => return Err(Refusal::cannot_read().into()),
            Some(room) => {
                let from = room.readable_from(
                    name,
                    cutoff(name, &self.shared.settings, now),
                    &mut self.cache,
                )?;
                let mut head = room.committed_head(self.commits.committed);
                if let Some(cached) = &room.cached
                    && (with_writes_in_flight || cached.born_in > self.commits.committed)
                {
                    self.commits.hold_until(cached.slot.batch);
                    head = room.head;
                }
                (room.generation, from, head)
            }
        };
        let cursor = match cursor {
            Cursor::Since(seq) => Cursor::Since(seq.min(head)),
            Cursor::After(seq) => Cursor::After(seq.min(head)),
            other => other,
        };
        Ok(Position {
            room: *name,
            generation,
            head,
            oldest: (from <= head).then_some(from),
            cursor,
        })
    }

    pub(super) fn has_nothing_for(position: &Position, read: &Read) -> bool {
        position.select(read).seqs.is_empty()
    }

    pub(super) fn page(
        &mut self,
        position: Position,
        kind: PageKind,
        read: &Read,
    ) -> Step<Arc<Page>> {
        let name = &read.room;
        let selection = position.select(read);
        let format = read.format;
        if selection.seqs.is_empty() {
            return Ok(render(
                position,
                kind,
                [].iter(),
                format,
                Reservation::default(),
            ));
        }
        let room = self
            .rooms
            .get_mut(name)
            .expect("a room with messages is live");
        let ring = room.ring;
        let tail = &mut room.cached(name, &mut self.cache).tail;
        if let (lines, true) = tail.select_or_load(name, &ring, position.head, &selection)? {
            let reservation = reserve_for(kind, lines.clone(), &self.shared.budget)?;
            return Ok(render(position, kind, lines, format, reservation));
        }
        let unsaved_seqs = selection.seqs.start.max(ring.last_seq + 1)..selection.seqs.end;
        let unsaved = tail
            .select(&Selection {
                seqs: unsaved_seqs,
                ..selection
            })
            .0
            .cloned()
            .collect();
        let must_be_small =
            kind == PageKind::Read && !self.shared.budget.could_reserve(selection.bytes_max);
        let bytes_max = if must_be_small {
            SMALL_REPLY_BYTES_MAX
        } else {
            selection.bytes_max
        };
        let load = Box::new(Load::Lines {
            room: *name,
            ring,
            selection: Selection {
                bytes_max,
                ..selection.clone()
            },
        });
        Err(Blocked::LoadOnce(
            load,
            Finish::Page(Box::new(DeepPage {
                position,
                kind,
                selection,
                format,
                unsaved,
                must_be_small,
            })),
        ))
    }

    pub(in crate::shard) fn export(&mut self, name: &Name, now: Now) -> Step<Reply> {
        let Position {
            generation,
            head,
            oldest,
            ..
        } = self.position(name, Cursor::None, false, now)?;
        let mut export = Box::new(Export {
            generation,
            saved: None,
            unsaved: VecDeque::new(),
            reservation: Reservation::default(),
        });
        let Some((from, room)) = oldest.zip(self.rooms.get_mut(name)) else {
            return Ok(Reply::Export(export));
        };
        let ring = room.ring;
        let unsaved = room
            .cached
            .iter()
            .flat_map(|cached| cached.tail.lines_from(from.max(ring.last_seq + 1)));
        let unsaved = unsaved.take_while(|line| line.seq <= head);
        // The reservation also bounds how many files exports hold open.
        let buffers_bytes = (room.bytes as usize).min(2 * STREAM_CHUNK_BYTES);
        export.reservation = self
            .shared
            .budget
            .reserve_reply(exported_bytes(unsaved.clone()) + buffers_bytes)?;
        export.unsaved = unsaved.cloned().collect();
        if from > ring.last_seq || ring.file == 0 {
            return Ok(Reply::Export(export));
        }
        Err(Blocked::LoadOnce(
            Box::new(Load::OpenExport {
                room: *name,
                ring,
                from,
            }),
            Finish::Export(export),
        ))
    }
}
