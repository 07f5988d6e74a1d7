//! `verify --repair`: builds a sound catalog beside the damaged one, and swaps it in with one transaction.
//!
//! Before that commit the data is as it was, so a repair that is interrupted can simply be run again.

use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use rusqlite::backup::Backup;
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::overlay::Overlay;
use super::salvage::Salvage;
use super::{log, notes, rings, say, tombstone};
use crate::cli::progress::Progress;
use crate::config::Settings;
use crate::protocol::{Name, Seq, Timestamp};
use crate::storage::catalog::{Catalog, Ledger, Remembered, StoredRoom};
use crate::storage::disk::{
    ASIDE_DIRECTORY, CATALOG_FILE, Contents, DataDirectory, Disk, Mode, ROOMS_DIRECTORY,
    STAGE_DIRECTORY,
};
use crate::storage::journal::frame::{self, HEADER_BYTES};
use crate::storage::journal::{Segment, StreamId, list_streams};
use crate::storage::ring::Ring;
use crate::storage::{recover, remove_orphans};

/// In the catalog's state: the seq after which a name that has no row starts.
const SEQ_FLOOR: &str = "seq_floor";
const UNREADABLE: &str =
    "its catalog cannot be read to the end, so seqs and owners are unknown; restore a backup";

pub fn run(settings: &Settings, directory: &DataDirectory) -> Result<()> {
    directory.check_owner()?;
    let root = directory.root();
    let stage = directory.root().join(STAGE_DIRECTORY);
    if stage.try_exists()? {
        fs::remove_dir_all(&stage)?;
    }
    let outcome = Repair::prepare(root, &stage).and_then(|repair| repair.run(settings, directory));
    outcome.and(fs::remove_dir_all(&stage).map_err(Into::into))
}

struct Repair {
    disk: Arc<Overlay>,
    old: Catalog,
    new: Catalog,
    now: Timestamp,
    catalog_is_damaged: bool,
    /// Files to move into `ASIDE_DIRECTORY`.
    aside: BTreeSet<String>,
    /// Seqs that a file shows, though no row may know of them.
    seen: Vec<(Name, Seq)>,
}

impl Repair {
    fn prepare(root: &Path, stage: &Path) -> Result<Self> {
        let disk = Arc::new(Overlay::staged(
            root,
            DataDirectory::open(stage, Contents::New)?,
        )?);
        let readable = past_damaged_log(root, stage)?;
        let old = Catalog::open(&Overlay::read_only(readable.as_deref().unwrap_or(root))?)
            .context(UNREADABLE)?;
        let new = Catalog::open_for_writing(&*disk)?;
        let now = Timestamp::now();
        let catalog_is_damaged = readable.is_some();
        Ok(Self {
            disk,
            old,
            new,
            now,
            catalog_is_damaged,
            aside: BTreeSet::new(),
            seen: Vec::new(),
        })
    }

    fn run(mut self, settings: &Settings, directory: &DataDirectory) -> Result<()> {
        let rooms = self.old.rooms().context(UNREADABLE)?;
        self.new
            .connection()
            .execute_batch("PRAGMA journal_mode = OFF; BEGIN")?;
        self.copy_rows()?;
        self.copy_rooms(directory, &rooms)?;
        self.new.connection().execute_batch("COMMIT")?;
        self.apply_journals(settings, directory)?;
        self.new.transaction(|| {
            for (name, seq) in &self.seen {
                self.raise_seq(name, |last| last.max(*seq))?;
            }
            notes::make_totals_true(&self.new)
        })?;
        self.swap_in(directory)
    }

    fn copy_rows(&mut self) -> Result<()> {
        let verdict = self
            .old
            .connection()
            .query_row("PRAGMA integrity_check(1)", [], |row| {
                row.get::<_, String>(0)
            });
        self.catalog_is_damaged |= !verdict.is_ok_and(|verdict| verdict == "ok");
        self.catalog_is_damaged |= notes::copy(&self.old, &self.new, self.now).map_err(explain)?;
        let progress = Progress::start("copying the catalog", None);
        for table in [
            "remembered",
            "retired_counters",
            "nonces",
            "write_ids",
            "state",
        ] {
            let mut select = self
                .old
                .connection()
                .prepare(&format!("SELECT * FROM {table}"))
                .context(UNREADABLE)?;
            let columns = select.column_count();
            let marks = vec!["?"; columns].join(", ");
            let mut insert = self
                .new
                .connection()
                .prepare(&format!("INSERT OR REPLACE INTO {table} VALUES ({marks})"))?;
            for row in select.query_map([], |row| {
                (0..columns)
                    .map(|column| row.get::<_, Value>(column))
                    .collect()
            })? {
                let values: Vec<_> = row.context(UNREADABLE)?;
                insert.execute(params_from_iter(values))?;
                progress.step();
            }
        }
        Ok(())
    }

