//! What is particular to the data directory of a cluster's member.
//!
//! A member's durable state is its checkpoint, and etcd keeps all that follows. Its journals are not
//! synced, and each may end at another record, so a start throws them away and reads the log again.

use std::fs;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Ledger};
use super::disk::{
    APPLIED_FILE, CATALOG_FILE, CATALOG_LOG_FILE, DataDirectory, Disk, File, INCOMING_DIRECTORY,
    JOURNAL_DIRECTORY, MEMBERSHIP_FILE, Mode, ROOMS_DIRECTORY, SLAB_FILE,
};
use super::format::DataFormat;
use super::journal::{LogPosition, list_streams};
use super::ring::Ring;
use super::{Result, recover};
use crate::config::Settings;
use crate::protocol::Timestamp;

/// The content of the `CLUSTER` file. A backup leaves that file out, and so is a single node's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Membership {
    pub cluster: String,
    pub host: String,
    /// While this is false, whatever else the directory holds is worthless.
    pub has_copy: bool,
}

impl Membership {
    pub fn read(directory: &DataDirectory) -> anyhow::Result<Option<Self>> {
        let path = directory.root().join(MEMBERSHIP_FILE);
        let context = || format!("cannot read {}", path.display());
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => serde_json::from_slice(&bytes.with_context(context)?).with_context(context),
        }
    }

    pub fn write(&self, directory: &DataDirectory) -> io::Result<()> {
        let path = directory.root().join(MEMBERSHIP_FILE);
        let draft = path.with_extension("new");
        let mut file = fs::File::create(&draft)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        directory.sync_directory("")
    }

    pub fn remove(directory: &DataDirectory) -> io::Result<()> {
        directory.remove(APPLIED_FILE)?;
        directory.remove(MEMBERSHIP_FILE)?;
        directory.sync_directory("")
    }
}

/// How far a member has got in its cluster's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogProgress {
    /// The index of the last record that the directory holds. This falls when a start discards the
    /// journals.
    pub held: u64,
    /// The last record that the host has ever applied. A log that lacks it has lost writes.
    pub highest: LogPosition,
    /// The last second, in Unix time, at which the directory is known to have held all of the log.
    pub current_at: Option<u64>,
}

/// The file that holds a member's `LogProgress`, after its checksum.
///
/// It is not synced, so after a power cut it may say too little, or nothing.
pub struct ProgressFile {
    file: Arc<dyn File>,
    progress: LogProgress,
}

impl ProgressFile {
    pub fn open(disk: &dyn Disk) -> io::Result<Self> {
        let file = disk.open(APPLIED_FILE, Mode::Write)?;
        let mut bytes = vec![0; file.size()? as usize];
        file.read_exact_at(&mut bytes, 0)?;
        let progress = Self::decode(&bytes).unwrap_or_default();
        Ok(Self { file, progress })
    }

    pub fn note_applied(
        &mut self,
        position: LogPosition,
        current_at: Option<u64>,
    ) -> io::Result<()> {
        self.write(LogProgress {
            held: position.index,
            highest: later(self.progress.highest, position),
            current_at,
        })
    }

    /// Says that the directory holds no more than its checkpoint.
    pub fn note_discard(&mut self) -> io::Result<()> {
        self.note_applied(LogPosition::default(), None)
    }

    fn decode(bytes: &[u8]) -> Option<LogProgress> {
        let (checksum, progress): (u32, LogProgress) = postcard::from_bytes(bytes).ok()?;
        (checksum == Self::checksum(&progress)).then_some(progress)
    }

    fn checksum(progress: &LogProgress) -> u32 {
        crc32fast::hash(&postcard::to_stdvec(progress).expect("numbers always serialize"))
    }

    fn write(&mut self, progress: LogProgress) -> io::Result<()> {
        if progress != self.progress {
            let bytes = postcard::to_stdvec(&(Self::checksum(&progress), progress));
            self.file
                .write_all_at(&bytes.expect("numbers always serialize"), 0)?;
            self.progress = progress;
        }
        Ok(())
    }
}

fn later(one: LogPosition, other: LogPosition) -> LogPosition {
    std::cmp::max_by_key(one, other, |position| position.index)
}

/// What the file says, or what the checkpoint says where that is more.
pub fn progress(directory: &DataDirectory) -> Result<LogProgress> {
    let saved = saved_ledger(directory)?.log;
    let noted = noted_progress(directory)?;
    Ok(LogProgress {
        held: noted.held.max(saved.index),
        highest: later(noted.highest, saved),
        ..noted
    })
}

