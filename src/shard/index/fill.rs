//! Reading a namespace into its index, one page of notes at a time.
//!
//! A note that is cached is newer than the catalog's copy, and one that is not cached is current in
//! the catalog. That holds for a page only if no checkpoint was taken in while it was being read.

use std::collections::BTreeMap;

use super::{Coverage, KeyContent, NamespaceIndex};
use crate::config::limits::{INDEX_PAGE_BYTES_MAX, INDEX_PAGE_NOTES_MAX};
use crate::protocol::{Name, Namespace, NoteId, Timestamp};
use crate::shard::cache::ShardCache;
use crate::shard::loads::Fill;
use crate::shard::notes::{LoadedNote, read_note};
use crate::shard::state::State;
use crate::storage::catalog::Catalog;
use crate::storage::{self, KeyRange};

/// The notes at the start of a range, as the catalog has them.
struct SavedPage {
    rows: Vec<(Name, LoadedNote)>,
    /// The last key that the page covers, unless it covers the whole range.
    cut_after: Option<Name>,
}

/// Loads the next page that `index` lacks.
pub fn page_fill(ns: Namespace, index: &NamespaceIndex, cache: &ShardCache) -> Fill {
    // A space sorts before every character of a key, and a tilde after.
    let start = match index.coverage {
        Coverage::Through(key) => format!("{key} "),
        Coverage::Nothing | Coverage::Whole => String::new(),
    };
    let range = KeyRange {
        ns,
        keys: start.."~".into(),
        count: INDEX_PAGE_NOTES_MAX,
    };
    let saved_before = cache.saved;
    Fill::new(
        move |reader| Ok((read_page(reader.catalog(), &range)?, range)),
        move |state, (page, range)| {
            if state.cache.saved == saved_before {
                install_page(state, &range, page);
            }
        },
    )
}

fn read_page(catalog: &Catalog, range: &KeyRange) -> storage::Result<SavedPage> {
    let mut rows = Vec::new();
    let mut bytes = 0;
    // Expired notes are read too. The index leaves them out itself, by the time of each call.
    for key in catalog.keys(range, Timestamp::MIN)? {
        let row = read_note(catalog, &NoteId { ns: range.ns, key })?;
        bytes += row.content().value_bytes();
        rows.push((key, row));
        if rows.len() == range.count || bytes >= INDEX_PAGE_BYTES_MAX {
            let cut_after = Some(key);
            return Ok(SavedPage { rows, cut_after });
        }
    }
    let cut_after = None;
    Ok(SavedPage { rows, cut_after })
}

fn install_page(state: &mut State, range: &KeyRange, page: SavedPage) {
    let ns = range.ns;
    let mut keys = BTreeMap::new();
    for change in state.notes.key_changes(range, Timestamp::MIN) {
        if change.exists {
            keys.insert(change.key, None);
        }
    }
    // Either list of keys may have been cut short, and the page ends where the first of them does.
    let last_unsaved = keys.keys().nth(range.count - 1).copied();
    let mut cut_after = page.cut_after.into_iter().chain(last_unsaved).min();
    keys.extend(page.rows.iter().map(|(key, row)| (*key, Some(row))));

    let mut bytes = 0;
    for (key, row) in keys {
        if cut_after.is_some_and(|last| last < key) {
            break;
        }
        bytes += install_note(state, &NoteId { ns, key }, row);
        if bytes >= INDEX_PAGE_BYTES_MAX {
            cut_after = Some(key);
        }
    }

    let index = state
        .indexes
        .get(&ns)
        .expect("an index is kept while it loads");
    let is_first_page = index.is_unread();
    index.coverage = cut_after.map_or(Coverage::Whole, Coverage::Through);
    if is_first_page {
        // A note that a write in flight creates is in neither list.
        for id in state.batches.notes_in_flight(&ns) {
            install_note(state, &id, None);
        }
    }
}

/// Returns the size of the note's value.
fn install_note(state: &mut State, id: &NoteId, row: Option<&LoadedNote>) -> usize {
    if let Some(cached) = state.notes.peek(id) {
        let content = cached.content();
        state
            .indexes
            .record(id, content, cached.slot.batch, &mut state.cache);
        return content.value_bytes();
    }
    let content = row.map_or(KeyContent::Nothing, LoadedNote::content);
    state.indexes.record(id, content, 0, &mut state.cache);
    // Waiting workers hear of an expiry through the note's timer, which only cached notes have yet.
    if let KeyContent::Note(note) = content
        && let Some(expires_at) = note.expires_at
    {
        state.notes.set_timer(id, expires_at);
    }
    content.value_bytes()
}

impl KeyContent<'_> {
    pub fn value_bytes(self) -> usize {
        match self {
            Self::Nothing => 0,
            Self::Note(note) | Self::Damaged(note) => note.value.len(),
        }
    }
}
