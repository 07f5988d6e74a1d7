//! A disk that keeps only the promises that Linux makes.
//!
//! A power cut lands any subset of the unsynced sectors, sizes and directory entries. A failed sync marks sectors
//! clean without writing them. A failed write may be a partial one. The catalog is a real SQLite database in memory,
//! whose commit is atomic and can be refused.
//!
//! A `Fault` strikes once. A `FileFault` and a `CatalogFault` last.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use rustix::io::Errno;
use technocore_chat::storage::catalog::Catalog;
use technocore_chat::storage::disk::{
    ASIDE_DIRECTORY, Disk, FORMAT_FILE, FORMAT_VERSION, File, Mode, VolumeSpace, aside_name,
};

/// Smaller than any device's, so that short records tear too.
const SECTOR_BYTES: usize = 64;
const PLENTY_BYTES: u64 = 1 << 40;

/// What the server is using the disk for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Recovery,
    Commit,
    /// Reserving journal space, and starting a segment.
    Grant,
    Checkpoint,
    Cleanup,
    Reaping,
    Scrub,
    Load,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    File,
    JournalDirectory,
    RoomsDirectory,
    Volume,
    DropCachedPages,
}

/// One of the server's syncs, as the disk sees it.
pub type SyncSite = (Phase, Barrier);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// One call fails with EIO.
    Error,
    /// The process ends inside this call, so it and every later one fail.
    Crash,
}

/// A fault of one file, which lasts until `Volume::mend_files`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileFault {
    /// Reads fail, as over a bad sector.
    Unreadable,
    /// It opens only for reading, as another user's file may.
    ReadOnly,
    /// It does not open at all.
    Forbidden,
    Undeletable,
}

/// A fault of the catalog, which lasts until another is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatalogFault {
    CommitsFail,
    /// Reading or writing any row fails.
    Unreadable,
    /// The catalog can grow by only so many pages.
    Full {
        leaving_pages: u32,
    },
}

#[derive(Debug, Default)]
struct Inode {
    fault: Option<FileFault>,
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    allocated_bytes: u64,
}

impl Inode {
    fn write_back(&mut self, size: usize, mut lands: impl FnMut() -> bool) {
        self.durable.resize(size, 0);
        for sector in std::mem::take(&mut self.dirty_sectors)
            .into_iter()
            .filter(|_| lands())
        {
            let end = ((sector + 1) * SECTOR_BYTES)
                .min(size)
                .min(self.cached.len());
            let bytes = (sector * SECTOR_BYTES).min(end)..end;
            self.durable[bytes.clone()].copy_from_slice(&self.cached[bytes]);
        }
    }

    fn sync(&mut self) {
        self.write_back(self.cached.len(), || true);
    }
}

#[derive(Debug)]
pub struct Volume {
    pub rng: Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    pub free_bytes: u64,
    pub ballast_bytes: u64,
    pub has_syncfs: bool,
    pub punches_holes: bool,
    pub catalog_fault: Option<CatalogFault>,
    pub phase: Phase,
    /// This sync reports success and does nothing.
    pub omitted: Option<SyncSite>,
    pub syncs_seen: BTreeSet<SyncSite>,
    /// Strikes after this many more calls.
    pub armed: Option<(Fault, u32)>,
    pub struck: Vec<(Fault, Phase)>,
    /// How often a file was opened that was not there.
    pub missed_opens: u64,
    pub crashed: bool,
    /// Whether anything unsynced may have been lost.
    pub lossy: bool,
}

impl Volume {
    /// Little is left of the ballast either, so that checkpoints can still fail.
    pub fn fill(&mut self, leaving_bytes: u64) {
        self.free_bytes = leaving_bytes;
        self.ballast_bytes = self.ballast_bytes.min(leaving_bytes);
    }

    pub fn is_filled(&self) -> bool {
        self.free_bytes < PLENTY_BYTES / 2
    }

