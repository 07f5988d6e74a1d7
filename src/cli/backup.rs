//! `backup`: a copy of the data directory that a server starts on as it is.

use std::fs::File;
use std::io::{self, Read, Write, stdout};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::progress::Progress;
use super::{admin, destination, verify};
use crate::config::Settings;
use crate::storage::catalog::Catalog;
use crate::storage::disk::{CATALOG_FILE, Contents, DataDirectory, Disk, Mode};
use crate::storage::journal::list_streams;

pub fn run(settings: &Settings, target: &Path) -> Result<()> {
    let root = &settings.root;
    let hold = admin::hold(root)?;
    let source = match hold {
        Some(_) => DataDirectory::beside_server(root)?,
        None => DataDirectory::open(root, Contents::Existing)?,
    };
    let copy = destination::create(target, root)?;
    let fill = || -> Result<()> {
        for suffix in ["", "-wal", "-shm"].iter() {
            copy.remove(&format!("{CATALOG_FILE}{suffix}"))?;
        }
        if hold.is_some() {
            snapshot_catalog(&source, &copy)
        } else {
            copy_catalog_and_journals(&source, &copy)
        }?;
        copy_rings(&source, &copy)?;
        hold.map_or(Ok(()), admin::Hold::confirm)?;
        let _progress = Progress::start("syncing", None);
        Ok(copy.mark_finished()?)
    };
    fill().with_context(|| format!("the backup in {} is unfinished", target.display()))?;
    drop(source);

    // Damage is copied like anything else, so that one bad room does not leave all the others without a backup.
    let survey = verify::survey(&copy)?;
    ensure!(
        survey.findings == 0,
        "the backup in {} is finished, but holds the damage named above; run `verify --repair` on the data",
        target.display()
    );
    Ok(writeln!(
        stdout(),
        "backed up to {}: {survey}",
        target.display()
    )?)
}

/// The server has checkpointed every write that it answered before the hold, so no journal is needed.
fn snapshot_catalog(source: &DataDirectory, copy: &DataDirectory) -> Result<()> {
    let _progress = Progress::start("copying the catalog", None);
    // SQLite fills an empty file, which keeps the mode that it has. An absolute path is never taken for a URI.
    copy.open(CATALOG_FILE, Mode::Write)?;
    let path = std::path::absolute(copy.root().join(CATALOG_FILE))?;
    let sql = "VACUUM INTO CAST(? AS TEXT)";
    Catalog::open(source)?
        .connection()
        .execute(sql, [path.as_os_str().as_encoded_bytes()])?;
    Ok(Catalog::open(copy)?
        .connection()
        .execute_batch("PRAGMA journal_mode = WAL")?)
}

fn copy_catalog_and_journals(source: &DataDirectory, copy: &DataDirectory) -> Result<()> {
    let _progress = Progress::start("copying the catalog and the journals", None);
    let journals = list_streams(source)?
        .into_values()
        .flatten()
        .map(|segment| segment.path());
    let mut paths = [CATALOG_FILE.to_owned(), format!("{CATALOG_FILE}-wal")]
        .into_iter()
        .chain(journals);
    paths.try_for_each(|path| copy_file(source, copy, &path, u64::MAX))
}

/// A running server only appends to a ring file, so the length that the snapshot records is the snapshot's content.
fn copy_rings(source: &DataDirectory, copy: &DataDirectory) -> Result<()> {
    let rooms = Catalog::open(copy)?.rooms()?;
    let progress = Progress::start("copying rooms", Some(rooms.len()));
    for room in rooms {
        copy_file(source, copy, &room.ring.path(&room.name), room.ring.bytes)?;
        progress.step();
    }
    Ok(())
}

/// A file that is missing stays missing, for the check of the copy to judge.
fn copy_file(
    source: &DataDirectory,
    copy: &DataDirectory,
    path: &str,
    bytes_max: u64,
) -> Result<()> {
    let from = match File::open(source.root().join(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        from => from?,
    };
    let mut to = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(copy.root().join(path))?;
    io::copy(&mut from.take(bytes_max), &mut to)?;
    Ok(())
}
