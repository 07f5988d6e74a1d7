//! The original's directory tree. Nothing here writes to it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::losses::LossReport;
use crate::protocol::{Name, Timestamp};
use crate::storage::disk::CATALOG_FILE;

const SEQ_STATE: &str = ".seqstate";
pub const COUNTERS: &str = ".counters";

/// A room's or a note's file. Millions of these are sorted at once, so it holds no path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedFile {
    pub name: Name,
    place: Shelf,
}

/// In the order of precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shelf {
    Bucket([u8; 2]),
    Flat,
}

impl ListedFile {
    pub fn path(&self, directory: &Path, suffix: &str) -> PathBuf {
        let name = self.name;
        directory.join(match self.place {
            Shelf::Bucket([high, low]) => {
                format!("{}{}/{name}{suffix}", char::from(high), char::from(low))
            }
            Shelf::Flat => format!("{name}{suffix}"),
        })
    }
}

/// Paths are relative to the root. An error is never taken for emptiness: it stops the import.
pub struct OldDirectory<'a> {
    root: &'a Path,
}

impl<'a> OldDirectory<'a> {
    pub fn open(root: &'a Path) -> Result<Self> {
        let shown = root.display();
        fs::read_dir(root).with_context(|| format!("cannot read {shown}"))?;
        let is_ours = ["FORMAT", CATALOG_FILE]
            .iter()
            .any(|name| root.join(name).exists());
        ensure!(
            !is_ours,
            "{shown} is in this server's own format; copy it with `backup`"
        );
        let source = Self { root };
        let has_data = ["rooms", "notes", COUNTERS]
            .iter()
            .any(|name| root.join(name).exists());
        ensure!(
            has_data || !source.seq_states()?.is_empty(),
            "{shown} holds no rooms/ or notes/; name the Python server's CHAT_ROOT"
        );
        Ok(source)
    }

    /// In the order of precedence.
    pub fn seq_states(&self) -> Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        self.for_each_entry(Path::new(""), |name, _| {
            let place = match name.strip_prefix(SEQ_STATE) {
                Some("") => Some(Shelf::Flat),
                rest => rest.and_then(|rest| bucket(rest.strip_prefix('.')?)),
            };
            found.extend(place.map(|place| (place, PathBuf::from(name))));
            Ok(())
        })?;
        found.sort_unstable();
        Ok(found.into_iter().map(|(_, path)| path).collect())
    }

    /// In name order.
    pub fn namespaces(&self, losses: &mut LossReport) -> Result<Vec<Name>> {
        let directory = Path::new("notes");
        let mut found = Vec::new();
        self.for_each_entry(directory, |name, is_directory| {
            match Name::parse(name.as_bytes()) {
                Some(ns) if is_directory => {
                    found.push(ns);
                    Ok(())
                }
                _ => pass_over(&directory.join(name), losses),
            }
        })?;
        found.sort_unstable();
        Ok(found)
    }

    /// The files `<hh>/<name><suffix>` and `<name><suffix>`, one for each name, in name order.
    pub fn list(
        &self,
        directory: &Path,
        suffix: &str,
        losses: &mut LossReport,
    ) -> Result<Vec<ListedFile>> {
        let mut found = Vec::new();
        let mut pending = vec![(directory.to_owned(), Shelf::Flat)];
        while let Some((path, place)) = pending.pop() {
            self.for_each_entry(&path, |name, is_directory| {
                let stem = name
                    .strip_suffix(suffix)
                    .and_then(|stem| Name::parse(stem.as_bytes()));
                match (stem, bucket(name)) {
                    (Some(name), _) => found.push(ListedFile { name, place }),
                    (_, Some(inner)) if is_directory && place == Shelf::Flat => {
                        pending.push((path.join(name), inner))
                    }
                    _ => pass_over(&path.join(name), losses)?,
                }
                Ok(())
            })?;
        }
        found.sort_unstable();
        for pair in found.windows(2).filter(|pair| pair[0].name == pair[1].name) {
            losses.skipped(
                &pair[1].path(directory, suffix),
                "a file of the same name in a bucket wins",
            )?;
        }
        found.dedup_by_key(|listed| listed.name);
        Ok(found)
    }

    /// Up to `bytes_max` of the file, and when it was last written. `None`, and a report, if it is no regular file.
    pub fn read(
        &self,
        path: &Path,
        bytes_max: u64,
        losses: &mut LossReport,
    ) -> Result<Option<(Vec<u8>, Timestamp)>> {
        let path_in_root = self.root.join(path);
        let read = || -> io::Result<_> {
            let metadata = fs::metadata(&path_in_root)?;
            if !metadata.is_file() {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(metadata.len().min(bytes_max) as usize)?;
            File::open(&path_in_root)?
                .take(bytes_max)
                .read_to_end(&mut bytes)?;
            let micros = metadata
                .mtime()
                .saturating_mul(1_000_000)
                .saturating_add(metadata.mtime_nsec() / 1000);
            Ok(Some((bytes, Timestamp(micros))))
        };
        let found = read().with_context(|| format!("cannot read {path_in_root:?}"))?;
        if found.is_none() {
            losses.skipped(path, "not a regular file")?;
        }
        Ok(found)
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.root.join(path).is_symlink() || self.root.join(path).exists()
    }

    /// Gives each entry's name, and whether it is a directory or a link to one.
    fn for_each_entry(
        &self,
        directory: &Path,
        mut visit: impl FnMut(&str, bool) -> Result<()>,
    ) -> Result<()> {
        let path = self.root.join(directory);
        let context = || format!("cannot list {path:?}");
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(());
            }
            entries => entries.with_context(context)?,
        };
        for entry in entries {
            let entry = entry.with_context(context)?;
            let kind = entry.file_type().with_context(context)?;
            visit(
                &entry.file_name().to_string_lossy(),
                kind.is_dir() || kind.is_symlink() && entry.path().is_dir(),
            )?;
        }
        Ok(())
    }
}

fn bucket(name: &str) -> Option<Shelf> {
    let digits: [u8; 2] = name.as_bytes().try_into().ok()?;
    digits
        .iter()
        .all(u8::is_ascii_hexdigit)
        .then_some(Shelf::Bucket(digits))
}

/// The original's locks, drafts and caches hold no data, and go unmentioned.
fn pass_over(path: &Path, losses: &mut LossReport) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with('.') || name.ends_with(".lock") || name.ends_with(".tmp") {
        return Ok(());
    }
    losses.skipped(path, "not the name of a room, a namespace or a note")
}