    pub fn heal(&mut self) {
        self.free_bytes = PLENTY_BYTES;
        self.armed = None;
    }

    pub fn cut_power(&mut self) {
        let rng = &mut self.rng;
        for path in self
            .names
            .keys()
            .chain(self.durable_names.keys())
            .cloned()
            .collect::<BTreeSet<_>>()
        {
            match (rng.bool(), self.names.get(&path)) {
                (true, Some(inode)) => _ = self.durable_names.insert(path, *inode),
                (true, None) => _ = self.durable_names.remove(&path),
                (false, _) => {}
            }
        }
        self.names = self.durable_names.clone();
        for inode in &mut self.inodes {
            let old = inode.durable.len();
            let new = inode.cached.len();
            let size = [old, new, new, rng.usize(old.min(new)..=old.max(new))][rng.usize(..4)];
            let share = [0.0, 0.5, 0.9, 1.0][rng.usize(..4)];
            inode.write_back(size, || rng.f32() < share);
            inode.cached.clone_from(&inode.durable);
        }
        self.lossy = true;
    }

    /// Makes a durable file behind the server's back.
    pub fn plant(&mut self, path: &str, content: &[u8]) {
        self.names.insert(path.to_owned(), self.inodes.len());
        self.durable_names
            .insert(path.to_owned(), self.inodes.len());
        self.inodes.push(Inode {
            cached: content.to_vec(),
            durable: content.to_vec(),
            dirty_sectors: BTreeSet::new(),
            allocated_bytes: content.len() as u64,
            fault: None,
        });
    }

    pub fn break_file(&mut self, path: &str, fault: FileFault) {
        self.inodes[self.names[path]].fault = Some(fault);
    }

    pub fn mend_files(&mut self) {
        for inode in &mut self.inodes {
            inode.fault = None;
        }
    }

    pub fn fault_of(&self, path: &str) -> Option<FileFault> {
        self.inodes[*self.names.get(path)?].fault
    }

    pub fn content(&self, path: &str) -> &[u8] {
        &self.inodes[self.names[path]].cached
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.names.keys()
    }

    /// Changes a file behind the server's back.
    pub fn tamper<T>(&mut self, path: &str, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let inode = &mut self.inodes[self.names[path]];
        let value = change(&mut inode.cached);
        inode.durable.clone_from(&inode.cached);
        value
    }

    /// The contents of every file that can be opened now, or could be after a power cut.
    pub fn reachable_contents(&self) -> impl Iterator<Item = &[u8]> {
        let inodes = self
            .names
            .values()
            .chain(self.durable_names.values())
            .map(|inode| &self.inodes[*inode]);
        inodes.flat_map(|inode| [&inode.cached[..], &inode.durable[..]])
    }

    fn step(&mut self) -> io::Result<()> {
        match &mut self.armed {
            _ if self.crashed => {}
            None => return Ok(()),
            Some((_, calls @ 1..)) => {
                *calls -= 1;
                return Ok(());
            }
            Some((fault, 0)) => {
                self.struck.push((*fault, self.phase));
                self.crashed = *fault == Fault::Crash;
                self.armed = None;
            }
        }
        Err(Errno::IO.into())
    }

    /// Whether the barrier is to take effect.
    fn barrier(&mut self, barrier: Barrier) -> io::Result<bool> {
        self.syncs_seen.insert((self.phase, barrier));
        self.step()
            .map(|()| self.omitted != Some((self.phase, barrier)))
    }

    fn take_space(&mut self, bytes: u64) -> io::Result<()> {
        self.free_bytes = self.free_bytes.checked_sub(bytes).ok_or(Errno::NOSPC)?;
        Ok(())
    }

    fn allocate(&mut self, inode: usize, size: u64) -> io::Result<()> {
        let more_bytes = size.saturating_sub(self.inodes[inode].allocated_bytes);
        self.take_space(more_bytes)
            .map(|()| self.inodes[inode].allocated_bytes += more_bytes)
    }

