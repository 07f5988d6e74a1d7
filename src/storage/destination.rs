//! The new data directory that an import, a backup or a restore fills.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use super::Report;
use super::disk::{Contents, DataDirectory, FORMAT_FILE, UNFINISHED_FILE};

/// Makes `target` a data directory that is marked unfinished.
pub fn create(target: &Path, source: &Path) -> Result<DataDirectory> {
    check(target, source)?;
    DataDirectory::open(target, Contents::New)
}

/// Makes the directory durable, and lets a server open it.
pub fn finish(directory: &DataDirectory, report: Report) -> io::Result<()> {
    let _progress = report.progress("syncing", None);
    directory.mark_finished()
}

/// Refuses a `target` that holds other files, or whose making would change `source`.
pub fn check(target: &Path, source: &Path) -> Result<()> {
    let shown = target.display();
    let source = source
        .canonicalize()
        .with_context(|| format!("cannot read {}", source.display()))?;
    let nearest_existing = std::path::absolute(target)?
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok());
    ensure!(
        !nearest_existing.is_some_and(|nearest| nearest.starts_with(&source)),
        "{shown} is inside {}, which is being copied; name a directory outside it",
        source.display()
    );

    // `DataDirectory` has better words for what is its own, and for what was interrupted.
    let entries = fs::read_dir(target).into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    let is_ours = names
        .iter()
        .any(|name| name == FORMAT_FILE || name == UNFINISHED_FILE);
    let is_empty = names.iter().all(|name| name == "lost+found");
    ensure!(
        is_ours || is_empty,
        "{shown} already holds data; name a new or empty directory"
    );
    Ok(())
}
