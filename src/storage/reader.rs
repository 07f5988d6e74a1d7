//! A reader thread's own way to the disk. Cores send it work, so that they never block.

use std::ops::Range;
use std::sync::Arc;

use super::Result;
use super::catalog::Catalog;
use super::disk::Disk;
use super::ring::{Ring, RingReader};
use crate::protocol::{Name, Namespace};

/// The first `count` listed keys of a namespace within `keys`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRange {
    pub ns: Namespace,
    pub keys: Range<String>,
    pub count: usize,
}

pub struct Reader {
    disk: Arc<dyn Disk>,
    catalog: Catalog,
}

impl Reader {
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let catalog = Catalog::open(&*disk)?;
        Ok(Self { disk, catalog })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn ring(&self, room: &Name, ring: Ring) -> Result<RingReader> {
        RingReader::open(&*self.disk, room, ring)
    }
}
