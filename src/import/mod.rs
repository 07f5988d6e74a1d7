//! `import`: reads the original's data directory into a new one.

mod losses;
pub mod parse;
mod source;

use std::path::Path;

use anyhow::{Context, Result};

use self::losses::LossReport;
use self::parse::{
    Flaw, ParsedNote, ParsedRoom, parse_counters, parse_note, parse_room, parse_seq_state,
};
use self::source::{COUNTERS, OldDirectory};
use crate::config::Settings;
use crate::config::limits::{IMPORT_NOTE_BYTES_MAX, REMEMBERED_NAMES_PER_ROOM, SLOT_BYTES_MAX};
use crate::protocol::{Name, NoteId, Timestamp};
use crate::storage::catalog::{Catalog, Ledger, Remembered, StoredRoom};
use crate::storage::disk::DataDirectory;
use crate::storage::ring::Ring;
use crate::storage::slab::FreeSlots;
use crate::storage::stand_in::bare_note;
use crate::storage::{Report, RingStore, destination};

pub fn import(settings: &Settings, source_root: &Path, report: Report) -> Result<()> {
    // A wrong source must be refused before the target is touched.
    let source = OldDirectory::open(source_root)?;
    let target = destination::create(&settings.root, source_root)?;
    let catalog = Catalog::open_for_writing(&target)?;
    let mut import = Import {
        catalog: &catalog,
        report,
        settings,
        source,
        target: &target,
        now: Timestamp::now(),
        ledger: Ledger::default(),
        totals: ImportTotals::default(),
        losses: LossReport::new(report),
    };
    import
        .copy_all()
        .with_context(|| format!("the import into {} is unfinished", settings.root.display()))?;
    import.summarize()
}

#[derive(Default)]
struct ImportTotals {
    /// Those under the cap, which /r/events is not.
    capped_rooms: u64,
    room_bytes: u64,
    messages: u64,
    largest_namespace: u64,
}

struct Import<'a> {
    settings: &'a Settings,
    source: OldDirectory<'a>,
    target: &'a DataDirectory,
    catalog: &'a Catalog,
    report: Report,
    now: Timestamp,
    ledger: Ledger,
    totals: ImportTotals,
    losses: LossReport,
}

