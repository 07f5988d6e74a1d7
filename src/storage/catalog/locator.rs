//! Remembers each note's record id, so that a load walks one of the catalog's trees and not two.
//!
//! Nothing has to be forgotten when a note changes, since a running server never gives a record id to a
//! second note. A note with a ttl is left out, since its expiry is in its key's row, and one that gains
//! a ttl gets a new record.
//!
//! Names are known only by their hashes, so the record's checksum must confirm each guess. Two names
//! can be mistaken for each other only if they share a checksum, a bucket and 32 bits of a secret hash.
//!
//! Loads fill the table, so a server that loads no notes pays nothing. A load that has to walk both
//! trees also reads the next page of a scan over all keys, until that scan has ended.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, RwLock, RwLockReadGuard};

use ahash::RandomState;

use super::{Catalog, StoredNote};
use crate::config::limits::{LOCATOR_NOTES_MAX, LOCATOR_SCAN_KEYS};
use crate::protocol::NoteId;
use crate::storage::Result;

/// A slot holds a record id in its low bits and a part of the name's hash in the rest. An empty one is 0.
const RECORD_BITS: u32 = 32;
const RECORD_MASK: u64 = (1 << RECORD_BITS) - 1;
const BUCKET_SLOTS: usize = 8;
/// A new table has a bucket for this many notes, and is replaced once it has one for `BUCKET_SLOTS`.
const BUCKET_NOTES: u64 = 5;

/// A lookup reads one line of the CPU's cache.
#[derive(Default)]
#[repr(align(64))]
struct Bucket([AtomicU64; BUCKET_SLOTS]);

/// The primary key of the last row that the scan has read.
type ScanPosition = (String, bool, String);

struct KeyPage {
    /// The hash and the record id of each note that has no ttl.
    found: Vec<(u64, i64)>,
    /// Where the page ends, unless it is the last.
    end: Option<ScanPosition>,
}

#[derive(Default)]
struct RecordTable {
    buckets: Vec<Bucket>,
    /// This is `None` once the scan has ended.
    scanned_to: Mutex<Option<ScanPosition>>,
}

impl RecordTable {
    fn for_notes(notes: u64) -> Self {
        let count = notes.div_ceil(BUCKET_NOTES) as usize;
        Self {
            buckets: std::iter::repeat_with(Bucket::default)
                .take(count)
                .collect(),
            scanned_to: Mutex::new(Some(ScanPosition::default())),
        }
    }

    fn has_space_for(&self, notes: u64) -> bool {
        notes <= (self.buckets.len() * BUCKET_SLOTS) as u64
    }

    /// The low bits of the hash pick the bucket, and the high bits are what a slot keeps.
    fn slots(&self, hash: u64) -> &[AtomicU64] {
        match (hash & RECORD_MASK).checked_rem(self.buckets.len() as u64) {
            Some(place) => &self.buckets[place as usize].0,
            None => &[],
        }
    }

    fn find(&self, hash: u64) -> Option<i64> {
        let mut entries = self.slots(hash).iter().map(|slot| slot.load(Relaxed));
        let entry = entries.find(|entry| is_entry_of(*entry, hash))?;
        Some((entry & RECORD_MASK).cast_signed())
    }

    /// A full bucket loses an entry, and so may two threads that write at once. A record whose id is
    /// too large is left out. All that costs only time.
    fn insert(&self, hash: u64, record: i64) {
        let record = record.cast_unsigned();
        let slots = self.slots(hash);
        let is_usable = |slot: &&AtomicU64| {
            let entry = slot.load(Relaxed);
            entry == 0 || is_entry_of(entry, hash)
        };
        let any_slot = slots.get(record as usize % BUCKET_SLOTS);
        if record <= RECORD_MASK
            && let Some(slot) = slots.iter().find(is_usable).or(any_slot)
        {
            slot.store((hash & !RECORD_MASK) | record, Relaxed);
        }
    }
}

fn is_entry_of(entry: u64, hash: u64) -> bool {
    entry >> RECORD_BITS == hash >> RECORD_BITS
}

/// It is shared by the reader threads of one run of the server.
pub struct NoteLocator {
    table: RwLock<RecordTable>,
    /// A checksum is easy to forge, so this must be secret. Nobody can then aim a name at another's slot.
    hasher: RandomState,
}

impl NoteLocator {
    pub fn new(hasher: RandomState) -> Self {
        let table = RwLock::default();
        Self { table, hasher }
    }

    /// As [`Catalog::note`]. `notes` is about how many the catalog holds.
    pub fn note(&self, catalog: &Catalog, id: &NoteId, notes: u64) -> Result<StoredNote> {
        let hash = self.hash(id.ns.as_bytes(), id.key.as_bytes());
        let guess = self.table().find(hash);
        if let Some(record) = guess
            && let Ok(Some(note)) = catalog.lasting_note_in(record, id)
        {
            return Ok(StoredNote::Present(note));
        }
        let Some((record, note)) = catalog.note_with_record(id)? else {
            return catalog.absent_note(id);
        };
        if note.expires_at.is_none() {
            self.grow_to(notes.min(LOCATOR_NOTES_MAX));
            let table = self.table();
            table.insert(hash, record);
            self.scan_a_page(&table, catalog);
        }
        Ok(StoredNote::Present(note))
    }

    fn hash(&self, ns: &[u8], key: &[u8]) -> u64 {
        self.hasher.hash_one((ns, key))
    }