    fn write(&mut self, inode: usize, bytes: &[u8], offset: usize) -> io::Result<()> {
        let was_running = !self.crashed;
        let outcome = self
            .step()
            .and_then(|()| self.allocate(inode, (offset + bytes.len()) as u64));
        let written = if outcome.is_ok() {
            bytes
        } else {
            &bytes[..self.rng.usize(..=bytes.len())]
        };
        if was_running && !written.is_empty() {
            let inode = &mut self.inodes[inode];
            let end = offset + written.len();
            inode
                .dirty_sectors
                .extend(offset.min(inode.cached.len()) / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
            inode.cached.resize(inode.cached.len().max(end), 0);
            inode.cached[offset..end].copy_from_slice(written);
        }
        outcome
    }
}

pub struct FakeDisk {
    volume: Arc<Mutex<Volume>>,
    catalog_uri: String,
    /// This is apart from `volume`, since SQLite asks for it so often.
    is_catalog_unreadable: Arc<AtomicBool>,
    /// SQLite frees a database in memory when its last connection closes.
    pub catalog: Mutex<Connection>,
}

fn lock(volume: &Mutex<Volume>) -> MutexGuard<'_, Volume> {
    volume
        .try_lock()
        .expect("a world has one thread, and holds no lock across a call")
}

impl FakeDisk {
    pub fn new(rng: Rng) -> Self {
        static DISKS: AtomicU64 = AtomicU64::new(0);
        let catalog_uri = format!("file:/catalog-{}?vfs=memdb", DISKS.fetch_add(1, Relaxed));
        let volume = Volume {
            rng,
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            free_bytes: PLENTY_BYTES,
            ballast_bytes: 0,
            has_syncfs: true,
            punches_holes: true,
            catalog_fault: None,
            phase: Phase::Recovery,
            omitted: None,
            syncs_seen: BTreeSet::new(),
            armed: None,
            struck: Vec::new(),
            missed_opens: 0,
            crashed: false,
            lossy: false,
        };
        let catalog = Connection::open(&catalog_uri).unwrap().into();
        let disk = Self {
            volume: Arc::new(volume.into()),
            catalog_uri,
            is_catalog_unreadable: Arc::default(),
            catalog,
        };
        Catalog::open(&disk).unwrap().create_tables().unwrap();
        disk.volume()
            .plant(FORMAT_FILE, format!("{FORMAT_VERSION}\n").as_bytes());
        disk
    }

    pub fn volume(&self) -> MutexGuard<'_, Volume> {
        lock(&self.volume)
    }

    /// Replaces the catalog behind the server's back.
    pub fn plant_catalog(&self, source: &Connection) {
        let mut catalog = self.catalog.lock().unwrap();
        let backup = Backup::new(source, &mut catalog).unwrap();
        let outcome = backup.step(-1).unwrap();
        assert_eq!(outcome, StepResult::Done);
    }

    pub fn set_catalog_fault(&self, fault: Option<CatalogFault>) {
        self.volume().catalog_fault = fault;
        self.is_catalog_unreadable
            .store(fault == Some(CatalogFault::Unreadable), Relaxed);
    }

    /// Makes a `Full` fault, or its end, apply to a connection. A new connection gets this by itself.
    pub fn limit_growth(&self, catalog: &Connection) -> rusqlite::Result<()> {
        let pages: u32 = catalog.pragma_query_value(None, "page_count", |row| row.get(0))?;
        let pages_max = match self.volume().catalog_fault {
            Some(CatalogFault::Full { leaving_pages }) => pages + leaving_pages,
            _ => u32::MAX - 1,
        };
        catalog.pragma_update(None, "max_page_count", pages_max)
    }

    fn after_step(&self) -> io::Result<MutexGuard<'_, Volume>> {
        let mut volume = self.volume();
        volume.step().map(|()| volume)
    }
}

