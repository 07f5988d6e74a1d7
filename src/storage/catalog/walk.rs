//! Reading all notes in order, a page at a time, for the operator's commands.

use rusqlite::{Row, named_params};

use super::Catalog;
use super::notes::{checked_record, primary_key, select_notes};
use crate::config::limits::ADMIN_PAGE_NOTES;
use crate::protocol::{Namespace, Note, NoteId};
use crate::storage::{Error, Result};

/// A walk over the notes of one namespace, or of all. Between pages it holds no lock, so its user
/// may be as slow as it likes.
pub struct NoteWalk<'a> {
    catalog: &'a Catalog,
    only: Option<Namespace>,
    last: Option<NoteId>,
    has_ended: bool,
    /// How many rows were passed over because they are damaged.
    pub damaged: u64,
}

/// A note's name, and its record unless that is damaged.
type WalkedNote = (NoteId, Option<Note>);

/// Returns `None` if even the name is damaged.
fn read_row(row: &Row<'_>) -> Option<WalkedNote> {
    let id = NoteId {
        ns: row.get("ns").ok()?,
        key: row.get("key").ok()?,
    };
    Some((id, checked_record(&id, row).map(|note| note.shared())))
}

impl<'a> NoteWalk<'a> {
    pub fn new(catalog: &'a Catalog, only: Option<Namespace>) -> Self {
        Self {
            catalog,
            only,
            last: None,
            has_ended: false,
            damaged: 0,
        }
    }

    /// A namespace's notes come together, the listed ones first. Those past their ttl come too.
    pub fn next_page(&mut self) -> Result<Option<Vec<(NoteId, Note)>>> {
        let Some(rows) = self.next_rows()? else {
            return Ok(None);
        };
        let mut page = Vec::new();
        for (id, note) in rows {
            match note {
                Some(note) => page.push((id, note)),
                None => self.damaged += 1,
            }
        }
        Ok(Some(page))
    }

    /// As `next_page`, but a note whose record is damaged comes too.
    pub fn next_rows(&mut self) -> Result<Option<Vec<WalkedNote>>> {
        if self.has_ended {
            return Ok(None);
        }
        let before = self.last;
        let rows = self.read_rows()?;
        self.has_ended = rows.len() < ADMIN_PAGE_NOTES;
        let mut page = Vec::new();
        for row in rows {
            let Some((id, note)) = row else {
                self.damaged += 1;
                continue;
            };
            if self.only.is_some_and(|ns| ns != id.ns) {
                self.has_ended = true;
                break;
            }
            self.last = Some(id);
            page.push((id, note));
        }
        let has_advanced = self.last.as_ref().map(primary_key) > before.as_ref().map(primary_key);
        if !self.has_ended && !has_advanced {
            let place = "the catalog: its notes are out of order";
            return Err(Error::Damage(place.into()));
        }
        Ok(Some(page))
    }

    fn read_rows(&self) -> Result<Vec<Option<WalkedNote>>> {
        let last = self.last.as_ref();
        let ns = last.map(|id| &id.ns).or(self.only.as_ref());
        self.catalog.rows(
            select_notes!(
                "WHERE (ns, unlisted, key) > (:ns, :unlisted, :key) \
                 ORDER BY ns, unlisted, key LIMIT :count"
            ),
            named_params! {
                ":ns": ns.map_or("", Namespace::as_str),
                ":unlisted": last.is_some_and(|id| !id.key.is_listed()),
                ":key": last.map_or("", |id| id.key.as_str()),
                ":count": ADMIN_PAGE_NOTES,
            },
            |row| Ok(read_row(row)),
        )
    }
}
