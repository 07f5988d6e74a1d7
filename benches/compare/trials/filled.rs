//! Data directories that hold as many rooms and notes as a busy public instance.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fs, io};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::load::work::{Spread, Verb};
use crate::process::family_memory_kib;
use crate::rig::{Rig, Storage};
use crate::servers::chat::{self, Setup};
use crate::servers::{Server, redis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Store {
    Chat,
    Redis,
}

impl Store {
    pub fn start_on(self, rig: &Rig, root: &Path) -> Result<Server> {
        let root = Some(root);
        match self {
            Self::Chat => chat::start(
                rig,
                &Setup {
                    root,
                    ..Setup::default()
                },
            ),
            Self::Redis => redis::start_on(rig, root),
        }
    }
}

/// Returns a copy of the filled directory, so that each round starts from the same data.
pub fn copy(rig: &mut Rig, store: Store, rooms: usize) -> Result<TempDir> {
    let filled = directory(rig, store, rooms)?;
    let copy = rig.new_folder(Storage::Disk)?;
    let status = Command::new("cp")
        .arg("-aT")
        .args([&filled, copy.path()])
        .status()?;
    ensure!(status.success(), "cannot copy {}", filled.display());
    rig.settle_disk()?;
    Ok(copy)
}

/// Reads the catalog and the slab back into the page cache. Some hosts page out what has been idle
/// for a minute, which they cannot do to Redis's memory.
pub fn warm(root: &Path) -> Result<()> {
    for name in ["catalog.db", "rooms/slab"] {
        // Another build of the server may have no slab.
        if let Ok(mut file) = fs::File::open(root.join(name)) {
            io::copy(&mut file, &mut io::sink())?;
        }
    }
    Ok(())
}

/// The directory takes its name only once it is full, so an interrupted fill is never reused.
fn directory(rig: &mut Rig, store: Store, rooms: usize) -> Result<PathBuf> {
    let parent = if rig.options.keep {
        &rig.options.dir
    } else {
        rig.scratch()
    };
    let root = parent.join(format!("filled-{store:?}-{rooms}"));
    if root.exists() {
        return Ok(root);
    }
    let [messages, notes] = [Verb::Say, Verb::SetNote].map(|verb| Spread::filled(verb, rooms));
    let started = Instant::now();
    eprintln!("  filling {rooms} rooms and {} notes", notes.count);
    let filling = rig.new_folder(Storage::Disk)?;
    let peak_kib = store.start_on(rig, filling.path())?.run(|server| {
        for spread in [messages, notes] {
            spread.populate_over(server.protocol, server.address, 1)?;
        }
        family_memory_kib(server.require_pid()?, "VmHWM")
    })?;
    fs::rename(filling.keep(), &root)?;
    if store == Store::Chat {
        rig.fill_memory_kib.insert(rooms, peak_kib);
    }
    eprintln!(
        "  filled in {:.0?}, with at most {:.0} MiB resident",
        started.elapsed(),
        peak_kib / 1024.0
    );
    Ok(root)
}
