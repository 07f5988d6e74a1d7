//! Exporting a room: a snapshot of all its messages, which is then sent a piece at a time.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::config::limits::STREAM_CHUNK_BYTES;
use crate::coordinator::Reservation;
use crate::protocol::{Line, Name};
use crate::shard::call::{CallAnswer, Planned};
use crate::shard::loads::Fetch;
use crate::shard::page::exported_bytes;
use crate::shard::view::{Snapshot, View};
use crate::shard::{Call, Subject};
use crate::storage::ring::RingReader;

#[derive(Debug)]
pub struct Export {
    pub generation: u64,
    /// The open ring, which stays readable even if it is replaced, and the part to send.
    pub saved: Option<(RingReader, Range<u64>)>,
    pub unsaved: VecDeque<Line>,
    pub reservation: Reservation,
    is_cut: Arc<AtomicBool>,
}

impl Export {
    /// Whether the operator has since erased something of the room, so that no more may be sent.
    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }
}

pub struct OpenExport {
    pub room: Name,
    /// Whether to check the whole ring first. Only a reply with no body may do without.
    pub checks_file: bool,
}

impl Call for OpenExport {
    type Reply = Box<Export>;

    fn subject(&self) -> Option<Subject> {
        Some(Subject::Room(self.room))
    }

    fn run(&self, mut view: View<'_>) -> Planned<CallAnswer<Box<Export>>> {
        let mut room = view.committed_room(&self.room)?;
        let everything = room.position.select(usize::MAX, usize::MAX);
        let Snapshot {
            room: name,
            ring,
            unsaved,
        } = room.snapshot(&everything);
        let from = everything.seqs.start;
        let has_saved = ring.file != 0 && from <= ring.last_seq;

        // The reservation also bounds how many files exports hold open.
        let buffer_bytes = if has_saved {
            (ring.bytes as usize).min(2 * STREAM_CHUNK_BYTES)
        } else {
            0
        };
        let mut export = Box::new(Export {
            generation: room.position.generation,
            saved: None,
            reservation: room
                .budget
                .reserve_reply(exported_bytes(unsaved.iter()) + buffer_bytes)?,
            unsaved: unsaved.into(),
            is_cut: view.register_export(name),
        });
        if !has_saved {
            return Ok(export.into());
        }
        let checks_file = self.checks_file;
        let fetch = Fetch::new(move |reader| {
            let file = reader.ring(&name, ring)?;
            if checks_file {
                file.check()?;
            }
            let offsets = file.offset_of(from)?..file.size();
            export.saved = Some((file, offsets));
            Ok(Ok(export))
        });
        Ok(CallAnswer::FromDisk(fetch.of_ring(name, &ring)))
    }
}

/// Reads a piece of an export's file. Any core can run this, since it only borrows the way to the
/// reader threads.
pub struct ReadExportBytes {
    pub file: RingReader,
    pub offsets: Range<u64>,
}

impl Call for ReadExportBytes {
    type Reply = Vec<u8>;

    fn subject(&self) -> Option<Subject> {
        None
    }

    fn run(&self, _: View<'_>) -> Planned<CallAnswer<Vec<u8>>> {
        let file = self.file.clone();
        let offsets = self.offsets.clone();
        Ok(CallAnswer::FromDisk(Fetch::new(move |_| {
            file.read(offsets).map(Ok)
        })))
    }
}