impl Disk for FakeDisk {
    fn open(&self, path: &str, mode: Mode) -> io::Result<Arc<dyn File>> {
        let volume = &mut *self.after_step()?;
        match volume.fault_of(path) {
            Some(FileFault::Forbidden) => return Err(Errno::ACCESS.into()),
            Some(FileFault::ReadOnly) if mode != Mode::Read => return Err(Errno::ACCESS.into()),
            _ => {}
        }
        if !volume.names.contains_key(path) {
            if mode == Mode::Read {
                volume.missed_opens += 1;
                return Err(io::ErrorKind::NotFound.into());
            }
            volume.take_space(1)?;
            volume.names.insert(path.to_owned(), volume.inodes.len());
            volume.inodes.push(Inode::default());
        }
        Ok(Arc::new(FakeFile {
            volume: self.volume.clone(),
            inode: volume.names[path],
            mode,
        }))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        let volume = &mut *self.after_step()?;
        let names = volume
            .names
            .keys()
            .filter_map(|path| path.strip_prefix(directory)?.strip_prefix('/'));
        let mut names: Vec<_> = names.map(str::to_owned).collect();
        volume.rng.shuffle(&mut names);
        Ok(names)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let volume = &mut *self.after_step()?;
        if volume.fault_of(path) == Some(FileFault::Undeletable) {
            return Err(Errno::PERM.into());
        }
        if let Some(inode) = volume.names.remove(path) {
            volume.free_bytes += std::mem::take(&mut volume.inodes[inode].allocated_bytes);
        }
        Ok(())
    }

    fn set_aside(&self, path: &str) -> io::Result<()> {
        let volume = &mut *self.after_step()?;
        let inode = volume.names.remove(path).ok_or(io::ErrorKind::NotFound)?;
        let aside = format!("{ASIDE_DIRECTORY}/{}", aside_name(path));
        volume.names.insert(aside.clone(), inode);
        volume.durable_names.insert(aside, inode);
        Ok(())
    }

    fn syncs_volume_at_once(&self) -> bool {
        self.volume().has_syncfs
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        let volume = &mut *self.volume();
        if volume.barrier(if directory == "rooms" {
            Barrier::RoomsDirectory
        } else {
            Barrier::JournalDirectory
        })? {
            volume
                .durable_names
                .retain(|path, _| !path.starts_with(directory));
            let within = volume
                .names
                .iter()
                .filter(|(path, _)| path.starts_with(directory));
            volume
                .durable_names
                .extend(within.map(|(path, inode)| (path.clone(), *inode)));
        }
        Ok(())
    }

    fn sync_volume(&self) -> io::Result<()> {
        let volume = &mut *self.volume();
        if volume.barrier(Barrier::Volume)? {
            volume.inodes.iter_mut().for_each(Inode::sync);
            volume.durable_names = volume.names.clone();
        }
        Ok(())
    }

    fn open_catalog(&self) -> rusqlite::Result<Connection> {
        let mut connection = Connection::open(&self.catalog_uri)?;
        self.limit_growth(&connection)?;
        let volume = self.volume.clone();
        connection.commit_hook(Some(move || {
            let mut volume = lock(&volume);
            volume.step().is_err() || volume.catalog_fault == Some(CatalogFault::CommitsFail)
        }))?;
        // A statement that touches a row takes more steps than this, and a rollback takes fewer.
        let is_unreadable = self.is_catalog_unreadable.clone();
        connection.progress_handler(8, Some(move || is_unreadable.load(Relaxed)))?;
        Ok(connection)
    }

    fn space(&self) -> io::Result<VolumeSpace> {
        let volume = self.after_step()?;
        Ok(VolumeSpace {
            volume_bytes: PLENTY_BYTES,
            free_bytes: volume.free_bytes,
            ballast_bytes: volume.ballast_bytes,
        })
    }