    fn copy_rooms(&mut self, directory: &DataDirectory, rooms: &[StoredRoom]) -> Result<()> {
        let mut ledger = self.new.ledger()?;
        let progress = Progress::start("copying rooms", Some(rooms.len()));
        // A file that no row names is most often a checkpoint's leaving, but its row may be what was damaged.
        let named: ahash::AHashSet<_> = rooms
            .iter()
            .map(|room| (room.name, room.ring.file))
            .collect();
        for (name, file) in directory
            .list(ROOMS_DIRECTORY)?
            .iter()
            .filter_map(|name| Ring::parse_file_name(name))
        {
            ledger.last_file = ledger.last_file.max(file);
            if !named.contains(&(name, file)) {
                let path = Ring {
                    file,
                    ..Ring::default()
                }
                .path(&name);
                self.seen.push((
                    name,
                    rings::highest_seq(&fs::read(directory.root().join(&path))?),
                ));
                self.aside.insert(path);
            }
        }
        for room in rooms {
            let room = match rings::check(directory.root(), room)? {
                Some(damage) => self.rewrite_ring(*room, damage, &mut ledger)?,
                None => *room,
            };
            self.new.put_room(&room)?;
            progress.step();
        }
        Ok(self.new.put_ledger(&ledger)?)
    }

    fn rewrite_ring(
        &mut self,
        room: StoredRoom,
        damage: rings::Damage,
        ledger: &mut Ledger,
    ) -> Result<StoredRoom> {
        let name = room.name;
        let path = room.ring.path(&room.name);
        let mut content = damage.kept;
        match (damage.complete, rings::lines(&content).count()) {
            (true, _) => say(format_args!("{path}: mended, and nothing is lost"))?,
            (false, kept) => say(format_args!(
                "{path}: set aside; messages kept {kept}, and the seq goes on"
            ))?,
        }
        if content.is_empty() {
            content = [&tombstone(room.ring.last_seq, room.written_at)[..], b"\n"].concat();
        }
        let first_seq = rings::lines(&content)
            .next()
            .and_then(rings::seq_of)
            .context(UNREADABLE)?;
        let bytes = content.len() as u64;
        let checksum = crc32fast::hash(&content);
        let last_seq = room.ring.last_seq.max(rings::highest_seq(&content));
        ledger.last_file += 1;
        let ring = Ring {
            file: ledger.last_file,
            bytes,
            checksum,
            first_seq,
            last_seq,
        };
        self.disk
            .open(&ring.path(&name), Mode::Write)?
            .write_all_at(&content, 0)?;
        if !damage.complete {
            // A nonce guards only while its seq is in the ring. A retry of a lost write must be stored anew.
            let sql = "UPDATE nonces SET seq = max(seq, ?), text_checksum = 0 WHERE room = ?";
            self.new.connection().execute(sql, (first_seq, name))?;
            self.new.delete_write_ids_before(&name, last_seq + 1)?;
        }
        self.seen.push((name, damage.highest_seq));
        self.aside.insert(path);
        Ok(StoredRoom { ring, ..room })
    }

    /// Hands the salvaged entries, as the one frame of a new run, to the server's own checkpoint.
    fn apply_journals(&mut self, settings: &Settings, directory: &DataDirectory) -> Result<()> {
        let _progress = Progress::start("applying the journals", None);
        let salvage = Salvage::read(directory, &self.new)?;
        let streams = list_streams(directory)?;
        for finding in &salvage.findings {
            say(format_args!("{}: {}", finding.symptom, finding.remedy))?;
            self.aside
                .extend(streams[&finding.stream].iter().map(Segment::path));
        }
        for (id, stand_in) in &salvage.stand_ins {
            say(format_args!("note {id}: lost, so {}", stand_in.effect))?;
        }
        let mut frame = [&[0; HEADER_BYTES][..], &salvage.entries].concat();
        frame::seal(&mut frame, 0, 0);
        let segment = Segment {
            stream: StreamId {
                run: salvage.last_run + 1,
                core: 0,
            },
            start: 0,
        };
        self.disk
            .open(&segment.path(), Mode::Write)?
            .write_all_at(&frame, 0)?;

        // The operator's shell may not have the server's settings, so nothing is trimmed by them.
        let room_ring_bytes = u64::MAX;
        let max_total_room_bytes = u64::MAX;
        let ephemeral_ttl_seconds = u64::MAX;
        let untrimmed = Settings {
            room_ring_bytes,
            max_total_room_bytes,
            ephemeral_ttl_seconds,
            ..settings.clone()
        };
        recover(self.disk.clone(), Arc::new(untrimmed))?
            .checkpointer
            .checkpoint(self.now)?;
        self.skip_doubtful_seqs(&salvage)
    }

