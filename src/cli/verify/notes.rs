//! Checks each note's row, and copies what can be kept into a new catalog.

use rusqlite::Row;

use super::{mend, say};
use crate::cli::progress::Progress;
use crate::cli::stand_in::StandIn;
use crate::protocol::{Name, NoteId, RoomNote, Timestamp};
use crate::storage::Result;
use crate::storage::catalog::{Catalog, Ledger};

/// A row, any field of which may be the damaged one.
pub struct Note {
    pub whole: bool,
    /// `<ns>/<key>`, escaped. Empty for a whole note.
    pub label: String,
    ns: Option<Name>,
    key: Option<Name>,
    /// Only if it is what was written.
    value: Option<String>,
    written_at: Option<Timestamp>,
}

impl Note {
    fn read(row: &Row<'_>) -> Self {
        let field = |column| {
            row.get_ref(column)
                .ok()
                .and_then(|value| value.as_bytes().ok())
                .unwrap_or_default()
        };
        let [ns, key, value] = [0, 1, 2].map(field);
        let (written_at, unlisted, checksum) =
            (row.get(3).ok(), row.get::<_, i64>(4).ok(), row.get(5).ok());

        // What `note_checksum` covers.
        let mut covered = [ns, key, value].join(&b'/');
        let matches = checksum == Some(crc32fast::hash(&covered));
        let restored =
            matches || checksum.is_some_and(|checksum| mend::restore(&mut covered, checksum));
        let key_at = ns.len() + 1;
        let value_at = ns.len() + key.len() + 2;
        let ns = Name::parse(&covered[..key_at - 1]);
        let key = Name::parse(&covered[key_at..value_at - 1]);
        let value = str::from_utf8(&covered[value_at..])
            .ok()
            .filter(|_| restored && ns.is_some() && key.is_some());

        let findable = key.is_some_and(|key| unlisted == Some(i64::from(!key.is_listed())));
        let whole = matches && findable && value.is_some() && written_at.is_some();
        let label = if whole {
            String::new()
        } else {
            covered[..value_at - 1].escape_ascii().to_string()
        };
        Self {
            whole,
            label,
            ns,
            key,
            value: value.map(str::to_owned),
            written_at,
        }
    }

    fn id(&self) -> Option<NoteId> {
        Some(NoteId {
            ns: self.ns?.into(),
            key: self.key?,
        })
    }

    /// Whether this row was perhaps `id`'s, before the damage.
    fn may_be(&self, id: &NoteId) -> bool {
        self.id()
            .is_none_or(|own| own.ns == id.ns || own.key == id.key)
    }
}

pub fn for_each(catalog: &Catalog, mut visit: impl FnMut(Note) -> Result<()>) -> Result<()> {
    let sql = "SELECT ns, key, value, written_at, unlisted, checksum FROM notes";
    let mut statement = catalog.connection().prepare(sql)?;
    statement
        .query_map([], |row| Ok(Note::read(row)))?
        .try_for_each(|note| visit(note?))
}

/// Returns whether any note was damaged.
pub fn copy(from: &Catalog, to: &Catalog, now: Timestamp) -> Result<bool> {
    let expected = from.ledger()?.tally.notes;
    let progress = Progress::start("copying notes", None);
    let mut rows = 0;
    let mut lost = Vec::new();
    let mut damaged = false;
    for_each(from, |note| {
        rows = rows + 1;
        damaged = damaged || !note.whole;
        progress.step();
        let Some((id, value)) = note.id().zip(note.value.as_deref()) else {
            say(format_args!("note {}: set aside", note.label))?;
            lost.push(note);
            return Ok(());
        };
        if !note.whole {
            say(format_args!("note {id}: mended, and nothing is lost"))?;
        }
        to.put_note(&id, value, note.written_at.unwrap_or(now))
    })?;

    // An owner and a counter are written together, so one without the other shows whose a nameless row was.
    let mut missing: Vec<_> = lost.iter().filter_map(Note::id).collect();
    let mut rooms = to
        .connection()
        .prepare("SELECT key FROM notes WHERE ns = ?")?;
    for (present, partner) in [
        (RoomNote::Nonce, RoomNote::Owner),
        (RoomNote::Owner, RoomNote::Nonce),
    ] {
        for room in rooms.query_map([present.namespace()], |row| row.get(0))? {
            let id = partner.id(room?);
            missing.extend(
                (rows < expected || lost.iter().any(|note| note.may_be(&id))).then_some(id),
            );
        }
    }
    for id in missing {
        if let Some(stand_in) = StandIn::of(&id)
            && to.note(&id)?.is_none_or(|note| note.retired)
        {
            to.put_note(&id, stand_in.value, now)?;
            say(format_args!("note {id}: lost, so {}", stand_in.effect))?;
        }
    }
    Ok(damaged)
}

/// `ledger`, with the totals that the rows have.
fn recounted(catalog: &Catalog, mut ledger: Ledger) -> Result<Ledger> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(value)), 0), (SELECT count(*) FROM remembered), \
               (SELECT coalesce(max(file), 0) FROM rooms) FROM notes";
    let last_file: u64;
    (
        ledger.tally.notes,
        ledger.tally.note_bytes,
        ledger.remembered,
        last_file,
    ) = catalog
        .connection()
        .query_row(sql, [], |row| row.try_into())?;
    ledger.last_file = ledger.last_file.max(last_file);
    Ok(ledger)
}

pub fn totals_are_true(catalog: &Catalog, ledger: &Ledger) -> Result<bool> {
    let sql = "SELECT coalesce(sum(notes), 0) = ? AND \
               coalesce(min(notes = (SELECT count(*) FROM notes WHERE notes.ns = namespaces.ns)), 1) FROM namespaces";
    let sizes_are_true: bool =
        catalog
            .connection()
            .query_row(sql, [ledger.tally.notes], |row| row.get(0))?;
    Ok(sizes_are_true && recounted(catalog, ledger.clone())? == *ledger)
}

pub fn make_totals_true(catalog: &Catalog) -> Result<()> {
    let sql =
        "DELETE FROM namespaces; INSERT INTO namespaces SELECT ns, count(*) FROM notes GROUP BY ns";
    catalog.connection().execute_batch(sql)?;
    catalog.put_ledger(&recounted(catalog, catalog.ledger()?)?)
}