/// What the file alone says. This can be asked beside a running server.
pub fn noted_progress(directory: &DataDirectory) -> io::Result<LogProgress> {
    Ok(ProgressFile::open(directory)?.progress)
}

pub fn saved_ledger(directory: &DataDirectory) -> Result<Ledger> {
    let catalog = directory.open_catalog_unchanged()?;
    DataFormat::of(&catalog)?.ledger(&catalog)
}

/// Whether nothing was ever written to the directory, though a server may have run on it.
pub fn is_unused(directory: &DataDirectory) -> Result<bool> {
    for segment in list_streams(directory)?.values().flatten() {
        if directory.open(&segment.path(), Mode::Read)?.size()? > 0 {
            return Ok(false);
        }
    }
    let catalog = directory.open_catalog_unchanged()?;
    let format = DataFormat::of(&catalog)?;
    let ledger = format.ledger(&catalog)?;
    Ok(format == DataFormat::CURRENT
        && ledger.tally == Default::default()
        && catalog.rooms()?.is_empty()
        && catalog.rules()?.is_empty())
}

/// Deletes every journal. The newest goes first, so that a crash leaves an unbroken history.
pub fn discard_journals(disk: &dyn Disk) -> Result<()> {
    for segment in list_streams(disk)?.values().flatten().rev() {
        disk.remove(&segment.path())?;
        disk.sync_directory(JOURNAL_DIRECTORY)?;
    }
    Ok(())
}

/// Checkpoints all that the directory holds, and marks that as the state of a log at `position`.
pub fn save_as_log_start(
    disk: Arc<dyn Disk>,
    settings: Arc<Settings>,
    position: LogPosition,
) -> Result<()> {
    let mut recovered = recover(disk.clone(), settings)?;
    recovered.checkpointer.keep_protection()?;
    recovered.journal_status.cut_at(position);
    recovered.checkpointer.checkpoint(Timestamp::now())?;
    recovered.checkpointer.delete_obsolete()?;
    drop(recovered);
    // The cluster's reach is measured in seqs, and a single node's rooms may have skipped some.
    Catalog::open_for_writing(&*disk)?.count_from_heads()?;
    Ok(disk.remove(APPLIED_FILE)?)
}

/// Deletes what an earlier copy has left in `INCOMING_DIRECTORY`.
pub fn clear_incoming(directory: &DataDirectory) -> io::Result<()> {
    let incoming = directory.root().join(INCOMING_DIRECTORY);
    if incoming.try_exists()? {
        fs::remove_dir_all(incoming)?;
    }
    Ok(())
}

/// Replaces the directory's data with the finished copy in `INCOMING_DIRECTORY`.
pub fn install_copy(directory: &DataDirectory, membership: &mut Membership) -> Result<()> {
    let root = directory.root();
    let incoming = root.join(INCOMING_DIRECTORY);
    membership.has_copy = false;
    membership.write(directory)?;

    discard_journals(directory)?;
    directory.remove(APPLIED_FILE)?;
    for name in directory.list("")? {
        if name.starts_with(CATALOG_FILE) {
            directory.remove(&name)?;
        }
    }
    fs::remove_dir_all(root.join(ROOMS_DIRECTORY))?;
    for name in directory.list(INCOMING_DIRECTORY)? {
        if name.starts_with(CATALOG_FILE) || name == ROOMS_DIRECTORY {
            fs::rename(incoming.join(&name), root.join(&name))?;
        }
    }
    clear_incoming(directory)?;
    directory.sync_directory("")?;

    membership.has_copy = true;
    Ok(membership.write(directory)?)
}

/// Whether a copy from another host may hold a file of this path.
pub fn is_data_file(path: &str) -> bool {
    match path.split_once('/') {
        Some((ROOMS_DIRECTORY, name)) => path == SLAB_FILE || Ring::parse_file_name(name).is_some(),
        Some(_) => false,
        None => path == CATALOG_FILE || path == CATALOG_LOG_FILE,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Name;

    #[test]
    fn a_copy_can_hold_only_the_catalog_and_rings() {
        let ring = Ring {
            file: 7,
            ..Ring::default()
        };
        let ring_path = ring.path(&Name::EVENTS);
        for path in [CATALOG_FILE, CATALOG_LOG_FILE, SLAB_FILE, &ring_path] {
            assert!(is_data_file(path), "{path}");
        }
        let climbing = ring_path.replace("rooms/", "rooms/../");
        for path in [
            "FORMAT",
            "../catalog.db",
            "/catalog.db",
            "rooms/",
            &climbing,
        ] {
            assert!(!is_data_file(path), "{path}");
        }
    }
}
