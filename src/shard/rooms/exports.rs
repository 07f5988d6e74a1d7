//! The exports that are being sent. Each is a snapshot, so an erasure must cut it short.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crate::protocol::Name;

/// A connection sends one export at a time, which bounds this list.
#[derive(Default)]
pub(in crate::shard) struct OpenExports(Vec<(Name, Weak<AtomicBool>)>);

impl OpenExports {
    /// The export is open for as long as it keeps the flag, which `cut` sets.
    pub fn register(&mut self, room: Name) -> Arc<AtomicBool> {
        let is_cut = Arc::new(AtomicBool::new(false));
        self.0.push((room, Arc::downgrade(&is_cut)));
        is_cut
    }

    pub fn cut(&self, erased: &Name) {
        for (room, is_cut) in &self.0 {
            if room == erased
                && let Some(is_cut) = is_cut.upgrade()
            {
                is_cut.store(true, Relaxed);
            }
        }
    }

    pub fn forget_closed(&mut self) {
        self.0.retain(|(_, is_cut)| is_cut.strong_count() > 0);
    }
}
