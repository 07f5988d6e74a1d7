//! Loading notes from the catalog into the cache.

use crate::config::limits::TASK_BYTES_LOADED_AHEAD_MAX;
use crate::protocol::{Name, Namespace, Note, NoteId};
use crate::shard::cache::ShardCache;
use crate::shard::index::KeyContent;
use crate::shard::loads::Fill;
use crate::shard::state::State;
use crate::storage;
use crate::storage::catalog::{Catalog, StoredNote};

pub enum LoadedNote {
    Whole(StoredNote),
    Damaged(Note),
}

impl LoadedNote {
    pub fn content(&self) -> KeyContent<'_> {
        match self {
            Self::Whole(stored) => stored
                .present()
                .map_or(KeyContent::Nothing, KeyContent::Note),
            Self::Damaged(note) => KeyContent::Damaged(note),
        }
    }
}

pub fn read_note(catalog: &Catalog, id: &NoteId) -> storage::Result<LoadedNote> {
    accept_damage(catalog, id, catalog.note(id))
}

/// A note that has failed its checksum is loaded all the same, so that it can be deleted.
fn accept_damage(
    catalog: &Catalog,
    id: &NoteId,
    outcome: storage::Result<StoredNote>,
) -> storage::Result<LoadedNote> {
    let error = match outcome {
        Ok(note) => return Ok(LoadedNote::Whole(note)),
        Err(error @ storage::Error::Damage(_)) => error,
        Err(error) => return Err(error),
    };
    let Some(note) = catalog.damaged_note(id)? else {
        return Err(error);
    };
    tracing::error!(%error, "cannot read stored data");
    Ok(LoadedNote::Damaged(note))
}

/// Loads a note, and the size of its namespace too if `must_count`.
pub fn note_fill(id: NoteId, must_count: bool, state: &State) -> Fill {
    let saved_before = state.cache.saved;
    let shared = state.shared.clone();
    Fill::new(
        move |reader| {
            let catalog = reader.catalog();
            let size = must_count.then(|| catalog.namespace_size(&id.ns));
            let note = shared.locator.note(catalog, &id, shared.caps.notes.used());
            Ok((accept_damage(catalog, &id, note)?, size.transpose()?))
        },
        move |state, (row, size)| {
            state.notes.install_row(&id, row, &mut state.cache);
            // Other notes of the namespace can change during this load. Their count stays cached,
            // and so wins over this one, unless a checkpoint has let it be evicted.
            if let Some(size) = size
                && state.cache.saved == saved_before
            {
                state.notes.install_size(&id.ns, size, &mut state.cache);
            }
        },
    )
}

/// Loads a namespace's size and the notes that are `needed`, and then as many of those `ahead` as
/// are cheap to bring.
pub fn notes_fill(ns: Namespace, needed: Vec<Name>, ahead: Vec<Name>, cache: &ShardCache) -> Fill {
    let saved_before = cache.saved;
    Fill::new(
        move |reader| {
            let catalog = reader.catalog();
            let mut rows = Vec::new();
            let mut bytes = 0;
            for &key in needed.iter().chain(&ahead) {
                if rows.len() >= needed.len() && bytes >= TASK_BYTES_LOADED_AHEAD_MAX {
                    break;
                }
                let row = read_note(catalog, &NoteId { ns, key })?;
                bytes += row.content().value_bytes();
                rows.push((key, row));
            }
            Ok((rows, catalog.namespace_size(&ns)?))
        },
        move |state, (rows, size)| {
            // After a checkpoint, a change that the load did not see could have been evicted.
            if state.cache.saved != saved_before {
                return;
            }
            for (key, row) in rows {
                state
                    .notes
                    .install_row(&NoteId { ns, key }, row, &mut state.cache);
            }
            state.notes.install_size(&ns, size, &mut state.cache);
        },
    )
}
