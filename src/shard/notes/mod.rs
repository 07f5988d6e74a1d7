//! A shard's notes in memory: those in use, those not yet saved, and the sizes of their namespaces.

mod fills;
mod keys;

use std::collections::BTreeSet;
use std::sync::Arc;

use ahash::AHashMap;

pub(super) use fills::{LoadedNote, note_fill, notes_fill, read_note};
pub use keys::KeyChange;

use self::keys::UnsavedKeys;
use super::cache::{CacheSlot, Key, ShardCache};
use super::change_logs::Transition;
use super::index::KeyContent;
use crate::config::limits::{LARGE_STORE_NOTES, PINNED_NOTE_BYTES, PINNED_SCATTERED_NOTE_BYTES};
use crate::protocol::{Name, Namespace, NoteId, RoomNote, Timestamp};
use crate::storage::KeyRange;
use crate::storage::catalog::StoredNote;
use crate::storage::journal::BatchNumber;

/// What a note was before a batch that is in flight changed it.
struct Earlier {
    batch: BatchNumber,
    note: StoredNote,
    /// How often that batch deletes the note. Each deletion frees a slot under the caps.
    deletions: u64,
}

pub(super) struct CachedNote {
    pub latest: StoredNote,
    /// One for each batch in flight that changes the note, oldest first.
    earlier: Vec<Earlier>,
    /// The stored note fails its checksum. It can be deleted, and nothing else.
    pub is_damaged: bool,
    pub slot: CacheSlot,
}

impl CachedNote {
    pub fn committed(&self) -> &StoredNote {
        self.earlier
            .first()
            .map_or(&self.latest, |earlier| &earlier.note)
    }

    /// The note with any write in flight, as an index takes it.
    pub fn content(&self) -> KeyContent<'_> {
        match self.latest.present() {
            None => KeyContent::Nothing,
            Some(note) if self.is_damaged && self.earlier.is_empty() => KeyContent::Damaged(note),
            Some(note) => KeyContent::Note(note),
        }
    }
}

pub(super) struct NamespaceSize {
    pub size: u64,
    pub slot: CacheSlot,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The table holds only pointers, so it stays small when it doubles. The clock shares each id.
    cached: AHashMap<Arc<NoteId>, Box<CachedNote>>,
    /// The namespaces that live on this core alone. `Caps` counts those that are spread over all.
    namespaces: AHashMap<Namespace, NamespaceSize>,
    /// When each note that has a ttl ends, if it is cached or someone may wait for that.
    timers: BTreeSet<(Timestamp, NoteId)>,
    unsaved_keys: UnsavedKeys,
    /// The notes that had a ttl before a change that is in flight.
    renewals: BTreeSet<NoteId>,
}

fn is_present(note: &StoredNote) -> bool {
    matches!(note, StoredNote::Present(_))
}

fn timer_of(id: &NoteId, note: &StoredNote) -> Option<(Timestamp, NoteId)> {
    match note {
        StoredNote::Present(note) => Some((note.expires_at?, *id)),
        StoredNote::Absent { .. } => None,
    }
}

fn memory_bytes(note: &StoredNote) -> usize {
    // The second half stands for the entry's links, its timer, and its key while that is unsaved.
    let entry_bytes = 2 * size_of::<(NoteId, CachedNote)>();
    match note {
        StoredNote::Present(note) => entry_bytes + note.value.len(),
        StoredNote::Absent { .. } => entry_bytes,
    }
}

impl Notes {
    pub fn get(&mut self, id: &NoteId) -> Option<&CachedNote> {
        let cached = self.cached.get_mut(id)?;
        cached.slot.used = true;
        Some(cached)
    }

    /// As `get`, but this does not count as a use.
    pub fn peek(&self, id: &NoteId) -> Option<&CachedNote> {
        self.cached.get(id).map(Box::as_ref)
    }

    pub fn namespace(&mut self, ns: &Namespace) -> Option<&NamespaceSize> {
        let namespace = self.namespaces.get_mut(ns)?;
        namespace.slot.used = true;
        Some(namespace)
    }

