//! A shard's notes in memory: those in use, those not yet saved, and the sizes of their namespaces.

mod ownership;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::{AHashMap, RandomState};
use hashlink::LinkedHashMap;

use super::cache::{Cache, CacheSlot, Key};
use crate::config::limits::PINNED_NOTE_BYTES;
use crate::protocol::{Name, Namespace, NoteId, RoomNote, Timestamp};
use crate::storage::catalog::StoredNote;
use crate::storage::journal::BatchNumber;
use crate::storage::{self, KeyRange, Load};

#[derive(Clone, Default)]
pub(super) struct Note {
    /// `None` caches the fact that there is no such note.
    pub value: Option<Arc<str>>,
    written_at: Timestamp,
    /// A reaped ownership counter: readable, but not counted or listed.
    retired: bool,
    slot: CacheSlot,
}

impl Note {
    /// The value, if it counts under the caps.
    fn live(&self) -> Option<&str> {
        self.value.as_deref().filter(|_| !self.retired)
    }
}

struct NamespaceSize {
    size: Option<u64>,
    /// While a load of the size is under way the entry stays, so that a stale answer is never taken for the first.
    loads: u32,
    slot: CacheSlot,
}

#[derive(Default)]
pub(super) struct Notes {
    /// Its order is unused. Its entries are boxed, so the table stays small when it doubles.
    cached: LinkedHashMap<NoteId, Note, RandomState>,
    /// Only those that live on one core; `Caps` counts the others.
    namespaces: AHashMap<Namespace, NamespaceSize>,
    /// Listed notes made (true) or deleted since the last checkpoint, by `<ns>/<key>`.
    unsaved_keys: BTreeMap<String, (Name, bool, BatchNumber)>,
}

impl Notes {
    fn get(&mut self, id: &NoteId) -> Option<&Note> {
        let note = self.cached.get_mut(id)?;
        note.slot.used = true;
        Some(note)
    }

    /// The size, and the batch that last changed it.
    fn namespace_size(&mut self, ns: &Namespace) -> Option<(u64, BatchNumber)> {
        let namespace = self.namespaces.get_mut(ns)?;
        namespace.slot.used = true;
        Some((namespace.size?, namespace.slot.batch))
    }

    pub fn set(
        &mut self,
        id: &NoteId,
        value: &str,
        at: Timestamp,
        batch: BatchNumber,
        cache: &mut Cache,
    ) {
        self.change(
            id,
            Note {
                value: Some(value.into()),
                written_at: at,
                ..Note::default()
            },
            batch,
            cache,
        );
    }

    pub fn delete(
        &mut self,
        id: &NoteId,
        retired: Option<&str>,
        batch: BatchNumber,
        cache: &mut Cache,
    ) {
        self.change(
            id,
            Note {
                value: retired.map(Arc::from),
                retired: true,
                ..Note::default()
            },
            batch,
            cache,
        );
    }

    fn change(&mut self, id: &NoteId, new: Note, batch: BatchNumber, cache: &mut Cache) {
        let note = self
            .cached
            .get_mut(id)
            .expect("a note is loaded before it is changed");
        let existed = note.live().is_some();
        let exists = new.live().is_some();
        *note = Note {
            slot: note.slot,
            ..new
        };
        cache.pin(&mut note.slot, batch, PINNED_NOTE_BYTES);
        cache.resize(&mut note.slot, memory_bytes(&note.value));
        if existed == exists {
            return;
        }
        if id.key.is_listed() {
            self.unsaved_keys
                .insert(id.to_string(), (id.key, exists, batch));
        }
        if let Some(NamespaceSize {
            size: Some(size),
            slot,
            ..
        }) = self.namespaces.get_mut(&id.ns)
        {
            *size = if exists {
                *size + 1
            } else {
                size.saturating_sub(1)
            };
            slot.batch = batch;
        }
    }

    /// Stops after `range.count` keys that exist, since no page of that size can reach further.
    fn unsaved_keys(&self, range: &KeyRange) -> Vec<(Name, bool)> {
        let start = format!("{}/{}", range.ns, range.keys.start);
        let end = format!("{}/{}", range.ns, range.keys.end);
        let mut existing = 0;
        let within = self
            .unsaved_keys
            .range(start..)
            .take_while(|(path, (_, exists, _))| {
                existing += usize::from(*exists);
                **path < end && existing <= range.count
            });
        within
            .map(|(_, (key, exists, _))| (*key, *exists))
            .collect()
    }

