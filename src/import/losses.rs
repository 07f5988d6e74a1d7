//! Tells the operator, as it is found, what was not carried over as it was.

use std::fmt::Display;

use std::path::Path;

use anyhow::Result;

use super::parse::{Flaw, Lines};
use crate::storage::Report;

/// Counts files, lines and entries alike.
pub struct LossReport {
    report: Report,
    pub skipped: u64,
    pub changed: u64,
}

impl LossReport {
    pub fn new(report: Report) -> Self {
        Self {
            report,
            skipped: 0,
            changed: 0,
        }
    }

    pub fn skipped(&mut self, path: &Path, reason: impl Display) -> Result<()> {
        self.add(true, 1, path, reason)
    }

    pub fn changed(&mut self, path: &Path, reason: impl Display) -> Result<()> {
        self.add(false, 1, path, reason)
    }

    pub fn lines(&mut self, path: &Path, flaw: Flaw, Lines { count, first }: Lines) -> Result<()> {
        let more = if count > 1 {
            format!(" and {} more", count - 1)
        } else {
            String::new()
        };
        self.add(
            flaw.is_skipped(),
            count,
            path,
            format_args!("line {first}{more}: {}", flaw.reason()),
        )
    }

    /// The path is escaped, since a file's name can hold anything.
    pub fn add(
        &mut self,
        skipped: bool,
        count: u64,
        path: &Path,
        reason: impl Display,
    ) -> Result<()> {
        let (verb, total) = if skipped {
            ("skipped", &mut self.skipped)
        } else {
            ("changed", &mut self.changed)
        };
        *total += count;
        let path = path.to_string_lossy();
        let path = path.escape_debug();
        Ok(self.report.say(format_args!("{verb} {path}: {reason}"))?)
    }
}