impl Import<'_> {
    fn copy_all(&mut self) -> Result<()> {
        let catalog = self.catalog;
        catalog.fill_unlogged(|| -> Result<()> {
            self.copy_seq_states()?;
            self.copy_rooms()?;
            self.copy_notes()?;
            self.copy_counters()?;
            Ok(catalog.put_ledger(&self.ledger)?)
        })?;
        Ok(destination::finish(self.target, self.report)?)
    }

    /// Every name starts out as remembered. Those that turn out to have a file are taken back.
    fn copy_seq_states(&mut self) -> Result<()> {
        let progress = self.report.progress("importing names", None);
        for path in self.source.seq_states()? {
            let Some((bytes, _)) = self.source.read(&path, u64::MAX, &mut self.losses)? else {
                continue;
            };
            let state = parse_seq_state(&bytes);
            for (name, remembered) in state.names {
                if self.catalog.remembered(&name)?.is_none() {
                    self.remember(&name, remembered)?;
                }
                progress.step();
            }
            if state.bad_entries > 0 {
                let reason = format_args!(
                    "{} of its entries: no room's name, or no numbers",
                    state.bad_entries
                );
                self.losses.add(true, state.bad_entries, &path, reason)?;
            }
            if state.torn {
                self.losses.skipped(
                    &path,
                    "its end, which is not JSON; a reaped room named there starts afresh",
                )?;
            }
        }
        Ok(())
    }

    fn copy_rooms(&mut self) -> Result<()> {
        let directory = Path::new("rooms");
        let files = self.source.list(directory, ".jsonl", &mut self.losses)?;
        let progress = self.report.progress("importing rooms", Some(files.len()));
        let free_slots = &mut FreeSlots::default();
        let mut store = RingStore::new(self.target, free_slots, SLOT_BYTES_MAX, 0);
        for file in files {
            progress.step();
            let path = file.path(directory, ".jsonl");
            let Some((bytes, written_at)) = self.source.read(&path, u64::MAX, &mut self.losses)?
            else {
                continue;
            };
            let cutoff = self.now.minus_seconds(self.settings.ephemeral_ttl_seconds);
            let room = parse_room(&bytes, file.name.classes().ephemeral.then_some(cutoff));
            for (flaw, lines) in &room.flaws {
                self.losses.lines(&path, *flaw, *lines)?;
            }
            if room.records == 0 {
                self.losses
                    .skipped(&path, "it holds no message; the room's seq goes on")?;
            }
            self.store_room(&mut store, file.name, &room, written_at)?;
        }
        self.ledger.last_file = store.finish().last_file;
        Ok(())
    }

    fn store_room(
        &mut self,
        store: &mut RingStore<'_>,
        name: Name,
        room: &ParsedRoom,
        written_at: Timestamp,
    ) -> Result<()> {
        let known = self.catalog.remembered(&name)?.unwrap_or_default();
        let last_seq = room.last_seq.max(known.last_seq);
        let generation = known.generation.max(u64::from(last_seq > 0));
        if room.records == 0 {
            return self.remember(
                &name,
                Remembered {
                    generation,
                    last_seq,
                },
            );
        }
        self.ledger.remembered -= u64::from(self.catalog.unremember(&name)?);
        let bytes = room.content.len() as u64;
        let mut ring = Ring {
            first_seq: room.first_seq,
            last_seq,
            ..Ring::default()
        };
        store.create(&name, &mut ring, bytes, |push| Ok(push(&room.content)?))?;
        store.bound_open_files()?;

        // The original does not record where a generation began, which tells a stillborn room from a trimmed one.
        let born_seq = match known.last_seq {
            0 if generation == 1 => 1,
            0 => room.first_seq,
            floor => room.first_seq.min(floor + 1),
        };
        // The server takes an ephemeral room's last write to be no earlier than any of its messages.
        let written_at = room
            .newest_at
            .map_or(written_at, |newest_at| newest_at.max(written_at));
        self.catalog.put_room(&StoredRoom {
            name,
            generation,
            born_seq,
            written_at,
            ring,
        })?;
        for (key, last) in &room.nonces {
            self.catalog.put_nonce(&name, key, last)?;
        }
        self.totals.capped_rooms += u64::from(name != Name::EVENTS);
        self.totals.room_bytes += bytes;
        self.totals.messages += room.records;
        Ok(())
    }

    fn remember(&mut self, name: &Name, remembered: Remembered) -> Result<()> {
        self.ledger.remembered += u64::from(self.catalog.remember(name, remembered, self.now)?);
        Ok(())
    }

    /// In key order, so that each page of the table is written once.
    fn copy_notes(&mut self) -> Result<()> {
        let progress = self.report.progress("importing notes", None);
        for ns in self.source.namespaces(&mut self.losses)? {
            let directory = Path::new("notes").join(ns.as_str());
            let before = self.ledger.tally.notes;
            for file in self.source.list(&directory, ".txt", &mut self.losses)? {
                self.copy_note(
                    &NoteId {
                        ns: ns.into(),
                        key: file.name,
                    },
                    &file.path(&directory, ".txt"),
                )?;
                progress.step();
            }
            let notes = self.ledger.tally.notes - before;
            if notes > 0 {
                self.catalog.grow_namespace(&ns.into(), notes)?;
            }
            self.totals.largest_namespace = self.totals.largest_namespace.max(notes as u64);
        }
        Ok(())
    }

    fn copy_note(&mut self, id: &NoteId, path: &Path) -> Result<()> {
        let Some((bytes, at)) = self
            .source
            .read(path, IMPORT_NOTE_BYTES_MAX, &mut self.losses)?
        else {
            return Ok(());
        };
        let value = match parse_note(id, &bytes) {
            ParsedNote::Whole(value) => value,
            ParsedNote::Swept(value) => self
                .losses
                .changed(path, Flaw::Swept.reason())
                .map(|()| value)?,
            ParsedNote::Replaced(stand_in) => {
                self.losses
                    .changed(path, format_args!("unreadable, so {}", stand_in.effect))?;
                stand_in.value.to_owned()
            }
            ParsedNote::Skipped(flaw) => return self.losses.skipped(path, flaw.reason()),
        };
        self.ledger.tally.notes += 1;
        self.ledger.tally.note_bytes += value.len() as i64;
        let note = bare_note(id, &value, at);
        let last_rev = &mut self.ledger.high_water.last_rev;
        *last_rev = note.rev.max(*last_rev);
        Ok(self.catalog.put_new_note(id, &note)?)
    }

    fn copy_counters(&mut self) -> Result<()> {
        let path = Path::new(COUNTERS);
        if self.source.holds(path)
            && let Some((bytes, _)) = self.source.read(path, u64::MAX, &mut self.losses)?
        {
            match parse_counters(&bytes) {
                Some(counters) => self.ledger.tally.counters = counters,
                None => self
                    .losses
                    .skipped(path, "unreadable, so the counters start at 0")?,
            }
        }
        Ok(())
    }

    fn summarize(&self) -> Result<()> {
        let settings = self.settings;
        let totals = &self.totals;

        let Ledger {
            last_file: rooms,
            remembered,
            tally,
            ..
        } = self.ledger;
        for (cap, value, needed) in [
            ("CHAT_MAX_ROOMS", settings.max_rooms, totals.capped_rooms),
            (
                "CHAT_MAX_TOTAL_ROOM_BYTES",
                settings.max_total_room_bytes,
                totals.room_bytes,
            ),
            (
                "CHAT_MAX_NOTES_TOTAL",
                settings.max_notes_total,
                tally.notes as u64,
            ),
            (
                "CHAT_MAX_NOTES_PER_NS",
                settings.max_notes_per_ns,
                totals.largest_namespace,
            ),
        ] {
            if needed > value {
                self.report.say(format_args!(
                    "warning: {cap} is {value}, and the data takes {needed}; raise it, or new ones are refused"
                ))?;
            }
        }
        let names_max = REMEMBERED_NAMES_PER_ROOM.saturating_mul(settings.max_rooms);
        if remembered > names_max {
            self.report.say(format_args!(
                "warning: the server will forget all but {names_max} reaped names; raise CHAT_MAX_ROOMS"
            ))?;
        }
        let messages = totals.messages;
        let notes = tally.notes;
        let LossReport {
            skipped, changed, ..
        } = &self.losses;
        Ok(self.report.say(format_args!(
            "imported into {}: rooms {rooms}, messages {messages}, notes {notes}, reaped names {remembered}; \
             skipped {skipped}, changed {changed}",
            settings.root.display()
        ))?)
    }
}
