//! What a core may ask of the disk, and the reader that answers off the core.

use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;

use super::Result;
use super::catalog::{Catalog, LastNonce, Remembered, StoredNote, StoredWriteId};
use super::disk::Disk;
use super::ring::{Ring, RingReader};
use crate::protocol::{
    Direction, Line, Name, Namespace, NoteId, PublicKey, Selection, Seq, Timestamp,
};

/// How many coming expiries one load brings for an ephemeral room.
const EXPIRIES_LOADED: usize = 256;
const EXPIRY_BYTES_LOADED: usize = 64 * 1024;

/// The first `count` listed keys of a namespace within `keys`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    pub ns: Namespace,
    pub keys: Range<String>,
    pub count: usize,
}

#[derive(Clone, Debug)]
pub enum Load {
    Remembered(Name),
    Lines {
        room: Name,
        ring: Ring,
        selection: Selection,
    },
    /// The oldest records, from `from` on, that are not older than `cutoff`.
    Unexpired {
        room: Name,
        ring: Ring,
        from: Seq,
        cutoff: Timestamp,
    },
    /// One key's, or every key's.
    Nonces {
        room: Name,
        key: Option<PublicKey>,
    },
    WriteIds {
        room: Name,
        since: Timestamp,
    },
    Note {
        id: NoteId,
        with_namespace_size: bool,
    },
    Keys(KeyRange),
    /// Checks the whole file, and finds `from` in it.
    OpenExport {
        room: Name,
        ring: Ring,
        from: Seq,
    },
    Bytes {
        file: RingReader,
        offsets: Range<u64>,
    },
}

#[derive(Debug)]
pub enum Loaded {
    Remembered(Remembered),
    Lines(Vec<Line>),
    Nonces(AHashMap<PublicKey, LastNonce>),
    WriteIds(Vec<StoredWriteId>),
    Note {
        note: Option<StoredNote>,
        namespace_size: Option<u64>,
    },
    Keys(Vec<Name>),
    Export {
        file: RingReader,
        offset: u64,
    },
    Bytes(Vec<u8>),
}

impl Load {
    /// The room and ring file that this reads by name, which a checkpoint may have replaced in the meantime.
    pub fn ring(&self) -> Option<(&Name, &Ring)> {
        match self {
            Self::Lines { room, ring, .. }
            | Self::Unexpired { room, ring, .. }
            | Self::OpenExport { room, ring, .. } => Some((room, ring)),
            _ => None,
        }
    }
}

pub struct Reader {
    disk: Arc<dyn Disk>,
    catalog: Catalog,
}

impl Reader {
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        Ok(Self {
            catalog: Catalog::open(&*disk)?,
            disk,
        })
    }

    pub fn load(&self, load: &Load) -> Result<Loaded> {
        let open = |room, ring: &Ring| RingReader::open(&*self.disk, room, *ring);
        Ok(match load {
            Load::Remembered(name) => Loaded::Remembered(self.catalog.resume_point(name)?),
            Load::Lines {
                room,
                ring,
                selection,
            } => Loaded::Lines(open(room, ring)?.select(selection)?),
            Load::Unexpired {
                room,
                ring,
                from,
                cutoff,
            } => {
                let file = open(room, ring)?;
                let (_, first) =
                    file.bisect(|record| record.seq >= *from && record.time() >= *cutoff)?;
                let direction = Direction::Oldest;
                let count = EXPIRIES_LOADED;
                let bytes_max = EXPIRY_BYTES_LOADED;
                Loaded::Lines(file.select(&Selection {
                    seqs: first..Seq::MAX,
                    direction,
                    count,
                    bytes_max,
                })?)
            }
            Load::Nonces { room, key } => Loaded::Nonces(
                self.catalog
                    .nonces(room, key.as_ref())?
                    .into_iter()
                    .collect(),
            ),
            Load::WriteIds { room, since } => {
                Loaded::WriteIds(self.catalog.write_ids(room, *since)?)
            }
            Load::Note {
                id,
                with_namespace_size,
            } => Loaded::Note {
                note: self.catalog.note(id)?,
                namespace_size: with_namespace_size
                    .then(|| self.catalog.namespace_size(&id.ns))
                    .transpose()?,
            },
            Load::Keys(range) => Loaded::Keys(self.catalog.keys(range)?),
            Load::OpenExport { room, ring, from } => {
                let file = open(room, ring)?;
                file.check()?;
                Loaded::Export {
                    offset: file.offset_of(*from)?,
                    file,
                }
            }
            Load::Bytes { file, offsets } => Loaded::Bytes(file.read(offsets.clone())?),
        })
    }
}