    /// A gap may have held messages for any room at all, even one that it created.
    fn skip_doubtful_seqs(&self, salvage: &Salvage<'_>) -> Result<()> {
        let skipped = salvage.seqs_in_doubt(None);
        if skipped == 0 {
            return Ok(());
        }
        self.new.transaction(|| {
            for table in ["rooms", "remembered"] {
                self.new.connection().execute(
                    &format!("UPDATE {table} SET last_seq = last_seq + ?"),
                    [skipped],
                )?;
            }
            for name in salvage.rooms_named() {
                self.raise_seq(name, |last| {
                    last.saturating_sub(skipped) + salvage.seqs_in_doubt(Some(name))
                })?;
            }
            self.new.put_state(
                SEQ_FLOOR,
                &(self.new.state::<Seq>(SEQ_FLOOR)?.unwrap_or(0) + skipped),
            )
        })?;
        Ok(say(format_args!(
            "rooms that may have lost their last messages, and new rooms, skip {skipped} seqs"
        ))?)
    }

    fn raise_seq(&self, name: &Name, raise: impl Fn(Seq) -> Seq) -> crate::storage::Result<()> {
        if let Some(mut room) = self.new.room(name)? {
            room.ring.last_seq = raise(room.ring.last_seq);
            return self.new.put_room(&room);
        }
        let known = self.new.resume_point(name)?;
        let raised = Remembered {
            generation: known.generation.max(1),
            last_seq: raise(known.last_seq),
        };
        if raised.last_seq != known.last_seq {
            self.new.remember(name, raised, self.now)?;
        }
        Ok(())
    }

    fn swap_in(self, directory: &DataDirectory) -> Result<()> {
        let _progress = Progress::start("saving the repair", None);
        let root = directory.root();
        let aside = aside_directory(directory.root(), self.now)?;
        drop(self.old);
        if self.catalog_is_damaged {
            let present = [CATALOG_FILE, log::FILE]
                .into_iter()
                .filter(|name| root.join(name).exists());
            for name in present {
                fs::copy(root.join(name), aside.join(name)).map(drop)?;
            }
        }
        directory.sync_volume()?;
        let mut live = directory.open_catalog()?;
        live.execute_batch("PRAGMA synchronous = FULL")?;
        Backup::new(self.new.connection(), &mut live)?.run_to_completion(
            i32::MAX,
            Default::default(),
            None,
        )?;
        drop(live);

        // The new ledger is past every journal, and names no file that is set aside.
        for path in self.aside.iter().filter(|path| root.join(path).exists()) {
            fs::rename(root.join(path), aside.join(path.replace('/', "-")))?;
        }
        for segment in list_streams(directory)?.values().flatten() {
            directory.remove(&segment.path())?;
        }
        remove_orphans(directory, &Catalog::open(directory)?.rooms()?)?;
        directory.sync_volume()?;
        let warning =
            "redact, purge and delete-note do not reach them, so delete them when you are done";
        Ok(say(format_args!(
            "the damaged parts are in {}; {warning}",
            aside.display()
        ))?)
    }
}

/// If the catalog's log is damaged, makes a directory in which the catalog can be read as it was last committed.
fn past_damaged_log(root: &Path, stage: &Path) -> Result<Option<PathBuf>> {
    let log = log::read(root)?;
    let readable = stage.join("readable");
    let Some(damage) = log::check(&log) else {
        return Ok(None);
    };
    let (log, remedy) = match &damage.resealed {
        _ if damage.is_applied(&log, &fs::File::open(root.join(CATALOG_FILE))?) => {
            (&[][..], "nothing is lost")
        }
        Some(resealed) => (&resealed[..], "read past its bad frame"),
        None => bail!(
            "{} is past mending; after a power cut start the server, or else restore a backup",
            log::FILE
        ),
    };
    fs::create_dir(&readable)?;
    fs::copy(root.join(CATALOG_FILE), readable.join(CATALOG_FILE))?;
    fs::write(readable.join(log::FILE), log)?;
    say(format_args!("{}: {remedy}", log::FILE))?;
    Ok(Some(readable))
}

fn aside_directory(root: &Path, now: Timestamp) -> io::Result<PathBuf> {
    let path = root
        .join(ASIDE_DIRECTORY)
        .join(now.to_text().replace(':', ""));
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&path)
        .map(|()| path)
}

/// Tells a catalog that cannot be read from a disk that cannot be written.
fn explain(error: crate::storage::Error) -> anyhow::Error {
    if error.is_disk_full() {
        error.into()
    } else {
        anyhow::Error::from(error).context(UNREADABLE)
    }
}