    /// Whether the namespace's size must be loaded before one of its notes is created or deleted.
    pub fn must_count(&self, ns: &Namespace) -> bool {
        ns.policy().room_note().is_none() && !self.namespaces.contains_key(ns)
    }

    /// A note that is cached already is at least as new, and stays.
    pub fn install(&mut self, id: &NoteId, note: StoredNote, cache: &mut ShardCache) {
        if self.cached.contains_key(id) {
            return;
        }
        self.timers.extend(timer_of(id, &note));
        let id = Arc::new(*id);
        let cached = CachedNote {
            slot: cache.admit(Key::Note(id.clone()), memory_bytes(&note)),
            latest: note,
            earlier: Vec::new(),
            is_damaged: false,
        };
        self.cached.insert(id, Box::new(cached));
    }

    fn install_row(&mut self, id: &NoteId, row: LoadedNote, cache: &mut ShardCache) {
        match row {
            LoadedNote::Whole(note) => self.install(id, note, cache),
            LoadedNote::Damaged(_) if self.cached.contains_key(id) => {}
            LoadedNote::Damaged(note) => {
                self.install(id, StoredNote::Present(note), cache);
                self.cached
                    .get_mut(id)
                    .expect("it was just installed")
                    .is_damaged = true;
            }
        }
    }

    /// A size that is cached already is at least as new, and stays.
    pub fn install_size(&mut self, ns: &Namespace, size: u64, cache: &mut ShardCache) {
        self.namespaces.entry(*ns).or_insert_with(|| NamespaceSize {
            size,
            slot: cache.admit(Key::Namespace(*ns), size_of::<NamespaceSize>()),
        });
    }

    /// Returns whether this is the note's first change in `batch`. If so, call `commit_change` once
    /// that batch is committed.
    pub fn change(
        &mut self,
        id: &NoteId,
        note: StoredNote,
        batch: BatchNumber,
        notes_in_store: u64,
        cache: &mut ShardCache,
    ) -> bool {
        let cached = self
            .cached
            .get_mut(id)
            .expect("a note is loaded before it is changed");
        if let Some(timer) = timer_of(id, &cached.latest) {
            self.timers.remove(&timer);
        }
        self.timers.extend(timer_of(id, &note));
        let existed = is_present(&cached.latest);
        let exists = is_present(&note);
        // New notes are added at the end of their table, and so share pages in a store of any size.
        let pinned_bytes = if existed && notes_in_store >= LARGE_STORE_NOTES {
            PINNED_SCATTERED_NOTE_BYTES
        } else {
            PINNED_NOTE_BYTES
        };
        cache.pin(&mut cached.slot, batch, pinned_bytes);
        cache.resize(&mut cached.slot, memory_bytes(&note));

        let before = std::mem::replace(&mut cached.latest, note);
        if timer_of(id, &before).is_some() {
            self.renewals.insert(*id);
        }
        let is_first_in_batch = cached.earlier.last().is_none_or(|last| last.batch != batch);
        if is_first_in_batch {
            cached.earlier.push(Earlier {
                batch,
                note: before,
                deletions: 0,
            });
        }
        if existed && !exists {
            cached
                .earlier
                .last_mut()
                .expect("the batch has one")
                .deletions += 1;
        }
        if existed != exists && id.policy().room_note().is_none() {
            let namespace = self.namespaces.get_mut(&id.ns);
            let namespace = namespace.expect("a namespace is counted before its size changes");
            namespace.size = namespace
                .size
                .saturating_add_signed(if exists { 1 } else { -1 });
            namespace.slot.batch = batch;
        }
        is_first_in_batch
    }

