//! A reader thread's own way to the disk. Cores send it work, so that they never block.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::Result;
use super::catalog::Catalog;
use super::disk::{Disk, File};
use super::ring::{Ring, RingReader};
use super::slab;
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
    /// This stays open, so that reading a small room is one system call.
    slab: RefCell<Option<Arc<dyn File>>>,
}

impl Reader {
    pub fn open(disk: Arc<dyn Disk>) -> Result<Self> {
        let catalog = Catalog::open(&*disk)?;
        Ok(Self {
            disk,
            catalog,
            slab: RefCell::default(),
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn ring(&self, room: &Name, ring: Ring) -> Result<RingReader> {
        if ring.slot.is_some() {
            let mut slab = self.slab.borrow_mut();
            if slab.is_none() {
                *slab = slab::open(&*self.disk)?;
            }
            match slab
                .as_deref()
                .map(|slab| RingReader::in_slab(slab, room, ring))
            {
                Some(Ok(reader)) => return Ok(reader),
                // The slab may have been lost and made anew since it was opened.
                Some(Err(_)) | None => *slab = None,
            }
        }
        RingReader::open(&*self.disk, room, ring)
    }
}
