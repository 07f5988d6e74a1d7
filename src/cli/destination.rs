//! The new data directory that an import or a backup fills.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::storage::disk::{Contents, DataDirectory};

/// Refuses a `target` that holds anything, or whose making would change `source`. The result is marked unfinished.
pub fn create(target: &Path, source: &Path) -> Result<DataDirectory> {
    let shown = target.display();
    let source = source
        .canonicalize()
        .with_context(|| format!("cannot read {}", source.display()))?;
    let absolute = std::path::absolute(target)?;
    let nearest = absolute
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok());
    ensure!(
        !nearest.is_some_and(|nearest| nearest.starts_with(&source)),
        "{shown} is inside {}, which is being copied; name a directory outside it",
        source.display()
    );

    // `DataDirectory` has better words for what is its own, and for what was interrupted.
    let names: Vec<_> = fs::read_dir(target)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    let ours = names
        .iter()
        .any(|name| name == "FORMAT" || name == "UNFINISHED");
    let empty = names.iter().all(|name| name == "lost+found");
    ensure!(
        ours || empty,
        "{shown} already holds data; name a new or empty directory"
    );
    DataDirectory::open(target, Contents::New)
}