    /// What `commit_change` is about to show.
    pub fn oldest_transition(&self, id: &NoteId) -> Transition<'_> {
        let cached = self.peek(id).expect("a changed note is pinned");
        let after = cached
            .earlier
            .get(1)
            .map_or(&cached.latest, |next| &next.note);
        Transition {
            before: cached.earlier[0].note.present(),
            after: after.present(),
            has_deletion: cached.earlier[0].deletions > 0,
        }
    }

    /// Shows the note's oldest change in flight to readers. Returns how many slots that frees.
    pub fn commit_change(&mut self, id: &NoteId) -> u64 {
        let cached = self.cached.get_mut(id).expect("a changed note is pinned");
        let earlier = cached.earlier.remove(0);
        cached.is_damaged = false;
        if cached.earlier.is_empty() {
            cached.earlier.shrink_to_fit();
            self.renewals.remove(id);
        }
        self.unsaved_keys
            .record(id, &earlier.note, cached.committed(), earlier.batch);
        earlier.deletions
    }

    /// Pins the note if it is cached.
    pub fn keep_until_saved(&mut self, id: &NoteId, batch: BatchNumber, cache: &mut ShardCache) {
        if let Some(cached) = self.cached.get_mut(id) {
            cache.pin(&mut cached.slot, batch, PINNED_NOTE_BYTES);
        }
    }

    /// Forgets a room's reaped ownership counter, unless a later entry has changed it.
    pub fn forget_counter(&mut self, room: Name) {
        if let Some(cached) = self.cached.get_mut(&RoomNote::Nonce.id(room))
            && cached.earlier.is_empty()
            && let StoredNote::Absent { spent_nonce } = &mut cached.latest
        {
            *spent_nonce = None;
        }
    }

    /// Sets the note's timer again. It may have gone off before the clock stepped back.
    pub fn keep_timer(&mut self, id: &NoteId, now: Timestamp) {
        let timer = self
            .cached
            .get(id)
            .and_then(|cached| timer_of(id, &cached.latest));
        self.timers
            .extend(timer.filter(|(expires_at, _)| now < *expires_at));
    }

    /// Sets the timer of a note that is not cached.
    pub fn set_timer(&mut self, id: &NoteId, expires_at: Timestamp) {
        self.timers.insert((expires_at, *id));
    }

    /// Returns a note whose ttl has ended, once.
    pub fn pop_expired(&mut self, now: Timestamp) -> Option<NoteId> {
        let (expires_at, _) = self.timers.first()?;
        if *expires_at > now {
            return None;
        }
        self.timers.pop_first().map(|(_, id)| id)
    }

    pub fn key_changes(&self, range: &KeyRange, now: Timestamp) -> Vec<KeyChange> {
        self.unsaved_keys.within(range, now)
    }

    /// The keys in `range` that have expired as they are committed, and that a write in flight
    /// brings back. Each comes with that write's batch.
    pub fn renewed_keys(&self, range: &KeyRange, now: Timestamp) -> Vec<(Name, BatchNumber)> {
        let is_current =
            |note: &StoredNote| note.present().is_some_and(|note| !note.has_expired(now));
        let mut renewed = Vec::new();
        for id in self.renewals.iter().filter(|id| id.ns == range.ns) {
            let cached = self.cached.get(id).expect("a changed note is pinned");
            let is_in_range = (&*range.keys.start..&*range.keys.end).contains(&id.key.as_str());
            if is_in_range
                && id.key.is_listed()
                && is_current(&cached.latest)
                && !is_current(cached.committed())
            {
                renewed.push((id.key, cached.slot.batch));
            }
        }
        renewed
    }

    /// Forgets one step's worth of the key changes that are saved. Returns whether there are more.
    pub fn drop_saved_keys(&mut self, saved: BatchNumber) -> bool {
        self.unsaved_keys.drop_saved(saved)
    }

    pub fn slot(&mut self, id: &NoteId) -> Option<&mut CacheSlot> {
        Some(&mut self.cached.get_mut(id)?.slot)
    }

    pub fn namespace_slot(&mut self, ns: &Namespace) -> &mut CacheSlot {
        let namespace = self.namespaces.get_mut(ns);
        &mut namespace.expect("a key in the clock is cached").slot
    }

    /// A note's waiters must be woken when it expires, so they keep its timer.
    pub fn evict(&mut self, id: &NoteId, has_waiters: bool) {
        let cached = self
            .cached
            .remove(id)
            .expect("a key in the clock is cached");
        assert!(cached.earlier.is_empty(), "a note in flight was evicted");
        if let Some(timer) = timer_of(id, &cached.latest)
            && !has_waiters
        {
            self.timers.remove(&timer);
        }
    }

    pub fn evict_namespace(&mut self, ns: &Namespace) {
        self.namespaces.remove(ns);
    }
}