    fn table(&self) -> RwLockReadGuard<'_, RecordTable> {
        self.table.read().expect("no holder panics")
    }

    fn grow_to(&self, notes: u64) {
        if self.table().has_space_for(notes) {
            return;
        }
        let mut table = self.table.write().expect("no holder panics");
        if !table.has_space_for(notes) {
            // The old table goes first, so that the two never take memory together.
            table.buckets = Vec::new();
            *table = RecordTable::for_notes(notes);
        }
    }

    fn scan_a_page(&self, table: &RecordTable, catalog: &Catalog) {
        let Ok(mut scanned_to) = table.scanned_to.try_lock() else {
            return;
        };
        let Some(after) = scanned_to.take() else {
            return;
        };
        // An error ends the scan. The load that needs the unreadable row reports it.
        let Ok(page) = self.read_page(catalog, &after) else {
            return;
        };
        for (hash, record) in page.found {
            table.insert(hash, record);
        }
        // Damaged keys can be out of order, and would send the scan round in a circle.
        *scanned_to = page.end.filter(|end| *end > after);
    }

    fn read_page(&self, catalog: &Catalog, after: &ScanPosition) -> rusqlite::Result<KeyPage> {
        let mut statement = catalog.connection.prepare_cached(
            "SELECT ns, unlisted, key, iif(expires_at IS NULL, record, NULL) FROM note_keys \
             WHERE (ns, unlisted, key) > (?, ?, ?) ORDER BY ns, unlisted, key",
        )?;
        let (ns, unlisted, key) = after;
        let mut rows = statement.query((ns, unlisted, key))?;
        let mut found = Vec::with_capacity(LOCATOR_SCAN_KEYS);
        for count in 1.. {
            let Some(row) = rows.next()? else { break };
            if let Some(record) = row.get(3)? {
                let ns = row.get_ref(0)?.as_bytes()?;
                let key = row.get_ref(2)?.as_bytes()?;
                found.push((self.hash(ns, key), record));
            }
            if count == LOCATOR_SCAN_KEYS {
                let end = Some((row.get(0)?, row.get(1)?, row.get(2)?));
                return Ok(KeyPage { found, end });
            }
        }
        Ok(KeyPage { found, end: None })
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::*;
    use crate::protocol::{Note, Timestamp};
    use crate::storage::Error;

    const NOTES: u64 = 1000;

    fn id(number: u64) -> NoteId {
        NoteId::parse(&format!("ns{}/key{number}", number % 7)).unwrap()
    }

    fn note(value: &str, expires_at: Option<Timestamp>) -> Note<&str> {
        Note {
            value,
            rev: 1,
            written_at: Timestamp(1),
            expires_at,
            nonce: None,
            by: None,
        }
    }

    /// Every note has been loaded once.
    fn filled() -> (Catalog, NoteLocator) {
        let catalog = Catalog::on(Connection::open_in_memory().unwrap()).unwrap();
        catalog.create_schema().unwrap();
        let locator = NoteLocator::new(RandomState::with_seeds(1, 2, 3, 4));
        for number in 0..NOTES {
            catalog.put_note(&id(number), &note("old", None)).unwrap();
            locator.note(&catalog, &id(number), number + 1).unwrap();
        }
        (catalog, locator)
    }

    #[test]
    fn a_few_loads_locate_nearly_every_note() {
        let (catalog, _) = filled();
        let locator = NoteLocator::new(RandomState::with_seeds(1, 2, 3, 4));
        for number in 0..NOTES / 4 {
            locator.note(&catalog, &id(number), NOTES).unwrap();
        }
        // Only a note that is located can be found without its key's row.
        catalog.execute("DELETE FROM note_keys", []).unwrap();
        let loads = (0..NOTES).map(|number| locator.note(&catalog, &id(number), NOTES).unwrap());
        let located = loads.filter(|note| note.present().is_some()).count();
        assert!(located > 900, "{located}");
    }

    #[test]
    fn a_located_note_shows_every_change() {
        let (catalog, locator) = filled();
        for number in 0..NOTES {
            let id = id(number);
            if number % 4 < 2 {
                catalog.delete_note(&id).unwrap();
            }
            match number % 4 {
                0 => {}
                1 | 2 => catalog.put_note(&id, &note("new", None)).unwrap(),
                _ => {
                    let expiring = note("old", Some(Timestamp(9)));
                    catalog.put_note(&id, &expiring).unwrap();
                }
            }
            let located = locator.note(&catalog, &id, NOTES).unwrap();
            assert_eq!(located, catalog.note(&id).unwrap(), "{id}");
        }
    }

    #[test]
    fn damage_to_a_located_note_is_reported() {
        let (catalog, locator) = filled();
        let harm = "UPDATE note_records SET value = 'odd'";
        catalog.execute(harm, []).unwrap();
        let outcome = locator.note(&catalog, &id(NOTES - 1), NOTES);
        assert!(matches!(outcome, Err(Error::Damage(_))), "{outcome:?}");
    }

    #[test]
    fn a_note_that_gains_a_ttl_leaves_its_record() {
        let (catalog, _) = filled();
        let (record, _) = catalog.note_with_record(&id(1)).unwrap().unwrap();
        let expiring = note("old", Some(Timestamp(9)));
        catalog.put_note(&id(1), &expiring).unwrap();
        let (new_record, _) = catalog.note_with_record(&id(1)).unwrap().unwrap();
        assert_ne!(new_record, record);
        assert_eq!(catalog.recount().unwrap().notes, NOTES.cast_signed());
    }

    /// A stranger could give the second note the checksum of the first.
    #[test]
    fn a_deleted_notes_record_id_goes_to_no_other() {
        let (catalog, _) = filled();
        let record_of = |id| catalog.note_with_record(&id).unwrap().unwrap().0;
        let deleted = record_of(id(NOTES - 1));
        catalog.delete_note(&id(NOTES - 1)).unwrap();
        catalog.put_note(&id(NOTES), &note("new", None)).unwrap();
        assert!(record_of(id(NOTES)) > deleted);
    }
}
