//! The global counts that caps are enforced on.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use crate::config::Settings;
use crate::protocol::RoomNote;

/// A count with a cap, which any core may reserve from.
#[derive(Debug)]
pub struct Quota {
    used: AtomicU64,
    pub max: u64,
}

impl Quota {
    pub fn new(max: u64) -> Self {
        Self {
            used: 0.into(),
            max,
        }
    }

    /// Reserves all of `count` and returns true, or reserves nothing if that would pass the cap.
    pub fn reserve(&self, count: u64) -> bool {
        let add_within_cap = |used: u64| {
            let total = used + count;
            if total <= self.max { Some(total) } else { None }
        };
        self.used
            .fetch_update(Relaxed, Relaxed, add_within_cap)
            .is_ok()
    }

    /// Counts what exists already, even past the cap, since lowering a cap evicts nothing.
    pub fn occupy(&self, count: u64) {
        self.used.fetch_add(count, Relaxed);
    }

    pub fn release(&self, count: u64) {
        let before = self.used.fetch_sub(count, Relaxed);
        debug_assert!(before >= count, "more was released than reserved");
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn is_spent(&self) -> bool {
        self.used() >= self.max
    }
}

/// A slot is reserved before its write is journalled, and released only once its removal is
/// durable, so that no crash leaves more on disk than a cap allows.
#[derive(Debug)]
pub struct Caps {
    pub rooms: Quota,
    pub notes: Quota,
    pub waiters: Quota,
    /// The namespaces whose notes are spread over the cores. Any other is counted by its owner.
    room_notes: [Quota; RoomNote::ALL.len()],
    /// Each core adds its changes once a batch.
    pub room_bytes: AtomicI64,
}

impl Caps {
    pub fn new(settings: &Settings) -> Self {
        Self {
            rooms: Quota::new(settings.max_rooms),
            notes: Quota::new(settings.max_notes_total),
            waiters: Quota::new(settings.max_waiters_total),
            room_notes: RoomNote::ALL.map(|_| Quota::new(settings.max_notes_per_ns)),
            room_bytes: 0.into(),
        }
    }

    pub fn occupy_note(&self, kind: Option<RoomNote>) {
        self.notes.occupy(1);
        if let Some(kind) = kind {
            self.room_notes(kind).occupy(1);
        }
    }

    pub fn release_note(&self, kind: Option<RoomNote>) {
        if let Some(kind) = kind {
            self.room_notes(kind).release(1);
        }
        self.notes.release(1);
    }

    pub fn room_notes(&self, kind: RoomNote) -> &Quota {
        &self.room_notes[kind as usize]
    }
}