    fn hold_ballast(&self, bytes: u64) -> io::Result<()> {
        let volume = &mut *self.after_step()?;
        let available_bytes = volume.free_bytes + volume.ballast_bytes;
        volume.free_bytes = available_bytes.checked_sub(bytes).ok_or(Errno::NOSPC)?;
        volume.ballast_bytes = bytes;
        Ok(())
    }

    fn release_ballast(&self) {
        if let Ok(mut volume) = self.after_step() {
            volume.free_bytes += std::mem::take(&mut volume.ballast_bytes);
        }
    }
}

struct FakeFile {
    volume: Arc<Mutex<Volume>>,
    inode: usize,
    mode: Mode,
}

impl std::fmt::Debug for FakeFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "inode {}", self.inode)
    }
}

impl FakeFile {
    fn after_step<T>(&self, call: impl FnOnce(&mut Inode) -> T) -> io::Result<T> {
        let mut volume = lock(&self.volume);
        volume.step().map(|()| call(&mut volume.inodes[self.inode]))
    }
}

impl File for FakeFile {
    fn size(&self) -> io::Result<u64> {
        self.after_step(|inode| inode.cached.len() as u64)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.after_step(|inode| {
            if inode.fault == Some(FileFault::Unreadable) {
                return Err(Errno::IO.into());
            }
            io::Read::read_exact(
                &mut inode.cached.get(offset as usize..).unwrap_or_default(),
                buffer,
            )
        })?
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_eq!(self.mode, Mode::Write);
        lock(&self.volume).write(self.inode, bytes, offset as usize)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        assert_eq!(self.mode, Mode::Append);
        let mut volume = lock(&self.volume);
        let size = volume.inodes[self.inode].cached.len();
        volume.write(self.inode, bytes, size)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        assert_ne!(self.mode, Mode::Read);
        let freed_bytes = self.after_step(|inode| {
            inode.cached.resize(size as usize, 0);
            let freed_bytes = inode.allocated_bytes.saturating_sub(size);
            inode.allocated_bytes -= freed_bytes;
            freed_bytes
        })?;
        lock(&self.volume).free_bytes += freed_bytes;
        Ok(())
    }

    fn reserve(&self, offset: u64, bytes: u64) -> io::Result<()> {
        let mut volume = lock(&self.volume);
        volume
            .step()
            .and_then(|()| volume.allocate(self.inode, offset + bytes))
    }

    /// A hole reaches the disk as any other write does.
    fn punch_hole(&self, offsets: Range<u64>) -> io::Result<()> {
        let mut volume = lock(&self.volume);
        if !volume.punches_holes {
            return Err(Errno::OPNOTSUPP.into());
        }
        let size = volume.inodes[self.inode].cached.len();
        let start = size.min(offsets.start as usize);
        let zeros = vec![0; size.min(offsets.end as usize) - start];
        volume.write(self.inode, &zeros, start)
    }

    fn sync(&self) -> io::Result<()> {
        let volume = &mut *lock(&self.volume);
        let outcome = volume.barrier(Barrier::File);
        let inode = &mut volume.inodes[self.inode];
        match outcome {
            Ok(true) => inode.sync(),
            Err(_) if !volume.crashed => {
                inode.write_back(inode.cached.len(), || volume.rng.bool());
                volume.lossy = true;
            }
            _ => {}
        }
        outcome.map(drop)
    }

    fn drop_cached_pages(&self) -> io::Result<()> {
        let volume = &mut *lock(&self.volume);
        if volume.barrier(Barrier::DropCachedPages)? {
            let Inode {
                cached,
                durable,
                dirty_sectors,
                ..
            } = &mut volume.inodes[self.inode];
            let sectors = cached
                .chunks_mut(SECTOR_BYTES)
                .zip(durable.chunks(SECTOR_BYTES))
                .enumerate();
            for (_, (cached, durable)) in
                sectors.filter(|(sector, _)| !dirty_sectors.contains(sector))
            {
                let shared = cached.len().min(durable.len());
                cached[..shared].copy_from_slice(&durable[..shared]);
            }
        }
        Ok(())
    }
}