    pub fn absorb(&mut self, saved: BatchNumber) {
        self.unsaved_keys.retain(|_, (_, _, batch)| *batch > saved);
    }

    pub fn forget_counter(&mut self, room: Name, saved: BatchNumber) {
        let counter = self.cached.get_mut(&RoomNote::Nonce.id(room));
        if let Some(counter) =
            counter.filter(|counter| counter.retired && counter.slot.batch <= saved)
        {
            counter.value = None;
        }
    }

    pub fn begin_load(&mut self, load: &Load, cache: &mut Cache) {
        if let Load::Note {
            id,
            with_namespace_size: true,
        } = load
        {
            self.namespace(&id.ns, cache).loads += 1;
        }
    }

    pub fn end_load(&mut self, load: &Load) {
        if let Load::Note {
            id,
            with_namespace_size: true,
        } = load
        {
            self.namespaces
                .get_mut(&id.ns)
                .expect("it stays while it loads")
                .loads -= 1;
        }
    }

    /// What is cached already is at least as new, and stays.
    pub fn install(
        &mut self,
        id: &NoteId,
        stored: Option<StoredNote>,
        namespace_size: Option<u64>,
        cache: &mut Cache,
    ) {
        if let Some(size) = namespace_size {
            self.namespace(&id.ns, cache).size.get_or_insert(size);
        }
        self.cached.entry(*id).or_insert_with(|| {
            let (value, written_at, retired) = stored
                .map(|note| (Some(note.value.into()), note.written_at, note.retired))
                .unwrap_or_default();
            Note {
                slot: cache.admit(Key::Note(*id), memory_bytes(&value)),
                value,
                written_at,
                retired,
            }
        });
    }

    /// For replay, whose entries say whether the note that they replace existed, and need no more of it.
    pub fn know_existence(&mut self, id: &NoteId, exists: bool, cache: &mut Cache) {
        let placeholder = StoredNote {
            value: String::new(),
            written_at: Timestamp::MIN,
            retired: false,
        };
        self.install(id, exists.then_some(placeholder), None, cache);
    }

    /// For replay, which may read the disk.
    pub fn know_namespace(
        &mut self,
        ns: &Namespace,
        saved_size: impl FnOnce() -> storage::Result<u64>,
        cache: &mut Cache,
    ) -> storage::Result<()> {
        if ns.policy().room_note().is_none() && self.namespace_size(ns).is_none() {
            self.namespace(ns, cache).size = Some(saved_size()?);
        }
        Ok(())
    }

    fn namespace(&mut self, ns: &Namespace, cache: &mut Cache) -> &mut NamespaceSize {
        let admit = || NamespaceSize {
            size: None,
            loads: 0,
            slot: cache.admit(Key::Namespace(*ns), size_of::<NamespaceSize>()),
        };
        self.namespaces.entry(*ns).or_insert_with(admit)
    }

    pub fn slot(&mut self, id: &NoteId) -> &mut CacheSlot {
        &mut self
            .cached
            .get_mut(id)
            .expect("a key in the clock is cached")
            .slot
    }

    /// Also says whether a load is under way.
    pub fn namespace_slot(&mut self, ns: &Namespace) -> (&mut CacheSlot, bool) {
        let namespace = self
            .namespaces
            .get_mut(ns)
            .expect("a key in the clock is cached");
        (&mut namespace.slot, namespace.loads > 0)
    }

    pub fn evict(&mut self, id: &NoteId) {
        self.cached.remove(id);
    }

    pub fn evict_namespace(&mut self, ns: &Namespace) {
        self.namespaces.remove(ns);
    }
}

/// The second half stands for its links, its slots in the table, and its key while that is unsaved.
fn memory_bytes(value: &Option<Arc<str>>) -> usize {
    2 * size_of::<(NoteId, Note)>() + value.as_ref().map_or(0, |value| value.len() + 32)
}
